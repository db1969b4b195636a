//! What a hub announces: one [CloudEvent](https://cloudevents.io) for each transition that it sees.
//!
//! Delivery is at least once. A repeat has the same `id`.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::codec::is_default;
use crate::status::State;
use crate::subject::{SubjectLabels, Token};
use crate::{BundleName, ClusterName, Labels, Selector, SourceName, Workspace};

/// The retained stream of events, on which subscribers make their durable consumers.
pub const STREAM: &str = "ATOLL_EVENT";
/// Matches every event.
pub const SUBJECTS: &str = "atoll.event.>";

/// A CloudEvent 1.0, in its JSON format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// `1.0`.
    pub specversion: String,
    /// Unique to the transition, within `source`.
    pub id: String,
    /// What changed, such as `/atoll/clusters/oslo`.
    pub source: String,
    /// The transition.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// When the hub saw it.
    pub time: Timestamp,
    /// One line, fit for a chat message.
    pub summary: String,
    /// The particulars.
    pub data: Data,
}

/// What an event is about. Absent values are omitted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Data {
    /// Where it happened.
    pub workspace: Workspace,
    /// The source, of `source.*`, `rollout.*` and `removal.*` events.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<SourceName>,
    /// The bundle, of `rollout.*` and `deployment.*` events.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: Option<BundleName>,
    /// The cluster, of `cluster.*` and `deployment.*` events.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterName>,
    /// That cluster's labels.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// The release that is wanted or rolling out.
    #[serde(skip_serializing_if = "is_default")]
    pub release: Option<u64>,
    /// The release that runs, or that a rollback returns to.
    #[serde(skip_serializing_if = "is_default")]
    pub running: Option<u64>,
    /// The rollout's partition.
    #[serde(skip_serializing_if = "is_default")]
    pub partition: Option<String>,
    /// The deployment's new state.
    #[serde(skip_serializing_if = "is_default")]
    pub state: Option<State>,
    /// The cause, in full.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// A transition. Its CloudEvents `type` is `atoll.<noun>.<verb>`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(into = "String", from = "String")]
        #[non_exhaustive]
        pub enum Kind {
            $($(#[$doc])* $variant,)*
            /// One that a later hub has added.
            Other,
        }

        impl Kind {
            /// Every kind that this version announces.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// `<noun>.<verb>`, as in the subject.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other => "other.other",
                }
            }
        }
    };
}

kinds! {
    /// A release began to go out.
    RolloutStarted = "rollout.started",
    /// A partition is Ready, and has soaked.
    PartitionDone = "rollout.partition-done",
    /// A manual partition is next.
    AwaitingApproval = "rollout.awaiting-approval",
    /// The last partition is done.
    RolloutCompleted = "rollout.completed",
    /// Failures or a deadline stopped a rollout.
    RolloutHalted = "rollout.halted",
    /// Clusters were sent back to an earlier release.
    RolledBack = "rollout.rolled-back",
    /// A new spec is applied, whole and ready.
    DeploymentReady = "deployment.ready",
    /// It failed, with nothing to fall back to.
    DeploymentFailed = "deployment.failed",
    /// It failed, and an earlier revision is maintained.
    DeploymentFallback = "deployment.fallback",
    /// It is Ready after a failure or a fallback.
    DeploymentRecovered = "deployment.recovered",
    /// An object is missing, changed or taken over, and stays so.
    DeploymentDrifted = "deployment.drifted",
    /// Drift was put right.
    DeploymentHealed = "deployment.healed",
    /// It is uninstalled.
    DeploymentRemoved = "deployment.removed",
    /// A cluster reported for the first time.
    ClusterJoined = "cluster.joined",
    /// It missed three heartbeats.
    ClusterOffline = "cluster.offline",
    /// It is heard from again.
    ClusterOnline = "cluster.online",
    /// A fetch or a scan failed, or a bundle does not load.
    SourceFailed = "source.failed",
    /// Removals wait for an operator.
    RemovalHeld = "removal.held",
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        format!("atoll.{kind}")
    }
}

