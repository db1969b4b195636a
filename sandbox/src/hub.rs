//! `atoll hub`, with its embedded broker.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use tempfile::TempDir;

use crate::certificates::install_crypto;
use crate::service::Service;
use crate::{Command, Port, Process, Signal, atoll, scratch, wait_for};

/// How to run a hub.
#[derive(Clone, Copy, Debug)]
pub struct HubOptions<'a> {
    /// A cluster is Offline after three of these, so a short one can expire on a loaded machine.
    pub heartbeat: &'a str,
    /// More arguments.
    pub args: &'a [&'a str],
    /// More environment variables.
    pub env: &'a [(&'a str, &'a str)],
}

impl Default for HubOptions<'_> {
    fn default() -> Self {
        Self { heartbeat: "5s", args: &[], env: &[] }
    }
}

/// A hub that keeps its folder and ports across restarts.
pub struct Hub {
    service: Service,
    args: Vec<String>,
    env: Vec<(String, String)>,
    port: Port,
    http: Port,
    dir: TempDir,
}

impl Hub {
    pub(crate) fn new(HubOptions { heartbeat, args, env }: HubOptions<'_>) -> Self {
        Self {
            service: Service::new("the hub"),
            args: ["--heartbeat", heartbeat].iter().chain(args).map(ToString::to_string).collect(),
            env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            port: Port::reserve(),
            http: Port::reserve(),
            dir: scratch("hub"),
        }
    }

    /// The broker's URL.
    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address())
    }

    /// The URL of the hub's HTTP server.
    pub fn http_url(&self) -> String {
        format!("http://{}", self.http.address())
    }

    /// The hub's folder.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The administrator's credentials.
    pub fn creds(&self) -> PathBuf {
        self.dir().join("admin.creds")
    }

    /// All that it has logged, over all its runs.
    pub fn log(&self) -> String {
        self.service.log()
    }

    /// Its latest run.
    pub fn process(&self) -> Process {
        self.service.process()
    }

    /// Points a command at this hub, as its administrator.
    pub fn operator(&self, command: Command) -> Command {
        command.env("NATS_URL", self.url()).env("NATS_CREDS", self.creds())
    }

    /// A client for the administrator.
    pub async fn connect(&self) -> async_nats::Client {
        install_crypto();
        let options = async_nats::ConnectOptions::with_credentials_file(self.creds()).await;
        options
            .expect("cannot read admin.creds")
            .connect(self.url())
            .await
            .expect("cannot connect to the broker")
    }

    /// The last sequence number of every stream.
    pub async fn stream_sequences(&self) -> BTreeMap<String, u64> {
        let streams = async_nats::jetstream::new(self.connect().await).streams();
        let sequences = streams.map_ok(|stream| (stream.config.name, stream.state.last_sequence));
        sequences.try_collect().await.expect("cannot list the streams")
    }

    /// Starts it, and waits until it answers.
    pub async fn start(&self) {
        let command =
            atoll(&format!("hub --listen {} --http {} --dir", self.port.address(), self.http.address()));
        let process = self.service.start(command.arg(self.dir()).args(&self.args).envs(self.env.clone()));
        wait_for("the hub to answer", async || {
            process.assert_running();
            if !(self.port.is_open() && self.creds().exists()) {
                return Err(None);
            }
            let status = self.operator(atoll("status -o json")).await;
            if status.code == Some(0) { Ok(()) } else { Err(Some(status)) }
        })
        .await;
    }

    /// Asks it to stop, which it must do cleanly and with its broker.
    pub async fn stop(&self) {
        self.process().terminate().await.ok();
        self.port.wait_until_closed().await;
    }

    /// Kills it and its broker, as a power cut would.
    pub async fn kill(&self) {
        self.service.kill().await;
        self.port.wait_until_closed().await;
    }

    /// Kills the hub's own process and nothing else.
    pub async fn kill_leaving_broker(&self) {
        self.process().signal(Signal::KILL);
        self.process().wait().await;
    }

    /// Stops it and starts it again.
    pub async fn restart(&self) {
        self.stop().await;
        self.start().await;
    }
}
