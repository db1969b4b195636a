//! A private folder, and the tools that are run in it. Rendered files hold Secrets.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use atoll_protocol::{Files, limits};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::RenderError;

/// How much of a tool's complaints is kept.
const STDERR_BYTES: usize = 64 * 1024;

/// Deleted when it is dropped.
pub(super) struct Workshop(TempDir);

/// What a tool printed, if it succeeded.
pub(super) struct Printed {
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: String,
}

impl Workshop {
    pub(super) fn new() -> Result<Self, RenderError> {
        let private = std::fs::Permissions::from_mode(0o700);
        Ok(Self(tempfile::Builder::new().prefix("atoll-render-").permissions(private).tempdir()?))
    }

    pub(super) fn path(&self, below: &str) -> PathBuf {
        self.0.path().join(below)
    }

    /// Writes files into a folder of the workshop.
    pub(super) async fn write(&self, folder: &str, files: Files) -> Result<(), RenderError> {
        let root = self.path(folder);
        crate::blocking(move || {
            for (file, bytes) in &files {
                if !Path::new(file).components().all(|part| matches!(part, Component::Normal(_))) {
                    return Err(RenderError::file(file, "the path leads outside its folder"));
                }
                let path = root.join(file);
                std::fs::create_dir_all(path.parent().unwrap_or(&root))?;
                std::fs::write(path, bytes)?;
            }
            Ok(())
        })
        .await
    }

    /// Every file below a folder of the workshop, if that exists.
    pub(super) async fn read(&self, folder: &str) -> Result<Files, RenderError> {
        let root = self.path(folder);
        crate::blocking(move || {
            std::fs::create_dir_all(&root)?;
            let (mut files, mut size) = (Files::new(), 0);
            for entry in walkdir::WalkDir::new(&root) {
                let entry = entry.map_err(std::io::Error::from)?;
                let Ok(path) = entry.path().strip_prefix(&root) else { continue };
                if entry.file_type().is_file() {
                    size += entry.metadata().map_err(std::io::Error::from)?.len();
                    if size > limits::RENDER_BYTES as u64 {
                        return Err(RenderError::TooLarge);
                    }
                    files.insert(path.to_string_lossy().into_owned(), std::fs::read(entry.path())?.into());
                }
            }
            Ok(files)
        })
        .await
    }

    /// Runs a tool to its end. Its complaints lose the workshop's path, which differs each time.
    pub(super) async fn run(&self, tool: &'static str, mut command: Command) -> Result<Printed, RenderError> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(|error| match error.kind() {
            ErrorKind::NotFound => RenderError::NotInstalled(tool),
            _ => error.into(),
        })?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (stdout, stderr) =
            tokio::try_join!(head(stdout, limits::RENDER_BYTES + 1), head(stderr, STDERR_BYTES))?;
        let status = child.wait().await?;
        let root = self.0.path().canonicalize()?;
        let stderr = String::from_utf8_lossy(&stderr).replace(&format!("{}/", root.display()), "");
        match status.code() {
            _ if stdout.len() > limits::RENDER_BYTES => Err(RenderError::TooLarge),
            Some(0) => Ok(Printed { stdout, stderr }),
            Some(_) => Err(RenderError::Refused { tool, said: complaint(&stderr) }),
            None => Err(RenderError::Killed { tool }),
        }
    }
}

/// The start of what a pipe carries. The rest is read too, so that its writer can finish.
async fn head(pipe: Option<impl AsyncRead + Unpin>, bytes: usize) -> std::io::Result<Vec<u8>> {
    let mut kept = Vec::new();
    if let Some(mut pipe) = pipe {
        (&mut pipe).take(bytes as u64).read_to_end(&mut kept).await?;
        tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await?;
    }
    Ok(kept)
}

/// A tool's error on one line. A schema's complaints come in no fixed order, so lists are sorted.
fn complaint(stderr: &str) -> String {
    let error = stderr.split_once("Error: ").map_or(stderr, |(_, error)| error);
    let useful = |line: &&str| !line.is_empty() && !line.starts_with("Use --debug flag");
    let mut lines: Vec<_> = error.lines().map(str::trim).filter(useful).collect();
    lines.chunk_by_mut(|a, b| a.starts_with("- ") && b.starts_with("- ")).for_each(<[_]>::sort_unstable);
    lines.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_is_one_line_whatever_the_order_of_its_list() {
        let said = |list: &str| {
            complaint(&format!("a warning\nError: values are bad:\n{list}\nUse --debug flag to see\n"))
        };
        assert_eq!(said("- at b\n- at a\n"), "values are bad: - at a - at b");
        assert_eq!(said("- at a\n- at b\n"), "values are bad: - at a - at b");
    }

    #[tokio::test]
    async fn no_file_is_written_outside_the_workshop() {
        let workshop = Workshop::new().unwrap();
        let error = workshop.write("chart", Files::from([("../x".to_owned(), "".into())])).await.unwrap_err();
        assert_eq!(error.to_string(), "../x: the path leads outside its folder");
        assert!(!workshop.path("x").exists());
    }
}
