//! Addresses of the form `oci://host/name[:tag][@digest]`.

use std::str::FromStr;

use url::Url;

use crate::fetch::checksum::Checksum;
use crate::fetch::{FetchError, http};

/// Its parts are checked, so that they can go into a request's path as they are.
#[derive(Debug, PartialEq)]
pub(super) struct Reference {
    pub(super) host: String,
    pub(super) name: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<Checksum>,
}

impl Reference {
    /// The URL below which the registry serves this repository.
    pub(super) fn api_root(&self, plain_http: bool) -> Result<Url, FetchError> {
        let scheme = if plain_http { "http" } else { "https" };
        let host = if self.host == "docker.io" { "registry-1.docker.io" } else { &self.host };
        http::parse(&format!("{scheme}://{host}/v2/{}/", self.name))
    }
}

impl FromStr for Reference {
    type Err = FetchError;

    fn from_str(url: &str) -> Result<Self, FetchError> {
        let invalid = || FetchError::Address("write oci://HOST/NAME, and perhaps :TAG or @DIGEST".into());
        let (host, rest) =
            url.strip_prefix("oci://").and_then(|rest| rest.split_once('/')).ok_or_else(invalid)?;
        let rest = rest.trim_end_matches('/');
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (name, version) = rest.split_once(':').map_or((rest, None), |(name, tag)| (name, Some(tag)));
        if host.is_empty() || host.contains(['@', '?', '#', '\\']) || !name.split('/').all(is_word) {
            return Err(invalid());
        }
        Ok(Self {
            host: host.to_owned(),
            name: name.to_owned(),
            tag: version.map(tag).transpose()?,
            digest: digest.map(str::parse).transpose()?,
        })
    }
}

/// The tag that a version is pushed under. A tag cannot hold `+`, so Helm writes `_`.
pub(super) fn tag(version: &str) -> Result<String, FetchError> {
    let tag = version.replace('+', "_");
    if is_word(&tag) {
        Ok(tag)
    } else {
        Err(FetchError::Address(format!("{version:?} is neither a tag nor a version constraint")))
    }
}

fn is_word(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !text.is_empty() && !text.starts_with('.') && text.bytes().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_a_tag_and_a_digest_are_told_apart() {
        let digest = format!("sha256:{}", "ab".repeat(32));
        let reference: Reference = format!("oci://r.example:5000/team/app:1.0.0+b@{digest}").parse().unwrap();
        assert_eq!(reference.api_root(false).unwrap().as_str(), "https://r.example:5000/v2/team/app/");
        assert_eq!((reference.tag.as_deref(), reference.digest), (Some("1.0.0_b"), digest.parse().ok()));
    }

    #[test]
    fn text_that_would_change_the_request_is_refused() {
        let paths = ["", "/", "/a/../b", "/a?x=y", "/a:../b", "/a@sha256:00", "/a b"];
        let urls = paths.map(|path| format!("oci://r.example{path}"));
        for url in urls.iter().map(String::as_str).chain(["oci://me:pw@r.example/a", "https://r.example/a"]) {
            assert!(url.parse::<Reference>().is_err(), "{url}");
        }
    }
}
