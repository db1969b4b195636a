//! Manifests that will not be deployed, or that cannot be.

use atoll_protocol::spec::Chart;
use atoll_protocol::{Files, limits};

use crate::diagnostic::{Diagnostic, Report};
use crate::path;
use crate::release::Variant;
use crate::scan::{Bundle, Tree};
use crate::yaml::{self, Node, Shape};

pub(super) fn check(tree: &Tree, bundle: &Bundle, report: &mut Report) {
    let variants = bundle.release.layout.variants(&bundle.definition, &mut Report::default());
    if variants.iter().any(|variant| variant.style.is_raw()) {
        for (file, bytes) in bundle.files.iter().filter(|(file, _)| is_plain_manifest(bundle, file)) {
            check_file(&path::join(&bundle.release.path, file), bytes, report);
        }
    }
    for variant in variants.iter().filter(|variant| variant.style.is_raw()) {
        check_overlays(bundle, variant, report);
    }
    if variants.iter().all(|variant| variant.style.is_raw()) {
        check_unnamed_charts(bundle, report);
    } else if variants
        .iter()
        .all(|variant| variant.style.chart.is_some() && variant.style.kustomize.is_none())
    {
        check_beside_charts(tree, bundle, &variants, report);
    }
}

/// Files under `templates/` are YAML only once Helm has rendered them.
fn is_plain_manifest(bundle: &Bundle, file: &str) -> bool {
    bundle.listing.is_manifest(file) && !file.starts_with("templates/")
}

fn check_unnamed_charts(bundle: &Bundle, report: &mut Report) {
    let charts = &bundle.release.layout.charts;
    for chart in charts.iter().filter(|chart| !path::folders(chart).any(|outer| charts.contains(outer))) {
        let file = path::join(chart, "Chart.yaml");
        if !bundle.listing.is_nested(&file) {
            let warning =
                Diagnostic::warning("not-deployed", "this chart is not deployed with the raw YAML around it");
            let help = "put a fleet.yaml beside it, or name its folder in `helm.chart`";
            report.push(warning.file(&path::join(&bundle.release.path, &file)).help(help));
        }
    }
}

fn check_beside_charts(tree: &Tree, bundle: &Bundle, variants: &[Variant<'_>], report: &mut Report) {
    let top_is_chart =
        variants.iter().any(|variant| variant.style.chart == Some(Chart::Local(String::new())));
    // A chart's templates can read any file of it, so only those beside its Chart.yaml are suspect.
    let stray = |file: &&str| bundle.listing.is_manifest(file) && !(top_is_chart && file.contains('/'));
    for file in bundle.listing.iter().filter(stray).map(|file| path::join(&bundle.release.path, file)) {
        let bytes = tree.read(&file, limits::OPTIONS_BYTES).unwrap_or_default();
        let first = yaml::nodes(&bytes).ok().and_then(|mut documents| documents.next()?.ok());
        if let Some(object) =
            first.filter(|node| ["apiVersion", "kind", "metadata"].iter().all(|key| has(node, key)))
        {
            let warning = Diagnostic::warning(
                "not-deployed",
                "this manifest is not deployed, because the bundle is a chart",
            );
            let help = "move it to a bundle of its own or into the chart's templates, or list it in a kustomization.yaml";
            report.push(warning.file(&file).line(object.line).help(help));
        }
    }
}

/// Unlike a definition's, a manifest's keys count only in their exact case.
fn has(node: &Node, key: &str) -> bool {
    node.entries().iter().any(|entry| entry.key == key && !entry.value.is_null())
}

fn is_nameless(document: &Node) -> bool {
    let is_list = document.get("kind").and_then(Node::as_str).is_some_and(|kind| kind.ends_with("List"));
    let is_named = |metadata: &Node| has(metadata, "name") || has(metadata, "generateName");
    let metadata = document.get("metadata").filter(|_| has(document, "metadata"));
    !is_list && !has(document, "items") && !metadata.is_some_and(is_named)
}

fn check_file(file: &str, bytes: &[u8], report: &mut Report) {
    let documents = match yaml::nodes(bytes).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(documents) => documents,
        Err(error) => return report.push(Diagnostic::from(error).file(file)),
    };
    for document in documents.iter().filter(|document| document.shape != Shape::Map(Vec::new())) {
        let finding = if !matches!(document.shape, Shape::Map(_)) {
            Diagnostic::error(
                "invalid-manifest",
                format!("a manifest must be a map, not {}", document.noun()),
            )
            .help("name the file in .fleetignore if it is not one")
        } else if !has(document, "kind") {
            Diagnostic::warning(
                "not-deployed",
                "nothing in this file is deployed, because this document has no `kind`",
            )
            .help("add one, or name the file in .fleetignore if it is not a manifest")
        } else if !has(document, "apiVersion") {
            Diagnostic::warning("not-deployed", "this object is not deployed, because it has no `apiVersion`")
                .help("add one")
        } else if is_nameless(document) {
            Diagnostic::error("invalid-manifest", "this object has no `metadata.name`").help("add one")
        } else {
            continue;
        };
        report.push(finding.file(file).line(document.line));
    }
}

fn check_overlays(bundle: &Bundle, variant: &Variant<'_>, report: &mut Report) {
    let folder = &bundle.release.path;
    let mut files: Files = bundle.files.clone();
    for (name, overlay) in
        variant.options.overlays.iter().filter_map(|name| bundle.release.overlays.get_key_value(name))
    {
        let place = |file: &str| path::join(folder, &format!("overlays/{name}/{file}"));
        let (patches, added): (Vec<_>, Vec<_>) =
            overlay.iter().partition(|(file, _)| path::split(file).1.contains("_patch."));
        for (file, bytes) in added {
            if is_plain_manifest(bundle, file) {
                check_file(&place(file), bytes, report);
            }
            files.insert(file.clone(), bytes.clone());
        }
        for (file, _) in patches {
            let (within, base) = path::split(file);
            let target = path::join(within, &base.replacen("_patch.", ".", 1));
            let finding = match files
                .get(&target)
                .map(|bytes| yaml::documents(bytes).map_or(0, |documents| documents.len()))
            {
                None => Diagnostic::error("patch-without-target", format!("there is no {target} to patch"))
                    .help("name the patch after a file of the bundle"),
                Some(2..) => Diagnostic::warning(
                    "not-deployed",
                    format!("patching {target} drops all of its documents but the first"),
                )
                .help("give the patched object a file of its own"),
                Some(_) => continue,
            };
            report.push(finding.file(&place(file)));
        }
    }
}
