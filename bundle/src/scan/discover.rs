//! Finds the folders that are bundles.

use std::collections::BTreeSet;

use super::glob::Glob;
use super::tree::{Kind, Tree};
use crate::diagnostic::{Diagnostic, Fault};
use crate::{Source, name, path};

/// In order of preference.
pub(crate) const FLEET_FILES: [&str; 2] = ["fleet.yaml", "fleet.yml"];

/// Where a bundle is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    pub(crate) folder: String,
    /// The file that defines it, from `folder`.
    pub(crate) definition: Option<String>,
    /// Its name, unless that file gives another.
    pub(crate) name: String,
}

#[derive(Default)]
pub(super) struct Discovery {
    pub(super) sites: BTreeSet<Site>,
    /// Each path as the source gives it, with the folders of the sites that it led to.
    pub(super) paths: Vec<(String, Vec<String>)>,
    pub(super) errors: Vec<Diagnostic>,
}

pub(super) fn discover(tree: &Tree, source: &Source) -> Discovery {
    let mut found = Discovery::default();
    for bundle in &source.bundles {
        let folder = path::clean(&bundle.base);
        let own = || tree.list(&folder).ok().and_then(|entries| fleet_file(&entries));
        let name = name::derive(source.name.as_str(), &folder, bundle.options.as_deref());
        found.paths.push((bundle.base.clone(), vec![folder.clone()]));
        if tree.is_folder(&folder) {
            found.sites.insert(Site { definition: bundle.options.clone().or_else(own), folder, name });
        }
    }
    let root = [".".to_owned()];
    let patterns = if source.paths.is_empty() { &root[..] } else { &source.paths };
    for pattern in patterns.iter().filter(|_| source.bundles.is_empty()) {
        let mut search = Search { tree, source, sites: Vec::new(), errors: Vec::new() };
        search.run(pattern);
        if search.errors.is_empty() {
            found
                .paths
                .push((pattern.clone(), search.sites.iter().map(|site| site.folder.clone()).collect()));
        }
        found.sites.extend(search.sites);
        found.errors.extend(search.errors);
    }
    found
}

fn fleet_file(entries: &[(String, Kind)]) -> Option<String> {
    let present = |file: &&str| entries.iter().any(|(name, kind)| name == file && *kind != Kind::Folder);
    FLEET_FILES.into_iter().find(present).map(str::to_owned)
}

/// The search of one entry of `paths`. A folder that cannot be read hides none of the others.
struct Search<'a> {
    tree: &'a Tree,
    source: &'a Source,
    sites: Vec<Site>,
    errors: Vec<Diagnostic>,
}

impl Search<'_> {
    fn run(&mut self, pattern: &str) {
        let roots = self.expand(pattern);
        for root in self.or_none(roots) {
            if self.walk(&root) {
                self.add(&root, None);
            }
        }
    }

    /// The folders that a pattern matches. A link to a folder counts, under the link's own path.
    fn expand(&self, pattern: &str) -> Result<Vec<String>, Fault> {
        if pattern.trim_start_matches('/').is_empty() {
            return Ok(Vec::new());
        }
        let mut folders = vec![String::new()];
        for segment in path::clean(pattern).split('/') {
            let glob = Glob::parse(segment).ok_or_else(|| {
                Diagnostic::error("invalid-glob", format!("the path {pattern:?} is a malformed pattern"))
                    .help("close each [ with ], or put \\ before it")
            })?;
            let mut next = Vec::new();
            for folder in &folders {
                if Glob::is_literal(segment) {
                    next.push(path::join(folder, segment));
                } else {
                    let names = self.tree.list(folder)?.into_iter().map(|(name, _)| name);
                    next.extend(
                        names.filter(|name| glob.matches(name)).map(|name| path::join(folder, &name)),
                    );
                }
            }
            next.retain(|folder| self.tree.is_folder(folder));
            folders = next;
        }
        Ok(folders)
    }

    /// Adds the bundles at and below a folder, and says whether it has YAML that belongs to none.
    fn walk(&mut self, folder: &str) -> bool {
        let entries = self.or_none(self.tree.list(folder));
        let mut loose = false;
        for (name, kind) in &entries {
            loose |= match kind {
                Kind::Folder => self.walk(&path::join(folder, name)),
                Kind::File | Kind::Link => name.ends_with(".yaml") || name.ends_with(".yml"),
            };
        }
        let Some(file) = fleet_file(&entries) else { return loose };
        self.add(folder, Some(file));
        false
    }

    fn or_none<T>(&mut self, found: Result<Vec<T>, Fault>) -> Vec<T> {
        found.map_err(|fault| self.errors.push(*fault)).unwrap_or_default()
    }

    fn add(&mut self, folder: &str, definition: Option<String>) {
        let name = name::derive(self.source.name.as_str(), folder, None);
        self.sites.push(Site { folder: folder.to_owned(), definition, name });
    }
}
