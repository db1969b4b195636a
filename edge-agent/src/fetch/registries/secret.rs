//! The forms in which a Secret gives credentials. No message here quotes a value.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Secret;
use serde::Deserialize;

use super::{Access, Login, Scope};
use crate::fetch::metadata::from_yaml;
use crate::fetch::tls::Trust;

const DOCKER_CONFIG: &str = ".dockerconfigjson";
const PATHS: &str = "secrets-path.yaml";
/// The keys that mean something here. The rest of a Secret is not kept.
const KEYS: [&str; 11] = [
    DOCKER_CONFIG,
    PATHS,
    "host",
    "username",
    "password",
    "ca.crt",
    "cacerts",
    "ssh-privatekey",
    "known_hosts",
    "insecureSkipVerify",
    "basicHTTP",
];

/// A Secret's data, as text.
#[derive(Clone, Default, PartialEq)]
pub(super) struct SecretData(BTreeMap<String, String>);

impl From<&Secret> for SecretData {
    fn from(secret: &Secret) -> Self {
        let data = secret.data.iter().flatten().map(|(key, value)| (key, value.0.as_slice()));
        let typed = secret.string_data.iter().flatten().map(|(key, value)| (key, value.as_bytes()));
        let known = data.chain(typed).filter(|(key, _)| KEYS.contains(&key.as_str()));
        Self(known.map(|(key, value)| (key.clone(), String::from_utf8_lossy(value).into_owned())).collect())
    }
}

impl SecretData {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A value without the BOM and the line ending that it has if it came from a file.
    fn get(&self, key: &str) -> Option<String> {
        let value = self.0.get(key)?.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        (!value.is_empty()).then(|| value.to_owned())
    }

    /// The hosts that a labelled Secret speaks for.
    pub(super) fn hosts(&self) -> Result<Vec<(Scope, Access)>, String> {
        match (self.get(DOCKER_CONFIG), self.get("host")) {
            (Some(config), _) => docker_logins(&config, &self.access()),
            (None, Some(host)) => Ok(vec![(Scope::of(&host), self.access())]),
            (None, None) => Err(format!("it has neither the key host nor {DOCKER_CONFIG}")),
        }
    }

    /// What a Secret that a bundle names gives for that bundle's chart at `scope`.
    pub(super) fn for_chart(&self, scope: &Scope) -> Result<Access, String> {
        let mut access = self.access();
        if let Some(config) = self.get(DOCKER_CONFIG) {
            access.overlay(&Access::at(&docker_logins(&config, &Access::default())?, scope));
        }
        Ok(access)
    }

    /// What `secrets-path.yaml` gives for a bundle's folder: by its name, or else by the first glob.
    pub(super) fn for_path(&self, folder: &str) -> Result<Access, String> {
        let text = self.get(PATHS).ok_or_else(|| format!("it has no key {PATHS}"))?;
        let entries: BTreeMap<String, PathEntry> = from_yaml(text.as_bytes()).map_err(|error| {
            format!("{PATHS} is not valid at line {}", error.location().map_or(1, |place| place.line()))
        })?;
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let matches =
            |pattern: &str| glob::Pattern::new(pattern).is_ok_and(|glob| glob.matches_with(folder, options));
        let entry = entries
            .get(folder)
            .or_else(|| entries.iter().find(|(key, _)| matches(key)).map(|(_, entry)| entry));
        let entry = entry.ok_or_else(|| format!("{PATHS} has no entry for {folder:?}"))?;

        let decoded = |key, value: &Option<String>| {
            value
                .as_deref()
                .map(|value| decode(value).ok_or(format!("{key} in {PATHS} is not base64")))
                .transpose()
        };
        let authorities =
            decoded("caBundle", &entry.ca_bundle)?.into_iter().filter(|pem| !pem.is_empty()).collect();
        Ok(Access {
            login: Login::of(entry.username.clone(), entry.password.clone()),
            trust: Trust { authorities, skip_verify: entry.insecure_skip_verify },
            plain_http: entry.basic_http,
            ssh_key: decoded("sshPrivateKey", &entry.ssh_private_key)?,
            known_hosts: self.get("known_hosts"),
        })
    }

