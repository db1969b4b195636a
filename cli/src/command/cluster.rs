//! `atoll cluster`.

use std::path::PathBuf;

use atoll_protocol::api::{self, GetStatus, Request};
use atoll_protocol::{ClusterName, JoinFile, Labels, PublicKey, Selector, SigningKey};
use serde_json::json;

use super::manifest::Manifest;
use super::private_file::PrivateFile;
use super::{Session, argument, plan};
use crate::client::CallError;
use crate::error::Error;
use crate::plan::{Previews, Ranges};
use crate::{output, view};

/// Add, list, label and remove clusters
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "\
Examples:
  atoll cluster add oslo --label env=prod --out oslo.join
  atoll cluster list -l env=prod")]
pub(super) enum Cluster {
    Add(Add),
    #[command(alias = "ls")]
    List(List),
    Label(Label),
    Manifest(Manifest),
    /// Cut a cluster off at once. Its workloads keep running, and the hub keeps its record
    #[command(after_help = "Example:\n  atoll cluster revoke oslo")]
    Revoke {
        /// The cluster
        name: ClusterName,
    },
    /// Give a cluster a new key and join file, and revoke the old key
    #[command(after_help = "Example:\n  atoll cluster rotate oslo --out oslo.join")]
    Rotate {
        /// The cluster
        name: ClusterName,
        #[command(flatten)]
        join: Join,
    },
    /// Forget a cluster and revoke its credentials. Its workloads keep running
    #[command(alias = "rm", after_help = "Example:\n  atoll cluster remove oslo")]
    Remove {
        /// The cluster
        name: ClusterName,
        /// First uninstall all its bundles
        #[arg(long)]
        uninstall: bool,
    },
}

/// Admit a cluster, and write the join file for its agent
///
/// The file holds the cluster's private key, which is made here and never sent to the hub.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll cluster add oslo --label env=prod --label region=eu --out oslo.join
  atoll cluster add oslo --out oslo.join --advertise nats://hub.example:4222")]
pub(super) struct Add {
    /// Unique on the hub
    name: ClusterName,
    /// A label for selectors to match. Repeat it for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = argument::label, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// It never connects, and gets packages from `atoll export`
    #[arg(long, conflicts_with = "advertise")]
    air_gapped: bool,
    #[command(flatten)]
    join: Join,
}

#[derive(Debug, clap::Args)]
pub(super) struct Join {
    /// Where to write the join file
    #[arg(long, value_name = "JOIN_FILE")]
    out: PathBuf,
    /// The brokers as the cluster reaches them [default: as this command does]
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = argument::broker_url)]
    advertise: Vec<String>,
}

/// List clusters, those in trouble first
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll cluster list -l env=prod")]
pub(super) struct List {
    /// Only clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

/// Change a cluster's labels, and with them what it runs
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll cluster label oslo env=prod canary-
  atoll cluster label oslo env=prod --dry-run")]
pub(super) struct Label {
    /// The cluster
    name: ClusterName,
    /// KEY=VALUE sets a label, and KEY- removes one
    #[arg(required = true, value_name = "CHANGE", value_parser = edit)]
    edits: Vec<Edit>,
    /// Show what would follow, as `atoll plan` does, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Edit {
    Set(String, String),
    Remove(String),
}

impl Cluster {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        match self {
            Self::Add(add) => add.run(session).await,
            Self::List(list) => list.run(session).await,
            Self::Label(label) => label.run(session).await,
            Self::Manifest(manifest) => manifest.run(session),
            Self::Revoke { name } => session.order(api::RevokeCluster { name }).await,
            Self::Rotate { name, join } => {
                join.write(session, &name, "Replaced the key of", |key| api::RotateKey {
                    name: name.clone(),
                    key,
                })
                .await
            }
            Self::Remove { name, uninstall } => session.order(api::RemoveCluster { name, uninstall }).await,
        }
    }
}

