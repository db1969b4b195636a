//! The planner's pass: from what a turn has touched to the entries of each cluster's assignment.

use std::collections::BTreeMap;

use atoll_protocol::status::Phase;
use atoll_protocol::{BundleName, ClusterName, Deploy, ScanId};

use super::condition::cannot_fetch;
use super::records::{BundleKey, ClusterRecord, Scoped};
use super::{Agenda, Fleet, Outcome, Placed, Scope};

impl Fleet {
    /// Plans every deployment that this turn has touched. Settling again changes nothing.
    pub(crate) fn settle(&mut self) {
        let mut planned = Agenda::default();
        while let Some((bundle, scope)) = self.turn.bundles.pop() {
            self.plan_bundle(&bundle, &scope);
            planned.merge(&bundle, &scope);
            self.turn.recount.merge(&bundle, &scope);
        }
        self.order_removals(&planned);
        self.forget_uninstalled(&planned);
        self.turn.scanned.clear();
        for cluster in std::mem::take(&mut self.turn.reassigned) {
            let Some(record) = self.tables.clusters.get(&cluster) else { continue };
            if record.leaving && record.slots.is_empty() {
                let _gone_already = self.remove_cluster(&cluster);
                continue;
            }
            let upcoming = self.upcoming(record);
            if let Some(record) = self.tables.clusters.edit(&cluster) {
                record.upcoming = upcoming;
            }
        }
        self.recount();
    }

    fn plan_bundle(&mut self, bundle: &BundleKey, scope: &Scope) {
        let clusters = self.clusters_in(scope);
        self.follow_latest(bundle);
        self.place_bundle(bundle, &clusters);
        for cluster in &clusters {
            if self.learn_pin(bundle, cluster).is_some() && *scope != Scope::All {
                self.turn.bundles.insert(bundle.clone());
            }
            self.take_back_place(bundle, cluster);
        }
        self.move_rollout(bundle, scope);
        for cluster in &clusters {
            self.give_outside_rollout(bundle, cluster);
            let has_arrived = |record: &ClusterRecord| {
                record.upcoming.contains_key(&bundle.name)
                    && record.cluster.workspace == bundle.workspace
                    && self.awaited_scan(bundle, record).is_none()
            };
            if self.tables.clusters.get(cluster).is_some_and(has_arrived) {
                self.reassign(cluster);
            }
        }
    }

    /// A cluster that cannot fetch a release leaves its place under `maxUnavailable` to another. It goes on
    /// trying, and must then wait for a place again: a registry comes back for all its clusters at once.
    fn take_back_place(&mut self, bundle: &BundleKey, cluster: &ClusterName) -> Option<()> {
        let strategy = &self.lineage(bundle)?.latest().1.release.rollout;
        let is_limited = strategy.max_unavailable.is_some()
            || strategy.partitions.iter().any(|it| it.max_unavailable.is_some());
        if !is_limited {
            return None;
        }
        let (record, status) = (self.tables.clusters.get(cluster)?, self.reported(bundle, cluster)?);
        let is_stuck = status.since >= record.slot(bundle)?.effective
            && status.phase == Phase::Fallback
            && cannot_fetch(status);
        let deploy = record.deploy(bundle)?;
        let is_due = !deploy.rollback && self.placed(bundle, cluster)?.spec() == Some(deploy.spec);
        (is_stuck && is_due).then(|| self.set_held(bundle, cluster, true))?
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
        let is_settled = |deploy: &Deploy| {
            let may_be_pinned = matches!(placed.outcome, Outcome::Deploy { range: Some(_), .. });
            (deploy.spec, deploy.release) == (spec, placed.release) && !deploy.held && !may_be_pinned
        };
        match (record.deploy(bundle), undone) {
            (Some(deploy), _) if is_settled(deploy) => None,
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

    /// The bundles whose new spec the cluster has not been given. It is told of them only along with some
    /// other change, so a release that is held back sends it nothing.
    fn upcoming(&self, record: &ClusterRecord) -> BTreeMap<BundleName, ScanId> {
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
