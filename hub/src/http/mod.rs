//! The hub's HTTP server: `POST /webhook` for Git hosts, and `GET /healthz` for probes.

mod webhook;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;

pub(crate) use self::webhook::Hook;

/// The most that GitHub sends.
const LARGEST_BODY: usize = 25 << 20;
const BODIES_AT_ONCE: usize = 16;
const BODY_TIME: Duration = Duration::from_secs(30);

/// The address cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}; choose another address with --http")]
pub(crate) struct HttpError {
    address: String,
    source: io::Error,
}

/// A bound port.
pub(crate) struct Server(TcpListener);

struct Shared {
    hooks: watch::Receiver<Vec<Hook>>,
    turns: Semaphore,
}

impl Server {
    pub(crate) async fn bind(address: &str) -> Result<Self, HttpError> {
        let bound = TcpListener::bind(address).await;
        bound.map(Self).map_err(|source| HttpError { address: address.to_owned(), source })
    }

    /// Serves until it is stopped. `hooks` has one for each GitRepo.
    pub(crate) async fn run(self, hooks: watch::Receiver<Vec<Hook>>, stop: CancellationToken) {
        let router = Router::new()
            .route("/webhook", post(receive))
            .route("/healthz", get(async || "ok\n"))
            .with_state(Arc::new(Shared { hooks, turns: Semaphore::new(BODIES_AT_ONCE) }));
        if let Some(Err(error)) = stop.run_until_cancelled(axum::serve(self.0, router).into_future()).await {
            tracing::error!("the HTTP server has stopped: {error}");
        }
    }
}

async fn receive(State(shared): State<Arc<Shared>>, request: Request) -> (StatusCode, &'static str) {
    let (head, body) = request.into_parts();
    let read = async { (shared.turns.acquire().await, axum::body::to_bytes(body, LARGEST_BODY).await) };
    match tokio::time::timeout(BODY_TIME, read).await {
        Ok((_turn, Ok(body))) => {
            let hooks = shared.hooks.borrow().clone();
            webhook::deliver(&hooks, &head.headers, &body).answer()
        }
        Ok((_, Err(_))) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB\n"),
        Err(_) => (StatusCode::REQUEST_TIMEOUT, "the body took too long\n"),
    }
}
