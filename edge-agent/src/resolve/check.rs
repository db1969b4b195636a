//! Finds out, before anything is changed, whether the API server would refuse a revision.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atoll_protocol::status::Stage;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use tokio::time::Instant;

use super::crds::Definition;
use super::{Request, Setback};
use crate::cluster::{ApiError, CONCURRENCY, Fault, Mode, Sighting, Survey};
use crate::maintain::{Claim, Writer, concurrently};
use crate::manifest::{Object, ObjectId};
use crate::revision::Revision;

/// How long it is taken for granted that what did not exist still does not.
const FRESHNESS: Duration = Duration::from_secs(5);

/// What a check has learnt of the cluster, and a rollout that follows at once need not ask again.
pub(crate) struct Findings {
    /// Objects that exist and are not the bundle's yet.
    pub(crate) inherited: BTreeSet<ObjectId>,
    /// All the others.
    pub(crate) known: Survey,
    /// The release's namespace exists.
    pub(crate) has_namespace: bool,
    made: Instant,
}

impl Findings {
    pub(crate) fn is_fresh(&self) -> bool {
        self.made.elapsed() < FRESHNESS
    }
}

/// What a dry run shows of an object that is expected not to exist.
#[derive(PartialEq)]
enum Probe {
    /// It does not, and would be accepted.
    New,
    /// Its namespace does not either.
    Homeless,
    Unclear,
}
pub(super) async fn check(
    writer: &Writer,
    revision: &Revision,
    request: &Request,
) -> Result<Findings, Setback> {
    let manifests = &revision.manifests;
    let had_objects =
        request.before.as_ref().is_some_and(|(header, _)| !header.objects.is_subset(&revision.early));
    let is_empty = manifests.objects.iter().all(|object| revision.early.contains(&object.id()));
    if is_empty && had_objects && !request.spec.policy.allow_empty {
        let message = "the render has no objects, which would delete all that the bundle runs; \
                       if that is meant, set `allowEmpty: true` or remove the bundle";
        return Err(Setback::lasting(Stage::Check, message));
    }

    // An object cannot be judged by the CRD that its own revision is about to replace.
    let redefined: Vec<_> = manifests.objects.iter().filter_map(Definition::of).collect();
    let judged: Vec<_> =
        manifests.objects.iter().filter(|object| !redefined.iter().any(|it| it.defines(object))).collect();
    let is_new =
        |id: &ObjectId| request.before.as_ref().is_none_or(|(header, _)| !header.objects.contains(id));
    let new = judged.iter().filter(|object| is_new(&object.id()));
    let probes =
        concurrently(new.map(|object| async move { (object.id(), probe(writer, object).await) })).await;
    let probes: BTreeMap<_, _> = probes.into_iter().filter(|(_, probe)| *probe != Probe::Unclear).collect();

    let (made, mut known, mut unknown) = (Instant::now(), Survey::new(), Vec::new());
    for id in manifests.objects.iter().map(Object::id) {
        match probes.get(&id).map(|_| Sighting::absent()).or_else(|| request.ours.get(&id).cloned()) {
            Some(seen) => drop(known.insert(id, seen)),
            None => unknown.push(id),
        }
    }
    let survey = writer.site.cluster.survey(&unknown).await;
    known
        .extend(survey.map_err(|error| Setback::refused(Stage::Check, "list the bundle's objects", &error))?);

    let mut trials: Vec<BoxFuture<'_, _>> = Vec::new();
    trials.extend(judged.iter().filter_map(|object| match probes.get(&object.id()) {
        Some(Probe::New) => None,
        Some(_) => Some(try_alone(writer, object).boxed()),
        None => Some(try_object(writer, object, &known[&object.id()]).boxed()),
    }));
    trials.extend(manifests.hooks.iter().map(|hook| try_alone(writer, &hook.object).boxed()));
    let mut verdicts = stream::iter(trials).buffered(CONCURRENCY);
    while let Some(verdict) = verdicts.next().await {
        verdict?;
    }
    drop(verdicts);

    let has_namespace = known.iter().any(|(id, seen)| {
        id.namespace.as_ref() == Some(&writer.claimant.release.namespace)
            && (seen.found.is_some() || probes.get(id) == Some(&Probe::New))
    });
    let inherited =
        known.extract_if(.., |id, seen| !matches!(writer.claim(id, seen), Claim::Absent | Claim::Ours));
    Ok(Findings { inherited: inherited.map(|(id, _)| id).collect(), known, has_namespace, made })
}

/// What a dry run would create has no version yet, so one request tells both things.
async fn probe(writer: &Writer, object: &Object) -> Probe {
    match writer.dry_run(object, None).await {
        Ok(result) if Sighting::of(&result).version == 0 => Probe::New,
        Err(error) if error.fault == Fault::NotFound => Probe::Homeless,
        _ => Probe::Unclear,
    }
}

async fn try_object(writer: &Writer, object: &Object, seen: &Sighting) -> Result<(), Setback> {
    let is_left_out =
        matches!(writer.claim(&object.id(), seen), Claim::Foreign(_)) && !writer.policy.take_ownership;
    if is_left_out {
        return Ok(());
    }
    match writer.rehearse(object, seen).await {
        Ok(()) => Ok(()),
        Err(error) if error.fault == Fault::NotFound => try_alone(writer, object).await,
        // What it lacks, the revision itself may bring.
        Err(error) if error.is_transient() && error.fault != Fault::Unreachable => Ok(()),
        Err(error) => Err(refusal(object, &error)),
    }
}

/// Judges only the object's own form: it is a hook, or its namespace does not exist yet.
async fn try_alone(writer: &Writer, object: &Object) -> Result<(), Setback> {
    let mut stand_in = object.clone();
    if object.namespace().is_some() {
        stand_in.set_namespace(Some(&writer.site.namespace));
    }
    match writer.site.cluster.apply(&stand_in, &writer.claimant.manager(), Mode::DryRun).await {
        Err(error) if matches!(error.fault, Fault::Invalid | Fault::Unreachable) => {
            Err(refusal(object, &error))
        }
        _ => Ok(()),
    }
}

/// The schema of a custom kind may be about to change with another bundle, so that verdict is not final.
fn refusal(object: &Object, error: &ApiError) -> Setback {
    let is_custom = object.group().contains('.') && !object.group().ends_with(".k8s.io");
    match Setback::refused(Stage::Check, format!("apply {}", object.id()), error) {
        Setback::Failed(failure) if is_custom => Setback::passing(failure.stage, failure.message),
        setback => setback,
    }
}
