//! The options' names in YAML.

use serde_json::Map;

use super::{CorrectDrift, DataRef, Helm, Options, ValuesFile, ValuesFrom};
use crate::read::{Cursor, Fields, Read};
use crate::{DataKind, name};

impl Options {
    /// Fleet takes numbers and booleans for the namespace's labels in a customization, but not at the top.
    pub(crate) fn read(fields: &mut Fields<'_>, in_customization: bool) -> Self {
        let labels = |fields: &mut Fields<'_>, name| {
            if in_customization { fields.loosely(|fields| fields.get(name)) } else { fields.get(name) }
        };
        Self {
            default_namespace: fields.text("defaultNamespace"),
            namespace: fields.text("namespace"),
            namespace_labels: labels(fields, "namespaceLabels"),
            namespace_annotations: labels(fields, "namespaceAnnotations"),
            create_namespace: fields.optional("createNamespace"),
            service_account: fields.text("serviceAccount"),
            force_sync_generation: fields.get("forceSyncGeneration"),
            keep_resources: fields.get("keepResources"),
            delete_namespace: fields.get("deleteNamespace"),
            delete_crd_resources: fields.get("deleteCRDResources"),
            allow_empty: fields.get("allowEmpty"),
            correct_drift: fields.optional("correctDrift"),
            compare_patches: fields.within("diff", |diff| diff.get("comparePatches")),
            ignore_conditions: fields.within("ignore", |ignore| ignore.get("conditions")),
            downstream_resources: fields.get("downstreamResources"),
            kustomize_dir: fields.within("kustomize", |kustomize| kustomize.text("dir")),
            overlays: fields.within("yaml", |yaml| yaml.get("overlays")),
            helm: fields.within("helm", Helm::read),
        }
    }
}

impl Helm {
    fn read(fields: &mut Fields<'_>) -> Self {
        let values_from: Vec<ValuesFromEntry> = fields.get("valuesFrom");
        Self {
            chart: fields.text("chart"),
            repo: fields.text("repo"),
            version: fields.text("version"),
            release_name: fields.cursor("releaseName").and_then(|at| at.parse(release_name)).flatten(),
            values: fields.get("values"),
            values_files: fields.get("valuesFiles"),
            encrypted_values: Default::default(),
            template_values: fields.get("templateValues"),
            values_from: values_from.into_iter().flat_map(|entry| entry.0).flatten().collect(),
            disable_pre_process: fields.get("disablePreProcess"),
            disable_dependency_update: fields.get("disableDependencyUpdate"),
            disable_dns: fields.get("disableDNS"),
            skip_schema_validation: fields.get("skipSchemaValidation"),
            timeout_seconds: fields.get("timeoutSeconds"),
            wait_for_jobs: fields.get("waitForJobs"),
            atomic: fields.get("atomic"),
            force: fields.get("force"),
            take_ownership: fields.get("takeOwnership"),
            max_history: fields.get("maxHistory"),
        }
    }
}

fn release_name(text: &str) -> Result<Option<String>, String> {
    match text {
        "" => Ok(None),
        _ if name::is_release_name(text) => Ok(Some(text.to_owned())),
        _ => Err(format!(
            "{text:?} cannot name a Helm release; use up to 53 lower-case letters, digits, '-' and '.'"
        )),
    }
}

impl Read for ValuesFile {
    fn read(at: Cursor<'_>) -> Option<Self> {
        Some(Self { path: String::read(at)?, values: Map::new() })
    }
}

/// One entry may name both a ConfigMap and a Secret, which then count in that order.
struct ValuesFromEntry([Option<ValuesFrom>; 2]);

impl Read for ValuesFromEntry {
    fn read(at: Cursor<'_>) -> Option<Self> {
        let kinds = [("configMapKeyRef", DataKind::ConfigMap), ("secretKeyRef", DataKind::Secret)];
        at.fields(|entry| {
            Self(kinds.map(|(field, kind)| {
                entry.within(field, |fields| {
                    let (namespace, key) = (fields.text("namespace"), fields.text("key"));
                    Some(ValuesFrom {
                        object: DataRef { kind, name: fields.required("name")? },
                        namespace,
                        key,
                    })
                })
            }))
        })
    }
}

impl Read for DataRef {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| {
            let (kind, name) = (fields.required("kind"), fields.required("name"));
            Some(Self { kind: kind?, name: name? })
        })?
    }
}

impl Read for DataKind {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.parse(|text| match text.to_lowercase().as_str() {
            "secret" => Ok(Self::Secret),
            "configmap" => Ok(Self::ConfigMap),
            _ => Err(format!("{text:?} is not one of Secret, ConfigMap")),
        })
    }
}

impl Read for CorrectDrift {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| {
            // Healing makes no revision, so there is no failed one to keep.
            fields.accept(&["keepFailHistory"]);
            Self { enabled: fields.optional("enabled"), force: fields.get("force") }
        })
    }
}
