//! All that the agent must remember of one bundle, and the ways in which that changes.
//!
//! A record is one document, written before the effects that it announces. So after a crash at any
//! point it says what to do next, and doing the last step twice is harmless. Nothing here does I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use atoll_protocol::status::{Failure, Stage};
use atoll_protocol::{BundleName, Deploy, Digest, Entry, Spec};
use serde::{Deserialize, Serialize};

use crate::maintain::hooks::Cursor;
use crate::manifest::ObjectId;
use crate::revision::Header;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// The latest order.
    pub(super) entry: Entry,
    /// Bundles that changed together with this one, and to which its objects may be moving.
    pub(super) siblings: BTreeSet<BundleName>,
    pub(super) attempt: Attempt,
    /// Oldest first.
    pub(super) history: Vec<Header>,
    /// The number of the revision that is being rolled out or maintained.
    pub(super) current: Option<u64>,
    pub(super) last_number: u64,
    /// Helm's revision of the last rollout. As in Helm, going back counts too.
    pub(super) sequence: u64,
    pub(super) rollout: Option<Rollout>,
    /// Objects of earlier revisions that are yet to be pruned.
    pub(super) leftovers: BTreeSet<ObjectId>,
    /// Those of `leftovers` to let go of without deleting them.
    pub(super) spared: BTreeSet<ObjectId>,
    /// Jobs and Pods that ran to their end, which need not exist any more.
    pub(super) finished: BTreeSet<ObjectId>,
    pub(super) removal: Option<Removal>,
}

/// How resolving the order has gone so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempt {
    /// Kept here so that resolving can go on while the hub is away.
    pub(super) spec: Option<Arc<Spec>>,
    /// Of what `valuesFrom` last gave.
    pub(super) values: Option<Digest>,
    /// The version of the chart that was last fetched.
    pub(super) chart_version: Option<String>,
    /// The version that polling last found for the chart's range.
    #[serde(default)]
    pub(super) polled: Option<String>,
    /// It stands during retries and across restarts.
    pub(super) failure: Option<Failure>,
}

