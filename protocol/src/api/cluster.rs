//! Adding, labelling and removing clusters.

use serde::{Deserialize, Serialize};

use super::{Change, selector_text};
use crate::codec::is_default;
use crate::status::State;
use crate::{Assignment, Cluster, ClusterName, Labels, PublicKey, Selector, Signed, Workspace};

/// Admits a cluster. If a Cluster resource describes it already, these labels are added to its own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AddCluster {
    /// It never connects, and is reached by packages.
    #[serde(default)]
    pub air_gapped: bool,
    /// Unique on the hub.
    pub name: ClusterName,
    /// Whose bundles it gets.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// What selectors match.
    #[serde(default)]
    pub labels: Labels,
    /// The public half of the key that its agent will hold.
    pub key: PublicKey,
}

/// All of a [`crate::JoinFile`] but the private key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    /// The URLs of the brokers. An air-gapped cluster gets none.
    pub servers: Vec<String>,
    /// How to trust them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<crate::Tls>,
    /// The cluster's NATS user.
    pub jwt: String,
    /// The key that signs assignments.
    pub hub_key: PublicKey,
    /// The cluster's record.
    pub record: Signed<Assignment>,
}

/// Lists clusters by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListClusters {
    /// Only in this workspace.
    pub workspace: Option<Workspace>,
    /// Only this one.
    pub name: Option<ClusterName>,
    /// Only with these labels.
    #[serde(with = "selector_text")]
    pub selector: Option<Selector>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// A cluster, and how it fares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInfo {
    /// Its name, workspace and labels.
    #[serde(flatten)]
    pub cluster: Cluster,
    /// The ClusterGroups that it is in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub groups: Vec<String>,
    /// It is reached by packages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub air_gapped: bool,
    /// If so, when its last receipt was written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub as_of: Option<jiff::Timestamp>,
    /// It is given no changes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// How many of its deployments are Ready.
    pub ready: usize,
    /// How many it has, not counting those skipped.
    pub desired: usize,
    /// `Pending`, `Offline`, or that of its worst deployment.
    pub state: State,
    /// Why it is not Ready.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
}

/// Changes a cluster's labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelCluster {
    /// The cluster.
    pub name: ClusterName,
    /// Labels to add or overwrite.
    #[serde(default)]
    pub set: Labels,
    /// Keys to remove.
    #[serde(default)]
    pub remove: Vec<String>,
    /// Only say what would follow.
    #[serde(default)]
    pub dry_run: bool,
}

/// What follows from a cluster's new labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Relabelled {
    /// All of its labels.
    pub labels: Labels,
    /// False if it had them already.
    pub changed: bool,
    /// By bundle.
    pub changes: Vec<Change>,
    /// The removals among them wait for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
}

/// Forgets a cluster, and revokes its key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RemoveCluster {
    /// The cluster.
    pub name: ClusterName,
    /// First uninstall its bundles, and wait for that. Otherwise they keep running.
    #[serde(default)]
    pub uninstall: bool,
}

/// Cuts a cluster off at once. The hub keeps its labels and orders for when it has a new key.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RevokeCluster {
    /// The cluster.
    pub name: ClusterName,
}

/// Gives a cluster a new key, and revokes the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RotateKey {
    /// The cluster.
    pub name: ClusterName,
    /// The public half of the new key.
    pub key: PublicKey,
}

/// Holds back installs and upgrades from a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseCluster {
    /// The cluster.
    pub name: ClusterName,
}

/// Undoes [`PauseCluster`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResumeCluster {
    /// The cluster.
    pub name: ClusterName,
}