impl Add {
    async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { name, labels, air_gapped, join } = self;
        let (workspace, labels) = (session.workspace.clone(), labels.into_iter().collect());
        join.write(session, &name, "Added", |key| api::AddCluster {
            air_gapped,
            name: name.clone(),
            workspace,
            labels,
            key,
        })
        .await
    }
}

impl Join {
    /// Makes a key, has the hub accept it by `request`, and writes the join file.
    async fn write<R: Request<Reply = api::Enrolment>>(
        self,
        session: &Session,
        name: &ClusterName,
        done: &str,
        request: impl FnOnce(PublicKey) -> R,
    ) -> Result<(), Error> {
        let Self { out, advertise } = self;
        let is_own =
            |old: &[u8]| JoinFile::parse(&String::from_utf8_lossy(old)).is_ok_and(|it| it.cluster == *name);
        let file = PrivateFile::replacing(&out, is_own)?;
        let (hub, key) = (session.connect().await?, SigningKey::generate());
        let enrolment = hub.call(&request(key.public().clone())).await?;
        let air_gapped = enrolment.servers.is_empty();
        let servers = if advertise.is_empty() && !air_gapped { hub.servers } else { advertise };
        let join = JoinFile::new(name.clone(), key, servers, enrolment).map_err(CallError::unreadable)?;
        file.write(join.to_text().as_bytes())?;

        let (path, servers) = (
            out.display().to_string(),
            if air_gapped { "no broker".to_owned() } else { join.servers.join(", ") },
        );
        let added = json!({"name": name, "joinFile": path, "servers": join.servers});
        session.output.show(&added, || {
            format!("{done} cluster {name}. {path} holds its private key, and points at {servers}.")
        })?;
        output::note(output::hint(format!("start its agent with `atoll agent --join {path}`")));
        Ok(())
    }
}

impl List {
    async fn run(self, session: &Session) -> Result<(), Error> {
        let (workspace, selector) = (session.workspace.clone(), self.selector);
        let request = api::ListClusters { workspace, selector, ..Default::default() };
        let clusters = session.connect().await?.list(request).await?;
        let view = || view::cluster::list(&clusters, session.output.width());
        Ok(session.output.show(&json!({"clusters": clusters}), view)?)
    }
}

impl Label {
    async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { name, edits, dry_run } = self;
        let (mut set, mut remove) = (Labels::new(), Vec::new());
        for edit in edits {
            match edit {
                Edit::Set(key, value) => drop(set.insert(key, value)),
                Edit::Remove(key) => remove.push(key),
            }
        }
        let hub = session.connect().await?;
        let reply = hub.call(&api::LabelCluster { name: name.clone(), set, remove, dry_run }).await?;
        if !dry_run {
            return Ok(session.output.show(&reply, || view::cluster::relabelled(&name, &reply))?);
        }
        let status = hub.status(GetStatus { cluster: Some(name), ..Default::default() }).await?;
        let previews = Previews::new(&hub, None, [], Ranges::Pinned);
        let mut plan = previews.plan(reply.changes, &status).await?;
        plan.held = reply.held;
        plan::show(session, &plan)
    }
}

fn edit(text: &str) -> Result<Edit, String> {
    match text.strip_suffix('-') {
        _ if text.contains('=') => argument::label(text).map(|(key, value)| Edit::Set(key, value)),
        Some(key) => Ok(Edit::Remove(key.to_owned())),
        None => Err(format!("write {text}=VALUE to set the label, or {text}- to remove it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trailing_dash_removes_a_label_only_if_no_value_is_given() {
        assert_eq!(edit("example.com/tier-"), Ok(Edit::Remove("example.com/tier".into())));
        assert_eq!(edit("tier="), Ok(Edit::Set("tier".into(), String::new())));
        assert!(edit("tier=a-").unwrap_err().contains("not a label value"));
        assert_eq!(edit("tier").unwrap_err(), "write tier=VALUE to set the label, or tier- to remove it");
    }
}
