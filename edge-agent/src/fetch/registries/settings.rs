//! The file `registries.yaml`: TLS settings by host, and mirrors.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Access, Scope};
use crate::fetch::metadata::from_yaml;
use crate::fetch::tls::Trust;

/// An unknown key is an error: a misspelt `mirrors` would send an air-gapped site to the internet.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    hosts: Option<BTreeMap<String, Option<Host>>>,
    mirrors: Option<BTreeMap<String, Vec<String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Host {
    ca: Option<String>,
    #[serde(rename = "plainHTTP", alias = "plainHttp")]
    plain_http: bool,
    insecure_skip_verify: bool,
}

#[derive(Default)]
pub(super) struct Settings {
    pub(super) hosts: Vec<(Scope, Access)>,
    pub(super) mirrors: Mirrors,
}

impl Settings {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let file = from_yaml::<Option<File>>(text.as_bytes())
            .map_err(|error| error.to_string())?
            .unwrap_or_default();
        let hosts = file.hosts.into_iter().flatten().map(|(name, host)| {
            let Host { ca, plain_http, insecure_skip_verify } = host.unwrap_or_default();
            let trust = Trust { authorities: ca.into_iter().collect(), skip_verify: insecure_skip_verify };
            (Scope::of(&name), Access { trust, plain_http, ..Access::default() })
        });

        let mut mirrors = BTreeMap::new();
        for (prefix, targets) in file.mirrors.into_iter().flatten() {
            let shown = atoll_protocol::redact_url(&prefix);
            if targets.is_empty() {
                return Err(format!("{shown} has no mirrors; list at least one"));
            }
            if !targets.iter().chain([&prefix]).all(|url| url.contains("://") || url.contains('@')) {
                return Err(format!(
                    "{shown} and its mirrors each need a scheme, such as https:// or oci://"
                ));
            }
            let bare = |url: &String| url.trim_end_matches('/').to_owned();
            mirrors.insert(without_login(&bare(&prefix)), targets.iter().map(bare).collect());
        }
        Ok(Self { hosts: hosts.collect(), mirrors: Mirrors(mirrors) })
    }
}

/// URL prefixes, and what takes the place of each. Neither ends in a slash.
#[derive(Default, PartialEq)]
pub(super) struct Mirrors(BTreeMap<String, Vec<String>>);

impl Mirrors {
    /// The addresses to try in place of `url`, by the longest prefix that ends where a part of it ends.
    pub(super) fn rewrite(&self, url: &str) -> Option<Vec<String>> {
        let url = without_login(url);
        // A prefix sorts before all longer ones that start with it.
        self.0.iter().rev().find_map(|(prefix, targets)| {
            let rest = url.strip_prefix(prefix)?;
            // After a host, a colon starts a port. After a path, it starts a tag.
            let has_path = prefix.rsplit("://").next().is_some_and(|place| place.contains('/'));
            let at_boundary =
                rest.is_empty() || rest.starts_with(['/', '?']) || (has_path && rest.starts_with([':', '@']));
            at_boundary.then(|| targets.iter().map(|target| format!("{target}{rest}")).collect())
        })
    }
}

/// The URL with its host in lower case, and without the user and password that were meant for that host.
fn without_login(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or(authority).to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_that_ends_at_a_boundary_is_rewritten() {
        let text = "mirrors:
  https://a.example/: [http://one.example/a/, http://two.example]
  https://a.example/beta: [http://beta.example]
  oci://r.example: [oci://one.example:5000/r]
  oci://r.example/app: [oci://one.example:5000/renamed]";
        let mirrors = Settings::parse(text).unwrap().mirrors;
        let rewrite = |url| mirrors.rewrite(url).unwrap_or_default().join(" ");
        assert_eq!(
            rewrite("https://me:pw@A.example/x.tgz"),
            "http://one.example/a/x.tgz http://two.example/x.tgz"
        );
        assert_eq!(rewrite("https://a.example"), "http://one.example/a http://two.example");
        assert_eq!(rewrite("https://a.example/beta/x.tgz"), "http://beta.example/x.tgz");
        assert_eq!(rewrite("oci://r.example/app:1.0.0"), "oci://one.example:5000/renamed:1.0.0");
        assert_eq!(rewrite("oci://r.example/apple"), "oci://one.example:5000/r/apple");
        for other in ["https://a.example.other.example/x", "https://a.example:8443/x", "http://a.example/x"] {
            assert_eq!(rewrite(other), "");
        }
    }

    #[test]
    fn a_mistake_is_named() {
        let mistakes = [
            ("hosts: {}\nmirors: {}", "line 2"),
            ("hosts: {r.example: {plainhttp: true}}", "plainHTTP"),
            ("mirrors: {oci://r.example: []}", "has no mirrors"),
            ("mirrors: {r.example: [oci://one.example]}", "need a scheme"),
        ];
        for (text, expected) in mistakes {
            let error = Settings::parse(text).err().unwrap();
            assert!(error.contains(expected) && !error.contains('\n'), "{error}");
        }
        for empty in ["", "# nothing yet\n", "hosts:\nmirrors:\n"] {
            assert!(Settings::parse(empty).is_ok(), "{empty:?}");
        }
    }
}
