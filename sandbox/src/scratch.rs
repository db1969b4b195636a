//! Temporary folders, all under one that is removed when this process ends, however it ends.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("atoll-").expect("cannot make a temporary folder").keep();
    // A server that is still being killed can add a file, and so fail the first try.
    let janitor = executor(r#"rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#).arg(&root).spawn();
    (root, janitor.expect("cannot run sh"))
});

/// A shell that runs `will` once this process has ended, which it sees as the end of its input.
/// It leads a new process group, so that Ctrl-C does not reach it.
pub(crate) fn executor(will: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("trap '' HUP; read -r _; {will}"), "sh"]).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

pub(crate) fn root() -> &'static Path {
    &ROOT.0
}

/// A new empty folder, removed when it is dropped.
pub fn scratch(name: &str) -> TempDir {
    TempDir::with_prefix_in(format!("{name}-"), root()).expect("cannot make a temporary folder")
}

/// Writes a file, and the folders above it.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) {
    let folders = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let written = folders.and_then(|()| std::fs::write(path, content));
    written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
}

pub(crate) fn read(path: &Path) -> Vec<u8> {
    std::fs::read(path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

pub(crate) fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&read(path)).into_owned()
}
