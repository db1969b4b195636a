//! The hub's whole state, and every way in which it changes. Nothing here does I/O or reads a clock.
//!
//! An operation edits the records and notes which deployments it bears on. [`Fleet::settle`] then plans
//! those, and no others. What has changed is left marked in each [`Table`], for the engine to store.

mod access;
mod agenda;
mod blobs;
mod census;
mod clusters;
mod condition;
mod deployment;
mod orders;
mod outbox;
mod placement;
mod plan;
mod presence;
mod progress;
pub(crate) mod records;
mod removals;
mod reports;
mod resources;
mod sources;
mod steer;
mod table;
#[cfg(test)]
mod tests;
mod transitions;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use atoll_bundle::{ClusterGroup, DataObject};
use atoll_protocol::{
    Blob, BundleName, ClusterName, Generation, PublicKey, ScanId, SourceName, Workspace, api,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::access::{TokenRecord, UserRecord};
use self::agenda::{Agenda, Scope};
use self::blobs::Blobs;
pub(crate) use self::census::{Lot, Roll};
pub(crate) use self::outbox::Outbox;
use self::placement::Placements;
pub(crate) use self::placement::{Outcome, Placed};
use self::records::{
    BundleKey, ClusterRecord, Departed, Holds, Lineage, Manifest, ResourceKey, RolloutRecord, Scoped,
    SourceKey, SourceRecord,
};
use self::reports::Reported;

pub(crate) use self::table::Table;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) heartbeat: Duration,
    pub(crate) removal_limit: usize,
    pub(crate) correct_drift: bool,
}

/// All that is stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tables {
    pub(crate) tokens: Table<PublicKey, TokenRecord>,
    pub(crate) users: Table<PublicKey, UserRecord>,
    pub(crate) resources: Table<ResourceKey, Manifest>,
    pub(crate) sources: Table<SourceKey, SourceRecord>,
    pub(crate) rollouts: Table<BundleKey, RolloutRecord>,
    pub(crate) holds: Table<Workspace, Holds>,
    pub(crate) clusters: Table<ClusterName, ClusterRecord>,
    pub(crate) departed: Table<ClusterName, Departed>,
}

pub(crate) struct Fleet {
    pub(crate) settings: Settings,
    pub(crate) tables: Tables,
    pub(crate) blobs: Blobs,
    /// The time of the present turn.
    pub(crate) now: Timestamp,
    pub(crate) reports: BTreeMap<ClusterName, Reported>,
    /// Every bundle that a source has or a cluster runs, as of the last [`Fleet::settle`].
    pub(crate) census: BTreeMap<BundleKey, Roll>,
    /// Which source each bundle is in.
    pub(crate) owners: BTreeMap<BundleKey, SourceName>,
    pub(crate) groups: Vec<ClusterGroup>,
    pub(crate) data: Vec<DataObject>,
    placements: BTreeMap<BundleKey, Placements>,
    /// The [`crate::rollout::Decision::laggard`] of each rollout that has one.
    laggards: BTreeMap<BundleKey, ClusterName>,
    /// When each cluster last spoke, and the generation that it then held.
    heard: BTreeMap<ClusterName, (Timestamp, Generation)>,
    /// When this state was read. It may have been an old one, so older releases are given with care.
    started: Timestamp,
    /// Silence from before this does not count.
    listening_since: Timestamp,
    /// No cluster that is online has been silent for longer.
    all_heard_since: Timestamp,
    /// When time alone may move a bundle's rollout.
    alarms: BTreeMap<BundleKey, Timestamp>,
    turn: Turn,
}

/// What one change has touched so far.
#[derive(Default)]
struct Turn {
    id: ScanId,
    /// What to plan.
    bundles: Agenda,
    /// What may fare differently now.
    recount: Agenda,
    scanned: BTreeSet<SourceKey>,
    /// The clusters whose assignment has changed, and so has its new generation.
    reassigned: BTreeSet<ClusterName>,
}

impl Fleet {
    /// From what was stored. The first [`Fleet::settle`] plans everything, which finishes what a crash
    /// cut short and otherwise changes nothing.
    pub(crate) fn new(settings: Settings, tables: Tables, now: Timestamp) -> Self {
        let mut fleet = Self {
            settings,
            tables,
            blobs: Blobs::default(),
            now,
            reports: BTreeMap::new(),
            owners: BTreeMap::new(),
            groups: Vec::new(),
            data: Vec::new(),
            placements: BTreeMap::new(),
            census: BTreeMap::new(),
            laggards: BTreeMap::new(),
            heard: BTreeMap::new(),
            all_heard_since: now,
            started: now,
            listening_since: now,
            alarms: BTreeMap::new(),
            turn: Turn::default(),
        };
        fleet.begin_turn(now);
        fleet.index_bundles();
        fleet.index_resources();
        fleet.replan_all();
        fleet.turn.scanned = fleet.tables.sources.keys().cloned().collect();
        fleet
    }

    /// Starts a change.
    pub(crate) fn begin_turn(&mut self, now: Timestamp) {
        self.now = now;
        self.turn.id = ScanId(atoll_protocol::next_counter(self.turn.id.0, now));
    }

    /// Lets time pass: clusters fall silent, soaks end and deadlines expire.
    pub(crate) fn tick(&mut self) {
        self.notice_silence();
        let due = self.alarms.extract_if(.., |_, alarm| *alarm <= self.now);
        self.turn.bundles.extend(due.map(|(bundle, _)| bundle));
    }

    /// Notes that the hub may have missed heartbeats until now.
    pub(crate) fn start_listening(&mut self) {
        self.listening_since = self.now;
    }

