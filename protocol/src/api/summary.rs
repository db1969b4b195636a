//! The fleet's status in short. Its size follows the number of things that differ, not of clusters.

use serde::{Deserialize, Serialize};

use super::{BundleSummary, Deployment, FleetStatus, GetStatus, Notice};
use crate::ClusterName;
use crate::codec::is_default;

/// Asks for the summary, with the filters of [`GetStatus`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct GetSummary(pub GetStatus);

/// A [`FleetStatus`] in which deployments that fare alike are listed once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// A bundle is on the page where its groups begin.
    pub bundles: Vec<BundleSummary>,
    /// Sorted by workspace, bundle and first cluster.
    pub groups: Vec<Group>,
    /// They are on the first page.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notices: Vec<Notice>,
    /// If there is more, ask again with this as `after`, and [`Summary::append`] the answer.
    #[serde(default, skip_serializing_if = "is_default")]
    pub next: Option<String>,
}

/// Deployments of one bundle that agree in all but `cluster`, `revision` and `problems`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    /// How many there are.
    pub count: usize,
    /// The first ten of their clusters.
    pub clusters: Vec<ClusterName>,
    /// The deployment on the first.
    pub example: Deployment,
}

impl Summary {
    /// Adds the page that follows.
    pub fn append(&mut self, page: Self) {
        self.bundles.extend(page.bundles);
        self.groups.extend(page.groups);
        self.notices.extend(page.notices);
        self.next = page.next;
    }
}

impl From<FleetStatus> for Summary {
    /// Each deployment is a group of its own.
    fn from(FleetStatus { bundles, deployments, notices, next, .. }: FleetStatus) -> Self {
        let alone =
            |example: Deployment| Group { count: 1, clusters: vec![example.cluster.clone()], example };
        Self { bundles, groups: deployments.into_iter().map(alone).collect(), notices, next }
    }
}
