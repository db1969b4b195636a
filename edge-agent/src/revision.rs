//! A revision: a spec, rendered once and stored on the cluster.
//!
//! Its manifests never change. Its [`Header`] lives in the bundle's record, so the list of what to
//! prune outlives damage to the manifests.

use std::collections::BTreeSet;

use atoll_protocol::spec::Policy;
use atoll_protocol::status::ResolvedChart;
use atoll_protocol::{Deploy, Digest};
use serde::{Deserialize, Serialize};

use crate::manifest::{Manifests, ObjectId};
use crate::ownership::Release;

/// The objects, as they are applied: in their namespaces, with their marks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Revision {
    pub(crate) manifests: Manifests,
    /// Those of the objects that hooks may need: the release's namespace and downstream resources.
    pub(crate) early: BTreeSet<ObjectId>,
}

/// What a revision was made from, and how it is to be treated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    /// Counts the bundle's revisions on this cluster, from 1.
    pub(crate) number: u64,
    /// The latest order that it stands for. A later one with the same content takes its place.
    pub(crate) order: Deploy,
    /// That order's policy.
    pub(crate) policy: Policy,
    /// Of the spec's content.
    pub(crate) content: Digest,
    /// Of what `valuesFrom` gave, if it names anything.
    pub(crate) values: Option<Digest>,
    pub(crate) chart: Option<ResolvedChart>,
    pub(crate) release: Release,
    /// Whom to impersonate.
    pub(crate) user: Option<String>,
    pub(crate) objects: BTreeSet<ObjectId>,
    /// Those of `objects` whose manifests ask to survive pruning.
    pub(crate) kept: BTreeSet<ObjectId>,
    /// Those of `objects` that were there before the bundle had them. A rollback does not delete them.
    pub(crate) inherited: BTreeSet<ObjectId>,
    pub(crate) was_ready: bool,
}

impl Header {
    /// How many revisions to keep.
    pub(crate) fn history_limit(&self) -> usize {
        match self.policy.max_history {
            0 => 2,
            limit => limit as usize,
        }
    }

    /// Whether the order asks for no new render, given that its content is this revision's.
    pub(crate) fn is_fresh_for(&self, order: &Deploy) -> bool {
        order.resync <= self.order.resync && honours_pin(&self.order.chart_version, &self.chart, order)
    }

    /// Whether this is the revision that the order asks for, `valuesFrom` aside.
    pub(crate) fn stands_for(&self, order: &Deploy) -> bool {
        self.order.spec == order.spec && self.is_fresh_for(order)
    }
}

/// Whether a chart that was fetched under the pin `asked` will do for an order.
pub(crate) fn honours_pin(asked: &Option<String>, chart: &Option<ResolvedChart>, order: &Deploy) -> bool {
    match (&order.chart_version, chart) {
        (Some(pin), Some(chart)) => *pin == chart.version || *asked == order.chart_version,
        _ => true,
    }
}
