//! Turns a spec's content into objects, with the real `helm` and `kustomize`.
//!
//! The style follows from the content, as in Fleet: a chart, a kustomization, a chart and then a
//! kustomization, or else raw YAML with overlays. A render writes nothing to any cluster.

mod documents;
mod error;
mod helm;
mod kustomize;
mod overlay;
mod raw;
mod sops;
mod strategic;
mod workshop;

use std::path::Path;

use atoll_protocol::spec::Content;
use atoll_protocol::{BundleName, Digest, Files, limits};
use serde_json::{Map, Value};

pub(crate) use self::documents::objects as objects_in;
pub(crate) use self::error::RenderError;
pub(crate) use self::helm::check_installed;
pub(crate) use self::sops::decrypt;
use crate::manifest::{ChartInfo, Manifests, Object};

/// Everything that a render depends on.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) bundle: &'a BundleName,
    pub(crate) content: &'a Content,
    /// The bundle's own.
    pub(crate) files: &'a Files,
    /// The chart's, with its dependencies.
    pub(crate) chart: Option<&'a Files>,
    pub(crate) values: &'a Map<String, Value>,
    /// `.Release.Revision`.
    pub(crate) revision: u64,
    /// `.Release.IsUpgrade`.
    pub(crate) upgrade: bool,
    pub(crate) target: Target<'a>,
}

/// What a chart's `lookup` and `.Capabilities` see.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    /// Nothing, and Helm's built-in list of APIs.
    Offline { kube_version: Option<&'a str> },
    /// A real cluster, perhaps as another user.
    Cluster { kubeconfig: Option<&'a Path>, user: Option<&'a str> },
}

/// What one tool yields, before hooks are told from the rest.
#[derive(Default)]
struct Output {
    objects: Vec<Object>,
    crds: Vec<Object>,
    warnings: Vec<String>,
}

/// Renders. Dropping the future ends its child processes and deletes its files.
pub(crate) async fn render(job: Job<'_>) -> Result<Manifests, RenderError> {
    let rendered = tokio::time::timeout(limits::RENDER_TIME, by_style(job)).await;
    let (Output { mut objects, crds, warnings }, chart) = rendered.map_err(|_| RenderError::TooSlow)??;
    if job.content.force_namespace {
        objects.iter_mut().for_each(|object| object.set_namespace(Some(&job.content.namespace)));
    }
    let mut manifests = Manifests::sorted(objects, crds, chart);
    manifests.warnings.extend(warnings);
    Ok(manifests)
}

async fn by_style(job: Job<'_>) -> Result<(Output, ChartInfo), RenderError> {
    let (mut output, chart) = match job.chart {
        Some(chart) => helm::template(job, chart).await?,
        None if job.content.kustomize.is_some() => (Output::default(), made_up_chart(job)),
        None => (raw::render(job).await?, made_up_chart(job)),
    };
    if let Some(folder) = &job.content.kustomize {
        let from_chart = job.chart.map(|_| output.objects.as_slice());
        output.objects = kustomize::build(job.files, folder, from_chart).await?;
    }
    Ok((output, chart))
}

/// Every bundle is a Helm release, so one without a chart is given one.
fn made_up_chart(job: Job<'_>) -> ChartInfo {
    let version = format!("v0.0.0+git-{}", &Digest::of_document(&job.content.files).hex()[..12]);
    ChartInfo { name: job.bundle.to_string(), version, app_version: String::new() }
}

/// The CRDs in a chart's folders, whether or not their subcharts are enabled.
pub(crate) fn declared_crds(chart: &Files) -> Vec<Object> {
    let files = chart.iter().filter(|(path, _)| helm::is_crd_file(path));
    files.filter_map(|(path, bytes)| documents::objects(path, bytes).ok()).flatten().collect()
}
