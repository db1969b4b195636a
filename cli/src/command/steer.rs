//! The orders that steer rollouts: `approve`, `pause`, `resume`, `rollback` and `resync`.

use std::str::FromStr;

use atoll_protocol::{BundleName, ClusterName, InvalidName, Selector, api};

use super::Session;
use crate::error::Error;

/// Let held removals, or a partition that waits for approval, go ahead
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll approve shop
  atoll approve shop-web --partition production")]
pub(super) struct Approve {
    /// The source, bundle or cluster that `atoll status` names
    name: String,
    /// Approve this partition of the bundle's rollout and nothing else, even ahead of its turn
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
}

/// Hold back installs and upgrades. What runs is still healed
#[derive(Debug, clap::Args)]
#[command(
    allow_missing_positional = true,
    after_help = "\
Examples:
  atoll pause shop-web
  atoll pause source shop
  atoll pause cluster oslo"
)]
pub(super) struct Pause {
    #[command(flatten)]
    subject: Subject,
}

/// End a pause, a halt or a rollback, and go on with the latest release
#[derive(Debug, clap::Args)]
#[command(
    allow_missing_positional = true,
    after_help = "\
Examples:
  atoll resume shop-web
  atoll resume source shop
  atoll resume cluster oslo"
)]
pub(super) struct Resume {
    #[command(flatten)]
    subject: Subject,
}

#[derive(Debug, clap::Args)]
struct Subject {
    /// What the name stands for
    #[arg(default_value = "bundle")]
    kind: Kind,
    /// The bundle, source or cluster
    name: String,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    Bundle,
    Source,
    Cluster,
}

/// Send clusters back to an earlier release
///
/// An agent that still stores that revision needs neither Git nor a registry. The rollback stays
/// until the source really changes, or until `atoll resume`.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll rollback shop-web
  atoll rollback shop-web --to 3 -l env=prod")]
pub(super) struct Rollback {
    /// The bundle
    bundle: BundleName,
    /// A release from `atoll history` [default: the last earlier one that completed]
    #[arg(long, value_name = "RELEASE")]
    to: Option<u64>,
    /// Only clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

/// Have agents fetch and render a bundle afresh, and resolve its version range again
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll resync shop-web
  atoll resync shop-web --cluster oslo")]
pub(super) struct Resync {
    /// The bundle
    bundle: BundleName,
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Only clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

impl Approve {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { name, partition } = self;
        session.order(api::Approve { workspace: session.workspace.clone(), name, partition }).await
    }
}

impl Pause {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let (subject, workspace) = (self.subject, session.workspace.clone());
        match subject.kind {
            Kind::Bundle => session.order(api::PauseBundle { workspace, name: subject.name()? }).await,
            Kind::Source => session.order(api::PauseSource { workspace, name: subject.name()? }).await,
            Kind::Cluster => session.order(api::PauseCluster { name: subject.name()? }).await,
        }
    }
}

impl Resume {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let (subject, workspace) = (self.subject, session.workspace.clone());
        match subject.kind {
            Kind::Bundle => session.order(api::ResumeBundle { workspace, name: subject.name()? }).await,
            Kind::Source => session.order(api::ResumeSource { workspace, name: subject.name()? }).await,
            Kind::Cluster => session.order(api::ResumeCluster { name: subject.name()? }).await,
        }
    }
}

impl Subject {
    fn name<T: FromStr<Err = InvalidName>>(&self) -> Result<T, Error> {
        self.name.parse().map_err(|error: InvalidName| Error::failed(error.to_string()))
    }
}

impl Rollback {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { bundle: name, to, selector } = self;
        session.order(api::RollBack { workspace: session.workspace.clone(), name, to, selector }).await
    }
}

impl Resync {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { bundle: name, cluster, selector } = self;
        session.order(api::Resync { workspace: session.workspace.clone(), name, cluster, selector }).await
    }
}
