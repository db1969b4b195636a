//! Copies in the `file://` dependencies of a chart that lie outside its bundle's folder, which is all
//! that an agent gets to see.

use atoll_protocol::Files;

use super::contents::FileReader;
use super::listing::Listing;
use crate::diagnostic::{Diagnostic, Fault, Report};
use crate::{path, yaml};

/// Deeper than this, charts can only be depending on each other in a circle.
const MAX_DEPTH: usize = 8;

pub(super) struct Vendor<'a, 'tree> {
    pub(super) reader: &'a mut FileReader<'tree>,
    pub(super) files: &'a mut Files,
    /// The bundle's folder, from the root.
    pub(super) bundle: &'a str,
}

impl Vendor<'_, '_> {
    /// Completes the chart in this folder of the bundle.
    pub(super) fn complete(&mut self, chart: &str) -> Result<(), Fault> {
        self.dependencies_of(chart, &path::join(self.bundle, chart), 0)
    }

    /// `chart` is among the files, and came from `origin` on disk.
    fn dependencies_of(&mut self, chart: &str, origin: &str, depth: usize) -> Result<(), Fault> {
        for (name, relative, declared) in self.declared(chart) {
            let blame =
                |error: Diagnostic| Box::new(error.file(&path::join(origin, declared.0)).line(declared.1));
            if depth == MAX_DEPTH {
                let message = format!("`file://` dependencies nest deeper than the limit of {MAX_DEPTH}");
                return Err(blame(Diagnostic::error("invalid-chart", message).help("look for a circle")));
            }
            let from = path::join(origin, &relative);
            let in_place = path::join(chart, &relative);
            if !path::escapes(&in_place) && path::join(self.bundle, &in_place) == from {
                self.dependencies_of(&in_place, &from, depth + 1)?;
            } else if !self.is_vendored(chart, &name) {
                let to = path::join(chart, &format!("charts/{name}"));
                self.copy(&from, &to).map_err(|fault| blame(*fault))?;
                self.dependencies_of(&to, &from, depth + 1)?;
            }
        }
        Ok(())
    }

    /// Each dependency's name and path, and the file and line that declare it. A file that does not
    /// parse declares none here, and is Helm's to report.
    fn declared(&self, chart: &str) -> Vec<(String, String, (&'static str, usize))> {
        let mut found = Vec::new();
        for file in ["Chart.yaml", "requirements.yaml"] {
            let bytes = self.files.get(&path::join(chart, file));
            let node = bytes.and_then(|bytes| yaml::options_node(bytes).ok()).unwrap_or_default();
            found.extend(node.list("dependencies").iter().filter_map(|entry| {
                let name = entry
                    .get("name")?
                    .as_str()
                    .filter(|name| !name.contains('/') && !name.starts_with('.'))?;
                let path = entry.get("repository")?.as_str()?.strip_prefix("file://")?;
                Some((name.to_owned(), path.to_owned(), (file, entry.line_of("repository"))))
            }));
        }
        found
    }

    fn is_vendored(&self, chart: &str, name: &str) -> bool {
        let start = path::join(chart, &format!("charts/{name}"));
        let is_archive = |rest: &str| {
            let version = rest.strip_prefix('-').and_then(|rest| rest.strip_suffix(".tgz"));
            version.is_some_and(|version| crate::version::parse(version).is_ok())
        };
        self.files
            .keys()
            .filter_map(|file| file.strip_prefix(&start))
            .any(|rest| rest == "/Chart.yaml" || is_archive(rest))
    }

    fn copy(&mut self, from: &str, to: &str) -> Result<(), Fault> {
        let listing = Listing::of(self.reader.tree, from, &mut Report::default())?;
        for file in listing.iter().filter(|file| !super::FLEET_FILES.contains(file)) {
            self.files.insert(path::join(to, file), self.reader.read(&path::join(from, file))?);
        }
        Ok(())
    }
}
