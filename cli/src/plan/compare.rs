//! The differences between two renders, with no secret in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use atoll_edge_agent::preview::Preview;
use atoll_protocol::Spec;
use atoll_protocol::spec::{Chart, Policy, ValuesLayer};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::output::data;
use crate::redact::{self, HIDDEN};

const CONTEXT_LINES: usize = 2;
const HIDDEN_AND_CHANGED: &str = "(hidden, changed)";

/// What would happen to one object.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Difference {
    pub(crate) verb: Verb,
    #[serde(flatten)]
    id: Id,
    pub(crate) restarts_pods: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) diff: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verb {
    Create,
    Change,
    Delete,
    /// The bundle lets go of it.
    Keep,
    /// It is a hook.
    Run,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Id {
    kind: String,
    /// As the manifest or its release gives it, since only a cluster knows whether the kind has one.
    namespace: String,
    name: String,
    #[serde(skip)]
    group: String,
    #[serde(skip)]
    shows_namespace: bool,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Id { kind, namespace, name, shows_namespace, .. } = &self.id;
        if *shows_namespace { write!(f, "{kind} {namespace}/{name}") } else { write!(f, "{kind} {name}") }
    }
}

type Side<'a> = Option<(&'a Spec, &'a Preview)>;

pub(crate) fn objects(old: Side<'_>, new: Side<'_>) -> Vec<Difference> {
    let (before, after) = (by_id(old), by_id(new));
    let policy = new.or(old).map(|(spec, _)| spec.policy.clone()).unwrap_or_default();
    let mut differences = Vec::new();
    for id in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (was, will_be) = (before.get(id).copied(), after.get(id).copied());
        let verb = match (was, will_be) {
            _ if was == will_be => continue,
            (Some(was), None) if is_kept(was, &policy) || (new.is_none() && policy.keep_resources) => {
                Verb::Keep
            }
            (Some(_), None) => Verb::Delete,
            (None, _) => Verb::Create,
            _ => Verb::Change,
        };
        let is_workload = id.group == "apps" && id.kind != "ReplicaSet";
        let restarts_pods = is_workload
            && was.zip(will_be).is_some_and(|(a, b)| a["spec"]["template"] != b["spec"]["template"]);
        let diff = will_be.and_then(|will_be| diff(was.unwrap_or(&Value::Null), will_be, hide_secret));
        differences.push(Difference { verb, id: id.clone(), restarts_pods, diff });
    }
    let event = match (old, new) {
        (Some((old, _)), Some((new, _))) if old.content == new.content => return differences,
        (None, _) => "-install",
        (_, None) => "-delete",
        _ => "-upgrade",
    };
    for (spec, preview) in new.or(old).iter() {
        let runs = |hook: &&Value| {
            hook["metadata"]["annotations"]["helm.sh/hook"].as_str().is_some_and(|it| it.contains(event))
        };
        let hooks = preview.hooks.iter().filter(runs).map(|hook| identify(hook, spec));
        differences.extend(hooks.map(|id| Difference {
            verb: Verb::Run,
            id,
            restarts_pods: false,
            diff: None,
        }));
    }
    differences
}

/// The change in options, and with `inputs` in what is rendered.
pub(super) fn settings(old: Option<&Spec>, new: Option<&Spec>, inputs: bool) -> Option<String> {
    let describe = |spec: &Spec| {
        let mut settings = json!({"options": spec.policy});
        settings["options"]
            .as_object_mut()
            .into_iter()
            .for_each(|options| options.retain(|key, _| old.is_some() || key != "labels"));
        let content = &spec.content;
        if inputs {
            let mut values = Map::new();
            for layer in &content.values {
                match layer {
                    ValuesLayer::Inline(inline) => atoll_bundle::merge_values(&mut values, inline.clone()),
                    ValuesLayer::ConfigMap(from) | ValuesLayer::Secret(from) => {
                        settings["valuesFrom"][format!("{}/{}", from.namespace, from.name)] =
                            from.key.as_str().into();
                    }
                }
            }
            if let Some(Chart::Remote(chart)) = &content.chart {
                settings["chart"] = chart.to_string().into();
            }
            settings["release"] = format!("{}/{}", content.namespace, content.release_name).into();
            settings["files"] = json!(content.files.map(|files| files.digest));
            settings["values"] = values.into();
        }
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|_, value| !value.is_null() && *value != json!({})));
        settings
    };
    let hide = |settings: &Value| {
        let mut shown = settings.clone();
        shown.get_mut("values").into_iter().for_each(|values| *values = redact::value("", values));
        shown
    };
    diff(&old.map(describe).unwrap_or_default(), &new.map(describe).unwrap_or_default(), hide)
}

