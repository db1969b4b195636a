//! `atoll doctor`.

use std::path::PathBuf;

use serde_json::json;

use super::agent::Place;
use super::{Session, argument};
use crate::checkup::{self, Verdict};
use crate::error::Error;
use crate::output::phrase::count;
use crate::view;

/// Check the broker, credentials, clock, tools and cluster, and say how to mend each
///
/// It changes nothing. With --join or --kubeconfig it checks a site, and fails on what would stop an
/// agent there. Otherwise it checks the way to the hub, and only warns of what an agent would lack.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll doctor
  atoll doctor --join oslo.join --kubeconfig ~/.kube/oslo")]
pub(super) struct Doctor {
    /// Reach the broker as this cluster's agent would
    #[arg(long, value_name = "JOIN_FILE")]
    join: Option<PathBuf>,
    #[command(flatten)]
    place: Place,
}

impl Doctor {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let is_site = self.join.is_some() || self.place.kubeconfig.is_some();
        let lack = if is_site { Verdict::Failed } else { Verdict::Warning };
        let join = self.join.map(argument::join_file).transpose()?;
        let name = join.as_ref().map(|join| join.cluster.clone());
        let broker = async {
            match join {
                Some(mut join) => {
                    join.servers = session.connection.named_brokers().unwrap_or(join.servers);
                    checkup::site::link(&join).await
                }
                None if is_site && !session.connection.is_set_up() => Vec::new(),
                None => checkup::hub::check(&session.connection).await,
            }
        };
        let cluster = checkup::site::cluster(
            self.place.kubeconfig.as_deref(),
            &self.place.namespace,
            name.as_ref(),
            lack,
        );
        let findings: [_; 3] = tokio::join!(broker, cluster, checkup::tools::check(lack)).into();
        let findings: Vec<_> = findings.into_iter().flatten().collect();

        session.output.show(&json!({"checks": findings}), || {
            view::doctor::findings(&findings, session.output.width())
        })?;
        match findings.iter().filter(|finding| finding.result == Verdict::Failed).count() {
            0 => Ok(()),
            failed => Err(Error::failed(format!("{} failed", count(failed, "check")))),
        }
    }
}
