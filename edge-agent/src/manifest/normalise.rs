//! Rewrites what Helm 3 and `kubectl create` accept, and server-side apply refuses or mishandles,
//! into the form that means the same.

use std::collections::{BTreeSet, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::{Manifests, Object};

/// What `kubectl get -o yaml` prints and only the API server may set.
const SERVER_FIELDS: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

impl Manifests {
    /// Makes every object safe for server-side apply, and warns where that drops something.
    ///
    /// Call it once namespaces are filled in, so that two spellings of one object are seen to be
    /// one. A second call changes nothing.
    pub(crate) fn normalise(&mut self) {
        let mut warnings = Vec::new();
        keep_last_of_each(&mut self.objects, &mut warnings);
        keep_last_of_each(&mut self.crds, &mut warnings);
        for object in self.all_mut() {
            let repeated = normalise(object);
            warnings.extend(repeated.iter().map(|what| format!("{} repeats {what}", object.id())));
        }
        self.warnings.extend(warnings);
    }
}

/// Applying both copies of an object would make each look like drift from the other.
fn keep_last_of_each(objects: &mut Vec<Object>, warnings: &mut Vec<String>) {
    let mut seen = HashSet::new();
    objects.reverse();
    objects.retain(|object| {
        let is_last = seen.insert(object.id());
        if !is_last {
            warnings.push(format!("{} is defined more than once; the last one is used", object.id()));
        }
        is_last
    });
    objects.reverse();
}

/// Returns the list entries that were repeated.
fn normalise(object: &mut Object) -> BTreeSet<String> {
    let text_maps: &[&str] = match (object.group(), object.kind()) {
        ("", "ConfigMap") => &["data", "binaryData"],
        ("", "Secret") => &["data", "stringData"],
        _ => &[],
    };
    let pod_path = pod_path(object);
    let value = object.value_mut();

    for key in text_maps {
        value.get_mut(key).into_iter().for_each(nulls_to_empty_text);
    }
    for path in [Some(""), pod_path].into_iter().flatten() {
        value.pointer_mut(&format!("{path}/metadata")).into_iter().for_each(tidy_metadata);
    }
    strip_nulls(value);
    if text_maps.contains(&"stringData") {
        fold_string_data(value);
    }
    let mut repeated = BTreeSet::new();
    if let Some(pod) = pod_path.and_then(|path| value.pointer_mut(&format!("{path}/spec"))) {
        merge_pod_lists(pod, &mut repeated);
    }
    repeated
}

/// Where a built-in workload keeps its pod's `metadata` and `spec`.
fn pod_path(object: &Object) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("", "Pod") => Some(""),
        ("", "PodTemplate") => Some("/template"),
        ("", "ReplicationController")
        | ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
        | ("batch", "Job") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

fn tidy_metadata(metadata: &mut Value) {
    let Some(metadata) = metadata.as_object_mut() else { return };
    metadata.retain(|key, _| !SERVER_FIELDS.contains(&key.as_str()));
    for key in ["labels", "annotations"] {
        metadata.get_mut(key).into_iter().for_each(nulls_to_empty_text);
        // Applying an empty map claims it, and every apply is then a write once another writer adds a key.
        if metadata.get(key).and_then(Value::as_object).is_some_and(Map::is_empty) {
            metadata.remove(key);
        }
    }
}

/// In a map of strings, the API server reads `key:` as `key: ""`.
fn nulls_to_empty_text(map: &mut Value) {
    let values = map.as_object_mut().into_iter().flat_map(Map::values_mut);
    values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
}

/// A null field of a custom resource fails validation, where a create would have pruned it.
fn strip_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            map.values_mut().for_each(strip_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(strip_nulls),
        _ => {}
    }
}

/// Nobody owns the `data` that `stringData` turns into, so a key that left the manifest would stay.
/// What is not text is left for the API server to refuse.
fn fold_string_data(secret: &mut Value) {
    let Some(Value::Object(texts)) = secret.get("stringData") else { return };
    let encoded: Option<Vec<_>> = texts
        .iter()
        .map(|(key, text)| Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into())))
        .collect();
    let (Some(encoded), Some(secret)) = (encoded, secret.as_object_mut()) else { return };
    if let Value::Object(data) = secret.entry("data").or_insert_with(|| Map::new().into()) {
        data.extend(encoded);
        secret.remove("stringData");
    }
}

/// Server-side apply refuses two entries with one key in these lists.
fn merge_pod_lists(pod: &mut Value, repeated: &mut BTreeSet<String>) {
    let text = |entry: &Value, key: &str| entry[key].as_str().map(str::to_owned);
    let mut merge = |parent: &mut Value, list: &str, key: &dyn Fn(&Value) -> Option<String>, join| {
        if let Some(Value::Array(entries)) = parent.get_mut(list) {
            repeated.extend(merge_entries(entries, key, join).iter().map(|key| format!("{key} in {list}")));
        }
    };
    let keep_first: fn(&mut Value, Value) = |_, _| {};
    merge(pod, "imagePullSecrets", &|secret| text(secret, "name"), keep_first);
    merge(pod, "hostAliases", &|alias| text(alias, "ip"), join_hostnames);
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            merge(container, "env", &|variable| text(variable, "name"), |first, later| *first = later);
            merge(container, "ports", &port_key, keep_first);
        }
    }
}

