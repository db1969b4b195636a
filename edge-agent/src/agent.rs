//! The agent as a whole: it works for as long as it holds the Lease, and seeks it again when it is lost.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use atoll_protocol::{ClusterName, JoinError, api};
use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio_util::sync::CancellationToken;

use crate::health::Health;
use crate::identity::Identity;
use crate::lease::Lease;
use crate::render::{self, RenderError};
use crate::resolve::Setback;
use crate::store::Store;
use crate::supervisor::Supervisor;
use crate::vault::VaultError;

/// What an agent is started with.
#[non_exhaustive]
pub struct Config {
    /// Who it is, and where its hub is.
    pub identity: Identity,
    /// The brokers, in place of those that its identity names.
    pub servers: Option<Vec<String>>,
    /// Where it answers probes and scrapes.
    pub http: Option<SocketAddr>,
    /// Its cluster. Without one: `$KUBECONFIG`, `~/.kube/config`, or the cluster that it runs in.
    pub kubeconfig: Option<PathBuf>,
    /// Where it stores revisions and reads registry settings.
    pub namespace: String,
    /// Where it keeps downloaded charts.
    pub cache_dir: Option<PathBuf>,
}

/// Why an agent cannot run, or its stored status cannot be read.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Cause>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Tool(#[from] RenderError),
    #[error("cannot use the kubeconfig {}", .0.display())]
    Kubeconfig(PathBuf, #[source] kube::config::KubeconfigError),
    #[error("there is no cluster to manage; name one with --kubeconfig")]
    NoCluster,
    #[error("cannot set up a client for the cluster")]
    Client(#[from] kube::Error),
    #[error(transparent)]
    Store(#[from] VaultError),
    #[error("cannot listen on {0}; choose another address with --http")]
    Http(SocketAddr, #[source] std::io::Error),
    #[error("the hub refused the enrolment")]
    Enrolment(#[source] api::Error),
    #[error("cannot use the cluster's identity")]
    Identity(#[from] JoinError),
    #[error("the package is refused: {0}")]
    Package(String),
    #[error("no agent answers in namespace {0}; check that it runs")]
    NoAnswer(String),
    #[error("cannot ask the cluster: {}", .0.details())]
    Cluster(crate::call::CallError),
    #[error(transparent)]
    Adoption(crate::helm_record::RecordError),
    #[error("{0}")]
    Unadoptable(String),
    #[error("Fleet's agent runs in namespace {0}, and uninstalls what it no longer knows; stop it first")]
    FleetAgent(String),
    #[error("Atoll's agent runs on this cluster, or its Lease cannot be written; stop the agent first")]
    AgentRuns,
    #[error("no agent has stored a status in namespace {0}; name the agent's with --namespace")]
    NoStatus(String),
    #[error(
        "namespace {namespace} holds the revisions of cluster {found}, and the join file is {given}'s; \
         check --join and --kubeconfig"
    )]
    OtherCluster { namespace: String, found: ClusterName, given: ClusterName },
}

impl From<Setback> for Cause {
    fn from(setback: Setback) -> Self {
        Self::Unadoptable(match setback {
            Setback::Failed(failure) => failure.message,
            Setback::Outage => "the API server does not answer".to_owned(),
        })
    }
}

impl<T: Into<Cause>> From<T> for Error {
    fn from(cause: T) -> Self {
        Self(Box::new(cause.into()))
    }
}

impl Config {
    /// For the default cluster, with a cache in the temporary folder.
    pub fn new(identity: Identity, namespace: String) -> Self {
        Self { identity, servers: None, http: None, kubeconfig: None, namespace, cache_dir: None }
    }
}

/// Runs an agent until it is told to stop. Stopping at any moment is safe.
pub async fn run(config: Config, stop: CancellationToken) -> Result<(), Error> {
    render::check_installed().await?;
    let client = client(config.kubeconfig.as_deref()).await?;
    let health = Arc::new(Health::default());
    let _server = match config.http {
        Some(address) => {
            Some(health.clone().serve(address).await.map_err(|error| Cause::Http(address, error))?)
        }
        None => None,
    };
    while let Some(lease) = stop.run_until_cancelled(Lease::acquire(client.clone(), &config.namespace)).await
    {
        let term = async {
            let store = Store::new(client.clone(), &config.namespace);
            let mut join = config.identity.establish(&store, config.servers.as_deref()).await?;
            join.servers = config.servers.clone().unwrap_or(join.servers);
            tracing::info!(cluster = %join.cluster, "the agent is in charge");
            Supervisor::start(&config, &join, client.clone(), health.clone()).await?.run().await;
            Ok(())
        };
        let outcome: Result<(), Error> = tokio::select! {
                    outcome = term => outcome,
                    () = stop.cancelled() => Ok(()),
                    () = lease.lost() => {
                        tracing::warn!("lost the Lease; nothing is written until it is held again");
        health.stand_down();
                        continue;
                    }
                };
        lease.release().await;
        return outcome;
    }
    Ok(())
}

pub(crate) async fn client(kubeconfig: Option<&Path>) -> Result<kube::Client, Cause> {
    let config = match kubeconfig {
        Some(path) => {
            let unusable = |error| Cause::Kubeconfig(path.to_owned(), error);
            let file = Kubeconfig::read_from(path).map_err(unusable)?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .map_err(unusable)?
        }
        None => kube::Config::infer().await.map_err(|_| Cause::NoCluster)?,
    };
    Ok(config.try_into()?)
}
