//! Leaving alone the fields that a manifest sets and that rightly belong to someone else.

use atoll_protocol::spec::ComparePatch;
use json_patch::jsonptr::Pointer;
use serde_json::Value;

use super::{entries, excuses};
use crate::manifest::Object;

/// Annotations that ask cert-manager or OpenShift to fill in `caBundle`, by their beginnings.
const INJECTORS: [&str; 3] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];
/// What manifests hold until a certificate is injected: nothing, or a newline in base64.
const PLACEHOLDERS: [&str; 2] = ["", "Cg=="];

/// What to apply in place of `desired`, so that the apply does not touch what `patches` excuse, the
/// replicas of an `autoscaled` workload, an aggregated role's rules or an injected `caBundle`.
pub(crate) fn concede(
    desired: &Object,
    live: Option<&Value>,
    patches: &[ComparePatch],
    autoscaled: bool,
) -> Object {
    let mut object = desired.clone();
    let value = object.value_mut();
    if desired.kind() == "ClusterRole" && value["aggregationRule"].is_object() {
        remove(value, "", "rules");
    }
    let Some(live) = live else { return object };
    if autoscaled {
        concede_replicas(value, live);
    }
    concede_ca_bundles(desired, value, live);
    for pointer in excuses::pointers(live, patches) {
        follow_live(value, live, pointer);
    }
    object
}

/// Whether [`concede`] may do otherwise for knowing the live object.
pub(crate) fn heeds_live(desired: &Object, patches: &[ComparePatch]) -> bool {
    !patches.is_empty()
        || desired.value().pointer("/spec/replicas").is_some()
        || !ca_holders(desired).is_empty()
}

/// A field that its only owner stops applying is reset. So the count is left out only once the
/// autoscaler has set it, and until then is applied as it is.
fn concede_replicas(desired: &mut Value, live: &Value) {
    let is_scaled = entries(&live["metadata"]["managedFields"]).iter().any(|entry| {
        entry["subresource"] == "scale" && entry["fieldsV1"]["f:spec"]["f:replicas"].is_object()
    });
    if is_scaled {
        remove(desired, "/spec", "replicas");
    } else if let (Some(ours), Some(count)) =
        (desired.pointer_mut("/spec/replicas"), live.pointer("/spec/replicas"))
    {
        ours.clone_from(count);
    }
}

/// The places where an object may have a `caBundle`.
fn ca_holders(object: &Object) -> Vec<String> {
    match object.group() {
        "admissionregistration.k8s.io" => (0..entries(&object.value()["webhooks"]).len())
            .map(|n| format!("/webhooks/{n}/clientConfig"))
            .collect(),
        "apiextensions.k8s.io" => vec!["/spec/conversion/webhook/clientConfig".to_owned()],
        "apiregistration.k8s.io" => vec!["/spec".to_owned()],
        _ => Vec::new(),
    }
}

fn concede_ca_bundles(object: &Object, desired: &mut Value, live: &Value) {
    let mut annotations = desired["metadata"]["annotations"].as_object().into_iter().flatten();
    let asks = annotations.any(|(key, _)| INJECTORS.iter().any(|injector| key.starts_with(injector)));
    for holder in &ca_holders(object) {
        let theirs = Pointer::parse(holder).ok().and_then(|holder| counterpart(desired, live, holder));
        let theirs = theirs.and_then(|holder| holder["caBundle"].as_str());
        let ours = desired.pointer(holder).and_then(|holder| holder["caBundle"].as_str());
        if let (Some(ours), Some(theirs)) = (ours, theirs)
            && ours != theirs
            && (asks || PLACEHOLDERS.contains(&ours))
        {
            remove(desired, holder, "caBundle");
        }
    }
}

/// Makes `desired` agree with `live` at one path.
///
/// Leaving the path out would not do: that resets a field which nobody else owns, and inside an
/// atomic list or map it deletes the field whoever set it.
fn follow_live(desired: &mut Value, live: &Value, pointer: &Pointer) {
    let Some((parent, last)) = pointer.split_back() else { return };
    if pointer == "/metadata" {
        let parts = [Pointer::from_static("/metadata/labels"), Pointer::from_static("/metadata/annotations")];
        return parts.into_iter().for_each(|part| follow_live(desired, live, part));
    }
    let is_servers =
        parent == "/metadata" && !matches!(last.encoded(), "labels" | "annotations" | "finalizers");
    if is_servers || pointer.first().is_some_and(|first| first.encoded() == "status") {
        return;
    }
    // If the parent is gone, that is drift, and it comes back whole.
    if counterpart(desired, live, parent).is_none() {
        return;
    }
    match (counterpart(desired, live, pointer), desired.pointer_mut(parent.as_str())) {
        (Some(theirs), Some(Value::Object(fields))) => {
            drop(fields.insert(last.decoded().into_owned(), theirs.clone()))
        }
        (Some(theirs), Some(_)) => {
            if let Some(item) = desired.pointer_mut(pointer.as_str()) {
                item.clone_from(theirs);
            }
        }
        (None, _) => drop(pointer.delete(desired)),
        (_, None) => {}
    }
}

/// The part of `live` that stands for `pointer` in `desired`. A list's items are matched by name where
/// they have one, since a webhook may have put another in front.
fn counterpart<'a>(mut desired: &Value, mut live: &'a Value, pointer: &Pointer) -> Option<&'a Value> {
    for token in pointer.tokens() {
        if let Value::Array(items) = live {
            let index: usize = token.encoded().parse().ok()?;
            desired = &desired[index];
            let is_same = |item: &&Value| desired["name"].is_null() || item["name"] == desired["name"];
            live = items
                .get(index)
                .filter(is_same)
                .or_else(|| items.iter().find(|item| desired["name"].is_string() && is_same(item)))?;
        } else {
            (desired, live) = (&desired[token.decoded().as_ref()], live.get(token.decoded().as_ref())?);
        }
    }
    Some(live)
}

fn remove(object: &mut Value, parent: &str, field: &str) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.remove(field);
    }
}
