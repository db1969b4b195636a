//! `atoll agent`.

use std::net::SocketAddr;
use std::path::PathBuf;

use atoll_edge_agent::{Identity, Visit};
use atoll_protocol::ClusterName;

use super::{Session, argument};
use crate::connection::broker_urls;
use crate::error::Error;
use crate::output::log::Log;

pub(super) const DEFAULT_NAMESPACE: &str = "atoll-system";

/// Run the agent, which keeps one cluster as the hub wants it
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll agent --join oslo.join
  atoll agent --token stores.token --name store-114
  atoll agent --join oslo.join --kubeconfig ~/.kube/oslo --cache-dir /var/cache/atoll")]
pub(super) struct Agent {
    /// The file that `atoll cluster add` wrote
    #[arg(long, value_name = "JOIN_FILE", required_unless_present = "token", conflicts_with = "token")]
    join: Option<PathBuf>,
    /// A file with a token from `atoll token create`. The agent enrols once, and keeps its identity in a Secret
    #[arg(long, value_name = "FILE", requires = "name")]
    token: Option<PathBuf>,
    /// The name to enrol under
    #[arg(long, requires = "token")]
    name: Option<ClusterName>,
    /// The brokers, separated by commas, if they have moved since the cluster was added
    #[arg(short, long, value_name = "URL")]
    server: Option<String>,
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "HOST:PORT", value_parser = argument::socket_address)]
    http: Option<SocketAddr>,
    #[command(flatten)]
    log: Log,
    /// The cluster to manage [default: $KUBECONFIG, ~/.kube/config, or the cluster that it runs in]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where it stores revisions and reads registry settings
    #[arg(short, long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    namespace: String,
    /// Where it keeps downloaded charts. Losing it is harmless
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
}

/// Where an agent is, for the commands that are run at its site.
#[derive(Debug, clap::Args)]
pub(super) struct Place {
    /// The cluster [default: $KUBECONFIG or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// Its agent's namespace
    #[arg(short, long, value_name = "NAME", default_value = DEFAULT_NAMESPACE)]
    pub(super) namespace: String,
}

impl Place {
    pub(super) async fn visit(&self) -> Result<Visit, Error> {
        Ok(Visit::new(self.kubeconfig.as_deref(), &self.namespace).await?)
    }
}

impl Agent {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { join, token, name, server, http, log, kubeconfig, namespace, cache_dir } = self;
        let identity = match token.zip(name) {
            Some((path, name)) => Identity::Token(
                argument::text(&path)?
                    .parse::<atoll_protocol::Token>()
                    .map_err(|error| Error::unusable(&path, error))?,
                name,
            ),
            None => Identity::Join(argument::join_file(join.unwrap_or_default())?),
        };
        log.start();
        let mut config = atoll_edge_agent::Config::new(identity, namespace);
        (config.kubeconfig, config.cache_dir, config.http) = (kubeconfig, cache_dir, http);
        config.servers = server.as_deref().map(broker_urls);
        Ok(atoll_edge_agent::run(config, session.shutdown.clone()).await?)
    }
}
