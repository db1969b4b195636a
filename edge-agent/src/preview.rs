//! Rendering away from any cluster, by the same code as an agent's.

use atoll_protocol::spec::ValuesLayer;
use atoll_protocol::{Blob, BundleName, Files, Spec};
use serde_json::Value;

use crate::fetch::{FetchError, FetchedChart, Fetcher};
use crate::manifest::{Manifests, Object};
use crate::render::{self, Job, RenderError, Target};
use crate::resolve::values;

/// Fetches and renders specs on this machine.
pub struct Previewer {
    fetcher: Fetcher,
    kube_version: Option<String>,
}

/// The objects of a spec as they are rendered, before Atoll marks them.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Preview {
    /// In the order in which they are applied.
    pub objects: Vec<Value>,
    /// In the order in which they run, without tests.
    pub hooks: Vec<Value>,
    /// From the chart's `crds/`.
    pub crds: Vec<Value>,
    /// What was left out, and where a cluster's render may differ.
    pub warnings: Vec<String>,
}

/// Why there is no preview.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct PreviewError(Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Render(#[from] RenderError),
}

impl PreviewError {
    /// Whether the chart could not be fetched from here, which says nothing of a cluster's chances.
    pub fn is_fetch(&self) -> bool {
        matches!(self.0, Cause::Fetch(_))
    }
}

impl Previewer {
    /// `kube_version` is what charts see. Without it they see Helm's default.
    pub fn new(kube_version: Option<String>) -> Self {
        Self { fetcher: Fetcher::standalone(), kube_version }
    }

    /// Renders a first install. `pin` is the version that a chart's range stands for.
    pub async fn preview(
        &self,
        bundle: &BundleName,
        spec: &Spec,
        files: &Files,
        pin: Option<&str>,
    ) -> Result<Preview, PreviewError> {
        let chart = self.fetch(spec, files, pin).await?;
        self.render(bundle, spec, files, chart.as_ref()).await.map_err(PreviewError)
    }

    /// The same, and the chart as a package carries it.
    pub async fn pack(
        &self,
        bundle: &BundleName,
        spec: &Spec,
        files: &Files,
        pin: Option<&str>,
    ) -> (Option<Blob>, Result<Preview, PreviewError>) {
        match self.fetch(spec, files, pin).await {
            Ok(chart) => (
                chart.as_ref().map(Blob::pack),
                self.render(bundle, spec, files, chart.as_ref()).await.map_err(PreviewError),
            ),
            Err(error) => (None, Err(error)),
        }
    }

    async fn fetch(
        &self,
        spec: &Spec,
        files: &Files,
        pin: Option<&str>,
    ) -> Result<Option<FetchedChart>, PreviewError> {
        self.fetcher.chart(&spec.content, files, pin).await.map_err(|error| PreviewError(error.into()))
    }

    async fn render(
        &self,
        bundle: &BundleName,
        spec: &Spec,
        files: &Files,
        chart: Option<&FetchedChart>,
    ) -> Result<Preview, Cause> {
        let content = &spec.content;
        let (mut merged, mut warnings) = (serde_json::Map::new(), Vec::new());
        for layer in &content.values {
            match (layer, values::source(layer)) {
                (ValuesLayer::Inline(values), _) => atoll_bundle::merge_values(&mut merged, values.clone()),
                (_, Some((id, key))) => {
                    match values::sent_along(content, &id).map(|it| values::read(&id, it, key)) {
                        Some(Ok(values)) => atoll_bundle::merge_values(&mut merged, values),
                        _ => warnings
                            .push(format!("the values in {id} are left out: they are read on the cluster")),
                    }
                }
                (_, None) => {}
            }
        }
        let target = Target::Offline { kube_version: self.kube_version.as_deref() };
        let chart = chart.map(|chart| &chart.files);
        let job = Job { bundle, content, files, chart, values: &merged, revision: 1, upgrade: false, target };
        let encrypted = files
            .iter()
            .filter(|(path, bytes)| atoll_bundle::sops::format(path, bytes).is_some())
            .map(|(path, _)| path);
        let encrypted = encrypted.chain(content.encrypted_values.keys());
        warnings.extend(
            encrypted.map(|path| format!("{path} is shown as it is: it is decrypted on the cluster")),
        );
        let mut manifests = render::render(job).await?;
        manifests.warnings.splice(..0, warnings);
        Ok(manifests.into())
    }
}

impl From<Manifests> for Preview {
    fn from(Manifests { objects, hooks, crds, warnings, .. }: Manifests) -> Self {
        Self {
            objects: objects.into_iter().map(Object::into_value).collect(),
            hooks: hooks.into_iter().map(|hook| hook.object.into_value()).collect(),
            crds: crds.into_iter().map(Object::into_value).collect(),
            warnings,
        }
    }
}
