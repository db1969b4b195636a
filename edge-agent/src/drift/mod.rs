//! Telling a real edit from a harmless difference. Nothing here does I/O.
//!
//! A live object is never compared with its manifest, from which it differs in a hundred innocent
//! ways. It is compared with a *dry run*: what the API server says it would become if the manifest
//! were applied by force. Defaults, quantities and webhooks then show alike on both sides. Only the
//! fields that the bundle would own are looked at, so what others add is no drift either.

mod concede;
mod excuses;
mod fields;

use std::collections::BTreeSet;

use atoll_protocol::spec::ComparePatch;
use serde_json::{Value, json};

pub(crate) use self::concede::{concede, heeds_live};
pub(crate) use self::excuses::may_be_missing;

/// The paths of the fields that `manager` owns in `dry_run` and that have another value in `live`.
/// Values are left out, because they may be secret.
pub(crate) fn differences(
    live: &Value,
    dry_run: &Value,
    manager: &str,
    patches: &[ComparePatch],
) -> Vec<String> {
    let excused = excuses::pointers(live, patches);
    let [actual, expected] = [live, dry_run].map(|object| excuses::without(object, &excused));
    let ours =
        entries(&dry_run["metadata"]["managedFields"]).iter().find(|entry| is_apply_by(entry, manager));
    ours.map(|entry| fields::differences(&entry["fieldsV1"], &actual, &expected)).unwrap_or_default()
}

/// The other field managers from which the apply behind `dry_run` would take a field, sorted.
///
/// One that only ever removes our fields owns nothing, and so cannot be named.
pub(crate) fn rivals(live: &Value, dry_run: &Value, manager: &str) -> Vec<String> {
    let after = entries(&dry_run["metadata"]["managedFields"]);
    let is_untouched = |before: &Value| {
        let same = |entry: &Value| {
            ["manager", "operation", "subresource", "fieldsV1"].iter().all(|key| entry[key] == before[key])
        };
        after.iter().any(same)
    };
    let losers = entries(&live["metadata"]["managedFields"]).iter().filter(|entry| !is_untouched(entry));
    let names: BTreeSet<_> = losers.filter_map(|entry| entry["manager"].as_str()).collect();
    names.into_iter().filter(|name| *name != manager).map(str::to_owned).collect()
}

/// `managedFields` in which all that the managers chosen by `from` own has been applied by `into`, or
/// `None` if they own nothing.
///
/// Merely applying over another manager would leave it the fields that a later manifest drops, and
/// they would stay for ever.
pub(crate) fn absorb(managed_fields: &Value, from: impl Fn(&str) -> bool, into: &str) -> Option<Value> {
    let is_absorbed = |entry: &Value| {
        entry["subresource"].is_null()
            && entry["manager"].as_str().is_some_and(&from)
            && !is_apply_by(entry, into)
    };
    let (merged, mut kept): (Vec<_>, Vec<_>) = entries(managed_fields)
        .iter()
        .cloned()
        .partition(|entry| is_absorbed(entry) || is_apply_by(entry, into));
    let mut ours = merged.iter().rfind(|entry| is_absorbed(entry))?.clone();
    for entry in &merged {
        fields::unite(&mut ours["fieldsV1"], &entry["fieldsV1"]);
    }
    json_patch::merge(&mut ours, &json!({"manager": into, "operation": "Apply"}));
    kept.insert(0, ours);
    Some(kept.into())
}

fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
}

fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests;
