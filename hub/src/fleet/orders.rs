//! Changing single entries of a cluster's assignment.

use atoll_protocol::spec::RemoteChart;
use atoll_protocol::status::Phase;
use atoll_protocol::{ClusterName, Deploy, Entry, Generation, Order, ScanId, window};

use super::records::{BundleKey, ClusterRecord, Scoped, Slot};
use super::{Fleet, Outcome, Placed};

impl Fleet {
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
        let replaced = record.slots.insert(bundle.name.clone(), Slot { entry, effective, given });
        self.turn.recount.add(bundle, cluster);
        if let Some(Slot { entry, .. }) = replaced.filter(|old| old.entry.workspace != bundle.workspace) {
            self.turn.bundles.add(&Scoped::new(&entry.workspace, &bundle.name), cluster);
        }
        Some(())
    }

    /// The record, for a change to its assignment. All the changes of one turn share a new generation.
    pub(super) fn reassign(&mut self, cluster: &ClusterName) -> Option<&mut ClusterRecord> {
        let record = self.tables.clusters.edit(cluster)?;
        if self.turn.reassigned.insert(cluster.clone()) {
            let reported = self.reports.get(cluster).map(|report| report.generation);
            let held = self.heard.get(cluster).map(|(_, generation)| *generation).max(reported);
            record.generation = record.generation.next(held.unwrap_or(Generation(0)), self.now);
        }
        Some(record)
    }

    pub(super) fn set_held(&mut self, bundle: &BundleKey, cluster: &ClusterName, held: bool) -> Option<()> {
        let entry = &self.tables.clusters.get(cluster)?.slot(bundle)?.entry;
        let deploy = entry.order.deploy().filter(|deploy| deploy.held != held)?;
        self.order(bundle, cluster, Order::Deploy(Deploy { held, ..deploy.clone() }), entry.scan)
    }

    /// The first version that a cluster runs for a range is the one that all get in that release.
    pub(super) fn learn_pin(&mut self, bundle: &BundleKey, cluster: &ClusterName) -> Option<()> {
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
}
