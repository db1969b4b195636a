//! Reading and changing objects, which are named `KIND NAMESPACE/NAME` or `KIND NAME`.
//! The kind may be in any case, or plural.

use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::discovery::{Discovery, Scope};
use serde_json::{Value, json};

use super::ControlPlane;
use crate::wait::Seen;
use crate::{lock, wait_for};

/// The field manager of every change that a test makes.
const MANAGER: &str = "someone-else";

pub(super) type Kind = (ApiResource, Scope);

impl ControlPlane {
    /// An object, if it exists.
    pub async fn get(&self, object: &str) -> Option<Value> {
        let (api, name) = self.locate(object).await?;
        let found = api.get_opt(name).await.unwrap_or_else(|error| panic!("cannot get {object}: {error}"));
        found.map(|found| json!(found))
    }

    /// An object that must exist.
    pub async fn object(&self, object: &str) -> Value {
        self.get(object).await.unwrap_or_else(|| panic!("{object} does not exist"))
    }

    /// The objects of `KIND NAMESPACE`, or of `KIND` everywhere.
    pub async fn list(&self, objects: &str) -> Vec<Value> {
        let (kind, namespace) =
            objects.split_once(' ').map_or((objects, None), |(kind, it)| (kind, Some(it)));
        let (resource, _) = self.kind(kind).await.unwrap_or_else(|| panic!("there is no kind {kind}"));
        let list = self.api(&resource, namespace).list(&ListParams::default()).await;
        list.unwrap_or_else(|error| panic!("cannot list {objects}: {error}"))
            .iter()
            .map(|it| json!(it))
            .collect()
    }

    /// Applies manifests server-side as the manager `someone-else`, taking any fields that others hold.
    pub async fn apply(&self, manifests: impl AsRef<str>) {
        // A new kind is served a moment after it is Established.
        const NOT_SERVED: [&str; 2] = ["could not find the requested resource", "no matches for kind"];
        let attempt = async || {
            let apply = self.kubectl("apply --server-side --force-conflicts --validate=false --filename -");
            let output = apply.args(["--field-manager", MANAGER]).stdin(manifests.as_ref()).await;
            if NOT_SERVED.iter().any(|words| output.stderr.contains(words)) {
                return Err(output.stderr);
            }
            Ok(output)
        };
        wait_for("the kinds to be served", attempt).await.ok();
    }

    /// Changes an object by a JSON merge patch, as the manager `someone-else`.
    pub async fn patch(&self, object: &str, patch: Value) {
        let (api, name) = self.locate(object).await.unwrap_or_else(|| panic!("{object} is of no known kind"));
        let patched = api.patch(name, &patch_params(), &Patch::Merge(patch)).await;
        patched.unwrap_or_else(|error| panic!("cannot patch {object}: {error}"));
    }

    /// Merges fields into an object's status.
    pub async fn patch_status(&self, object: &str, status: Value) {
        let (api, name) = self.locate(object).await.unwrap_or_else(|| panic!("{object} is of no known kind"));
        let patched = api.patch_status(name, &patch_params(), &Patch::Merge(json!({"status": status}))).await;
        patched.unwrap_or_else(|error| panic!("cannot patch the status of {object}: {error}"));
    }

    /// Deletes an object, without waiting for its finalizers.
    pub async fn delete(&self, object: &str) {
        let (api, name) = self.locate(object).await.unwrap_or_else(|| panic!("{object} is of no known kind"));
        let deleted = api.delete(name, &DeleteParams::background()).await;
        deleted.unwrap_or_else(|error| panic!("cannot delete {object}: {error}"));
    }

    /// Waits until an object exists and `holds` is true of it.
    pub async fn wait_for_object(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{object} to be as expected"), async || match self.get(object).await {
            Some(found) if holds(&found) => Ok(found),
            other => Err(seen(other)),
        })
        .await
    }

    /// Waits until an object exists.
    pub async fn wait_until_exists(&self, object: &str) -> Value {
        self.wait_for_object(object, |_| true).await
    }

    /// Waits until an object does not exist.
    pub async fn wait_until_gone(&self, object: &str) {
        let gone = async || self.get(object).await.map_or(Ok(()), |found| Err(seen(Some(found))));
        wait_for(&format!("{object} to go"), gone).await;
    }

    pub(super) fn api(&self, resource: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.0.client.clone(), namespace, resource),
            None => Api::all_with(self.0.client.clone(), resource),
        }
    }

    async fn locate<'a>(&self, object: &'a str) -> Option<(Api<DynamicObject>, &'a str)> {
        let (kind, path) =
            object.split_once(' ').expect("name an object as KIND NAMESPACE/NAME or KIND NAME");
        let (resource, scope) = self.kind(kind).await?;
        Some(match (path.split_once('/'), scope) {
            (Some((namespace, name)), Scope::Namespaced) => (self.api(&resource, Some(namespace)), name),
            (None, Scope::Cluster) => (self.api(&resource, None), path),
            (_, scope) => panic!("{object} is not named as its scope ({scope:?}) requires"),
        })
    }

    async fn kind(&self, kind: &str) -> Option<Kind> {
        let is_it = |(it, _): &&Kind| it.kind.eq_ignore_ascii_case(kind) || it.plural == kind;
        let known = || lock(&self.0.kinds).iter().find(is_it).cloned();
        if known().is_none() {
            let discovery = Discovery::new(self.0.client.clone()).run_aggregated().await;
            let discovery = discovery.unwrap_or_else(|error| panic!("cannot discover the API: {error}"));
            let kinds =
                discovery.groups_alphabetical().into_iter().flat_map(|group| group.resources_by_stability());
            *lock(&self.0.kinds) = kinds.map(|(resource, details)| (resource, details.scope)).collect();
        }
        known()
    }
}

pub(super) fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() }
}

fn seen(object: Option<Value>) -> Seen {
    let Some(mut object) = object else { return Seen("it does not exist".to_owned()) };
    object["metadata"]["managedFields"].take();
    Seen(format!("{object:#}"))
}
