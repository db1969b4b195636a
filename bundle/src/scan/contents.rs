//! Which of a bundle's files go to its clusters.
//!
//! Every cluster of a bundle gets the same set, so whatever is meant for only some is kept out of it:
//! definitions, values files and raw overlays, also those of other bundles in the same folder. Files
//! that no style would read are left out too, so that editing them makes no release.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::{Files, limits};
use bytes::Bytes;

use super::discover::{FLEET_FILES, Site};
use super::listing::Listing;
use super::tree::Tree;
use crate::definition::Definition;
use crate::diagnostic::{Diagnostic, Fault, Report};
use crate::release::Variant;
use crate::{Source, path, yaml};

/// What clusters are sent.
#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) shared: Files,
    pub(crate) overlays: BTreeMap<String, Files>,
}

/// Takes out what Fleet does: the definition, and for each values file both the path as written and
/// the top-level file with the same base name.
pub(super) fn drop_as_fleet_does(
    listing: &mut Listing,
    site: &Site,
    definition: &Definition,
    report: &mut Report,
) {
    listing.0.remove("fleet.yaml");
    if let Some(file) = site.definition.as_ref().filter(|file| *file != "fleet.yml") {
        listing.0.remove(&path::clean(file));
    }
    let named: BTreeSet<_> = values_files(definition).map(path::clean).collect();
    for (options, node) in definition.blocks() {
        for (file, item) in options.helm.values_files.iter().zip(node.list("helm.valuesFiles")) {
            let base = path::split(&file.path).1;
            listing.0.remove(&file.path);
            if listing.0.remove(base) && !named.contains(base) {
                let message = format!(
                    "naming {} also drops the bundle's own {base}, which has the same base name",
                    file.path
                );
                report.warn("values-file-hides-file", item.line, message, "rename one of the two");
            }
        }
    }
}

fn values_files(definition: &Definition) -> impl Iterator<Item = &str> {
    definition.blocks().flat_map(|(options, _)| &options.helm.values_files).map(|file| file.path.as_str())
}

/// The files that `definition`, whose paths start at `folder`, keeps for particular clusters.
fn private(listing: &Listing, folder: &str, definition: &Definition) -> Vec<String> {
    let is_chart_default = |file: &String| matches!(path::split(file), (chart, "values.yaml") if listing.has(chart, "Chart.yaml"));
    let mut files: Vec<_> = values_files(definition)
        .map(|file| path::join(folder, file))
        .filter(|file| !is_chart_default(file))
        .collect();
    let kustomized = listing.below(folder).any(|(_, file)| path::split(file).1 == "kustomization.yaml");
    if !kustomized && !listing.has(folder, "Chart.yaml") {
        let overlays = path::join(folder, "overlays");
        files.extend(listing.below(&overlays).map(|(file, _)| file.to_owned()));
    }
    files
}

/// The same of the nested bundles, and of those that share the folder under another options file.
fn private_to_others(tree: &Tree, listing: &Listing, site: &Site, source: &Source) -> Vec<String> {
    let nested = listing
        .iter()
        .filter(|file| is_fleet_file(file))
        .map(|file| (path::split(file).0.to_owned(), file.to_owned()));
    let listed = source.bundles.iter().filter_map(|bundle| {
        let base = path::clean(&bundle.base);
        let folder = if base == site.folder { "" } else { path::below(&site.folder, &base)? };
        Some((folder.to_owned(), path::join(folder, bundle.options.as_ref()?)))
    });
    let mut files = Vec::new();
    for (folder, file) in nested.chain(listed) {
        // A fault in that file is reported for the bundle that it defines.
        let bytes = tree.read(&path::join(&site.folder, &file), limits::OPTIONS_BYTES).unwrap_or_default();
        let node = yaml::options_node(&bytes).unwrap_or_default();
        files.extend(private(listing, &folder, &Definition::of_file(node, &mut Report::default())));
        files.push(file);
    }
    files
}

fn is_fleet_file(file: &str) -> bool {
    FLEET_FILES.contains(&path::split(file).1)
}

pub(super) fn gather(
    reader: &mut FileReader<'_>,
    listing: &Listing,
    site: &Site,
    source: &Source,
    definition: &Definition,
    variants: &[Variant<'_>],
) -> Result<Contents, Fault> {
    let mut contents = Contents::default();
    if !variants.iter().any(|variant| variant.style.needs_files()) {
        return Ok(contents);
    }
    let names = variants
        .iter()
        .filter(|variant| variant.style.is_raw())
        .flat_map(|variant| &variant.options.overlays);
    for name in names.collect::<BTreeSet<_>>() {
        let folder = path::join("overlays", name);
        for (file, below) in listing.below(&folder).filter(|_| folder.starts_with("overlays/")) {
            let bytes = reader.read(&path::join(&site.folder, file))?;
            contents.overlays.entry(name.clone()).or_default().insert(below.to_owned(), bytes);
        }
    }

    let mut withheld: BTreeSet<_> = private(listing, "", definition).into_iter().collect();
    withheld.extend(private_to_others(reader.tree, listing, site, source));
    let only_raw = variants.iter().all(|variant| variant.style.is_raw() || !variant.style.needs_files());
    for file in listing.iter() {
        let wanted =
            if only_raw { listing.is_manifest(file) } else { !is_raw_overlay(listing, &contents, file) };
        if wanted && !withheld.contains(file) {
            contents.shared.insert(file.to_owned(), reader.read(&path::join(&site.folder, file))?);
        } else if is_fleet_file(file) && file.contains('/') && !(only_raw && contents.overlays.is_empty()) {
            // Its name alone is what keeps a nested bundle's files from being deployed with this one.
            contents.shared.insert(file.to_owned(), Bytes::new());
        }
    }
    Ok(contents)
}

/// Whether the file is in an overlay that some cluster gets in its spec, and that kustomize has no use for.
fn is_raw_overlay(listing: &Listing, contents: &Contents, file: &str) -> bool {
    let mut folders = contents.overlays.keys().map(|name| path::join("overlays", name));
    folders.any(|folder| path::below(&folder, file).is_some() && !listing.has(&folder, "kustomization.yaml"))
}

/// Reads one bundle's files, up to the limits on their size and number.
pub(super) struct FileReader<'a> {
    pub(super) tree: &'a Tree,
    bytes_left: usize,
    files_left: usize,
}

impl<'a> FileReader<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        Self { tree, bytes_left: limits::BUNDLE_BYTES, files_left: limits::BUNDLE_FILES }
    }

    pub(super) fn read(&mut self, path: &str) -> Result<Bytes, Fault> {
        let size =
            self.tree.locate(path)?.metadata().map_or(0, |it| it.len()).try_into().unwrap_or(usize::MAX);
        let left = self.bytes_left.checked_sub(size).zip(self.files_left.checked_sub(1));
        (self.bytes_left, self.files_left) = left.ok_or_else(|| {
            let (size, count) = (limits::BUNDLE_BYTES >> 20, limits::BUNDLE_FILES);
            let message = format!("with {path}, the bundle passes the limit of {size} MiB or {count} files");
            Diagnostic::error("too-large", message).help("split it, or use .fleetignore")
        })?;
        Ok(self.tree.read(path, size)?.into())
    }
}
