//! What clusters say: heartbeats and reports, and the events that follow from them.

use atoll_protocol::event::{Data, Kind};
use atoll_protocol::status::{BundleStatus, Heal, State};
use atoll_protocol::{Assignment, BundleName, ClusterName, Generation, Order, Report, Standing};
use jiff::Timestamp;

use super::records::{BundleKey, ClusterRecord, Edition, Presence, Scoped, Seen};
use super::{Fleet, Placed};

const MISSED_BEATS: u32 = 3;

impl Fleet {
    pub(crate) fn reported(&self, bundle: &BundleKey, cluster: &ClusterName) -> Option<&BundleStatus> {
        self.reports
            .get(cluster)?
            .0
            .status
            .bundles
            .get(&bundle.name)
            .filter(|status| status.workspace == bundle.workspace)
    }

    /// Whether the cluster has had a later order than the hub knows of, as it has if the hub was restored
    /// from a backup. A later removal shows as an entry that was taken in and is not listed.
    pub(crate) fn is_ahead(&self, bundle: &BundleKey, record: &ClusterRecord) -> bool {
        let Some((report, _)) = self.reports.get(&record.cluster.name) else { return false };
        match (record.slot(bundle), self.reported(bundle, &record.cluster.name)) {
            (Some(slot), Some(status)) => status.since > slot.entry.since,
            (Some(slot), None) => {
                slot.entry.order != Order::Remove && report.status.generation >= slot.entry.since
            }
            (None, Some(status)) => self.placed(bundle, &record.cluster.name).is_some_and(|placed| {
                let differs =
                    placed.spec().is_some_and(|spec| status.wanted.is_none_or(|it| it.spec != spec.digest));
                differs
                    && self.inherited(bundle, placed).is_some_and(|edition| status.since.0 > edition.scan.0)
            }),
            (None, None) => false,
        }
    }

    /// A cluster that is ahead keeps what it has, until a release is made that this hub has seen come.
    pub(super) fn is_left_alone(&self, bundle: &BundleKey, record: &ClusterRecord, placed: &Placed) -> bool {
        self.inherited(bundle, placed).is_some() && self.is_ahead(bundle, record)
    }

    /// A release from stored state is not given to a cluster until that has said what it runs.
    pub(super) fn is_in_doubt(&self, bundle: &BundleKey, record: &ClusterRecord, placed: &Placed) -> bool {
        record.presence != Presence::NeverReported
            && !record.air_gapped
            && !self.is_confirmed(record)
            && self.inherited(bundle, placed).is_some()
    }

    /// The release, if it was made before this hub read its state.
    fn inherited(&self, bundle: &BundleKey, placed: &Placed) -> Option<&Edition> {
        self.lineage(bundle)?.releases.get(&placed.release).filter(|edition| edition.created <= self.started)
    }

    /// Whether the cluster has spoken to this hub, and holds no assignment that its report leaves out.
    fn is_confirmed(&self, record: &ClusterRecord) -> bool {
        let name = &record.cluster.name;
        self.heard
            .get(name)
            .zip(self.reports.get(name))
            .is_some_and(|((_, held), (report, _))| *held <= record.generation.max(report.status.generation))
    }

    /// Takes in news of a cluster. If that ends the doubt about it, what it was not given is planned again.
    fn confirm(&mut self, name: &ClusterName, news: impl FnOnce(&mut Self)) {
        let is_confirmed =
            |fleet: &Self| fleet.tables.clusters.get(name).is_some_and(|record| fleet.is_confirmed(record));
        let was_confirmed = is_confirmed(self);
        news(self);
        if !was_confirmed && is_confirmed(self) {
            let record = &self.tables.clusters[name];
            let withheld = self.placements.iter().filter(|(bundle, placements)| {
                let placed = placements.get(name).and_then(|placed| Some((placed.release, placed.spec()?)));
                placed != record.deploy(bundle).map(|deploy| (deploy.release, deploy.spec))
            });
            self.turn.bundles.extend(withheld.map(|(bundle, _)| bundle.clone()));
        }
    }

    pub(super) fn cut_off(&mut self, name: &ClusterName) {
        if self.tables.clusters.get(name).is_some_and(|record| matches!(record.presence, Presence::Online(_)))
        {
            self.set_presence(
                name,
                Presence::Offline(self.now),
                Kind::ClusterOffline,
                "is offline: its key was revoked",
            );
        }
    }

    /// Takes a heartbeat. `record` is the assignment that came with it, if this hub signed that.
    pub(crate) fn take_beat(
        &mut self,
        name: &ClusterName,
        generation: Generation,
        record: Option<Assignment>,
    ) {
        let is_revoked = |record: &Assignment| {
            self.tables.departed.get(name).is_some_and(|keys| keys.contains(&record.key))
        };
        let is_unknown = self.tables.clusters.get(name).is_none_or(|known| known.key.is_none());
        if let Some(record) = record.filter(|record| is_unknown && !is_revoked(record)) {
            tracing::info!(cluster = %name, "a cluster has shown its record, and is known again");
            self.heard.insert(name.clone(), (self.now, generation.max(record.generation)));
            let known = self.tables.clusters.edit_or(name, || ClusterRecord::new(record.cluster));
            known.key = Some(record.key);
            let cluster = known.cluster.clone();
            self.describe_cluster(cluster);
        }
        self.hear(name, generation);
    }

