//! Makes a release's manifest say what runs, so that taking an object over changes nothing about it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::Object;
use crate::ownership::RESOURCE_POLICY;

const FLEET_MARKS: &str = "objectset.rio.cattle.io/";

/// Fleet adds these to top-level metadata only, so they go without a restart.
pub(super) fn unmark_fleet(object: &mut Object) {
    let is_fleets_crd = object.is_crd() && object.annotation(&format!("{FLEET_MARKS}id")).is_some();
    for field in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(marks)) = object.value_mut().pointer_mut(field) {
            marks.retain(|key, _| {
                !(key.starts_with(FLEET_MARKS) || (is_fleets_crd && key == RESOURCE_POLICY))
            });
        }
    }
}

/// Whether applying would change more than marks.
pub(super) fn differs(live: &Value, applied: &Value) -> bool {
    fn substance(object: &Value) -> BTreeMap<&String, &Value> {
        object.as_object().into_iter().flatten().filter(|(field, _)| is_substance(field)).collect()
    }
    substance(live) != substance(applied)
}

/// Takes into a manifest the edits that were made by hand. `applied` is what a dry run of it gives.
pub(super) fn follow_edits(manifest: &mut Object, live: &Value, applied: &Value) {
    if let Value::Object(fields) = manifest.value_mut() {
        fields.retain(|field, ours| !is_substance(field) || follow(ours, &live[field], &applied[field]));
    }
}

fn is_substance(field: &str) -> bool {
    !matches!(field, "metadata" | "status")
}

/// Returns whether the field is still there.
fn follow(ours: &mut Value, live: &Value, applied: &Value) -> bool {
    let namesake = |list: &'_ Value, item: &Value| {
        list.as_array()?.iter().find(|it| it["name"] == item["name"]).cloned()
    };
    match ours {
        _ if live == applied => return true,
        Value::Object(fields) if live.is_object() => {
            fields.retain(|field, ours| follow(ours, &live[field], &applied[field]))
        }
        Value::Array(items) if items.iter().all(|item| item["name"].is_string()) => {
            items.retain_mut(|item| {
                let [live, applied] = [live, applied].map(|list| namesake(list, item).unwrap_or_default());
                follow(item, &live, &applied)
            });
        }
        _ => ours.clone_from(live),
    }
    !live.is_null()
}
