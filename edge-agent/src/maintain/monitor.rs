//! Keeps an eye on all the objects of one revision.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::status::Problem;
use serde_json::Value;
use tokio::time::Instant;

use super::inspect::Watched;
use super::{Claim, Writer, concurrently};
use crate::backoff::Backoff;
use crate::cluster::{Fault, Kind, Sighting, Subscription, Survey, by_collection};
use crate::manifest::{Object, ObjectId};
use crate::ownership::Owner;
use crate::revision::Revision;

/// How often objects that have changed are confirmed by dry run, in case a change left our managed fields as they were.
const SWEEP: Duration = Duration::from_mins(30);

pub(crate) struct Monitor {
    pub(crate) writer: Writer,
    revision: Arc<Revision>,
    subscription: Subscription,
    watched: BTreeMap<ObjectId, Watched>,
    surveys: Backoff,
    sweep: Instant,
}

impl Monitor {
    pub(crate) fn new(writer: Writer, revision: Arc<Revision>) -> Self {
        let ids: BTreeSet<_> = revision.manifests.objects.iter().map(Object::id).collect();
        let watched = ids.iter().map(|id| (id.clone(), Watched::default())).collect();
        let subscription = writer.site.observer.subscribe(ids);
        Self { writer, revision, subscription, watched, surveys: Backoff::default(), sweep: next_sweep() }
    }

    /// Takes in a write that was made after this began, which saves reading the object back.
    pub(crate) fn wrote(&mut self, id: &ObjectId, live: &Value) {
        self.watched.get_mut(id).into_iter().for_each(|watched| watched.wrote(live));
    }

    /// The objects that were the bundle's when they were last seen.
    pub(crate) fn ours(&self) -> Survey {
        let seen = self.watched.iter().filter_map(|(id, watched)| Some((id.clone(), watched.seen.clone()?)));
        seen.filter(|(id, seen)| self.writer.claim(id, seen) == Claim::Ours).collect()
    }

    /// Catches up with the cluster, heals what has drifted, and returns one of the things that it healed.
    pub(crate) async fn refresh(&mut self, finished: &BTreeSet<ObjectId>) -> Option<Problem> {
        self.take_changes();
        self.survey().await;
        let now = Instant::now();
        let objects: BTreeMap<_, _> =
            self.revision.manifests.objects.iter().map(|object| (object.id(), object)).collect();
        let due = self.watched.iter_mut().filter(|(_, watched)| watched.due.is_some_and(|due| due <= now));
        let inspections =
            due.map(|(id, watched)| watched.inspect(&self.writer, objects[id], finished.contains(id)));
        concurrently(inspections).await.into_iter().flatten().min()
    }

    /// Resolves when [`Monitor::refresh`] has something to do. Cancel-safe.
    pub(crate) async fn changed(&self) {
        let next = |watched: &Watched| match watched.seen {
            Some(_) => watched.due,
            None => Some(self.surveys.pending().unwrap_or_else(Instant::now)),
        };
        let due = self.watched.values().filter_map(next).fold(self.sweep, Instant::min);
        let _either = tokio::time::timeout_at(due, self.subscription.changed()).await;
    }

    /// Whether every object has been looked at, so that no problem means none.
    pub(crate) fn is_complete(&self) -> bool {
        self.watched.values().all(|watched| watched.known)
    }

    pub(crate) fn problems(&self) -> Vec<Problem> {
        let all = self.watched.values().flat_map(|watched| watched.drift.iter().chain(&watched.unready));
        let mut problems: Vec<_> = all.cloned().collect();
        problems.sort();
        problems
    }

    /// The first object that is not ready.
    pub(crate) fn unready(&self) -> Option<(&ObjectId, &Problem)> {
        self.watched.iter().find_map(|(id, watched)| Some((id, watched.unready.as_ref()?)))
    }

    /// The bundle's Jobs and Pods, with how each has ended.
    pub(crate) fn runs(&self) -> impl Iterator<Item = (&ObjectId, &Option<Result<(), String>>)> {
        let is_run =
            |id: &ObjectId| matches!((id.group.as_str(), id.kind.as_str()), ("batch", "Job") | ("", "Pod"));
        let runs = self.watched.iter().filter(move |(id, watched)| is_run(id) && watched.foreign.is_none());
        runs.map(|(id, watched)| (id, &watched.outcome))
    }

    /// Those who hold objects that the bundle lists.
    pub(crate) fn other_owners(&self) -> impl Iterator<Item = &Owner> {
        self.watched.values().filter_map(|watched| watched.foreign.as_ref())
    }

    fn take_changes(&mut self) {
        let (mut changes, now) = (self.subscription.take(), Instant::now());
        let sweeping = now >= self.sweep;
        if sweeping {
            self.sweep = next_sweep();
        }
        for (id, watched) in &mut self.watched {
            let is_later = |news: &_| watched.seen.as_ref().is_some_and(|seen| seen.is_before(news));
            if let Some(news) = changes.seen.remove(id).filter(is_later) {
                (watched.seen, watched.due) = (Some(news), Some(now));
            }
            let is_given_up = |seen| watched.foreign.is_some() && self.writer.claim(id, seen) == Claim::Free;
            if watched.seen.as_ref().is_some_and(is_given_up) {
                watched.due = Some(now);
            }
            let has_changed = |seen: &Sighting| seen.found.is_some() && seen.version != watched.compared;
            if sweeping && watched.seen.as_ref().is_some_and(has_changed) {
                (watched.trusted, watched.due) = (None, Some(now));
            }
            if !changes.stale.is_empty() && changes.stale.contains(&Kind::of(id)) {
                watched.seen = None;
            }
        }
    }

    async fn survey(&mut self) {
        if self.surveys.pending().is_some() {
            return;
        }
        let groups = by_collection(self.watched.iter().filter(|(_, it)| it.seen.is_none()).map(|(id, _)| id));
        let cluster = &self.writer.site.cluster;
        let surveys = concurrently(groups.iter().map(|group| cluster.survey_collection(group))).await;
        if surveys.iter().any(Result::is_err) {
            self.surveys.fail();
        } else {
            self.surveys.reset();
        }
        for (group, mut survey) in groups.iter().zip(surveys) {
            for id in group {
                let Some(watched) = self.watched.get_mut(id) else { continue };
                match &mut survey {
                    Ok(survey) => (watched.seen, watched.due) = (survey.remove(id), Some(Instant::now())),
                    Err(error) if error.fault == Fault::Unreachable => {}
                    Err(error) => watched.cannot_see(id, error),
                }
            }
        }
    }
}

/// At a random point of the period's second half, so that bundles do not sweep together.
fn next_sweep() -> Instant {
    Instant::now() + SWEEP.mul_f64(0.5 + fastrand::f64() / 2.0)
}
