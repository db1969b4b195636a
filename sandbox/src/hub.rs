//! `atoll hub`, with its embedded broker or on a cluster of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use tempfile::TempDir;

use crate::certificates::install_crypto;
use crate::service::Service;
use crate::{Brokers, Command, Port, Process, Signal, atoll, scratch, wait_for};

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
    /// Without them it runs its own, on `port`.
    brokers: Option<String>,
    port: Port,
    http: Port,
    dir: TempDir,
}

impl Hub {
    /// A hub with a broker of its own, and an empty folder. It is not started.
    pub fn new(HubOptions { heartbeat, args, env }: HubOptions<'_>) -> Self {
        Self {
            service: Service::new("the hub"),
            args: ["--heartbeat", heartbeat].iter().chain(args).map(ToString::to_string).collect(),
            env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            brokers: None,
            port: Port::reserve(),
            http: Port::reserve(),
            dir: scratch("hub"),
        }
    }

    /// A hub on these brokers, with its own copy of the keys. It is not started.
    pub fn on<const N: usize>(brokers: &Brokers<N>, options: HubOptions<'_>) -> Self {
        let hub = Self {
            brokers: Some(brokers.addresses().map(|it| format!("nats://{it}")).join(",")),
            ..Self::new(options)
        };
        for file in ["keys.json", "brokers.json"] {
            std::fs::copy(brokers.dir().join(file), hub.dir().join(file))
                .expect("cannot copy the hub's keys");
        }
        hub
    }

    /// The brokers' URLs.
    pub fn url(&self) -> String {
        self.brokers.clone().unwrap_or_else(|| format!("nats://{}", self.port.address()))
    }

    /// One series of its metrics, if it answers and has that.
    pub async fn metric(&self, series: &str) -> Option<u64> {
        crate::http::metric(&self.http_url(), series).await
    }

    /// Starts it unless it runs, without waiting for anything.
    pub fn revive(&self) {
        let place = self
            .brokers
            .as_ref()
            .map_or_else(|| format!("--listen {}", self.port.address()), |urls| format!("--server {urls}"));
        let command = atoll(&format!("hub {place} --http {} --dir", self.http.address()));
        self.service.revive(command.arg(self.dir()).args(&self.args).envs(self.env.clone()));
    }

    fn authority(&self) -> Option<PathBuf> {
        Some(self.dir().join("ca.pem")).filter(|path| path.exists())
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
        command
            .env("NATS_URL", self.url())
            .env("NATS_CREDS", self.creds())
            .envs(self.authority().map(|path| ("NATS_CA", path)))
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
        self.revive();
        let process = self.process();
        wait_for("the hub to answer", async || {
            process.assert_running();
            if !self.http.is_open() {
                return Err(None);
            }
            let status = self.operator(atoll("status")).await;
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
