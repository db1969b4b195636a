//! The deployments that a turn has yet to look at.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::ClusterName;

use super::Fleet;
use super::records::BundleKey;

/// Which of a bundle's deployments.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Scope {
    All,
    /// They may have been removed.
    Only(BTreeSet<ClusterName>),
}

#[derive(Default)]
pub(super) struct Agenda(BTreeMap<BundleKey, Scope>);

impl Agenda {
    /// Adds a bundle on every cluster.
    pub(super) fn insert(&mut self, bundle: BundleKey) {
        self.0.insert(bundle, Scope::All);
    }

    pub(super) fn add(&mut self, bundle: &BundleKey, cluster: &ClusterName) {
        match self.0.get_mut(bundle) {
            Some(Scope::All) => {}
            Some(Scope::Only(clusters)) => _ = clusters.insert(cluster.clone()),
            None => _ = self.0.insert(bundle.clone(), Scope::Only([cluster.clone()].into())),
        }
    }

    pub(super) fn merge(&mut self, bundle: &BundleKey, scope: &Scope) {
        match scope {
            Scope::All => self.insert(bundle.clone()),
            Scope::Only(clusters) => clusters.iter().for_each(|cluster| self.add(bundle, cluster)),
        }
    }

    pub(super) fn pop(&mut self) -> Option<(BundleKey, Scope)> {
        self.0.pop_first()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&BundleKey, &Scope)> {
        self.0.iter()
    }
}

impl Extend<BundleKey> for Agenda {
    fn extend<T: IntoIterator<Item = BundleKey>>(&mut self, bundles: T) {
        bundles.into_iter().for_each(|bundle| self.insert(bundle));
    }
}

impl Scope {
    pub(super) fn contains(&self, cluster: &ClusterName) -> bool {
        match self {
            Self::All => true,
            Self::Only(clusters) => clusters.contains(cluster),
        }
    }
}

impl Fleet {
    /// In order.
    pub(super) fn clusters_in(&self, scope: &Scope) -> Vec<ClusterName> {
        match scope {
            Scope::All => self.tables.clusters.keys().cloned().collect(),
            Scope::Only(clusters) => clusters.iter().cloned().collect(),
        }
    }

    /// Has every bundle planned again, on every cluster.
    pub(super) fn replan_all(&mut self) {
        self.turn.bundles.extend(self.owners.keys().cloned());
    }

    /// Has every bundle planned again on one cluster, which may be gone.
    pub(super) fn replan_cluster(&mut self, cluster: &ClusterName) {
        self.owners.keys().for_each(|bundle| self.turn.bundles.add(bundle, cluster));
        self.census.keys().for_each(|bundle| self.turn.recount.add(bundle, cluster));
    }
}
