//! The fields of a GitRepo that say what to fetch, checked once where they enter.

use std::fmt;
use std::time::Duration;

use atoll_protocol::redact_url;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::SignedDuration;
use serde::Deserialize;
use url::Url;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// Read from a GitRepo's `spec`. Its other fields are ignored.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub(crate) struct GitSpec {
    pub(super) repo: Address,
    pub(super) wanted: Wanted,
    /// `None` if only webhooks announce commits.
    pub(super) interval: Option<Duration>,
    pub(super) named_secret: Option<String>,
    pub(super) ca_bundle: Option<Vec<u8>>,
    pub(super) insecure: bool,
    webhook_secret: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Wanted {
    /// `master` as in Fleet, or the server's default branch if there is none.
    DefaultBranch,
    Branch(String),
    /// A tag or a commit.
    Revision(String),
}

/// Where a repository is. Its `Display` and `Debug` forms hold no credentials.
#[derive(Clone, PartialEq)]
pub(super) struct Address {
    /// What `git` is given.
    pub(super) url: String,
    /// Scheme, host and port.
    pub(super) server: String,
    /// The URL as it was written, if it holds a login for HTTP.
    pub(super) with_login: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Written {
    repo: Option<String>,
    branch: Option<String>,
    revision: Option<String>,
    polling_interval: Option<String>,
    disable_polling: Option<bool>,
    client_secret_name: Option<String>,
    ca_bundle: Option<String>,
    #[serde(rename = "insecureSkipTLSVerify")]
    insecure: Option<bool>,
    webhook_secret: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum InvalidSpec {
    #[error("spec.repo is missing; give the repository's URL")]
    NoRepo,
    #[error(
        "spec.repo {0:?} is not a Git address; write https://HOST/PATH, ssh://HOST/PATH or USER@HOST:PATH"
    )]
    Repo(String),
    #[error("spec.{0} {1:?} is not a name that Git allows")]
    Reference(&'static str, String),
    #[error("spec.pollingInterval {0:?} is not a length of time; write one such as 15s or 1h30m")]
    Interval(String),
    #[error("spec.caBundle is not PEM in base64; write the output of `base64 -w0 ca.pem`")]
    CaBundle,
}

impl GitSpec {
    /// The Secret with the login, which need not exist unless the GitRepo names it.
    pub(crate) fn client_secret(&self) -> &str {
        self.named_secret.as_deref().unwrap_or("gitcredential")
    }

    /// The Secret that webhooks are checked with.
    pub(crate) fn webhook_secret(&self) -> &str {
        self.webhook_secret.as_deref().unwrap_or("gitjob-webhook")
    }

    /// The repository's address, without credentials.
    pub(crate) fn url(&self) -> &str {
        &self.repo.url
    }
}

impl TryFrom<Written> for GitSpec {
    type Error = InvalidSpec;

