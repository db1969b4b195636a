//! What all the workers of one cluster share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore, watch};
use tokio::time::Instant;

use crate::board::Board;
use crate::cargo::Cargo;
use crate::cluster::{Cluster, Observer};
use crate::fetch::{Fetcher, Registries};
use crate::health::Health;
use crate::link::Link;
use crate::store::Store;

const RENDERS_AT_ONCE: usize = 2;

pub(crate) struct Site {
    /// The agent's own.
    pub(crate) namespace: String,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) cluster: Cluster,
    pub(crate) observer: Observer,
    pub(crate) store: Store,
    /// An air-gapped cluster has none.
    pub(crate) link: Option<Link>,
    pub(crate) cargo: watch::Sender<Cargo>,
    pub(crate) health: Arc<Health>,
    pub(crate) fetcher: Fetcher,
    pub(crate) registries: watch::Receiver<Arc<Registries>>,
    /// Each render is a Helm process of 50 MB or more, so they take turns.
    pub(crate) renders: Semaphore,
    pub(crate) board: watch::Sender<Board>,
    /// When the default ServiceAccount was last asked for, and whether it existed.
    pub(crate) default_account: Mutex<Option<(Instant, bool)>>,
}

impl Site {
    /// With no link to a hub.
    pub(crate) fn new(
        client: kube::Client,
        namespace: &str,
        kubeconfig: Option<&Path>,
        fetcher: Fetcher,
        registries: watch::Receiver<Arc<Registries>>,
    ) -> Self {
        let cluster = Cluster::new(client.clone());
        Self {
            namespace: namespace.to_owned(),
            kubeconfig: kubeconfig.map(Path::to_owned),
            observer: Observer::new(cluster.clone()),
            cluster,
            store: Store::new(client, namespace),
            link: None,
            cargo: watch::Sender::default(),
            health: Arc::default(),
            fetcher,
            registries,
            renders: Semaphore::new(RENDERS_AT_ONCE),
            board: watch::Sender::default(),
            default_account: Mutex::default(),
        }
    }
}
