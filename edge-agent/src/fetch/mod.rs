//! Turns a bundle's chart reference into the chart's files, dependencies included.
//!
//! A fetch is a [`Session`]: one snapshot of the cluster's [`Registries`], plus what the bundle says
//! about its own chart host. Mirrors rewrite the address, a module per kind of source downloads it, and
//! everything is unpacked in memory, so no path in an archive ever touches the disk.
//!
//! An error's text becomes part of a status. It is therefore the same on every retry, and holds no
//! credentials, timings or temporary paths.

mod archive;
mod cache;
mod checksum;
mod choice;
mod dependencies;
mod error;
mod git;
mod http;
mod index;
mod metadata;
mod oci;
pub(crate) mod registries;
mod session;
mod tls;
mod tree;

use std::path::PathBuf;
use std::sync::Arc;

use atoll_protocol::Files;
use atoll_protocol::spec::{Chart, Content};
use atoll_protocol::status::ResolvedChart;
use tokio::sync::watch;

use self::cache::Cache;
pub(crate) use self::error::FetchError;
use self::http::Clients;
pub(crate) use self::registries::Registries;
use self::session::Session;
use self::tree::Tree;
use crate::blocking;

/// Fetches charts. Clones share a cache and connections, and no fetch ever waits for another.
#[derive(Clone)]
pub(crate) struct Fetcher {
    pub(crate) cache: Cache,
    clients: Clients,
    registries: watch::Receiver<Arc<Registries>>,
}

/// A chart that Helm can render without a network.
/// Packages carry it in this form.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct FetchedChart {
    /// By their paths below the folder of `Chart.yaml`.
    pub(crate) files: Files,
    /// What a remote chart's address stood for.
    pub(crate) resolved: Option<ResolvedChart>,
}

impl Fetcher {
    /// `cache_dir` need not exist, and may be wiped or damaged at any time.
    pub(crate) fn new(cache_dir: PathBuf, registries: watch::Receiver<Arc<Registries>>) -> Self {
        Self { cache: Cache::in_folder(&cache_dir), clients: Clients::default(), registries }
    }

    /// For use away from a cluster. It has no cache, and reads the objects that would configure an agent
    /// from the file that `ATOLL_REGISTRIES` names.
    pub(crate) fn standalone() -> Self {
        let file = std::env::var_os("ATOLL_REGISTRIES").filter(|file| !file.is_empty());
        let registries = file.map(|file| Registries::from_file(file.as_ref())).unwrap_or_default();
        let (_, registries) = watch::channel(Arc::new(registries));
        Self { cache: Cache::disabled(), clients: Clients::default(), registries }
    }

    /// The chart that `content` names, if it names one. `files` are the bundle's own.
    ///
    /// `pin` is the version that another cluster resolved, and replaces a range that it lies in.
    /// Dropping the future ends its requests and child processes.
    pub(crate) async fn chart(
        &self,
        content: &Content,
        files: &Files,
        pin: Option<&str>,
    ) -> Result<Option<FetchedChart>, FetchError> {
        let Some(chart) = &content.chart else { return Ok(None) };
        let session = Session::new(self, content);
        let (place, resolved) = match chart {
            Chart::Local(folder) => (Tree::from(files.clone()).at(folder), None),
            Chart::Remote(remote) => {
                let download = session.fetch(&choice::pinned(remote, pin)).await?;
                (download.place, Some(download.resolved))
            }
        };
        let files = if content.disable_dependency_update {
            blocking(move || place.files()).await?
        } else {
            dependencies::vendor(&session, place).await?
        };
        Ok(Some(FetchedChart { files, resolved }))
    }
}
