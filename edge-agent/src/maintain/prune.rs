//! Getting rid of objects that a bundle no longer wants: by deleting them, or by letting go of them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use atoll_protocol::spec::Policy;
use atoll_protocol::status::Stage;
use serde_json::json;

use super::apply::Unfinished;
use super::{Claim, Writer, concurrently, namespace};
use crate::cluster::{ApiError, Found, Sighting};
use crate::manifest::{ObjectId, install_rank};
use crate::ownership::{HOUSEKEEPER, OWNER};

/// What is to go, and what must be taken care of meanwhile.
pub(crate) struct Leftovers<'a> {
    pub(crate) all: &'a BTreeSet<ObjectId>,
    /// Those to let go of without deleting them.
    pub(crate) spared: &'a BTreeSet<ObjectId>,
    /// What the bundle still runs.
    pub(crate) running: Option<&'a BTreeSet<ObjectId>>,
}

/// Deletes or releases each leftover that is still the bundle's, in the reverse of the order of installation.
pub(crate) async fn prune(writer: &Writer, leftovers: Leftovers<'_>) -> Result<(), Unfinished> {
    let rank = |id: &ObjectId| Reverse(install_rank(&id.kind));
    let mut ids: Vec<_> = leftovers.all.iter().cloned().collect();
    ids.sort_by_key(rank);
    let waves: Vec<_> = ids.chunk_by(|a, b| rank(a) == rank(b)).collect();
    for wave in waves {
        let survey = writer.site.cluster.survey(wave).await;
        let survey = survey
            .map_err(|error| Unfinished::refused(Stage::Prune, "list what is to be deleted", &error))?;
        let outcomes =
            concurrently(survey.iter().map(|(id, seen)| dispose(writer, &leftovers, id, seen))).await;
        for (id, outcome) in survey.keys().zip(outcomes) {
            outcome.map_err(|error| Unfinished::refused(Stage::Prune, format!("delete {id}"), &error))?;
        }
    }
    Ok(())
}

/// Both writes fail if the object has changed since its owner was read.
async fn dispose(
    writer: &Writer,
    leftovers: &Leftovers<'_>,
    id: &ObjectId,
    seen: &Sighting,
) -> Result<(), ApiError> {
    let (Claim::Ours, Some(found)) = (writer.claim(id, seen), &seen.found) else { return Ok(()) };
    let holds_ours = || {
        leftovers
            .running
            .into_iter()
            .flatten()
            .chain(leftovers.spared)
            .any(|object| object.namespace.as_ref() == Some(&id.name))
    };
    let is_needed = leftovers.spared.contains(id)
        || writer.site.board.borrow().is_wanted(&writer.claimant.bundle, id)
        || (is_namespace(id) && (holds_ours() || namespace::is_needed(writer, &id.name)));
    if is_needed || is_kept(id, found, &writer.policy) {
        let metadata = json!({"uid": found.uid, "resourceVersion": seen.version.to_string(), "annotations": {OWNER: ""}});
        writer.acting.merge(id, &json!({"metadata": metadata}), HOUSEKEEPER).await.map(drop)
    } else if found.deleting {
        Ok(())
    } else {
        writer.acting.delete(id, seen).await
    }
}

/// Deleting a CRD or a Namespace deletes all that is in it, whoever made that.
fn is_kept(id: &ObjectId, found: &Found, policy: &Policy) -> bool {
    let is_crd =
        (id.group.as_str(), id.kind.as_str()) == ("apiextensions.k8s.io", "CustomResourceDefinition");
    found.keep || (is_crd && !policy.delete_crd_resources) || (is_namespace(id) && !policy.delete_namespace)
}

fn is_namespace(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "Namespace"
}
