//! Decides between a chart, a kustomization and raw YAML.

use std::collections::BTreeSet;

use atoll_protocol::redact_url;
use atoll_protocol::spec::Chart;
use serde::{Deserialize, Serialize};

use crate::chart::{self, ChartError};
use crate::definition::Definition;
use crate::diagnostic::{Diagnostic, Report};
use crate::options::{Helm, Options};
use crate::path;
use crate::yaml::Node;

/// As much of a bundle's folders as the choice of a style depends on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Layout {
    /// The folders with a `Chart.yaml`.
    pub(crate) charts: BTreeSet<String>,
    /// The paths that some `helm.chart` names, which exist and are no chart of the bundle.
    pub(crate) hollow: BTreeSet<String>,
    /// The folders with a `kustomization.yaml`.
    pub(crate) kustomizations: BTreeSet<String>,
}

/// How some options render a bundle.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Style {
    pub(crate) chart: Option<Chart>,
    pub(crate) kustomize: Option<String>,
}

impl Style {
    pub(crate) fn is_raw(&self) -> bool {
        self.chart.is_none() && self.kustomize.is_none()
    }

    pub(crate) fn needs_files(&self) -> bool {
        !matches!(self, Self { chart: Some(Chart::Remote(_)), kustomize: None })
    }
}

impl Layout {
    /// A folder without the file that would make it a chart or a kustomization is no error in Fleet:
    /// the bundle falls through to the next style.
    pub(crate) fn style(&self, options: &Options) -> Result<Style, ChartError> {
        let folder = path::clean(options.kustomize_dir.as_deref().unwrap_or_default());
        Ok(Style { chart: self.chart(&options.helm)?, kustomize: self.kustomizations.get(&folder).cloned() })
    }

    fn chart(&self, helm: &Helm) -> Result<Option<Chart>, ChartError> {
        let written = helm.chart.as_deref().unwrap_or_default();
        let folder = path::clean(written);
        if helm.repo.is_none() {
            if self.charts.contains(&folder) {
                return Ok(Some(Chart::Local(folder)));
            } else if folder.is_empty() || self.hollow.contains(&folder) {
                return Ok(None);
            }
        }
        let remote = chart::remote(helm)?.ok_or_else(|| ChartError::NotFound(redact_url(written)))?;
        Ok(Some(Chart::Remote(remote)))
    }

    /// The styles of a definition's top block, and of each customization over it that deploys.
    ///
    /// Reports a chart reference that cannot work. The top block may leave its own to be completed by
    /// customizations, such as with a repository for each site: then it fails only the other clusters.
    pub(crate) fn variants<'a>(&self, definition: &'a Definition, report: &mut Report) -> Vec<Variant<'a>> {
        let completed = definition.customizations.iter().any(|entry| entry.options.helm.address().is_some());
        let deployed = definition.customizations().filter(|(entry, _)| !entry.do_not_deploy);
        let customized = deployed.map(|(entry, node)| (Some(&entry.options), node));
        let mut variants = Vec::new();
        for (over, node) in std::iter::once((None, &definition.node)).chain(customized) {
            let mut options = definition.options.clone();
            over.into_iter().for_each(|over| options.merge(over));
            let line =
                node.line_of(if node.get("helm.chart").is_some() { "helm.chart" } else { "helm.repo" });
            match self.style(&options) {
                Ok(style) => variants.push(Variant { options, style, node }),
                Err(_) if over.is_some_and(|over| over.helm.address().is_none()) => {}
                Err(why) if over.is_none() && completed => {
                    let message = format!("a cluster fails unless a customization gives it a chart: {why}");
                    report.push(Diagnostic::warning("invalid-chart", message).line(line));
                }
                Err(why) => report.push(Diagnostic::error("invalid-chart", why.to_string()).line(line)),
            }
        }
        variants
    }
}

/// One way in which a bundle can be rendered.
pub(crate) struct Variant<'a> {
    pub(crate) options: Options,
    pub(crate) style: Style,
    /// The block that was merged last.
    pub(crate) node: &'a Node,
}
