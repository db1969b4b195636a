//! A way to a real API server on which every new write succeeds and loses its answer.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};

use super::ControlPlane;
use crate::{HttpServer, lock, scratch};

/// A proxy that stops its client at each step, for a test to do its worst there.
pub struct Tripwire {
    trips: mpsc::UnboundedReceiver<Trip>,
    dir: TempDir,
    _server: HttpServer,
}

/// A write that the API server has taken. When this is dropped, the client is told that it failed.
pub struct Trip {
    /// Its method and path.
    pub write: String,
    _release: oneshot::Sender<()>,
}

struct Wire {
    client: kube::Client,
    /// A write that is repeated passes, or the client could never get further.
    seen: Mutex<HashSet<(String, Bytes)>>,
    trips: mpsc::UnboundedSender<Trip>,
}

impl ControlPlane {
    /// Starts a tripwire in front of this API server.
    pub async fn tripwire(&self) -> Tripwire {
        let (sender, trips) = mpsc::unbounded_channel();
        let wire = Wire { client: self.client().await, seen: Mutex::default(), trips: sender };
        let server = HttpServer::start(Router::new().fallback(forward).with_state(Arc::new(wire)));
        let kubeconfig = json!({
            "clusters": [{"name": "wire", "cluster": {"server": server.url()}}],
            "contexts": [{"name": "wire", "context": {"cluster": "wire"}}],
            "current-context": "wire",
        });
        let dir = scratch("tripwire");
        crate::scratch::write(&dir.path().join("kubeconfig"), kubeconfig.to_string());
        Tripwire { trips, dir, _server: server }
    }
}

impl Tripwire {
    /// A kubeconfig that leads through it.
    pub fn kubeconfig(&self) -> PathBuf {
        self.dir.path().join("kubeconfig")
    }

    /// The next write. Cancel-safe.
    pub async fn next(&mut self) -> Trip {
        self.trips.recv().await.expect("the server holds a sender")
    }
}

async fn forward(State(wire): State<Arc<Wire>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let write = format!("{} {}", head.method, head.uri.path());
    // The Lease and the stored status are written beside the work, and are no step of it.
    let is_aside = write.contains("/leases") || write.contains("atoll.agent.status");
    let is_step = head.method != Method::GET && !is_aside && !head.uri.to_string().contains("dryRun");
    head.headers.remove(header::HOST);
    let Ok(response) = wire.client.send(Request::from_parts(head, body.clone().into())).await else {
        return StatusCode::BAD_GATEWAY.into_response();
    };
    if is_step && response.status().is_success() && lock(&wire.seen).insert((write.clone(), body)) {
        let (release, released) = oneshot::channel();
        if wire.trips.send(Trip { write, _release: release }).is_ok() {
            let _dropped = released.await;
            return StatusCode::BAD_GATEWAY.into_response();
        }
    }
    response.map(Body::new)
}
