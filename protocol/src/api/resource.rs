//! Fleet's own resources: GitRepo, HelmOp, Cluster, ClusterGroup, Schedule, Secret and ConfigMap.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Outcome;
use crate::Workspace;
use crate::codec::is_default;

/// Creates or replaces resources. If one is invalid, none is taken.
///
/// For use by hand, the hub also takes one bare resource or List as the body, in JSON or YAML.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplyResources {
    /// For resources with no `metadata.namespace`.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// Each as `kubectl` would send it, or a List.
    pub resources: Vec<Value>,
}

/// What became of the resources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedResources {
    /// In the order given.
    pub resources: Vec<AppliedResource>,
    /// What was ignored, and what waits for approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// What became of one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AppliedResource {
    /// Such as `GitRepo`.
    pub kind: String,
    /// Its namespace.
    pub workspace: Workspace,
    /// Its name.
    pub name: String,
    /// `Created`, `Changed` or `Unchanged`.
    pub outcome: Outcome,
}

/// Lists resources in Fleet's form, by kind, workspace and name. A Secret's values are left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ListResources {
    /// Only of this kind, in any case, singular or plural.
    pub kind: Option<String>,
    /// Only in this workspace.
    pub workspace: Option<Workspace>,
    /// Only with this name.
    pub name: Option<String>,
    /// The last page's `next`.
    pub after: Option<String>,
}

/// Deletes a resource. For a GitRepo or HelmOp that deletes the source, and for a Cluster it removes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeleteResource {
    /// In any case, singular or plural.
    pub kind: String,
    /// Its namespace.
    #[serde(default)]
    pub workspace: Option<Workspace>,
    /// Its name.
    pub name: String,
}
