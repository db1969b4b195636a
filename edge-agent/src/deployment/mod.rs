//! One bundle on this cluster, and the worker that owns it.
//!
//! The worker alone changes the bundle's [`Record`], and stores each change before it acts on it or
//! tells of it, except for steps that are harmless to do again after a crash. Its
//! loop takes in orders, keeps one step of resolving under way in a task of its own, and takes short
//! steps of maintenance itself. So a download that hangs holds up no healing.

mod plan;
mod record;
mod removal;
mod resolving;
mod rollout;
mod standing;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::status::{Failure, Heal, Problem, Reason, Stage};
use atoll_protocol::{BundleName, Entry, causes, next_counter, window};
use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) use self::record::Record;
use self::resolving::Resolver;
use self::rollout::Pace;
use crate::backoff::Backoff;
use crate::maintain::{Monitor, Writer};
use crate::resolve::Findings;
use crate::revision::Revision;
use crate::site::Site;
use crate::store::insist;

/// A closed window is looked at again this often, in case the clock is set.
const WINDOW_CHECK: Duration = Duration::from_secs(60);

/// An entry of the assignment, as its worker gets it.
#[derive(Clone)]
pub(crate) struct Instruction {
    pub(crate) entry: Entry,
    /// The bundles to which its objects may be moving.
    pub(crate) siblings: BTreeSet<BundleName>,
}

pub(crate) struct Worker {
    site: Arc<Site>,
    bundle: BundleName,
    record: Record,
    unsaved: Unsaved,
    /// The revisions that the stored record names.
    stored_revisions: BTreeSet<u64>,
    /// From the check of the revision that has just become current.
    findings: Option<Findings>,
    instructions: watch::Receiver<Instruction>,
    /// The manifests of the revision with this number, or `None` if they are damaged.
    loaded: Option<(u64, Option<Arc<Revision>>)>,
    monitor: Option<Monitor>,
    resolver: Resolver,
    pace: Pace,
    heal: Option<Heal>,
}

/// How far the stored record is behind, least first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unsaved {
    Nothing,
    /// It lacks the spec, which is worth a write of its own only once resolving stands still.
    Spec,
    /// It is to be stored before the worker waits, or reports the rollout done.
    Progress,
}

/// What a step of maintenance leaves to do.
#[derive(Clone, Copy, PartialEq)]
enum Flow {
    /// Another step, at once.
    Again,
    /// Nothing, until something changes or [`Pace`] says so.
    Idle,
    /// Nothing ever: the bundle is gone.
    Gone,
}

impl Worker {
    pub(crate) fn new(
        site: Arc<Site>,
        bundle: BundleName,
        record: Record,
        instructions: watch::Receiver<Instruction>,
    ) -> Self {
        Self {
            site,
            bundle,
            unsaved: Unsaved::Nothing,
            stored_revisions: record.revisions(),
            record,
            findings: None,
            instructions,
            loaded: None,
            monitor: None,
            resolver: Resolver::default(),
            pace: Pace::default(),
            heal: None,
        }
    }

    /// Works until the bundle is uninstalled, and returns its name. It may be dropped at any point.
    pub(crate) async fn run(mut self) -> BundleName {
        let (mut board, mut registries) = (self.site.board.subscribe(), self.site.registries.clone());
        let mut cargo = self.site.cargo.subscribe();
        registries.mark_unchanged();
        loop {
            board.mark_unchanged();
            self.take_instruction().await;
            self.load_revision().await;
            if self.resolve().await == Flow::Again {
                continue;
            }
            self.watch().await;
            if self.record.rollout.is_none() {
                self.save_before_rest().await;
            }
            self.post();
            match self.maintain().await {
                Flow::Gone => return self.bundle,
                Flow::Again => continue,
                Flow::Idle => self.save_before_rest().await,
            }
            self.post();

            let (alarm, heeds_board) = (self.alarm(), self.heeds_board());
            let monitor = OptionFuture::from(self.monitor.as_ref().map(Monitor::changed));
            tokio::select! {
                Ok(()) = self.instructions.changed() => {}
                event = self.resolver.event() => self.resolved(event).await,
                Some(()) = monitor => {}
                Ok(()) = board.changed(), if heeds_board => {}
                Ok(()) = registries.changed() => self.resolver.retry_now(),
                Ok(()) = cargo.changed() => self.resolver.retry_now(),
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            }
        }
    }

    async fn take_instruction(&mut self) {
        let instruction = self.instructions.borrow_and_update().clone();
        if self.record.would_accept(&instruction.entry) {
            self.resolver.reorder(self.record.order(), instruction.entry.order.deploy());
            self.commit(|record| record.accept(instruction.entry, instruction.siblings)).await;
        }
    }

    /// Reads the current revision's manifests, unless they are in memory.
    async fn load_revision(&mut self) {
        let Some(number) = self.record.current else { return self.loaded = None };
        if self.loaded.as_ref().is_some_and(|(loaded, _)| *loaded == number) {
            return;
        }
        let stored = insist(|| self.site.store.revision(&self.bundle, number)).await;
        let revision =
            stored.inspect_err(|error| tracing::error!(bundle = %self.bundle, "{error}")).ok().flatten();
        let is_damaged = revision.is_none();
        (self.loaded, self.monitor) = (Some((number, revision.map(Arc::new))), None);
        // A rollout that cannot go on must not hold back the revision that would replace it.
        if let Some(damage) = self.damage().filter(|_| is_damaged) {
            self.commit(|record| {
                record.rollout.iter_mut().for_each(|rollout| rollout.failure = Some(damage.clone()))
            })
            .await;
        }
    }

