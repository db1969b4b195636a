//! Carries out [`plan::next`], one step at a time and each in a task of its own.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::status::{Failure, Stage};
use atoll_protocol::{Deploy, Spec, causes};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::plan::{self, Gate, Next, Situation};
use super::record::Record;
use super::{Flow, Unsaved, Worker};
use crate::backoff::Backoff;
use crate::cluster::Subscription;
use crate::maintain::Monitor;
use crate::manifest::ObjectId;
use crate::resolve::{self, Fetched, Rendered, Request, Setback, Values};
use crate::revision::honours_pin;

/// What resolving holds in memory. All of it can be had again.
#[derive(Default)]
pub(super) struct Resolver {
    task: Option<AbortOnDropHandle<Result<Progress, Setback>>>,
    fetched: Option<Arc<Fetched>>,
    values: Option<Arc<Values>>,
    /// The objects of `valuesFrom`.
    sources: Option<(BTreeSet<ObjectId>, Subscription)>,
    retry: Backoff,
    /// When to look for a newer version of the chart, if the bundle asks for that.
    poll: Option<Instant>,
    pub(super) gate: Option<Gate>,
}

pub(super) enum Progress {
    Spec(Box<Spec>),
    Fetched(Fetched),
    /// The version that the chart's range stands for, unless it could not be fetched.
    Polled(Option<String>),
    Values(Values),
    Rendered(Box<Rendered>),
}

pub(super) enum Event {
    Stepped(Result<Progress, Setback>),
    SourcesChanged,
}

