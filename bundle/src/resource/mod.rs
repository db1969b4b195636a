//! Fleet's own Kubernetes objects, as people write them and as `kubectl get -o yaml` prints them.
//!
//! An object's namespace is its workspace.

pub(crate) mod data;
mod kinds;

use std::fmt;

use atoll_protocol::{Cluster, Labels, Selector, SourceName, Workspace};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use kinds::ALLOW_OVERRIDE_TARGETS;
pub use kinds::{GitRepo, Schedule};

use crate::diagnostic::{Diagnostic, Report, Severity};
use crate::read::{Cursor, Fields, spelling};
use crate::yaml::{self, Node};
use crate::{ClusterGroup, DataKind, DataObject, Release};

const FLEET_GROUP: &str = "fleet.cattle.io";
const KINDS: [&str; 7] = ["GitRepo", "HelmOp", "Cluster", "ClusterGroup", "Schedule", "Secret", "ConfigMap"];

/// What an object means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Resource {
    /// A source in Git.
    GitRepo(Box<GitRepo>),
    /// A source that is one bundle, of a remote chart.
    HelmOp(Box<Release>),
    /// A cluster's labels, annotations and values.
    Cluster {
        /// What targeting and templates see.
        cluster: Cluster,
        /// Changes to it are held back.
        paused: bool,
    },
    /// A named set of clusters.
    ClusterGroup(ClusterGroup),
    /// Windows for changes.
    Schedule(Schedule),
    /// A Secret or a ConfigMap.
    Data(DataObject),
}

/// One object. Its `Debug` form shows no Secret's values.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// What it means.
    pub resource: Resource,
    /// As written, with its namespace filled in and without what an API server adds.
    pub manifest: Value,
}

/// The objects of one file.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    /// In the order written.
    pub objects: Vec<Object>,
    /// By line.
    pub warnings: Vec<Diagnostic>,
}

/// Reads every object of a YAML or JSON file, or gives the first error. Lists are flattened, and an
/// object without a namespace is in `default`. No diagnostic names the file.
///
/// A key that looks like a slip is an error, as it is to kubectl: without its `targets`, a GitRepo is uninstalled.
pub fn parse(bytes: &[u8], default: &Workspace) -> Result<Parsed, Diagnostic> {
    let mut report = Report::default();
    let mut objects = Vec::new();
    for document in yaml::nodes(bytes)? {
        let document = document?;
        check_is_one(&document)?;
        let is_list = document.get("kind").and_then(Node::as_str).is_some_and(|kind| kind.ends_with("List"));
        let items = if is_list { document.list("items") } else { std::slice::from_ref(&document) };
        objects.extend(
            items.iter().filter_map(|item| Object::read(Cursor::new(item, &mut report).strict(), default)),
        );
    }
    let (objects, warnings) = report.conclude(Some(objects));
    Ok(Parsed { objects: objects?, warnings })
}

/// Two objects with no `---` between them read as the second alone.
fn check_is_one(document: &Node) -> Result<(), Diagnostic> {
    let mut kinds =
        document.entries().iter().filter(|entry| !entry.merged && entry.key.eq_ignore_ascii_case("kind"));
    kinds.nth(1).map_or(Ok(()), |second| {
        let error = Diagnostic::error("duplicate-key", "a second `kind` stands in one document");
        Err(error.line(second.line).help("put a line `---` between two objects"))
    })
}

impl Object {
    /// Reads one object, such as another's [`Object::manifest`].
    pub fn from_manifest(manifest: &Value, default: &Workspace) -> Result<Self, Diagnostic> {
        let mut report = Report::default();
        let object = Self::read(Cursor::new(&manifest.into(), &mut report), default);
        report.conclude(object).0
    }

