//! The planner: from placements and a rollout's decision to the entries of each cluster's assignment.

use std::collections::BTreeMap;

use atoll_bundle::OnFailure;
use atoll_protocol::api::RolloutPhase;
use atoll_protocol::event::{Data, Kind};
use atoll_protocol::spec::RemoteChart;
use atoll_protocol::status::{BundleStatus, Phase, Reason, Stage, State};
use atoll_protocol::{BundleName, ClusterName, Deploy, Entry, Generation, Order, ScanId, window};

use super::records::{BundleKey, ClusterRecord, Presence, Rollback, RolloutRecord, Scoped, Slot};
use super::{Fleet, Outcome, Placed};
use crate::rollout::{self, Condition, Decision, Holding, Member, Position, Rollout};

impl Fleet {
    /// Plans every bundle that this turn has touched. Settling again changes nothing.
    pub(crate) fn settle(&mut self) {
        let mut planned = Vec::new();
        while let Some(bundle) = self.turn.bundles.pop_first() {
            self.plan_bundle(&bundle);
            planned.push(bundle);
        }
        self.order_removals(&planned);
        self.forget_uninstalled(&planned);
        self.turn.scanned.clear();
        for cluster in std::mem::take(&mut self.turn.reassigned) {
            if self
                .tables
                .clusters
                .get(&cluster)
                .is_some_and(|record| record.leaving && record.slots.is_empty())
            {
                let _gone_already = self.remove_cluster(&cluster);
            }
            let upcoming = self.upcoming(&cluster);
            self.tables
                .clusters
                .edit(&cluster)
                .into_iter()
                .for_each(|record| record.upcoming = upcoming.clone());
        }
    }

