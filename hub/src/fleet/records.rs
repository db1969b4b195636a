//! What the hub stores. Each record is written whole, and holds all that one decision must change at once.
//!
//! These types are a storage format: a field may be added, with a default, and none may change its meaning.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use atoll_bundle::resource::{Object, Resource};
use atoll_bundle::{Diagnostic, Release, Source};
use atoll_protocol::api::{RolloutPhase, SourceKind};
use atoll_protocol::spec::RemoteChart;
use atoll_protocol::status::State;
use atoll_protocol::window::Window;
use atoll_protocol::{
    Assignment, BundleName, Cluster, ClusterName, Deploy, Digest, Entry, Generation, PublicKey, ScanId,
    Selector, SourceName, Workspace,
};
use jiff::Timestamp;
use litemap::LiteMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::outbox::Outbox;
use crate::rollout::Position;

/// A name in a workspace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Scoped<N> {
    pub(crate) workspace: Workspace,
    pub(crate) name: N,
}

pub(crate) type SourceKey = Scoped<SourceName>;
pub(crate) type BundleKey = Scoped<BundleName>;

/// Names a ClusterGroup, a Schedule, a Secret or a ConfigMap.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ResourceKey {
    pub(crate) kind: String,
    pub(crate) workspace: Workspace,
    pub(crate) name: String,
}

/// One of Fleet's resources. It is stored as it was written, and read again at each start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub(crate) struct Manifest(pub(crate) Object);

/// A source and the releases of its bundles, so that one scan is one write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceRecord {
    pub(crate) origin: Origin,
    /// It stays until its bundles are uninstalled.
    pub(crate) deleted: bool,
    /// By an operator.
    pub(crate) paused: bool,
    /// It has been neither scanned nor found failing since it was changed.
    pub(crate) pending: bool,
    pub(crate) commit: Option<String>,
    pub(crate) fetch_error: Option<String>,
    /// What went wrong in the last scan, other than with one bundle.
    pub(crate) problems: Vec<String>,
    /// The bundles that did not load: why, and in which scan that began.
    pub(crate) broken: BTreeMap<BundleName, (String, ScanId)>,
    pub(crate) failing_since: Option<Timestamp>,
    pub(crate) bundles: BTreeMap<BundleName, Lineage>,
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Origin {
    Directory(Box<Source>),
    /// A GitRepo or a HelmOp.
    Resource(Manifest),
}

/// One bundle's releases.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// By number. There is always one.
    pub(crate) releases: BTreeMap<u64, Edition>,
    /// The scan that no longer found it.
    pub(crate) retired: Option<ScanId>,
}

/// A release, and how it came.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edition {
    pub(crate) release: Arc<Release>,
    pub(crate) created: Timestamp,
    pub(crate) commit: Option<String>,
    pub(crate) scan: ScanId,
}

/// How far a bundle's releases have got, and what operators have said about that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct RolloutRecord {
    pub(crate) position: Position,
    pub(crate) paused: bool,
    /// The last that matches a cluster counts.
    pub(crate) rollbacks: Vec<Rollback>,
    /// Where the rollouts of earlier releases stood when the next came.
    pub(crate) earlier: BTreeMap<u64, RolloutPhase>,
    /// By release: the version that each of its ranges stands for.
    pub(crate) pins: BTreeMap<u64, Vec<(RemoteChart, String)>>,
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rollback {
    pub(crate) to: u64,
    /// `None` is every cluster.
    pub(crate) selector: Option<Selector>,
}

/// The removals that wait for an operator. They are one record, so no crash can split a mass removal
/// into parts that pass the limit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holds {
    pub(crate) held: BTreeMap<BundleName, BTreeMap<ClusterName, Hold>>,
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Hold {
    /// The scan that asked for it had faults.
    FaultyScan,
    TooMany,
}

/// A cluster, what it has been told, and what has been announced of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterRecord {
    pub(crate) cluster: Cluster,
    /// `None` while only a Cluster resource describes it, and after a revocation.
    pub(crate) key: Option<PublicKey>,
    /// It is to be forgotten once its bundles are uninstalled.
    #[serde(default)]
    pub(crate) leaving: bool,
    /// It never connects, so its silence means nothing.
    pub(crate) air_gapped: bool,
    pub(crate) paused: bool,
    pub(crate) generation: Generation,
    pub(crate) slots: LiteMap<BundleName, Slot>,
    pub(crate) upcoming: BTreeMap<BundleName, ScanId>,
    pub(crate) windows: Vec<Window>,
    pub(crate) presence: Presence,
    pub(crate) seen: LiteMap<BundleName, Seen>,
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Presence {
    NeverReported,
    Online(Timestamp),
    Offline(Timestamp),
}

/// An entry of the assignment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Slot {
    pub(crate) entry: Entry,
    /// The generation at which it last asked for other work, and not merely for a new number or a pin.
    pub(crate) effective: Generation,
    /// When that work could begin.
    pub(crate) given: Timestamp,
}

/// What the hub has made of one bundle's reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) state: State,
    pub(crate) since: Timestamp,
    /// The last state that was announced, and the spec that it was about.
    pub(crate) announced: Option<(State, Option<Digest>)>,
    /// The revision that was last announced as ready.
    pub(crate) ready: Option<u64>,
    pub(crate) heal: u64,
    /// It was waiting for leave to apply, which does not count towards a deadline.
    pub(crate) gated: bool,
}

