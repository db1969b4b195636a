//! A whole fleet: a hub, clusters with their agents, and a repository.
//!
//! A cluster is described as `NAME KEY=VALUE...`. A word that starts with `--` goes to
//! `atoll cluster add` as it is.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use futures::future::join_all;
use serde_json::Value;
use tempfile::TempDir;

use crate::wait::Seen;
use crate::{
    Agent, Command, ControlPlane, Hub, HubOptions, Output, Repo, Status, atoll, lock, scratch, wait_for,
};

/// A fleet that belongs to one test, and stops when it is dropped.
pub struct World {
    clusters: Mutex<Vec<Cluster>>,
    /// The hub.
    pub hub: Hub,
    /// The folder in which commands run.
    pub repo: Repo,
    dir: TempDir,
}

/// A control plane that the hub knows, and its agent.
#[derive(Clone)]
pub struct Cluster {
    /// Its name on the hub.
    pub name: String,
    /// Its agent.
    pub agent: Agent,
    plane: ControlPlane,
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

impl World {
    /// A hub with no clusters.
    pub async fn start() -> Self {
        Self::with_hub(HubOptions::default()).await
    }

    /// A hub with other options, and no clusters.
    pub async fn with_hub(options: HubOptions<'_>) -> Self {
        Self::around(Hub::new(options)).await
    }

    /// Starts this hub, with no clusters.
    pub async fn around(hub: Hub) -> Self {
        hub.start().await;
        Self { clusters: Mutex::default(), hub, repo: Repo::new(), dir: scratch("world") }
    }

    /// A hub and running clusters.
    pub async fn with_clusters(clusters: &[&str]) -> Self {
        let world = Self::start().await;
        world.add_clusters(clusters).await;
        world
    }

    /// A folder for the test's own files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Adds running clusters.
    pub async fn add_clusters(&self, clusters: &[&str]) {
        join_all(clusters.iter().map(|cluster| self.add_cluster(cluster))).await;
    }

    /// Adds a cluster and starts its agent.
    pub async fn add_cluster(&self, cluster: &str) -> Cluster {
        let cluster = self.prepare_cluster(cluster).await;
        cluster.agent.start();
        cluster
    }

    /// Adds a cluster without starting its agent.
    pub async fn prepare_cluster(&self, cluster: &str) -> Cluster {
        self.join(cluster, ControlPlane::lease().await, "atoll-system".to_owned()).await
    }

    /// Adds a running cluster on a control plane that is already in use. That is cheap, but the two must
    /// be given different objects. Its agent's namespace is `atoll-NAME`.
    pub async fn add_cluster_on(&self, cluster: &str, plane: &ControlPlane) -> Cluster {
        let cluster = self.join(cluster, plane.clone(), format!("atoll-{}", name_of(cluster))).await;
        cluster.agent.start();
        cluster
    }

    async fn join(&self, description: &str, plane: ControlPlane, namespace: String) -> Cluster {
        let name = name_of(description);
        let agent = Agent::new(name, self.register(description).await, plane.clone(), namespace);
        let cluster = Cluster { name: name.to_owned(), agent, plane };
        lock(&self.clusters).push(cluster.clone());
        cluster
    }

    /// Only tells the hub of a cluster, and returns its join file.
    pub async fn register(&self, cluster: &str) -> PathBuf {
        let name = name_of(cluster);
        let join_file = self.dir().join(format!("{name}.join"));
        let words = cluster.split_whitespace().skip(1);
        let flags = words
            .map(|word| if word.starts_with("--") { word.to_owned() } else { format!("--label={word}") });
        self.atoll("cluster add").arg(name).args(flags).arg("--out").arg(&join_file).await.ok();
        join_file
    }

    /// The cluster last added under this name.
    pub fn cluster(&self, name: &str) -> Cluster {
        let cluster = lock(&self.clusters).iter().rfind(|cluster| cluster.name == name).cloned();
        cluster.unwrap_or_else(|| panic!("there is no cluster {name}"))
    }

    /// An `atoll` command, run in the repository as the hub's administrator.
    pub fn atoll(&self, words: &str) -> Command {
        self.operator(atoll(words))
    }

    /// A command of the real NATS CLI, likewise.
    pub fn nats(&self, words: &str) -> Command {
        self.operator(Command::new("nats", words))
    }

    /// A Bash script, likewise. It fails when any of its commands does.
    pub fn shell(&self, script: &str) -> Command {
        self.operator(Command::new("bash", "-euo pipefail -c").arg(script))
    }

    fn operator(&self, command: Command) -> Command {
        self.hub.operator(command).dir(self.repo.path())
    }

    /// Applies the repository as a source. That must succeed, and does not wait for the clusters.
    pub async fn apply(&self, source: &str, paths: &[&str]) -> Output {
        let paths = paths.iter().flat_map(|path| ["--path", path]);
        self.atoll("apply . --name").arg(source).args(paths).await.ok()
    }

    /// The fleet's status now.
    pub async fn status(&self) -> Status {
        self.atoll("status -o json").await.ok().into()
    }

    /// Waits until `holds` is true of the status. The hub may be away meanwhile.
    pub async fn wait_for_status(&self, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, async || {
            let output = self.atoll("status -o json").await;
            if output.code != Some(0) {
                return Err(Seen(format!("{output:?}")));
            }
            let status = Status::from(output);
            if holds(&status) { Ok(status) } else { Err(Seen(status.text)) }
        })
        .await
    }

    /// Waits until `holds` is true of a deployment, which is null while it is not listed.
    pub async fn wait_for_deployment(
        &self,
        cluster: &str,
        bundle: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Value {
        let what = format!("{bundle} on {cluster}: {what}");
        let status = self.wait_for_status(&what, |status| holds(status.deployment(cluster, bundle))).await;
        status.deployment(cluster, bundle).clone()
    }

    /// Waits until a deployment is in a state.
    pub async fn wait_for_state(&self, cluster: &str, bundle: &str, state: &str) -> Value {
        self.wait_for_deployment(cluster, bundle, state, |it| it["state"] == state).await
    }

    /// Waits until a deployment is in a state, with this release as the wanted one.
    pub async fn wait_for_release(&self, cluster: &str, bundle: &str, release: u64, state: &str) -> Value {
        let what = format!("{state} at release {release}");
        self.wait_for_deployment(cluster, bundle, &what, |it| it["wanted"] == release && it["state"] == state)
            .await
    }

    /// Waits until a deployment is no longer listed.
    pub async fn wait_until_removed(&self, cluster: &str, bundle: &str) {
        self.wait_for_deployment(cluster, bundle, "removed", Value::is_null).await;
    }
}

fn name_of(description: &str) -> &str {
    description.split_whitespace().next().expect("describe a cluster as NAME KEY=VALUE...")
}
