//! The hub's folder, its broker, and its connection to that broker.

mod child;
mod error;
#[cfg(test)]
pub(crate) mod fixture;
mod folder;
mod revoke;
#[cfg(test)]
mod tests;
mod tether;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use atoll_broker_config::Keys;
use atoll_protocol::{ClusterName, PublicKey, SigningKey, causes, redact_url};

use self::child::Supervisor;
pub use self::error::BrokerError;
use self::folder::Folder;
use self::tether::Tethered;

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// Where a hub's broker runs.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// As a child of the hub.
    Embedded {
        /// `HOST:PORT`.
        listen: String,
    },
    /// Elsewhere, with the configuration that [`init`] wrote.
    Existing {
        /// Its URLs.
        servers: Vec<String>,
    },
}

/// A running broker, and the keys that control it. Dropping it kills an embedded one.
pub(crate) struct Broker {
    keys: Keys,
    urls: Vec<String>,
    client: Client,
    child: Option<Supervisor>,
    /// Held while the agents' account is read, changed and written back.
    revoking: tokio::sync::Mutex<()>,
    folder: Folder,
}

/// Writes keys, credentials and the configuration of a broker that listens on `listen` into `dir`, and
/// returns the path of that configuration. Keys that are there already are kept.
pub fn init(dir: &Path, listen: &str) -> Result<PathBuf, BrokerError> {
    let folder = Folder::lock(dir)?;
    let keys = folder.keys_or_new()?;
    folder.write_credentials(&keys)?;
    folder.write_server_config(&keys, listen)
}

impl Broker {
    /// Takes the folder, sets it up if it is new, starts the broker if it is embedded, and connects.
    pub(crate) async fn start(dir: &Path, location: &Location) -> Result<Self, BrokerError> {
        let (dir, place) = (dir.to_owned(), location.clone());
        let prepared = tokio::task::spawn_blocking(move || prepare(&dir, &place)).await;
        let (folder, keys) = prepared.expect("preparing the folder is not cancelled and does not panic")?;
        let (child, urls) = match location {
            Location::Embedded { listen } => {
                (Some(Supervisor::start(&folder, listen).await?), vec![format!("nats://{listen}")])
            }
            Location::Existing { servers } => (None, servers.clone()),
        };
        let client = connect(&urls, &keys.hub_credentials()).await?;
        Ok(Self { keys, urls, client, child, revoking: Default::default(), folder })
    }

    /// The hub's connection. It reconnects for ever.
    pub(crate) fn client(&self) -> &Client {
        &self.client
    }

    /// The key that signs assignments.
    pub(crate) fn signing_key(&self) -> &SigningKey {
        self.keys.signing_key()
    }

    /// The broker's URLs as the hub reaches it, which agents may not.
    pub(crate) fn urls(&self) -> &[String] {
        &self.urls
    }

    /// Where clones of Git repositories are kept.
    pub(crate) fn git_cache(&self) -> PathBuf {
        self.folder.git_cache()
    }

    /// The token with which the holder of `key` logs in as `cluster`'s agent.
    pub(crate) fn agent_jwt(&self, cluster: &ClusterName, key: &PublicKey) -> Result<String, BrokerError> {
        Ok(self.keys.agent_jwt(cluster, key)?)
    }

    /// Disconnects the holders of these keys and refuses them from now on. Repeating it changes nothing.
    pub(crate) async fn revoke(&self, keys: &[PublicKey]) -> Result<(), BrokerError> {
        if keys.is_empty() {
            return Ok(());
        }
        let _alone = self.revoking.lock().await;
        revoke::revoke(&self.urls, &self.keys, keys).await
    }

    /// Lets an embedded broker finish its writes and exit.
    pub(crate) async fn stop(self) {
        if let Some(child) = self.child {
            child.stop().await;
        }
    }
}

fn prepare(dir: &Path, location: &Location) -> Result<(Folder, Keys), BrokerError> {
    let folder = Folder::lock(dir)?;
    let keys = match location {
        Location::Embedded { listen } => {
            let keys = folder.keys_or_new()?;
            folder.write_server_config(&keys, listen)?;
            keys
        }
        // New keys would be of no use: the broker would not know them.
        Location::Existing { .. } => folder.keys()?.ok_or_else(|| BrokerError::NoKeys(dir.to_owned()))?,
    };
    folder.write_credentials(&keys)?;
    Ok((folder, keys))
}

async fn connect(urls: &[String], credentials: &str) -> Result<Client, BrokerError> {
    let options = ConnectOptions::with_credentials(credentials)
        .expect("the hub's own credentials are well formed")
        .name("atoll hub")
        .connection_timeout(CONNECT_TIME)
        .ping_interval(Duration::from_secs(20))
        .reconnect_delay_callback(|attempts| {
            Duration::from_millis(100) * attempts.saturating_sub(1).min(20) as u32
        });
    options.connect(urls).await.map_err(|error| {
        let urls = urls.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(", ");
        match error.kind() {
            ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Authentication => {
                BrokerError::Refused { urls }
            }
            _ => BrokerError::Unreachable { urls, cause: causes(&error) },
        }
    })
}
