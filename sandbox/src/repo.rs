//! A folder of Fleet bundles, which can also be a Git repository.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;
use tempfile::TempDir;

use crate::{Chart, Command, scratch};

/// A repository's working tree. Paths are relative to its root.
pub struct Repo(TempDir);

impl Repo {
    /// An empty folder.
    pub fn new() -> Self {
        Self(scratch("repo"))
    }

    /// Its root.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        scratch::write(&self.path().join(path), content);
    }

    /// Writes a chart's files into a folder.
    pub fn write_chart(&self, folder: &str, chart: &Chart) {
        for (path, content) in &chart.files {
            scratch::write(&self.path().join(folder).join(path), content);
        }
    }

    /// A file's text.
    pub fn read(&self, path: &str) -> String {
        scratch::read_text(&self.path().join(path))
    }

    /// Removes a file, or a folder with all in it.
    pub fn remove(&self, path: &str) {
        let full = self.path().join(path);
        let removed = if full.is_dir() { std::fs::remove_dir_all(full) } else { std::fs::remove_file(full) };
        removed.unwrap_or_else(|error| panic!("cannot remove {path}: {error}"));
    }

    /// Moves a file or a folder.
    pub fn rename(&self, from: &str, to: &str) {
        let target = self.path().join(to);
        let folders = target.parent().map_or(Ok(()), std::fs::create_dir_all);
        let moved = folders.and_then(|()| std::fs::rename(self.path().join(from), target));
        moved.unwrap_or_else(|error| panic!("cannot move {from} to {to}: {error}"));
    }

    /// A `git` command in its root.
    pub fn git(&self, words: &str) -> Command {
        let git = Command::new("git", "-c user.name=sandbox -c user.email=sandbox@example.com");
        git.args(words.split_whitespace()).dir(self.path())
    }

    /// Commits everything, at first to a new branch `main`, and returns the commit's id.
    pub async fn commit(&self, message: &str) -> String {
        if !self.path().join(".git").exists() {
            self.git("init --initial-branch main").await.ok();
        }
        self.git("add --all").await.ok();
        self.git("commit --allow-empty --message").arg(message).await.ok();
        self.git("rev-parse HEAD").await.ok().stdout.trim().to_owned()
    }
}

impl Default for Repo {
    fn default() -> Self {
        Self::new()
    }
}

/// The manifest of a ConfigMap, with no namespace.
pub fn config_map(name: &str, data: &[(&str, &str)]) -> String {
    let data = json!(data.iter().copied().collect::<BTreeMap<_, _>>());
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {data}\n")
}

/// The manifest of a Deployment of one container, `app`, with no namespace.
pub fn deployment(name: &str, image: &str) -> String {
    format!(
        "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels:
      app: {name}
  template:
    metadata:
      labels:
        app: {name}
    spec:
      containers:
        - name: app
          image: {image}
"
    )
}
