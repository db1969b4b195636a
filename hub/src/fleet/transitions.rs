//! The events that follow from a cluster's reports.

use std::collections::BTreeMap;

use atoll_protocol::BundleName;
use atoll_protocol::event::{Data, Kind};
use atoll_protocol::status::{BundleStatus, Heal, State};
use jiff::Timestamp;
use litemap::LiteMap;

use super::records::{ClusterRecord, Presence, Seen};
use super::reports::Statuses;

impl ClusterRecord {
    /// Announces what is new in a report, and the removals that it confirms. Returns whether anything was.
    pub(super) fn take_in(
        &mut self,
        bundles: &Statuses,
        heals: &BTreeMap<BundleName, Heal>,
        removed: &[BundleName],
        now: Timestamp,
    ) -> bool {
        let (name, events) = (self.cluster.name.clone(), self.outbox.pending.len());
        if self.presence == Presence::NeverReported {
            self.presence = Presence::Online(now);
            self.announce(Kind::ClusterJoined, format!("cluster {name} has joined"), Data::default(), now);
        }
        let mut seen = LiteMap::with_capacity(bundles.len());
        for (bundle, status) in bundles.iter() {
            seen.insert(bundle.clone(), self.observe(bundle, status, heals.get(bundle), now));
        }
        for bundle in removed {
            let data = Data { bundle: Some(bundle.clone()), ..Data::default() };
            self.announce(Kind::DeploymentRemoved, format!("{bundle} is removed from {name}"), data, now);
        }
        std::mem::replace(&mut self.seen, seen) != self.seen || self.outbox.pending.len() > events
    }

    /// Announces how a deployment has changed since it was last seen.
    fn observe(
        &mut self,
        bundle: &BundleName,
        status: &BundleStatus,
        heal: Option<&Heal>,
        now: Timestamp,
    ) -> Seen {
        let state = status.state();
        let mut seen = self.seen.get(bundle).cloned().unwrap_or(Seen {
            state,
            since: now,
            announced: None,
            ready: None,
            heal: 0,
            gated: false,
        });
        if std::mem::replace(&mut seen.gated, status.gated) && !status.gated {
            self.slots.get_mut(bundle).into_iter().for_each(|slot| slot.given = now);
        }
        if seen.state != state {
            (seen.state, seen.since) = (state, now);
        }
        let (cluster, message) = (self.cluster.name.clone(), status.message());
        let (wanted, running) = (status.wanted.map(|it| it.release), status.running.as_ref());
        let cause = message.clone().unwrap_or_default();
        let data = Data {
            bundle: Some(bundle.clone()),
            release: wanted,
            running: running.map(|running| running.release),
            state: Some(state),
            message,
            ..Data::default()
        };
        let mut say = |kind, what: String| {
            self.announce(kind, format!("{bundle} on {cluster} {what}"), data.clone(), now)
        };

        let heal = heal.filter(|heal| heal.counter > seen.heal);
        if let Some(heal) = heal {
            seen.heal = heal.counter;
            say(Kind::DeploymentHealed, format!("was healed: {}", heal.problem));
        }
        let (news, before) =
            (Some((state, status.wanted.map(|wanted| wanted.spec))), seen.announced.map(|(state, _)| state));
        let (revision, release) = (running.map(|running| running.revision), wanted.unwrap_or_default());
        match state {
            State::Ready => {
                if matches!(before, Some(State::ErrApplied | State::Fallback)) {
                    say(Kind::DeploymentRecovered, format!("has recovered, at release {release}"));
                }
                if std::mem::replace(&mut seen.ready, revision) != revision {
                    say(Kind::DeploymentReady, format!("is ready at release {release}"));
                } else if before == Some(State::Modified) && heal.is_none() {
                    say(Kind::DeploymentHealed, "is as it should be again".to_owned());
                }
            }
            _ if seen.announced == news => {}
            State::ErrApplied => say(Kind::DeploymentFailed, format!("failed at release {release}: {cause}")),
            State::Fallback => {
                say(Kind::DeploymentFallback, format!("cannot run release {release}: {cause}"))
            }
            State::Modified => say(Kind::DeploymentDrifted, format!("has drifted: {cause}")),
            _ => {}
        }
        if matches!(state, State::Ready | State::ErrApplied | State::Fallback | State::Modified) {
            seen.announced = news;
        }
        seen
    }

    pub(super) fn announce(&mut self, kind: Kind, summary: String, data: Data, now: Timestamp) {
        let cluster = &self.cluster;
        let (workspace, labels) = (cluster.workspace.clone(), cluster.labels.clone());
        let data = Data { workspace, cluster: Some(cluster.name.clone()), labels, ..data };
        self.outbox.push(format!("/atoll/clusters/{}", cluster.name), kind, &summary, data, now);
    }
}
