//! The fleet's status.

use atoll_protocol::api::{BundleSummary, FleetStatus, GetStatus, Notice, NoticeReason};

use super::deployment::{deployment, index};
use super::page::page;
use crate::fleet::Fleet;
use crate::fleet::records::{BundleKey, ClusterRecord, SourceKey};

/// There is room for them on the first page, beside the rest.
const MOST_NOTICES: usize = 200;
const NOTICE_CHARS: usize = 1024;

/// One page of it.
pub(crate) fn status(fleet: &Fleet, request: &GetStatus) -> FleetStatus {
    let clusters = picked_clusters(fleet, request);
    let by_cluster = request.cluster.is_some() || request.selector.is_some();
    let after = request.after.as_deref();
    let bundles = index(fleet, &clusters).into_iter().filter(|(bundle, records)| {
        let is_past =
            after.is_some_and(|after| format!("{} {}!", bundle.workspace, bundle.name).as_str() < after);
        picks(fleet, request, bundle) && !(by_cluster && records.is_empty()) && !is_past
    });
    // A summary sorts before its deployments. Bundles beyond the page are never worked out.
    let rows = bundles.flat_map(|(bundle, records)| {
        let key = format!("{} {}", bundle.workspace, bundle.name);
        let mut summary = BundleSummary::new(bundle.workspace.clone(), bundle.name.clone());
        summary.source = fleet.owners.get(&bundle).cloned();
        summary.release = fleet.lineage(&bundle).map(|lineage| lineage.latest().0);
        let deployments: Vec<_> = records.iter().map(|record| deployment(fleet, &bundle, record)).collect();
        deployments.iter().for_each(|deployment| summary.add(deployment));
        let head = (key.clone(), (Some(summary), None));
        std::iter::once(head)
            .chain(deployments.into_iter().map(move |it| (format!("{key} {}", it.cluster), (None, Some(it)))))
    });
    let page = page(rows, after);
    let (bundles, deployments): (Vec<_>, Vec<_>) = page.items.into_iter().unzip();
    let notices = if after.is_none() { notices(fleet, request) } else { Vec::new() };
    let whole = FleetStatus::new(
        bundles.into_iter().flatten().collect(),
        deployments.into_iter().flatten().collect(),
        notices,
    );
    FleetStatus { next: page.next, ..whole }
}

pub(super) fn picked_clusters<'a>(fleet: &'a Fleet, request: &GetStatus) -> Vec<&'a ClusterRecord> {
    let picks = |record: &&ClusterRecord| {
        request.cluster.as_ref().is_none_or(|name| *name == record.cluster.name)
            && request.selector.as_ref().is_none_or(|selector| selector.matches(&record.cluster.labels))
    };
    fleet.tables.clusters.values().filter(picks).collect()
}

pub(super) fn picks(fleet: &Fleet, request: &GetStatus, bundle: &BundleKey) -> bool {
    request.workspace.as_ref().is_none_or(|workspace| *workspace == bundle.workspace)
        && request.bundle.as_ref().is_none_or(|name| *name == bundle.name)
        && request.source.as_ref().is_none_or(|source| fleet.owners.get(bundle) == Some(source))
}

pub(super) fn notices(fleet: &Fleet, request: &GetStatus) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |reason, workspace: &atoll_protocol::Workspace, name: &str, message: String| {
        let message = message.chars().take(NOTICE_CHARS).collect();
        notices.push(Notice { reason, workspace: workspace.clone(), name: name.to_owned(), message });
    };
    for (key, source) in fleet.tables.sources.iter().filter(|(key, _)| picks_source(fleet, request, key)) {
        source
            .errors()
            .into_iter()
            .for_each(|error| add(NoticeReason::SourceFailed, &key.workspace, key.name.as_str(), error));
        fleet
            .held_in(key)
            .into_iter()
            .for_each(|held| add(NoticeReason::RemovalHeld, &key.workspace, key.name.as_str(), held));
    }
    for (bundle, rollout) in fleet.tables.rollouts.iter().filter(|(bundle, _)| picks(fleet, request, bundle))
    {
        let (name, position, release) = (bundle.name.as_str(), &rollout.position, rollout.position.release);
        let resume = format!("change the source, or run `atoll resume {name}`");
        for rollback in &rollout.rollbacks {
            let place =
                rollback.selector.as_ref().map(|selector| format!(" where {selector}")).unwrap_or_default();
            let cause = position.halted.as_ref().map(|why| format!(", because {why}")).unwrap_or_default();
            let message =
                format!("release {release} is rolled back to {}{place}{cause}; {resume}", rollback.to);
            add(NoticeReason::RolledBack, &bundle.workspace, name, message);
        }
        match (&position.halted, &position.awaiting) {
            _ if rollout.is_undone() => {}
            (Some(why), _) => add(
                NoticeReason::Halted,
                &bundle.workspace,
                name,
                format!("release {release} is halted, because {why}; {resume}"),
            ),
            (None, Some(partition)) => {
                let message = format!(
                    "release {release} waits to enter partition {partition}; run `atoll approve {name}`"
                );
                add(NoticeReason::AwaitingApproval, &bundle.workspace, name, message);
            }
            (None, None) => {}
        }
    }
    for record in picked_clusters(fleet, request) {
        if fleet.owners.keys().any(|bundle| fleet.is_ahead(bundle, record) && picks(fleet, request, bundle)) {
            let name = record.cluster.name.as_str();
            let message = format!(
                "it has had later orders than this hub knows of, so the hub was restored from a backup; \
                 apply the sources again, or run `atoll approve {name}` to go back to what the hub has"
            );
            add(NoticeReason::HubRestored, &record.cluster.workspace, name, message);
        }
    }
    notices.sort();
    notices.truncate(MOST_NOTICES);
    notices
}

fn picks_source(fleet: &Fleet, request: &GetStatus, key: &SourceKey) -> bool {
    let record = &fleet.tables.sources[key];
    request.workspace.as_ref().is_none_or(|workspace| *workspace == key.workspace)
        && request.source.as_ref().is_none_or(|name| *name == key.name)
        && request
            .bundle
            .as_ref()
            .is_none_or(|name| record.bundles.contains_key(name) || record.broken.contains_key(name))
}
