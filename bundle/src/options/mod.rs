//! The options of a deployment, which the top of a `fleet.yaml` and each customization can set.

mod merge;
mod read;

use std::collections::BTreeMap;

use atoll_protocol::Labels;
use atoll_protocol::spec::ComparePatch;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{DataKind, merge_values};

/// One block of options, as written. Text that was empty is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Options {
    pub(crate) default_namespace: Option<String>,
    pub(crate) namespace: Option<String>,
    pub(crate) namespace_labels: Labels,
    pub(crate) namespace_annotations: Labels,
    pub(crate) create_namespace: Option<bool>,
    pub(crate) service_account: Option<String>,
    pub(crate) force_sync_generation: i64,
    pub(crate) keep_resources: bool,
    pub(crate) delete_namespace: bool,
    #[serde(rename = "deleteCRDResources")]
    pub(crate) delete_crd_resources: bool,
    pub(crate) allow_empty: bool,
    pub(crate) correct_drift: Option<CorrectDrift>,
    #[serde(rename = "diff.comparePatches")]
    pub(crate) compare_patches: Vec<ComparePatch>,
    #[serde(rename = "ignore.conditions")]
    pub(crate) ignore_conditions: Vec<Labels>,
    pub(crate) downstream_resources: Vec<DataRef>,
    #[serde(rename = "kustomize.dir")]
    pub(crate) kustomize_dir: Option<String>,
    #[serde(rename = "yaml.overlays")]
    pub(crate) overlays: Vec<String>,
    pub(crate) helm: Helm,
}

/// Every bundle becomes a Helm release, so much of this applies without a chart too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Helm {
    pub(crate) chart: Option<String>,
    pub(crate) repo: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) release_name: Option<String>,
    pub(crate) values: Map<String, Value>,
    /// In order. They win over `values`.
    pub(crate) values_files: Vec<ValuesFile>,
    /// The text of those that SOPS has encrypted, by path.
    pub(crate) encrypted_values: BTreeMap<String, String>,
    pub(crate) template_values: BTreeMap<String, String>,
    pub(crate) values_from: Vec<ValuesFrom>,
    pub(crate) disable_pre_process: bool,
    pub(crate) disable_dependency_update: bool,
    #[serde(rename = "disableDNS")]
    pub(crate) disable_dns: bool,
    pub(crate) skip_schema_validation: bool,
    pub(crate) timeout_seconds: i64,
    pub(crate) wait_for_jobs: bool,
    pub(crate) atomic: bool,
    pub(crate) force: bool,
    pub(crate) take_ownership: bool,
    pub(crate) max_history: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValuesFile {
    /// As written.
    pub(crate) path: String,
    /// Empty until a scan has read the file.
    pub(crate) values: Map<String, Value>,
}

/// A key of an object on the cluster, as written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ValuesFrom {
    pub(crate) object: DataRef,
    pub(crate) namespace: Option<String>,
    pub(crate) key: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DataRef {
    pub(crate) kind: DataKind,
    pub(crate) name: String,
}

/// Fleet's `correctDrift` block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CorrectDrift {
    /// Whether drift is healed. `None` leaves it to the hub.
    pub enabled: Option<bool>,
    /// The same as `helm.force`.
    pub force: bool,
}

impl Options {
    pub(crate) fn release_namespace(&self) -> &str {
        self.namespace.as_deref().or(self.default_namespace.as_deref()).unwrap_or("default")
    }

    /// A bundle may not set these on its namespace, since they are what confines its pods.
    pub(crate) fn is_pod_security_label(key: &str) -> bool {
        key.starts_with("pod-security.kubernetes.io/")
    }
}

impl Helm {
    /// The inline values with the files laid over them.
    pub(crate) fn all_values(&self) -> Map<String, Value> {
        let mut values = self.values.clone();
        for file in &self.values_files {
            merge_values(&mut values, file.values.clone());
        }
        values
    }

    /// What credentials are matched against: the repository, or else the chart.
    pub(crate) fn address(&self) -> Option<&str> {
        self.repo.as_deref().or(self.chart.as_deref())
    }
}
