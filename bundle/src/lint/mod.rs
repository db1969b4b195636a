//! Finds what is wrong with a source's files, or will not do what it seems to, with no hub or network.
//!
//! The checks that need only a bundle's definition and the names of its files run in every scan.
//! Those that parse the files, or compare bundles, run only here.

mod dependencies;
mod manifests;
mod matchers;
mod options;
mod styles;
mod text;

use std::collections::BTreeMap;
use std::path::Path;

use atoll_protocol::limits;
use serde::{Deserialize, Serialize};

pub(crate) use styles::check_styles;

use crate::Source;
use crate::definition::Definition;
use crate::diagnostic::{Diagnostic, Report};
use crate::scan::{self, Survey, Tree};
use crate::yaml::Node;

/// In characters. A line of minified JSON can be megabytes long.
const EXCERPT_LENGTH: usize = 200;

/// The findings about a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lint {
    /// How many bundles it has, counting those that do not load.
    pub bundles: usize,
    /// In order of file and line, each with an excerpt if it has a line and its file may hold no Secret.
    pub diagnostics: Vec<Diagnostic>,
}

/// Checks the bundles under `root`. It blocks on the disk.
pub fn lint(root: &Path, source: &Source) -> Lint {
    let tree = match Tree::open(root) {
        Ok(tree) => tree,
        Err(fault) => return Lint { bundles: 0, diagnostics: vec![*fault] },
    };
    let Survey { mut attempts, unmatched, errors } = scan::survey(&tree, source, |bundle, report| {
        text::check(&tree, &bundle, report);
        manifests::check(&tree, &bundle, report);
        dependencies::Dependent::from(bundle)
    });
    dependencies::check(&mut attempts);

    let bundles = attempts.iter().filter(|attempt| attempt.is_bundle()).count();
    let unmatched = unmatched.iter().map(|path| {
        Diagnostic::error("unmatched-path", format!("the path {path:?} leads to no bundle"))
            .help("a bundle is a folder with a fleet.yaml or with manifests")
    });
    let findings = attempts.into_iter().flat_map(|attempt| attempt.report.findings);
    let mut diagnostics: Vec<_> = errors.into_iter().chain(unmatched).chain(findings).collect();
    diagnostics.sort_by(|a, b| {
        (&a.file, a.line, a.severity, &a.message).cmp(&(&b.file, b.line, b.severity, &b.message))
    });
    diagnostics.dedup();
    add_excerpts(&tree, &mut diagnostics);
    Lint { bundles, diagnostics }
}

fn add_excerpts(tree: &Tree, diagnostics: &mut [Diagnostic]) {
    for findings in diagnostics.chunk_by_mut(|a, b| a.file == b.file) {
        let bytes = findings[0]
            .file
            .as_ref()
            .and_then(|file| tree.read(file, limits::OPTIONS_BYTES).ok())
            .unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        // Findings end up in the logs of pull requests.
        if text.contains("Secret") && text.contains("kind") {
            continue;
        }
        let lines: BTreeMap<usize, &str> = (1..).zip(text.trim_start_matches('\u{feff}').lines()).collect();
        for finding in findings {
            let printable = |c: char| if c.is_control() { ' ' } else { c };
            let line = finding.line.and_then(|line| lines.get(&line));
            finding.excerpt = line.map(|line| line.chars().take(EXCERPT_LENGTH).map(printable).collect());
        }
    }
}

/// Checks a `fleet.yaml` as written, before its source imposes anything.
pub(crate) fn check_definition(definition: &Definition, source: &Source, report: &mut Report) {
    text::check_keys(&definition.node, report);
    matchers::check(definition, report);
    options::check(definition, report);
    options::check_fleet_file(definition, source, report);
}

pub(crate) fn check_helm_op(definition: &Definition, report: &mut Report) {
    matchers::check(definition, report);
    options::check(definition, report);
    for (_, node) in definition.blocks() {
        for field in ["helm.valuesFiles", "kustomize.dir", "yaml.overlays"]
            .into_iter()
            .filter(|field| node.get(field).is_some())
        {
            let message = format!("`{field}` has no effect, because a HelmOp has no files");
            report.warn("no-effect", node.line_of(field), message, "remove it, or use a GitRepo");
        }
    }
}

/// Checks the `spec` of a GitRepo.
pub(crate) fn check_source(source: &Source, spec: &Node, report: &mut Report) {
    for (target, node) in source.targets.iter().zip(spec.list("targets")) {
        matchers::check_one(&target.matcher, "this target", node, report);
    }
    let has_secret = source.helm_secret_name.is_some() || source.helm_secret_name_for_paths.is_some();
    if has_secret && source.helm_repo_url_regex.is_none() {
        let message = "the Helm credentials are never sent, because there is no `helmRepoURLRegex`";
        report.warn(
            "no-effect",
            spec.line_of("helmSecretName"),
            message,
            "set it to the addresses that may have them",
        );
    }
}