    fn try_from(written: Written) -> Result<Self, InvalidSpec> {
        let given = |text: Option<String>| text.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
        let repo = given(written.repo).ok_or(InvalidSpec::NoRepo)?;
        let wanted = match (given(written.revision), given(written.branch)) {
            (Some(revision), _) => Wanted::Revision(reference("revision", revision)?),
            (None, Some(branch)) => Wanted::Branch(reference("branch", branch)?),
            (None, None) => Wanted::DefaultBranch,
        };
        let interval = given(written.polling_interval).map_or(Ok(DEFAULT_INTERVAL), interval)?;
        Ok(Self {
            repo: Address::parse(&repo).ok_or_else(|| InvalidSpec::Repo(redact_url(&repo)))?,
            wanted,
            interval: (written.disable_polling != Some(true)).then_some(interval),
            named_secret: given(written.client_secret_name),
            ca_bundle: given(written.ca_bundle).map(certificates).transpose()?,
            insecure: written.insecure.unwrap_or_default(),
            webhook_secret: given(written.webhook_secret),
        })
    }
}

/// A name that can pass for neither an option, a pattern nor a refspec.
fn reference(field: &'static str, name: String) -> Result<String, InvalidSpec> {
    let forbidden = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
    if name.starts_with(['-', '+']) || name.contains(forbidden) || name.contains("..") {
        return Err(InvalidSpec::Reference(field, name));
    }
    let short = ["refs/heads/", "refs/tags/"].iter().find_map(|prefix| name.strip_prefix(prefix));
    Ok(short.unwrap_or(&name).to_owned())
}

fn interval(text: String) -> Result<Duration, InvalidSpec> {
    let parsed = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    match parsed.and_then(|parsed| Duration::try_from(parsed).ok()) {
        Some(Duration::ZERO) => Ok(DEFAULT_INTERVAL),
        Some(interval) => Ok(interval.max(SHORTEST_INTERVAL)),
        None => Err(InvalidSpec::Interval(text)),
    }
}

fn certificates(base64: String) -> Result<Vec<u8>, InvalidSpec> {
    let pem = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()).ok();
    pem.filter(|pem| String::from_utf8_lossy(pem).contains("-----BEGIN ")).ok_or(InvalidSpec::CaBundle)
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        if text.starts_with('-') || text.contains(char::is_control) {
            return None;
        }
        let plain = |server| Self { url: text.to_owned(), server, with_login: None };
        if !text.contains("://") {
            let (login, path) = text.split_once(':')?;
            let host = login.rsplit('@').next()?;
            // `transport::address` would have Git run a helper.
            let fits = !host.is_empty() && !login.contains('/') && !path.is_empty() && !path.starts_with(':');
            return fits.then(|| plain(format!("ssh://{host}")));
        }
        let url = Url::parse(text).ok()?;
        let server =
            format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPort]);
        match url.scheme() {
            "http" | "https" => Some(Self {
                url: format!("{server}{}", url.path()),
                with_login: (!url.username().is_empty()).then(|| url.to_string()),
                server,
            }),
            "ssh" | "git" if url.has_host() && url.password().is_none() => Some(plain(server)),
            "file" => Some(plain(server)),
            _ => None,
        }
    }

    pub(super) fn is_ssh(&self) -> bool {
        self.server.starts_with("ssh://")
    }

    pub(super) fn is_http(&self) -> bool {
        self.server.starts_with("http")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

/// What all addresses of one repository share, whatever the transport: `team/shop`.
pub(crate) fn repository_path(address: &str) -> String {
    let path = match address.split_once("://") {
        Some((_, rest)) => rest.split_once('/'),
        None => address.split_once(':'),
    };
    let path = path.map_or("", |(_, path)| path).trim_matches('/').to_lowercase();
    path.strip_suffix(".git").unwrap_or(&path).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(mut spec: Value) -> Result<GitSpec, String> {
        spec.as_object_mut().unwrap().entry("repo").or_insert("https://git.example/a".into());
        serde_json::from_value(spec).map_err(|error| error.to_string())
    }

    #[test]
    fn defaults_are_fleets_and_a_revision_wins_over_a_branch() {
        let spec =
            read(json!({"branch": "", "revision": null, "pollingInterval": "0s", "paths": ["a"]})).unwrap();
        assert_eq!((&spec.wanted, spec.interval), (&Wanted::DefaultBranch, Some(DEFAULT_INTERVAL)));
        assert_eq!([spec.client_secret(), spec.webhook_secret()], ["gitcredential", "gitjob-webhook"]);
        let spec =
            read(json!({"branch": "main", "revision": "refs/tags/v1", "pollingInterval": "1m0s"})).unwrap();
        assert_eq!(
            (spec.wanted, spec.interval),
            (Wanted::Revision("v1".into()), Some(Duration::from_mins(1)))
        );
    }

    #[test]
    fn nothing_can_pass_for_an_option_a_refspec_or_a_helper() {
        for repo in ["--upload-pack=x:y", "ext::sh -c x", "/srv/a", "./a:b", "ftp://host/a", "a\nb:c"] {
            assert!(read(json!({"repo": repo})).unwrap_err().contains("is not a Git address"), "{repo}");
        }
        for branch in ["--force", "+main", "a:b", "v*", "a b"] {
            assert!(read(json!({"branch": branch})).unwrap_err().contains("that Git allows"), "{branch}");
        }
    }

    #[test]
    fn a_login_in_the_address_is_kept_apart_and_never_shown() {
        let spec = read(json!({"repo": "https://me:hunter2@Git.example:8443/a.git"})).unwrap();
        assert_eq!(
            [spec.url(), &spec.repo.server],
            ["https://git.example:8443/a.git", "https://git.example:8443"]
        );
        assert!(spec.repo.with_login.is_some() && !format!("{spec:?}").contains("hunter2"));
        assert!(!read(json!({"repo": "ftp://me:hunter2@host/a"})).unwrap_err().contains("hunter2"));
    }

    #[test]
    fn a_repository_has_one_path_over_every_transport() {
        for address in
            ["https://git.example/Team/shop/", "git@git.example:team/shop.git", "ssh://git@h:22/team/shop"]
        {
            assert_eq!(repository_path(address), "team/shop");
        }
    }
}
