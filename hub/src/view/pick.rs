//! The part of the fleet that a request's filters leave.

use std::collections::BTreeSet;

use atoll_protocol::ClusterName;
use atoll_protocol::api::GetStatus;

use crate::fleet::records::{BundleKey, ClusterRecord, SourceKey};
use crate::fleet::{Fleet, Lot, Roll};

pub(super) struct Pick<'a> {
    fleet: &'a Fleet,
    request: &'a GetStatus,
    /// `None` is all.
    pub(super) clusters: Option<BTreeSet<&'a ClusterName>>,
}

impl<'a> Pick<'a> {
    pub(super) fn new(fleet: &'a Fleet, request: &'a GetStatus) -> Self {
        let matches = |(_, record): &(&ClusterName, &ClusterRecord)| {
            request.selector.as_ref().is_none_or(|selector| selector.matches(&record.cluster.labels))
        };
        let all = &fleet.tables.clusters;
        let clusters = match &request.cluster {
            Some(name) => {
                Some(all.get_key_value(name).into_iter().filter(matches).map(|(name, _)| name).collect())
            }
            None => {
                request.selector.as_ref().map(|_| all.iter().filter(matches).map(|(name, _)| name).collect())
            }
        };
        Self { fleet, request, clusters }
    }

    pub(super) fn bundles(&self) -> impl Iterator<Item = (&'a BundleKey, &'a Roll)> {
        self.fleet.census.iter().filter(|(bundle, _)| self.has_bundle(bundle))
    }

    pub(super) fn has_cluster(&self, name: &ClusterName) -> bool {
        self.clusters.as_ref().is_none_or(|picked| picked.contains(name))
    }

    /// Those of a lot's clusters that are picked, in order. It goes through the smaller of the two sets.
    pub(super) fn among(&self, clusters: &'a BTreeSet<ClusterName>) -> Vec<&'a ClusterName> {
        match self.clusters.as_ref().filter(|picked| picked.len() < clusters.len()) {
            Some(picked) => picked.iter().copied().filter(|name| clusters.contains(*name)).collect(),
            None => clusters.iter().filter(|name| self.has_cluster(name)).collect(),
        }
    }

    /// The picked clusters on which a bundle's lot passes the test, in order.
    pub(super) fn clusters_where(
        &self,
        roll: &'a Roll,
        test: impl Fn(&Lot) -> bool,
    ) -> BTreeSet<&'a ClusterName> {
        roll.by_lot
            .iter()
            .filter(|(lot, _)| test(lot))
            .flat_map(|(_, clusters)| self.among(clusters))
            .collect()
    }

    pub(super) fn has_bundle(&self, bundle: &BundleKey) -> bool {
        let GetStatus { workspace, bundle: name, source, .. } = self.request;
        workspace.as_ref().is_none_or(|workspace| *workspace == bundle.workspace)
            && name.as_ref().is_none_or(|name| *name == bundle.name)
            && source.as_ref().is_none_or(|source| self.fleet.owners.get(bundle) == Some(source))
    }

    pub(super) fn has_source(&self, key: &SourceKey) -> bool {
        let (GetStatus { workspace, bundle, source, .. }, record) =
            (self.request, &self.fleet.tables.sources[key]);
        workspace.as_ref().is_none_or(|workspace| *workspace == key.workspace)
            && source.as_ref().is_none_or(|name| *name == key.name)
            && bundle
                .as_ref()
                .is_none_or(|name| record.bundles.contains_key(name) || record.broken.contains_key(name))
    }
}