/// The keys that a cluster may never use again, because it was removed or they were revoked.
pub(crate) type Departed = BTreeSet<PublicKey>;

impl<N> Scoped<N> {
    pub(crate) fn new(workspace: &Workspace, name: &N) -> Self
    where
        N: Clone,
    {
        Self { workspace: workspace.clone(), name: name.clone() }
    }
}

impl<N: fmt::Display> fmt::Display for Scoped<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.workspace, self.name)
    }
}

impl fmt::Display for ResourceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.kind, self.workspace, self.name)
    }
}

impl From<Manifest> for Value {
    fn from(manifest: Manifest) -> Self {
        manifest.0.manifest
    }
}

impl TryFrom<Value> for Manifest {
    type Error = Box<Diagnostic>;

    fn try_from(manifest: Value) -> Result<Self, Self::Error> {
        Ok(Self(Object::from_manifest(&manifest, &Workspace::default())?))
    }
}

impl SourceRecord {
    pub(crate) fn new(origin: Origin) -> Self {
        Self {
            origin,
            deleted: false,
            paused: false,
            pending: false,
            commit: None,
            fetch_error: None,
            problems: Vec::new(),
            broken: BTreeMap::new(),
            failing_since: None,
            bundles: BTreeMap::new(),
            outbox: Outbox::default(),
        }
    }

    /// Whether the last scan may have missed something.
    pub(crate) fn is_faulty(&self) -> bool {
        !self.problems.is_empty() || !self.broken.is_empty()
    }

    pub(crate) fn errors(&self) -> Vec<String> {
        let broken =
            self.broken.iter().map(|(bundle, (why, _))| format!("bundle {bundle} does not load: {why}"));
        self.fetch_error.iter().chain(&self.problems).cloned().chain(broken).collect()
    }
}

impl Origin {
    pub(crate) fn kind(&self) -> SourceKind {
        match self {
            Self::Directory(_) => SourceKind::Directory,
            Self::Resource(Manifest(Object { resource: Resource::GitRepo(_), .. })) => SourceKind::GitRepo,
            Self::Resource(_) => SourceKind::HelmOp,
        }
    }

    /// What a folder is scanned with.
    pub(crate) fn source(&self) -> Option<&Source> {
        match self {
            Self::Directory(source) => Some(source),
            Self::Resource(Manifest(Object { resource: Resource::GitRepo(repo), .. })) => Some(&repo.source),
            Self::Resource(_) => None,
        }
    }
}

impl Lineage {
    pub(crate) fn latest(&self) -> (u64, &Edition) {
        let (number, edition) =
            self.releases.last_key_value().expect("a bundle is made with its first release");
        (*number, edition)
    }
}

impl RolloutRecord {
    /// The release that a cluster has been sent back to.
    pub(crate) fn rollback_for(&self, cluster: &Cluster) -> Option<u64> {
        let matches =
            |rollback: &&Rollback| rollback.selector.as_ref().is_none_or(|it| it.matches(&cluster.labels));
        self.rollbacks.iter().rfind(matches).map(|rollback| rollback.to)
    }

    pub(crate) fn is_undone(&self) -> bool {
        self.rollbacks.iter().any(|rollback| rollback.selector.is_none())
    }

    pub(crate) fn phase(&self) -> RolloutPhase {
        if self.is_undone() { RolloutPhase::RolledBack } else { self.position.phase() }
    }

    /// The last earlier release whose rollout completed.
    pub(crate) fn last_good(&self) -> Option<u64> {
        self.earlier.iter().rfind(|(_, phase)| **phase == RolloutPhase::Completed).map(|(number, _)| *number)
    }

    pub(crate) fn pin(&self, release: u64, chart: &RemoteChart) -> Option<&String> {
        self.pins.get(&release)?.iter().find(|(pinned, _)| pinned == chart).map(|(_, version)| version)
    }
}

impl ClusterRecord {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            key: None,
            leaving: false,
            air_gapped: false,
            paused: false,
            generation: Generation::default(),
            slots: LiteMap::new(),
            upcoming: BTreeMap::new(),
            windows: Vec::new(),
            presence: Presence::NeverReported,
            seen: LiteMap::new(),
            outbox: Outbox::default(),
        }
    }

    /// `None` until the cluster has a key.
    pub(crate) fn assignment(&self) -> Option<Assignment> {
        Some(Assignment {
            cluster: self.cluster.clone(),
            key: self.key.clone()?,
            generation: self.generation,
            entries: self.slots.iter().map(|(bundle, slot)| (bundle.clone(), slot.entry.clone())).collect(),
            upcoming: self.upcoming.clone(),
            windows: self.windows.clone(),
        })
    }

    pub(crate) fn slot(&self, bundle: &BundleKey) -> Option<&Slot> {
        self.slots.get(&bundle.name).filter(|slot| slot.entry.workspace == bundle.workspace)
    }

    pub(crate) fn deploy(&self, bundle: &BundleKey) -> Option<&Deploy> {
        self.slot(bundle)?.entry.order.deploy()
    }
}
