//! Files that hold keys.

use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::Error;

/// A file that only its owner can read, and that appears whole or not at all.
///
/// It is opened before the hub is asked for anything, so that no key is admitted and then has nowhere to go.
pub(super) struct PrivateFile {
    path: PathBuf,
    draft: NamedTempFile,
}

impl PrivateFile {
    pub(super) fn new(path: &Path) -> Result<Self, Error> {
        Self::replacing(path, <[u8]>::is_empty)
    }

    /// A file that is there already is replaced only if its content passes the test.
    pub(super) fn replacing(path: &Path, is_dispensable: impl Fn(&[u8]) -> bool) -> Result<Self, Error> {
        if path.exists()
            && !(path.is_file() && std::fs::read(path).is_ok_and(|it| it.is_empty() || is_dispensable(&it)))
        {
            return Err(Error::advised(
                format!("{} exists, and holds something else", path.display()),
                "give --out the name of a new file",
            ));
        }
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(path));
        Ok(Self {
            path: path.to_owned(),
            draft: draft.map_err(|source| Error::Write { path: path.to_owned(), source })?,
        })
    }

    pub(super) fn write(self, content: &[u8]) -> Result<(), Error> {
        let Self { path, mut draft } = self;
        let written = draft.write_all(content).and_then(|()| draft.as_file().sync_all());
        written
            .and_then(|()| draft.persist(&path).map(drop).map_err(|failure| failure.error))
            .map_err(|source| Error::Write { path, source })
    }
}
