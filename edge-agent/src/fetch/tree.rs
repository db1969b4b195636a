//! The files of an archive, a Git commit or a bundle, held in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use atoll_protocol::{Files, limits};
use bytes::Bytes;

use super::FetchError;

/// How many symbolic links may lead one to the next, or lie one inside the other.
const LINK_HOPS: usize = 16;

/// Files and symbolic links by their cleaned paths. A link is followed only when the folder that holds it
/// is read, so a stray one elsewhere in a repository does no harm.
#[derive(Debug, Default)]
pub(super) struct Tree {
    files: Files,
    links: BTreeMap<String, String>,
    tally: Tally,
}

/// A folder in a [`Tree`]. The top is `""`.
#[derive(Clone, Debug)]
pub(super) struct Place {
    tree: Arc<Tree>,
    folder: String,
}

/// Counts files against the limits of a chart.
#[derive(Debug, Default)]
pub(super) struct Tally {
    files: usize,
    bytes: usize,
}

impl Tally {
    /// Counts a file. Paths count too, since they take memory as well.
    pub(super) fn add(&mut self, path: &str, size: usize) -> Result<(), FetchError> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(size).saturating_add(path.len());
        if self.files > limits::BUNDLE_FILES {
            Err(FetchError::TooManyFiles)
        } else if self.bytes > limits::BUNDLE_BYTES {
            Err(FetchError::TooLarge { what: "the unpacked chart", limit: limits::BUNDLE_BYTES })
        } else {
            Ok(())
        }
    }
}

impl From<Files> for Tree {
    fn from(files: Files) -> Self {
        Self { files, ..Self::default() }
    }
}

impl Tree {
    /// Adds a file of a declared size. `read` is called only if the path and that size are acceptable.
    pub(super) fn add_file(
        &mut self,
        path: &str,
        size: u64,
        read: impl FnOnce() -> Result<Bytes, FetchError>,
    ) -> Result<(), FetchError> {
        self.tally.add(path, usize::try_from(size).unwrap_or(usize::MAX))?;
        self.files.insert(clean(path)?, read()?);
        Ok(())
    }

    pub(super) fn add_link(&mut self, path: &str, target: String) -> Result<(), FetchError> {
        self.tally.add(path, target.len())?;
        self.links.insert(clean(path)?, target);
        Ok(())
    }

    /// Adds a second name for a file that was added before.
    pub(super) fn add_hard_link(&mut self, path: &str, target: &str) -> Result<(), FetchError> {
        let content = self.files.get(&clean(target)?).cloned();
        let content = content.ok_or_else(|| FetchError::Escape(target.to_owned()))?;
        self.add_file(path, content.len() as u64, || Ok(content))
    }

    pub(super) fn remove(&mut self, path: &str) {
        self.files.remove(path);
    }

    pub(super) fn at(self, folder: &str) -> Place {
        Place { tree: Arc::new(self), folder: folder.to_owned() }
    }

    /// The folder of the one `Chart.yaml` that is nearest to `subdir`, in it or below.
    pub(super) fn find_chart(&self, subdir: &str) -> Result<String, FetchError> {
        let top = self.follow(subdir.trim_start_matches('/'))?;
        let paths = below(&self.files, &top).map(|(path, _)| path);
        let mut folders: Vec<&str> = (paths.chain(below(&self.links, &top).map(|(path, _)| path)))
            .filter_map(|path| if path == "Chart.yaml" { Some("") } else { path.strip_suffix("/Chart.yaml") })
            .collect();
        let depth = |folder: &str| folder.split_terminator('/').count();
        folders.sort_by_key(|folder| depth(folder));
        match folders[..] {
            [] => Err(FetchError::NoChartFile(subdir.to_owned())),
            [one, other, ..] if depth(one) == depth(other) => {
                Err(FetchError::SeveralCharts(join(&top, one), join(&top, other)))
            }
            [nearest, ..] => Ok(join(&top, nearest)),
        }
    }

    /// The path without links, `.` or `..` that a path stands for.
    fn follow(&self, path: &str) -> Result<String, FetchError> {
        let escape = || FetchError::Escape(path.to_owned());
        let mut ahead: Vec<&str> = path.rsplit('/').collect();
        let mut behind = Vec::new();
        let mut hops = 0;
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => continue,
                ".." => drop(behind.pop().ok_or_else(escape)?),
                _ => behind.push(part),
            }
            let Some(target) = self.links.get(&behind.join("/")) else { continue };
            hops += 1;
            if hops > LINK_HOPS {
                return Err(FetchError::LinkLoop(path.to_owned()));
            } else if target.starts_with('/') {
                return Err(escape());
            }
            behind.pop();
            ahead.extend(target.rsplit('/'));
        }
        Ok(behind.join("/"))
    }
}

impl Place {
    /// The folder that a relative path leads to from here.
    pub(super) fn join(&self, relative: &str) -> Result<Self, FetchError> {
        if relative.starts_with('/') {
            return Err(FetchError::Escape(relative.to_owned()));
        }
        Ok(Self { tree: self.tree.clone(), folder: self.tree.follow(&join(&self.folder, relative))? })
    }

