//! The names of the files that a bundle holds, before any of them is read.

use std::collections::BTreeSet;

use atoll_protocol::limits;

use super::discover::FLEET_FILES;
use super::ignore::{self, Ignores};
use super::tree::{Kind, Tree};
use crate::diagnostic::{Diagnostic, Fault, Report};
use crate::path;

/// Paths from the bundle's folder.
#[derive(Default)]
pub(crate) struct Listing(pub(crate) BTreeSet<String>);

impl Listing {
    /// Everything below a folder that is neither hidden nor ignored.
    pub(super) fn of(tree: &Tree, folder: &str, report: &mut Report) -> Result<Self, Fault> {
        let mut walk =
            Walk { tree, top: folder, ignores: Ignores::default(), listing: Self::default(), report };
        if !is_hidden(folder) {
            walk.enter("")?;
        }
        Ok(walk.listing)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// The files below a folder, each by its whole path and by its path from there.
    pub(crate) fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.0.range(start..).map_while(move |file| Some((file.as_str(), path::below(folder, file)?)))
    }

    pub(crate) fn has(&self, folder: &str, name: &str) -> bool {
        self.0.contains(&path::join(folder, name))
    }

    pub(super) fn folders_with(&self, name: &str) -> BTreeSet<String> {
        self.iter()
            .map(path::split)
            .filter(|(_, base)| *base == name)
            .map(|(folder, _)| folder.to_owned())
            .collect()
    }

    /// Whether the file lies in another bundle, nested in this one.
    pub(crate) fn is_nested(&self, file: &str) -> bool {
        path::folders(file).any(|folder| FLEET_FILES.iter().any(|name| self.has(folder, name)))
    }

    /// Whether a bundle of raw YAML deploys the file.
    pub(crate) fn is_manifest(&self, file: &str) -> bool {
        has_manifest_extension(file)
            && !file.starts_with("overlays/")
            && !self.is_nested(file)
            && !path::folders(file).any(|folder| self.has(folder, "Chart.yaml"))
    }
}

pub(crate) fn has_manifest_extension(file: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|extension| file.ends_with(extension))
}

pub(super) fn is_hidden(path: &str) -> bool {
    path::split(path).1.starts_with('.')
}

struct Walk<'a> {
    tree: &'a Tree,
    top: &'a str,
    ignores: Ignores,
    listing: Listing,
    report: &'a mut Report,
}

impl Walk<'_> {
    fn enter(&mut self, below: &str) -> Result<(), Fault> {
        let folder = path::join(self.top, below);
        let entries = self.tree.list(&folder)?;
        if entries.iter().any(|(name, kind)| name == ignore::FILE_NAME && *kind != Kind::Folder) {
            let patterns = self.tree.read(&path::join(&folder, ignore::FILE_NAME), limits::OPTIONS_BYTES)?;
            self.ignores.add(&folder, &patterns, self.report);
        }
        for (name, kind) in entries {
            let (whole, relative) = (path::join(&folder, &name), path::join(below, &name));
            match kind {
                _ if is_hidden(&name) || self.ignores.hide(&whole, kind == Kind::Folder, self.report) => {}
                Kind::Folder => self.enter(&relative)?,
                Kind::Link if self.tree.locate(&whole)?.is_dir() => {
                    let error = Diagnostic::error(
                        "linked-folder",
                        format!("{whole} is a link to a folder, inside a bundle"),
                    );
                    return Err(error.help("name the link in the source's paths, or in .fleetignore").into());
                }
                Kind::File | Kind::Link => _ = self.listing.0.insert(relative),
            }
            if self.listing.0.len() > limits::BUNDLE_FILES {
                let message = format!("the bundle has more than the limit of {} files", limits::BUNDLE_FILES);
                return Err(Diagnostic::error("too-large", message)
                    .help("split it, or use .fleetignore")
                    .into());
            }
        }
        Ok(())
    }
}
