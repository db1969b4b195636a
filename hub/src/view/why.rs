//! The root causes of all that is not Ready.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::api::{Cause, Deployment, GetStatus, NoticeReason, Page, RolloutPhase, Why};
use atoll_protocol::spec::Policy;
use atoll_protocol::status::{Reason, Stage, State};
use atoll_protocol::{BundleName, ClusterName, Spec};
use jiff::Timestamp;

use super::notices::notices;
use super::page::page;
use super::pick::Pick;
use crate::fleet::records::{BundleKey, ClusterRecord, Presence, Scoped};
use crate::fleet::{Fleet, Lot};

const CLUSTERS_NAMED: usize = 100;

/// All that one cause affects.
struct Affected {
    /// The root, on the first of the clusters.
    root: Deployment,
    clusters: BTreeSet<ClusterName>,
    blocks: BTreeSet<BundleName>,
    running: BTreeSet<u64>,
    since: Option<Timestamp>,
}

pub(crate) fn causes(fleet: &Fleet, request: &Why) -> Page<Cause> {
    let Why { workspace, cluster, bundle, selector, after } = request.clone();
    let filter = GetStatus { workspace, cluster, bundle, selector, ..GetStatus::default() };
    let (pick, mut groups) = (Pick::new(fleet, &filter), BTreeMap::new());
    for (bundle, roll) in pick.bundles() {
        // One that is Ready has a message while it waits to delete something.
        let is_well = |lot: &Lot| matches!(lot.state, State::Ready | State::Skipped) && lot.message.is_none();
        for name in pick.clusters_where(roll, |lot| !is_well(lot)) {
            let record = &fleet.tables.clusters[name];
            let root = root(fleet, record, fleet.deployment(bundle, record));
            let is_of_cluster = matches!(root.state, State::Offline | State::Pending);
            let key = (
                root.state,
                root.workspace.clone(),
                Some(root.bundle.clone()).filter(|_| !is_of_cluster),
                root.message.clone(),
            );
            let since = match record.presence {
                Presence::Offline(since) => Some(since),
                _ => record
                    .seen
                    .get(&root.bundle)
                    .filter(|seen| seen.state == root.state)
                    .map(|seen| seen.since),
            };
            let (blocked, running) =
                (is_of_cluster || root.bundle != bundle.name, root.running.filter(|_| !is_of_cluster));
            let (clusters, blocks) = Default::default();
            let group = groups.entry(key).or_insert(Affected {
                root,
                clusters,
                blocks,
                running: BTreeSet::new(),
                since,
            });
            group.clusters.insert(record.cluster.name.clone());
            group.blocks.extend(blocked.then(|| bundle.name.clone()));
            group.running.extend(running);
            group.since = group.since.into_iter().chain(since).min();
        }
    }
    let deployments = groups.into_iter().map(|((state, workspace, bundle, message), affected)| {
        let (advice, command) = advise(fleet, &affected.root);
        Cause {
            workspace,
            bundle,
            state: Some(state),
            message: message.unwrap_or_else(|| "it is being applied".to_owned()),
            more_clusters: affected.clusters.len().saturating_sub(CLUSTERS_NAMED),
            clusters: affected.clusters.into_iter().take(CLUSTERS_NAMED).collect(),
            blocks: affected.blocks.into_iter().collect(),
            since: affected.since,
            running: affected.running.into_iter().collect(),
            advice: advice.to_owned(),
            command: Some(command),
        }
    });
    let all = without_deployment(fleet, &pick).chain(deployments);
    page(all.enumerate().map(|(at, cause)| (format!("{at:010}"), cause)), after.as_deref())
}

/// A source that fails and a release that was undone can leave every deployment Ready.
fn without_deployment(fleet: &Fleet, pick: &Pick) -> impl Iterator<Item = Cause> {
    notices(fleet, pick).into_iter().filter_map(|notice| {
        let name = &notice.name;
        let (bundle, since, message, advice, command) = match notice.reason {
            NoticeReason::SourceFailed => {
                let source =
                    fleet.tables.sources.get(&Scoped::new(&notice.workspace, &name.parse().ok()?))?;
                let advice = "mend the source; its bundles keep their last releases meanwhile";
                (
                    None,
                    source.failing_since,
                    format!("source {name}: {}", notice.message),
                    advice,
                    "atoll get sources".to_owned(),
                )
            }
            NoticeReason::RolledBack => (
                name.parse().ok(),
                None,
                notice.message,
                "release a fix, or try it again",
                format!("atoll history {name}"),
            ),
            _ => return None,
        };
        let (clusters, blocks, running) = Default::default();
        let (advice, command) = (advice.to_owned(), Some(command));
        Some(Cause {
            workspace: notice.workspace,
            bundle,
            state: None,
            message,
            clusters,
            more_clusters: 0,
            blocks,
            since,
            running,
            advice,
            command,
        })
    })
}

