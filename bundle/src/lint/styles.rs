//! Charts, kustomizations and overlays that are named and not used.

use crate::diagnostic::Report;
use crate::path;
use crate::read::spelling;
use crate::release::{Layout, Variant};
use crate::scan::Listing;
use crate::yaml::Node;

pub(crate) fn check_styles(
    variants: &[Variant<'_>],
    layout: &Layout,
    listing: &Listing,
    report: &mut Report,
) {
    for (index, variant) in variants.iter().enumerate() {
        check_chart(variant, layout, report);
        if index == 0 || variant.node.get("kustomize.dir").is_some() {
            check_kustomize(variant, listing, report);
        }
        check_overlays(variant, listing, report);
    }
}

fn instead(variant: &Variant<'_>) -> &'static str {
    match (&variant.style.chart, &variant.style.kustomize) {
        (None, None) => "the bundle is deployed as raw YAML",
        (Some(_), None) => "only the chart is deployed",
        (_, Some(_)) => "the bundle is built by kustomize",
    }
}

fn check_chart(variant: &Variant<'_>, layout: &Layout, report: &mut Report) {
    let Some(written) = variant.node.get("helm.chart").and_then(Node::as_str) else { return };
    let folder = path::clean(written);
    if variant.style.chart.is_none() && layout.hollow.contains(&folder) {
        let (why, help) = if path::escapes(&folder) {
            (
                "lies outside the bundle's folder",
                "move it in, or depend on it with `file://` from a chart that is inside",
            )
        } else if folder.ends_with(".tgz") {
            ("is an archive, and a local chart must be a folder", "unpack it")
        } else {
            ("has no Chart.yaml", "name the folder that has one")
        };
        let message = format!("{written} {why}, so {}", instead(variant));
        report.warn("chart-not-found", variant.node.line_of("helm.chart"), message, help);
    }
}

fn check_kustomize(variant: &Variant<'_>, listing: &Listing, report: &mut Report) {
    let named = variant.options.kustomize_dir.as_deref();
    let folder = path::clean(named.unwrap_or_default());
    let misspelt = ["kustomization.yml", "Kustomization"].into_iter().find(|name| listing.has(&folder, name));
    if variant.style.kustomize.is_none() && (named.is_some() || misspelt.is_some()) {
        let message = format!(
            "the bundle has no {}, so {}",
            path::join(&folder, "kustomization.yaml"),
            instead(variant)
        );
        let help = misspelt.map_or("mend `kustomize.dir`".to_owned(), |name| {
            format!("rename {name}, since only that exact name counts")
        });
        report.warn("kustomization-not-found", variant.node.line_of("kustomize.dir"), message, help);
    }
}

fn check_overlays(variant: &Variant<'_>, listing: &Listing, report: &mut Report) {
    let items = variant.node.list("yaml.overlays");
    if !variant.style.is_raw() && !items.is_empty() {
        let message = format!("overlays apply only to raw YAML, and {}", instead(variant));
        return report.warn("no-effect", variant.node.line_of("yaml.overlays"), message, "remove them");
    }
    for (name, line) in items.iter().filter_map(|item| Some((item.as_str()?, item.line))) {
        if listing.below(&path::join("overlays", name)).next().is_none() {
            let present = listing.below("overlays").filter_map(|(_, file)| path::folders(file).next());
            let help = spelling::nearest(name, present)
                .map_or("add the folder, or remove the name".to_owned(), |near| {
                    format!("did you mean `{near}`?")
                });
            report.warn(
                "missing-overlay",
                line,
                format!("there are no files in overlays/{name}, so it is ignored"),
                help,
            );
        }
    }
}
