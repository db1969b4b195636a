//! What a hub is started with.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use atoll_protocol::subject::SubjectLabels;

/// A hub's settings.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Its folder, for its keys and its own broker's data.
    pub dir: PathBuf,
    /// Its own broker.
    pub setup: crate::Setup,
    /// The URLs of existing brokers, to use instead.
    pub servers: Option<Vec<String>>,
    /// Where it serves the dashboard, takes Git webhooks, and answers probes and scrapes.
    pub http: Option<SocketAddr>,
    /// How often agents beat.
    pub heartbeat: Duration,
    /// One change that would uninstall more deployments than this waits for approval.
    pub removal_limit: usize,
    /// Whether drift is healed where a bundle does not say.
    pub correct_drift: bool,
    /// The cluster labels whose values end subjects.
    pub subject_labels: SubjectLabels,
}

impl Config {
    /// The defaults, with a broker of its own on loopback.
    pub fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            setup: crate::Setup::on("127.0.0.1:4222"),
            servers: None,
            http: None,
            heartbeat: Duration::from_secs(60),
            removal_limit: 10,
            correct_drift: true,
            subject_labels: SubjectLabels::default(),
        }
    }
}
