//! The fleet's status, in full and in short.

use std::collections::BTreeSet;
use std::ops::Bound;

use atoll_protocol::ClusterName;
use atoll_protocol::api::{BundleSummary, FleetStatus, GetStatus, Group, Summary};
use serde::Serialize;

use super::notices::notices;
use super::page::page;
use super::pick::Pick;
use crate::fleet::records::BundleKey;
use crate::fleet::{Fleet, Roll};

const CLUSTERS_NAMED: usize = 10;

/// One page of every deployment.
pub(crate) fn status(fleet: &Fleet, request: &GetStatus) -> FleetStatus {
    let pick = Pick::new(fleet, request);
    let (bundles, deployments, next) = paged(fleet, &pick, request, |bundle, roll, _, after| {
        let rest = roll.by_cluster.range::<str, _>((Bound::Excluded(after), Bound::Unbounded));
        let picked = rest.map(|(name, _)| name).filter(|name| pick.has_cluster(name));
        picked.map(|name| (name.clone(), fleet.deployment(bundle, &fleet.tables.clusters[name])))
    });
    let notices = if request.after.is_none() { notices(fleet, &pick) } else { Vec::new() };
    FleetStatus { next, ..FleetStatus::new(bundles, deployments, notices) }
}

/// One page of the groups of deployments that fare alike.
pub(crate) fn summary(fleet: &Fleet, request: &GetStatus) -> Summary {
    let pick = Pick::new(fleet, request);
    let (bundles, groups, next) = paged(fleet, &pick, request, |_, _, groups, _| {
        groups.into_iter().map(|group| (group.example.cluster.clone(), group))
    });
    let notices = if request.after.is_none() { notices(fleet, &pick) } else { Vec::new() };
    Summary { bundles, groups, notices, next }
}

/// Lists each bundle's summary and then its `rows`, which are given its groups and the cluster after which the
/// page begins. Bundles beyond the page are never worked out.
fn paged<'a, T: Serialize, Rows: Iterator<Item = (ClusterName, T)>>(
    fleet: &'a Fleet,
    pick: &Pick<'a>,
    request: &GetStatus,
    rows: impl Fn(&'a BundleKey, &'a Roll, Vec<Group>, &str) -> Rows,
) -> (Vec<BundleSummary>, Vec<T>, Option<String>) {
    let after = request.after.as_deref().unwrap_or_default();
    let listed = pick.bundles().filter_map(|(bundle, roll)| {
        let key = format!("{} {}", bundle.workspace, bundle.name);
        let groups = (format!("{key}!").as_str() >= after).then(|| groups(fleet, pick, bundle, roll))?;
        if groups.is_empty() && pick.clusters.is_some() {
            return None;
        }
        let mut summary = BundleSummary::new(bundle.workspace.clone(), bundle.name.clone());
        summary.source = fleet.owners.get(bundle).cloned();
        summary.release = fleet.lineage(bundle).map(|lineage| lineage.latest().0);
        groups.iter().for_each(|group| summary.add(&group.example, group.count));
        let rows = rows(bundle, roll, groups, after.strip_prefix(&format!("{key} ")).unwrap_or_default());
        let head = (key.clone(), (Some(summary), None));
        Some(
            std::iter::once(head)
                .chain(rows.map(move |(cluster, row)| (format!("{key} {cluster}"), (None, Some(row))))),
        )
    });
    let page = page(listed.flatten(), request.after.as_deref());
    let (bundles, rows): (Vec<_>, Vec<_>) = page.items.into_iter().unzip();
    (bundles.into_iter().flatten().collect(), rows.into_iter().flatten().collect(), page.next)
}

/// In the order of their first clusters.
fn groups<'a>(fleet: &Fleet, pick: &Pick<'a>, bundle: &BundleKey, roll: &'a Roll) -> Vec<Group> {
    let group = |all: &'a BTreeSet<ClusterName>| {
        let (count, clusters): (_, Vec<_>) = match pick.clusters.as_ref().map(|_| pick.among(all)) {
            Some(picked) => (picked.len(), picked.into_iter().take(CLUSTERS_NAMED).cloned().collect()),
            None => (all.len(), all.iter().take(CLUSTERS_NAMED).cloned().collect()),
        };
        Some(Group {
            example: fleet.deployment(bundle, &fleet.tables.clusters[clusters.first()?]),
            count,
            clusters,
        })
    };
    let mut groups: Vec<_> = roll.by_lot.values().filter_map(group).collect();
    groups.sort_by(|a, b| a.example.cluster.cmp(&b.example.cluster));
    groups
}