/// Follows `dependsOn` from a deployment that waits to the first that does not.
fn root(fleet: &Fleet, record: &ClusterRecord, mut row: Deployment) -> Deployment {
    let mut visited = BTreeSet::new();
    while row.state == State::WaitApplied && visited.insert(row.bundle.clone()) {
        let dependencies = policy(fleet, &Scoped::new(&row.workspace, &row.bundle), record).depends_on;
        let others = record.slots.iter().filter(|(name, _)| !dependencies.is_empty() && **name != row.bundle);
        let unmet = others.map(|(name, slot)| Scoped::new(&slot.entry.workspace, name)).find_map(|other| {
            let candidate = fleet.deployment(&other, record);
            let blocks = dependencies.iter().any(|dependency| {
                let accepted = if dependency.accepted_states.is_empty() {
                    &[State::Ready][..]
                } else {
                    &dependency.accepted_states
                };
                !accepted.contains(&candidate.state)
                    && dependency.name.as_ref().is_none_or(|name| *name == other.name)
                    && dependency
                        .selector
                        .as_ref()
                        .is_none_or(|it| it.matches(&policy(fleet, &other, record).labels))
            });
            blocks.then_some(candidate)
        });
        row = match unmet {
            Some(dependency) => dependency,
            None => break,
        };
    }
    row
}

fn policy(fleet: &Fleet, bundle: &BundleKey, record: &ClusterRecord) -> Policy {
    let spec = record.deploy(bundle).and_then(|deploy| Spec::unpack(fleet.blobs.get(deploy.spec).ok()?).ok());
    spec.unwrap_or_default().policy
}

/// What to do, and a command that does it or shows more.
fn advise(fleet: &Fleet, root: &Deployment) -> (&'static str, String) {
    let Deployment { bundle: name, cluster, .. } = root;
    let bundle = Scoped::new(&root.workspace, name);
    let (explain, status) = (
        format!("atoll explain {cluster} {name}"),
        format!("atoll status --cluster {cluster} --bundle {name}"),
    );
    let can_go_back = fleet.lineage(&bundle).is_some_and(|lineage| lineage.releases.len() > 1);
    let back_or = |other: String| if can_go_back { format!("atoll rollback {name}") } else { other };
    let record = &fleet.tables.clusters[cluster];
    match (root.state, root.error.as_ref().map(|error| error.stage)) {
        (State::Pending, _) => {
            ("start the cluster's agent with its join file", format!("atoll agent --join {cluster}.join"))
        }
        (State::Offline, _) => (
            "check the site's link and its agent; what runs there goes on",
            format!("atoll events --cluster {cluster}"),
        ),
        (State::Orphaned, _) => {
            ("apply its source again, or uninstall it", format!("atoll delete deployment {cluster} {name}"))
        }
        (State::Removing, _) if fleet.hold(&bundle, cluster).is_some() => {
            ("if the removal is meant, let it go", format!("atoll approve {name}"))
        }
        (State::OutOfSync, _) if record.paused => {
            ("end the pause", format!("atoll resume cluster {cluster}"))
        }
        (State::OutOfSync, _) if fleet.is_ahead(&bundle, record) => {
            ("apply the source again, or confirm the hub's orders", format!("atoll approve {cluster}"))
        }
        (State::OutOfSync, _) => match fleet.tables.rollouts.get(&bundle).map(|rollout| rollout.phase()) {
            _ if fleet.is_paused(&bundle) => ("end the pause", format!("atoll resume {name}")),
            Some(RolloutPhase::AwaitingApproval) => {
                ("let the next partition go", format!("atoll approve {name}"))
            }
            Some(RolloutPhase::Halted) => (
                "release a fix, go back, or resume in spite of the failures",
                back_or(format!("atoll resume {name}")),
            ),
            _ => ("see what the rollout waits for", format!("atoll rollout {name}")),
        },
        (State::WaitApplied | State::Removing, _) if record.air_gapped => (
            "carry a package there, and its receipt back",
            format!("atoll export --cluster {cluster} --out {cluster}.atoll"),
        ),
        (_, Some(Stage::Decrypt)) => {
            ("encrypt the file for the cluster's key, or give it the right one", status)
        }
        (_, Some(Stage::Fetch)) => {
            ("mend the chart's address, or the registry; the agent keeps trying", explain)
        }
        (_, Some(Stage::Values)) => ("mend the object that valuesFrom names, on the cluster", explain),
        (_, Some(Stage::Store)) => (
            "have the revision rendered and stored again",
            format!("atoll resync {name} --cluster {cluster}"),
        ),
        (State::Fallback, _) => ("mend the bundle and apply it again", explain),
        (State::ErrApplied, _) => ("mend the bundle and apply it again, or go back", back_or(explain)),
        (State::NotReady, _) => ("look at the object on the cluster, or go back", back_or(status)),
        (State::Modified, _) if root.problems.iter().any(|problem| problem.reason == Reason::NotOwned) => {
            ("take the object out of one of its owners, or set helm.takeOwnership", status)
        }
        (State::Modified, _) => ("find what changes the object, or excuse it in diff.comparePatches", status),
        _ => ("it should pass by itself", format!("{status} --watch")),
    }
}