fn port_key(port: &Value) -> Option<String> {
    Some(format!("{}/{}", port["containerPort"].as_u64()?, port["protocol"].as_str().unwrap_or("TCP")))
}

fn join_hostnames(first: &mut Value, mut later: Value) {
    match (first.get_mut("hostnames"), later["hostnames"].take()) {
        (Some(Value::Array(names)), Value::Array(more)) => names.extend(more),
        (None, more @ Value::Array(_)) => first["hostnames"] = more,
        _ => {}
    }
}

/// Joins each entry into the first with its key, whose place keeps `$(NAME)` references working.
/// Returns the keys that were repeated.
fn merge_entries(
    entries: &mut Vec<Value>,
    key: &dyn Fn(&Value) -> Option<String>,
    join: fn(&mut Value, Value),
) -> Vec<String> {
    let mut places = std::collections::HashMap::new();
    let mut repeated = Vec::new();
    for entry in std::mem::take(entries) {
        match key(&entry).map(|key| (*places.entry(key.clone()).or_insert(entries.len()), key)) {
            Some((place, key)) if place < entries.len() => {
                join(&mut entries[place], entry);
                repeated.push(key);
            }
            _ => entries.push(entry),
        }
    }
    repeated
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalised(objects: Vec<Value>) -> (Vec<Value>, Vec<String>) {
        let objects = objects.into_iter().map(|value| value.try_into().unwrap()).collect();
        let mut manifests = Manifests { objects, ..Manifests::default() };
        manifests.normalise();
        let once = manifests.clone();
        manifests.normalise();
        assert_eq!(manifests, once, "a second pass must change nothing");
        (manifests.objects.into_iter().map(Object::into_value).collect(), manifests.warnings)
    }

    fn object(api_version: &str, kind: &str, mut fields: Value) -> Value {
        fields["apiVersion"] = api_version.into();
        fields["kind"] = kind.into();
        fields["metadata"]["name"] = "a".into();
        fields
    }

    #[test]
    fn nulls_go_except_where_they_mean_empty_text() {
        let metadata = json!({"labels": {"flag": null}, "annotations": {}, "uid": "1", "managedFields": []});
        let (objects, _) = normalised(vec![
            object("v1", "ConfigMap", json!({"metadata": metadata, "data": {"empty": null}})),
            object("example.com/v1", "Widget", json!({"data": {"size": null, "enum": [null, {"a": null}]}})),
        ]);
        assert_eq!(objects[0]["metadata"], json!({"name": "a", "labels": {"flag": ""}}));
        assert_eq!(objects[0]["data"], json!({"empty": ""}));
        assert_eq!(objects[1]["data"], json!({"enum": [null, {}]}));
    }

    #[test]
    fn string_data_becomes_data_and_wins() {
        let fields = json!({"data": {"a": "eA==", "b": "eA=="}, "stringData": {"b": "hi", "c": null}});
        let (objects, _) = normalised(vec![object("v1", "Secret", fields)]);
        assert_eq!(objects, [object("v1", "Secret", json!({"data": {"a": "eA==", "b": "aGk=", "c": ""}}))]);
    }

    #[test]
    fn repeated_entries_of_a_pod_are_merged_with_a_warning() {
        let cron_job = |template| {
            object("batch/v1", "CronJob", json!({"spec": {"jobTemplate": {"spec": {"template": template}}}}))
        };
        let (objects, warnings) = normalised(vec![cron_job(
            json!({"metadata": {"annotations": {}}, "spec": {
                "imagePullSecrets": [{"name": "s"}, {"name": "s"}],
                "hostAliases": [{"ip": "::1", "hostnames": ["a"]}, {"ip": "::1", "hostnames": ["b"]}],
                "containers": [{
                    "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "$(A)"}, {"name": "A", "value": "2"}],
                    "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"},
                              {"containerPort": 53, "protocol": "TCP"}],
                }],
            }}),
        )]);
        let expected = cron_job(json!({"metadata": {}, "spec": {
            "imagePullSecrets": [{"name": "s"}],
            "hostAliases": [{"ip": "::1", "hostnames": ["a", "b"]}],
            "containers": [{
                "env": [{"name": "A", "value": "2"}, {"name": "B", "value": "$(A)"}],
                "ports": [{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}],
            }],
        }}));
        assert_eq!(objects, [expected]);
        assert_eq!(warnings.len(), 4);
        assert!(warnings.contains(&"CronJob a repeats A in env".to_owned()), "{warnings:?}");
    }

    #[test]
    fn the_last_of_two_copies_is_used() {
        let copy = |text| object("v1", "ConfigMap", json!({"data": {"copy": text}}));
        let (objects, warnings) = normalised(vec![copy("first"), copy("second")]);
        assert_eq!(objects, [copy("second")]);
        assert_eq!(warnings, ["ConfigMap a is defined more than once; the last one is used"]);
    }
}
