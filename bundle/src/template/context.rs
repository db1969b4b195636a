//! What values may know about a cluster.

use atoll_protocol::{Cluster, Labels};
use serde_json::{Map, Value, json};

use super::value;

pub(super) const LABEL_PREFIX: &str = "global.fleet.clusterLabels.";

/// The dot of a template.
pub(super) fn of(cluster: &Cluster) -> gotmpl::Value {
    let only = |labels: &Labels, is_shown: fn(&str) -> bool| -> Map<String, Value> {
        let shown = labels.iter().filter(|(key, _)| is_shown(key));
        shown.map(|(key, text)| (key.clone(), text.as_str().into())).collect()
    };
    value::from_json(&json!({
        "ClusterName": cluster.name,
        "ClusterNamespace": cluster.workspace,
        "ClusterLabels": only(&cluster.labels, is_shown_label),
        "ClusterAnnotations": only(&cluster.annotations, |key| !is_bookkeeping(key)),
        "ClusterValues": cluster.template_values,
    }))
}

/// Replaces each map value of the form `global.fleet.clusterLabels.KEY` by that label, or by `""`.
/// Like Fleet, it looks into lists only for the maps directly inside them.
pub(super) fn substitute_labels(values: &mut Map<String, Value>, cluster: &Cluster) {
    for value in values.values_mut() {
        match value {
            Value::String(text) => {
                if let Some(key) = text.strip_prefix(LABEL_PREFIX) {
                    *text =
                        cluster.labels.get(key).filter(|_| is_shown_label(key)).cloned().unwrap_or_default();
                }
            }
            Value::Object(map) => substitute_labels(map, cluster),
            Value::Array(items) => {
                items
                    .iter_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|map| substitute_labels(map, cluster));
            }
            _ => {}
        }
    }
}

/// Rancher and kubectl rewrite these keys of their own accord, which would redeploy bundles.
fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("kubectl.kubernetes.io/") || key.contains("cattle.io/")
}

fn is_shown_label(key: &str) -> bool {
    !is_bookkeeping(key) || key.starts_with("fleet.cattle.io/") || key.starts_with("management.cattle.io/")
}
