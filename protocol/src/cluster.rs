//! What targeting and templates know about a cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::codec::is_default;
use crate::{ClusterName, Workspace};

/// Labels or annotations, sorted by key.
pub type Labels = BTreeMap<String, String>;

/// A cluster as its operator describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    /// Unique on a hub.
    pub name: ClusterName,
    /// Whose bundles it can get.
    #[serde(default)]
    pub workspace: Workspace,
    /// What selectors match.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// `.ClusterAnnotations` in templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Labels,
    /// `.ClusterValues` in templates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub template_values: serde_json::Map<String, serde_json::Value>,
}

impl Cluster {
    /// A cluster with labels and nothing else.
    pub fn new(name: ClusterName, workspace: Workspace, labels: Labels) -> Self {
        Self { name, workspace, labels, annotations: Labels::new(), template_values: Default::default() }
    }
}
