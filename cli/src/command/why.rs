//! `atoll why`.

use atoll_protocol::{BundleName, ClusterName, Selector, api};
use jiff::Timestamp;
use serde_json::json;

use super::Session;
use crate::client::{CallError, Client};
use crate::error::Error;
use crate::view;

/// Find the root cause of all that is not Ready, and say what to do next
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll why
  atoll why oslo
  atoll why oslo shop-web
  atoll why shop-web")]
pub(super) struct Why {
    /// Only for this cluster. Alone, a name that no cluster has is taken for a bundle's
    cluster: Option<ClusterName>,
    /// Only for this bundle. The cause may lie in one that it depends on
    bundle: Option<BundleName>,
    /// Only for clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

impl Why {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let hub = session.connect().await?;
        let (cluster, bundle) = match (self.cluster, self.bundle) {
            (Some(name), None) if !is_cluster(&hub, &name).await? => (None, name.as_str().parse().ok()),
            given => given,
        };
        let (workspace, selector) = (session.workspace.clone(), self.selector);
        let causes = hub.list(api::Why { workspace, cluster, bundle, selector, after: None }).await?;
        let view = || view::why::causes(&causes, Timestamp::now(), session.output.width());
        Ok(session.output.show(&json!({"causes": causes}), view)?)
    }
}

async fn is_cluster(hub: &Client, name: &ClusterName) -> Result<bool, CallError> {
    Ok(!hub.list(api::ListClusters { name: Some(name.clone()), ..Default::default() }).await?.is_empty())
}
