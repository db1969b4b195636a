//! Every cluster's state in every bundle, in a form whose size follows the clusters and not their product.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use atoll_protocol::status::State;
use atoll_protocol::{BundleName, Cluster, ClusterName, Workspace};
use serde::Serialize;

use super::pick::Pick;
use crate::fleet::Fleet;

/// Sorts after every state's letter.
const ABSENT: u8 = b'z';

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Map {
    /// The keys by which these clusters can be grouped.
    labels: BTreeSet<String>,
    grouped_by: Option<String>,
    /// The columns.
    pub(super) bundles: Vec<Column>,
    /// Each distinct row, once: a letter for each column, `a` for the worst state and so on.
    patterns: Vec<String>,
    /// Those with trouble first, worst first, and then by value.
    groups: Vec<Group>,
}

#[derive(Serialize)]
pub(super) struct Column {
    workspace: Workspace,
    name: BundleName,
}

#[derive(Serialize)]
struct Group {
    value: Option<String>,
    /// Each with its place in `patterns`, worst first and then by name.
    clusters: Vec<(ClusterName, usize)>,
}

/// Groups by the first of the `preferred` labels that a cluster has, or else by any.
pub(super) fn map(fleet: &Fleet, pick: &Pick, clusters: &[&Cluster], preferred: &[String]) -> Map {
    let labels: BTreeSet<_> = clusters.iter().flat_map(|cluster| cluster.labels.keys()).collect();
    let grouped_by = preferred.iter().find(|key| labels.contains(key)).or(labels.first().copied());
    let (bundles, rows) = cells(fleet, pick, clusters);

    let (mut patterns, mut places) = (Vec::new(), HashMap::new());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (cluster, row) in clusters.iter().zip(&rows) {
        let place = *places.entry(row).or_insert_with(|| {
            patterns.push(row.iter().copied().map(char::from).collect());
            patterns.len() - 1
        });
        let worst = row.iter().copied().fold(letter(State::Ready), u8::min);
        let value = grouped_by.and_then(|key| cluster.labels.get(key));
        groups.entry((value.is_none(), value)).or_default().push((worst, &cluster.name, place));
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.iter_mut().for_each(|(_, members)| members.sort_by_key(|(worst, ..)| *worst));
    groups.sort_by_key(|(_, members)| members[0].0);
    let groups = groups.into_iter().map(|((_, value), members)| Group {
        value: value.cloned(),
        clusters: members.into_iter().map(|(_, name, place)| (name.clone(), place)).collect(),
    });
    Map {
        grouped_by: grouped_by.cloned(),
        labels: labels.into_iter().cloned().collect(),
        bundles,
        patterns,
        groups: groups.collect(),
    }
}

/// The bundles that any of the clusters has, and each cluster's letters for them.
fn cells(fleet: &Fleet, pick: &Pick, clusters: &[&Cluster]) -> (Vec<Column>, Vec<Vec<u8>>) {
    let places: HashMap<_, _> = clusters.iter().zip(0..).map(|(it, at)| (&it.name, at)).collect();
    let (mut bundles, mut rows) = (Vec::new(), vec![Vec::with_capacity(fleet.census.len()); clusters.len()]);
    for (bundle, roll) in pick.bundles() {
        let mut column = vec![ABSENT; clusters.len()];
        for (name, lot) in &roll.by_cluster {
            places.get(name).into_iter().for_each(|&at: &usize| column[at] = letter(lot.state));
        }
        if column.iter().any(|letter| *letter != ABSENT) {
            bundles.push(Column { workspace: bundle.workspace.clone(), name: bundle.name.clone() });
            rows.iter_mut().zip(column).for_each(|(row, letter)| row.push(letter));
        }
    }
    (bundles, rows)
}

fn letter(state: State) -> u8 {
    b'a' + state as u8
}
