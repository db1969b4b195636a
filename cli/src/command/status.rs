//! `atoll status`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use atoll_protocol::api::{FleetStatus, GetStatus, Summary};
use atoll_protocol::{BundleName, ClusterName, Selector, SourceName};
use serde::Serialize;

use super::wait::Poll;
use super::{Session, agent};
use crate::error::Error;
use crate::output::{Format, Screen};
use crate::view::status::{self as view, Detail};

const STORED_POLL_PAUSE: Duration = Duration::from_secs(2);

/// Show what runs where, problems first
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll status
  atoll status -l env=prod --watch
  atoll status --bundle shop-web -o json
  atoll status --kubeconfig ~/.kube/oslo")]
pub(super) struct Status {
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Only this bundle
    #[arg(long, value_name = "NAME")]
    bundle: Option<BundleName>,
    /// Only this source's bundles
    #[arg(long, value_name = "NAME")]
    source: Option<SourceName>,
    /// Only clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// Give each deployment a row of its own, with all of its problems
    #[arg(short, long)]
    all: bool,
    /// Show it again whenever it changes
    #[arg(short, long)]
    pub(super) watch: bool,
    /// Read the status that this cluster's agent has stored, with no hub
    #[arg(long, value_name = "FILE", conflicts_with_all = ["cluster", "source", "selector"])]
    kubeconfig: Option<PathBuf>,
    /// That agent's namespace
    #[arg(short, long, value_name = "NAME", default_value = agent::DEFAULT_NAMESPACE, requires = "kubeconfig")]
    namespace: String,
}

impl Status {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        if let Some(kubeconfig) = &self.kubeconfig {
            let mut pause = Duration::ZERO;
            let next = async || {
                tokio::time::sleep(std::mem::replace(&mut pause, STORED_POLL_PAUSE)).await;
                self.stored(session, kubeconfig).await
            };
            return self.show(session, next).await;
        }
        let request = GetStatus {
            workspace: session.workspace.clone(),
            source: self.source.clone(),
            bundle: self.bundle.clone(),
            cluster: self.cluster.clone(),
            selector: self.selector.clone(),
            after: None,
        };
        let (hub, mut poll) = (session.connect().await?, Poll::default());
        if self.detail() == Detail::Grouped && session.output.format == Format::Text {
            return self
                .show(session, async || Ok(poll.next(async || hub.summary(request.clone()).await).await?))
                .await;
        }
        self.show(session, async || Ok(poll.next(async || hub.status(request.clone()).await).await?)).await
    }

    fn detail(&self) -> Detail {
        if self.all || self.cluster.is_some() || self.kubeconfig.is_some() {
            Detail::Full
        } else {
            Detail::Grouped
        }
    }

    async fn stored(&self, session: &Session, kubeconfig: &Path) -> Result<FleetStatus, Error> {
        let (cluster, mut status) =
            atoll_edge_agent::Visit::new(Some(kubeconfig), &self.namespace).await?.status().await?;
        status.bundles.retain(|name, bundle| {
            self.bundle.as_ref().is_none_or(|wanted| wanted == name)
                && session.workspace.as_ref().is_none_or(|wanted| *wanted == bundle.workspace)
        });
        Ok(FleetStatus::of_cluster(&cluster, &status))
    }

    async fn show<T: Clone + Serialize + Into<Summary>>(
        &self,
        session: &Session,
        mut next: impl AsyncFnMut() -> Result<T, Error>,
    ) -> Result<(), Error> {
        let Self { source, bundle, cluster, selector, .. } = self;
        let filters = [
            source.is_some(),
            bundle.is_some(),
            cluster.is_some(),
            selector.is_some(),
            session.workspace.is_some(),
        ];
        let if_empty = if filters.contains(&true) { "No deployment matches." } else { view::NONE_DEPLOYED };
        let view =
            |status: &T| view::fleet(&status.clone().into(), self.detail(), if_empty, session.output.width());
        if !self.watch {
            let status = next().await?;
            return Ok(session.output.show(&status, || view(&status))?);
        }
        let mut screen = Screen::new(&session.output);
        while !session.output.is_closed() {
            let status = next().await?;
            screen.show(&status, view(&status))?;
        }
        Ok(())
    }
}
