//! `atoll agent`.

use std::path::PathBuf;

use atoll_protocol::JoinFile;

use super::Session;
use crate::error::Error;
use crate::output::log;

pub(super) const DEFAULT_NAMESPACE: &str = "atoll-system";

/// Run the agent, which keeps one cluster as the hub wants it
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll agent --join oslo.join
  atoll agent --join oslo.join --kubeconfig ~/.kube/oslo --cache-dir /var/cache/atoll")]
pub(super) struct Agent {
    /// The file that `atoll cluster add` wrote
    #[arg(long, value_name = "JOIN_FILE")]
    join: PathBuf,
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

impl Agent {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { join: path, kubeconfig, namespace, cache_dir } = self;
        let text =
            std::fs::read_to_string(&path).map_err(|source| Error::Read { path: path.clone(), source })?;
        let join = JoinFile::parse(&text).map_err(|source| Error::Join { path, source })?;
        log::start();
        let mut config = atoll_edge_agent::Config::new(join, namespace);
        (config.kubeconfig, config.cache_dir) = (kubeconfig, cache_dir);
        Ok(atoll_edge_agent::run(config, session.shutdown.clone()).await?)
    }
}
