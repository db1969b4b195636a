//! `atoll hub` and `atoll init`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use atoll_hub::{GivenCertificate, Setup};
use atoll_protocol::Selector;
use atoll_protocol::subject::SubjectLabels;
use serde_json::json;

use super::{Session, argument};
use crate::connection::broker_urls;
use crate::error::Error;
use crate::output::{self, log::Log};

const DEFAULT_LISTEN: &str = "127.0.0.1:4222";

/// Run the hub, which decides what each cluster should run
///
/// The first start writes keys, the broker's configuration and admin.creds into the folder. The hub
/// runs nats-server as its child, unless --server names a broker that `atoll init` has set up.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll hub --dir /var/lib/atoll --listen 0.0.0.0:4222 --http 127.0.0.1:8080
  atoll hub --dir /var/lib/atoll --server nats://broker.example:4222")]
pub(super) struct Hub {
    /// The hub's folder, for its keys and its broker's data
    #[arg(long)]
    dir: PathBuf,
    /// Where its own broker listens
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_LISTEN, value_parser = host_and_port)]
    listen: String,
    /// Use these existing brokers, separated by commas
    #[arg(short, long, value_name = "URL", conflicts_with_all = ["listen", "Reach"])]
    server: Option<String>,
    #[command(flatten)]
    reach: Reach,
    #[command(flatten)]
    log: Log,
    /// Serve the dashboard, /webhook, /healthz, /readyz and /metrics here
    #[arg(long, value_name = "HOST:PORT", value_parser = argument::socket_address)]
    http: Option<SocketAddr>,
    /// How often agents beat. A cluster that misses three beats is Offline
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = argument::duration)]
    heartbeat: Duration,
    /// Hold for approval a change that would uninstall more deployments than this
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    removal_limit: usize,
    /// Only report drift where a bundle does not ask to correct it, as Fleet does
    #[arg(long)]
    no_correct_drift: bool,
    /// The three cluster labels whose values end subjects
    #[arg(long, value_name = "A,B,C", default_value = "env,region,site", value_parser = subject_labels)]
    subject_labels: SubjectLabels,
}

/// Write a hub's keys and its broker's configuration, to run nats-server yourself
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll init --dir /var/lib/atoll --listen 0.0.0.0:4222
  nats-server --config /var/lib/atoll/nats-server.conf
  atoll hub --dir /var/lib/atoll --server nats://127.0.0.1:4222")]
pub(super) struct Init {
    /// The hub's folder. Keys that are there already are kept
    #[arg(long)]
    dir: PathBuf,
    /// Where a broker will listen. Give it three times for a cluster
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_LISTEN, value_parser = host_and_port)]
    listen: Vec<String>,
    /// Where a broker of a cluster listens for the others, once for each [default: its host, port 6222]
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    route: Vec<String>,
    #[command(flatten)]
    reach: Reach,
}

/// How brokers are reached.
#[derive(Debug, clap::Args)]
struct Reach {
    /// Also take WebSocket connections here, once for each broker
    #[arg(long, value_name = "HOST:PORT", value_parser = host_and_port)]
    websocket: Vec<String>,
    /// Use TLS on loopback too. Beyond it, TLS is always on
    #[arg(long)]
    tls: bool,
    /// A further name by which operators reach the brokers, for the certificate. Repeat it for more
    #[arg(long, value_name = "NAME")]
    host: Vec<String>,
    /// A certificate to show, in place of one from the hub's own authority
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Its authority, for join files to pin [default: agents trust their machine's]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_ca: Option<PathBuf>,
}

impl Hub {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        self.log.start();
        let mut config = atoll_hub::Config::new(self.dir);
        config.setup = self.reach.setup(vec![self.listen]);
        config.servers = self.server.as_deref().map(broker_urls);
        config.http = self.http;
        config.heartbeat = self.heartbeat;
        config.removal_limit = self.removal_limit;
        config.correct_drift = !self.no_correct_drift;
        config.subject_labels = self.subject_labels;
        Ok(atoll_hub::run(config, session.shutdown.clone()).await?)
    }
}

impl Init {
    pub(super) fn run(self, session: &Session) -> Result<(), Error> {
        let mut setup = self.reach.setup(self.listen);
        setup.routes = self.route;
        let configs = atoll_hub::init(&self.dir, &setup)?;
        let dir = self.dir.display();
        session.output.show(&json!({"configs": configs}), || {
            format!("Wrote keys, credentials and the brokers' configuration into {dir}.")
        })?;

        let brokers: Vec<_> =
            configs.iter().map(|config| format!("nats-server --config {}\n", config.display())).collect();
        let urls: Vec<_> = setup.listen.iter().map(|address| format!("nats://{address}")).collect();
        output::note(output::hint(format!(
            "start each broker, then the hub:\n{}atoll hub --dir {dir} --server {}",
            brokers.concat(),
            urls.join(",")
        )));
        Ok(())
    }
}

impl Reach {
    fn setup(self, listen: Vec<String>) -> Setup {
        let mut setup = Setup::default();
        (setup.listen, setup.websockets, setup.tls, setup.hosts) =
            (listen, self.websocket, self.tls, self.host);
        let given = self.tls_cert.zip(self.tls_key);
        setup.certificate =
            given.map(|(certificate, key)| GivenCertificate { certificate, key, authority: self.tls_ca });
        setup
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let fits =
        text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    if fits { Ok(text.to_owned()) } else { Err("write HOST:PORT, such as 0.0.0.0:4222") }
}

fn subject_labels(text: &str) -> Result<SubjectLabels, String> {
    let keys: Vec<_> = text.split(',').map(|key| key.trim().to_owned()).collect();
    keys.iter().try_for_each(|key| Selector::validate_label(key, "")).map_err(|error| error.to_string())?;
    keys.try_into().map(SubjectLabels).map_err(|_| "name three labels, such as env,region,site".to_owned())
}
