//! Looks at one object that may have changed, and heals it if it has drifted.
//!
//! Whether it exists and whose it is can be read from its metadata, which the watch has brought. The
//! object itself is fetched only for its status, or to confirm drift by a dry run.

use std::time::Duration;

use atoll_protocol::Digest;
use atoll_protocol::status::{Problem, Reason};
use serde_json::Value;
use tokio::time::Instant;

use super::fight::Fight;
use super::writer::Taking;
use super::{Claim, Writer, namespace};
use crate::backoff::Backoff;
use crate::cluster::{ApiError, Fault, Sighting};
use crate::drift;
use crate::manifest::{Object, ObjectId};
use crate::ownership::Owner;
use crate::readiness::{self, Readiness};

/// Pods are not watched, so those of a workload that is not ready are listed at least this often.
const POD_POLL: Duration = Duration::from_secs(10);
const PATHS_SHOWN: usize = 3;

/// What is known of one of a revision's objects.
#[derive(Default)]
pub(super) struct Watched {
    /// `None` until it has been surveyed.
    pub(super) seen: Option<Sighting>,
    /// When to inspect it next. `None` is when it changes.
    pub(super) due: Option<Instant>,
    /// It has been inspected at least once.
    pub(super) known: bool,
    /// Our managed fields when they were last known to be whole.
    pub(super) trusted: Option<Digest>,
    /// The object's version when it was last written, or compared by a dry run.
    pub(super) compared: u64,
    pub(super) drift: Option<Problem>,
    pub(super) foreign: Option<Owner>,
    pub(super) unready: Option<Problem>,
    /// For a Job or a Pod: how it ended.
    pub(super) outcome: Option<Result<(), String>>,
    has_status: bool,
    fight: Fight,
    retry: Backoff,
    pods: Backoff,
}

impl Watched {
    /// Returns what was wrong, if something was healed. `finished` means that it need not exist any more.
    pub(super) async fn inspect(
        &mut self,
        writer: &Writer,
        object: &Object,
        finished: bool,
    ) -> Option<Problem> {
        let seen = self.seen.clone()?;
        self.due = None;
        match self.try_inspect(writer, object, &seen, finished).await {
            Ok(healed) => {
                self.known = true;
                self.retry.reset();
                healed
            }
            Err(error) => {
                tracing::debug!(object = %object.id(), %error, "cannot inspect or heal it");
                self.known |= error.fault != Fault::Unreachable;
                self.due = Some(Instant::now() + self.retry.next_delay());
                None
            }
        }
    }

    /// Notes what a rollout has just made of it. Only a status is left to look at.
    pub(super) fn wrote(&mut self, live: &Value) {
        self.trust(live);
        self.known = !has_status(live);
        (self.has_status, self.due) = (!self.known, (!self.known).then(Instant::now));
    }

    fn trust(&mut self, written: &Value) {
        let seen = Sighting::of(written);
        (self.compared, self.seen, self.trusted, self.drift) =
            (seen.version, Some(seen), fields(written), None);
    }

    /// Notes that its kind cannot be listed, so that nothing is known of it.
    pub(super) fn cannot_see(&mut self, id: &ObjectId, error: &ApiError) {
        let ObjectId { kind, namespace, name, .. } = id.clone();
        let message = Some(format!("it cannot be read: {error}"));
        self.drift =
            Some(Problem { reason: Reason::HealFailed, kind, namespace, name, owner: None, message });
        self.known = true;
    }

    async fn try_inspect(
        &mut self,
        writer: &Writer,
        object: &Object,
        seen: &Sighting,
        finished: bool,
    ) -> Result<Option<Problem>, ApiError> {
        self.foreign = None;
        match writer.claim(&object.id(), seen) {
            Claim::Foreign(owner) => {
                self.drift = Some(Problem { owner: owner.name(), ..problem(object, Reason::NotOwned, None) });
                (self.foreign, self.unready, self.trusted) = (Some(owner), None, None);
                Ok(None)
            }
            Claim::Absent => {
                (self.unready, self.trusted) = (None, None);
                let cleans_itself_up = !object.value()["spec"]["ttlSecondsAfterFinished"].is_null();
                if finished
                    || cleans_itself_up
                    || drift::may_be_missing(object, &writer.policy.compare_patches)
                {
                    (self.drift, self.outcome) = (None, self.outcome.take().or(Some(Ok(()))));
                    return Ok(None);
                }
                self.heal(writer, object, seen, problem(object, Reason::Missing, None), &[]).await
            }
            // This finishes an install, so it is done even where drift is only reported.
            Claim::Free => self.write(writer, object, seen).await.map(|()| None),
            Claim::Ours => self.compare(writer, object, seen).await,
        }
    }

