//! A worker's account of its bundle, for the board and so for the status.

use std::collections::BTreeSet;

use atoll_protocol::status::{BundleStatus, Failure, Phase, Running, Wanted};

use super::Worker;
use super::plan::Gate;
use super::record::{Record, RolloutKind};
use crate::board::{Progress, Standing};
use crate::maintain::Monitor;

impl Worker {
    /// Nothing is posted while objects are yet to be looked at: no problems would read as Ready.
    pub(super) fn post(&mut self) {
        let is_watched = self.record.is_maintained() && self.revision().is_some();
        if is_watched && !self.monitor.as_ref().is_some_and(Monitor::is_complete) {
            return;
        }
        let standing = self.standing();
        self.site.board.send_if_modified(|board| board.post(&self.bundle, standing));
    }

    /// Shows a failure that cannot be stored. Other bundles go on seeing the objects of the stored record.
    pub(super) fn post_failure(&mut self, failure: Failure) {
        let posted = self.site.board.borrow().standing(&self.bundle).cloned();
        let mut standing = posted.unwrap_or_else(|| self.standing());
        standing.status.since = self.record.entry.since;
        (standing.status.phase, standing.status.error) = (Phase::Failed, Some(failure));
        self.site.board.send_if_modified(|board| board.post(&self.bundle, standing));
    }

    fn standing(&self) -> Standing {
        let record = &self.record;
        let is_removed = record.order().is_none();
        let current = record.current().filter(|_| !is_removed);
        let policy =
            record.attempt.spec.as_ref().map(|spec| &spec.policy).or(current.map(|current| &current.policy));
        let progress = match self.resolver.gate {
            _ if is_removed || record.is_resolved() => Progress::Resolved,
            None if record.attempt.failure.is_none() => Progress::Resolving,
            _ => Progress::Stalled,
        };
        let mut offered = record.leftovers.clone();
        offered.extend(
            record.current().filter(|_| is_removed).into_iter().flat_map(|current| current.objects.clone()),
        );
        let awaits_siblings =
            !offered.is_empty() && record.removal.is_none() && (is_removed || record.rollout.is_none());
        let awaited = policy.filter(|_| self.resolver.gate == Some(Gate::Dependencies));
        Standing {
            status: self.status(),
            heal: self.heal.clone(),
            progress,
            labels: policy.map(|policy| policy.labels.clone()),
            awaits_dependencies: awaited.map(|policy| policy.depends_on.clone()).unwrap_or_default(),
            awaits_siblings: if awaits_siblings { record.siblings.clone() } else { BTreeSet::new() },
            release: current.map(|current| current.release.clone()),
            listed: current.map(|current| current.objects.clone()).unwrap_or_default(),
            offered,
        }
    }

    fn status(&self) -> BundleStatus {
        let record = &self.record;
        let (phase, error) = verdict(record, self.damage());
        let wanted = record.order().map(|order| Wanted { release: order.release, spec: order.spec.digest });
        let running = record.current().map(|current| Running {
            release: current.order.release,
            revision: current.number,
            spec: Some(current.order.spec.digest)
                .filter(|spec| wanted.is_none_or(|wanted| wanted.spec != *spec)),
            chart: current.chart.clone().map(Box::new),
        });
        BundleStatus {
            workspace: record.entry.workspace.clone(),
            since: record.entry.since,
            phase,
            orphaned: false,
            wanted,
            running,
            waiting: self.waiting().filter(|_| error.is_none()),
            gated: error.is_none()
                && matches!(self.resolver.gate, Some(Gate::Window | Gate::Dependencies | Gate::Turn)),
            error,
            problems: self
                .monitor
                .as_ref()
                .filter(|_| wanted.is_some())
                .map(Monitor::problems)
                .unwrap_or_default(),
            more_problems: 0,
        }
    }

    fn waiting(&self) -> Option<String> {
        let awaits_window = self.resolver.gate == Some(Gate::Window)
            || (self.record.order().is_none()
                && self.record.removal.is_none()
                && self.closed_until().is_some());
        match (self.resolver.gate, self.record.current) {
            _ if awaits_window => Some("waiting for a window of the cluster's Schedule to open".to_owned()),
            (Some(Gate::Turn), _) => Some("waiting for its turn in the rollout".to_owned()),
            (Some(Gate::Rollout), Some(number)) => {
                Some(format!("waiting for revision {number} to finish rolling out"))
            }
            _ => self.pace.waiting.clone(),
        }
    }
}

/// The phase, and the failure that explains it. `damage` is that of the current revision.
fn verdict(record: &Record, damage: Option<Failure>) -> (Phase, Option<Failure>) {
    let rollout = record.rollout.as_ref();
    let stuck = damage.or_else(|| rollout.and_then(|rollout| rollout.failure.clone()));
    match (record.attempt.failure.clone(), stuck) {
        (failure, _) if record.order().is_none() => {
            (Phase::Removing, record.removal.as_ref().map_or(failure, |removal| removal.failure.clone()))
        }
        (Some(failure), None) if record.current.is_some() => (Phase::Fallback, Some(failure)),
        (Some(failure), Some(stuck)) if rollout.is_some_and(|rollout| rollout.kind == RolloutKind::Undo) => {
            let message = format!("{}; undoing it failed too: {}", failure.message, stuck.message);
            (Phase::Failed, Some(Failure { message, ..stuck }))
        }
        (Some(failure), _) => (Phase::Failed, Some(failure)),
        (None, Some(stuck)) if record.is_resolved() => (Phase::Failed, Some(stuck)),
        (None, None) if record.is_resolved() && rollout.is_none() => (Phase::Applied, None),
        (None, _) => (Phase::Progressing, None),
    }
}
