//! Sources: giving a hub a scanned directory, previewing that, and deleting.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::codec::is_default;
use crate::{BlobRef, BundleName, ClusterName, SourceName, Workspace};

/// Creates or replaces a directory source. Every release, and the files that it points at, must have
/// been uploaded. The reply comes once the hub has planned, so a status read after it is not stale.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplySource {
    /// The `Source` of `atoll-bundle` that was scanned, which has the name and the workspace.
    pub source: Value,
    /// What the scan found.
    pub bundles: Vec<ScannedBundle>,
    /// Whatever else went wrong, such as a path that matches nothing. Any of it holds all removals.
    #[serde(default)]
    pub problems: Vec<String>,
}

/// One bundle of a scan, with either `release` or `error`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScannedBundle {
    /// As far as it is known. One that fails and has no name belongs in [`ApplySource::problems`].
    pub name: BundleName,
    /// Points at the packed `Release` of `atoll-bundle`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<BlobRef>,
    /// Why it does not load.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// What a scan changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    /// The source's bundles, and those that it has lost, by name.
    pub bundles: Vec<AppliedBundle>,
    /// Why removals wait, if any do, and how to let them go.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: Option<String>,
}

/// What became of one bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedBundle {
    /// Its name.
    pub name: BundleName,
    /// What happened.
    pub outcome: Outcome,
    /// The number of its latest release, if it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: Option<u64>,
    /// How many clusters it is for.
    pub clusters: usize,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// What applying did to a bundle or a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It is new.
    Created,
    /// It differs from what the hub had.
    Changed,
    /// The hub had it already.
    Unchanged,
    /// It does not load, or its name is taken. Its last release stays.
    Failed,
    /// It is no longer in the source.
    Removed,
}

/// Lists what an [`ApplySource`] would change in the end, by bundle and cluster, and changes nothing.
/// The releases must have been uploaded; their files need not.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlanSource {
    /// The request to preview.
    pub apply: ApplySource,
    /// The last page's `next`.
    #[serde(default)]
    pub after: Option<String>,
}

/// One deployment that would change. With `before` alone it is a removal, with `after` alone an install,
/// and with `error` it stays as it is. Both specs can be downloaded for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The bundle.
    pub bundle: BundleName,
    /// The cluster.
    pub cluster: ClusterName,
    /// The spec that is assigned now.
    #[serde(default, skip_serializing_if = "is_default")]
    pub before: Option<BlobRef>,
    /// The spec that would be.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Option<BlobRef>,
    /// Why no spec can be built for this cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
}

/// Lists sources by workspace and name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListSources {
    /// Only in this workspace.
    pub workspace: Option<Workspace>,
    /// Only with this name.
    pub name: Option<SourceName>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// A source, and how its last scan went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceInfo {
    /// Its workspace.
    pub workspace: Workspace,
    /// Its name.
    pub name: SourceName,
    /// Where its bundles come from.
    pub kind: SourceKind,
    /// The `Source` of `atoll-bundle` to scan a directory with. A HelmOp has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<Value>,
    /// A GitRepo's last scanned commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: Option<String>,
    /// A GitRepo has been neither scanned nor found failing since it was last changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pending: bool,
    /// An operator paused it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// How many bundles it has.
    pub bundles: usize,
    /// What went wrong in the last fetch or scan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errors: Vec<String>,
}

/// The kinds of source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SourceKind {
    /// Scanned by `atoll apply`.
    Directory,
    /// Followed by the hub.
    GitRepo,
    /// One chart, with no repository.
    HelmOp,
}

/// Deletes a source and uninstalls its bundles. Too many removals wait for approval.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteSource {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The source.
    pub name: SourceName,
}

/// Pauses all of a source's bundles.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PauseSource {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The source.
    pub name: SourceName,
}

/// Undoes [`PauseSource`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResumeSource {
    /// Its workspace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// The source.
    pub name: SourceName,
}

/// Asks why a cluster gets a bundle as it does, or does not get it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Explain {
    /// The cluster.
    pub cluster: ClusterName,
    /// A bundle of its workspace.
    pub bundle: BundleName,
}

/// How a release becomes one cluster's spec.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explained {
    /// The bundle's source.
    pub source: SourceName,
    /// The release that is current for the cluster.
    pub release: u64,
    /// The `Explanation` of `atoll-bundle`.
    pub explanation: Value,
}

/// Uninstalls a deployment that is orphaned, or whose removal is held.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteDeployment {
    /// The cluster.
    pub cluster: ClusterName,
    /// The bundle.
    pub bundle: BundleName,
}