    async fn compare(
        &mut self,
        writer: &Writer,
        object: &Object,
        seen: &Sighting,
    ) -> Result<Option<Problem>, ApiError> {
        let is_whole = |seen: &Sighting| {
            self.trusted.is_some() && seen.found.as_ref().is_some_and(|it| it.fields == self.trusted)
        };
        let is_deleting = seen.found.as_ref().is_some_and(|found| found.deleting);
        if is_whole(seen) && !self.has_status && !is_deleting && self.drift.is_none() {
            return Ok(None);
        }
        let live = writer.site.cluster.live(object).await?;
        let now = live.as_ref().map_or_else(Sighting::absent, Sighting::of);
        let Some(live) = live.filter(|_| writer.claim(&object.id(), &now) == Claim::Ours) else {
            (self.seen, self.due) = (Some(now), Some(Instant::now()));
            return Ok(None);
        };
        let needs_no_dry_run = is_whole(&now);
        self.seen = Some(now.clone());
        self.judge(writer, object, &live).await;
        if needs_no_dry_run {
            self.settle();
            return Ok(None);
        }

        let dry_run = writer.dry_run(object, Some(&live)).await.inspect_err(|error| {
            // A webhook that is down refuses every dry run, and proves no drift by that.
            if error.fault != Fault::Unreachable && (!error.is_transient() || self.trusted.is_some()) {
                let reason = if heals(writer) { Reason::HealFailed } else { Reason::Modified };
                self.drift = Some(problem(object, reason, Some(error.to_string())));
            }
        })?;
        self.compared = now.version;
        let manager = writer.claimant.manager();
        let paths = drift::differences(&live, &dry_run, &manager, &writer.policy.compare_patches);
        if paths.is_empty() {
            // A field that another manager has taken can change again without touching ours.
            self.trusted = fields(&live).filter(|ours| Some(*ours) == fields(&dry_run));
            self.settle();
            return Ok(None);
        }
        self.trusted = None;
        let modified = problem(object, Reason::Modified, Some(listed(&paths)));
        self.heal(writer, object, &now, modified, &drift::rivals(&live, &dry_run, &manager)).await
    }

    async fn heal(
        &mut self,
        writer: &Writer,
        object: &Object,
        seen: &Sighting,
        drift: Problem,
        rivals: &[String],
    ) -> Result<Option<Problem>, ApiError> {
        if !heals(writer) {
            self.drift = Some(drift);
            return Ok(None);
        }
        if let Some(until) = self.fight.pause(Instant::now()) {
            let who = if rivals.is_empty() { "something".to_owned() } else { rivals.join(" and ") };
            let message =
                format!("{who} keeps undoing the heal; stop that, or excuse it in diff.comparePatches");
            self.drift = Some(problem(object, Reason::HealFailed, Some(message)));
            self.look_again_by(until);
            return Ok(None);
        }
        let fought = self.drift.clone();
        self.write(writer, object, seen).await?;
        self.fight.healed(Instant::now());
        self.drift = fought;
        self.settle();
        tracing::info!(bundle = %writer.claimant.bundle, "healed: {drift}");
        Ok(self.drift.is_none().then_some(drift))
    }

    async fn write(&mut self, writer: &Writer, object: &Object, seen: &Sighting) -> Result<(), ApiError> {
        let mut written = writer.put(object, seen, Taking::Never).await;
        if written.as_ref().is_err_and(|error| error.fault == Fault::NotFound)
            && namespace::ensure(writer).await.is_ok()
        {
            written = writer.put(object, seen, Taking::Never).await;
        }
        match written {
            Ok(Some(live)) => {
                self.trust(&live);
                self.judge(writer, object, &live).await;
            }
            // Someone has just taken it.
            Ok(None) => self.seen = None,
            Err(error) if matches!(error.fault, Fault::Unreachable | Fault::Conflict) => return Err(error),
            Err(error) => {
                self.drift = Some(problem(object, Reason::HealFailed, Some(error.to_string())));
                return Err(error);
            }
        }
        Ok(())
    }

    /// There is no drift now.
    fn settle(&mut self) {
        match self.fight.undecided_until(Instant::now()) {
            Some(until) => self.look_again_by(until),
            None => self.drift = None,
        }
    }

    async fn judge(&mut self, writer: &Writer, object: &Object, live: &Value) {
        self.has_status = has_status(live);
        self.outcome = readiness::finished(live);
        let why = match readiness::assess(live, &writer.policy.ignore_conditions) {
            Readiness::Ready => return (self.unready, self.pods) = (None, Backoff::default()),
            Readiness::Progressing(why) | Readiness::Failed(why) => why,
        };
        let trouble = readiness::pod_trouble(writer.site.cluster.client(), live).await;
        self.unready = Some(problem(object, Reason::NotReady, Some(trouble.unwrap_or(why))));
        if matches!(object.group(), "apps" | "batch") {
            let pause = self.pods.next_delay().min(POD_POLL);
            self.look_again_by(Instant::now() + pause);
        }
    }

    fn look_again_by(&mut self, time: Instant) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }
}

fn has_status(live: &Value) -> bool {
    !live["status"].is_null() || !live["metadata"]["generation"].is_null()
}

fn heals(writer: &Writer) -> bool {
    writer.policy.correct_drift != Some(false)
}

fn fields(object: &Value) -> Option<Digest> {
    Sighting::of(object).found?.fields
}

fn problem(object: &Object, reason: Reason, message: Option<String>) -> Problem {
    let id = object.id();
    Problem { reason, kind: id.kind, namespace: id.namespace, name: id.name, owner: None, message }
}

fn listed(paths: &[String]) -> String {
    match paths.split_at_checked(PATHS_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => paths.join(", "),
    }
}
