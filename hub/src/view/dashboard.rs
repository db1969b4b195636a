//! What the dashboard's two pages show. It is no more than a viewer may read, so it holds no values.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use atoll_protocol::ClusterName;
use atoll_protocol::api::{self, Cause, ClusterInfo, Deployment, GetStatus, Rollout, RolloutPhase, Why};
use atoll_protocol::status::State;
use serde::Serialize;

use super::map::{Map, map};
use super::pick::Pick;
use super::{lists, why};
use crate::fleet::Fleet;
use crate::fleet::records::Presence;

const MOST_CAUSES: usize = 100;
/// Working out a rollout's partitions goes through all its clusters.
const MOST_ROLLOUTS: usize = 8;
/// With fewer than this under way, the latest that completed make up the number.
const FEWEST_ROLLOUTS: usize = 2;

#[derive(Serialize)]
pub(crate) struct FleetPage {
    figures: Figures,
    problems: Problems,
    rollouts: Rollouts,
    map: Map,
}

#[derive(Serialize)]
pub(crate) struct ClusterPage {
    cluster: ClusterInfo,
    problems: Problems,
    deployments: Vec<Deployment>,
}

#[derive(Serialize)]
struct Figures {
    clusters: usize,
    offline: usize,
    bundles: usize,
    states: BTreeMap<State, usize>,
}

#[derive(Serialize)]
struct Problems {
    causes: Vec<Cause>,
    more: bool,
}

#[derive(Serialize)]
struct Rollouts {
    shown: Vec<Rollout>,
    /// How many others have not completed.
    more: usize,
}

/// The map is grouped by the first of `group_by` that a cluster has.
pub(crate) fn fleet_page(
    fleet: &Fleet,
    filter: &GetStatus,
    group_by: &[String],
) -> Result<FleetPage, api::Error> {
    fleet.check_names(None, filter.bundle.as_ref())?;
    let pick = Pick::new(fleet, filter);
    let records = fleet.tables.clusters.values().filter(|record| pick.has_cluster(&record.cluster.name));
    let offline = records.clone().filter(|record| matches!(record.presence, Presence::Offline(_))).count();
    let clusters: Vec<_> = records.map(|record| &record.cluster).collect();
    let map = map(fleet, &pick, &clusters, group_by);

    let mut states = BTreeMap::new();
    for (lot, all) in pick.bundles().flat_map(|(_, roll)| &roll.by_lot) {
        let count = if pick.clusters.is_some() { pick.among(all).len() } else { all.len() };
        *states.entry(lot.state).or_default() += count;
    }
    Ok(FleetPage {
        figures: Figures { clusters: clusters.len(), offline, bundles: map.bundles.len(), states },
        problems: problems(fleet, filter),
        rollouts: rollouts(fleet, &pick),
        map,
    })
}

pub(crate) fn cluster_page(fleet: &Fleet, name: &ClusterName) -> Result<ClusterPage, api::Error> {
    let record = fleet.cluster(name)?;
    let mut cluster = lists::cluster(fleet, record);
    // Templates read annotations, so they may be values.
    cluster.cluster.annotations.clear();
    Ok(ClusterPage {
        cluster,
        problems: problems(fleet, &GetStatus { cluster: Some(name.clone()), ..GetStatus::default() }),
        deployments: fleet.lots_of(name).map(|(bundle, _)| fleet.deployment(bundle, record)).collect(),
    })
}

fn problems(fleet: &Fleet, filter: &GetStatus) -> Problems {
    let GetStatus { workspace, cluster, bundle, selector, .. } = filter.clone();
    let api::Page { items: mut causes, next } =
        why::causes(fleet, &Why { workspace, cluster, bundle, selector, after: None });
    let more = next.is_some() || causes.len() > MOST_CAUSES;
    causes.truncate(MOST_CAUSES);
    Problems { causes, more }
}

/// Those that need a person, then those under way, then those that completed; of each, the newest first.
fn rollouts(fleet: &Fleet, pick: &Pick) -> Rollouts {
    const COMPLETED: u8 = 2;
    let ranked = pick.bundles().filter(|(_, roll)| roll.by_cluster.keys().any(|name| pick.has_cluster(name)));
    let ranked = ranked.filter_map(|(bundle, _)| {
        let (_, latest) = fleet.lineage(bundle).filter(|lineage| lineage.retired.is_none())?.latest();
        let rank = match fleet.tables.rollouts.get(bundle)?.phase() {
            RolloutPhase::Halted | RolloutPhase::RolledBack | RolloutPhase::AwaitingApproval => 0,
            RolloutPhase::Progressing | RolloutPhase::Paused => 1,
            RolloutPhase::Completed => COMPLETED,
        };
        Some((rank, Reverse(latest.created), bundle))
    });
    let mut ranked: Vec<_> = ranked.collect();
    ranked.sort();
    let open = ranked.iter().filter(|(rank, ..)| *rank != COMPLETED).count();
    let shown = ranked.iter().take(open.clamp(FEWEST_ROLLOUTS, MOST_ROLLOUTS));
    Rollouts {
        shown: shown.filter_map(|(.., bundle)| lists::rollout(fleet, bundle).ok()).collect(),
        more: open.saturating_sub(MOST_ROLLOUTS),
    }
}
