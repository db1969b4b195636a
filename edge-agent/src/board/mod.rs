//! What the bundles of one cluster know of each other.
//!
//! Each worker posts its [`Standing`] and reads the others'. Whatever depends on two bundles (waiting
//! for a dependency, handing an object over) is a pure function of the board. So is the cluster's
//! status, which therefore does not depend on the order in which workers happen to run.

mod dependencies;

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::spec::Dependency;
use atoll_protocol::status::{BundleStatus, Failure, Heal, Phase, Stage};
use atoll_protocol::window::Window;
use atoll_protocol::{Assignment, BundleName, Generation, Labels, ScanId, Status};

pub(crate) use self::dependencies::Blocked;
use crate::link::News;
use crate::manifest::ObjectId;
use crate::ownership::Release;

#[derive(Debug, Default)]
pub(crate) struct Board {
    generation: Generation,
    /// Every bundle that has a worker, with the `since` of its entry if the assignment lists it.
    roster: BTreeMap<BundleName, Option<Generation>>,
    /// The scan of each entry, and of each change that the cluster has yet to be given.
    scans: BTreeMap<BundleName, ScanId>,
    upcoming: BTreeMap<BundleName, ScanId>,
    windows: Vec<Window>,
    standings: BTreeMap<BundleName, Standing>,
}

/// One worker's account of its bundle.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Standing {
    pub(crate) status: BundleStatus,
    pub(crate) heal: Option<Heal>,
    pub(crate) progress: Progress,
    /// `None` until the spec has arrived.
    pub(crate) labels: Option<Labels>,
    /// What a new revision is waiting for.
    pub(crate) awaits_dependencies: Vec<Dependency>,
    /// Whom a deletion is waiting for.
    pub(crate) awaits_siblings: BTreeSet<BundleName>,
    pub(crate) release: Option<Release>,
    /// The objects that it wants.
    pub(crate) listed: BTreeSet<ObjectId>,
    /// Objects that it may still hold and no longer wants.
    pub(crate) offered: BTreeSet<ObjectId>,
}

/// Whether it is known yet which objects a bundle wants under its latest order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Resolved,
    /// It will be known, or fail, within a bounded time.
    Resolving,
    /// It has failed, or waits for something that may never come.
    Stalled,
}

/// Why a bundle may not delete anything yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Hold {
    Brief,
    Until(BundleName),
}

