//! What packages have brought, and the errands by which a person at the site talks to the agent.
//!
//! The agent has no port for that. A command writes an [`Errand`] into the vault, and waits for the [`Answer`].

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::{
    Assignment, BlobRef, BundleName, ClusterName, Freight, Generation, PublicKey, Report, Signed,
    SignedError, Waybill,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The content of the last package, as far as the assignment still refers to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cargo {
    pub(crate) issued: Timestamp,
    pub(crate) bundles: BTreeMap<BundleName, Freight>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Errand {
    pub(crate) id: u64,
    pub(crate) task: Task,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Task {
    /// Say whether this would be taken, before its content is stored.
    Check(Signed<Waybill>),
    Import(Signed<Waybill>),
    Receipt,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub(crate) id: u64,
    pub(crate) refusal: Option<String>,
    pub(crate) receipt: Option<Signed<Report>>,
    /// Of the last receipt, so that the next outranks it whatever the clock says.
    pub(crate) counter: u64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it is not from this cluster's hub")]
    Foreign(#[from] SignedError),
    #[error("it has been imported already")]
    Replayed,
    #[error("it is older than what the cluster has; export a new one")]
    Older,
    #[error("a part of it was not stored; import it again")]
    Incomplete,
    #[error("the agent cannot store it; see its log")]
    Unstored,
}

impl Cargo {
    /// Checks a waybill against this cargo and the generation that the cluster holds, by either path.
    pub(crate) fn admit(
        &self,
        signed: &Signed<Waybill>,
        hub: &PublicKey,
        cluster: &ClusterName,
        held: Generation,
    ) -> Result<(Assignment, Waybill), Refusal> {
        let waybill = signed.open(hub, cluster)?;
        let assignment = waybill.assignment.open(hub, cluster)?;
        match (assignment.generation, waybill.issued).cmp(&(held, self.issued)) {
            std::cmp::Ordering::Less => Err(Refusal::Older),
            std::cmp::Ordering::Equal => Err(Refusal::Replayed),
            std::cmp::Ordering::Greater => Ok((assignment, waybill)),
        }
    }

    /// Without what this assignment has no use for.
    pub(crate) fn for_assignment(mut self, assignment: &Assignment) -> Self {
        let ordered = |bundle: &BundleName| {
            assignment.entries.get(bundle).and_then(|entry| entry.order.deploy()).map(|deploy| deploy.spec)
        };
        self.bundles.retain(|bundle, freight| ordered(bundle) == Some(freight.spec));
        self
    }

    pub(crate) fn blobs(&self) -> BTreeSet<BlobRef> {
        self.bundles.values().flat_map(Freight::blobs).collect()
    }
}
