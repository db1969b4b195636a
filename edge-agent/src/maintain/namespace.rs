//! The release's namespace, which is no part of the release and may be shared with others.

use serde_json::json;

use super::Writer;
use crate::cluster::{ApiError, Fault, namespace_id};
use crate::manifest::{Object, ObjectId};
use crate::ownership::{HOUSEKEEPER, OWNER};

/// Creates the namespace unless the bundle says not to, and adds the bundle's labels and annotations.
pub(crate) async fn ensure(writer: &Writer) -> Result<(), ApiError> {
    let (name, policy) = (&writer.claimant.release.namespace, &writer.policy);
    let id = namespace_id(name);
    let live = match writer.site.cluster.get(&id).await? {
        Some(live) => live,
        // If it has marks to add, that fails until someone has made the namespace.
        None if policy.skip_namespace_creation => json!({}),
        None => {
            // It is marked as vacant, so that a bundle which lists it can make it its own.
            let metadata = json!({"name": name, "labels": {"name": name}, "annotations": {OWNER: ""}});
            let namespace =
                Object::try_from(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
            match writer
                .acting
                .create(&namespace.expect("it has all that an object needs"), HOUSEKEEPER)
                .await
            {
                Err(error) if error.fault == Fault::Conflict => json!({}),
                created => created?,
            }
        }
    };
    let marks = [("labels", &policy.namespace_labels), ("annotations", &policy.namespace_annotations)];
    if marks
        .iter()
        .any(|(field, marks)| marks.iter().any(|(key, value)| live["metadata"][field][key] != **value))
    {
        let patch = json!({"metadata": {"labels": policy.namespace_labels, "annotations": policy.namespace_annotations}});
        writer.acting.merge(&id, &patch, HOUSEKEEPER).await?;
    }
    Ok(())
}

/// Whether deleting a namespace would take Kubernetes, the agent or another bundle with it.
pub(super) fn is_needed(writer: &Writer, name: &str) -> bool {
    name == "default"
        || name.starts_with("kube-")
        || name == writer.site.namespace
        || writer.site.board.borrow().is_inhabited(&writer.claimant.bundle, name)
}

/// Deletes the namespace of a release that is being removed, if the bundle asks for that and keeps nothing there.
pub(crate) async fn delete(writer: &Writer, kept: Vec<&ObjectId>) -> Result<(), ApiError> {
    let name = &writer.claimant.release.namespace;
    let keeps_some =
        writer.policy.keep_resources || kept.iter().any(|id| id.namespace.as_ref() == Some(name));
    if !writer.policy.delete_namespace || keeps_some || is_needed(writer, name) {
        return Ok(());
    }
    for (id, seen) in writer.site.cluster.survey([&namespace_id(name)]).await? {
        let is_spared = seen.found.as_ref().is_some_and(|found| {
            found.keep || found.deleting || writer.claimant.owner_of(&found.marks).name().is_some()
        });
        if !is_spared {
            writer.acting.delete(&id, &seen).await?;
        }
    }
    Ok(())
}
