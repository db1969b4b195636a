//! The fleet's status, which is a function of its state: it holds no time and no counter.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::selector_text;
use crate::codec::is_default;
use crate::status::{BundleStatus, Failure, Problem, ResolvedChart, State};
use crate::{BundleName, ClusterName, Digest, Selector, SourceName, Status, Workspace};

/// Asks for the status. Every filter that is given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GetStatus {
    /// Only in this workspace.
    pub workspace: Option<Workspace>,
    /// Only this source's bundles.
    pub source: Option<SourceName>,
    /// Only this bundle.
    pub bundle: Option<BundleName>,
    /// Only on this cluster.
    pub cluster: Option<ClusterName>,
    /// Only on clusters with these labels.
    #[serde(with = "selector_text")]
    pub selector: Option<Selector>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// Bundles and their deployments, sorted by workspace, bundle and cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetStatus {
    /// Of the three lists.
    pub digest: Digest,
    /// A bundle is on the page where its deployments begin, and sums up all that pass the filters.
    pub bundles: Vec<BundleSummary>,
    /// One for each bundle on each cluster.
    pub deployments: Vec<Deployment>,
    /// What needs an operator and belongs to no one deployment. They are on the first page.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notices: Vec<Notice>,
    /// If there is more, ask again with this as `after`, and [`FleetStatus::join`] the pages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next: Option<String>,
}

/// One bundle across its clusters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BundleSummary {
    /// Its workspace.
    pub workspace: Workspace,
    /// Its name.
    pub name: BundleName,
    /// How many of its deployments are Ready.
    pub ready: usize,
    /// How many it has, not counting those skipped.
    pub desired: usize,
    /// That of its worst deployment. With none, `Ready`.
    pub state: State,
    /// That of the same deployment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// That deployment's cluster, unless it is Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterName>,
    /// Where it comes from, unless the hub has no record of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<SourceName>,
    /// Its latest release.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<u64>,
}

/// One bundle on one cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deployment {
    /// The bundle's workspace.
    pub workspace: Workspace,
    /// The bundle.
    pub bundle: BundleName,
    /// The cluster.
    pub cluster: ClusterName,
    /// How it fares.
    pub state: State,
    /// While `Offline`: how it fared when the cluster last spoke.
    #[serde(default, skip_serializing_if = "is_default")]
    pub last_state: Option<State>,
    /// On an air-gapped cluster, when the receipt that this comes from was written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_of: Option<jiff::Timestamp>,
    /// The release that it should run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted: Option<u64>,
    /// The release that it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: Option<u64>,
    /// Counts its stored revisions on the cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: Option<u64>,
    /// The remote chart that it runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ResolvedChart>,
    /// One line for an operator.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// The failure to resolve or apply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Failure>,
    /// What maintenance found, worst first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problems: Vec<Problem>,
    /// How many further problems are not listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_problems: usize,
}

/// Something that needs an operator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Notice {
    /// What kind of thing.
    pub reason: NoticeReason,
    /// Where.
    pub workspace: Workspace,
    /// The source, bundle or cluster.
    pub name: String,
    /// The cause, and what to do next.
    pub message: String,
}

/// The kinds of [`Notice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum NoticeReason {
    /// A fetch or a scan failed, or a bundle does not load.
    SourceFailed,
    /// Removals wait for approval.
    RemovalHeld,
    /// A rollout stopped.
    Halted,
    /// Clusters are kept on an earlier release.
    RolledBack,
    /// A manual partition is next.
    AwaitingApproval,
    /// Clusters hold later orders than the hub knows of.
    HubRestored,
    /// One that a later hub has added.
    #[serde(other)]
    Other,
}

impl FleetStatus {
    /// A whole status, from sorted lists.
    pub fn new(bundles: Vec<BundleSummary>, deployments: Vec<Deployment>, notices: Vec<Notice>) -> Self {
        let digest = Digest::of_document(&(&bundles, &deployments, &notices));
        Self { digest, bundles, deployments, notices, next: None }
    }

    /// The whole of which these are the pages, in order.
    pub fn join(pages: impl IntoIterator<Item = Self>) -> Self {
        let (mut bundles, mut deployments, mut notices) = (Vec::new(), Vec::new(), Vec::new());
        for page in pages {
            bundles.extend(page.bundles);
            deployments.extend(page.deployments);
            notices.extend(page.notices);
        }
        Self::new(bundles, deployments, notices)
    }

