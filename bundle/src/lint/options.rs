//! Options that are accepted and do not do what they seem to.

use std::collections::BTreeSet;

use crate::definition::{Definition, Mode};
use crate::diagnostic::Report;
use crate::options::Options;
use crate::resource::ALLOW_OVERRIDE_TARGETS;
use crate::yaml::{Node, Shape};
use crate::{Limit, Source, name, version};

/// What a customization cannot set.
const TOP_ONLY: &[&str] = &[
    "createNamespace",
    "deleteNamespace",
    "deleteCRDResources",
    "ignore",
    "helm.disableDependencyUpdate",
    "helm.skipSchemaValidation",
    "helm.maxHistory",
];

/// What a customization can turn on and not off.
const ONE_WAY: &[&str] = &[
    "keepResources",
    "allowEmpty",
    "helm.disablePreProcess",
    "helm.disableDNS",
    "helm.waitForJobs",
    "helm.atomic",
    "helm.force",
    "helm.takeOwnership",
];

/// What people try to write templates in.
const NEVER_EXPANDED: &[&str] = &[
    "namespace",
    "defaultNamespace",
    "serviceAccount",
    "kustomize.dir",
    "helm.chart",
    "helm.repo",
    "helm.version",
];

/// The checks that hold for a HelmOp too.
pub(super) fn check(definition: &Definition, report: &mut Report) {
    let top = &definition.node;
    let flag = |node: &Node, field| node.get(field).map(|flag| flag.shape == Shape::Scalar(true.into()));
    for (_, node) in definition.customizations() {
        let value = |node: &Node, field| node.get(field).cloned().map(Node::into_value);
        for field in TOP_ONLY
            .iter()
            .filter(|field| node.get(field).is_some() && value(node, field) != value(top, field))
        {
            let message = format!("`{field}` is ignored in a customization");
            report.warn("top-only", node.line_of(field), message, "set it at the top, for all clusters");
        }
        for field in
            ONE_WAY.iter().filter(|field| flag(top, field) == Some(true) && flag(node, field) == Some(false))
        {
            let message = format!("`{field}` stays on, because a customization cannot turn it off");
            report.warn(
                "no-effect",
                node.line_of(field),
                message,
                "remove it from the top, and turn it on where it is wanted",
            );
        }
    }
    for (options, node) in definition.blocks() {
        check_block(options, node, report);
    }
    if definition.rollout.max_unavailable == Some(Limit::Count(0)) {
        let message =
            "with `maxUnavailable: 0`, Fleet updates no healthy cluster; Atoll updates one at a time";
        report.warn(
            "differs-from-fleet",
            top.line_of("rolloutStrategy.maxUnavailable"),
            message,
            "use `paused: true` to hold a release back",
        );
    }
}

fn check_block(options: &Options, node: &Node, report: &mut Report) {
    for field in NEVER_EXPANDED {
        let Some(text) = node.get(field).and_then(Node::as_str).filter(|text| !text.is_empty()) else {
            continue;
        };
        let line = node.line_of(field);
        if text.contains("${") {
            report.warn(
                "not-expanded",
                line,
                format!("`${{ }}` is not expanded in `{field}`"),
                "use a customization for each value",
            );
        } else if field.ends_with("amespace") && !name::is_dns_label(text) {
            report.warn(
                "invalid-value",
                line,
                format!("{text:?} cannot name a namespace"),
                "use up to 63 lower-case letters, digits and '-'",
            );
        }
    }
    let helm = &options.helm;
    if let Some(text) = helm
        .version
        .as_ref()
        .filter(|text| !text.contains("${") && text.parse::<version::Constraint>().is_err())
    {
        let message = format!(
            "{text:?} is neither a version nor a range, so only a chart with exactly that tag will do"
        );
        report.warn(
            "odd-version",
            node.line_of("helm.version"),
            message,
            "write one such as 1.2.3 or ^1.2, or leave it out for the latest",
        );
    }
    if helm.chart.is_some() && helm.repo.as_ref().is_some_and(|repo| repo.starts_with("oci://")) {
        let message = "`helm.chart` is ignored, because an oci:// `helm.repo` is the chart's whole address";
        report.warn(
            "no-effect",
            node.line_of("helm.chart"),
            message,
            "end `helm.repo` with the chart's name",
        );
    }
    for key in options.namespace_labels.keys().filter(|key| Options::is_pod_security_label(key)) {
        let message =
            format!("the label {key} is ignored, because a bundle may not set its own pod security level");
        report.warn(
            "no-effect",
            node.line_of("namespaceLabels"),
            message,
            "deploy a Namespace object with the label instead",
        );
    }
    for (patch, item) in options.compare_patches.iter().zip(node.list("diff.comparePatches")) {
        if patch.name.is_empty() && patch.operations.iter().any(|operation| operation.op != "ignore") {
            let message = "these operations match no object, because they need its exact `name`";
            report.warn(
                "no-effect",
                item.line,
                message,
                "add the name, or use `jsonPointers`, where none means any",
            );
        }
    }
}

