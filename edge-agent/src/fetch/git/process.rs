//! Runs `git` in a private folder, shut off from the machine's own Git settings, and watches over it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use atoll_protocol::{limits, redact_url};
use regex::{Captures, Regex};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};
use tokio::time::{Instant, MissedTickBehavior};
use url::Url;

use super::GitError;
use crate::fetch::archive::TAR_BYTES;
use crate::fetch::http::{NetworkError, STALL_TIMEOUT};
use crate::fetch::registries::Access;
use crate::fetch::{FetchError, blocking};

/// How much of the end of Git's error output is kept. Progress comes before, and the cause last.
const COMPLAINT_BYTES: usize = 16 << 10;
const TOO_LARGE: FetchError = FetchError::TooLarge { what: "the repository", limit: limits::BUNDLE_BYTES };

const CREDENTIAL_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$ATOLL_GIT_USERNAME" "$ATOLL_GIT_PASSWORD"; }; f"#;

/// A bare repository whose `origin` is the chart's. Dropping it deletes the folder.
pub(super) struct Git {
    folder: TempDir,
    variables: Vec<(String, OsString)>,
}

impl Git {
    pub(super) fn prepare(url: &str, access: &Access) -> Result<Self, GitError> {
        Self::write_settings(url, access).map_err(|error| GitError::Scratch(error.kind()))
    }

    fn write_settings(url: &str, access: &Access) -> io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("atoll-git-").permissions(private).tempdir()?;
        let mut git = Self { folder, variables: Vec::new() };
        git.set("GIT_DIR", git.folder.path().to_owned());
        git.set("GIT_CONFIG_NOSYSTEM", "1");
        git.set("GIT_CONFIG_GLOBAL", "/dev/null");
        git.set("GIT_ALLOW_PROTOCOL", "http:https:ssh:git");
        git.set("GIT_TERMINAL_PROMPT", "0");
        git.set("LC_ALL", "C");
        // Git reads this one variable in lower case only.
        if let (None, Some(proxy)) = (env::var_os("http_proxy"), env::var_os("HTTP_PROXY")) {
            git.set("http_proxy", proxy);
        }
        // The export must hold what a checkout would.
        fs::create_dir(git.folder.path().join("info"))?;
        git.write("info/attributes", "* -export-ignore -export-subst")?;

        let mut config: Vec<(String, OsString)> = vec![
            ("remote.origin.url".into(), url.into()),
            ("fetch.unpackLimit".into(), "1".into()),
            ("maintenance.auto".into(), "false".into()),
            ("http.sslVerify".into(), (!access.trust.skip_verify).to_string().into()),
        ];
        if !access.trust.authorities.is_empty() {
            config.push((
                "http.sslCAInfo".into(),
                git.write("ca.pem", &access.trust.authorities.join("\n"))?.into(),
            ));
        }
        let origin = Url::parse(url).ok().map(|url| url.origin()).filter(url::Origin::is_tuple);
        if let Some((origin, login)) = origin.zip(access.login.as_ref()) {
            // Unlike a header, a helper for one origin is not consulted after a redirect to another.
            config.push((
                format!("credential.{}.helper", origin.ascii_serialization()),
                CREDENTIAL_HELPER.into(),
            ));
            git.set("ATOLL_GIT_USERNAME", &login.username);
            git.set("ATOLL_GIT_PASSWORD", &login.password);
        }
        config.push(("core.sshCommand".into(), git.ssh_command(access)?.into()));

