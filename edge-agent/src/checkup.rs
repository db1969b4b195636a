//! Trying once what an agent needs, and changing nothing, for `atoll doctor`.

use std::path::Path;
use std::time::Duration;

use async_nats::{ConnectError, ConnectErrorKind};
use atoll_protocol::{Assignment, ClusterName, JoinFile, Signed, SignedError, subject};
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview};
use kube::api::{Api, PostParams};

use crate::agent::{Cause, Error, client};
use crate::call::within;
use crate::store::Store;
use crate::{lease, link};

const ANSWER_TIME: Duration = Duration::from_secs(10);

/// What an API server says to the holder of a kubeconfig.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClusterFacts {
    /// Of Kubernetes.
    pub version: String,
    /// How far this machine's clock is ahead of the API server's, if that gave the time.
    pub clock_ahead: Option<jiff::SignedDuration>,
    /// Whether it may do everything.
    pub is_administrator: bool,
    /// Whether an agent is in charge in the namespace, if that may be read.
    pub has_agent: Option<bool>,
    /// The cluster whose bundles the namespace holds, if it holds any and they may be read.
    pub occupant: Option<ClusterName>,
}

/// Why a cluster cannot get its orders.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LinkTrouble {
    /// No broker was reached.
    #[error(transparent)]
    Unreachable(ConnectError),
    /// The key is revoked, or is another hub's.
    #[error("the broker refuses this cluster's key")]
    Refused,
    /// What the broker holds is not the hub's, or not for this cluster.
    #[error("the assignment on the broker is not valid")]
    Invalid(#[from] SignedError),
}

/// Without a kubeconfig, the usual ones are tried, and `None` says that there is none.
pub async fn cluster(kubeconfig: Option<&Path>, namespace: &str) -> Result<Option<ClusterFacts>, Error> {
    let client = match client(kubeconfig).await {
        Err(Cause::NoCluster) => return Ok(None),
        client => client?,
    };
    let version = within(ANSWER_TIME, client.apiserver_version()).await.map_err(Cause::Cluster)?.git_version;

    let request = http::Request::get("/version").body(Vec::new().into()).expect("it is a valid request");
    let answer = within(ANSWER_TIME, client.send(request)).await.map_err(Cause::Cluster)?;
    let date = answer.headers().get(http::header::DATE);
    let time = date.and_then(|date| DateTimeParser::new().parse_timestamp(date.as_bytes()).ok());
    let clock_ahead = time.map(|time| Timestamp::now().duration_since(time));

    let (all, mut review) = (|| Some("*".to_owned()), SelfSubjectAccessReview::default());
    review.spec.resource_attributes =
        Some(ResourceAttributes { group: all(), resource: all(), verb: all(), ..Default::default() });
    let reviews = Api::all(client.clone());
    let review = within(ANSWER_TIME, reviews.create(&PostParams::default(), &review)).await;
    let is_administrator = review.map_err(Cause::Cluster)?.status.is_some_and(|status| status.allowed);

    let stored = tokio::time::timeout(ANSWER_TIME, Store::new(client.clone(), namespace).status()).await;
    let stored = stored.ok().and_then(Result::ok).flatten();
    let occupant = stored.filter(|it| !it.status.bundles.is_empty()).map(|it| it.cluster);
    let has_agent = lease::is_held(client, namespace, time.unwrap_or_else(Timestamp::now)).await.ok();
    Ok(Some(ClusterFacts { version, clock_ahead, is_administrator, has_agent, occupant }))
}

/// Logs in as the cluster, and returns its assignment if the broker gives one.
pub async fn orders(join: &JoinFile) -> Result<Option<Assignment>, LinkTrouble> {
    let client = link::connect_once(join).await.map_err(|error| match error.kind() {
        ConnectErrorKind::AuthorizationViolation => LinkTrouble::Refused,
        _ => LinkTrouble::Unreachable(error),
    })?;
    let asking = client.request(subject::last_assignment(&join.cluster), Vec::new().into());
    let reply = tokio::time::timeout(ANSWER_TIME, asking).await.ok().and_then(Result::ok);
    let Some(reply) = reply.filter(|reply| !reply.payload.is_empty()) else { return Ok(None) };
    Ok(Some(Signed::from_bytes(&reply.payload)?.open(&join.hub_key, &join.cluster)?))
}