impl From<String> for Kind {
    fn from(text: String) -> Self {
        let name = text.strip_prefix("atoll.");
        Self::ALL.iter().copied().find(|kind| Some(kind.name()) == name).unwrap_or(Self::Other)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Event {
    /// Where it is published.
    pub fn subject(&self, keys: &SubjectLabels) -> String {
        let Data { workspace, bundle, cluster, labels, .. } = &self.data;
        keys.event(self.kind.name(), workspace, bundle.as_ref(), cluster.as_ref().map(|name| (name, labels)))
    }
}

/// A noun such as `deployment`, which stands for all of its verbs, or one kind such as `deployment.failed`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct KindPattern(String);

/// Text that names no event.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} names no event; use a noun such as deployment, or one of: {all}", all = all_names())]
pub struct UnknownKind(String);

fn all_names() -> String {
    Kind::ALL.iter().map(|kind| kind.name()).collect::<Vec<_>>().join(", ")
}

impl KindPattern {
    fn matches(&self, kind: Kind) -> bool {
        kind.name().strip_prefix(&self.0).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

impl FromStr for KindPattern {
    type Err = UnknownKind;

    fn from_str(text: &str) -> Result<Self, UnknownKind> {
        let pattern = Self(text.strip_prefix("atoll.").unwrap_or(text).to_owned());
        let known = Kind::ALL.iter().any(|kind| pattern.matches(*kind));
        if known { Ok(pattern) } else { Err(UnknownKind(text.to_owned())) }
    }
}

impl TryFrom<String> for KindPattern {
    type Error = UnknownKind;

    fn try_from(text: String) -> Result<Self, UnknownKind> {
        text.parse()
    }
}

/// Picks events. Every criterion that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Of any of these kinds.
    #[serde(skip_serializing_if = "is_default")]
    pub types: Vec<KindPattern>,
    /// In this workspace.
    #[serde(skip_serializing_if = "is_default")]
    pub workspace: Option<Workspace>,
    /// About this bundle.
    #[serde(skip_serializing_if = "is_default")]
    pub bundle: Option<BundleName>,
    /// About this cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster: Option<ClusterName>,
    /// About a cluster that had these labels.
    #[serde(with = "crate::api::selector_text", skip_serializing_if = "is_default")]
    pub selector: Option<Selector>,
}

impl Filter {
    /// Whether an event is picked.
    pub fn matches(&self, event: &Event) -> bool {
        let data = &event.data;
        (self.types.is_empty() || self.types.iter().any(|pattern| pattern.matches(event.kind)))
            && self.workspace.as_ref().is_none_or(|workspace| *workspace == data.workspace)
            && (self.bundle.is_none() || self.bundle == data.bundle)
            && (self.cluster.is_none() || self.cluster == data.cluster)
            && self.selector.as_ref().is_none_or(|it| data.cluster.is_some() && it.matches(&data.labels))
    }

    /// A subject that covers all that is picked. It may cover more: check with [`Filter::matches`].
    pub fn subject(&self) -> String {
        let level = |name: Option<&str>| name.map_or_else(|| "*".into(), |name| Token::new(name).to_string());
        let kind = match &self.types[..] {
            [KindPattern(kind)] if kind.contains('.') => kind.clone(),
            [KindPattern(noun)] => format!("{noun}.*"),
            _ => "*.*".to_owned(),
        };
        let workspace = level(self.workspace.as_ref().map(Workspace::as_str));
        let bundle = level(self.bundle.as_ref().map(BundleName::as_str));
        let cluster = level(self.cluster.as_ref().map(ClusterName::as_str));
        format!("atoll.event.{kind}.{workspace}.{bundle}.{cluster}.>")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn json() -> serde_json::Value {
        json!({
            "specversion": "1.0", "id": "7-1", "source": "/atoll/clusters/dr.1",
            "type": "atoll.deployment.fallback", "time": "2026-03-02T12:00:00Z", "summary": "shop fell back",
            "data": {"workspace": "fleet-default", "bundle": "shop", "cluster": "dr.1", "labels": {"env": "dr"}},
        })
    }

    #[test]
    fn an_event_is_a_cloud_event_on_a_subject_keyed_by_labels() {
        let event: Event = serde_json::from_value(json()).unwrap();
        assert_eq!(serde_json::to_value(&event).unwrap(), json());
        let subject = event.subject(&SubjectLabels::default());
        assert_eq!(subject, "atoll.event.deployment.fallback.fleet-default.shop.dr=2E1.dr._._");
    }

    #[test]
    fn a_filter_picks_by_noun_kind_name_and_label() {
        let event = serde_json::from_value(json()).unwrap();
        let filter = |json| serde_json::from_value::<Filter>(json).unwrap();
        let picking = filter(json!({"types": ["deployment"], "cluster": "dr.1", "selector": "env=dr"}));
        assert!(picking.matches(&event));
        assert_eq!(picking.subject(), "atoll.event.deployment.*.*.*.dr=2E1.>");
        for other in
            [json!({"types": ["deployment.failed"]}), json!({"bundle": "db"}), json!({"selector": "!env"})]
        {
            assert!(!filter(other).matches(&event));
        }
        assert!("deployment.fail".parse::<KindPattern>().is_err());
    }
}