    /// Its kind, as Kubernetes spells it.
    pub fn kind(&self) -> &'static str {
        match &self.resource {
            Resource::GitRepo(_) => "GitRepo",
            Resource::HelmOp(_) => "HelmOp",
            Resource::Cluster { .. } => "Cluster",
            Resource::ClusterGroup(_) => "ClusterGroup",
            Resource::Schedule(_) => "Schedule",
            Resource::Data(object) => object.kind.as_str(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.identity().1
    }

    /// Its namespace.
    pub fn workspace(&self) -> &Workspace {
        self.identity().0
    }

    /// The manifest, without a Secret's values or a password in a repository's address.
    pub fn redacted(&self) -> Value {
        let mut manifest = self.manifest.clone();
        match &self.resource {
            Resource::Data(secret) if secret.kind == DataKind::Secret => {
                let keys: Map<_, _> =
                    secret.data.keys().map(|key| (key.clone(), data::HIDDEN.into())).collect();
                manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": manifest["metadata"], "data": keys});
                manifest["type"] = secret.secret_type.as_deref().unwrap_or("Opaque").into();
            }
            Resource::GitRepo(_) | Resource::HelmOp(_) => redact_addresses(&mut manifest),
            _ => {}
        }
        manifest
    }

    fn identity(&self) -> (&Workspace, &str) {
        match &self.resource {
            Resource::GitRepo(repo) => (&repo.source.workspace, repo.source.name.as_str()),
            Resource::HelmOp(release) => (&release.workspace, release.name.as_str()),
            Resource::Cluster { cluster, .. } => (&cluster.workspace, cluster.name.as_str()),
            Resource::ClusterGroup(group) => (&group.workspace, &group.name),
            Resource::Schedule(schedule) => (&schedule.workspace, &schedule.name),
            Resource::Data(object) => (&object.workspace, &object.name),
        }
    }

    fn read(at: Cursor<'_>, default: &Workspace) -> Option<Self> {
        let node = at.node;
        let object = at.fields(|fields| {
            fields.accept(&["status"]);
            let kind = kind(fields)?;
            let metadata = Metadata::read(fields, default)?;
            let manifest = manifest(node, &metadata);
            let read_spec = match kind {
                "Secret" => {
                    return Some((
                        Resource::Data(DataObject::read(DataKind::Secret, metadata, fields)),
                        manifest,
                    ));
                }
                "ConfigMap" => {
                    return Some((
                        Resource::Data(DataObject::read(DataKind::ConfigMap, metadata, fields)),
                        manifest,
                    ));
                }
                "GitRepo" => kinds::git_repo,
                "HelmOp" => kinds::helm_op,
                "Cluster" => kinds::cluster,
                "ClusterGroup" => kinds::cluster_group,
                _ => kinds::schedule,
            };
            let known = fields.at.report.findings.len();
            let resource = fields.within_even_if_absent("spec", |spec| read_spec(metadata, spec));
            // kubectl refuses such a selector, so nobody relies on it, and it would reach every cluster.
            for finding in fields.at.report.findings[known..]
                .iter_mut()
                .filter(|finding| finding.code == "matches-everything")
            {
                finding.severity = Severity::Error;
            }
            Some((resource??, manifest))
        });
        object?.map(|(resource, manifest)| Self { resource, manifest })
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.redacted().fmt(f)
    }
}

fn kind(fields: &mut Fields<'_>) -> Option<&'static str> {
    let (api_version, written) = (fields.required::<String>("apiVersion"), fields.required::<String>("kind"));
    let (api_version, written) = api_version.zip(written)?;
    let kind = KINDS.into_iter().find(|kind| *kind == written);
    let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
    let (field, message, help) = match kind {
        Some("Secret" | "ConfigMap") if group.is_empty() => return kind,
        Some(_) if group == FLEET_GROUP => return kind,
        Some(_) => (
            "apiVersion",
            format!("a {written} of {api_version} is not Fleet's"),
            format!("Fleet's kinds are in {FLEET_GROUP}/v1alpha1"),
        ),
        None => {
            let guess =
                spelling::nearest(&written, KINDS.into_iter()).map(|kind| format!("did you mean {kind}?"));
            let help = guess.unwrap_or_else(|| format!("a hub takes {}", KINDS.join(", ")));
            ("kind", format!("the kind {written} is not supported"), help)
        }
    };
    fields.at.report.error("unknown-kind", fields.at.node.line_of(field), message, help);
    None
}

struct Metadata {
    /// The names of all kinds follow one rule.
    name: SourceName,
    workspace: Workspace,
    labels: Labels,
    annotations: Labels,
}

impl Metadata {
    fn read(object: &mut Fields<'_>, default: &Workspace) -> Option<Self> {
        object.within_even_if_absent("metadata", |fields| {
            fields.accept(&[
                "uid",
                "resourceVersion",
                "generation",
                "generateName",
                "creationTimestamp",
                "deletionTimestamp",
                "deletionGracePeriodSeconds",
                "managedFields",
                "ownerReferences",
                "finalizers",
                "selfLink",
            ]);
            let workspace = fields.optional("namespace").unwrap_or_else(|| default.clone());
            let (labels, mut annotations): (Labels, Labels) =
                (fields.get("labels"), fields.get("annotations"));
            // It repeats the whole object, a Secret's values included.
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
            if let Some(why) =
                labels.iter().find_map(|(key, value)| Selector::validate_label(key, value).err())
            {
                fields.cursor("labels")?.invalid::<()>(why);
            }
            Some(Self { name: fields.required("name")?, workspace, labels, annotations })
        })?
    }
}

fn manifest(node: &Node, metadata: &Metadata) -> Value {
    let kept = ["apiVersion", "kind", "spec", "type", "data", "stringData", "binaryData"];
    let mut manifest: Value =
        kept.into_iter().filter_map(|field| Some((field, node.get(field)?.clone().into_value()))).collect();
    manifest["metadata"] = json!({"name": metadata.name, "namespace": metadata.workspace});
    for (field, marks) in [("labels", &metadata.labels), ("annotations", &metadata.annotations)] {
        if !marks.is_empty() {
            manifest["metadata"][field] = json!(marks);
        }
    }
    manifest
}

fn redact_addresses(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(redact_addresses),
        Value::Object(fields) => {
            for (name, value) in fields {
                let is_address = name.eq_ignore_ascii_case("repo") || name.eq_ignore_ascii_case("chart");
                match value {
                    Value::String(address) if is_address => *address = crate::chart::without_secrets(address),
                    _ => redact_addresses(value),
                }
            }
        }
        _ => {}
    }
}
