//! Traces what one cluster gets back to the places that asked for it.

use atoll_protocol::spec::ValuesLayer;
use atoll_protocol::{Cluster, causes};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::select::Selection;
use super::{Release, spec};
use crate::definition::Customization;
use crate::options::Options;
use crate::{ClusterGroup, chart};

/// Why a cluster gets what it gets of a release. It holds Helm values, which may be secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Explanation {
    /// The target that selected the cluster, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selected_by: Option<String>,
    /// Or why none did, and then the rest is empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_selected: Option<String>,
    /// A customization that applies says `doNotDeploy`, and so there are no options or values.
    pub skipped: bool,
    /// All of the bundle's, in order.
    pub customizations: Vec<CustomizationVerdict>,
    /// The options that differ from their defaults.
    pub options: Vec<Setting>,
    /// The Helm values, expanded.
    pub values: Vec<Setting>,
    /// What the agent reads on the cluster and lays over `values`, in order.
    pub values_from: Vec<String>,
    /// Why the cluster's spec cannot be built. Values are then shown as written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// What became of one customization.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CustomizationVerdict {
    /// As written, or `target000` and so on by position.
    pub name: String,
    /// Which clusters it is for, in words.
    pub matcher: String,
    /// Whether it counts.
    pub verdict: Verdict,
}

/// Whether a customization counts for a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    /// It does.
    Applied,
    /// It matches, and an earlier one was taken in its place.
    Shadowed,
    /// It is for other clusters.
    NoMatch,
}

/// One option or value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// Its keys, joined by dots.
    pub path: String,
    /// What the cluster gets.
    pub value: Value,
    /// The place that set it.
    pub origin: String,
    /// What stood there, if that had to be expanded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Earlier places that set it too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<String>,
}

/// Settings from one place.
struct Layer {
    origin: String,
    settings: Value,
}

