//! Watching and steering a bundle's rollout.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::selector_text;
use crate::codec::is_default;
use crate::{BundleName, ClusterName, Selector, Workspace};

/// Asks how far a bundle's latest release has got.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GetRollout {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
}

/// One release on its way through a bundle's partitions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    /// The bundle's workspace.
    pub workspace: Workspace,
    /// The bundle.
    pub bundle: BundleName,
    /// The release that is going out.
    pub release: u64,
    /// Where it stands.
    pub phase: RolloutPhase,
    /// What it waits for, or how it ended.
    pub message: String,
    /// In order.
    pub partitions: Vec<Partition>,
}

/// Where a rollout stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RolloutPhase {
    /// Clusters are updating, or a partition is soaking.
    Progressing,
    /// The bundle or its source is paused.
    Paused,
    /// A manual partition is next.
    AwaitingApproval,
    /// Failures or a deadline stopped it. A new release or a resume goes on.
    Halted,
    /// It was undone. A new release or a resume goes on.
    RolledBack,
    /// Every partition is done.
    Completed,
}

/// One group of a rollout's clusters. Each cluster is in exactly one of the counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Partition {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub phase: PartitionPhase,
    /// Run the release, and are ready.
    pub ready: usize,
    /// Have been given it, and are not ready yet.
    pub updating: usize,
    /// Have not been given it.
    pub waiting: usize,
    /// Failed with it.
    pub failed: usize,
    /// Cannot fetch it. That is the site's trouble, and not held against the release.
    pub unreachable: usize,
    /// Are silent, or have never reported.
    pub offline: usize,
    /// Are paused, or rolled back on their own.
    pub paused: usize,
    /// When its soak ends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak_until: Option<Timestamp>,
}

/// Where a partition stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartitionPhase {
    /// Earlier partitions are not done.
    #[default]
    Waiting,
    /// It is next, and manual.
    AwaitingApproval,
    /// Its clusters are being given the release.
    Updating,
    /// It is Ready, and must stay so for a while.
    Soaking,
    /// The rollout has passed it.
    Done,
}

impl Partition {
    /// How many clusters it has.
    pub fn size(&self) -> usize {
        self.ready
            + self.updating
            + self.waiting
            + self.failed
            + self.unreachable
            + self.offline
            + self.paused
    }
}

/// Lets go what waits for an operator: held removals, a manual partition, or deployments that are ahead
/// of a restored hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// Where to look for the name.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// A source, a bundle or a cluster.
    pub name: String,
    /// Approve this partition of the bundle's rollout and nothing else, even ahead of its turn.
    #[serde(default)]
    pub partition: Option<String>,
}

/// Holds back a bundle's installs and upgrades. What runs is still healed.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseBundle {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
}

/// Undoes [`PauseBundle`]. If the bundle is not paused, ends a halt or a rollback and goes on with its
/// latest release.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResumeBundle {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
}

/// Sends clusters back to an earlier release, at once, until the source changes or an operator resumes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RollBack {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
    /// By default, the last release before the latest whose rollout completed.
    #[serde(default)]
    pub to: Option<u64>,
    /// Only clusters with these labels.
    #[serde(default, with = "selector_text")]
    pub selector: Option<Selector>,
}

/// Has agents fetch and render a bundle afresh, and resolve a version range again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resync {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
    /// Only this cluster.
    #[serde(default)]
    pub cluster: Option<ClusterName>,
    /// Only clusters with these labels.
    #[serde(default, with = "selector_text")]
    pub selector: Option<Selector>,
}

/// Lists a bundle's retained releases, newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The bundle.
    pub name: BundleName,
    /// The last page's `next`.
    #[serde(default)]
    pub after: Option<String>,
}

/// One release of a bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleaseInfo {
    /// Its number.
    pub release: u64,
    /// When the hub first saw it.
    pub created: Timestamp,
    /// The commit that brought it, if it came from Git.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// Where its rollout stands, or stood when the next release came.
    pub phase: RolloutPhase,
    /// How many clusters last said that they run it.
    pub clusters: usize,
    /// The versions that its chart ranges are pinned to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pins: Vec<String>,
}
