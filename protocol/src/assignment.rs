//! What a hub tells one cluster to run.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::codec::is_default;
use crate::window::Window;
use crate::{BlobRef, BundleName, Cluster, ClusterName, Document, PublicKey, Workspace};

/// Orders a cluster's assignments. It only rises, and is never a stream's sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Generation(pub u64);

/// Marks the entries that one scan of a source changed, between which objects may be moving.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ScanId(pub u64);

/// One cluster's orders. A bundle that is not listed is kept and maintained: absence never deletes.
///
/// Signed by the hub, it is also the cluster's proof of who it is to a hub that has lost its store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// Whom it is for.
    pub cluster: Cluster,
    /// The key that signs this cluster's reports.
    pub key: PublicKey,
    /// An agent takes an assignment only if this is higher than that of the one that it holds.
    pub generation: Generation,
    /// The orders.
    #[serde(default)]
    pub entries: BTreeMap<BundleName, Entry>,
    /// Bundles that a scan changed and whose new spec this cluster has not been given yet.
    /// Deletions by entries of the same scan wait for them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub upcoming: BTreeMap<BundleName, ScanId>,
    /// If there are any, installs, upgrades and removals start only while one is open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub windows: Vec<Window>,
}

/// The order for one bundle.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Where the bundle is defined.
    pub workspace: Workspace,
    /// The generation at which this entry last changed. An agent ignores an entry that is older than
    /// the one that it holds, so a hub restored from a backup rolls nothing back.
    pub since: Generation,
    /// An agent deletes no object of this bundle until it has resolved the other entries of this scan.
    pub scan: ScanId,
    /// What to do.
    pub order: Order,
}

/// What an [`Entry`] asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Order {
    /// Run this.
    Deploy(Deploy),
    /// Uninstall. It stays until a status of its generation or later omits the bundle.
    Remove,
}

/// An order to run a spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Deploy {
    /// The release's number, for people. Specs are compared by digest.
    pub release: u64,
    /// Points at a [`crate::Spec`].
    pub spec: BlobRef,
    /// The version that the spec's chart range stands for in this release, once a cluster has
    /// resolved it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
    /// This undoes a later release: use a stored revision of the spec if there is one, and do not
    /// wait for the revision that is rolling out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollback: bool,
    /// The agent is to fetch it, and apply nothing until an order comes without this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: bool,
    /// When this rises, resolve the spec afresh.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resync: u64,
}

impl Generation {
    /// The generation after this one: above it, above what the agent reports, and no lower than the
    /// clock, so that it outranks assignments which a restored hub has forgotten.
    pub fn next(self, reported: Self, now: jiff::Timestamp) -> Self {
        Self(crate::next_counter(self.max(reported).0, now))
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Order {
    /// The spec to run, unless this is a removal.
    pub fn deploy(&self) -> Option<&Deploy> {
        match self {
            Self::Deploy(deploy) => Some(deploy),
            Self::Remove => None,
        }
    }
}

impl Document for Assignment {
    const KIND: &'static str = "assignment";

    fn cluster(&self) -> &ClusterName {
        &self.cluster.name
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_generation_outranks_the_last_one_the_agents_and_the_clock() {
        let now = jiff::Timestamp::from_millisecond(500).unwrap();
        assert_eq!(Generation(1).next(Generation(0), now), Generation(500));
        assert_eq!(Generation(900).next(Generation(0), now), Generation(901));
        assert_eq!(Generation(1).next(Generation(700), now), Generation(701));
    }
}
