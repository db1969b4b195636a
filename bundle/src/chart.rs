//! What `helm.repo`, `helm.chart` and `helm.version` point at, told from their text alone.

use atoll_protocol::redact_url;
use atoll_protocol::spec::RemoteChart;

use crate::options::Helm;

/// Longest first, so that `tar.gz` is found before anything that it ends in.
const ARCHIVE_FORMATS: &[&str] =
    &["tar.bz2", "tar.zst", "tar.gz", "tar.xz", "tbz2", "tzst", "tgz", "txz", "tar", "zip"];

/// Hosts whose addresses need no scheme.
const FORGES: &[&str] = &["github.com/", "gitlab.com/", "bitbucket.org/"];

/// A chart reference that cannot work. Addresses in it are redacted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ChartError {
    #[error("`helm.repo` {0} is not a chart repository; start it with https://, http:// or oci://")]
    Repository(String),
    #[error("`helm.repo` is {0}, but no chart is named; set `helm.chart`")]
    Unnamed(String),
    #[error(
        "`helm.chart` {0} is neither a folder of the bundle nor an address; mend the path, or set `helm.repo`"
    )]
    NotFound(String),
    #[error("`helm.chart` {0} has a scheme that is not supported; use https://, oci:// or git::")]
    Scheme(String),
    #[error("cannot tell what kind of archive {0} is; add ?archive=tgz, or put git:: before a Git address")]
    Format(String),
    #[error(
        "the checksum of {0} is malformed; write md5, sha1, sha256 or sha512, a colon and the hex digits"
    )]
    Checksum(String),
}

/// The chart that these options name, unless they name none or a path.
pub(crate) fn remote(helm: &Helm) -> Result<Option<RemoteChart>, ChartError> {
    let version = helm.version.clone().unwrap_or_default();
    match (helm.repo.as_deref(), helm.chart.as_deref()) {
        (Some(url), _) | (None, Some(url)) if url.starts_with("oci://") => {
            Ok(Some(RemoteChart::Oci { url: url.trim_end_matches('/').to_owned(), version }))
        }
        (Some(url), _) if !is_http(url) => Err(ChartError::Repository(redact_url(url))),
        (Some(url), Some(name)) => {
            Ok(Some(RemoteChart::Repository { url: url.to_owned(), name: name.to_owned(), version }))
        }
        (Some(url), None) => Err(ChartError::Unnamed(redact_url(url))),
        (None, Some(address)) => by_address(address),
        (None, None) => Ok(None),
    }
}

/// An address for people to read. An SSH user and a `?ref=` are no secrets, and are needed to use it.
pub(crate) fn without_secrets(address: &str) -> String {
    let (location, query) = address.split_once('?').unwrap_or((address, ""));
    let open =
        |pair: &str| matches!(pair.split('=').next(), Some("" | "ref" | "depth" | "archive" | "checksum"));
    let login =
        location.split_once("ssh://").and_then(|(_, rest)| rest.split_once('@')).map(|(login, _)| login);
    let shown = if login.is_some_and(|login| !login.contains(':')) {
        location.to_owned()
    } else {
        redact_url(location)
    };
    match query {
        "" => shown,
        _ if query.split('&').all(open) => format!("{shown}?{query}"),
        _ => format!("{shown}?…"),
    }
}

fn is_http(url: &str) -> bool {
    url.split_once("://")
        .is_some_and(|(scheme, _)| ["http", "https"].iter().any(|http| scheme.eq_ignore_ascii_case(http)))
}

/// `user@host:path`.
fn is_scp(address: &str) -> bool {
    address.split_once(':').is_some_and(|(login, _)| login.contains('@') && !login.contains('/'))
}

fn by_address(text: &str) -> Result<Option<RemoteChart>, ChartError> {
    let (getter, rest) = match text.split_once("::") {
        Some((getter, rest)) if getter.chars().all(|c| c.is_ascii_alphanumeric()) => (getter, rest),
        _ => ("", text),
    };
    let address = Address::parse(rest);
    let url = address.url;
    let is_git = url.starts_with("ssh://") || url.starts_with("git://") || is_scp(url);
    match getter {
        "" | "git" if FORGES.iter().any(|forge| url.starts_with(forge)) => Ok(Some(address.on_forge())),
        "" | "http" | "https" if is_http(url) => address.archive().map(Some),
        "" | "git" | "ssh" if is_git || is_http(url) => Ok(Some(address.git(url.to_owned(), None))),
        "" if !url.contains("://") => Ok(None),
        _ => Err(ChartError::Scheme(redact_url(text))),
    }
}

/// `url//subdir?query`.
struct Address<'a> {
    url: &'a str,
    subdir: Option<&'a str>,
    query: &'a str,
}

