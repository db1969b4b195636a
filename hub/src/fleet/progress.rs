//! Moving a bundle's rollout on, and announcing each of its steps.

use atoll_bundle::OnFailure;
use atoll_protocol::ClusterName;
use atoll_protocol::api::RolloutPhase;
use atoll_protocol::event::{Data, Kind};

use super::records::{BundleKey, Rollback, RolloutRecord};
use super::{Fleet, Scope};
use crate::rollout::{self, Condition, Decision, Member, Position, Rollout};

impl Fleet {
    /// Gives the release to those whose turn has come. Where the clusters in `scope` cannot have changed
    /// anything for the others, those are not looked at.
    pub(super) fn move_rollout(&mut self, bundle: &BundleKey, scope: &Scope) {
        let laggard = self.laggards.remove(bundle);
        let local = match scope {
            Scope::All => None,
            Scope::Only(clusters) => {
                let mut sample = clusters.clone();
                sample.extend(laggard.clone());
                self.with_rollout(bundle, sample.iter(), |rollout, position| {
                    rollout.decide_alone(position, laggard.is_some())
                })
            }
        };
        let (decision, is_whole) = match local.flatten() {
            Some(decision) => (Some(decision), false),
            None => (self.decide(bundle), true),
        };
        let Some(decision) = decision else { return };
        for cluster in &decision.give {
            self.give(bundle, cluster, None);
            self.set_held(bundle, cluster, false);
        }
        self.laggards.extend(decision.laggard.clone().map(|cluster| (bundle.clone(), cluster)));
        if is_whole {
            self.record_decision(bundle, decision);
        }
    }

    /// What the rollout would do now.
    pub(crate) fn decide(&self, bundle: &BundleKey) -> Option<Decision> {
        self.with_rollout(bundle, self.wanted_on(bundle), |rollout, position| rollout.decide(position))
    }

