//! What a cluster knows about chart hosts: credentials, CAs and mirrors.
//!
//! It all comes from the agent's namespace: the ConfigMap `atoll-registries`, Secrets labelled
//! `atoll/registry`, and Secrets that bundles name. The types that hold credentials have no `Debug`.

mod reload;
mod scope;
mod secret;
mod settings;

use std::collections::BTreeMap;
use std::path::Path;

use atoll_protocol::spec::Content;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::reload::watch;
pub(super) use self::scope::Scope;
use self::secret::SecretData;
use self::settings::{Mirrors, Settings};
use super::FetchError;
use super::tls::Trust;

const CONFIG_MAP: &str = "atoll-registries";
const SETTINGS_KEY: &str = "registries.yaml";
const LABEL: &str = "atoll/registry";

/// One snapshot of the settings.
#[derive(Default, PartialEq)]
pub(crate) struct Registries {
    hosts: Vec<(Scope, Access)>,
    mirrors: Mirrors,
    /// By name, for the bundles that name one.
    secrets: BTreeMap<String, SecretData>,
    /// Why the ConfigMap cannot be read. Without its mirrors, no address is safe to contact.
    broken: Option<String>,
    /// Why each labelled Secret that cannot be read is left out.
    ignored: Vec<String>,
}

/// How to approach one host.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Access {
    pub(super) login: Option<Login>,
    pub(super) trust: Trust,
    /// An OCI address has no scheme of its own to say so.
    pub(super) plain_http: bool,
    pub(super) ssh_key: Option<String>,
    pub(super) known_hosts: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Login {
    pub(super) username: String,
    pub(super) password: String,
}

impl Registries {
    fn new<'a>(config_map: Option<&ConfigMap>, secrets: impl IntoIterator<Item = &'a Secret>) -> Self {
        let mut registries = Self::default();
        match config_map.map(settings).transpose() {
            Ok(settings) => {
                Settings { hosts: registries.hosts, mirrors: registries.mirrors } =
                    settings.unwrap_or_default()
            }
            Err(why) => {
                registries.broken = Some(format!("mend {SETTINGS_KEY} in the ConfigMap {CONFIG_MAP}: {why}"))
            }
        }
        let by_name: BTreeMap<_, _> = secrets.into_iter().map(|secret| (secret.name_any(), secret)).collect();
        for (name, secret) in by_name {
            let data = SecretData::from(secret);
            if secret.labels().get(LABEL).is_some_and(|value| value != "false") {
                match data.hosts() {
                    Ok(hosts) => registries.hosts.extend(hosts),
                    Err(why) => registries.ignored.push(format!("the Secret {name} is ignored: {why}")),
                }
            }
            if !data.is_empty() {
                registries.secrets.insert(name, data);
            }
        }
        registries
    }

    /// Reads the same objects from a file of manifests, or of what `kubectl get -o yaml` prints.
    pub(super) fn from_file(path: &Path) -> Self {
        let read = || {
            let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
            let documents = atoll_bundle::yaml::documents(&bytes).map_err(|error| error.to_string())?;
            let objects: Vec<_> = (documents.iter())
                .flat_map(|document| {
                    document["items"].as_array().map_or(std::slice::from_ref(document), Vec::as_slice)
                })
                .collect();
            let config_maps: Vec<ConfigMap> = of_kind(&objects, "ConfigMap")?;
            let config_map = config_maps.iter().find(|config_map| config_map.name_any() == CONFIG_MAP);
            Ok(Self::new(config_map, &of_kind::<Secret>(&objects, "Secret")?))
        };
        read().unwrap_or_else(|why: String| Self {
            broken: Some(format!("cannot read {}, which ATOLL_REGISTRIES names: {why}", path.display())),
            ..Self::default()
        })
    }

    pub(super) fn access(&self, scope: &Scope) -> Access {
        Access::at(&self.hosts, scope)
    }

    /// The addresses to try in place of `url`, if it has mirrors.
    pub(super) fn mirrors(&self, url: &str) -> Result<Option<Vec<String>>, FetchError> {
        match &self.broken {
            Some(why) => Err(FetchError::Settings(why.clone())),
            None => Ok(self.mirrors.rewrite(url)),
        }
    }

    pub(super) fn ignored(&self) -> &[String] {
        &self.ignored
    }

    /// What the Secret that a bundle names gives for its chart at `scope`. One on the cluster comes before
    /// one among the bundle's downstream resources.
    pub(super) fn bundle_access(&self, content: &Content, scope: &Scope) -> Result<Access, String> {
        let Some(wanted) = &content.helm_secret else { return Ok(Access::default()) };
        let name = &wanted.name;
        let forwarded = || {
            let mut secrets = content.downstream_resources.iter().filter(|object| object["kind"] == "Secret");
            let secret = secrets.find(|secret| secret["metadata"]["name"] == **name)?;
            Some(SecretData::from(&Secret::deserialize(secret).ok()?))
        };
        let data = self.secrets.get(name).cloned().or_else(forwarded);
        let data =
            data.ok_or_else(|| format!("the agent's namespace has no Secret {name} with credentials"))?;
        let access = match &wanted.path {
            Some(folder) => data.for_path(folder),
            None => data.for_chart(scope),
        };
        access.map_err(|why| format!("the Secret {name} is ignored: {why}"))
    }
}

fn settings(config_map: &ConfigMap) -> Result<Settings, String> {
    match config_map.data.as_ref().filter(|data| !data.is_empty()) {
        Some(data) => Settings::parse(data.get(SETTINGS_KEY).ok_or("there is no such key")?),
        None => Ok(Settings::default()),
    }
}

fn of_kind<'a, T: Deserialize<'a>>(objects: &[&'a Value], kind: &str) -> Result<Vec<T>, String> {
    let objects = objects.iter().filter(|object| object["kind"] == kind);
    let invalid = |object: &Value| format!("the {kind} {} is not valid", object["metadata"]["name"]);
    objects.map(|&object| T::deserialize(object).map_err(|_| invalid(object))).collect()
}

impl Access {
    /// All the settings that cover `scope`, the narrowest on top.
    fn at(settings: &[(Scope, Self)], scope: &Scope) -> Self {
        let mut covering: Vec<_> = settings.iter().filter(|(wider, _)| wider.covers(scope)).collect();
        covering.sort_by_key(|(scope, _)| scope);
        let mut access = Self::default();
        covering.iter().for_each(|(_, setting)| access.overlay(setting));
        access
    }

    /// Takes over what `other` sets. Authorities add up.
    pub(super) fn overlay(&mut self, other: &Self) {
        self.login = other.login.clone().or(self.login.take());
        self.ssh_key = other.ssh_key.clone().or(self.ssh_key.take());
        self.known_hosts = other.known_hosts.clone().or(self.known_hosts.take());
        self.plain_http |= other.plain_http;
        self.trust.skip_verify |= other.trust.skip_verify;
        self.trust.authorities.extend_from_slice(&other.trust.authorities);
    }
}

impl Login {
    /// Some hosts take a token as the user alone, and some as the password alone.
    fn of(username: Option<String>, password: Option<String>) -> Option<Self> {
        let (username, password) = (username.unwrap_or_default(), password.unwrap_or_default());
        (!username.is_empty() || !password.is_empty()).then_some(Self { username, password })
    }
}
