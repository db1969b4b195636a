//! The hub's HTTP server: the dashboard, webhooks from Git hosts, probes and metrics.

mod dashboard;
mod gate;
mod webhook;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atoll_protocol::subject::SubjectLabels;
use atoll_protocol::{api, causes};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use self::gate::Gate;
pub(crate) use self::webhook::Hook;
use crate::Config;
use crate::broker::{Broker, BrokerError};
use crate::fleet::Fleet;
use crate::store::{Store, StoreError};
use crate::view;

/// The most that GitHub sends.
const LARGEST_BODY: usize = 25 << 20;
const BODIES_AT_ONCE: usize = 16;
const BODY_TIME: Duration = Duration::from_secs(30);
const QUESTIONS_WAITING: usize = 4;
const READS_AT_ONCE: usize = 4;
const ANSWER_TIME: Duration = Duration::from_secs(8);

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error("cannot listen on {address}; choose another address with --http")]
    Listen { address: SocketAddr, source: io::Error },
    #[error(transparent)]
    Token(#[from] BrokerError),
}

/// Looks at the fleet, and sends on what it finds.
pub(crate) type Question = Box<dyn FnOnce(&Fleet) + Send>;

/// The engine's side of the server, which stops when this is dropped.
pub(crate) struct Desk {
    shared: Arc<Shared>,
    questions: mpsc::Receiver<Question>,
    _server: Option<AbortOnDropHandle<io::Result<()>>>,
}

struct Shared {
    client: async_nats::Client,
    labels: SubjectLabels,
    /// The session's, while this hub leads.
    store: watch::Sender<Option<Store>>,
    ignored_reports: AtomicU64,
    /// One for each GitRepo.
    hooks: watch::Sender<Vec<Hook>>,
    questions: mpsc::Sender<Question>,
    bodies: Semaphore,
    reads: Semaphore,
}

impl Desk {
    /// With no address, nothing listens.
    pub(crate) async fn open(config: &Config, broker: &Broker) -> Result<Self, HttpError> {
        let (sender, questions) = mpsc::channel(QUESTIONS_WAITING);
        let (store, ignored_reports, hooks) = Default::default();
        let shared = Arc::new(Shared {
            client: broker.client.clone(),
            labels: config.subject_labels.clone(),
            store,
            ignored_reports,
            hooks,
            questions: sender,
            bodies: Semaphore::new(BODIES_AT_ONCE),
            reads: Semaphore::new(READS_AT_ONCE),
        });
        let Some(address) = config.http else { return Ok(Self { shared, questions, _server: None }) };
        let router = Router::new()
            .merge(dashboard::routes(Gate::new(address, &broker.dashboard_token()?)))
            .route("/webhook", post(receive))
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(shared.clone());
        let listener =
            TcpListener::bind(address).await.map_err(|source| HttpError::Listen { address, source })?;
        tracing::info!("the dashboard is at http://{address}/");
        let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future()));
        Ok(Self { shared, questions, _server: Some(server) })
    }

    pub(crate) fn hooks(&self) -> watch::Sender<Vec<Hook>> {
        self.shared.hooks.clone()
    }

    pub(crate) fn lead(&self, store: Store) {
        self.shared.store.send_replace(Some(store));
    }

    pub(crate) fn stand_by(&self) {
        self.shared.store.send_replace(None);
    }

    pub(crate) fn count_ignored_report(&self) {
        self.shared.ignored_reports.fetch_add(1, Relaxed);
    }

    /// Cancel-safe.
    pub(crate) async fn next_question(&mut self) -> Question {
        self.questions.recv().await.expect("a sender is held here")
    }
}

impl Shared {
    fn is_leading(&self) -> bool {
        self.store.borrow().is_some()
    }

    fn session(&self) -> Result<Store, api::Error> {
        self.store
            .borrow()
            .clone()
            .ok_or_else(|| unavailable("it is starting, has no broker, or stands by for another"))
    }

    /// Has the engine look at the fleet, between two of its turns.
    async fn ask<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Fleet) -> T + Send + 'static,
    ) -> Result<T, api::Error> {
        self.session()?;
        let (sender, answer) = oneshot::channel();
        let question: Question = Box::new(move |fleet| {
            if !sender.is_closed() {
                let _gave_up = sender.send(look(fleet));
            }
        });
        let asking = async { self.questions.send(question).await.ok().and(answer.await.ok()) };
        timeout(ANSWER_TIME, asking)
            .await
            .ok()
            .flatten()
            .ok_or_else(|| unavailable("it is too busy to answer"))
    }

    async fn read<T, F>(&self, read: impl FnOnce(Store) -> F) -> Result<T, api::Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let reading = read(self.session()?);
        match timeout(ANSWER_TIME, async { (self.reads.acquire().await, reading.await).1 }).await {
            Ok(outcome) => outcome.map_err(|error| unavailable(&causes(&error))),
            Err(_) => Err(unavailable("its broker is too busy to answer")),
        }
    }
}

fn unavailable(why: &str) -> api::Error {
    api::Error { code: api::Error::UNAVAILABLE, error: why.to_owned() }
}

/// A hub that stands by is ready: it is doing what it should.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    match shared.client.connection_state() {
        async_nats::connection::State::Connected if shared.is_leading() => (StatusCode::OK, "leading\n"),
        async_nats::connection::State::Connected => (StatusCode::OK, "standing by\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "no broker\n"),
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> String {
    let (leading, fleet) = (shared.is_leading(), shared.ask(view::metrics::metrics).await);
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
    if !shared.is_leading() {
        return (StatusCode::SERVICE_UNAVAILABLE, "this hub does not lead\n");
    }
    let (head, body) = request.into_parts();
    let read = async { (shared.bodies.acquire().await, axum::body::to_bytes(body, LARGEST_BODY).await) };
    match timeout(BODY_TIME, read).await {
        Ok((_turn, Ok(body))) => {
            let hooks = shared.hooks.borrow().clone();
            webhook::deliver(&hooks, &head.headers, &body).answer()
        }
        Ok((_, Err(_))) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB\n"),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the body took too long\n"),
    }
}
