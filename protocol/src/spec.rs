//! One release as one cluster gets it: options merged, templates expanded, nothing left to choose.
//!
//! A change to [`Spec::content`] makes a new revision on the cluster. A change to [`Spec::policy`]
//! alone takes effect without one.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::codec::is_default;
use crate::status::State;
use crate::{Blob, BlobRef, BundleName, DecodeError, Files, Labels, Selector, redact_url};

/// The features that this version understands in [`Spec::requires`]. The first format needs none.
const FEATURES: &[&str] = &[];

/// What an agent needs to deploy one bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// Features without which an agent would get this spec wrong, and so must refuse it.
    #[serde(skip_serializing_if = "is_default")]
    pub requires: BTreeSet<String>,
    /// What is rendered.
    pub content: Content,
    /// How it is applied, kept and removed.
    pub policy: Policy,
}

/// Why a blob cannot be used as a [`Spec`].
#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    /// It is damaged.
    #[error("cannot read the spec")]
    Malformed(#[from] DecodeError),
    /// A later hub wrote it.
    #[error("the bundle needs the feature {0:?}, which this agent lacks; upgrade the agent")]
    Unsupported(String),
}

impl Spec {
    /// Unpacks a spec, unless it requires a feature that this version lacks.
    pub fn unpack(blob: &Blob) -> Result<Self, SpecError> {
        // An unknown feature may change the shape of the rest, so the list is read alone first.
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            requires: BTreeSet<String>,
        }
        let Head { requires } = blob.unpack()?;
        match requires.into_iter().find(|feature| !FEATURES.contains(&feature.as_str())) {
            Some(feature) => Err(SpecError::Unsupported(feature)),
            None => Ok(blob.unpack()?),
        }
    }
}

/// The inputs of a render. With neither `chart` nor `kustomize`, the files are raw YAML.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Content {
    /// The Helm release's name.
    pub release_name: String,
    /// The release's namespace, and the home of namespaced objects that name none.
    pub namespace: String,
    /// Every object is put into `namespace`, and a cluster-scoped one is an error.
    #[serde(skip_serializing_if = "is_default")]
    pub force_namespace: bool,
    /// Points at the [`Files`] that all of the bundle's clusters share.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Option<BlobRef>,
    /// The chart to render.
    #[serde(skip_serializing_if = "is_default")]
    pub chart: Option<Chart>,
    /// The folder of the `kustomization.yaml` to build, after the chart if there is one. The top is `""`.
    #[serde(skip_serializing_if = "is_default")]
    pub kustomize: Option<String>,
    /// This cluster's overlays of raw YAML, in order, each by the paths below its own folder.
    #[serde(skip_serializing_if = "is_default")]
    pub overlays: Vec<Overlay>,
    /// Helm values, deep-merged in order.
    #[serde(skip_serializing_if = "is_default")]
    pub values: Vec<ValuesLayer>,
    /// The text of each values file that SOPS has encrypted, by path. `values` holds their ciphertexts.
    #[serde(skip_serializing_if = "is_default")]
    pub encrypted_values: std::collections::BTreeMap<String, String>,
    /// Secrets and ConfigMaps from the hub, which go into `namespace` before the rest.
    #[serde(skip_serializing_if = "is_default")]
    pub downstream_resources: Vec<Value>,
    /// A Secret in the agent's namespace with credentials for this bundle's charts.
    #[serde(skip_serializing_if = "is_default")]
    pub helm_secret: Option<HelmSecret>,
    /// Do not verify the certificate of the chart's host.
    #[serde(skip_serializing_if = "is_default")]
    pub insecure_skip_tls_verify: bool,
    /// Do not fetch dependencies that a chart has not vendored.
    #[serde(skip_serializing_if = "is_default")]
    pub disable_dependency_update: bool,
    /// Templates may not call `getHostByName`.
    #[serde(skip_serializing_if = "is_default")]
    pub disable_dns: bool,
    /// Do not check values against `values.schema.json`.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_schema_validation: bool,
    /// An account in the agent's namespace to impersonate.
    #[serde(skip_serializing_if = "is_default")]
    pub service_account: Option<String>,
    /// Means nothing by itself: a change makes a new revision.
    #[serde(skip_serializing_if = "is_default")]
    pub force_sync_generation: i64,
}

/// Where a chart is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Chart {
    /// Among the bundle's files, in this folder. The top is `""`.
    Local(String),
    /// Somewhere that the agent fetches it from.
    Remote(RemoteChart),
}

/// A chart's address. Its `Display` form holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum RemoteChart {
    /// In a Helm repository.
    Repository {
        /// The folder of `index.yaml`.
        url: String,
        /// The chart's name in the index.
        name: String,
        /// A version or a constraint. Empty means the highest release.
        version: String,
    },
    /// In an OCI registry.
    Oci {
        /// `oci://host/path/name`, perhaps with `:tag` or `@digest`.
        url: String,
        /// A version or a constraint. Empty means the highest release.
        version: String,
    },
    /// An archive over HTTP.
    Archive {
        /// What to request: without `archive`, `checksum` and `//subdir`.
        url: String,
        /// The extension that gives its type, such as `tgz`, `tar.xz` or `zip`.
        format: String,
        /// `<md5|sha1|sha256|sha512>:<hex>`.
        checksum: Option<String>,
        /// The folder inside it to look in.
        subdir: Option<String>,
    },
    /// In a Git repository.
    Git {
        /// What `git clone` takes.
        url: String,
        /// A branch, tag or commit.
        reference: Option<String>,
        /// The folder inside it to look in.
        subdir: Option<String>,
        /// A private key, in base64.
        ssh_key: Option<String>,
    },
}