impl<'a> Address<'a> {
    fn parse(text: &'a str) -> Self {
        let (location, query) = text.split_once('?').unwrap_or((text, ""));
        let host = location.find("://").map_or(0, |scheme| scheme + 3);
        match location[host..].split_once("//") {
            Some((before, subdir)) => {
                Self { url: &location[..host + before.len()], subdir: Some(subdir), query }
            }
            None => Self { url: location, subdir: None, query },
        }
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.query.as_bytes());
        pairs.find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.into_owned())
    }

    fn subdir(&self, below: Option<&str>) -> Option<String> {
        Some(crate::path::join(below.unwrap_or_default(), self.subdir.unwrap_or_default()))
            .filter(|path| !path.is_empty())
    }

    fn git(&self, url: String, below: Option<&str>) -> RemoteChart {
        // In a query, base64's `+` reads as a space unless its author escaped it.
        let ssh_key = self.parameter("sshkey").map(|key| key.replace(' ', "+"));
        RemoteChart::Git { url, reference: self.parameter("ref"), subdir: self.subdir(below), ssh_key }
    }

    /// `host/owner/repository`, and perhaps a folder in it.
    fn on_forge(&self) -> RemoteChart {
        let end = self.url.match_indices('/').nth(2).map_or(self.url.len(), |(slash, _)| slash);
        let (repository, folder) = self.url.split_at(end);
        self.git(format!("https://{}.git", repository.trim_end_matches(".git")), Some(folder))
    }

    fn archive(&self) -> Result<RemoteChart, ChartError> {
        let named = self.parameter("archive").map(|format| format!(".{format}"));
        let file = named.as_deref().unwrap_or(self.url);
        let format = (ARCHIVE_FORMATS.iter().find(|format| file.ends_with(&format!(".{format}"))))
            .ok_or_else(|| ChartError::Format(redact_url(self.url)))?;
        let checksum = (self.parameter("checksum"))
            .map(|text| checksum(&text).ok_or_else(|| ChartError::Checksum(redact_url(self.url))))
            .transpose()?;
        // The rest of the query may be signed, so it stays exactly as written.
        let is_ours = |pair: &&str| matches!(pair.split('=').next(), Some("" | "archive" | "checksum"));
        let query = self.query.split('&').filter(|pair| !is_ours(pair)).collect::<Vec<_>>().join("&");
        let url = if query.is_empty() { self.url.to_owned() } else { format!("{}?{query}", self.url) };
        Ok(RemoteChart::Archive { url, format: (*format).to_owned(), checksum, subdir: self.subdir(None) })
    }
}

/// As `algorithm:hex`. The number of digits tells the algorithm where none is named.
fn checksum(text: &str) -> Option<String> {
    let text = text.to_lowercase();
    let (named, digits) = text.split_once(':').unwrap_or(("", &text));
    let algorithm = match hex::decode(digits).ok()?.len() {
        16 => "md5",
        20 => "sha1",
        32 => "sha256",
        64 => "sha512",
        _ => return None,
    };
    (named.is_empty() || named == algorithm).then(|| format!("{algorithm}:{digits}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(repo: &str, chart: &str) -> Result<Value, String> {
        let text = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let helm = Helm { repo: text(repo), chart: text(chart), version: text("1.x"), ..Helm::default() };
        let mut chart = json!(remote(&helm).map_err(|error| error.to_string())?);
        for fields in chart.as_object_mut().into_iter().flat_map(|chart| chart.values_mut()) {
            fields.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        Ok(chart)
    }

    #[test]
    fn a_repository_decides_the_form() {
        let oci = json!({"oci": {"url": "oci://r.example/web", "version": "1.x"}});
        assert_eq!(parse("oci://r.example/web", "ignored").unwrap(), oci);
        assert_eq!(parse("", "oci://r.example/web").unwrap(), oci);
        assert_eq!(
            parse("https://r.example/", "web").unwrap(),
            json!({"repository": {"url": "https://r.example/", "name": "web", "version": "1.x"}})
        );
        assert_eq!(parse("", "./charts/web").unwrap(), Value::Null);
    }

    #[test]
    fn an_archive_keeps_only_the_query_that_is_the_servers() {
        let md5 = "ab".repeat(16);
        assert_eq!(
            parse(
                "",
                &format!("https://r.example/get//charts/web?sig=a%2Fb+c&archive=tar.xz&checksum={md5}&v=1")
            )
            .unwrap(),
            json!({"archive": {"url": "https://r.example/get?sig=a%2Fb+c&v=1", "format": "tar.xz",
                "checksum": format!("md5:{md5}"), "subdir": "charts/web"}})
        );
        assert_eq!(
            parse("", "http::http://[::1]:80/web-1.0.tar.gz").unwrap(),
            json!({"archive": {"url": "http://[::1]:80/web-1.0.tar.gz", "format": "tar.gz"}})
        );
    }

    #[test]
    fn each_spelling_of_a_git_address_is_understood() {
        for (text, git) in [
            (
                "git::https://g.example/a.git//web?ref=v1&depth=1",
                json!({"url": "https://g.example/a.git", "reference": "v1", "subdir": "web"}),
            ),
            (
                "git@g.example:team/a//web?sshkey=a+b%2B",
                json!({"url": "git@g.example:team/a", "subdir": "web", "sshKey": "a+b+"}),
            ),
            ("ssh://git@g.example/a", json!({"url": "ssh://git@g.example/a"})),
            (
                "github.com/team/a/charts/web?ref=main",
                json!({"url": "https://github.com/team/a.git", "reference": "main", "subdir": "charts/web"}),
            ),
            ("gitlab.com/team/a.git//web", json!({"url": "https://gitlab.com/team/a.git", "subdir": "web"})),
        ] {
            assert_eq!(parse("", text).unwrap(), json!({"git": git}), "{text}");
        }
    }

    #[test]
    fn a_reference_that_cannot_work_says_why_and_shows_no_password() {
        for (repo, chart, why) in [
            ("r.example", "web", "is not a chart repository"),
            ("https://me:hunter2@r.example", "", "no chart is named"),
            ("", "s3::https://me:hunter2@r.example/web.tgz", "scheme that is not supported"),
            ("", "git::file:///etc", "scheme that is not supported"),
            ("", "git::--upload-pack=x", "scheme that is not supported"),
            ("", "https://r.example/web?token=hunter2", "what kind of archive"),
            ("", "https://r.example/web.tgz?checksum=sha256:abcd", "is malformed"),
        ] {
            let message = parse(repo, chart).unwrap_err();
            assert!(message.contains(why) && !message.contains("hunter2"), "{message}");
        }
    }
}