    pub(crate) fn standing(&self, name: &ClusterName) -> Standing {
        match self.tables.clusters.get(name).filter(|record| record.key.is_some()) {
            Some(record) => {
                let report = self.reports.get(name);
                let counter = report.map_or(0, |(report, _)| report.counter);
                Standing::Known {
                    status: report.map(|(_, digest)| *digest),
                    counter,
                    generation: record.generation,
                }
            }
            None if self.tables.departed.contains_key(name) => Standing::Removed,
            None => Standing::Unknown,
        }
    }

    /// Whether a report is later than the last.
    pub(crate) fn is_news(&self, report: &Report) -> bool {
        self.reports.get(&report.cluster).is_none_or(|(last, _)| last.counter < report.counter)
    }

    /// When an air-gapped cluster's last receipt was written. A report's counter is its agent's clock.
    pub(crate) fn as_of(&self, record: &ClusterRecord) -> Option<Timestamp> {
        let (report, _) = self.reports.get(&record.cluster.name).filter(|_| record.air_gapped)?;
        Timestamp::from_millisecond(report.counter.try_into().ok()?).ok()
    }

    /// Takes a report that its cluster has signed. Taking one again changes nothing.
    pub(crate) fn take_report(&mut self, report: Report) {
        let name = report.cluster.clone();
        let last = self.reports.get(&name).map(|(last, _)| last);
        let Some(known) = self.tables.clusters.get(&name).filter(|_| self.is_news(&report)) else {
            return;
        };
        let mut record = known.clone();
        let bundles = &report.status.bundles;
        if record.presence == Presence::NeverReported {
            record.presence = Presence::Online(self.now);
            record.announce(
                Kind::ClusterJoined,
                format!("cluster {name} has joined"),
                Data::default(),
                self.now,
            );
        }
        for (bundle, status) in bundles {
            record.observe(bundle, status, report.heals.get(bundle), self.now);
        }
        record.seen.retain(|bundle, _| bundles.contains_key(bundle));

        let is_new = |bundle: &BundleName| {
            last.is_none_or(|last| last.status.bundles.get(bundle) != bundles.get(bundle))
        };
        let mut gone = Vec::new();
        for (bundle, slot) in &known.slots {
            let is_gone = slot.entry.order == Order::Remove
                && report.status.generation >= slot.entry.since
                && !bundles.contains_key(bundle);

            if is_gone {
                let data = Data { bundle: Some(bundle.clone()), ..Data::default() };
                record.announce(
                    Kind::DeploymentRemoved,
                    format!("{bundle} is removed from {name}"),
                    data,
                    self.now,
                );
                gone.push(bundle.clone());
            }
            if is_gone || is_new(bundle) {
                self.turn.bundles.insert(Scoped::new(&slot.entry.workspace, bundle));
            }
        }
        let has_joined = record.presence != known.presence;
        if record != *known {
            self.tables.clusters.insert(name.clone(), record);
        }
        if has_joined {
            self.replan_all();
        }
        let digest = report.status.digest();
        self.confirm(&name, |fleet| drop(fleet.reports.insert(name.clone(), (report, digest))));
        for bundle in gone {
            self.reassign(&name).into_iter().for_each(|record| drop(record.slots.remove(&bundle)));
        }
    }

    /// Notes that a cluster is alive.
    pub(crate) fn hear(&mut self, name: &ClusterName, generation: Generation) {
        let Some(presence) =
            self.tables.clusters.get(name).filter(|it| it.key.is_some()).map(|it| it.presence)
        else {
            return;
        };
        self.confirm(name, |fleet| _ = fleet.heard.insert(name.clone(), (fleet.now, generation)));
        if matches!(presence, Presence::Offline(_)) {
            self.set_presence(name, Presence::Online(self.now), Kind::ClusterOnline, "is online again");
        }
    }

    pub(super) fn notice_silence(&mut self) {
        let patience = self.settings.heartbeat.saturating_mul(MISSED_BEATS);
        let is_silent = |name: &ClusterName| {
            let last = self
                .heard
                .get(name)
                .map_or(self.listening_since, |(heard, _)| self.listening_since.max(*heard));
            last.checked_add(patience).is_ok_and(|end| end < self.now)
        };
        let online = self
            .tables
            .clusters
            .iter()
            .filter(|(_, record)| matches!(record.presence, Presence::Online(_)) && !record.air_gapped);
        let silent: Vec<_> = online.map(|(name, _)| name).filter(|name| is_silent(name)).cloned().collect();
        for name in silent {
            self.set_presence(
                &name,
                Presence::Offline(self.now),
                Kind::ClusterOffline,
                "is offline: it missed three heartbeats",
            );
        }
    }

    fn set_presence(&mut self, name: &ClusterName, presence: Presence, kind: Kind, what: &str) {
        let Some(record) = self.tables.clusters.edit(name) else { return };
        record.presence = presence;
        record.announce(kind, format!("cluster {name} {what}"), Data::default(), self.now);
        self.replan_all();
    }
}

impl ClusterRecord {
    /// Announces how a deployment has changed since it was last seen.
    fn observe(&mut self, bundle: &BundleName, status: &BundleStatus, heal: Option<&Heal>, now: Timestamp) {
        let state = status.state();
        let mut seen = self.seen.remove(bundle).unwrap_or(Seen {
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
        self.seen.insert(bundle.clone(), seen);
    }

    fn announce(&mut self, kind: Kind, summary: String, data: Data, now: Timestamp) {
        let cluster = &self.cluster;
        let (workspace, labels) = (cluster.workspace.clone(), cluster.labels.clone());
        let data = Data { workspace, cluster: Some(cluster.name.clone()), labels, ..data };
        self.outbox.push(format!("/atoll/clusters/{}", cluster.name), kind, &summary, data, now);
    }
}