impl Release {
    /// Says what [`Release::spec_for`] does for this cluster, and why.
    pub fn explain(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> Explanation {
        let selected_by = match self.describe_selection(cluster, groups) {
            Ok(target) => Some(target),
            Err(why) => return Explanation { not_selected: Some(why), ..Explanation::default() },
        };
        let applied = self.applied(cluster, groups);
        let verdicts = self.customizations.iter().map(|entry| {
            let verdict = if applied.iter().any(|taken| std::ptr::eq(*taken, entry)) {
                Verdict::Applied
            } else if entry.matcher.matches(cluster, groups) {
                Verdict::Shadowed
            } else {
                Verdict::NoMatch
            };
            CustomizationVerdict { name: entry.name.clone(), matcher: entry.matcher.to_string(), verdict }
        });
        let skipped = applied.iter().any(|entry| entry.do_not_deploy);
        let mut explanation = Explanation {
            selected_by,
            skipped,
            customizations: verdicts.collect(),
            ..Explanation::default()
        };
        if !skipped {
            self.trace(&applied, cluster, &mut explanation);
        }
        explanation
    }

    fn describe_selection(&self, cluster: &Cluster, groups: &[ClusterGroup]) -> Result<String, String> {
        let source = &self.source;
        match self.selection(cluster, groups) {
            Selection::BySource(target) => Ok(format!("a target of the source {source}: {target}")),
            Selection::ByOverride(target) => Ok(format!("the bundle's overrideTargets: {target}")),
            Selection::ByCustomization(entry) => {
                Ok(format!("the bundle's target {} ({})", entry.name, entry.matcher))
            }
            Selection::OtherWorkspace => Err(format!(
                "the cluster is in the workspace {}, and the bundle in {}",
                cluster.workspace, self.workspace
            )),
            Selection::OutsideSource => {
                let targets: Vec<_> = self.targets.iter().flatten().map(ToString::to_string).collect();
                let targets = if targets.is_empty() {
                    crate::Target::default_group().to_string()
                } else {
                    targets.join("; ")
                };
                Err(format!("the source {source} is only for: {targets}"))
            }
            Selection::OutsideBundle => Err("none of the bundle's own targets matches".into()),
        }
    }

    fn trace(&self, applied: &[&Customization], cluster: &Cluster, explanation: &mut Explanation) {
        let customized =
            applied.iter().map(|entry| (format!("customization {}", entry.name), &entry.options));
        let blocks: Vec<_> =
            std::iter::once(("bundle".to_owned(), &self.options)).chain(customized).collect();
        let merged = self.merged(applied);

        let layers: Vec<_> = blocks
            .iter()
            .map(|(origin, options)| Layer { origin: origin.clone(), settings: shown(options).into() })
            .collect();
        explanation.options =
            leaves(&shown(&merged)).into_iter().map(|(keys, value)| option(&keys, value, &layers)).collect();

        let expanded = spec::expand(&merged.helm, cluster);
        explanation.error = expanded.as_ref().err().map(|error| causes(error));
        explanation.error =
            explanation.error.take().or(self.layout.style(&merged).err().map(|error| error.to_string()));
        let values = expanded.unwrap_or_else(|_| merged.helm.all_values());
        let layers = value_layers(&blocks, !merged.helm.disable_pre_process);
        explanation.values =
            leaves(&values).into_iter().map(|(keys, leaf)| value(&keys, leaf, &layers)).collect();

        let place = |layer| match layer {
            ValuesLayer::ConfigMap(key) => Some(("ConfigMap", key)),
            ValuesLayer::Secret(key) => Some(("Secret", key)),
            ValuesLayer::Inline(_) => None,
        };
        let places = spec::values_from(&merged).filter_map(place);
        explanation.values_from =
            places.map(|(kind, at)| format!("{kind} {}/{}, key {}", at.namespace, at.name, at.key)).collect();
    }
}

/// The options that are set, values aside, under their names in YAML.
fn shown(options: &Options) -> Map<String, Value> {
    let mut options = options.clone();
    for address in [&mut options.helm.repo, &mut options.helm.chart].into_iter().flatten() {
        *address = chart::without_secrets(address);
    }
    let (all, defaults) = (json!(options), json!(Options::default()));
    let differing = |all: &Value, defaults: &Value| -> Map<String, Value> {
        let fields = all.as_object().into_iter().flatten();
        fields
            .filter(|(name, value)| defaults[name] != **value)
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    };
    let mut helm = differing(&all["helm"], &defaults["helm"]);
    helm.retain(|name, _| {
        !["values", "valuesFiles", "valuesFrom", "templateValues"].contains(&name.as_str())
    });
    let mut shown = differing(&all, &defaults);
    shown.remove("helm");
    shown.extend(helm.into_iter().map(|(name, value)| (format!("helm.{name}"), value)));
    shown
}

/// From the lowest precedence to the highest.
fn value_layers(blocks: &[(String, &Options)], templates_count: bool) -> Vec<Layer> {
    let mut layers = Vec::new();
    for (block, Options { helm, .. }) in blocks {
        layers.push(Layer { origin: format!("{block} (values)"), settings: json!(helm.values) });
        let files = helm.values_files.iter();
        layers.extend(
            files.map(|file| Layer {
                origin: format!("{block} ({})", file.path),
                settings: json!(file.values),
            }),
        );
    }
    for (block, Options { helm, .. }) in blocks.iter().filter(|_| templates_count) {
        layers.push(Layer {
            origin: format!("{block} (templateValues)"),
            settings: json!(helm.template_values),
        });
    }
    layers
}

/// Everything in a map that is not itself a map with entries, by its keys.
fn leaves(map: &Map<String, Value>) -> Vec<(Vec<&str>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in map {
        match value.as_object().filter(|inner| !inner.is_empty()) {
            Some(inner) => found.extend(
                leaves(inner).into_iter().map(|(keys, leaf)| ([&[key.as_str()], &keys[..]].concat(), leaf)),
            ),
            None => found.push((vec![key.as_str()], value)),
        }
    }
    found
}

impl Layer {
    /// What it has at a path, or the template there that could have expanded into it.
    fn find(&self, keys: &[&str]) -> Option<&Value> {
        keys.iter().try_fold(&self.settings, |value, key| match value {
            Value::String(text) if text.contains("${") || self.origin.ends_with("(templateValues)") => {
                Some(value)
            }
            _ => value.get(key),
        })
    }
}

fn value(keys: &[&str], value: &Value, layers: &[Layer]) -> Setting {
    let mut setters: Vec<_> =
        layers.iter().filter_map(|layer| Some((layer.origin.clone(), layer.find(keys)?))).collect();
    let (origin, written) = setters.pop().unwrap_or(("a template in a key".to_owned(), value));
    let template =
        (written != value).then(|| written.as_str().map_or_else(|| written.to_string(), str::to_owned));
    let overrides = setters.into_iter().map(|(origin, _)| origin).collect();
    Setting { path: keys.join("."), value: value.clone(), origin, template, overrides }
}

/// The last place that has the final value set it; a list that none has whole was put together.
fn option(keys: &[&str], value: &Value, layers: &[Layer]) -> Setting {
    let setters: Vec<_> =
        layers.iter().filter_map(|layer| Some((layer.origin.clone(), layer.find(keys)?))).collect();
    let origins =
        |setters: &[(String, &Value)]| setters.iter().map(|(origin, _)| origin.clone()).collect::<Vec<_>>();
    let (origin, overrides) = match setters.iter().rposition(|(_, written)| *written == value) {
        Some(last) => (setters[last].0.clone(), origins(&setters[..last])),
        None => (origins(&setters).join(" and "), Vec::new()),
    };
    Setting { path: keys.join("."), value: value.clone(), origin, template: None, overrides }
}
