//! What the agent shows to probes and to Prometheus.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use atoll_protocol::Status;
use atoll_protocol::status::State;
use axum::Router;
use axum::extract;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

/// Why an assignment was not taken.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ignored {
    /// The hub did not sign these bytes.
    Tampered,
    /// It is older than the one that the agent has.
    Replayed,
    /// It is another cluster's.
    Misaddressed,
}

#[derive(Default)]
pub(crate) struct Health {
    pub(crate) connected: AtomicBool,
    /// `None` unless the agent is in charge and has looked at every bundle.
    pub(crate) status: watch::Sender<Option<Status>>,
    ignored: [AtomicU64; 3],
}

impl Health {
    pub(crate) fn count(&self, why: Ignored) {
        self.ignored[why as usize].fetch_add(1, Relaxed);
    }

    /// Notes that a term of office is over.
    pub(crate) fn stand_down(&self) {
        self.connected.store(false, Relaxed);
        self.status.send_replace(None);
    }

    /// Answers until the handle is dropped. No probe depends on the hub: an agent is of use without it.
    pub(crate) async fn serve(
        self: Arc<Self>,
        address: SocketAddr,
    ) -> io::Result<AbortOnDropHandle<io::Result<()>>> {
        type Shared = extract::State<Arc<Health>>;
        let readiness = async |health: Shared| match *health.status.borrow() {
            Some(_) => (StatusCode::OK, "in charge\n"),
            None => (StatusCode::SERVICE_UNAVAILABLE, "not in charge\n"),
        };
        let router = Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(async |health: Shared| health.metrics()))
            .with_state(self);
        let listener = TcpListener::bind(address).await?;
        Ok(AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())))
    }

    fn metrics(&self) -> String {
        let status = self.status.borrow();
        let one = |value: u64| vec![(String::new(), value)];
        let in_state = |state| {
            status.iter().flat_map(|it| it.bundles.values()).filter(|it| it.state() == state).count() as u64
        };
        let states = State::ALL.map(|state| (format!("{{state=\"{state}\"}}"), in_state(state)));
        let reasons = ["tampered", "replayed", "misaddressed"].iter().zip(&self.ignored);
        let ignored =
            reasons.map(|(reason, count)| (format!("{{reason=\"{reason}\"}}"), count.load(Relaxed)));
        let families = [
            (
                "in_charge",
                "gauge",
                "Whether it holds the Lease and maintains the cluster.",
                one(status.is_some().into()),
            ),
            (
                "connected",
                "gauge",
                "Whether it is connected to a broker.",
                one(self.connected.load(Relaxed).into()),
            ),
            (
                "generation",
                "gauge",
                "The generation of its assignment.",
                one(status.as_ref().map_or(0, |it| it.generation.0)),
            ),
            ("deployments", "gauge", "Its bundles, by state.", states.into()),
            ("assignments_ignored_total", "counter", "Assignments that were not taken.", ignored.collect()),
        ];
        let mut lines = Vec::new();
        for (name, kind, help, series) in families {
            lines.push(format!("# HELP atoll_agent_{name} {help}\n# TYPE atoll_agent_{name} {kind}\n"));
            lines
                .extend(series.iter().map(|(labels, value)| format!("atoll_agent_{name}{labels} {value}\n")));
        }
        lines.concat()
    }
}
