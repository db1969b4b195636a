//! Finds the URL of a kind. Answers are kept, and a miss always asks again, since CRDs come and go.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::Client;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use super::error::{ApiError, Fault, found};
use crate::call::bounded;
use crate::manifest::ObjectId;

/// A kind, whatever its version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Kind {
    pub(crate) group: String,
    pub(crate) name: String,
}

/// Where one version of a kind is served.
#[derive(Clone, Debug)]
pub(crate) struct Resource {
    root: String,
    plural: String,
    pub(crate) namespaced: bool,
}

#[derive(Clone)]
pub(super) struct Discovery {
    client: Client,
    /// By apiVersion and kind. A kind is also filed under its bare group, for any version.
    known: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

impl Kind {
    pub(crate) fn of(id: &ObjectId) -> Self {
        Self { group: id.group.clone(), name: id.kind.clone() }
    }

    pub(super) fn id(&self, namespace: Option<String>, name: String) -> ObjectId {
        ObjectId { group: self.group.clone(), kind: self.name.clone(), namespace, name }
    }
}

impl Resource {
    /// The URL of the collection in a namespace, or in all of them.
    pub(super) fn collection(&self, namespace: Option<&str>) -> String {
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => format!("{}/namespaces/{}/{}", self.root, segment(namespace), self.plural),
            None => format!("{}/{}", self.root, self.plural),
        }
    }
}

/// Keeps a name from a manifest to one segment of a path.
fn segment(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

impl Discovery {
    pub(super) fn new(client: Client) -> Self {
        Self { client, known: Arc::default() }
    }

    /// The given version of a kind.
    pub(super) async fn exact(&self, api_version: &str, kind: &str) -> Result<Resource, ApiError> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(resource) = self.known.lock().await.get(&key) {
            return Ok(resource.clone());
        }
        let root = match api_version.split_once('/') {
            Some((group, version)) => format!("/apis/{}/{}", segment(group), segment(version)),
            None => format!("/api/{}", segment(api_version)),
        };
        let served: APIResourceList = self.read(&root).await?;
        let mut known = self.known.lock().await;
        for entry in served.resources.into_iter().filter(|entry| !entry.name.contains('/')) {
            let resource = Resource { root: root.clone(), plural: entry.name, namespaced: entry.namespaced };
            known.insert((api_version.to_owned(), entry.kind), resource);
        }
        known.get(&key).cloned().ok_or_else(|| unknown(api_version, kind))
    }

    /// Any version of a kind, which is enough to list, watch and delete its objects.
    pub(super) async fn any(&self, kind: &Kind) -> Result<Resource, ApiError> {
        if kind.group.is_empty() {
            return self.exact("v1", &kind.name).await;
        }
        let key = (format!("{}/", kind.group), kind.name.clone());
        if let Some(resource) = self.known.lock().await.get(&key) {
            return Ok(resource.clone());
        }
        let group: APIGroup = self.read(&format!("/apis/{}", segment(&kind.group))).await?;
        for version in group.versions {
            if let Some(resource) = found(self.exact(&version.group_version, &kind.name).await)? {
                self.known.lock().await.insert(key, resource.clone());
                return Ok(resource);
            }
        }
        Err(unknown(&kind.group, &kind.name))
    }

    /// Drops what is known of a kind whose URL has stopped answering.
    pub(super) async fn forget(&self, kind: &Kind) {
        self.known.lock().await.retain(|(_, name), _| *name != kind.name);
    }

    async fn read<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T, ApiError> {
        let request = http::Request::get(path).body(Vec::new());
        let request = request.map_err(|error| ApiError::new(Fault::Invalid, error.to_string()))?;
        Ok(found(bounded(self.client.request(request)).await.map_err(ApiError::from))?.unwrap_or_default())
    }
}

fn unknown(api: &str, kind: &str) -> ApiError {
    let message = format!("the cluster does not serve {kind} in {api}; install its CRD, or mend apiVersion");
    ApiError::new(Fault::UnknownKind, message)
}
