//! Finds out, before anything is changed, whether the API server would refuse a revision.

use std::collections::BTreeSet;

use atoll_protocol::status::Stage;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

use super::crds::Definition;
use super::{Request, Setback};
use crate::cluster::{ApiError, CONCURRENCY, Fault, Mode, Sighting};
use crate::maintain::{Claim, Writer};
use crate::manifest::{Object, ObjectId};
use crate::revision::Revision;

/// Returns the objects that exist and are not the bundle's yet.
pub(super) async fn check(
    writer: &Writer,
    revision: &Revision,
    request: &Request,
) -> Result<BTreeSet<ObjectId>, Setback> {
    let manifests = &revision.manifests;
    let had_objects =
        request.before.as_ref().is_some_and(|(header, _)| !header.objects.is_subset(&revision.early));
    let is_empty = manifests.objects.iter().all(|object| revision.early.contains(&object.id()));
    if is_empty && had_objects && !request.spec.policy.allow_empty {
        let message = "the render has no objects, which would delete all that the bundle runs; \
                       if that is meant, set `allowEmpty: true` or remove the bundle";
        return Err(Setback::lasting(Stage::Check, message));
    }

    let ids: Vec<_> = manifests.objects.iter().map(Object::id).collect();
    let survey = writer.site.cluster.survey(&ids).await;
    let survey =
        survey.map_err(|error| Setback::refused(Stage::Check, "list the bundle's objects", &error))?;
    // An object cannot be judged by the CRD that its own revision is about to replace.
    let redefined: Vec<_> = manifests.objects.iter().filter_map(Definition::of).collect();
    let judged = manifests.objects.iter().filter(|object| !redefined.iter().any(|it| it.defines(object)));
    let mut trials: Vec<BoxFuture<'_, _>> = Vec::new();
    trials.extend(judged.map(|object| try_object(writer, object, &survey[&object.id()]).boxed()));
    trials.extend(manifests.hooks.iter().map(|hook| try_alone(writer, &hook.object).boxed()));
    let mut verdicts = stream::iter(trials).buffered(CONCURRENCY);
    while let Some(verdict) = verdicts.next().await {
        verdict?;
    }
    let inherited =
        survey.iter().filter(|(id, seen)| !matches!(writer.claim(id, seen), Claim::Absent | Claim::Ours));
    Ok(inherited.map(|(id, _)| id.clone()).collect())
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