/// A render without what differs in a second one of the same inputs.
pub(super) fn without_chance(mut first: Preview, second: &Preview) -> Preview {
    fn blank(value: &mut Value, again: &Value) {
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, value)| blank(value, &again[key])),
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(at, item)| blank(item, &again[at]))
            }
            _ if value != again => *value = "(generated)".into(),
            _ => {}
        }
    }
    let pairs =
        first.objects.iter_mut().zip(&second.objects).chain(first.hooks.iter_mut().zip(&second.hooks));
    pairs.for_each(|(object, again)| blank(object, again));
    first
}

fn by_id<'a>(side: Side<'a>) -> BTreeMap<Id, &'a Value> {
    let objects = |(spec, preview): (&'a Spec, &'a Preview)| {
        spec.content
            .downstream_resources
            .iter()
            .chain(&preview.objects)
            .map(move |object| (identify(object, spec), object))
    };
    side.into_iter().flat_map(objects).collect()
}

fn identify(object: &Value, spec: &Spec) -> Id {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, named) =
        (text(&object["kind"]), object["metadata"]["namespace"].as_str().filter(|it| !it.is_empty()));
    let is_global = kind.starts_with("Cluster")
        || kind.ends_with("Class")
        || kind.ends_with("WebhookConfiguration")
        || matches!(&*kind, "Namespace" | "CustomResourceDefinition" | "PersistentVolume" | "APIService");
    Id {
        namespace: if is_global {
            String::new()
        } else {
            named.unwrap_or(&spec.content.namespace).to_owned()
        },
        name: text(&object["metadata"]["name"]),
        group: text(&object["apiVersion"])
            .rsplit_once('/')
            .map(|(group, _)| group.to_owned())
            .unwrap_or_default(),
        shows_namespace: !is_global,
        kind,
    }
}

fn is_kept(object: &Value, policy: &Policy) -> bool {
    object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
        || (object["kind"] == "CustomResourceDefinition" && !policy.delete_crd_resources)
        || (object["kind"] == "Namespace" && !policy.delete_namespace)
}

fn hide_secret(object: &Value) -> Value {
    let mut shown = object.clone();
    for field in ["data", "stringData"].into_iter().filter(|_| object["kind"] == "Secret") {
        match shown.get_mut(field) {
            Some(Value::Object(values)) => values.values_mut().for_each(|value| *value = HIDDEN.into()),
            Some(other) if !other.is_null() => *other = HIDDEN.into(),
            _ => {}
        }
    }
    shown
}

/// A diff of the YAML of what `hide` leaves. A hidden value that changes says so.
fn diff(old: &Value, new: &Value, hide: impl Fn(&Value) -> Value) -> Option<String> {
    fn mark(shown: &mut Value, old: &Value, new: &Value) {
        match shown {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, shown)| mark(shown, &old[key], &new[key]))
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(at, shown)| mark(shown, &old[at], &new[at]))
            }
            _ if *shown == HIDDEN && !old.is_null() && old != new => *shown = HIDDEN_AND_CHANGED.into(),
            _ => {}
        }
    }
    let mut shown = hide(new);
    mark(&mut shown, old, new);
    let [before, after] =
        [hide(old), shown].map(|side| if side.is_null() { String::new() } else { data::yaml(&side) });
    let diff = similar::TextDiff::from_lines(&before, &after);
    let hunks = diff.grouped_ops(CONTEXT_LINES).into_iter().map(|hunk| {
        hunk.iter()
            .flat_map(|op| diff.iter_changes(op))
            .map(|change| format!("{} {}", change.tag(), change.value()))
            .collect::<String>()
    });
    Some(hunks.collect::<Vec<_>>().join("  …\n")).filter(|diff| !diff.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_values_never_show_and_their_change_does() {
        let secret =
            |password| json!({"kind": "Secret", "stringData": {"password": password, "user": "admin"}});
        let diff = diff(&secret("hunter2"), &secret("hunter3"), hide_secret).unwrap();
        assert!(diff.contains("+   password: ") && diff.contains(HIDDEN_AND_CHANGED), "{diff}");
        assert!(!diff.contains("hunter") && !diff.contains("admin"), "{diff}");
    }
}