    fn access(&self) -> Access {
        let flag =
            |key| self.get(key).is_some_and(|value| matches!(&*value.to_lowercase(), "true" | "t" | "1"));
        let authorities = ["ca.crt", "cacerts"].iter().filter_map(|key| self.get(key)).collect();
        Access {
            login: Login::of(self.get("username"), self.get("password")),
            trust: Trust { authorities, skip_verify: flag("insecureSkipVerify") },
            plain_http: flag("basicHTTP"),
            ssh_key: self.get("ssh-privatekey"),
            known_hosts: self.get("known_hosts"),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PathEntry {
    username: Option<String>,
    password: Option<String>,
    ca_bundle: Option<String>,
    ssh_private_key: Option<String>,
    insecure_skip_verify: bool,
    #[serde(rename = "basicHTTP")]
    basic_http: bool,
}

/// The logins in Docker's `config.json`, each on top of `common`.
fn docker_logins(config: &str, common: &Access) -> Result<Vec<(Scope, Access)>, String> {
    #[derive(Deserialize)]
    struct Config {
        auths: BTreeMap<String, Auth>,
    }
    #[derive(Deserialize)]
    struct Auth {
        auth: Option<String>,
        username: Option<String>,
        password: Option<String>,
    }

    let Config { auths } = serde_json::from_str(config)
        .map_err(|_| format!("{DOCKER_CONFIG} is not JSON with a map `auths`"))?;
    let host = |(host, Auth { auth, username, password }): (String, Auth)| {
        let login = match auth.filter(|auth| !auth.is_empty()) {
            None => Login::of(username, password),
            Some(auth) => {
                let pair = decode(&auth).unwrap_or_default();
                let pair = pair.trim_end_matches(['\r', '\n']).split_once(':');
                let (username, password) = pair.ok_or("an `auth` is not the base64 of USER:PASSWORD")?;
                Login::of(Some(username.into()), Some(password.into()))
            }
        };
        Ok((Scope::of(&host), Access { login, ..common.clone() }))
    };
    auths.into_iter().map(host).collect()
}

/// Decodes base64 that may be wrapped into lines.
fn decode(text: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn data(key: &str, value: impl ToString) -> SecretData {
        SecretData([(key.to_owned(), value.to_string())].into())
    }

    fn login(access: Access) -> String {
        access.login.map(|login| format!("{} {}", login.username, login.password)).unwrap_or_default()
    }

    #[test]
    fn a_docker_config_gives_the_login_of_the_longest_matching_path() {
        let auths = json!({"auths": {
            "r.example/team": {"username": "team", "password": "t"},
            "https://r.example": {"auth": BASE64_STANDARD.encode("all:p:w\n")},
            "other.example": {},
        }});
        let secret = data(DOCKER_CONFIG, auths);
        let at = |url| login(secret.for_chart(&Scope::of(url)).unwrap());
        assert_eq!(at("oci://r.example/team/app"), "team t");
        assert_eq!(at("oci://r.example/app"), "all p:w");
        assert_eq!(at("oci://other.example/app"), "");
    }

    #[test]
    fn a_folder_is_looked_up_by_name_before_globs() {
        let secret =
            data(PATHS, "'apps/*': {username: any, password: 0123}\napps/web: {username: web, password: no}");
        assert_eq!(secret.for_path("apps/web").map(login).unwrap(), "web no");
        assert_eq!(secret.for_path("apps/db").map(login).unwrap(), "any 0123");
        assert!(secret.for_path("apps/db/deeper").is_err());
    }

    #[test]
    fn a_broken_secret_is_described_without_its_values() {
        let errors = [
            data(PATHS, "web:\n  basicHTTP: hunter2").for_path("web").err(),
            data(DOCKER_CONFIG, json!({"auths": "hunter2"})).hosts().err(),
            data(DOCKER_CONFIG, json!({"auths": {"r.example": {"auth": "hunter2"}}})).hosts().err(),
            data("password", "hunter2").hosts().err(),
        ];
        assert!(errors[0].as_ref().unwrap().ends_with("line 2"));
        assert!(errors.iter().all(|error| !error.as_ref().unwrap().contains("hunter2")));
    }
}
