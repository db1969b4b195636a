//! The account that a bundle is deployed as.

use atoll_protocol::spec::Content;
use atoll_protocol::status::Stage;
use tokio::time::Instant;

use super::Setback;
use crate::cluster::{ApiError, core_id};
use crate::manifest::ObjectId;
use crate::site::Site;

/// As in Fleet, this account is impersonated if it exists and the bundle names no other.
const DEFAULT: &str = "fleet-default";

/// The user to impersonate, if any.
pub(super) async fn user(site: &Site, content: &Content) -> Result<Option<String>, Setback> {
    let name = content.service_account.as_deref().unwrap_or(DEFAULT);
    let id = core_id("ServiceAccount", Some(&site.namespace), name);
    let exists = match name {
        DEFAULT => default_exists(site, &id).await,
        _ => site.cluster.get(&id).await.map(|found| found.is_some()),
    };
    match exists.map_err(|error| Setback::refused(Stage::Check, format!("read {id}"), &error))? {
        true => Ok(Some(format!("system:serviceaccount:{}:{name}", site.namespace))),
        false if content.service_account.is_none() => Ok(None),
        false => Err(Setback::passing(
            Stage::Check,
            format!("{id} does not exist; create it, or mend serviceAccount"),
        )),
    }
}

/// Bundles that ask together share a request. None takes the answer to one that was sent before it asked.
async fn default_exists(site: &Site, id: &ObjectId) -> Result<bool, ApiError> {
    let asked = Instant::now();
    let mut last = site.default_account.lock().await;
    if let Some((_, exists)) = last.filter(|(sent, _)| *sent > asked) {
        return Ok(exists);
    }
    let sent = Instant::now();
    let exists = site.cluster.get(id).await?.is_some();
    *last = Some((sent, exists));
    Ok(exists)
}
