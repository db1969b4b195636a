//! `atoll hub` and `atoll init`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use atoll_protocol::Selector;
use atoll_protocol::subject::SubjectLabels;
use serde_json::json;

use super::{Session, argument};
use crate::error::Error;
use crate::output::{self, log};

const DEFAULT_LISTEN: &str = "127.0.0.1:4222";

/// Run the hub, which decides what each cluster should run
///
/// The first start writes keys, the broker's configuration and admin.creds into the folder. The hub
/// runs nats-server as its child, unless --server names a broker that `atoll init` has set up.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll hub --dir /var/lib/atoll --listen 0.0.0.0:4222
  atoll hub --dir /var/lib/atoll --server nats://broker.example:4222")]
pub(super) struct Hub {
    /// The hub's folder, for its keys and its broker's data
    #[arg(long)]
    dir: PathBuf,
    /// Where its own broker listens
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_LISTEN, value_parser = host_and_port)]
    listen: String,
    /// Use these existing brokers, separated by commas
    #[arg(short, long, value_name = "URL", conflicts_with = "listen")]
    server: Option<String>,
    /// Take Git webhooks here
    #[arg(long, value_name = "HOST:PORT", value_parser = socket_address)]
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
    /// Where the broker will listen
    #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_LISTEN, value_parser = host_and_port)]
    listen: String,
}

impl Hub {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        log::start();
        let mut config = atoll_hub::Config::new(self.dir);
        config.listen = self.listen;
        config.server = self.server;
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
        let config = atoll_hub::init(&self.dir, &self.listen)?.display().to_string();
        let (dir, listen) = (self.dir.display(), &self.listen);
        session
            .output
            .show(&json!({"config": config}), || format!("Wrote {config}, keys and credentials."))?;
        output::note(output::hint(format!(
            "start the broker, then the hub:\nnats-server --config {config}\natoll hub --dir {dir} --server nats://{listen}"
        )));
        Ok(())
    }
}

fn host_and_port(text: &str) -> Result<String, &'static str> {
    let fits =
        text.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    if fits { Ok(text.to_owned()) } else { Err("write HOST:PORT, such as 0.0.0.0:4222") }
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or("write an address of this machine as HOST:PORT, such as 0.0.0.0:8080")
}

fn subject_labels(text: &str) -> Result<SubjectLabels, String> {
    let keys: Vec<_> = text.split(',').map(|key| key.trim().to_owned()).collect();
    keys.iter().try_for_each(|key| Selector::validate_label(key, "")).map_err(|error| error.to_string())?;
    keys.try_into().map(SubjectLabels).map_err(|_| "name three labels, such as env,region,site".to_owned())
}
