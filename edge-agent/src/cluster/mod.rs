//! The API server, in the few verbs that the agent needs, for objects of any kind.
//!
//! Nothing here decides anything. Every call is bounded in time.

mod discovery;
mod error;
mod observer;
mod sighting;

use std::collections::BTreeMap;

use kube::Client;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy,
};
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::discovery::Kind;
use self::discovery::{Discovery, Resource};
pub(crate) use self::error::{ApiError, Fault, found};
pub(crate) use self::observer::{Observer, Subscription};
pub(crate) use self::sighting::{Found, Sighting};
use self::sighting::{Metadata, Partial};
use crate::call::bounded;
use crate::manifest::{Object, ObjectId};

/// How many requests one bundle has in flight.
pub(crate) const CONCURRENCY: usize = 16;
const PAGE: u32 = 500;

/// What a survey found of each object that it looked for.
pub(crate) type Survey = BTreeMap<ObjectId, Sighting>;

/// A handle on the API server, as the agent itself or as an account that it impersonates.
#[derive(Clone)]
pub(crate) struct Cluster {
    client: Client,
    discovery: Discovery,
    user: Option<String>,
}

/// How a server-side apply treats fields that others manage.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// It fails on a conflict.
    Polite,
    /// It takes them.
    Forced,
    /// It shows what taking them would give, and changes nothing.
    DryRun,
}

#[derive(Deserialize)]
struct List<T> {
    metadata: Metadata,
    items: Option<Vec<T>>,
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl Cluster {
    pub(crate) fn new(client: Client) -> Self {
        Self { discovery: Discovery::new(client.clone()), client, user: None }
    }

    /// The same cluster as another user, or as the agent if there is none.
    pub(crate) fn acting_as(&self, user: Option<&str>) -> Self {
        Self { user: user.map(str::to_owned), ..self.clone() }
    }

    /// The agent's own client.
    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// Whether objects of this one's kind live in namespaces.
    pub(crate) async fn is_namespaced(&self, object: &Object) -> Result<bool, ApiError> {
        Ok(self.discovery.exact(object.api_version(), object.kind()).await?.namespaced)
    }

    /// Whether the API server is known to serve this version of a kind.
    pub(crate) async fn serves(&self, api_version: &str, kind: &str) -> bool {
        self.discovery.exact(api_version, kind).await.is_ok()
    }

    /// The live object, in the version that the manifest uses.
    pub(crate) async fn live(&self, object: &Object) -> Result<Option<Value>, ApiError> {
        let get =
            async { self.send(self.home(object).await?.get(object.name(), &GetParams::default())).await };
        found(get.await)
    }

    /// The live object, in any version.
    pub(crate) async fn get(&self, id: &ObjectId) -> Result<Option<Value>, ApiError> {
        let get = async { self.send(self.home_of(id).await?.get(&id.name, &GetParams::default())).await };
        found(get.await)
    }

    /// Every object of a kind in a namespace. For kinds that have few.
    pub(crate) async fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Value>, ApiError> {
        let request = Request::new(self.discovery.any(kind).await?.collection(Some(namespace)));
        let list: List<Value> = self.send(request.list(&ListParams::default())).await?;
        Ok(list.items.unwrap_or_default())
    }

    /// Looks at many objects with one list of metadata for each kind and namespace, and no GET.
    pub(crate) async fn survey<'a>(
        &self,
        ids: impl IntoIterator<Item = &'a ObjectId>,
    ) -> Result<Survey, ApiError> {
        let mut survey = Survey::new();
        for group in by_collection(ids) {
            survey.append(&mut self.survey_collection(&group).await?);
        }
        Ok(survey)
    }

