//! The connection to the broker, and requests on it that always end.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_nats::{Client, ConnectError, ConnectOptions, Event, RequestErrorKind, StatusCode};
use atoll_protocol::{Digest, JoinFile, Tls, Token, causes, redact_url, subject};
use bytes::Bytes;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::watch;

use crate::health::Health;

/// Heartbeats find a dead broker sooner. Pings would cost an idle site more than all else together.
const PING_INTERVAL: Duration = Duration::from_mins(5);
const PROBE_TIME: Duration = Duration::from_secs(15);

/// Enough for a TLS handshake with a broker that a whole fleet is reconnecting to.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Only assignments are subscribed to, and only the last of them counts.
const SUBSCRIPTION_CAPACITY: usize = 64;

/// Why a request brought no content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Unanswered {
    #[error("the broker does not answer")]
    Unreachable,
    /// No such message, or nothing that listens on the subject.
    #[error("nothing is there")]
    Absent,
}

/// Where to connect, and as whom.
pub(super) struct Login {
    name: String,
    servers: Vec<String>,
    tls: Option<Tls>,
    credentials: String,
    inbox_prefix: String,
}

impl Login {
    pub(super) fn of_cluster(JoinFile { cluster, servers, tls, jwt, key, .. }: &JoinFile) -> Self {
        let (name, inbox_prefix) = (format!("atoll agent {cluster}"), subject::inbox_prefix(cluster));
        Self {
            name,
            servers: servers.clone(),
            tls: tls.clone(),
            credentials: key.credentials(jwt),
            inbox_prefix,
        }
    }

    pub(super) fn of_token(Token { servers, tls, jwt, key, .. }: &Token) -> Self {
        let (name, inbox_prefix) = ("atoll enrolment".to_owned(), subject::enrol_inbox_prefix(key.public()));
        Self {
            name,
            servers: servers.clone(),
            tls: tls.clone(),
            credentials: key.credentials(jwt),
            inbox_prefix,
        }
    }
}

#[derive(Clone)]
pub(super) struct Connection {
    client: Arc<OnceLock<Client>>,
    up: watch::Receiver<bool>,
}

impl Connection {
    /// The connection, and the future that first makes it. After that it mends itself.
    pub(super) fn open(login: Login, health: Arc<Health>) -> (Self, impl Future<Output = ()> + use<>) {
        let (state, up) = watch::channel(false);
        let client = Arc::new(OnceLock::new());
        (Self { client: client.clone(), up }, dial(login, client, state, health))
    }

    /// Whether it is up. It is marked as changed at each reconnection, however short the gap.
    pub(super) fn state(&self) -> watch::Receiver<bool> {
        self.up.clone()
    }

    /// Waits until it is up.
    pub(super) async fn client(&self) -> &Client {
        let mut up = self.state();
        match up.wait_for(|up| *up && self.client.get().is_some()).await.ok().and(self.client.get()) {
            Some(client) => client,
            None => std::future::pending().await,
        }
    }

    /// Gives the broker up for the next unless it shows life. An answer may queue behind chunks on a slow
    /// link, so any byte will do.
    pub(super) async fn probe(&self) {
        let statistics = self.client().await.statistics();
        let counts = || (statistics.in_bytes.load(Relaxed), statistics.connects.load(Relaxed));
        let before = counts();
        let _no_such_blob = self.request(subject::blob(&Digest::of(""), 0), Bytes::new(), PROBE_TIME).await;
        if counts() == before && *self.up.borrow() {
            let _then_pings_will =
                tokio::time::timeout(PROBE_TIME, async { self.client().await.force_reconnect().await }).await;
        }
    }

