//! `atoll agent`.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::service::Service;
use crate::{Command, ControlPlane, Port, Process, atoll, lock, scratch, wait_until};

/// One cluster's agent. It is killed when the last clone is dropped.
#[derive(Clone)]
pub struct Agent(Arc<Setup>);

struct Setup {
    service: Service,
    /// Dropped after `service`, so that no agent writes to a control plane that is back in the pool.
    _plane: ControlPlane,
    kubeconfig: Mutex<PathBuf>,
    join_file: PathBuf,
    namespace: String,
    env: Mutex<BTreeMap<OsString, OsString>>,
    http: Port,
    dir: TempDir,
}

impl Agent {
    pub(crate) fn new(cluster: &str, join_file: PathBuf, plane: ControlPlane, namespace: String) -> Self {
        let service = Service::new(format!("the agent of {cluster}"));
        Self(Arc::new(Setup {
            service,
            kubeconfig: Mutex::new(plane.agent_kubeconfig()),
            _plane: plane,
            join_file,
            namespace,
            // As the chart and the systemd unit set it.
            env: Mutex::new([("MALLOC_ARENA_MAX".into(), "1".into())].into()),
            http: Port::reserve(),
            dir: scratch("agent"),
        }))
    }

    /// What `atoll cluster add` wrote for it.
    pub fn join_file(&self) -> PathBuf {
        self.0.join_file.clone()
    }

    /// Its cache on disk.
    pub fn cache_dir(&self) -> PathBuf {
        self.0.dir.path().join("cache")
    }

    /// Where it stores its revisions.
    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    /// Sets a variable for its later runs.
    pub fn env(&self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &Self {
        lock(&self.0.env).insert(name.as_ref().to_owned(), value.as_ref().to_owned());
        self
    }

    /// Has its later runs reach the cluster another way.
    pub fn use_kubeconfig(&self, path: PathBuf) {
        *lock(&self.0.kubeconfig) = path;
    }

    /// The command that runs it.
    pub fn command(&self) -> Command {
        let command = atoll("agent --namespace").arg(self.namespace()).arg("--join").arg(self.join_file());
        let command = command.arg("--kubeconfig").arg(&*lock(&self.0.kubeconfig));
        command.arg("--cache-dir").arg(self.cache_dir()).envs(lock(&self.0.env).iter())
    }

    /// Its latest run.
    pub fn process(&self) -> Process {
        self.0.service.process()
    }

    /// Starts it, without waiting for anything.
    pub fn start(&self) {
        self.0.service.start(self.serving());
    }

    /// Starts it, unless it runs.
    pub fn revive(&self) {
        self.0.service.revive(self.serving());
    }

    fn serving(&self) -> Command {
        self.command().args(["--http", &self.0.http.address()])
    }

    /// The URL of its HTTP server.
    pub fn http_url(&self) -> String {
        format!("http://{}", self.0.http.address())
    }

    /// One series of its metrics, if it answers and has that.
    pub async fn metric(&self, series: &str) -> Option<u64> {
        crate::http::metric(&self.http_url(), series).await
    }

    /// Asks it to stop, which it must do cleanly.
    pub async fn stop(&self) {
        self.process().terminate().await.ok();
    }

    /// Kills it, as a power cut would.
    pub async fn kill(&self) {
        self.0.service.kill().await;
    }

    /// Stops it and starts it again.
    pub async fn restart(&self) {
        self.stop().await;
        self.start();
    }

    /// Deletes its cache.
    pub fn wipe_cache(&self) {
        if self.cache_dir().exists() {
            std::fs::remove_dir_all(self.cache_dir()).expect("cannot delete the agent's cache");
        }
    }

    /// All that it has logged, over all its runs.
    pub fn log(&self) -> String {
        self.0.service.log()
    }

    /// Waits until some run has logged `text`.
    pub async fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the agent to log {text:?}"), async || self.log().contains(text)).await;
    }
}
