//! How every deployment fares, kept up to date as the fleet changes, so that no question has to go through
//! them all. None of it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use atoll_protocol::ClusterName;
use atoll_protocol::api::Deployment;
use atoll_protocol::status::{Failure, ResolvedChart, State};
use jiff::Timestamp;

use super::Fleet;
use super::records::BundleKey;

/// The deployments of one bundle.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Roll {
    pub(crate) by_cluster: BTreeMap<ClusterName, Arc<Lot>>,
    /// Worst first. No set is empty.
    pub(crate) by_lot: BTreeMap<Arc<Lot>, BTreeSet<ClusterName>>,
}

/// What deployments that fare alike have in common.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lot {
    pub(crate) state: State,
    /// The cluster has had later orders than the hub knows of.
    pub(crate) is_ahead: bool,
    wanted: Option<u64>,
    running: Option<u64>,
    last_state: Option<State>,
    as_of: Option<Timestamp>,
    chart: Option<ResolvedChart>,
    pub(crate) message: Option<String>,
    error: Option<Failure>,
}

impl Roll {
    fn set(&mut self, cluster: &ClusterName, lot: Option<Lot>) {
        if self.by_cluster.get(cluster).map(Arc::as_ref) == lot.as_ref() {
            return;
        }
        let old = match lot {
            Some(lot) => {
                let known = self.by_lot.get_key_value(&lot).map(|(known, _)| known.clone());
                let lot = known.unwrap_or_else(|| Arc::new(lot));
                self.by_lot.entry(lot.clone()).or_default().insert(cluster.clone());
                self.by_cluster.insert(cluster.clone(), lot)
            }
            None => self.by_cluster.remove(cluster),
        };
        if let Some(old) = old
            && let Some(clusters) = self.by_lot.get_mut(&old)
            && clusters.remove(cluster)
            && clusters.is_empty()
        {
            self.by_lot.remove(&old);
        }
    }
}

impl Fleet {
    /// The bundles that a cluster should run or does run, and how each fares.
    pub(crate) fn lots_of(&self, cluster: &ClusterName) -> impl Iterator<Item = (&BundleKey, &Lot)> {
        self.census.iter().filter_map(move |(bundle, roll)| Some((bundle, &**roll.by_cluster.get(cluster)?)))
    }

    pub(super) fn strike_off(&mut self, cluster: &ClusterName) {
        self.census.values_mut().for_each(|roll| roll.set(cluster, None));
    }

    /// Brings the census up to date with all that this turn has touched.
    pub(super) fn recount(&mut self) {
        while let Some((bundle, scope)) = self.turn.recount.pop() {
            let mut roll = self.census.remove(&bundle).unwrap_or_default();
            for cluster in &self.clusters_in(&scope) {
                roll.set(cluster, self.lot(&bundle, cluster));
            }
            if !roll.by_cluster.is_empty() || self.owners.contains_key(&bundle) {
                self.census.insert(bundle, roll);
            }
        }
    }

    fn lot(&self, bundle: &BundleKey, cluster: &ClusterName) -> Option<Lot> {
        let record = self.tables.clusters.get(cluster).filter(|record| self.is_listed(bundle, record))?;
        let Deployment { state, last_state, as_of, wanted, running, chart, message, error, .. } =
            self.deployment(bundle, record);
        let is_ahead = matches!(state, State::OutOfSync | State::Offline) && self.is_ahead(bundle, record);
        Some(Lot { state, is_ahead, wanted, running, last_state, as_of, chart, message, error })
    }
}
