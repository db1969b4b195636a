//! Opening what was encrypted with SOPS, by keys that only this cluster holds.

use std::collections::BTreeMap;

use atoll_bundle::{sops, yaml};
use atoll_protocol::Files;
use atoll_protocol::spec::Content;
use atoll_protocol::status::Stage;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Setback;
use super::secrets::Secrets;
use crate::cluster::core_id;
use crate::render::{self, RenderError};
use crate::site::Site;

/// Each of its values is a file of age keys.
const KEYS: &str = "atoll-sops";

/// A bundle's inputs, decrypted.
pub(super) struct Opened {
    pub(super) content: Content,
    pub(super) files: Files,
    pub(super) chart: Option<Files>,
    /// The files that were taken out, since no key fits them.
    pub(super) shut: Vec<(String, Setback)>,
    pub(super) secrets: Secrets,
}

/// A kustomization's tree may hold other clusters' secrets, so there a file that does not open is an
/// error only if the build asks for it.
pub(super) async fn inputs(
    site: &Site,
    content: &Content,
    files: &Files,
    chart: Option<&Files>,
) -> Result<Opened, Setback> {
    let mut opened = Opened {
        content: content.clone(),
        files: files.clone(),
        chart: chart.cloned(),
        shut: Vec::new(),
        secrets: Secrets::default(),
    };
    let is_raw = content.kustomize.is_none() && chart.is_none();
    if content.kustomize.is_some() {
        opened.shut = open_all(site, &mut opened.files, &mut opened.secrets).await;
    }
    let own_chart = opened
        .chart
        .as_mut()
        .filter(|_| matches!(content.chart, Some(atoll_protocol::spec::Chart::Local(_))));
    let overlays = opened.content.overlays.iter_mut().map(|overlay| &mut overlay.files);
    let needed: Vec<_> = overlays.chain(own_chart).chain(is_raw.then_some(&mut opened.files)).collect();
    for files in needed {
        if let Some((_, setback)) = open_all(site, files, &mut opened.secrets).await.into_iter().next() {
            return Err(setback);
        }
    }
    Ok(opened)
}

/// What each ciphertext in the bundle's values files stands for. The hub merges those files as they are,
/// so an encrypted value overrides, and is overridden, like any other.
pub(super) async fn values(site: &Site, content: &Content) -> Result<BTreeMap<String, Value>, Setback> {
    let mut plaintexts = BTreeMap::new();
    for (path, text) in &content.encrypted_values {
        let plain = open(site, path, "yaml", text.as_bytes()).await?;
        let read = |bytes| {
            yaml::values(bytes).map(Value::Object).map_err(|_| failure(path, "it is not a map of values"))
        };
        let mut encrypted = read(text.as_bytes())?;
        sops::drop_comments(&mut encrypted);
        pair(&encrypted, &read(&plain)?, &mut plaintexts);
    }
    Ok(plaintexts)
}

/// Puts the plaintexts in the places of their ciphertexts.
pub(super) fn substitute(value: &mut Value, plaintexts: &BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| substitute(it, plaintexts)),
        Value::Array(items) => items.iter_mut().for_each(|it| substitute(it, plaintexts)),
        Value::String(text) if let Some(plain) = plaintexts.get(text) => *value = plain.clone(),
        _ => {}
    }
}

/// The values of a file that were encrypted.
fn plaintexts(format: &str, encrypted: &[u8], plain: &[u8]) -> Vec<Value> {
    if !matches!(format, "yaml" | "json") {
        let text = String::from_utf8_lossy(plain);
        return text
            .lines()
            .map(|line| line.split_once('=').map_or(line, |(_, value)| value).into())
            .collect();
    }
    let [mut encrypted, plain] =
        [encrypted, plain].map(|bytes| Value::Array(yaml::documents(bytes).unwrap_or_default()));
    let mut pairs = BTreeMap::new();
    sops::drop_comments(&mut encrypted);
    pair(&encrypted, &plain, &mut pairs);
    pairs.into_values().collect()
}

fn pair(encrypted: &Value, plain: &Value, pairs: &mut BTreeMap<String, Value>) {
    match encrypted {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| pair(it, &plain[key], pairs)),
        Value::Array(items) => items.iter().enumerate().for_each(|(at, it)| pair(it, &plain[at], pairs)),
        Value::String(text) if sops::is_ciphertext(text) => drop(pairs.insert(text.clone(), plain.clone())),
        _ => {}
    }
}

async fn open_all(site: &Site, files: &mut Files, secrets: &mut Secrets) -> Vec<(String, Setback)> {
    let encrypted: Vec<_> =
        files.iter().filter_map(|(path, bytes)| Some((path.clone(), sops::format(path, bytes)?))).collect();
    let mut shut = Vec::new();
    for (path, format) in encrypted {
        let bytes = files.remove(&path).unwrap_or_default();
        match open(site, &path, format, &bytes).await {
            Ok(plain) => {
                plaintexts(format, &bytes, &plain).iter().for_each(|value| secrets.add(value));
                files.insert(path, plain.into());
            }
            Err(setback) => shut.push((path, setback)),
        }
    }
    shut
}

async fn open(site: &Site, path: &str, format: &str, bytes: &[u8]) -> Result<Vec<u8>, Setback> {
    let id = core_id("Secret", Some(&site.namespace), KEYS);
    let secret = site
        .cluster
        .get(&id)
        .await
        .map_err(|error| Setback::refused(Stage::Decrypt, format!("read {id}"), &error))?;
    let secret = secret.ok_or_else(|| {
        failure(path, &format!("{id} does not exist; create it, with the cluster's age key"))
    })?;
    let files = secret["data"]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(_, it)| BASE64_STANDARD.decode(it.as_str()?).ok());
    let keys =
        String::from_utf8_lossy(&files.collect::<Vec<_>>().join(&b'\n')).replace(['\r', '\u{feff}'], "");
    // What sops says may quote a key.
    render::decrypt(bytes, format, keys.as_bytes()).await.map_err(|error| match error {
        RenderError::Refused { said, .. } if said.contains("data key") => {
            failure(path, &format!("no key in {id} fits it"))
        }
        RenderError::Refused { .. } => {
            failure(path, "it was changed after it was encrypted; edit it with sops")
        }
        error => failure(path, &error.to_string()),
    })
}

fn failure(path: &str, why: &str) -> Setback {
    Setback::passing(Stage::Decrypt, format!("cannot decrypt {path}: {why}"))
}