    /// What one cluster's own status says, with no hub.
    pub fn of_cluster(cluster: &ClusterName, status: &Status) -> Self {
        let by_workspace: BTreeMap<_, _> =
            status.bundles.iter().map(|(name, bundle)| ((&bundle.workspace, name), bundle)).collect();
        let (mut bundles, mut deployments) = (Vec::new(), Vec::new());
        for ((workspace, name), bundle) in by_workspace {
            let deployment = Deployment::reported(name, cluster, bundle);
            let mut summary = BundleSummary::new(workspace.clone(), name.clone());
            summary.add(&deployment, 1);
            bundles.push(summary);
            deployments.push(deployment);
        }
        Self::new(bundles, deployments, Vec::new())
    }
}

impl BundleSummary {
    /// Of a bundle with no deployments.
    pub fn new(workspace: Workspace, name: BundleName) -> Self {
        let (state, message, cluster) = (State::Ready, None, None);
        Self { workspace, name, ready: 0, desired: 0, state, message, cluster, source: None, release: None }
    }

    /// Counts in so many deployments that fare alike, given the first. The order makes no difference.
    pub fn add(&mut self, deployment: &Deployment, count: usize) {
        self.desired += if deployment.state == State::Skipped { 0 } else { count };
        self.ready += if deployment.state == State::Ready { count } else { 0 };
        if (deployment.state, Some(&deployment.cluster)) < (self.state, self.cluster.as_ref()) {
            self.state = deployment.state;
            self.message.clone_from(&deployment.message);
            self.cluster = Some(deployment.cluster.clone());
        }
    }
}

impl Deployment {
    /// One of which only the state is known.
    pub fn new(workspace: Workspace, bundle: BundleName, cluster: ClusterName, state: State) -> Self {
        Self {
            workspace,
            bundle,
            cluster,
            state,
            last_state: None,
            as_of: None,
            wanted: None,
            running: None,
            revision: None,
            chart: None,
            message: None,
            error: None,
            problems: Vec::new(),
            more_problems: 0,
        }
    }

    /// As its agent sees it.
    pub fn reported(bundle: &BundleName, cluster: &ClusterName, status: &BundleStatus) -> Self {
        let running = status.running.as_ref();
        Self {
            wanted: status.wanted.map(|wanted| wanted.release),
            running: running.map(|running| running.release),
            revision: running.map(|running| running.revision),
            chart: running.and_then(|running| running.chart.as_deref().cloned()),
            message: status.message(),
            error: status.error.clone(),
            problems: status.problems.clone(),
            more_problems: status.more_problems,
            ..Self::new(status.workspace.clone(), bundle.clone(), cluster.clone(), status.state())
        }
    }
}

/// Lists the root causes of all that is not Ready, worst first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Why {
    /// Only in this workspace.
    pub workspace: Option<Workspace>,
    /// Only for this cluster.
    pub cluster: Option<ClusterName>,
    /// Only for this bundle. The cause may lie in another.
    pub bundle: Option<BundleName>,
    /// Only for clusters with these labels.
    #[serde(with = "selector_text")]
    pub selector: Option<Selector>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// One root cause, and all that it affects.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// Where.
    pub workspace: Workspace,
    /// The bundle at the root, unless the trouble is a whole cluster's or a source's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub bundle: Option<BundleName>,
    /// The state at the root. A source that fails has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub state: Option<State>,
    /// What is wrong.
    pub message: String,
    /// The first hundred clusters that share it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Vec<ClusterName>,
    /// How many more do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_clusters: usize,
    /// Other bundles that are not Ready because of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: Vec<BundleName>,
    /// When the hub first saw it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub since: Option<Timestamp>,
    /// The releases of `bundle` that run meanwhile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: Vec<u64>,
    /// What to do next.
    pub advice: String,
    /// A command that does it, or shows more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_names_its_worst_deployment_with_ties_broken_by_name_and_skips_uncounted() {
        let shop: BundleName = "shop".parse().unwrap();
        let states =
            [("a", State::Ready), ("b", State::Skipped), ("c", State::Fallback), ("d", State::Fallback)];
        let mut deployments = states.map(|(cluster, state)| Deployment {
            message: Some(format!("on {cluster}")),
            ..Deployment::new(Workspace::default(), shop.clone(), cluster.parse().unwrap(), state)
        });
        for _ in 0..2 {
            let mut summary = BundleSummary::new(Workspace::default(), shop.clone());
            deployments.iter().for_each(|deployment| summary.add(deployment, 1));
            assert_eq!((summary.ready, summary.desired, summary.state), (1, 3, State::Fallback));
            assert_eq!(summary.message.unwrap(), "on c");
            deployments.reverse();
        }
    }
}
