//! The `spec` of each of Fleet's kinds.

use std::time::Duration;

use atoll_protocol::spec::HelmSecret;
use atoll_protocol::{Cluster, Selector, Workspace};
use serde::{Deserialize, Serialize};

use super::{Metadata, Resource, data};
use crate::definition::Definition;
use crate::read::{Cursor, Fields, Read};
use crate::release::Layout;
use crate::{BundlePath, ClusterGroup, Release, Source, Target, lint};

/// On a GitRepo, `"true"` lets its bundles' `overrideTargets` reach past its `targets`.
pub(crate) const ALLOW_OVERRIDE_TARGETS: &str = "atoll/allow-override-targets";

/// A Git repository for the hub to follow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitRepo {
    /// How its checkout is scanned.
    pub source: Source,
    /// What `git clone` takes.
    pub repo: String,
    /// The branch to follow.
    pub branch: Option<String>,
    /// A commit or a tag to stay on.
    pub revision: Option<String>,
    /// How often to look for a new commit. `None` means the hub's default.
    pub polling_interval: Option<Duration>,
    /// Only webhooks announce commits.
    pub disable_polling: bool,
    /// The Secret that webhooks are checked against.
    pub webhook_secret: Option<String>,
    /// The Secret with credentials for Git.
    pub client_secret_name: Option<String>,
    /// Certificates to trust, in PEM.
    pub ca_bundle: Option<String>,
    /// Do not verify the certificate of the repository's host.
    pub insecure_skip_tls_verify: bool,
}

/// The times at which some clusters accept changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// Unique in a workspace.
    pub name: String,
    /// Where its clusters are.
    pub workspace: Workspace,
    /// When a window opens: a Quartz cron expression, seconds first. It is not checked here.
    pub schedule: String,
    /// How long a window stays open.
    pub duration: Duration,
    /// An IANA time zone.
    pub location: Option<String>,
    /// Its clusters. None means no clusters.
    pub targets: Vec<Target>,
}

pub(super) fn git_repo(metadata: Metadata, spec: &mut Fields<'_>) -> Option<Resource> {
    spec.accept(&["ociRegistrySecret", "imageScanInterval", "imageScanCommit"]);
    let source = source(metadata, spec);
    let pem = |text: &str| {
        data::decode(text).and_then(|pem| String::from_utf8(pem).ok()).ok_or("it must be PEM text, in base64")
    };
    let repo = GitRepo {
        branch: spec.text("branch"),
        revision: spec.text("revision"),
        polling_interval: interval(spec),
        disable_polling: spec.get("disablePolling"),
        webhook_secret: spec.text("webhookSecret"),
        client_secret_name: spec.text("clientSecretName"),
        ca_bundle: spec.cursor("caBundle").and_then(|at| at.parse(pem)).filter(|pem| !pem.is_empty()),
        insecure_skip_tls_verify: spec.get("insecureSkipTLSVerify"),
        repo: spec.required("repo")?,
        source,
    };
    lint::check_source(&repo.source, spec.at.node, spec.at.report);
    Some(Resource::GitRepo(Box::new(repo)))
}

fn source(metadata: Metadata, spec: &mut Fields<'_>) -> Source {
    let regex = |text: &str| {
        regex::Regex::new(text).map(|_| text.to_owned()).map_err(|_| "it is not a regular expression")
    };
    Source {
        allow_override_targets: metadata
            .annotations
            .get(ALLOW_OVERRIDE_TARGETS)
            .is_some_and(|value| value == "true"),
        name: metadata.name,
        workspace: metadata.workspace,
        labels: metadata.labels,
        paths: spec.get("paths"),
        bundles: spec.get("bundles"),
        targets: spec.get("targets"),
        target_namespace: spec.text("targetNamespace"),
        service_account: spec.text("serviceAccount"),
        paused: spec.get("paused"),
        keep_resources: spec.get("keepResources"),
        delete_namespace: spec.get("deleteNamespace"),
        correct_drift: spec.optional("correctDrift"),
        force_sync_generation: spec.get("forceSyncGeneration"),
        helm_secret_name: spec.text("helmSecretName"),
        helm_secret_name_for_paths: spec.text("helmSecretNameForPaths"),
        helm_repo_url_regex: spec
            .cursor("helmRepoURLRegex")
            .and_then(|at| at.parse(regex))
            .filter(|text| !text.is_empty()),
    }
}

