//! `atoll delete`.

use atoll_protocol::{BundleName, ClusterName, SourceName, api};

use super::Session;
use crate::error::Error;

/// Delete a source, a deployment or a Fleet resource
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "\
Examples:
  atoll delete source shop
  atoll delete deployment oslo shop-web
  atoll delete clustergroup production")]
pub(super) enum Delete {
    /// Delete a directory source, GitRepo or HelmOp, and uninstall its bundles
    #[command(aliases = ["gitrepo", "helmop"], after_help = "Example:\n  atoll delete source shop")]
    Source {
        /// The source
        name: SourceName,
    },
    /// Uninstall one deployment that is orphaned, or whose removal is held
    #[command(after_help = "Example:\n  atoll delete deployment oslo shop-web")]
    Deployment {
        /// The cluster that it is on
        cluster: ClusterName,
        /// The bundle
        bundle: BundleName,
    },
    /// Forget a cluster, as `atoll cluster remove` does
    #[command(after_help = "Example:\n  atoll delete cluster oslo")]
    Cluster {
        /// The cluster
        name: ClusterName,
    },
    /// Delete a ClusterGroup. Bundles that it alone selected clusters for are uninstalled
    #[command(after_help = "Example:\n  atoll delete clustergroup production")]
    Clustergroup(Resource),
    /// Delete a Schedule
    #[command(after_help = "Example:\n  atoll delete schedule nightly")]
    Schedule(Resource),
    /// Delete a Secret from the hub
    #[command(after_help = "Example:\n  atoll delete secret git-login")]
    Secret(Resource),
    /// Delete a ConfigMap from the hub
    #[command(after_help = "Example:\n  atoll delete configmap settings")]
    Configmap(Resource),
}

#[derive(Debug, clap::Args)]
pub(super) struct Resource {
    /// Its metadata.name
    name: String,
}

impl Delete {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let workspace = session.workspace.clone();
        let (kind, Resource { name }) = match self {
            Self::Source { name } => return session.order(api::DeleteSource { workspace, name }).await,
            Self::Cluster { name } => {
                return session.order(api::RemoveCluster { name, uninstall: false }).await;
            }
            Self::Deployment { cluster, bundle } => {
                return session.order(api::DeleteDeployment { cluster, bundle }).await;
            }
            Self::Clustergroup(resource) => ("ClusterGroup", resource),
            Self::Schedule(resource) => ("Schedule", resource),
            Self::Secret(resource) => ("Secret", resource),
            Self::Configmap(resource) => ("ConfigMap", resource),
        };
        session.order(api::DeleteResource { kind: kind.to_owned(), workspace, name }).await
    }
}