    /// Heals, and notes what must outlast a restart: that Jobs have run, and that the revision was Ready.
    async fn watch(&mut self) {
        let Some(revision) = self.revision().filter(|_| self.record.is_maintained()) else {
            return self.monitor = None;
        };
        let writer = self.writer();
        let monitor = match self.monitor.take().filter(|monitor| monitor.writer.policy == writer.policy) {
            Some(monitor) => self.monitor.insert(monitor),
            None => self.monitor.insert(Monitor::new(writer, revision)),
        };
        let healed = monitor.refresh(&self.record.finished).await;
        let finished: Vec<_> = monitor
            .runs()
            .filter(|(_, outcome)| **outcome == Some(Ok(())))
            .map(|(id, _)| id.clone())
            .collect();
        let is_sound = |problem: &Problem| matches!(problem.reason, Reason::NotOwned | Reason::Modified);
        let ready =
            monitor.is_complete() && self.record.rollout.is_none() && monitor.problems().iter().all(is_sound);
        if let Some(problem) = healed {
            let last = self.heal.as_ref().map_or(0, |last| last.counter);
            self.heal = Some(Heal { counter: next_counter(last, Timestamp::now()), problem });
        }
        self.note(Unsaved::Progress, |record| {
            record.current_mut().into_iter().for_each(|it| it.was_ready |= ready)
        });
        self.commit(|record| record.finished.extend(finished)).await;
    }

    async fn maintain(&mut self) -> Flow {
        if self.record.order().is_none() {
            self.remove().await
        } else if self.record.rollout.is_some() {
            self.roll_out().await
        } else {
            self.tidy().await
        }
    }

    /// Changes the record, and returns once the change is stored. Nothing else can go on without that.
    async fn commit(&mut self, change: impl FnOnce(&mut Record)) {
        if self.note(Unsaved::Progress, change) {
            self.save().await;
        }
    }

    /// Changes the record in memory, and returns whether it differs.
    fn note(&mut self, unsaved: Unsaved, change: impl FnOnce(&mut Record)) -> bool {
        let before = self.record.clone();
        change(&mut self.record);
        if before.position() != self.record.position() {
            self.pace = Pace::default();
        }
        let differs = before != self.record;
        self.unsaved = self.unsaved.max(if differs { unsaved } else { Unsaved::Nothing });
        differs
    }

    async fn save_before_rest(&mut self) {
        if self.unsaved == Unsaved::Progress || (self.unsaved == Unsaved::Spec && !self.resolver.is_busy()) {
            self.save().await;
        }
    }

    async fn save(&mut self) {
        let mut backoff = Backoff::default();
        while let Err(error) = self.site.store.put_record(&self.bundle, &self.record).await {
            tracing::warn!(bundle = %self.bundle, "{}; trying again", causes(&error));
            if error.is_refusal() {
                self.post_failure(Failure { stage: Stage::Store, retrying: true, message: causes(&error) });
            }
            sleep(backoff.next_delay()).await;
        }
        self.unsaved = Unsaved::Nothing;
        let before = std::mem::replace(&mut self.stored_revisions, self.record.revisions());
        for &dropped in before.difference(&self.stored_revisions) {
            if let Err(error) = self.site.store.delete_revision(&self.bundle, dropped).await {
                tracing::debug!(bundle = %self.bundle, %error, "leaving an old revision to the next start");
            }
        }
    }

    fn revision(&self) -> Option<Arc<Revision>> {
        self.loaded.as_ref().filter(|(number, _)| Some(*number) == self.record.current)?.1.clone()
    }

    fn damage(&self) -> Option<Failure> {
        let (number, revision) =
            self.loaded.as_ref().filter(|(number, _)| Some(*number) == self.record.current)?;
        revision.is_none().then(|| record::damage(&format!("the stored revision {number}")))
    }

    fn writer(&self) -> Writer {
        Writer::of(&self.site, &self.bundle, self.record.governing())
    }

    /// When the cluster next accepts changes, if it does not now.
    fn closed_until(&self) -> Option<Option<Timestamp>> {
        let now = Timestamp::now();
        Some(window::next_open(self.site.board.borrow().windows(), now)).filter(|next| *next != Some(now))
    }

    fn alarm(&self) -> Option<Instant> {
        let window = self.closed_until().map(|next| {
            let wait = next.and_then(|next| Duration::try_from(next.duration_since(Timestamp::now())).ok());
            Instant::now() + wait.unwrap_or(WINDOW_CHECK).min(WINDOW_CHECK)
        });
        [self.pace.alarm(), self.resolver.alarm(), window].into_iter().flatten().min()
    }

    /// A worker that has nothing to do with other bundles sleeps through their changes.
    fn heeds_board(&self) -> bool {
        (!self.record.is_resolved() && !self.resolver.is_busy())
            || !self.record.leftovers.is_empty()
            || self.monitor.as_ref().is_some_and(|monitor| monitor.other_owners().next().is_some())
    }
}