    pub(super) fn folder(&self) -> &str {
        &self.folder
    }

    /// Everything below this folder, with a copy of its target in the place of each link.
    pub(super) fn files(&self) -> Result<Files, FetchError> {
        let (mut files, mut tally) = (Files::new(), Tally::default());
        let mut pending = vec![(self.folder.clone(), String::new(), 0)];
        while let Some((path, copy, nesting)) = pending.pop() {
            if nesting > LINK_HOPS {
                return Err(FetchError::LinkLoop(path));
            }
            let real = self.tree.follow(&path)?;
            let itself = self.tree.files.get(&real).filter(|_| nesting > 0).map(|content| ("", content));
            for (name, content) in itself.into_iter().chain(below(&self.tree.files, &real)) {
                let copy = join(&copy, name);
                tally.add(&copy, content.len())?;
                files.insert(copy, content.clone());
            }
            for (name, _) in below(&self.tree.links, &real) {
                tally.add(name, 0)?;
                pending.push((join(&real, name), join(&copy, name), nesting + 1));
            }
        }
        Ok(files)
    }
}

/// The entries below a folder, by their paths from there.
pub(super) fn below<'a, T>(
    entries: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a str, &'a T)> + use<'a, T> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    entries.range(prefix.clone()..).map_while(move |(path, entry)| Some((path.strip_prefix(&prefix)?, entry)))
}

pub(super) fn join(folder: &str, path: &str) -> String {
    let slash = if folder.is_empty() || path.is_empty() { "" } else { "/" };
    format!("{folder}{slash}{path}")
}

/// An archive's name for an entry, as a plain relative path. Windows tools separate with `\`.
fn clean(path: &str) -> Result<String, FetchError> {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with(['/', '\\']) || parts.is_empty() || parts.contains(&"..") {
        return Err(FetchError::Escape(path.to_owned()));
    }
    Ok(parts.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each file holds its own path.
    fn tree(files: &[&'static str], links: &[(&str, &str)]) -> Tree {
        let mut tree = Tree::default();
        files.iter().for_each(|&path| tree.add_file(path, 1, || Ok(path.into())).unwrap());
        links.iter().for_each(|&(path, target)| tree.add_link(path, target.into()).unwrap());
        tree
    }

    #[test]
    fn links_inside_the_tree_become_copies_and_stray_ones_elsewhere_are_harmless() {
        let links = [
            ("app/templates", "../shared"),
            ("app/LICENSE", "templates/../LICENSE"),
            ("shared/again.yaml", "a.yaml"),
            ("build-output", "/tmp/out"),
        ];
        let tree = tree(&["app/Chart.yaml", "apple/b.yaml", "shared/a.yaml", "LICENSE"], &links);
        let expected = [
            ("Chart.yaml", "app/Chart.yaml"),
            ("LICENSE", "LICENSE"),
            ("templates/a.yaml", "shared/a.yaml"),
            ("templates/again.yaml", "shared/a.yaml"),
        ];
        assert_eq!(tree.at("app").files().unwrap(), expected.map(|(k, v)| (k.into(), v.into())).into());
    }

    #[test]
    fn links_that_escape_or_loop_are_refused() {
        let read = |target| tree(&["app/Chart.yaml"], &[("app/link", target)]).at("app").files().unwrap_err();
        assert!(matches!(read("/etc/hostname"), FetchError::Escape(path) if path == "app/link"));
        assert!(matches!(read("../../outside"), FetchError::Escape(_)));
        assert!(matches!(read("link"), FetchError::LinkLoop(_)));
        assert!(matches!(read(".."), FetchError::LinkLoop(_)));
    }

    #[test]
    fn copies_made_by_links_count_against_the_limit() {
        let mut tree = tree(&[], &[("b", "a"), ("c", "a")]);
        tree.add_file("a", 1, || Ok(vec![0; limits::BUNDLE_BYTES / 2].into())).unwrap();
        assert!(matches!(tree.at("").files(), Err(FetchError::TooLarge { .. })));
    }

    #[test]
    fn the_nearest_chart_is_found_and_a_tie_is_refused() {
        let tree = tree(&["./x/a/Chart.yaml", "x/a/charts/db/Chart.yaml", "x\\b\\Chart.yaml"], &[]);
        assert_eq!(tree.find_chart("x/a/").unwrap(), "x/a");
        assert_eq!(tree.find_chart("x/a/charts").unwrap(), "x/a/charts/db");
        assert!(
            matches!(tree.find_chart(""), Err(FetchError::SeveralCharts(a, b)) if a == "x/a" && b == "x/b")
        );
        assert!(matches!(tree.find_chart("y"), Err(FetchError::NoChartFile(_))));
        assert!(matches!(tree.find_chart("../x"), Err(FetchError::Escape(_))));
    }
}
