//! `helm template`, made to give what `helm install` and `helm upgrade` would apply.
//!
//! With `--dry-run=server` a chart sees the real cluster. With `--output-dir` as well, Helm does not
//! go on to validate the result, which would fail for an object whose CRD is in the same chart.

use std::sync::LazyLock;

use atoll_bundle::yaml;
use atoll_protocol::Files;
use regex::bytes::Regex;
use serde_json::Value;
use tokio::process::Command;

use super::workshop::Workshop;
use super::{Job, Output, RenderError, Target, documents};
use crate::manifest::ChartInfo;

/// Helm renders the deepest template first, and no chart nests this deep.
const FIRST_TEMPLATE_DEPTH: usize = 64;
/// How Helm says that the API server did not answer.
const UNREACHABLE: [&str; 6] = [
    "cluster unreachable",
    "could not get server version",
    "could not get apiVersions",
    "dial tcp",
    "connection reset",
    "unexpected EOF",
];

/// Fails unless Helm 4 is on `PATH`.
pub(crate) async fn check_installed() -> Result<(), RenderError> {
    let workshop = Workshop::new()?;
    let mut helm = command(&workshop);
    helm.args(["version", "--template", "{{.Version}}"]);
    let version = String::from_utf8_lossy(&workshop.run("helm", helm).await?.stdout).into_owned();
    if version.starts_with("v4") { Ok(()) } else { Err(RenderError::HelmVersion(version)) }
}

pub(super) async fn template(job: Job<'_>, chart: &Files) -> Result<(Output, ChartInfo), RenderError> {
    let info = describe(chart)?;
    let workshop = Workshop::new()?;
    workshop.write("chart", prepared(chart, job.revision)).await?;
    let values = Value::Object(job.values.clone()).to_string();
    let job = match job.target {
        Target::Cluster { .. } if !may_ask_cluster(chart) => {
            Job { target: Target::Offline { kube_version: None }, ..job }
        }
        _ => job,
    };
    workshop.write("values", Files::from([("values.json".to_owned(), values.into())])).await?;

    let printed = match workshop.run("helm", invocation(job, &workshop)).await {
        Err(RenderError::Refused { said, .. }) => return Err(explain(said, job.target).await),
        other => other?,
    };
    let files = workshop.read("out").await?;
    let mut output = crate::blocking(move || collect(&files)).await?;
    let unknown_hooks = printed.stderr.lines().filter_map(|line| line.split_once("skipping unknown hook"));
    output.warnings.extend(unknown_hooks.map(|(_, name)| format!("Helm skips an unknown hook{name}")));
    Ok((output, info))
}

/// Whether a path below a chart's folder is in its `crds/`, or in that of a subchart.
pub(super) fn is_crd_file(path: &str) -> bool {
    match path.split_once('/') {
        Some(("charts", below)) => below.split_once('/').is_some_and(|(_, below)| is_crd_file(below)),
        Some((folder, _)) => folder == "crds",
        None => false,
    }
}

/// A chart that cannot tell one cluster from another is rendered without, which takes half the time.
/// With `tpl` or in an archive it could ask in ways that do not show.
fn may_ask_cluster(chart: &Files) -> bool {
    static ASKS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"lookup|Capabilities|kubeVersion|(?-u:[^.\w]tpl\b)").expect("it is valid")
    });
    chart.iter().any(|(path, bytes)| path.ends_with(".tgz") || ASKS.is_match(bytes))
}

fn describe(chart: &Files) -> Result<ChartInfo, RenderError> {
    let bytes = chart.get("Chart.yaml").ok_or_else(|| RenderError::file("Chart.yaml", "it is missing"))?;
    let metadata = yaml::document(bytes).map_err(|error| RenderError::file("Chart.yaml", error))?;
    let text = |key: &str| match &metadata[key] {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    Ok(ChartInfo { name: text("name"), version: text("version"), app_version: text("appVersion") })
}

/// The chart as Helm is to load it.
///
/// `helm template` has no flag for `.Release.Revision`. All templates share one `.Release`, so the first
/// can set it for the rest. `.helmignore` has no say over a packaged chart, and gets none here.
fn prepared(chart: &Files, revision: u64) -> Files {
    let mut files = chart.clone();
    files.remove(".helmignore");
    let first = format!("templates/{}revision.yaml", "r/".repeat(FIRST_TEMPLATE_DEPTH));
    files.insert(first, format!("{{{{- $_ := set .Release \"Revision\" {revision} -}}}}").into());
    files
}

/// Helm, without the machine's plugins, settings and caches.
fn command(workshop: &Workshop) -> Command {
    let mut helm = Command::new("helm");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_")) {
        helm.env_remove(name);
    }
    let homes = ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "KUBECACHEDIR"];
    helm.envs(homes.map(|name| (name, workshop.path("home"))));
    helm
}

fn invocation(job: Job<'_>, workshop: &Workshop) -> Command {
    let mut helm = command(workshop);
    helm.args([
        "template",
        "--include-crds",
        "--skip-tests",
        &format!("--namespace={}", job.content.namespace),
    ]);
    helm.arg("--values")
        .arg(workshop.path("values/values.json"))
        .arg("--output-dir")
        .arg(workshop.path("out"));
    let switches = [
        ("--is-upgrade", job.upgrade),
        ("--enable-dns", !job.content.disable_dns),
        ("--skip-schema-validation", job.content.skip_schema_validation),
    ];
    helm.args(switches.into_iter().filter_map(|(switch, on)| on.then_some(switch)));
    match job.target {
        Target::Offline { kube_version } => {
            helm.env("KUBECONFIG", workshop.path("home/kubeconfig"));
            helm.args(kube_version.map(|version| format!("--kube-version={version}")));
        }
        Target::Cluster { kubeconfig, user } => {
            helm.arg("--dry-run=server").envs(kubeconfig.map(|path| ("KUBECONFIG", path)));
            helm.args(user.map(|user| format!("--kube-as-user={user}")));
        }
    }
    helm.arg("--").arg(&job.content.release_name).arg(workshop.path("chart"));
    helm
}

/// Helm offers only prose, which becomes a variant here.
async fn explain(said: String, target: Target<'_>) -> RenderError {
    let on_cluster = matches!(target, Target::Cluster { .. });
    if let Err(wrong_version) = check_installed().await {
        wrong_version
    } else if on_cluster && UNREACHABLE.iter().any(|phrase| said.contains(phrase)) {
        RenderError::Unreachable
    } else if on_cluster && said.contains("error calling lookup") {
        RenderError::Lookup(said)
    } else {
        RenderError::Refused { tool: "helm", said }
    }
}

/// Reads Helm's output folder, whose paths start with the chart's name.
fn collect(files: &Files) -> Result<Output, RenderError> {
    let mut output = Output::default();
    for (path, bytes) in files {
        let is_crd = path.split_once('/').is_some_and(|(_, below)| is_crd_file(below));
        if is_crd { &mut output.crds } else { &mut output.objects }.extend(documents::objects(path, bytes)?);
    }
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_charts_own_crds_folder_counts() {
        for (path, expected) in [
            ("crds/a.yaml", true),
            ("charts/sub/crds/deep/a.yaml", true),
            ("charts/crds/crds/a.yaml", true),
            ("templates/crds/a.yaml", false),
            ("charts/crds/templates/a.yaml", false),
        ] {
            assert_eq!(is_crd_file(path), expected, "{path}");
        }
    }
}
