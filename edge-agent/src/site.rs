//! What all the workers of one cluster share.

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};

use crate::board::Board;
use crate::cluster::{Cluster, Observer};
use crate::fetch::{Fetcher, Registries};
use crate::health::Health;
use crate::link::Link;
use crate::store::Store;

pub(crate) struct Site {
    /// The agent's own.
    pub(crate) namespace: String,
    pub(crate) kubeconfig: Option<PathBuf>,
    pub(crate) cluster: Cluster,
    pub(crate) observer: Observer,
    pub(crate) store: Store,
    pub(crate) link: Link,
    pub(crate) health: Arc<Health>,
    pub(crate) fetcher: Fetcher,
    pub(crate) registries: watch::Receiver<Arc<Registries>>,
    /// Each render is a Helm process of 50 MB or more, so they take turns.
    pub(crate) renders: Semaphore,
    pub(crate) board: watch::Sender<Board>,
}