    /// Packs the records. Specs are left out, since they follow from those.
    pub(crate) fn snapshot(&mut self) -> api::Snapshot {
        let files: BTreeSet<_> = self.files().filter(|blob| self.blobs.get(*blob).is_ok()).collect();
        let [records, files] =
            [Blob::pack(&self.tables), Blob::pack(&files)].map(|blob| self.blobs.add(blob, self.now));
        api::Snapshot { records, files }
    }

    fn files(&self) -> impl Iterator<Item = atoll_protocol::BlobRef> {
        let lineages = self.tables.sources.values().flat_map(|source| source.bundles.values());
        lineages.flat_map(|lineage| lineage.releases.values()).filter_map(|edition| edition.release.files)
    }

    /// Drops the blobs that no release, assignment or report names.
    pub(crate) fn collect_blobs(&mut self) {
        self.placements.values_mut().for_each(|placements| placements.by_treatment.clear());
        let files = self.files();
        let placed =
            self.placements.values().flat_map(|it| it.by_cluster.values()).filter_map(|it| it.spec());
        let slots = self.tables.clusters.values().flat_map(|record| record.slots.values());
        let assigned = slots.filter_map(|slot| slot.entry.order.deploy()).map(|deploy| deploy.spec);
        let statuses = self.reports.values().flat_map(|report| report.bundles.values());
        let reported = statuses
            .flat_map(|it| [it.wanted.map(|wanted| wanted.spec), it.running.as_ref().and_then(|it| it.spec)]);
        // Most are repeats, which collecting would hold all at once.
        let mut used = BTreeSet::new();
        used.extend(files.chain(placed).chain(assigned).map(|blob| blob.digest).chain(reported.flatten()));
        self.blobs.collect(used, self.now);
    }

    pub(crate) fn source_of(&self, bundle: &BundleKey) -> Option<SourceKey> {
        Some(Scoped::new(&bundle.workspace, self.owners.get(bundle)?))
    }

    pub(crate) fn lineage(&self, bundle: &BundleKey) -> Option<&Lineage> {
        self.tables.sources.get(&self.source_of(bundle)?)?.bundles.get(&bundle.name)
    }

    pub(crate) fn cluster(&self, name: &ClusterName) -> Result<&ClusterRecord, api::Error> {
        let unknown = || not_found(format!("there is no cluster {name}; `atoll cluster list` names them"));
        self.tables.clusters.get(name).ok_or_else(unknown)
    }

    /// Refuses a filter that names nothing, whose empty answer would read as good news.
    pub(crate) fn check_names(
        &self,
        cluster: Option<&ClusterName>,
        bundle: Option<&BundleName>,
    ) -> Result<(), api::Error> {
        cluster.into_iter().try_for_each(|name| self.cluster(name).map(drop))?;
        match bundle.filter(|name| self.census.keys().all(|key| key.name != **name)) {
            Some(name) => Err(not_found(format!("there is no bundle {name}; `atoll status` names them"))),
            None => Ok(()),
        }
    }

    pub(crate) fn find_bundle(
        &self,
        workspace: Option<&Workspace>,
        name: &str,
    ) -> Result<BundleKey, api::Error> {
        find("bundle", self.owners.keys(), workspace, name)
    }

    pub(crate) fn find_source(
        &self,
        workspace: Option<&Workspace>,
        name: &str,
    ) -> Result<SourceKey, api::Error> {
        find("source", self.tables.sources.keys(), workspace, name)
    }

    /// A bundle that has moved to another source may be in both records after a crash. The live one counts.
    fn index_bundles(&mut self) {
        let mut all: Vec<_> = (self.tables.sources.iter())
            .flat_map(|(source, record)| {
                record.bundles.iter().map(move |(name, lineage)| (source, name, lineage))
            })
            .collect();
        all.sort_by_key(|(.., lineage)| lineage.retired.is_none());
        let owner = |(source, name, _): (&SourceKey, _, _)| {
            (Scoped::new(&source.workspace, name), source.name.clone())
        };
        self.owners = all.into_iter().map(owner).collect();
    }
}

/// A name is looked up in every workspace, and must be unique or in the default one.
fn find<'a, N: Clone + std::borrow::Borrow<str> + 'a>(
    noun: &str,
    keys: impl Iterator<Item = &'a Scoped<N>>,
    workspace: Option<&Workspace>,
    name: &str,
) -> Result<Scoped<N>, api::Error> {
    let found: Vec<_> = keys
        .filter(|key| key.name.borrow() == name && workspace.is_none_or(|it| *it == key.workspace))
        .collect();
    match found[..] {
        [] => Err(not_found(format!("there is no {noun} {name}; `atoll status` names them"))),
        [only] => Ok(only.clone()),
        _ => {
            (found.into_iter().find(|key| key.workspace == Workspace::default()).cloned()).ok_or_else(|| {
                conflict(format!("several workspaces have a {noun} {name}; choose one with --workspace"))
            })
        }
    }
}

pub(crate) fn invalid(why: impl Display) -> api::Error {
    api::Error { code: api::Error::INVALID, error: why.to_string() }
}

pub(crate) fn not_found(why: impl Display) -> api::Error {
    api::Error { code: api::Error::NOT_FOUND, error: why.to_string() }
}

pub(crate) fn conflict(why: impl Display) -> api::Error {
    api::Error { code: api::Error::CONFLICT, error: why.to_string() }
}

fn done(changed: bool, message: impl Display) -> api::Done {
    api::Done { changed, message: message.to_string() }
}