impl Resolver {
    /// Drops what a new order makes useless.
    pub(super) fn reorder(&mut self, old: Option<&Deploy>, new: Option<&Deploy>) {
        let is_same = old.zip(new).is_some_and(|(old, new)| {
            let fits_pin = match &self.fetched {
                Some(fetched) => honours_pin(&fetched.asked, &fetched.resolved, new),
                None => old.chart_version == new.chart_version,
            };
            old.spec == new.spec && new.resync <= old.resync && new.rollback == old.rollback && fits_pin
        });
        if !is_same {
            *self = Self::default();
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    pub(super) fn retry_now(&mut self) {
        self.retry.reset();
    }

    pub(super) fn alarm(&self) -> Option<Instant> {
        self.retry.until().or(self.poll).filter(|_| self.task.is_none())
    }

    /// Cancel-safe. The sources are heeded only between steps, so that no step's result is stale unnoticed.
    pub(super) async fn event(&mut self) -> Event {
        match (&mut self.task, &self.sources) {
            (Some(task), _) => {
                let outcome =
                    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                self.task = None;
                Event::Stepped(outcome)
            }
            (None, Some((_, subscription))) => loop {
                subscription.changed().await;
                if !subscription.take().is_empty() {
                    return Event::SourcesChanged;
                }
            },
            (None, None) => std::future::pending().await,
        }
    }

    fn start(&mut self, step: impl Future<Output = Result<Progress, Setback>> + Send + 'static) {
        if self.retry.take_turn() {
            self.task = Some(AbortOnDropHandle::new(tokio::spawn(step)));
        }
    }
}

impl Worker {
    /// Starts the next step, if none is under way.
    pub(super) async fn resolve(&mut self) -> Flow {
        if self.resolver.task.is_some() {
            return Flow::Idle;
        }
        self.follow_sources();
        let next = plan::next(&self.record, self.situation());
        self.resolver.gate = if let Next::Wait(gate) = next { Some(gate) } else { None };
        let poll = self.resolver.poll.take();
        match next {
            Next::Rest => {
                self.resolver.retry.reset();
                self.poll(poll);
            }
            Next::Wait(_) => self.resolver.retry.reset(),
            Next::Relabel(number) => {
                self.commit(|record| record.relabel(number)).await;
                return Flow::Again;
            }
            Next::Restore(number) => {
                tracing::info!(bundle = %self.bundle, revision = number, "going back to a stored revision");
                self.commit(|record| record.restore(number)).await;
                return Flow::Again;
            }
            Next::FetchSpec | Next::FetchChart | Next::ReadValues | Next::Render => _ = self.start(next),
        }
        Flow::Idle
    }

    pub(super) async fn resolved(&mut self, event: Event) {
        match event {
            Event::SourcesChanged => (self.resolver.values, self.resolver.retry) = (None, Backoff::default()),
            Event::Stepped(Ok(Progress::Spec(spec))) => {
                self.note(Unsaved::Spec, |record| record.attempt.spec = Some(Arc::from(spec)));
                self.commit(|record| _ = record.attempt.failure.take_if(|it| it.stage == Stage::Spec)).await;
            }
            Event::Stepped(Ok(Progress::Fetched(fetched))) => {
                let version = fetched.resolved.as_ref().map(|chart| chart.version.clone());
                self.resolver.fetched = Some(Arc::new(fetched));
                self.commit(|record| {
                    record.attempt.chart_version = version;
                    record
                        .attempt
                        .failure
                        .take_if(|failure| matches!(failure.stage, Stage::Spec | Stage::Fetch));
                })
                .await;
            }
            Event::Stepped(Ok(Progress::Polled(None))) => {}
            Event::Stepped(Ok(Progress::Polled(version))) => {
                self.commit(|record| record.note_polled(version)).await
            }
            Event::Stepped(Ok(Progress::Values(values))) => {
                self.commit(|record| record.note_values(values.digest)).await;
                self.resolver.values = Some(Arc::new(values));
            }
            Event::Stepped(Ok(Progress::Rendered(rendered))) => self.adopt(*rendered).await,
            Event::Stepped(Err(Setback::Failed(failure))) => self.fail(failure).await,
            Event::Stepped(Err(Setback::Outage)) => self.resolver.retry.fail(),
        }
    }

    /// Looks for a newer version when that is `due`. What runs is fine, so a failure is only logged.
    fn poll(&mut self, due: Option<Instant>) {
        let Some(reference) = self.record.order().filter(|order| !order.rollback).map(|order| order.spec)
        else {
            return;
        };
        let Some(spec) = self.record.attempt.spec.clone().filter(|spec| spec.policy.poll_seconds > 0) else {
            return;
        };
        if due.is_none_or(|due| due > Instant::now()) {
            self.resolver.poll =
                due.or(Instant::now().checked_add(Duration::from_secs(spec.policy.poll_seconds)));
            return;
        }
        let (site, bundle) = (self.site.clone(), self.bundle.clone());
        self.resolver.start(async move {
            let fetched = resolve::fetch(&site, &bundle, (reference, &spec), None).await;
            let fetched =
                fetched.inspect_err(|why| tracing::warn!(%bundle, ?why, "cannot look for a newer chart"));
            Ok(Progress::Polled(fetched.ok().and_then(|fetched| Some(fetched.resolved?.version))))
        });
    }

    fn situation(&self) -> Situation {
        let spec = self.record.attempt.spec.as_deref();
        let dependencies = spec.map_or(&[][..], |spec| &spec.policy.depends_on);
        let dependencies_unmet = self.site.board.borrow().blocked(&self.bundle, dependencies).is_some();
        Situation {
            fetched: self.resolver.fetched.is_some(),
            values_read: self.resolver.values.is_some(),
            window_closed: self.closed_until().is_some(),
            dependencies_unmet,
        }
    }

    fn follow_sources(&mut self) {
        let spec = self.record.attempt.spec.iter();
        let ids: BTreeSet<_> = spec.flat_map(|spec| resolve::references(&spec.content)).collect();
        if self.resolver.sources.as_ref().is_none_or(|(followed, _)| *followed != ids) {
            self.resolver.sources = Some((ids.clone(), self.site.observer.subscribe(ids)));
        }
    }

    /// `None` if what the step needs is not there, which the plan rules out.
    fn start(&mut self, step: Next) -> Option<()> {
        let (site, bundle, order) = (self.site.clone(), self.bundle.clone(), self.record.order()?.clone());
        let Some(spec) = self.record.attempt.spec.clone() else {
            self.resolver
                .start(async move { Ok(Progress::Spec(resolve::spec(&site, order.spec).await?.into())) });
            return Some(());
        };
        let current = self.record.current();
        match step {
            Next::FetchChart => {
                // New values alone must not bring a new version of the chart.
                let running =
                    current.filter(|current| current.stands_for(&order)).and_then(|it| it.chart.as_ref());
                let pin = order
                    .chart_version
                    .as_ref()
                    .or(self.record.attempt.polled.as_ref())
                    .or(running.map(|chart| &chart.version))
                    .cloned();
                self.resolver.start(async move {
                    resolve::fetch(&site, &bundle, (order.spec, &spec), pin).await.map(Progress::Fetched)
                });
            }
            Next::ReadValues => {
                self.resolver
                    .start(async move { Values::gather(&site, &spec.content).await.map(Progress::Values) });
            }
            _ => {
                let (fetched, values) = (self.resolver.fetched.clone()?, self.resolver.values.clone()?);
                let before = current.map(|header| (header.clone(), self.record.sequence));
                let request = Request {
                    bundle,
                    order,
                    spec,
                    fetched,
                    values,
                    number: self.record.last_number + 1,
                    before,
                    ours: self.monitor.as_ref().map(Monitor::ours).unwrap_or_default(),
                };
                self.resolver.start(async move {
                    Ok(Progress::Rendered(resolve::revision(&site, &request).await?.into()))
                });
            }
        }
        Some(())
    }

    /// The manifests are stored first, and then the record that makes them current.
    async fn adopt(&mut self, rendered: Rendered) {
        let Rendered { mut header, revision, sequence, upgrade, mut findings } = rendered;
        match self.site.store.put_revision(&self.bundle, header.number, &revision).await {
            Ok(()) => {}
            Err(error) if error.is_refusal() => {
                return self
                    .fail(Failure { stage: Stage::Store, retrying: true, message: causes(&error) })
                    .await;
            }
            Err(_) => return self.resolver.retry.fail(),
        }
        tracing::info!(bundle = %self.bundle, revision = header.number, "rolling out a new revision");
        header.order = self.record.order().cloned().unwrap_or(header.order);
        (self.loaded, self.monitor) = (Some((header.number, Some(Arc::new(revision)))), None);
        (self.resolver.fetched, self.resolver.retry) = (None, Backoff::default());
        let inherited = std::mem::take(&mut findings.inherited);
        self.commit(|record| record.begin(header, sequence, upgrade, inherited)).await;
        self.findings = Some(findings);
    }

    async fn fail(&mut self, failure: Failure) {
        if self.record.attempt.failure.as_ref() != Some(&failure) {
            tracing::warn!(bundle = %self.bundle, stage = ?failure.stage, "{}", failure.message);
        }
        if failure.retrying {
            self.resolver.retry.fail();
            // The account that deploys is looked up with them, and may be what an operator is mending.
            self.resolver.values = None;
        } else {
            self.resolver.fetched = None;
        }
        self.commit(|record: &mut Record| record.note_failure(failure)).await;
    }
}
