//! The hub's HTTP server: webhooks from Git hosts, probes and metrics.

mod webhook;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::webhook::Hook;

/// The most that GitHub sends.
const LARGEST_BODY: usize = 25 << 20;
const BODIES_AT_ONCE: usize = 16;
const BODY_TIME: Duration = Duration::from_secs(30);
const SCRAPES_WAITING: usize = 4;
const SCRAPE_TIME: Duration = Duration::from_secs(5);

/// The address cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}; choose another address with --http")]
pub(crate) struct HttpError {
    address: SocketAddr,
    source: io::Error,
}

/// The engine's side of the server, which stops when this is dropped.
pub(crate) struct Desk {
    shared: Arc<Shared>,
    scrapes: mpsc::Receiver<oneshot::Sender<String>>,
    _server: Option<AbortOnDropHandle<io::Result<()>>>,
}

struct Shared {
    client: async_nats::Client,
    leading: AtomicBool,
    ignored_reports: AtomicU64,
    /// One for each GitRepo.
    hooks: watch::Sender<Vec<Hook>>,
    scrapes: mpsc::Sender<oneshot::Sender<String>>,
    turns: Semaphore,
}

impl Desk {
    /// With no address, nothing listens.
    pub(crate) async fn open(
        address: Option<SocketAddr>,
        client: async_nats::Client,
    ) -> Result<Self, HttpError> {
        let (sender, scrapes) = mpsc::channel(SCRAPES_WAITING);
        let (leading, ignored_reports, hooks) = Default::default();
        let shared = Arc::new(Shared {
            client,
            leading,
            ignored_reports,
            hooks,
            scrapes: sender,
            turns: Semaphore::new(BODIES_AT_ONCE),
        });
        let Some(address) = address else { return Ok(Self { shared, scrapes, _server: None }) };
        let listener = TcpListener::bind(address).await.map_err(|source| HttpError { address, source })?;
        let router = Router::new()
            .route("/webhook", post(receive))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(shared.clone());
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self { shared, scrapes, _server: Some(server) })
    }

    pub(crate) fn hooks(&self) -> watch::Sender<Vec<Hook>> {
        self.shared.hooks.clone()
    }

    pub(crate) fn set_leading(&self, leading: bool) {
        self.shared.leading.store(leading, Relaxed);
    }

    pub(crate) fn count_ignored_report(&self) {
        self.shared.ignored_reports.fetch_add(1, Relaxed);
    }

    /// Where to send the fleet's figures, when someone asks for them. Cancel-safe.
    pub(crate) async fn next_scrape(&mut self) -> oneshot::Sender<String> {
        self.scrapes.recv().await.expect("a sender is held here")
    }
}

/// A hub that stands by is ready: it is doing what it should.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match shared.client.connection_state() {
        async_nats::connection::State::Connected if shared.leading.load(Relaxed) => {
            (StatusCode::OK, "leading\n")
        }
        async_nats::connection::State::Connected => (StatusCode::OK, "standing by\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "no broker\n"),
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> String {
    let (leading, (sender, figures)) = (shared.leading.load(Relaxed), oneshot::channel());
    let asked = leading && shared.scrapes.try_send(sender).is_ok();
    let fleet = if asked { timeout(SCRAPE_TIME, figures).await.ok().and_then(Result::ok) } else { None };
    format!(
        "# HELP atoll_hub_leading Whether this hub leads.\n# TYPE atoll_hub_leading gauge\natoll_hub_leading {}\n\
         # HELP atoll_hub_reports_ignored_total Reports that were not signed by their cluster.\n\
         # TYPE atoll_hub_reports_ignored_total counter\natoll_hub_reports_ignored_total {}\n{}",
        u8::from(leading),
        shared.ignored_reports.load(Relaxed),
        fleet.unwrap_or_default(),
    )
}

async fn receive(State(shared): State<Arc<Shared>>, request: Request) -> (StatusCode, &'static str) {
    if !shared.leading.load(Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, "this hub does not lead\n");
    }
    let (head, body) = request.into_parts();
    let read = async { (shared.turns.acquire().await, axum::body::to_bytes(body, LARGEST_BODY).await) };
    match timeout(BODY_TIME, read).await {
        Ok((_turn, Ok(body))) => {
            let hooks = shared.hooks.borrow().clone();
            webhook::deliver(&hooks, &head.headers, &body).answer()
        }
        Ok((_, Err(_))) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB\n"),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the body took too long\n"),
    }
}