        git.set("GIT_CONFIG_COUNT", config.len().to_string());
        for (number, (key, value)) in config.into_iter().enumerate() {
            git.set(&format!("GIT_CONFIG_KEY_{number}"), key);
            git.set(&format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        Ok(git)
    }

    /// The files are named relative to the private folder, in which Git runs.
    fn ssh_command(&self, access: &Access) -> io::Result<String> {
        let mut command = String::from("ssh -o BatchMode=yes -o LogLevel=ERROR");
        if let Some(key) = &access.ssh_key {
            self.write("identity", key)?;
            command += " -o IdentitiesOnly=yes -i identity";
        }
        if let Some(hosts) = &access.known_hosts {
            self.write("known_hosts", hosts)?;
            command += " -o UserKnownHostsFile=known_hosts -o StrictHostKeyChecking=yes";
        } else if access.trust.skip_verify {
            command += " -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no";
        } else {
            command += " -o StrictHostKeyChecking=yes";
        }
        Ok(command)
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.to_owned(), value.into()));
    }

    /// Ends every line with a line feed alone, without which `ssh` rejects a key.
    fn write(&self, name: &str, text: &str) -> io::Result<PathBuf> {
        let path = self.folder.path().join(name);
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        text.lines().try_for_each(|line| writeln!(file, "{line}"))?;
        Ok(path)
    }

    /// Runs a command and returns its output. Dropping the future kills it and its helpers.
    pub(super) async fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, FetchError> {
        let mut command = Command::new("git");
        let inherited = env::vars_os().filter(|(name, _)| {
            !name.as_encoded_bytes().starts_with(b"GIT_")
                && !name.as_encoded_bytes().starts_with(b"SSH_ASKPASS")
        });
        command.args(arguments).env_clear().envs(inherited).envs(self.variables.iter().cloned());
        command.current_dir(self.folder.path()).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut group = Group(command.spawn().map_err(spawn_error)?);

        let (output, complaint) = self.follow(&mut group.0).await?;
        if group.0.wait().await.map_err(spawn_error)?.success() {
            return Ok(output);
        }
        Err(GitError::Failed(cause(&String::from_utf8_lossy(&complaint), self.folder.path())).into())
    }

    /// Reads the child's output to its end, unless it falls silent or fetches too much.
    async fn follow(&self, child: &mut Child) -> Result<(Vec<u8>, Vec<u8>), FetchError> {
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (mut stdout, mut stderr) = pipes.ok_or(GitError::Spawn(io::ErrorKind::BrokenPipe))?;
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let (mut stdout_open, mut stderr_open) = (true, true);
        let (mut fetched, mut alive) = (0, Instant::now());
        let mut ticks = tokio::time::interval(Duration::from_secs(1));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while stdout_open || stderr_open {
            tokio::select! {
                read = stdout.read_buf(&mut output), if stdout_open => stdout_open = read.map_err(spawn_error)? > 0,
                read = stderr.read_buf(&mut complaint), if stderr_open => stderr_open = read.map_err(spawn_error)? > 0,
                _ = ticks.tick() => {
                    let packs = self.folder.path().join("objects/pack");
                    let before = std::mem::replace(&mut fetched, blocking(move || size_of_files(&packs)).await);
                    if fetched == before && alive.elapsed() > STALL_TIMEOUT {
                        return Err(NetworkError::Stalled.into());
                    } else if fetched == before {
                        continue;
                    }
                }
            }
            alive = Instant::now();
            complaint.drain(..complaint.len().saturating_sub(COMPLAINT_BYTES));
            if output.len() > TAR_BYTES || fetched > limits::BUNDLE_BYTES as u64 {
                return Err(TOO_LARGE);
            }
        }
        Ok((output, complaint))
    }
}

/// A child that leads a process group. Git leaves the network to helpers, which would outlive it.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        // A child that has been waited for has no id, so a number that was reused is never signalled.
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _already_gone = kill_process_group(leader, Signal::KILL);
        }
    }
}

fn spawn_error(error: io::Error) -> GitError {
    GitError::Spawn(error.kind())
}

fn size_of_files(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).into_iter().flatten();
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum()
}

/// The first line of Git's error output that is not progress, less whatever is secret or varies.
fn cause(complaint: &str, folder: &Path) -> String {
    let [telling, noise, url] = [
        r"^(fatal|error|ssh): |Permission denied|Host key verification failed|not found$",
        r"^(fatal|error): |unable to access '[^']*': | after \d+ (ms|milliseconds)",
        r"\w+://[^\s']+",
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let mut lines = complaint.split(['\r', '\n']);
    let line = lines.find(|line| telling.is_match(line)).unwrap_or("it failed without saying why");
    let line = noise.replace_all(line, "").replace(&*folder.to_string_lossy(), ".");
    if line.starts_with("could not read Username") {
        return "the server wants a login; give this host's credentials in a Secret labelled atoll/registry"
            .into();
    }
    url.replace_all(line.trim(), |found: &Captures| redact_url(&found[0])).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_holds_no_progress_timing_secret_or_temporary_path() {
        let cases = [
            (
                "fatal: unable to access 'http://g.example/a/': Failed to connect to g.example port 80 after 3 ms: No\n",
                "Failed to connect to g.example port 80: No",
            ),
            (
                "Receiving objects: 9%\rerror: cannot write /tmp/x1/objects\nfatal: early EOF\n",
                "cannot write ./objects",
            ),
            (
                "fatal: repository 'https://me:pw@g.example/a?t=1' not found",
                "repository 'https://g.example/a?…' not found",
            ),
            (
                "Host key verification failed.\r\nfatal: Could not read from remote repository.\n",
                "Host key verification failed.",
            ),
        ];
        for (complaint, expected) in cases {
            assert_eq!(cause(complaint, Path::new("/tmp/x1")), expected);
        }
    }
}