/// The bringing in of the current revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Rollout {
    pub(super) kind: RolloutKind,
    pub(super) step: Step,
    /// The revision that was current before.
    pub(super) previous: Option<u64>,
    /// Objects that were someone else's before. Undoing the rollout does not delete them.
    pub(super) inherited: BTreeSet<ObjectId>,
    /// Once this is set, the rollout no longer holds back a newer revision.
    pub(super) failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RolloutKind {
    Install,
    Upgrade,
    /// Back to a stored revision, on the hub's order.
    Rollback,
    /// Back to a stored revision, because an atomic upgrade failed.
    Undo,
    /// The same revision under a new policy. It runs no hook.
    Reapply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Step {
    Prepare,
    PreHooks(Cursor),
    Apply,
    Wait,
    PostHooks(Cursor),
    Prune,
}

/// An uninstall that has begun.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Removal {
    pub(super) step: RemovalStep,
    /// Tells this try's hooks from those of an earlier one.
    pub(super) run: u64,
    pub(super) failure: Option<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum RemovalStep {
    PreHooks(Cursor),
    Delete { hooks: bool },
    PostHooks(Cursor),
    Forget,
}

impl Record {
    pub(crate) fn new(entry: Entry) -> Self {
        Self {
            entry,
            siblings: BTreeSet::new(),
            attempt: Attempt::default(),
            history: Vec::new(),
            current: None,
            last_number: 0,
            sequence: 0,
            rollout: None,
            leftovers: BTreeSet::new(),
            spared: BTreeSet::new(),
            finished: BTreeSet::new(),
            removal: None,
        }
    }

    /// For a release that someone else installed, and whose revision is in place. No rollout is due.
    pub(crate) fn adopted(
        entry: Entry,
        mut header: Header,
        sequence: u64,
        finished: BTreeSet<ObjectId>,
    ) -> Self {
        header.was_ready = true;
        let number = header.number;
        Self {
            history: vec![header],
            current: Some(number),
            last_number: number,
            sequence,
            finished,
            ..Self::new(entry)
        }
    }

    /// Whether no agent has worked on it since it was made or adopted.
    pub(crate) fn is_untouched(&self) -> bool {
        self.attempt == Attempt::default() && self.rollout.is_none() && self.last_number <= 1
    }

    /// Stands in for a record that cannot be read. It changes nothing until a later order comes.
    pub(crate) fn damaged(entry: Entry, last_number: u64, objects: BTreeSet<ObjectId>) -> Self {
        let attempt = Attempt { failure: Some(damage("the bundle's stored record")), ..Attempt::default() };
        Self { attempt, last_number, leftovers: objects, ..Self::new(entry) }
    }

    /// Whether it stands in for one that could not be read, and no new revision has come since.
    pub(crate) fn is_damaged(&self) -> bool {
        self.history.is_empty() && !self.leftovers.is_empty()
    }

    pub(crate) fn entry(&self) -> &Entry {
        &self.entry
    }

    /// The numbers of the revisions that must stay in the store.
    pub(crate) fn revisions(&self) -> BTreeSet<u64> {
        self.history.iter().map(|header| header.number).collect()
    }

    pub(super) fn order(&self) -> Option<&Deploy> {
        self.entry.order.deploy()
    }

    pub(super) fn header(&self, number: u64) -> Option<&Header> {
        self.history.iter().find(|header| header.number == number)
    }

    pub(super) fn current(&self) -> Option<&Header> {
        self.header(self.current?)
    }

    pub(super) fn current_mut(&mut self) -> Option<&mut Header> {
        self.history.iter_mut().find(|header| Some(header.number) == self.current)
    }

    /// The revision whose policy and identity apply to what the bundle has left on the cluster.
    pub(super) fn governing(&self) -> Option<&Header> {
        self.current().or(self.history.last())
    }

    /// Whether the current revision is the one that the order asks for.
    pub(super) fn is_resolved(&self) -> bool {
        self.current().zip(self.order()).is_some_and(|(current, order)| {
            let version = current.chart.as_ref().map(|chart| &chart.version);
            current.stands_for(order)
                && self.attempt.values.is_none_or(|seen| current.values == Some(seen))
                && self.attempt.polled.as_ref().is_none_or(|polled| version == Some(polled))
        })
    }

    /// Whether the cluster is to be kept at the current revision now.
    pub(super) fn is_maintained(&self) -> bool {
        let applied = |rollout: &Rollout| match rollout.step {
            Step::Prepare | Step::PreHooks(_) => false,
            Step::Apply => rollout.has_given_up(),
            Step::Wait | Step::PostHooks(_) | Step::Prune => true,
        };
        self.current.is_some() && self.removal.is_none() && self.rollout.as_ref().is_none_or(applied)
    }

    /// Whether [`Record::accept`] would take this entry now. An uninstall that is deleting finishes first.
    pub(super) fn would_accept(&self, entry: &Entry) -> bool {
        let deleting = |removal: &Removal| !matches!(removal.step, RemovalStep::PreHooks(_));
        entry.since > self.entry.since && !self.removal.as_ref().is_some_and(deleting)
    }

    /// Takes a later order. What was learnt of the last one is dropped only if this asks for something else.
    pub(super) fn accept(&mut self, entry: Entry, mut siblings: BTreeSet<BundleName>) {
        match (self.order(), entry.order.deploy()) {
            (Some(old), Some(new)) if old.spec == new.spec && new.resync <= old.resync => {
                let tried = self.attempt.chart_version.as_ref();
                let repinned = old.chart_version != new.chart_version
                    && new.chart_version.as_ref().zip(tried).is_some_and(|(pin, tried)| pin != tried);
                if repinned || (new.rollback && !old.rollback) {
                    self.attempt.failure = None;
                }
            }
            (None, None) => {}
            _ => (self.attempt, self.removal) = (Attempt::default(), None),
        }
        if let (Some(current), Some(new)) = (self.current_mut(), entry.order.deploy())
            && current.order.spec == new.spec
        {
            current.order.release = new.release;
        }
        self.siblings.append(&mut siblings);
        self.entry = entry;
    }

    /// Notes what `valuesFrom` gives now. A failure that was about other values no longer stands.
    pub(super) fn note_values(&mut self, digest: Option<Digest>) {
        let changed = std::mem::replace(&mut self.attempt.values, digest) != digest;
        let is_running = changed && self.is_resolved();
        self.attempt
            .failure
            .take_if(|it| it.stage == Stage::Values || is_running || (changed && !it.retrying));
    }

    /// Notes the version that a range stands for now. A failure was about the one before.
    pub(super) fn note_polled(&mut self, version: Option<String>) {
        if std::mem::replace(&mut self.attempt.polled, version) != self.attempt.polled {
            self.attempt.failure.take_if(|failure| !failure.retrying);
        }
    }

    /// Notes a failure to resolve. That the hub is away now does not hide why an earlier try failed.
    pub(super) fn note_failure(&mut self, failure: Failure) {
        if failure.stage != Stage::Spec
            || self.attempt.failure.as_ref().is_none_or(|it| it.stage == Stage::Spec)
        {
            self.attempt.failure = Some(failure);
        }
    }

    /// Changes whenever a rollout or a removal moves on.
    pub(super) fn position(&self) -> impl PartialEq + use<> {
        let rollout = self.rollout.as_ref().map(|rollout| rollout.step);
        // Each try of a removal's hooks starts from the first, and must not reset the pause between tries.
        let removal = self.removal.as_ref().map(|removal| std::mem::discriminant(&removal.step));
        (self.current, self.sequence, rollout, self.order().is_some(), removal)
    }

    /// Goes back to the stored revision that the order asks for.
    pub(super) fn restore(&mut self, number: u64) {
        self.attempt.failure = None;
        self.go_back(number, RolloutKind::Rollback);
    }

    /// Lets a stored revision stand for the order, whose content is the same.
    pub(super) fn relabel(&mut self, number: u64) {
        let (Some(order), Some(spec)) = (self.entry.order.deploy(), &self.attempt.spec) else { return };
        let Some(header) = self.history.iter_mut().find(|header| header.number == number) else { return };
        let old = std::mem::replace(&mut header.policy, spec.policy.clone());
        header.order = order.clone();
        self.attempt.failure = None;
        let new = &spec.policy;
        let reapply = (new.take_ownership && !old.take_ownership)
            || new.namespace_labels != old.namespace_labels
            || new.namespace_annotations != old.namespace_annotations;
        match &mut self.rollout {
            _ if self.current != Some(number) => {}
            Some(rollout) if reapply && rollout.step != Step::Prepare && rollout.failure.is_some() => {
                (rollout.step, rollout.failure) = (Step::Prepare, None);
            }
            Some(rollout) => rollout.failure = None,
            None if reapply => self.rollout = Some(Rollout::new(RolloutKind::Reapply, self.current)),
            None => {}
        }
    }

    /// Makes a newly stored revision the current one.
    pub(super) fn begin(
        &mut self,
        mut header: Header,
        sequence: u64,
        upgrade: bool,
        inherited: BTreeSet<ObjectId>,
    ) {
        let kind = if upgrade { RolloutKind::Upgrade } else { RolloutKind::Install };
        let earlier = self.current().into_iter().flat_map(|current| &current.inherited);
        header.inherited =
            earlier.chain(&inherited).filter(|id| header.objects.contains(id)).cloned().collect();
        self.rollout = Some(Rollout { inherited, ..Rollout::new(kind, self.current) });
        (self.last_number, self.sequence) = (header.number, sequence);
        self.attempt.failure = None;
        self.history.push(header);
        self.switch_to(Some(self.last_number));
    }

    /// Goes back to a stored revision.
    pub(super) fn go_back(&mut self, number: u64, kind: RolloutKind) {
        self.rollout = Some(Rollout::new(kind, self.current));
        self.sequence += 1;
        self.switch_to(Some(number));
    }

    /// Notes that the rollout has failed, and undoes it if it has changed nothing yet or is atomic.
    pub(super) fn fail_rollout(&mut self, failure: Failure) {
        let for_the_order = self.is_resolved();
        let atomic = self.current().is_some_and(|current| current.policy.atomic);
        let Some(rollout) = &mut self.rollout else { return };
        let forward = matches!(rollout.kind, RolloutKind::Install | RolloutKind::Upgrade);
        let untouched = matches!(rollout.step, Step::PreHooks(_));
        if !forward || !(untouched || atomic) || rollout.step == Step::Prune {
            rollout.failure = Some(failure);
            return;
        }
        let (previous, mut inherited) = (rollout.previous, std::mem::take(&mut rollout.inherited));
        self.rollout = None;
        match self.last_ready().or(previous) {
            Some(number) if !untouched => self.go_back(number, RolloutKind::Undo),
            _ => self.switch_to(previous),
        }
        inherited.retain(|id| self.leftovers.contains(id));
        self.spared.append(&mut inherited);
        if for_the_order {
            self.attempt.failure = Some(Failure { retrying: false, ..failure });
        }
    }

    /// Ends the rollout. Leftovers that could not be pruned yet stay on the list.
    pub(super) fn finish_rollout(&mut self) {
        self.rollout = None;
        self.trim_history();
        self.forget_leftovers(&BTreeSet::new());
    }

    pub(super) fn forget_leftovers(&mut self, gone: &BTreeSet<ObjectId>) {
        self.leftovers.retain(|id| !gone.contains(id));
        self.spared.retain(|id| !gone.contains(id));
        if self.leftovers.is_empty() && self.rollout.is_none() && self.is_resolved() {
            self.siblings.clear();
        }
    }

    /// Begins to uninstall: every object becomes a leftover.
    pub(super) fn begin_deleting(&mut self) {
        self.rollout = None;
        let Some(current) = self.current().cloned() else { return };
        self.leftovers.extend(current.objects);
        self.spared.extend(current.kept);
    }

    fn last_ready(&self) -> Option<u64> {
        self.history.iter().rev().find(|header| header.was_ready).map(|header| header.number)
    }

    fn switch_to(&mut self, number: Option<u64>) {
        if let Some(old) = self.current().cloned() {
            self.leftovers.extend(old.objects);
            self.spared.extend(old.kept);
            if self.order().is_some_and(|order| order.rollback) {
                self.spared.extend(old.inherited);
            }
        }
        self.current = number;
        let listed = self.current().map(|new| new.objects.clone()).unwrap_or_default();
        self.leftovers.retain(|id| !listed.contains(id));
        self.spared.retain(|id| self.leftovers.contains(id));
        self.finished.retain(|id| listed.contains(id));
        self.trim_history();
    }

    /// Keeps the newest revisions, and any that the agent may yet go back to by itself.
    fn trim_history(&mut self) {
        let limit = self.governing().map_or(0, Header::history_limit);
        let needed = [self.current, self.last_ready(), self.rollout.as_ref().and_then(|r| r.previous)];
        let newest: Vec<_> = self.history.iter().rev().take(limit).map(|header| header.number).collect();
        self.history
            .retain(|header| newest.contains(&header.number) || needed.contains(&Some(header.number)));
    }
}

impl Rollout {
    /// Whether it has failed in a way that no retry mends.
    pub(super) fn has_given_up(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| !failure.retrying)
    }

    fn new(kind: RolloutKind, previous: Option<u64>) -> Self {
        Self { kind, step: Step::Prepare, previous, inherited: BTreeSet::new(), failure: None }
    }
}

/// What to tell an operator of something stored that cannot be read.
pub(super) fn damage(what: &str) -> Failure {
    let message = format!(
        "{what} is damaged, so its objects are left as they are and not healed; \
         run `atoll resync` or make a new release to render it afresh"
    );
    Failure { stage: Stage::Store, retrying: false, message }
}

#[cfg(test)]
pub(super) mod tests;
