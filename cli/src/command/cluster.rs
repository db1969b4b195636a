//! `atoll cluster`.

use std::io::Write;
use std::path::{Path, PathBuf};

use atoll_protocol::api::{self, GetStatus};
use atoll_protocol::{ClusterName, JoinFile, Labels, Selector, SigningKey};
use serde_json::json;

use super::{Session, argument, plan};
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
    /// Forget a cluster and revoke its credentials. Its workloads keep running
    #[command(alias = "rm", after_help = "Example:\n  atoll cluster remove oslo")]
    Remove {
        /// The cluster
        name: ClusterName,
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
    /// Where to write the join file
    #[arg(long, value_name = "JOIN_FILE")]
    out: PathBuf,
    /// The brokers as the cluster reaches them [default: as this command does]
    #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = broker_url)]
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
            Self::Remove { name } => session.order(api::RemoveCluster { name }).await,
        }
    }
}

impl Add {
    async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { name, labels, out, advertise } = self;
        refuse_to_overwrite(&out, &name)?;
        // The hub knows a cluster by its key, so the key's place is made sure of first.
        let unwritable = |source| Error::Write { path: out.clone(), source };
        let mut file = tempfile::NamedTempFile::new_in(out.parent().unwrap_or(&out)).map_err(unwritable)?;

        let (hub, key) = (session.connect().await?, SigningKey::generate());
        let request = api::AddCluster {
            name: name.clone(),
            workspace: session.workspace.clone(),
            labels: labels.into_iter().collect(),
            key: key.public().clone(),
        };
        let api::Enrolment { jwt, hub_key, record, .. } = hub.call(&request).await?;
        let servers = if advertise.is_empty() { hub.servers } else { advertise };
        let join = JoinFile { cluster: name, servers, jwt, key, hub_key, record };
        file.write_all(join.to_text().as_bytes())
            .and_then(|()| file.as_file().sync_all())
            .map_err(unwritable)?;
        file.persist(&out).map_err(|failure| unwritable(failure.error))?;

        let (name, path) = (&join.cluster, out.display().to_string());
        let added = json!({"name": name, "joinFile": path, "servers": join.servers});
        session.output.show(&added, || {
            format!(
                "Added cluster {name}. {path} holds its private key, and points at {}.",
                join.servers.join(", ")
            )
        })?;
        output::note(output::hint(format!("start its agent with `atoll agent --join {path}`")));
        Ok(())
    }
}

/// Only an earlier join file of the same cluster may be replaced: the hub admits no name twice.
fn refuse_to_overwrite(path: &Path, cluster: &ClusterName) -> Result<(), Error> {
    let Ok(existing) = std::fs::metadata(path) else { return Ok(()) };
    let is_own =
        |text: String| text.is_empty() || JoinFile::parse(&text).is_ok_and(|it| it.cluster == *cluster);
    if existing.is_file() && std::fs::read_to_string(path).is_ok_and(is_own) {
        return Ok(());
    }
    let message = format!("{} exists, and is not a join file of {cluster}", path.display());
    Err(Error::advised(message, "give --out the name of a new file"))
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

fn broker_url(text: &str) -> Result<String, String> {
    text.parse::<async_nats::ServerAddr>().map(|_| text.to_owned()).map_err(|error| error.to_string())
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
