//! Makes rendered objects into those that are applied: each in its namespace, with the bundle's marks.

use std::collections::BTreeSet;

use atoll_protocol::spec::Content;
use atoll_protocol::status::Stage;

use super::{Setback, crds};
use crate::cluster::{Fault, namespace_id};
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object};
use crate::ownership::OWNER;
use crate::revision::Revision;

pub(super) async fn place(
    writer: &Writer,
    content: &Content,
    mut manifests: Manifests,
) -> Result<Revision, Setback> {
    let copies = content.downstream_resources.iter().map(|copy| Object::try_from(copy.clone()));
    let copies: Vec<_> = copies.collect::<Result<_, _>>().map_err(|why| {
        Setback::lasting(Stage::Check, format!("an object of downstreamResources is not valid: {why}"))
    })?;
    let mut early: BTreeSet<_> = copies.iter().map(Object::id).collect();
    early.insert(namespace_id(&content.namespace));
    manifests.objects.splice(0..0, copies);

    let all = manifests
        .objects
        .iter()
        .chain(&manifests.crds)
        .chain(manifests.hooks.iter().map(|hook| &hook.object));
    let definitions: Vec<_> = all.filter_map(crds::Definition::of).collect();
    for object in &mut manifests.objects {
        settle(writer, content, &definitions, object).await?;
    }
    for hook in &mut manifests.hooks {
        name_generated(&mut hook.object);
        match settle(writer, content, &definitions, &mut hook.object).await {
            // Its kind may be one that the release's own operator installs.
            Err(Setback::Failed(failure)) if failure.retrying => fill_namespace(&mut hook.object, content),
            outcome => outcome?,
        }
    }
    manifests.normalise();
    manifests.objects.iter_mut().for_each(|object| writer.claimant.mark(object));
    manifests.hooks.iter_mut().for_each(|hook| hook.object.annotate(OWNER, ""));
    Ok(Revision { manifests, early })
}

/// Gives an object the namespace that its kind calls for.
async fn settle(
    writer: &Writer,
    content: &Content,
    definitions: &[crds::Definition],
    object: &mut Object,
) -> Result<(), Setback> {
    if object.name().is_empty() {
        return Err(Setback::lasting(Stage::Check, format!("a {} has no metadata.name", object.kind())));
    }
    let defined = definitions.iter().find(|definition| definition.defines(object));
    let namespaced = match (writer.site.cluster.is_namespaced(object).await, defined) {
        (Ok(namespaced), _) => namespaced,
        (Err(error), Some(definition)) if error.fault == Fault::UnknownKind => definition.namespaced,
        (Err(error), _) => {
            return Err(Setback::refused(Stage::Check, format!("apply {}", object.id()), &error));
        }
    };
    if namespaced {
        fill_namespace(object, content);
        return Ok(());
    }
    object.set_namespace(None);
    if content.force_namespace {
        let remedy = "`namespace` confines a bundle to one namespace; use `defaultNamespace` instead";
        return Err(Setback::lasting(
            Stage::Check,
            format!("{} is cluster-scoped, and {remedy}", object.id()),
        ));
    }
    Ok(())
}

fn fill_namespace(object: &mut Object, content: &Content) {
    if object.namespace().is_none() {
        object.set_namespace(Some(&content.namespace));
    }
}

/// A hook must be found again after a crash, so a name that the server would generate is chosen here.
fn name_generated(hook: &mut Object) {
    if let ("", Some(prefix)) = (hook.name(), hook.value()["metadata"]["generateName"].as_str()) {
        let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(5).collect();
        hook.value_mut()["metadata"]["name"] = format!("{prefix}{suffix}").into();
    }
}
