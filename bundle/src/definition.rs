//! A bundle as its author wrote it: a `fleet.yaml`, or the `spec` of a HelmOp.

use atoll_protocol::spec::Dependency;
use atoll_protocol::{BundleName, Labels};
use serde::{Deserialize, Serialize};

use crate::diagnostic::Report;
use crate::options::Options;
use crate::read::{Cursor, Fields, Read};
use crate::yaml::Node;
use crate::{Matcher, RolloutStrategy, Target};

#[derive(Clone, Debug, Default)]
pub(crate) struct Definition {
    pub(crate) name: Option<BundleName>,
    pub(crate) labels: Labels,
    pub(crate) paused: bool,
    pub(crate) depends_on: Vec<Dependency>,
    pub(crate) rollout: RolloutStrategy,
    pub(crate) override_targets: Option<Vec<Target>>,
    pub(crate) mode: Mode,
    pub(crate) options: Options,
    pub(crate) customizations: Vec<Customization>,
    /// What all this was read from, for the lines of later findings.
    pub(crate) node: Node,
}

/// Options for some of a bundle's clusters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Customization {
    pub(crate) name: String,
    pub(crate) matcher: Matcher,
    pub(crate) do_not_deploy: bool,
    pub(crate) options: Options,
}

/// Which of the customizations that match a cluster apply to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Mode {
    #[default]
    FirstMatch,
    AllMatches,
}

impl Definition {
    /// Reads a `fleet.yaml`. If that reports an error, only the name can be relied on.
    pub(crate) fn of_file(node: Node, report: &mut Report) -> Self {
        let read = Cursor::new(&node, report).fields(|fields| {
            fields.accept(&["annotations", "imageScans"]);
            let named = fields.cursor("name").filter(|at| at.node.as_str() != Some(""));
            Self {
                name: named.and_then(BundleName::read),
                override_targets: fields.optional("overrideTargets"),
                mode: fields.get("targetCustomizationMode"),
                ..Self::read(fields, &["targets", "targetCustomizations"])
            }
        });
        Self { node, ..read.unwrap_or_default() }
    }

    /// Reads the `spec` of a HelmOp, whose one list of targets both selects and customizes.
    pub(crate) fn of_helm_op(fields: &mut Fields<'_>) -> Self {
        Self {
            override_targets: Some(Vec::new()),
            node: fields.at.node.clone(),
            ..Self::read(fields, &["targets"])
        }
    }

    fn read(fields: &mut Fields<'_>, lists: &[&'static str]) -> Self {
        let options = Options::read(fields, false);
        let mut customizations: Vec<Customization> =
            lists.iter().flat_map(|list| fields.get::<Vec<_>>(list)).collect();
        for (index, customization) in customizations.iter_mut().enumerate() {
            if customization.name.is_empty() {
                customization.name = format!("target{index:03}");
            }
        }
        let depends_on: Vec<Dependency> = fields.get("dependsOn");
        Self {
            labels: fields.get("labels"),
            paused: fields.get("paused"),
            depends_on: depends_on
                .into_iter()
                .filter(|entry| entry.name.is_some() || entry.selector.is_some())
                .collect(),
            rollout: fields.get("rolloutStrategy"),
            options,
            customizations,
            ..Self::default()
        }
    }

    /// Each customization with the node that it was read from.
    pub(crate) fn customizations(&self) -> impl Iterator<Item = (&Customization, &Node)> {
        self.customizations.iter().zip(customization_nodes(&self.node))
    }

    /// The top block of options and then each customization's, with the nodes that they were read from.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (&Options, &Node)> {
        let customized = self.customizations().map(|(customization, node)| (&customization.options, node));
        std::iter::once((&self.options, &self.node)).chain(customized)
    }

    pub(crate) fn blocks_mut(&mut self) -> impl Iterator<Item = (&mut Options, &Node)> {
        let customized = self.customizations.iter_mut().map(|customization| &mut customization.options);
        std::iter::once((&mut self.options, &self.node))
            .chain(customized.zip(customization_nodes(&self.node)))
    }
}

fn customization_nodes(file: &Node) -> impl Iterator<Item = &Node> {
    file.list("targets").iter().chain(file.list("targetCustomizations"))
}

impl Read for Customization {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| Self {
            name: fields.loosely(|fields| fields.get("name")),
            matcher: fields.loosely(Matcher::read),
            do_not_deploy: fields.get::<bool>("doNotDeploy") | fields.get::<bool>("skip"),
            options: Options::read(fields, true),
        })
    }
}

impl Read for Mode {
    fn read(at: Cursor<'_>) -> Option<Self> {
        if at.node.as_str() == Some("") {
            return Some(Self::default());
        }
        at.choice(&[("FirstMatch", Self::FirstMatch), ("AllMatches", Self::AllMatches)])
    }
}

impl Read for Dependency {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| {
            let node = fields.at.node;
            let named = node.get("name").is_some_and(|name| name.as_str() != Some(""));
            match node.field("selector") {
                Some(selector) if selector.value.is_null() => {
                    let effect = if named { "only its name counts" } else { "it waits for nothing" };
                    let message = format!("the selector of `{}` is empty, so {effect}", fields.at.path);
                    fields.at.report.warn(
                        "empty-selector",
                        selector.line,
                        message,
                        "indent `matchLabels` under it, or remove it",
                    );
                }
                None if !named => return fields.at.invalid("it needs a `name` or a `selector`"),
                _ => {}
            }
            Some(Self {
                name: fields.cursor("name").filter(|_| named).and_then(BundleName::read),
                selector: fields.optional("selector"),
                accepted_states: fields.get("acceptedStates"),
            })
        })?
    }
}