impl Board {
    /// Takes in an assignment. `bundles` are those that have a worker.
    pub(crate) fn assign<'a>(
        &mut self,
        assignment: &Assignment,
        bundles: impl Iterator<Item = &'a BundleName>,
    ) {
        let since = |bundle| assignment.entries.get(bundle).map(|entry| entry.since);
        self.generation = assignment.generation;
        self.roster = bundles.map(|bundle| (bundle.clone(), since(bundle))).collect();
        self.standings.retain(|bundle, _| self.roster.contains_key(bundle));
        self.scans = assignment.entries.iter().map(|(bundle, entry)| (bundle.clone(), entry.scan)).collect();
        self.upcoming.clone_from(&assignment.upcoming);
        self.windows.clone_from(&assignment.windows);
    }

    /// Returns whether anything changed.
    pub(crate) fn post(&mut self, bundle: &BundleName, standing: Standing) -> bool {
        let changed = self.standings.get(bundle) != Some(&standing);
        self.standings.insert(bundle.clone(), standing);
        changed
    }

    pub(crate) fn standing(&self, bundle: &BundleName) -> Option<&Standing> {
        self.standings.get(bundle)
    }

    /// Whether some bundle is on its way and waits for nothing, so that the status is about to change.
    pub(crate) fn is_busy(&self) -> bool {
        let is_moving = |it: &Standing| {
            it.status.phase == Phase::Progressing && it.status.waiting.is_none() && !it.status.gated
        };
        self.roster.keys().any(|bundle| self.up_to_date(bundle).is_none_or(is_moving))
    }

    pub(crate) fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// Whether a deletion must wait, because one of these bundles may yet turn out to want the object.
    /// They may have passed it on since, so while it waits for any, it waits for later changes too.
    pub(crate) fn hold(&self, me: &BundleName, siblings: &BTreeSet<BundleName>) -> Option<Hold> {
        let is_later =
            |scan: &ScanId| !siblings.is_empty() && self.scans.get(me).is_some_and(|mine| scan > mine);
        let later =
            self.scans.iter().chain(&self.upcoming).filter(|(bundle, scan)| *bundle != me && is_later(scan));
        let siblings: Vec<_> = siblings.iter().chain(later.map(|(bundle, _)| bundle)).collect();
        let stalled = |bundle: &&BundleName| {
            self.upcoming.contains_key(*bundle) || self.progress(bundle) == Progress::Stalled
        };
        match siblings.iter().copied().find(stalled) {
            Some(bundle) => Some(Hold::Until(bundle.clone())),
            None if !self.is_complete() => Some(Hold::Brief),
            None => siblings.iter().any(|bundle| self.is_resolving(bundle.as_str())).then_some(Hold::Brief),
        }
    }

    pub(crate) fn is_resolving(&self, bundle: &str) -> bool {
        self.roster
            .get_key_value(bundle)
            .is_some_and(|(bundle, _)| self.progress(bundle) == Progress::Resolving)
    }

    /// Whether a bundle has given an object up, so that another may take it in place.
    pub(crate) fn offers(&self, bundle: &str, id: &ObjectId) -> bool {
        self.standings.get(bundle).is_some_and(|standing| standing.offered.contains(id))
    }

    /// Whether a bundle other than `me` wants this object.
    pub(crate) fn is_wanted(&self, me: &BundleName, id: &ObjectId) -> bool {
        self.others(me).any(|standing| standing.listed.contains(id))
    }

    /// Whether a bundle other than `me` has its release or an object in this namespace.
    pub(crate) fn is_inhabited(&self, me: &BundleName, namespace: &str) -> bool {
        self.others(me).any(|standing| {
            standing.release.as_ref().is_some_and(|release| release.namespace == namespace)
                || standing.listed.iter().any(|id| id.namespace.as_deref() == Some(namespace))
        })
    }

    /// Whether a bundle other than `me` carries this Helm release on.
    pub(crate) fn is_continued(&self, me: &BundleName, release: &Release) -> bool {
        self.others(me).any(|standing| standing.release.as_ref() == Some(release))
    }

    /// The cluster's status, once every worker has given its account.
    pub(crate) fn news(&self) -> Option<News> {
        let bundles =
            self.standings.iter().map(|(bundle, standing)| (bundle.clone(), self.status(bundle, standing)));
        let heals = self.standings.iter().filter_map(|(bundle, it)| Some((bundle.clone(), it.heal.clone()?)));
        self.is_complete()
            .then(|| News { status: Status::new(self.generation, bundles.collect()), heals: heals.collect() })
    }

    fn status(&self, bundle: &BundleName, standing: &Standing) -> BundleStatus {
        let mut status = standing.status.clone();
        status.orphaned = self.roster.get(bundle).is_some_and(Option::is_none);
        if let Some(Hold::Until(sibling)) = self.hold(bundle, &standing.awaits_siblings) {
            let waiting = format!(
                "waiting to delete until bundle {sibling} is resolved, as objects may be moving to it"
            );
            status.waiting.get_or_insert(waiting);
        }
        match self.blocked(bundle, &standing.awaits_dependencies) {
            Some(cycle @ Blocked::Cycle(_)) => {
                status.phase = if status.running.is_some() { Phase::Fallback } else { Phase::Failed };
                status.error =
                    Some(Failure { stage: Stage::Dependencies, retrying: false, message: cycle.to_string() });
            }
            Some(blocked) => status.waiting = Some(blocked.to_string()),
            None => {}
        }
        status
    }

    fn is_complete(&self) -> bool {
        self.standings.len() == self.roster.len()
    }

    /// A bundle's standing, unless it is about an earlier entry.
    fn up_to_date(&self, bundle: &BundleName) -> Option<&Standing> {
        let since = self.roster.get(bundle)?.unwrap_or_default();
        self.standings.get(bundle).filter(|standing| standing.status.since >= since)
    }

    fn progress(&self, bundle: &BundleName) -> Progress {
        match self.up_to_date(bundle) {
            Some(standing) => standing.progress,
            None if self.roster.contains_key(bundle) => Progress::Resolving,
            None => Progress::Resolved,
        }
    }

    fn others<'a>(&'a self, me: &'a BundleName) -> impl Iterator<Item = &'a Standing> {
        self.standings.iter().filter(move |(bundle, _)| *bundle != me).map(|(_, standing)| standing)
    }
}

#[cfg(test)]
mod tests;
