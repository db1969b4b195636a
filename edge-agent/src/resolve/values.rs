//! Helm values: the spec's own, and those that `valuesFrom` reads on the cluster.

use atoll_bundle::{merge_values, yaml};
use atoll_protocol::Digest;
use atoll_protocol::spec::{Content, ValuesLayer};
use atoll_protocol::status::Stage;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::secrets::Secrets;
use super::{Setback, account, decrypt};
use crate::cluster::core_id;
use crate::manifest::ObjectId;
use crate::site::Site;

/// The values of one render, and who read them.
pub(crate) struct Values {
    pub(super) merged: Map<String, Value>,
    /// Of what was read on the cluster, if anything was.
    pub(crate) digest: Option<Digest>,
    /// The account that deploys, if it is not the agent's own.
    pub(super) user: Option<String>,
    pub(super) secrets: Secrets,
}

impl Values {
    /// Reads and merges the layers, as the account that will deploy.
    pub(crate) async fn gather(site: &Site, content: &Content) -> Result<Self, Setback> {
        let user = account::user(site, content).await?;
        let (mut merged, mut read_here, mut secrets) = (Map::new(), Vec::new(), Secrets::default());
        let plaintexts = decrypt::values(site, content).await?;
        plaintexts.values().for_each(|value| secrets.add(value));
        for layer in &content.values {
            if let ValuesLayer::Inline(values) = layer {
                merge_values(&mut merged, values.clone());
                merged.values_mut().for_each(|value| decrypt::substitute(value, &plaintexts));
            }
            let Some((id, key)) = source(layer) else { continue };
            let values = match sent_along(content, &id) {
                Some(object) => read(&id, object, key),
                None => {
                    let found = site.cluster.acting_as(user.as_deref()).get(&id).await;
                    let found = found
                        .map_err(|error| Setback::refused(Stage::Values, format!("read {id}"), &error))?;
                    let values = found
                        .ok_or_else(|| format!("{id} does not exist"))
                        .and_then(|it| read(&id, &it, key));
                    values.inspect(|values| read_here.push(values.clone()))
                }
            };
            let values = values
                .map_err(|why| Setback::passing(Stage::Values, format!("cannot read valuesFrom: {why}")))?;
            if id.kind == "Secret" {
                values.values().for_each(|value| secrets.add(value));
            }
            merge_values(&mut merged, values);
        }
        let digest = (!read_here.is_empty()).then(|| Digest::of_document(&read_here));
        Ok(Self { merged, digest, user, secrets })
    }
}

/// The objects on the cluster that the values depend on.
pub(crate) fn references(content: &Content) -> impl Iterator<Item = ObjectId> {
    content.values.iter().filter_map(source).map(|(id, _)| id).filter(|id| sent_along(content, id).is_none())
}

/// The object and the key that a layer is read from.
pub(crate) fn source(layer: &ValuesLayer) -> Option<(ObjectId, &str)> {
    let (kind, key) = match layer {
        ValuesLayer::Inline(_) => return None,
        ValuesLayer::ConfigMap(key) => ("ConfigMap", key),
        ValuesLayer::Secret(key) => ("Secret", key),
    };
    Some((core_id(kind, Some(&key.namespace), &key.name), &key.key))
}

/// The object, if the hub sends it with the bundle.
pub(crate) fn sent_along<'a>(content: &'a Content, id: &ObjectId) -> Option<&'a Value> {
    content.downstream_resources.iter().find(|object| {
        let metadata = &object["metadata"];
        object["kind"] == id.kind
            && metadata["name"] == id.name
            && metadata["namespace"].as_str() == id.namespace.as_deref()
    })
}

/// The values under one key of a ConfigMap or a Secret.
pub(crate) fn read(id: &ObjectId, object: &Value, key: &str) -> Result<Map<String, Value>, String> {
    let encoded = if id.kind == "Secret" { "data" } else { "binaryData" };
    let bytes = match object[encoded][key].as_str() {
        Some(text) => BASE64_STANDARD.decode(text).ok(),
        None => object["data"][key].as_str().map(Vec::from),
    };
    let bytes = bytes.ok_or_else(|| format!("{id} has no key {key}"))?;
    yaml::values(&bytes).map_err(|error| format!("{id}, key {key}, {error}"))
}
