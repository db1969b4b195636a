//! Brings the current revision in, one stored step after another, from its own manifests.

use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::status::{Failure, Stage};
use tokio::time::Instant;

use super::record::{Record, Rollout, RolloutKind, Step};
use super::{Flow, Unsaved, Worker};
use crate::backoff::Backoff;
use crate::board::Hold;
use crate::cluster::Survey;
use crate::helm_record::{self, Outcome};
use crate::maintain::apply::{Unfinished, apply};
use crate::maintain::hooks::{Cursor, Run};
use crate::maintain::prune::{Leftovers, prune};
use crate::maintain::{Monitor, Writer, namespace};
use crate::manifest::HookEvent;
use crate::ownership::Owner;
use crate::resolve::{Findings, Setback};
use crate::revision::Revision;

/// Helm's default.
const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// The timing of the present step. A restart gives a step its whole time again.
#[derive(Default)]
pub(super) struct Pace {
    began: Option<Instant>,
    poll: Option<Instant>,
    retry: Backoff,
    /// What the step waits for, as the status says it.
    pub(super) waiting: Option<String>,
}

impl Pace {
    pub(super) fn alarm(&self) -> Option<Instant> {
        self.retry.until().or(self.poll)
    }

    /// Whether the step may be tried now.
    pub(super) fn take_turn(&mut self) -> bool {
        self.poll = None;
        self.retry.take_turn()
    }

    pub(super) fn back_off(&mut self) {
        self.retry.fail();
    }

    /// Plans the next try of a step that is not done, and returns the failure if it has become one.
    pub(super) fn unfinished(&mut self, why: Unfinished, stage: Stage, timeout: Duration) -> Option<Failure> {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        let message = match why {
            Unfinished::Setback(Setback::Outage) => {
                self.began = None;
                self.retry.fail();
                return None;
            }
            Unfinished::Setback(Setback::Failed(failure)) => {
                self.retry.fail();
                return Some(failure);
            }
            Unfinished::Waiting(what) => {
                self.poll = Some(Instant::now() + (waited / 4).clamp(FIRST_POLL, LONGEST_POLL));
                self.waiting = Some(format!("waiting for {what}"));
                format!("timed out after {} s waiting for {what}", timeout.as_secs())
            }
            Unfinished::Early(refusal) => {
                self.retry.fail();
                self.waiting.insert(refusal).clone()
            }
        };
        (waited >= timeout).then_some(Failure { stage, retrying: true, message })
    }
}

impl Worker {
    pub(super) async fn roll_out(&mut self) -> Flow {
        let (Some(rollout), Some(revision)) = (self.record.rollout.clone(), self.revision()) else {
            return Flow::Idle;
        };
        if !self.pace.take_turn() || rollout.has_given_up() {
            return Flow::Idle;
        }
        let writer = self.writer();
        let unfinished = match self.step(&writer, &rollout, &revision).await {
            Ok(Some(step)) => {
                let advance = |rollout: &mut Rollout| (rollout.step, rollout.failure) = (step, None);
                self.note(Unsaved::Progress, |record| record.rollout.iter_mut().for_each(advance));
                // Any other step may be done again.
                if rollout.step.is_hook() || step.is_hook() {
                    self.save().await;
                }
                return Flow::Again;
            }
            Ok(None) => {
                self.tell_helm(&revision, Outcome::Deployed, rollout.kind.description()).await;
                self.note(Unsaved::Progress, Record::finish_rollout);
                return Flow::Again;
            }
            Err(unfinished) => unfinished,
        };
        let failure = self.pace.unfinished(unfinished, rollout.step.stage(), self.timeout());
        let Some(failure) = failure.filter(|failure| Some(failure) != rollout.failure.as_ref()) else {
            return Flow::Idle;
        };
        tracing::warn!(bundle = %self.bundle, stage = ?failure.stage, "{}", failure.message);
        let mut after = self.record.clone();
        after.fail_rollout(failure.clone());
        // After a first install that was undone, Helm must still see the next one as an install.
        if after.current.is_some() {
            self.tell_helm(&revision, Outcome::Failed, &failure.message).await;
        }
        self.commit(|record| *record = after).await;
        Flow::Again
    }