    /// Like [`Cluster::survey`], for one of the groups of [`by_collection`].
    pub(crate) async fn survey_collection(&self, ids: &[ObjectId]) -> Result<Survey, ApiError> {
        let Some(first) = ids.first() else { return Ok(Survey::new()) };
        let kind = Kind::of(first);
        let mut survey: Survey = ids.iter().map(|id| (id.clone(), Sighting::absent())).collect();
        let mut params = ListParams::default().limit(PAGE);
        if ids.len() == 1 && !first.name.contains([',', '=', '\\']) {
            params = params.fields(&format!("metadata.name={}", first.name));
        }
        loop {
            let Some(page) = found(self.page(&kind, first.namespace.as_deref(), &params).await)? else {
                return Ok(survey);
            };
            for sighting in survey.values_mut().filter(|sighting| sighting.found.is_none()) {
                *sighting = page.metadata.absent();
            }
            for Partial { metadata } in page.items.into_iter().flatten() {
                if let Some(sighting) =
                    survey.get_mut(&kind.id(first.namespace.clone(), metadata.name.clone()))
                {
                    *sighting = metadata.present();
                }
            }
            match page.metadata.next_page.filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(&token),
                None => return Ok(survey),
            }
        }
    }

    /// Applies server-side, and returns the object as the server then has it.
    pub(crate) async fn apply(&self, object: &Object, manager: &str, mode: Mode) -> Result<Value, ApiError> {
        let (force, dry_run) = (mode != Mode::Polite, mode == Mode::DryRun);
        let params = PatchParams { force, dry_run, ..PatchParams::apply(manager) };
        let patch = Patch::Apply(object.value());
        self.write(object, self.home(object).await?.patch(object.name(), &params, &patch)).await
    }

    /// Creates an object, and fails with [`Fault::Conflict`] if it exists.
    pub(crate) async fn create(&self, object: &Object, manager: &str) -> Result<Value, ApiError> {
        let params = PostParams { field_manager: Some(manager.to_owned()), dry_run: false };
        self.write(object, self.home(object).await?.create(&params, object.value().to_string().into())).await
    }

    /// Replaces the whole of an object, at the resourceVersion that it names.
    pub(crate) async fn replace(&self, object: &Object, manager: &str) -> Result<Value, ApiError> {
        let params = PostParams { field_manager: Some(manager.to_owned()), dry_run: false };
        let body = object.value().to_string().into();
        self.write(object, self.home(object).await?.replace(object.name(), &params, body)).await
    }

    /// Applies a JSON merge patch.
    pub(crate) async fn merge(&self, id: &ObjectId, patch: &Value, manager: &str) -> Result<Value, ApiError> {
        let params = PatchParams { field_manager: Some(manager.to_owned()), ..PatchParams::default() };
        self.send(self.home_of(id).await?.patch(&id.name, &params, &Patch::Merge(patch))).await
    }

    /// Deletes the object that was seen, and fails with [`Fault::Conflict`] if it has changed since.
    pub(crate) async fn delete(&self, id: &ObjectId, seen: &Sighting) -> Result<(), ApiError> {
        let Some(Found { uid, .. }) = &seen.found else { return Ok(()) };
        let resource_version = (seen.version > 0).then(|| seen.version.to_string());
        let params = DeleteParams {
            // A Job's default would leave its pods behind.
            propagation_policy: Some(PropagationPolicy::Background),
            preconditions: Some(Preconditions { uid: Some(uid.clone()), resource_version }),
            ..DeleteParams::default()
        };
        let request = self.home_of(id).await?.delete(&id.name, &params);
        found(self.send::<serde::de::IgnoredAny>(request).await).map(drop)
    }

    async fn page(
        &self,
        kind: &Kind,
        namespace: Option<&str>,
        params: &ListParams,
    ) -> Result<List<Partial>, ApiError> {
        let list = |resource: Resource| {
            self.send(Request::new(resource.collection(namespace)).list_metadata(params))
        };
        match found(list(self.discovery.any(kind).await?).await)? {
            Some(page) => Ok(page),
            None => {
                // This version is no longer served. The objects may well live on under another.
                self.discovery.forget(kind).await;
                list(self.discovery.any(kind).await?).await
            }
        }
    }

    async fn home(&self, object: &Object) -> Result<Request, ApiError> {
        let resource = self.discovery.exact(object.api_version(), object.kind()).await?;
        Ok(Request::new(resource.collection(object.namespace())))
    }

    async fn home_of(&self, id: &ObjectId) -> Result<Request, ApiError> {
        Ok(Request::new(self.discovery.any(&Kind::of(id)).await?.collection(id.namespace.as_deref())))
    }

    async fn write(&self, object: &Object, request: Built) -> Result<Value, ApiError> {
        let is_secret = object.group().is_empty() && object.kind() == "Secret";
        self.send(request).await.map_err(|error| if is_secret { error.without_values() } else { error })
    }

    async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, ApiError> {
        let invalid = |error: &dyn std::error::Error| ApiError::new(Fault::Invalid, error.to_string());
        let mut request = request.map_err(|error| invalid(&error))?;
        if let Some(user) = &self.user {
            let user = http::HeaderValue::from_str(user).map_err(|error| invalid(&error))?;
            request.headers_mut().insert("Impersonate-User", user);
        }
        Ok(bounded(self.client.request(request)).await?)
    }
}

/// Groups objects by kind and namespace, which is what one list covers.
pub(crate) fn by_collection<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> Vec<Vec<ObjectId>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for id in ids {
        groups.entry((&id.group, &id.kind, &id.namespace)).or_default().push(id.clone());
    }
    groups.into_values().collect()
}

/// The id of an object of the core group.
pub(crate) fn core_id(kind: &str, namespace: Option<&str>, name: &str) -> ObjectId {
    Kind { group: String::new(), name: kind.to_owned() }.id(namespace.map(str::to_owned), name.to_owned())
}

/// The id of a Namespace.
pub(crate) fn namespace_id(name: &str) -> ObjectId {
    core_id("Namespace", None, name)
}
