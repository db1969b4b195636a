//! What can go wrong with the hub's folder and its broker.

use std::io;
use std::path::PathBuf;

use atoll_broker_config::KeysError;

/// Why the hub's folder or its broker cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what each variant means")]
pub enum BrokerError {
    #[error("cannot {action} {}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    #[error("the path {0:?} is not UTF-8, which nats-server needs; choose another folder")]
    PathNotText(PathBuf),
    #[error("another hub is running in {0}; stop it, or choose another folder")]
    FolderInUse(PathBuf),
    #[error("cannot use {}", path.display())]
    Keys { path: PathBuf, source: KeysError },
    #[error(
        "{0} holds no keys; run `atoll init` on it, and start the broker with the configuration it writes"
    )]
    NoKeys(PathBuf),
    #[error(
        "{0} is missing although the folder has been used, and new keys would lock every agent out; \
         restore it from a backup, or choose an empty folder"
    )]
    KeysLost(PathBuf),
    #[error("{0:?} is not an address to listen on; write HOST:PORT, such as 127.0.0.1:4222")]
    BadAddress(String),
    #[error("{0} is in use; stop the program that listens there, or choose another address with --listen")]
    AddressInUse(String),
    #[error("cannot listen on {address}")]
    Listen { address: String, source: io::Error },
    #[error(
        "nats-server is not on PATH; install version 2.10 or later, or name a running broker with --server"
    )]
    NotInstalled,
    #[error("nats-server is version {0}; install version 2.10 or later")]
    TooOld(String),
    #[error("cannot run nats-server")]
    Spawn(#[source] io::Error),
    #[error("nats-server did not start: {0}")]
    DidNotStart(String),
    #[error("cannot reach the broker at {urls}: {cause}")]
    Unreachable { urls: String, cause: String },
    #[error(
        "the broker at {urls} refuses this hub's keys; start it with the configuration from `atoll init`"
    )]
    Refused { urls: String },

    #[error(
        "give one address or three to listen on, and as many for --route and --websocket if you give any"
    )]
    BadCount,
    #[error("three brokers need three addresses at which they reach each other; give them with --route")]
    BadRoutes,
    #[error(transparent)]
    Certificate(#[from] atoll_broker_config::CertificateError),
    #[error("cannot use the backup")]
    Backup(#[source] atoll_protocol::SealError),
    #[error("{0} is the folder of another hub than the one that answered; check --dir and --server")]
    OtherHub(PathBuf),
    #[error("{0} holds a hub already; restore into a new folder")]
    NotEmpty(PathBuf),
    #[error("cannot revoke a key at the broker: {0}")]
    Revoke(String),
}