    /// Prunes what a rollout had to leave, once the bundles that it waited for are resolved.
    pub(super) async fn tidy(&mut self) -> Flow {
        if !self.pace.take_turn() || self.record.leftovers.is_empty() || self.record.is_damaged() {
            return Flow::Idle;
        }
        if self.revision().is_none() && self.record.current.is_some() || self.hold().is_some() {
            return Flow::Idle;
        }
        if let Err(unfinished) = self.prune(&self.writer()).await
            && let Some(failure) = self.pace.unfinished(unfinished, Stage::Prune, Duration::MAX)
        {
            self.pace.waiting = Some(failure.message);
        }
        Flow::Idle
    }

    /// Does the present step, and returns the next. `None` is the end.
    async fn step(
        &mut self,
        writer: &Writer,
        rollout: &Rollout,
        revision: &Arc<Revision>,
    ) -> Result<Option<Step>, Unfinished> {
        let (objects, findings) =
            (&revision.manifests.objects, self.findings.take().filter(Findings::is_fresh));
        let hooks = |event| {
            Run::new(
                writer,
                &revision.manifests,
                event,
                format!("{}.{}", self.record.last_number, self.record.sequence),
            )
        };
        let (before, after) =
            rollout.kind.hooks().map(|(before, after)| (hooks(before), hooks(after))).unzip();
        // A step with nothing to do is passed over, which saves storing it.
        let post_hooks = if after.as_ref().is_some_and(Run::has_any) {
            Step::PostHooks(Cursor::default())
        } else {
            Step::Prune
        };
        Ok(Some(match rollout.step {
            Step::Prepare => {
                let has_marks = !writer.policy.namespace_labels.is_empty()
                    || !writer.policy.namespace_annotations.is_empty();
                if has_marks || !findings.as_ref().is_some_and(|findings| findings.has_namespace) {
                    let doing = format!("set up namespace {}", writer.claimant.release.namespace);
                    namespace::ensure(writer)
                        .await
                        .map_err(|error| Unfinished::refused(Stage::Apply, doing, &error))?;
                }
                let early: Vec<_> =
                    objects.iter().filter(|object| revision.early.contains(&object.id())).collect();
                apply(writer, early, &Survey::new(), |_, _| {}).await?;
                if before.as_ref().is_some_and(Run::has_any) {
                    Step::PreHooks(Cursor::default())
                } else {
                    self.findings = findings;
                    Step::Apply
                }
            }
            Step::PreHooks(cursor) => advance(before, cursor).await?.map_or(Step::Apply, Step::PreHooks),
            Step::Apply => {
                let known = findings.map(|findings| findings.known).unwrap_or_default();
                let mut monitor = Monitor::new(self.writer(), revision.clone());
                apply(writer, objects, &known, |id, live| monitor.wrote(id, live)).await?;
                self.monitor = Some(monitor);
                if writer.policy.timeout_seconds > 0 || writer.policy.atomic {
                    Step::Wait
                } else {
                    post_hooks
                }
            }
            Step::Wait => self.await_readiness(writer).map(|()| post_hooks)?,
            Step::PostHooks(cursor) => advance(after, cursor).await?.map_or(Step::Prune, Step::PostHooks),
            Step::Prune => {
                match self.hold().filter(|_| !self.record.leftovers.is_empty()) {
                    Some(Hold::Brief) => {
                        return Err(Unfinished::Waiting(
                            "other bundles to be resolved, before pruning".into(),
                        ));
                    }
                    Some(Hold::Until(_)) => {}
                    None => self.prune(writer).await?,
                }
                return Ok(None);
            }
        }))
    }

    fn await_readiness(&self, writer: &Writer) -> Result<(), Unfinished> {
        let waiting = |what: String| Err(Unfinished::Waiting(what));
        let Some(monitor) = self.monitor.as_ref().filter(|monitor| monitor.is_complete()) else {
            return waiting("the objects to be ready".to_owned());
        };
        for (id, outcome) in monitor.runs().filter(|(id, _)| writer.policy.wait_for_jobs && id.kind == "Job")
        {
            match outcome {
                Some(Ok(())) => {}
                Some(Err(why)) => {
                    return Err(Unfinished::Setback(Setback::passing(
                        Stage::Wait,
                        format!("{id} failed: {why}"),
                    )));
                }
                None => return waiting(format!("{id} to finish")),
            }
        }
        match monitor.unready() {
            Some((id, _)) if !writer.policy.atomic => waiting(format!("{id} to be ready")),
            // Undoing the rollout takes the problem away, so the failure has to tell it.
            Some((id, problem)) => {
                waiting(format!("{id} to be ready ({})", problem.message.as_deref().unwrap_or_default()))
            }
            None => Ok(()),
        }
    }

