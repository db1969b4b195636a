//! Running `git` with one repository's credentials, and with none of the machine's settings.

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};

use super::error::Fault;
use super::{GitError, Remote};

const LONGEST_OUTPUT: u64 = 1 << 20;
const INHERITED: [&str; 7] =
    ["PATH", "http_proxy", "https_proxy", "all_proxy", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];

const SETTINGS: [(&str, &str); 10] = [
    ("protocol.allow", "never"),
    ("protocol.http.allow", "always"),
    ("protocol.https.allow", "always"),
    ("protocol.ssh.allow", "always"),
    ("protocol.git.allow", "always"),
    // For the GitRepo's own address, and not for one that a submodule names.
    ("protocol.file.allow", "user"),
    // With these, a git that outlives a killed hub ends by itself.
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
];

/// Both commands find their files through `HOME`, so that no path needs quoting for a shell or for ssh.
const LOGIN_HELPER: &str = r#"!answer() { if [ "$1" = get ]; then cat "$HOME/login"; fi; }; answer"#;
const SSH: &str = "cd && exec ssh -F /dev/null -o BatchMode=yes -o StrictHostKeyChecking=yes \
    -o UpdateHostKeys=no -o IdentitiesOnly=yes -o IdentityFile=key -o ServerAliveInterval=30";
const SSH_OWN_HOSTS: &str = "-o UserKnownHostsFile=known_hosts -o GlobalKnownHostsFile=/dev/null";

/// One poll and its fetch. Credentials are private files for as long as it lasts, and never arguments.
pub(super) struct Session<'a> {
    pub(super) remote: &'a Remote,
    folder: &'a Path,
    home: TempDir,
}

/// Kills `git` and its helpers, unless it has been waited for.
struct Group(Child);

impl<'a> Session<'a> {
    pub(super) fn open(folder: &'a Path, remote: &'a Remote) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let home = TempDir::with_prefix_in("home-", folder)?;
        let files = [
            ("login", remote.login.as_ref().map(String::as_bytes)),
            ("key", remote.ssh_key.as_ref().map(String::as_bytes)),
            ("known_hosts", remote.known_hosts.as_ref().map(String::as_bytes)),
            ("ca.pem", remote.spec.ca_bundle.as_deref()),
        ];
        for (name, content) in files.into_iter().filter_map(|(name, content)| Some((name, content?))) {
            let path = home.path().join(name);
            OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)?.write_all(content)?;
        }
        Ok(Self { remote, folder, home })
    }

    /// An empty folder for a checkout.
    pub(super) fn new_tree(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in("tree-", self.folder)
    }

    /// A folder that is in no repository.
    pub(super) fn home(&self) -> &Path {
        self.home.path()
    }

    /// What `git` prints, if it succeeds in time.
    pub(super) async fn git(
        &self,
        dir: &Path,
        arguments: &[&str],
        limit: Duration,
    ) -> Result<String, GitError> {
        let mut git = Group(self.command().current_dir(dir).args(arguments).spawn().map_err(|error| {
            let is_missing = error.kind() == ErrorKind::NotFound && fs::exists(dir).unwrap_or(false);
            if is_missing { GitError::NotInstalled } else { error.into() }
        })?);
        let (stdout, stderr) = (git.0.stdout.take(), git.0.stderr.take());
        let finished = async { tokio::try_join!(read(stdout), read(stderr), git.0.wait()) };
        let fault = match tokio::time::timeout(limit, finished).await {
            Ok(Ok((stdout, _, status))) if status.success() => return Ok(stdout),
            Ok(Ok((_, stderr, _))) => Fault::of(&stderr.replace(&*dir.to_string_lossy(), ".")),
            Ok(Err(error)) => return Err(error.into()),
            Err(_) => Fault::Silent(limit.as_secs()),
        };
        Err(GitError::Fetch { repo: self.remote.spec.repo.to_string(), fault })
    }

    fn command(&self) -> Command {
        let Remote { spec, login, known_hosts, .. } = self.remote;
        let mut command = Command::new("git");
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command.env_clear().envs(
            std::env::vars_os()
                .filter(|(name, _)| INHERITED.iter().any(|inherited| name.eq_ignore_ascii_case(inherited))),
        );
        command.env("HOME", self.home()).env("GIT_CEILING_DIRECTORIES", self.folder).envs([
            ("LC_ALL", "C"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_SSH_VARIANT", "ssh"),
            (
                "GIT_SSH_COMMAND",
                &if known_hosts.is_some() { format!("{SSH} {SSH_OWN_HOSTS}") } else { SSH.into() },
            ),
        ]);
        if spec.ca_bundle.is_some() {
            command.env("GIT_SSL_CAINFO", self.home().join("ca.pem"));
        }
        // Scoped to the server, so that a submodule or a redirect cannot draw the login elsewhere.
        let (helper, verify) = (format!("credential.{}.helper", spec.repo.server), "http.sslVerify");
        let login = login.as_ref().filter(|_| spec.repo.is_http()).map(|_| (helper.as_str(), LOGIN_HELPER));
        let settings: Vec<_> =
            SETTINGS.into_iter().chain(login).chain(spec.insecure.then_some((verify, "false"))).collect();
        command.env("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, (key, value)) in settings.into_iter().enumerate() {
            command
                .env(format!("GIT_CONFIG_KEY_{index}"), key)
                .env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        command
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.expect("it is piped").take(LONGEST_OUTPUT).read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _already_gone = kill_process_group(leader, Signal::KILL);
        }
    }
}
