//! Crossing an air gap.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Assignment, BundleName, ClusterName, Freight, Report, Signed};

/// Asks for a cluster's assignment, as its agent would get it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GetAssignment {
    /// The cluster.
    pub name: ClusterName,
}

/// Has the hub sign what has been packed for one of its assignments.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignWaybill {
    /// Whom it is for.
    pub cluster: ClusterName,
    /// As [`GetAssignment`] gave it.
    pub assignment: Signed<Assignment>,
    /// What is packed.
    pub bundles: BTreeMap<BundleName, Freight>,
}

/// Hands in a status that was carried from a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApplyReceipt {
    /// As the cluster's agent signed it.
    pub report: Signed<Report>,
}