pub(super) fn check_fleet_file(definition: &Definition, source: &Source, report: &mut Report) {
    let top = &definition.node;
    if !top.list("imageScans").is_empty() {
        let message = "image scanning is not supported, so these images are never updated";
        report.warn("unsupported", top.line_of("imageScans"), message, "let another tool commit new tags");
    }
    if definition.options.delete_namespace && !source.delete_namespace {
        let message = "removing this bundle deletes its namespace and all that is in it, whereas Fleet ignores `deleteNamespace` here";
        report.warn(
            "differs-from-fleet",
            top.line_of("deleteNamespace"),
            message,
            "remove it unless that is meant",
        );
    }
    if definition.override_targets.is_some()
        && !source.allow_override_targets
        && !source.targets_every_cluster()
    {
        let message = "`overrideTargets` selects only among the clusters that the source targets";
        let help =
            format!("to let it reach others, annotate the GitRepo with {ALLOW_OVERRIDE_TARGETS}: \"true\"");
        report.warn("differs-from-fleet", top.line_of("overrideTargets"), message, help);
    }
    for (options, node) in definition.blocks() {
        if let Some((_, imposed)) = options
            .service_account
            .as_ref()
            .zip(source.service_account.as_ref())
            .filter(|(own, imposed)| own != imposed)
        {
            let message = format!("`serviceAccount` is ignored, because the source sets it to {imposed}");
            report.warn("no-effect", node.line_of("serviceAccount"), message, "remove it");
        }
    }
    check_reach(definition, report);
    check_names(definition, source, report);
}

/// Options of one customization that reach the clusters of others.
fn check_reach(definition: &Definition, report: &mut Report) {
    let mut overridden = BTreeSet::new();
    for (_, node) in definition.customizations() {
        for field in
            ["namespaceLabels", "namespaceAnnotations"].into_iter().filter(|field| node.get(field).is_some())
        {
            let message =
                format!("the `{field}` of a customization go to every cluster, whether it matches or not");
            report.warn(
                "reaches-all-clusters",
                node.line_of(field),
                message,
                "move them to the top, or deploy a Namespace object",
            );
        }
        if definition.mode == Mode::FirstMatch || node.get("helm").is_none() {
            continue;
        }
        for field in ["helm.chart", "helm.repo", "helm.version"]
            .into_iter()
            .filter(|field| definition.node.get(field).is_some())
        {
            if node.get(field).is_some() {
                overridden.insert(field);
            } else if overridden.contains(field) {
                let message = format!(
                    "this `helm` block puts the top `{field}` back over that of an earlier customization"
                );
                report.warn(
                    "restores-chart",
                    node.line_of("helm"),
                    message,
                    "put the customization that sets it last",
                );
            }
        }
    }
}

/// Fleet files customizations' values under their names, and so mixes up those of equal name.
fn check_names(definition: &Definition, source: &Source, report: &mut Report) {
    let has_values =
        |options: &Options| !options.helm.values.is_empty() || !options.helm.values_files.is_empty();
    for (index, (entry, node)) in
        definition.customizations().enumerate().filter(|(_, (entry, _))| has_values(&entry.options))
    {
        let others = definition.customizations.iter().enumerate().filter(|(other, _)| *other != index);
        let selecting = definition.override_targets.as_ref().unwrap_or(&source.targets);
        let mut namesakes = (others.map(|(_, other)| (&other.name, &other.matcher)))
            .chain(selecting.iter().map(|target| (&target.name, &target.matcher)));
        if namesakes.any(|(name, matcher)| *name == entry.name && *matcher != entry.matcher) {
            let message = format!(
                "another entry is also named {}, and Fleet would give its clusters these values too; Atoll does not",
                entry.name
            );
            report.warn("differs-from-fleet", node.line_of("name"), message, "give each entry its own name");
        }
    }
}
