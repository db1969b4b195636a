//! What is written in a definition or a values file and never arrives, or cannot be expanded.

use std::collections::BTreeMap;

use atoll_protocol::limits;
use serde_json::Map;

use crate::diagnostic::{Diagnostic, Report};
use crate::scan::{Bundle, Tree};
use crate::yaml::{self, Node};
use crate::{path, template};

pub(super) fn check(tree: &Tree, bundle: &Bundle, report: &mut Report) {
    let definition = &bundle.definition;
    if let Some(bytes) = report.file.as_ref().and_then(|file| tree.read(file, limits::OPTIONS_BYTES).ok()) {
        check_documents(&bytes, &definition.node, report);
    }
    for (options, node) in definition.blocks() {
        let helm = &options.helm;
        let expands = !helm.disable_pre_process && !definition.options.helm.disable_pre_process;
        if expands {
            check_templates(node.get("helm.values"), template::check(&helm.values, &BTreeMap::new()), report);
            check_templates(
                node.get("helm.templateValues"),
                template::check(&Map::new(), &helm.template_values),
                report,
            );
        } else if !helm.template_values.is_empty() {
            let message = "`templateValues` is ignored under `disablePreProcess`";
            report.warn("no-effect", node.line_of("helm.templateValues"), message, "remove one of the two");
        }
        for file in helm.values_files.iter().filter(|file| !file.values.is_empty()) {
            let path = path::join(&bundle.release.path, &file.path);
            let bytes = tree.read(&path, limits::OPTIONS_BYTES).unwrap_or_default();
            let node = yaml::options_node(&bytes).unwrap_or_default();
            let mut own = Report { file: Some(path), ..Report::default() };
            check_keys(&node, &mut own);
            check_documents(&bytes, &node, &mut own);
            if expands {
                check_templates(Some(&node), template::check(&file.values, &BTreeMap::new()), &mut own);
            }
            report.findings.extend(own.findings);
        }
    }
}

fn check_documents(bytes: &[u8], first: &Node, report: &mut Report) {
    if let Some(second) =
        yaml::nodes(bytes).into_iter().flatten().map_while(Result::ok).find(|node| node != first)
    {
        report.warn(
            "extra-document",
            second.line,
            "only the first document of this file is read",
            "remove the `---` above",
        );
    }
}

fn check_templates(values: Option<&Node>, checked: Result<(), template::Error>, report: &mut Report) {
    if let (Some(values), Err(error)) = (values, checked) {
        let line = values.line_of(error.key().unwrap_or_default());
        report.push(Diagnostic::error("invalid-template", error.to_string()).line(line));
    }
}

/// Keys that are written twice, or that YAML reads as something else.
pub(super) fn check_keys(node: &Node, report: &mut Report) {
    let mut lines = BTreeMap::new();
    for entry in node.entries().iter().filter(|entry| !entry.merged) {
        if let Some(first) = lines.insert(&entry.key, entry.line) {
            let message =
                format!("`{}` is set again here, so what line {first} gave it is ignored", entry.key);
            report.warn("duplicate-key", entry.line, message, "join the two");
        }
        if entry.respelt {
            let message = format!("this key is read as \"{}\", which is not how it is written", entry.key);
            report.warn("retyped", entry.line, message, "put it in quotes");
        }
        check_keys(&entry.value, report);
    }
    node.items().iter().for_each(|item| check_keys(item, report));
}