fn interval(spec: &mut Fields<'_>) -> Option<Duration> {
    spec.optional("pollingInterval").filter(|interval: &Duration| !interval.is_zero())
}

impl Read for BundlePath {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| Self { base: fields.get("base"), options: fields.text("options") })
    }
}

pub(super) fn helm_op(metadata: Metadata, spec: &mut Fields<'_>) -> Option<Resource> {
    let definition = Definition::of_helm_op(spec);
    let name = metadata.name.as_str().parse().ok()?;
    let source = Source { allow_override_targets: true, ..Source::new(metadata.name, metadata.workspace) };
    let mut release = Release::new(name, &source, &definition);
    release.labels.insert("fleet.cattle.io/fleet-helm-name".into(), source.name.to_string());
    release.insecure_skip_tls_verify = spec.get("insecureSkipTLSVerify");
    release.poll_interval = interval(spec);
    if let Some(name) = spec.text("helmSecretName") {
        release.trust(&HelmSecret { name, path: None }, |_| true);
    }

    let report = &mut *spec.at.report;
    if !report.has_errors() {
        lint::check_helm_op(&definition, report);
        let variants = Layout::default().variants(&definition, report);
        // The top block is never used alone where the targets select.
        let mut used = variants.iter().filter(|variant| {
            definition.customizations.is_empty() || !std::ptr::eq(variant.node, &definition.node)
        });
        if let Some(variant) = used.find(|variant| variant.style.chart.is_none()) {
            report.error(
                "invalid-chart",
                variant.node.line_of("helm"),
                "a HelmOp needs a chart",
                "set `helm.chart`, `helm.repo` or both",
            );
        }
    }
    Some(Resource::HelmOp(Box::new(release)))
}

pub(super) fn cluster(metadata: Metadata, spec: &mut Fields<'_>) -> Option<Resource> {
    // These register and configure Fleet's own agent.
    spec.accept(&[
        "clientID",
        "kubeConfigSecret",
        "kubeConfigSecretNamespace",
        "agentNamespace",
        "agentEnvVars",
        "agentTolerations",
        "agentAffinity",
        "agentResources",
        "agentPullSecrets",
        "agentSchedulingCustomization",
        "hostNetwork",
        "privateRepoURL",
        "redeployAgentGeneration",
    ]);
    let cluster = Cluster {
        name: metadata.name.as_str().parse().ok()?,
        workspace: metadata.workspace,
        labels: metadata.labels,
        annotations: metadata.annotations,
        template_values: spec.get("templateValues"),
    };
    Some(Resource::Cluster { cluster, paused: spec.get("paused") })
}

pub(super) fn cluster_group(metadata: Metadata, spec: &mut Fields<'_>) -> Option<Resource> {
    let Metadata { name, workspace, labels, .. } = metadata;
    let selector: Option<Selector> = spec.optional("selector");
    Some(Resource::ClusterGroup(ClusterGroup { name: name.to_string(), workspace, labels, selector }))
}

pub(super) fn schedule(metadata: Metadata, spec: &mut Fields<'_>) -> Option<Resource> {
    let (schedule, duration) = (spec.required("schedule"), spec.required("duration"));
    Some(Resource::Schedule(Schedule {
        name: metadata.name.to_string(),
        workspace: metadata.workspace,
        location: spec.text("location"),
        targets: spec.within("targets", |targets| targets.get("clusters")),
        schedule: schedule?,
        duration: duration?,
    }))
}
