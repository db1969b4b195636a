//! The disk, confined to a source's root. Every read of a scan goes through here.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::diagnostic::{Diagnostic, Fault};
use crate::path;

/// Takes clean paths from the root. Symbolic links are followed as long as they stay inside it, and
/// out of `.git`, which can hold credentials.
pub(crate) struct Tree {
    root: PathBuf,
}

/// What a folder's entry is, before any link is followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    File,
    Folder,
    Link,
}

impl Tree {
    pub(crate) fn open(root: &Path) -> Result<Self, Fault> {
        let opened = root.canonicalize().and_then(|root| fs::read_dir(&root).map(|_| Self { root }));
        opened.map_err(|error| {
            let message = format!("cannot read the folder {}: {error}", root.display());
            Diagnostic::error("unreadable", message).into()
        })
    }

    pub(super) fn locate(&self, path: &str) -> Result<PathBuf, Fault> {
        let outside = || {
            let message = format!("{path} lies outside the source's files");
            Diagnostic::error("outside-root", message)
                .help("keep what a bundle reads or links to inside the repository")
        };
        if path::escapes(path) {
            return Err(outside().into());
        }
        let real = self.root.join(path).canonicalize().map_err(|error| unreadable(path, &error))?;
        match real.strip_prefix(&self.root) {
            Ok(inside) if inside.iter().all(|part| part != ".git") => Ok(real),
            _ => Err(outside().into()),
        }
    }

    /// Whether the path leads to a folder, wherever that is.
    pub(super) fn is_folder(&self, path: &str) -> bool {
        self.root.join(path).is_dir()
    }

    /// A folder's entries by name, without `.git` and without sockets and the like.
    pub(super) fn list(&self, folder: &str) -> Result<Vec<(String, Kind)>, Fault> {
        let fail = |error| unreadable(folder, &error);
        let mut entries = Vec::new();
        for entry in fs::read_dir(self.locate(folder)?).map_err(fail)? {
            let entry = entry.map_err(fail)?;
            let kind = match entry.file_type().map_err(fail)? {
                _ if entry.file_name() == ".git" => continue,
                kind if kind.is_dir() => Kind::Folder,
                kind if kind.is_symlink() => Kind::Link,
                kind if kind.is_file() => Kind::File,
                _ => continue,
            };
            entries.push((entry.file_name().to_string_lossy().into_owned(), kind));
        }
        entries.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(entries)
    }

    /// A file's bytes, cut one past the limit so that the caller can tell that it was passed.
    pub(crate) fn read(&self, path: &str, limit: usize) -> Result<Vec<u8>, Fault> {
        let real = self.locate(path)?;
        if !real.is_file() {
            return Err(
                Diagnostic::error("unreadable", format!("{} is not a file", path::shown(path))).into()
            );
        }
        let mut bytes = Vec::new();
        let read = fs::File::open(real).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| unreadable(path, &error))
    }
}

fn unreadable(path: &str, error: &io::Error) -> Fault {
    let path = path::shown(path);
    Box::new(match error.kind() {
        io::ErrorKind::NotFound => {
            Diagnostic::error("missing-file", format!("{path} does not exist, or is a link to nothing"))
                .help("mend the path, or add the file")
        }
        kind => Diagnostic::error("unreadable", format!("cannot read {path}: {kind}")),
    })
}
