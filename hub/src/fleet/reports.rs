//! What clusters have reported, and whether it goes beyond what the hub has ordered.

use atoll_protocol::status::BundleStatus;
use atoll_protocol::{BundleName, ClusterName, Digest, Generation, Order, Report};
use internment::ArcIntern;
use jiff::Timestamp;
use litemap::LiteMap;

use super::records::{BundleKey, ClusterRecord, Edition, Presence, Scoped};
use super::{Fleet, Placed};

/// A cluster's last report.
pub(crate) struct Reported {
    pub(crate) counter: u64,
    pub(crate) generation: Generation,
    /// Of its status.
    pub(crate) digest: Digest,
    pub(crate) bundles: Statuses,
}

/// Most clusters say the same of a bundle, so equal statuses are held once.
pub(super) type Statuses = LiteMap<BundleName, ArcIntern<BundleStatus>>;

impl Fleet {
    pub(crate) fn reported(&self, bundle: &BundleKey, cluster: &ClusterName) -> Option<&BundleStatus> {
        let status = self.reports.get(cluster)?.bundles.get(&bundle.name)?;
        (status.workspace == bundle.workspace).then_some(status)
    }

    /// Whether the cluster has had a later order than the hub knows of, as it has if the hub was restored
    /// from a backup. A later removal shows as an entry that was taken in and is not listed.
    pub(crate) fn is_ahead(&self, bundle: &BundleKey, record: &ClusterRecord) -> bool {
        let Some(report) = self.reports.get(&record.cluster.name) else { return false };
        match (record.slot(bundle), self.reported(bundle, &record.cluster.name)) {
            (Some(slot), Some(status)) => status.since > slot.entry.since,
            (Some(slot), None) => slot.entry.order != Order::Remove && report.generation >= slot.entry.since,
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
            .is_some_and(|((_, held), report)| *held <= record.generation.max(report.generation))
    }

    /// Takes in news of a cluster. If that ends the doubt about it, what it was not given is planned again.
    pub(super) fn confirm(&mut self, name: &ClusterName, news: impl FnOnce(&mut Self)) {
        let is_confirmed =
            |fleet: &Self| fleet.tables.clusters.get(name).is_some_and(|record| fleet.is_confirmed(record));
        let was_confirmed = is_confirmed(self);
        news(self);
        if !was_confirmed && is_confirmed(self) {
            let record = &self.tables.clusters[name];
            let withheld = self.placements.iter().filter(|(bundle, placements)| {
                let placed =
                    placements.by_cluster.get(name).and_then(|placed| Some((placed.release, placed.spec()?)));
                placed != record.deploy(bundle).map(|deploy| (deploy.release, deploy.spec))
            });
            withheld.for_each(|(bundle, _)| self.turn.bundles.add(bundle, name));
        }
    }

    /// Whether a report is later than the last.
    pub(crate) fn is_news(&self, report: &Report) -> bool {
        self.reports.get(&report.cluster).is_none_or(|last| last.counter < report.counter)
    }

    /// When an air-gapped cluster's last receipt was written. A report's counter is its agent's clock.
    pub(crate) fn as_of(&self, record: &ClusterRecord) -> Option<Timestamp> {
        let report = self.reports.get(&record.cluster.name).filter(|_| record.air_gapped)?;
        Timestamp::from_millisecond(report.counter.try_into().ok()?).ok()
    }

    /// Takes a report that its cluster has signed. Taking one again changes nothing.
    pub(crate) fn take_report(&mut self, report: Report) {
        let Some(record) = self.tables.clusters.get(&report.cluster).filter(|_| self.is_news(&report)) else {
            return;
        };
        let (Report { cluster: name, counter, status, heals }, now) = (report, self.now);
        let (digest, generation) = (status.digest(), status.generation);
        let bundles = status.bundles.into_iter().map(|(bundle, status)| (bundle, status.into())).collect();
        let new = Reported { counter, generation, digest, bundles };
        let last = self.reports.get(&name).map(|last| &last.bundles);
        let differs = |bundle| last.and_then(|last| last.get(bundle)) != new.bundles.get(bundle);

        let mut gone = Vec::new();
        for (bundle, slot) in record.slots.iter() {
            let is_omitted = !new.bundles.contains_key(bundle);
            if is_omitted && slot.entry.order == Order::Remove && generation >= slot.entry.since {
                gone.push(bundle.clone());
            }
            if is_omitted || differs(bundle) {
                self.turn.bundles.add(&Scoped::new(&slot.entry.workspace, bundle), &name);
            }
        }
        for (bundle, status) in new.bundles.iter().chain(last.into_iter().flat_map(LiteMap::iter)) {
            let key = Scoped::new(&status.workspace, bundle);
            if record.slot(&key).is_none() && differs(bundle) {
                self.turn.bundles.add(&key, &name);
            }
        }
        // A receipt's age shows on each of its deployments.
        let bears_on_all = record.air_gapped || record.presence == Presence::NeverReported;

        self.tables.clusters.update(&name, |record| record.take_in(&new.bundles, &heals, &gone, now));
        self.confirm(&name, |fleet| drop(fleet.reports.insert(name.clone(), new)));
        if bears_on_all {
            self.replan_cluster(&name);
        }
        for bundle in gone {
            self.reassign(&name).into_iter().for_each(|record| drop(record.slots.remove(&bundle)));
        }
    }
}
