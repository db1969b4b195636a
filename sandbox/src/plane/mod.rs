//! Real Kubernetes control planes, with no nodes.
//!
//! Starting one takes seconds of CPU, so they are pooled: a test has one to itself, and the next test
//! gets it back empty.

mod audit;
mod etcd;
mod objects;
mod server;
mod tripwire;
mod workloads;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use self::audit::AuditEntry;
use self::server::Server;
pub use self::tripwire::{Trip, Tripwire};
pub use self::workloads::Background;
use crate::{Command, Process, lock};

static IDLE: Mutex<Vec<Arc<Server>>> = Mutex::new(Vec::new());

/// An API server and its etcd. It goes back to the pool when the last clone is dropped.
#[derive(Clone)]
pub struct ControlPlane(Arc<Lease>);

struct Lease {
    server: Arc<Server>,
    client: kube::Client,
    kinds: Mutex<Vec<objects::Kind>>,
    controllers: Mutex<Vec<Process>>,
    /// How much of the audit log earlier tests wrote.
    audit_start: usize,
}

impl ControlPlane {
    /// An empty control plane that nobody else uses.
    pub async fn lease() -> Self {
        let idle = lock(&IDLE).pop();
        let server = match idle {
            Some(server) => {
                server.reset().await;
                server
            }
            None => Arc::new(Server::new().await),
        };
        let (client, audit_start) = (server.client().await, audit::log(&server).len());
        Self(Arc::new(Lease {
            server,
            client,
            kinds: Mutex::default(),
            controllers: Mutex::default(),
            audit_start,
        }))
    }

    /// Removes all that was added since it was new, and puts back all that was changed.
    pub async fn reset(&self) {
        self.0.server.reset().await;
    }

    /// Stops the control planes that are not in use.
    pub fn stop_idle() {
        lock(&IDLE).clear();
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.0.server.file("admin.kubeconfig")
    }

    /// The kubeconfig of the user `agent`, whose requests are audited. The ClusterRoleBinding `agent`
    /// makes it a cluster administrator.
    pub fn agent_kubeconfig(&self) -> PathBuf {
        self.0.server.file("agent.kubeconfig")
    }

    /// A new client for the administrator.
    pub async fn client(&self) -> kube::Client {
        self.0.server.client().await
    }

    /// A `kubectl` command, as the administrator.
    pub fn kubectl(&self, words: &str) -> Command {
        Command::new("kubectl", words).env("KUBECONFIG", self.kubeconfig())
    }

    /// A `helm` command, as the administrator.
    pub fn helm(&self, words: &str) -> Command {
        Command::new("helm", words).env("KUBECONFIG", self.kubeconfig())
    }

    /// Runs some of kube-controller-manager's controllers, such as `namespace,garbagecollector`.
    /// Without those two, a deleted namespace stays Terminating and dependents stay.
    pub fn start_controllers(&self, controllers: &str) {
        let manager = Command::new("kube-controller-manager", "--leader-elect=false --secure-port 0");
        let manager = manager.args(["--controllers", controllers, "--kubeconfig"]).arg(self.kubeconfig());
        lock(&self.0.controllers).push(manager.spawn());
    }

    /// Kills the API server. What it stored stays.
    pub async fn stop(&self) {
        self.0.server.stop().await;
    }

    /// Signals the API server, if it runs.
    pub fn signal(&self, signal: crate::Signal) {
        self.0.server.signal(signal);
    }

    /// Starts the API server again, on the same port.
    pub async fn start(&self) {
        self.0.server.start().await;
    }

    /// The `resourceVersion` of every object except Leases, by its key in etcd.
    pub async fn resource_versions(&self) -> BTreeMap<String, u64> {
        let contents = self.0.server.etcd.contents().await.into_iter();
        let objects = contents.filter(|(key, _)| !key.starts_with("/registry/leases/"));
        objects.map(|(key, entry)| (key, entry.version())).collect()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.controllers).clear();
        // A failed test may have left the server in any state.
        if !std::thread::panicking() {
            lock(&IDLE).push(Arc::clone(&self.server));
        }
    }
}
