//! Why a repository cannot be fetched. The words go into the status, so one cause always reads the
//! same: they hold no duration, temporary path or secret.

use atoll_protocol::redact_url;

const LONGEST_CAUSE: usize = 400;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum GitError {
    #[error("git is not on the hub's PATH; install it")]
    NotInstalled,
    #[error("cannot run git in the hub's folder: {0}")]
    Local(String),
    #[error("the Secret {name} {fault}")]
    Secret { name: String, fault: &'static str },
    #[error("{0} needs a key; name a Secret with ssh-privatekey and known_hosts in clientSecretName")]
    NoSshKey(String),
    #[error("{repo} has no {what}; check the GitRepo's branch and revision")]
    NoSuchReference { repo: String, what: String },
    #[error("cannot fetch {repo}: {fault}")]
    Fetch { repo: String, fault: Fault },
}

/// What `git` complained of.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it did not answer within {0} s")]
    Silent(u64),
    #[error("it needs a login; name a Secret with username and password in clientSecretName")]
    LoginNeeded,
    #[error("the login was refused; check the Secret that clientSecretName names")]
    LoginRefused,
    #[error("ssh-privatekey cannot be read; it must be a private key with no passphrase")]
    UnreadableKey,
    #[error("its SSH host key is unknown or has changed; check known_hosts in the Secret")]
    UnknownHost,
    #[error("its certificate is not trusted; give its authority in caBundle")]
    Untrusted,
    #[error("there is no such repository, or the login may not read it")]
    NotFound,
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Other(String),
    #[error("a submodule fails: {0}")]
    InSubmodule(Box<Fault>),
}

impl From<std::io::Error> for GitError {
    fn from(error: std::io::Error) -> Self {
        // The error's own text may name a temporary path.
        Self::Local(error.kind().to_string())
    }
}

impl Fault {
    /// Git has only prose for its errors. This is the one place that reads it.
    pub(super) fn of(stderr: &str) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
        match () {
            () if says(&["could not read Username", "could not read Password"]) => Self::LoginNeeded,
            () if says(&["Load key \""]) => Self::UnreadableKey,
            () if says(&["Authentication failed", "Permission denied (", "error: 403"]) => Self::LoginRefused,
            () if says(&["Host key verification failed"]) => Self::UnknownHost,
            () if says(&["certificate verif", "SSL certificate", "certificate subject"]) => Self::Untrusted,
            () if says(&["' not found", "ository not found", "not appear to be a git repo"]) => {
                Self::NotFound
            }
            () if says(&["Failed to connect", "Connection refused"]) => {
                Self::Unreachable("cannot connect to its server".to_owned())
            }
            () if says(&["unable to access", "ssh: "]) => Self::Unreachable(first_complaint(stderr)),
            () => Self::Other(first_complaint(stderr)),
        }
    }

    /// Whether the server answered, and may only be unable to serve a commit without its history.
    pub(super) fn may_need_history(&self) -> bool {
        match self {
            Self::InSubmodule(fault) => fault.may_need_history(),
            fault => matches!(fault, Self::Other(_)),
        }
    }
}

fn first_complaint(stderr: &str) -> String {
    let complaint = |line| ["fatal: ", "error: ", "ssh: "].iter().find_map(|it| str::strip_prefix(line, it));
    let line = stderr.lines().find_map(complaint).or(stderr.lines().next()).unwrap_or("git failed");
    let line =
        line.strip_prefix("unable to access '").and_then(|it| it.split_once("': ")).map_or(line, |it| it.1);
    let mut words: Vec<_> = line.split_whitespace().collect();
    if let Some(at) = words.windows(3).position(|it| it[0] == "after" && it[1].parse::<u64>().is_ok()) {
        words.drain(at..at + 3);
    }
    let line = words.into_iter().map(redact_url).collect::<Vec<_>>().join(" ");
    line[..line.floor_char_boundary(LONGEST_CAUSE)].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_loses_its_timings_and_passwords() {
        let timed = "fatal: unable to access 'https://h/a/': Operation timed out after 3001 milliseconds\n";
        assert_eq!(Fault::of(timed), Fault::Unreachable("Operation timed out".into()));
        let cloned = "Cloning...\nfatal: clone of 'https://me:hunter2@h/a' failed\nfatal: later\n";
        assert_eq!(Fault::of(cloned), Fault::Other("clone of 'https://h/a' failed".into()));
    }
}
