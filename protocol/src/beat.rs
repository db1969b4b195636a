//! The heartbeat: a small request that shows a cluster is alive and finds which side is behind.

use serde::{Deserialize, Serialize};

use crate::{Assignment, Digest, Generation, Signed};

/// An agent's request. It is not stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Beat {
    /// The digest of the agent's current [`crate::Status`].
    pub status: Digest,
    /// That of the assignment that it holds.
    pub generation: Generation,
    /// That assignment, sent only after the hub has answered [`Standing::Unknown`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Signed<Assignment>>,
}

/// The hub's answer. It is not signed, so it can prompt a fetch or a report but orders nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BeatReply {
    /// When the next beat is due, in milliseconds.
    pub interval_ms: u64,
    /// What the hub knows of the cluster.
    pub standing: Standing,
}

/// What a hub holds for a cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// The agent reports again if `status` is not its own, and fetches if `generation` is higher.
    Known {
        /// The digest of the last status that the hub took.
        status: Option<Digest>,
        /// The counter of that report, or 0. The next one must be higher.
        counter: u64,
        /// That of the cluster's current assignment.
        generation: Generation,
    },
    /// The hub has no record. The agent beats again with [`Beat::record`].
    Unknown,
    /// An operator removed the cluster. The agent keeps its workloads running.
    Removed,
}