    pub(super) fn hold(&self) -> Option<Hold> {
        self.site.board.borrow().hold(&self.bundle, &self.record.siblings)
    }

    pub(super) async fn prune(&mut self, writer: &Writer) -> Result<(), Unfinished> {
        let record = &self.record;
        let running = record.current().filter(|_| record.removal.is_none()).map(|current| &current.objects);
        let keeps_all = record.removal.is_some() && writer.policy.keep_resources;
        let spared = if keeps_all { &record.leftovers } else { &record.spared };
        prune(writer, Leftovers { all: &record.leftovers, spared, running }).await?;
        self.pace.waiting = None;
        self.commit(|record| record.forget_leftovers(&record.leftovers.clone())).await;
        Ok(())
    }

    pub(super) fn timeout(&self) -> Duration {
        match self.record.governing().map_or(0, |header| header.policy.timeout_seconds) {
            0 => DEFAULT_TIMEOUT,
            seconds => Duration::from_secs(seconds),
        }
    }

    /// Writes Helm's record of the release, which nothing here depends on.
    async fn tell_helm(&self, revision: &Revision, status: Outcome, description: &str) {
        let Some(header) = self.record.current() else { return };
        let (client, release) = (self.site.cluster.client(), &header.release);
        let is_helms = Owner::Helm(release.clone());
        if self.monitor.iter().any(|monitor| monitor.other_owners().any(|owner| *owner == is_helms)) {
            return;
        }
        let renamed =
            self.record.history.iter().map(|earlier| &earlier.release).filter(|earlier| *earlier != release);
        let renamed: Vec<_> = renamed.filter(|_| status == Outcome::Deployed).collect();
        let write = async {
            for earlier in renamed {
                helm_record::erase(client, &self.bundle, &earlier.name, &earlier.namespace).await?;
            }
            let record = helm_record::Release {
                bundle: &self.bundle,
                name: &release.name,
                namespace: &release.namespace,
                revision: self.record.sequence,
                status,
                description,
                manifests: &revision.manifests,
                keep: header.history_limit(),
            };
            helm_record::write(client, &record).await
        };
        if let Err(error) = write.await {
            tracing::warn!(bundle = %self.bundle, "{}", atoll_protocol::causes(&error));
        }
    }
}

pub(super) async fn advance(run: Option<Run<'_>>, cursor: Cursor) -> Result<Option<Cursor>, Unfinished> {
    match run {
        Some(run) => run.advance(cursor).await,
        None => Ok(None),
    }
}

impl RolloutKind {
    fn hooks(self) -> Option<(HookEvent, HookEvent)> {
        match self {
            Self::Install => Some((HookEvent::PreInstall, HookEvent::PostInstall)),
            Self::Upgrade => Some((HookEvent::PreUpgrade, HookEvent::PostUpgrade)),
            Self::Rollback | Self::Undo => Some((HookEvent::PreRollback, HookEvent::PostRollback)),
            Self::Reapply => None,
        }
    }

    fn description(self) -> &'static str {
        match self {
            Self::Install => "Install complete",
            Self::Upgrade | Self::Reapply => "Upgrade complete",
            Self::Rollback | Self::Undo => "Rollback complete",
        }
    }
}

impl Step {
    fn is_hook(self) -> bool {
        matches!(self, Self::PreHooks(_) | Self::PostHooks(_))
    }
    fn stage(self) -> Stage {
        match self {
            Self::Prepare | Self::Apply => Stage::Apply,
            Self::PreHooks(_) | Self::PostHooks(_) => Stage::Hook,
            Self::Wait => Stage::Wait,
            Self::Prune => Stage::Prune,
        }
    }
}