    /// Looks at the rollout as if it were for these clusters only.
    fn with_rollout<'a, T>(
        &self,
        bundle: &BundleKey,
        clusters: impl Iterator<Item = &'a ClusterName>,
        look: impl FnOnce(&Rollout, &Position) -> T,
    ) -> Option<T> {
        let (lineage, record) =
            (self.lineage(bundle).filter(|it| it.retired.is_none())?, self.tables.rollouts.get(bundle)?);
        let (strategy, placements) = (&lineage.latest().1.release.rollout, self.placements.get(bundle)?);
        let (clusters, members): (Vec<_>, Vec<_>) = clusters
            .filter_map(|name| {
                let placed = placements.by_cluster.get(name).filter(|placed| placed.is_wanted())?;
                let cluster = self.tables.clusters.get(name)?;
                let is_set_aside = !record.is_undone() && record.rollback_for(&cluster.cluster).is_some();
                let condition =
                    if is_set_aside { Condition::Paused } else { self.condition(bundle, cluster, placed) };
                Some((&cluster.cluster, Member { name: name.clone(), condition }))
            })
            .unzip();
        let partitions = rollout::divide(strategy, &clusters, &self.groups);
        let frozen = self.is_paused(bundle) || record.is_undone();
        let rollout = Rollout { strategy, members: &members, partitions: &partitions, frozen, now: self.now };
        Some(look(&rollout, &record.position))
    }

    /// A new release starts a new rollout, and ends any rollback.
    pub(super) fn follow_latest(&mut self, bundle: &BundleKey) {
        let Some(lineage) = self.lineage(bundle) else { return };
        let (latest, kept): (_, Vec<_>) = (lineage.latest().0, lineage.releases.keys().copied().collect());
        if self.tables.rollouts.get(bundle).is_none_or(|rollout| rollout.position.release != latest) {
            let rollout = self.tables.rollouts.edit_or(bundle, RolloutRecord::default);
            rollout.earlier.insert(rollout.position.release, rollout.phase());
            if let Some(Rollback { to, .. }) = rollout.rollbacks.iter().find(|it| it.selector.is_none()) {
                rollout.earlier.range_mut(to + 1..).for_each(|(_, phase)| *phase = RolloutPhase::RolledBack);
            }
            rollout.earlier.retain(|number, _| kept.contains(number) && *number < latest);
            rollout.pins.retain(|number, _| kept.contains(number));
            rollout.rollbacks.clear();
            rollout.position = Position { release: latest, ..Position::default() };
        }
    }

    pub(crate) fn is_paused(&self, bundle: &BundleKey) -> bool {
        self.lineage(bundle).is_some_and(|lineage| lineage.latest().1.release.paused)
            || self.tables.rollouts.get(bundle).is_some_and(|rollout| rollout.paused)
            || self.source_of(bundle).is_some_and(|source| self.tables.sources[&source].paused)
    }

    /// Stores the new position, announces each step of it, and undoes a release that has failed.
    fn record_decision(
        &mut self,
        bundle: &BundleKey,
        Decision { position: new, partitions, wake, .. }: Decision,
    ) {
        match wake {
            Some(wake) => self.alarms.insert(bundle.clone(), wake),
            None => self.alarms.remove(bundle),
        };
        let old = self.tables.rollouts[bundle].position.clone();
        if new == old {
            return;
        }
        if new.phase() != old.phase() {
            self.turn.recount.insert(bundle.clone());
        }
        let subject = format!("release {} of {}", new.release, bundle.name);
        let about = |partition: &String| Data { partition: Some(partition.clone()), ..Data::default() };
        if new.started && !old.started {
            let count = rollout::clusters(partitions.iter().map(|partition| partition.size()).sum());
            self.announce(
                bundle,
                Kind::RolloutStarted,
                format!("{subject} is going out to {count}"),
                Data::default(),
            );
        }
        for name in partitions
            .iter()
            .map(|it| &it.name)
            .filter(|name| new.done.contains(*name) && !old.done.contains(*name))
        {
            if partitions.len() > 1 {
                self.announce(
                    bundle,
                    Kind::PartitionDone,
                    format!("{subject} is done in partition {name}"),
                    about(name),
                );
            }
        }
        if let Some(name) = new.awaiting.as_ref().filter(|_| new.awaiting != old.awaiting) {
            let summary = format!("{subject} waits for approval to enter partition {name}");
            self.announce(bundle, Kind::AwaitingApproval, summary, about(name));
        }
        if new.completed && !old.completed {
            self.announce(
                bundle,
                Kind::RolloutCompleted,
                format!("{subject} is rolled out"),
                Data::default(),
            );
        }
        let halt = new.halted.clone().filter(|_| old.halted.is_none());
        self.tables.rollouts.edit_or(bundle, RolloutRecord::default).position = new;
        let Some(why) = halt else { return };
        let cause = Data { message: Some(why.clone()), ..Data::default() };
        self.announce(bundle, Kind::RolloutHalted, format!("{subject} is halted: {why}"), cause);
        let on_failure =
            self.lineage(bundle).and_then(|lineage| lineage.latest().1.release.rollout.on_failure);
        if let (Some(OnFailure::Rollback), Some(to)) = (on_failure, self.rollback_target(bundle)) {
            self.undo(bundle, Rollback { to, selector: None });
        }
    }

    /// Adds an event about the bundle's latest release.
    pub(super) fn announce(&mut self, bundle: &BundleKey, kind: Kind, summary: String, data: Data) {
        let source = self.owners.get(bundle).cloned();
        let rollout = self.tables.rollouts.edit_or(bundle, RolloutRecord::default);
        let (workspace, name) = (bundle.workspace.clone(), Some(bundle.name.clone()));
        let data = Data { workspace, source, bundle: name, release: Some(rollout.position.release), ..data };
        rollout.outbox.push(format!("/atoll/bundles/{bundle}"), kind, &summary, data, self.now);
    }
}