    /// Sends a request once the connection is up, and gives it up if that goes down or `limit` passes.
    ///
    /// The client would queue a request made offline, send it when it is stale, and overrun its own
    /// timeout once the queue is full.
    pub(super) async fn request(
        &self,
        subject: String,
        body: Bytes,
        limit: Duration,
    ) -> Result<Bytes, Unanswered> {
        let exchange = async {
            let client = self.client().await;
            let mut up = self.state();
            tokio::select! {
                reply = client.request(subject, body) => Some(reply),
                _ = up.wait_for(|up| !up) => None,
            }
        };
        match tokio::time::timeout(limit, exchange).await.ok().flatten() {
            Some(Ok(reply)) if reply.status.is_none_or(|status| status.is_success()) => Ok(reply.payload),
            Some(Ok(reply)) if reply.status == Some(StatusCode::NOT_FOUND) => Err(Unanswered::Absent),
            Some(Err(error)) if error.kind() == RequestErrorKind::NoResponders => Err(Unanswered::Absent),
            _ => Err(Unanswered::Unreachable),
        }
    }
}

/// Logs in as the cluster, with no second try. It is no sign of life to the hub.
pub(crate) async fn connect_once(join: &JoinFile) -> Result<Client, ConnectError> {
    connect(&Login::of_cluster(join), watch::Sender::new(false), Arc::default()).await
}

async fn dial(login: Login, slot: Arc<OnceLock<Client>>, state: watch::Sender<bool>, health: Arc<Health>) {
    let servers = login.servers.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(", ");
    let mut logged = String::new();
    for attempt in 1.. {
        match connect(&login, state.clone(), health.clone()).await {
            Ok(client) => {
                slot.get_or_init(|| client);
                state.send_replace(true);
                return;
            }
            Err(error) if causes(&error) == logged => {}
            Err(error) => {
                logged = causes(&error);
                tracing::warn!("cannot connect to the broker at {servers}: {logged}");
            }
        }
        tokio::time::sleep(retry_delay(attempt)).await;
    }
}

/// Trusts these authorities and no others.
fn pinned(authorities: &str) -> ClientConfig {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(authorities.as_bytes()).flatten());
    let provider = CryptoProvider::get_default().expect("the program installs one as it starts").clone();
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder.expect("the provider speaks TLS").with_root_certificates(roots).with_no_client_auth()
}

async fn connect(
    login: &Login,
    state: watch::Sender<bool>,
    health: Arc<Health>,
) -> Result<Client, ConnectError> {
    let (complaint, _) = watch::channel(String::new());
    let mut options = ConnectOptions::with_credentials(&login.credentials)?.require_tls(login.tls.is_some());
    let Tls { ca, server_name } = login.tls.clone().unwrap_or_default();
    if let Some(authorities) = ca {
        options = options.tls_client_config(pinned(&authorities));
    }
    if let Some(name) = server_name {
        options = options.tls_server_name(name);
    }
    options
        .name(&login.name)
        .custom_inbox_prefix(&login.inbox_prefix)
        // Brokers know each other by addresses that a site may not reach.
        .ignore_discovered_servers()
        .ping_interval(PING_INTERVAL)
        .connection_timeout(CONNECT_TIMEOUT)
        .request_timeout(None)
        .subscription_capacity(SUBSCRIPTION_CAPACITY)
        .max_reconnects(None)
        .reconnect_delay_callback(|attempt| retry_delay(attempt.saturating_sub(1)))
        .event_callback(move |event| {
            // Each failed attempt raises the same event, and one line in the log is enough.
            let is_new = complaint.send_replace(event.to_string()) != event.to_string();
            match event {
                Event::Connected => {
                    tracing::info!("connected to the broker");
                    health.connected.store(true, Relaxed);
                    state.send_replace(true);
                }
                Event::Disconnected => {
                    tracing::warn!("lost the broker; workloads are maintained meanwhile");
                    health.connected.store(false, Relaxed);
                    state.send_replace(false);
                }
                event if is_new => tracing::warn!("broker: {event}"),
                _ => {}
            }
            std::future::ready(())
        })
        .connect(&login.servers)
        .await
}

/// The pause after this many failures in a row. It grows slowly, so that a short outage is short for
/// the agent too, and is spread, so that after a long one the fleet does not return all at once.
pub(super) fn retry_delay(failures: usize) -> Duration {
    (Duration::from_millis(250) * failures.min(80) as u32).mul_f64(0.5 + fastrand::f64() / 2.0)
}
