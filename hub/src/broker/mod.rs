//! The hub's folder, its brokers, and its connection to them.

mod backup;
mod child;
mod error;
#[cfg(test)]
pub(crate) mod fixture;
mod folder;
mod revoke;
mod setup;
#[cfg(test)]
mod tests;
mod tether;

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_nats::{Client, ConnectErrorKind, ConnectOptions};
use atoll_broker_config::{Account, Keys, Revocations};
use atoll_protocol::{causes, redact_url};

pub use self::backup::Backup;
use self::child::Supervisor;
pub use self::error::BrokerError;
use self::folder::Folder;
pub(crate) use self::setup::Layout;
pub use self::setup::{GivenCertificate, Setup};
use self::tether::Tethered;

/// A broker that is frozen still accepts connections, and must soon be passed over for the next.
const CONNECT_TIME: Duration = Duration::from_secs(5);
const PING_INTERVAL: Duration = Duration::from_secs(2);

/// Where a hub's brokers run.
#[derive(Clone, Debug)]
pub(crate) enum Location {
    /// One, as a child of the hub.
    Embedded(Setup),
    /// At these URLs, with the configuration that [`init`] wrote.
    Existing(Vec<String>),
}

/// Running brokers, and the keys that control them. Dropping it kills an embedded one.
pub(crate) struct Broker {
    pub(crate) keys: Keys,
    pub(crate) layout: Layout,
    /// As the hub reaches them, which agents may not.
    pub(crate) urls: Vec<String>,
    /// It reconnects for ever.
    pub(crate) client: Client,
    child: Option<Supervisor>,
    folder: Folder,
}

/// Writes keys, credentials and the brokers' configurations into `dir`, and returns the paths of those
/// configurations. Keys that are there already are kept.
pub fn init(dir: &Path, setup: &Setup) -> Result<Vec<PathBuf>, BrokerError> {
    let folder = Folder::lock(dir)?;
    let keys = folder.keys_or_new()?;
    let configs = setup.write(&folder, &keys)?;
    folder.write_credentials(&keys).map(|()| configs)
}

impl Broker {
    /// Takes the folder, sets it up if it is new, starts the broker if it is embedded, and connects.
    pub(crate) async fn start(dir: &Path, location: &Location) -> Result<Self, BrokerError> {
        let (dir, place) = (dir.to_owned(), location.clone());
        let prepared = tokio::task::spawn_blocking(move || prepare(&dir, &place)).await;
        let (folder, keys) = prepared.expect("preparing the folder is not cancelled and does not panic")?;
        let (child, urls) = match location {
            Location::Embedded(setup) => {
                let listen = setup.listen.concat();
                // A certificate from elsewhere is for a name, and not for the address that is listened on.
                let port = listen.rsplit(':').next().unwrap_or_default();
                let named =
                    setup.certificate.as_ref().and(setup.hosts.first()).map(|host| format!("{host}:{port}"));
                (
                    Some(Supervisor::start(&folder, &listen).await?),
                    vec![format!("nats://{}", named.unwrap_or(listen.clone()))],
                )
            }
            Location::Existing(servers) => (None, servers.clone()),
        };
        let layout = folder.layout()?;
        let client = connect(&urls, &layout, &folder, &keys.hub_credentials()).await?;
        Ok(Self { keys, layout, urls, client, child, folder })
    }

    /// A path in the hub's folder.
    pub(crate) fn path(&self, below: &str) -> PathBuf {
        self.folder.path(below)
    }

    /// What opens the dashboard beyond loopback. It is made when it is first asked for.
    pub(crate) fn dashboard_token(&self) -> Result<String, BrokerError> {
        self.folder.dashboard_token()
    }

    /// Disconnects the holders of these keys and refuses them from now on. Repeating it changes nothing.
    pub(crate) async fn revoke(&self, account: Account, users: &Revocations) -> Result<(), BrokerError> {
        if users.is_empty() {
            return Ok(());
        }
        let system = connect(&self.urls, &self.layout, &self.folder, &self.keys.system_credentials()).await?;
        revoke::revoke(&system, &self.keys, account, users).await.map_err(BrokerError::Revoke)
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
        Location::Embedded(setup) => {
            let keys = folder.keys_or_new()?;
            setup.write(&folder, &keys)?;
            keys
        }
        // New keys would be of no use: the broker would not know them.
        Location::Existing(_) => folder.keys()?.ok_or_else(|| BrokerError::NoKeys(dir.to_owned()))?,
    };
    folder.write_credentials(&keys)?;
    Ok((folder, keys))
}

async fn connect(
    urls: &[String],
    layout: &Layout,
    folder: &Folder,
    credentials: &str,
) -> Result<Client, BrokerError> {
    let mut options = ConnectOptions::with_credentials(credentials)
        .expect("the hub's own credentials are well formed")
        .name("atoll hub")
        .connection_timeout(CONNECT_TIME)
        .ping_interval(PING_INTERVAL)
        .ignore_discovered_servers()
        .require_tls(layout.tls.is_some())
        .reconnect_delay_callback(|attempts| {
            Duration::from_millis(100) * attempts.saturating_sub(1).min(10) as u32
        });
    let tls = layout.tls.clone().unwrap_or_default();
    if tls.ca.is_some() {
        options = options.add_root_certificates(folder.path(folder::AUTHORITY));
    }
    if let Some(name) = tls.server_name {
        options = options.tls_server_name(name);
    }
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