    fn plan_bundle(&mut self, bundle: &BundleKey) {
        self.follow_latest(bundle);
        self.place_bundle(bundle);
        let clusters: Vec<_> = self.placements[bundle].keys().cloned().collect();
        clusters.iter().for_each(|cluster| _ = self.learn_pin(bundle, cluster));
        clusters.iter().for_each(|cluster| _ = self.take_back_place(bundle, cluster));
        if let Some((members, decision)) = self.decide(bundle) {
            for &at in &decision.give {
                self.give(bundle, &members[at].name, None);
                self.set_held(bundle, &members[at].name, false);
            }
            self.record_decision(bundle, decision);
        }
        clusters.iter().for_each(|cluster| _ = self.give_outside_rollout(bundle, cluster));

        let awaited =
            self.tables.clusters.iter().filter(|(_, record)| record.upcoming.contains_key(&bundle.name));
        let arrived = awaited.filter(|(_, record)| {
            record.cluster.workspace == bundle.workspace && self.awaited_scan(bundle, record).is_none()
        });
        arrived
            .map(|(name, _)| name.clone())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|name| _ = self.reassign(name));
    }

    /// A cluster that cannot fetch a release leaves its place under `maxUnavailable` to another. It goes on
    /// trying, and must then wait for a place again: a registry comes back for all its clusters at once.
    fn take_back_place(&mut self, bundle: &BundleKey, cluster: &ClusterName) -> Option<()> {
        let (record, status) = (self.tables.clusters.get(cluster)?, self.reported(bundle, cluster)?);
        let strategy = &self.lineage(bundle)?.latest().1.release.rollout;
        let is_limited = strategy.max_unavailable.is_some()
            || strategy.partitions.iter().any(|it| it.max_unavailable.is_some());
        let is_stuck = status.since >= record.slot(bundle)?.effective
            && status.phase == Phase::Fallback
            && cannot_fetch(status);
        let deploy = record.deploy(bundle)?;
        let is_due = !deploy.rollback && self.placed(bundle, cluster)?.spec() == Some(deploy.spec);
        (is_limited && is_stuck && is_due).then(|| self.set_held(bundle, cluster, true))?
    }

    fn set_held(&mut self, bundle: &BundleKey, cluster: &ClusterName, held: bool) -> Option<()> {
        let entry = &self.tables.clusters.get(cluster)?.slot(bundle)?.entry;
        let deploy = entry.order.deploy().filter(|deploy| deploy.held != held)?;
        self.order(bundle, cluster, Order::Deploy(Deploy { held, ..deploy.clone() }), entry.scan)
    }

    /// Whether the cluster runs a bundle that left the source as this one came, and so may be this one renamed.
    fn has_forerunner(&self, bundle: &BundleKey, record: &ClusterRecord) -> bool {
        let (Some(source), Some(lineage)) = (self.source_of(bundle), self.lineage(bundle)) else {
            return false;
        };
        let born = lineage.releases.values().next().map(|edition| edition.scan);
        let mut others = self.tables.sources[&source].bundles.iter();
        others.any(|(name, other)| other.retired == born && record.slots.contains_key(name))
    }

    /// A new release starts a new rollout, and ends any rollback.
    fn follow_latest(&mut self, bundle: &BundleKey) {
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

    /// What the rollout would do now, and its clusters.
    pub(crate) fn decide(&self, bundle: &BundleKey) -> Option<(Vec<Member>, Decision)> {
        let (lineage, record) =
            (self.lineage(bundle).filter(|it| it.retired.is_none())?, self.tables.rollouts.get(bundle)?);
        let strategy = &lineage.latest().1.release.rollout;
        let wanted = self.placements.get(bundle)?.iter().filter(|(_, placed)| placed.is_wanted());
        let (clusters, members): (Vec<_>, Vec<_>) = wanted
            .filter_map(|(name, placed)| {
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
        let decision = rollout.decide(&record.position);
        Some((members, decision))
    }

    pub(crate) fn is_paused(&self, bundle: &BundleKey) -> bool {
        self.lineage(bundle).is_some_and(|lineage| lineage.latest().1.release.paused)
            || self.tables.rollouts.get(bundle).is_some_and(|rollout| rollout.paused)
            || self.source_of(bundle).is_some_and(|source| self.tables.sources[&source].paused)
    }

    fn condition(&self, bundle: &BundleKey, record: &ClusterRecord, placed: &Placed) -> Condition {
        let Some(spec) = placed.spec() else { return Condition::Unreachable { given: None } };
        let (slot, deploy) = (record.slot(bundle), record.deploy(bundle));
        let status = self
            .reported(bundle, &record.cluster.name)
            .filter(|it| slot.is_none_or(|slot| it.since >= slot.effective));
        let holding = match (deploy, status) {
            (Some(deploy), Some(status)) if deploy.held && status.gated => Some(Holding::Available),
            (Some(deploy), _) if deploy.spec == spec => None,
            (_, Some(status)) if is_available(status) => Some(Holding::Available),
            (Some(_), _) => Some(Holding::Unavailable),
            (None, _) if self.has_forerunner(bundle, record) => Some(Holding::Available),
            (None, _) => Some(Holding::Nothing),
        };
        let is_ahead = self.is_left_alone(bundle, record, placed);
        let is_in_doubt = holding.is_some() && self.is_in_doubt(bundle, record, placed);
        let online = match (record.presence, holding) {
            _ if is_ahead || (record.paused && holding.is_some()) => return Condition::Paused,
            (Presence::Online(_), Some(Holding::Unavailable)) if is_in_doubt => {
                return Condition::Updating { since: None };
            }
            _ if is_in_doubt => return Condition::Offline(None),
            (Presence::Online(since), None) => since,
            (Presence::Online(_), Some(holding)) => return Condition::Waiting(holding),
            (Presence::NeverReported, Some(_)) => return Condition::Offline(Some(Holding::Nothing)),
            (Presence::NeverReported | Presence::Offline(_), _) => return Condition::Offline(holding),
        };
        let given = slot.map_or(online, |slot| slot.given.max(online));
        let seen = record.seen.get(&bundle.name);
        let unready = seen.map_or(given, |seen| seen.since.max(given));
        let running =
            status.and_then(|status| status.running.as_ref()).filter(|running| running.spec.is_none());
        let was_ready = running.zip(seen).is_some_and(|(running, seen)| seen.ready == Some(running.revision));
        match status.map(|status| (status.state(), status)) {
            Some((State::Ready | State::Modified, _)) => Condition::Ready,
            Some((State::Fallback | State::ErrApplied, status)) if cannot_fetch(status) => {
                Condition::Unreachable { given: Some(given) }
            }
            Some((State::Fallback | State::ErrApplied, status)) => {
                Condition::Failed(status.message().unwrap_or_default())
            }
            _ if record.air_gapped => Condition::Updating { since: None },
            Some((_, status)) if status.gated => Condition::Updating { since: None },
            _ => Condition::Updating { since: Some(if was_ready { unready } else { given }) },
        }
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

    /// What needs no turn in the rollout: a rollback, a change of number or pin alone, and, for a cluster
    /// with nothing that the rollout has not reached, the last release that completed.
    fn give_outside_rollout(&mut self, bundle: &BundleKey, cluster: &ClusterName) -> Option<()> {
        let (record, rollout) = (self.tables.clusters.get(cluster)?, self.tables.rollouts.get(bundle)?);
        let placed = self.placed(bundle, cluster)?;
        let spec = placed.spec()?;
        // A rollback that was decided in this pass is placed in the next.
        let undone = rollout.rollback_for(&record.cluster).map(|to| to == placed.release);
        let is_held = record.paused || self.is_paused(bundle);
        match (record.deploy(bundle), undone) {
            _ if self.is_left_alone(bundle, record, placed) => None,
            (_, None) if self.is_in_doubt(bundle, record, placed) => None,
            (_, Some(false)) => None,
            // Undoing a failure must not carry a release further than its own rollout did.
            (deploy, Some(true))
                if rollout.position.halted.is_some()
                    && rollout.last_good() != Some(placed.release)
                    && deploy.is_none_or(|it| it.release < placed.release) =>
            {
                None
            }
            (Some(deploy), Some(true)) if deploy.spec == spec && deploy.held => {
                self.set_held(bundle, cluster, false)
            }
            (Some(deploy), _) if deploy.spec == spec => self.give(bundle, cluster, None),
            (Some(deploy), Some(true)) if !is_held || deploy.release != placed.release => (!record.paused
                || deploy.release > placed.release)
                .then(|| self.give(bundle, cluster, None))?,
            (None, Some(true)) if !is_held => self.give(bundle, cluster, None),
            (None, None) if !is_held && self.reported(bundle, cluster).is_none() => {
                let (good, cluster) =
                    (rollout.last_good().filter(|_| !rollout.position.completed)?, record.cluster.clone());
                let earlier = self.place_numbered(bundle, good, &cluster)?;
                self.give(bundle, &cluster.name, Some(earlier))
            }
            _ => None,
        }
    }

    /// Gives a cluster the release that is current for it, or this other one. It does nothing twice.
    pub(super) fn give(
        &mut self,
        bundle: &BundleKey,
        cluster: &ClusterName,
        other: Option<Placed>,
    ) -> Option<()> {
        let Placed { release, outcome } = other.or_else(|| self.placed(bundle, cluster).cloned())?;
        let Outcome::Deploy { spec, range } = outcome else { return None };
        let (record, rollout) = (self.tables.clusters.get(cluster)?, self.tables.rollouts.get(bundle)?);
        let pin = range.and_then(|range| rollout.pin(release, &range).cloned());
        let old = record.deploy(bundle);
        let deploy = match old.filter(|old| old.spec == spec) {
            Some(old) => {
                // A cluster that runs the pinned version need not hear of it.
                let running = self.running_version(bundle, record);
                let pin = pin.filter(|pin| old.chart_version.is_some() || running != Some(pin));
                Deploy { release, chart_version: pin.or_else(|| old.chart_version.clone()), ..old.clone() }
            }
            None => {
                let rollback = rollout.rollback_for(&record.cluster).is_some();
                Deploy { release, spec, chart_version: pin, rollback, held: false, resync: 0 }
            }
        };
        let scan = match old {
            Some(old) if *old == deploy => return None,
            Some(old) if old.spec == spec => record.slot(bundle)?.entry.scan,
            Some(old) if old.release >= release => self.turn.id,
            _ => self.lineage(bundle)?.releases.get(&release)?.scan,
        };
        self.order(bundle, cluster, Order::Deploy(deploy), scan)
    }

    /// Changes one entry of a cluster's assignment.
    pub(super) fn order(
        &mut self,
        bundle: &BundleKey,
        cluster: &ClusterName,
        order: Order,
        scan: ScanId,
    ) -> Option<()> {
        let now = self.now;
        let record = self.reassign(cluster)?;
        let work = |order: &Order| order.deploy().map(|deploy| (deploy.spec, deploy.resync, deploy.held));
        let (effective, given) =
            match record.slot(bundle).filter(|slot| work(&slot.entry.order) == work(&order)) {
                Some(slot) => (slot.effective, slot.given),
                None => (record.generation, window::next_open(&record.windows, now).unwrap_or(now)),
            };
        let entry = Entry { workspace: bundle.workspace.clone(), since: record.generation, scan, order };
        record.slots.insert(bundle.name.clone(), Slot { entry, effective, given });
        Some(())
    }

    /// The record, for a change to its assignment. All the changes of one turn share a new generation.
    pub(super) fn reassign(&mut self, cluster: &ClusterName) -> Option<&mut ClusterRecord> {
        let record = self.tables.clusters.edit(cluster)?;
        if self.turn.reassigned.insert(cluster.clone()) {
            let reported = self.reports.get(cluster).map(|(report, _)| report.status.generation);
            let held = self.heard.get(cluster).map(|(_, generation)| *generation).max(reported);
            record.generation = record.generation.next(held.unwrap_or(Generation(0)), self.now);
        }
        Some(record)
    }

    /// The first version that a cluster runs for a range is the one that all get in that release.
    fn learn_pin(&mut self, bundle: &BundleKey, cluster: &ClusterName) -> Option<()> {
        let Placed { release, outcome: Outcome::Deploy { spec, range: Some(range) } } =
            self.placed(bundle, cluster)?
        else {
            return None;
        };
        let record = self
            .tables
            .clusters
            .get(cluster)
            .filter(|it| it.deploy(bundle).is_some_and(|it| it.spec == *spec))?;
        let version = self.running_version(bundle, record)?;
        let is_exact = matches!(&**range, RemoteChart::Repository { version: asked, .. } | RemoteChart::Oci { version: asked, .. } if asked == version);
        if is_exact || self.tables.rollouts.get(bundle)?.pin(*release, range).is_some() {
            return None;
        }
        let (release, pin) = (*release, ((**range).clone(), version.clone()));
        self.tables.rollouts.edit(bundle)?.pins.entry(release).or_default().push(pin);
        Some(())
    }

    /// The version of the chart that a cluster has resolved for its present order.
    fn running_version(&self, bundle: &BundleKey, record: &ClusterRecord) -> Option<&String> {
        let status = self.reported(bundle, &record.cluster.name)?;
        let is_current = status.since >= record.slot(bundle)?.effective && status.phase == Phase::Applied;
        status.running.as_ref().filter(|_| is_current)?.chart.as_ref().map(|chart| &chart.version)
    }

    /// The bundles whose new spec the cluster has not been given. It is told of them only along with some
    /// other change, so a release that is held back sends it nothing.
    fn upcoming(&self, cluster: &ClusterName) -> BTreeMap<BundleName, ScanId> {
        let Some(record) = self.tables.clusters.get(cluster) else { return BTreeMap::new() };
        let workspace = &record.cluster.workspace;
        let sources = self.tables.sources.iter().filter(|(key, _)| key.workspace == *workspace);
        let names = sources.flat_map(|(_, source)| source.bundles.keys().chain(source.broken.keys()));
        names
            .filter_map(|name| {
                Some((name.clone(), self.awaited_scan(&Scoped::new(workspace, name), record)?))
            })
            .collect()
    }

    /// The scan that changed a bundle in a way that the cluster has not seen. One that broke it counts.
    fn awaited_scan(&self, bundle: &BundleKey, record: &ClusterRecord) -> Option<ScanId> {
        let placed = self.placed(bundle, &record.cluster.name);
        let mut sources = self.tables.sources.iter().filter(|(key, _)| key.workspace == bundle.workspace);
        if let Some((_, scan)) = sources.find_map(|(_, source)| source.broken.get(&bundle.name)) {
            return placed.is_none_or(Placed::is_wanted).then_some(*scan);
        }
        let assigned = record.deploy(bundle).map(|deploy| deploy.spec);
        let placed = placed
            .filter(|placed| placed.is_wanted() && (assigned.is_none() || placed.spec() != assigned))?;
        Some(self.lineage(bundle)?.releases.get(&placed.release)?.scan)
    }
}

fn cannot_fetch(status: &BundleStatus) -> bool {
    status.error.as_ref().is_some_and(|error| matches!(error.stage, Stage::Spec | Stage::Fetch))
}

/// Whether the cluster serves some release well, so that changing it is a risk. Drift does not count.
fn is_available(status: &BundleStatus) -> bool {
    matches!(status.phase, Phase::Applied | Phase::Fallback)
        && !status.problems.iter().any(|problem| problem.reason == Reason::NotReady)
}