impl fmt::Display for RemoteChart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (url, details) = match self {
            Self::Repository { url, name, version } => (url, [name.as_str(), version]),
            Self::Oci { url, version } => (url, [version.as_str(), ""]),
            Self::Archive { url, subdir, .. } => (url, [subdir.as_deref().unwrap_or_default(), ""]),
            Self::Git { url, reference, subdir, .. } => {
                (url, [subdir, reference].map(|detail| detail.as_deref().unwrap_or_default()))
            }
        };
        f.write_str(&redact_url(url))?;
        details.iter().filter(|detail| !detail.is_empty()).try_for_each(|detail| write!(f, " {detail}"))
    }
}

/// Files that replace or patch a bundle's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// Its folder's name under `overlays/`.
    pub name: String,
    /// By their paths below that folder.
    pub files: Files,
}

/// One layer of Helm values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ValuesLayer {
    /// The values themselves. A `null` stays, and deletes the chart's default.
    Inline(Map<String, Value>),
    /// YAML in a ConfigMap on the cluster.
    ConfigMap(KeyRef),
    /// YAML in a Secret on the cluster.
    Secret(KeyRef),
}

/// A key of a ConfigMap or a Secret, with the defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyRef {
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The key in its data.
    pub key: String,
}

/// Credentials that a source names for its charts. The Secret lives on the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HelmSecret {
    /// The Secret's name.
    pub name: String,
    /// Set if the Secret holds `secrets-path.yaml`: the bundle's folder, to look up in it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
}

/// What an agent does with a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    /// What other bundles' `dependsOn` selectors see.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// Bundles on the same cluster to wait for before each install and upgrade.
    #[serde(skip_serializing_if = "is_default")]
    pub depends_on: Vec<Dependency>,
    /// Do not create the release's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub skip_namespace_creation: bool,
    /// Added to the release's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_labels: Labels,
    /// Added to the release's namespace.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_annotations: Labels,
    /// Above 0, a rollout waits this long for its objects to be ready.
    #[serde(skip_serializing_if = "is_default")]
    pub timeout_seconds: u64,
    /// While waiting, a Job counts as ready only when it has finished.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_jobs: bool,
    /// Wait for readiness, and undo a rollout that fails.
    #[serde(skip_serializing_if = "is_default")]
    pub atomic: bool,
    /// Replace objects whole, in place of patching them.
    #[serde(skip_serializing_if = "is_default")]
    pub force: bool,
    /// Take over objects that exist and are not this bundle's.
    #[serde(skip_serializing_if = "is_default")]
    pub take_ownership: bool,
    /// How many revisions to keep. 0 means 2.
    #[serde(skip_serializing_if = "is_default")]
    pub max_history: u32,
    /// Accept a render with no objects, though the last revision had some.
    #[serde(skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// Whether drift is healed. `None` leaves it to the hub, and means yes to an agent.
    #[serde(skip_serializing_if = "is_default")]
    pub correct_drift: Option<bool>,
    /// Differences that are not drift.
    #[serde(skip_serializing_if = "is_default")]
    pub compare_patches: Vec<ComparePatch>,
    /// A status condition with all the pairs of one of these has no bearing on readiness.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_conditions: Vec<Labels>,
    /// A removal leaves the objects in place.
    #[serde(skip_serializing_if = "is_default")]
    pub keep_resources: bool,
    /// Pruning and removal delete CustomResourceDefinitions too.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_crd_resources: bool,
    /// Pruning and removal delete Namespaces too, and a removal deletes the release's own.
    #[serde(skip_serializing_if = "is_default")]
    pub delete_namespace: bool,
    /// Above 0, the chart's range of versions is resolved again this often.
    #[serde(default, skip_serializing_if = "is_default")]
    pub poll_seconds: u64,
}

/// Other deployments that must be in an accepted state. At least one must match.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Dependency {
    /// Matches by name.
    pub name: Option<BundleName>,
    /// Matches by [`Policy::labels`].
    pub selector: Option<Selector>,
    /// Empty means `Ready` alone.
    pub accepted_states: Vec<State>,
}

/// An entry of Fleet's `diff.comparePatches`. A field that was not given is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ComparePatch {
    /// Of the objects that it is for.
    pub api_version: String,
    /// Of the objects that it is for.
    pub kind: String,
    /// Of the objects that it is for.
    pub namespace: String,
    /// Of the objects that it is for.
    pub name: String,
    /// Paths that are not compared.
    pub json_pointers: Vec<String>,
    /// Applied to both sides before they are compared.
    pub operations: Vec<PatchOperation>,
}

/// A JSON Patch operation, or `ignore`, which excuses a missing object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PatchOperation {
    /// Usually `remove`.
    pub op: String,
    /// A JSON pointer.
    pub path: String,
    /// For `add`, `replace` and `test`.
    pub value: Option<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unknown_field_is_ignored() {
        let blob = Blob::pack(&json!({"content": {"releaseName": "shop", "later": 1}, "later": {}}));
        assert_eq!(Spec::unpack(&blob).unwrap().content.release_name, "shop");
    }

    #[test]
    fn an_unknown_required_feature_is_named_even_if_the_rest_is_unreadable() {
        let blob = Blob::pack(&json!({"requires": ["teleport"], "content": {"values": [{"beamed": 1}]}}));
        assert!(matches!(Spec::unpack(&blob), Err(SpecError::Unsupported(feature)) if feature == "teleport"));
    }
}
