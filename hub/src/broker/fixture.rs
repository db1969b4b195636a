//! A real broker in a folder of its own, for tests.

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;

use async_nats::{Client, ConnectOptions, Event};
use atoll_protocol::{ClusterName, SigningKey, subject};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::sync::mpsc;

use super::{Broker, Location};

pub(crate) struct TestBroker {
    pub(crate) broker: Broker,
    pub(crate) location: Location,
    pub(crate) dir: PathBuf,
    _scratch: TempDir,
}

/// A connection, and what happens to it: a denied permission shows only there.
pub(crate) struct User {
    pub(crate) client: Client,
    pub(crate) events: mpsc::UnboundedReceiver<Event>,
}

impl TestBroker {
    pub(crate) async fn start() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let dir = scratch.path().join(r#"a "hub" of $USER\n"#);
        let location = Location::Embedded(super::Setup::on(&free_address()));
        let broker = Broker::start(&dir, &location).await.unwrap();
        Self { broker, location, dir, _scratch: scratch }
    }

    /// Kills `nats-server` with no warning, and waits until the hub is connected to the next.
    pub(crate) async fn crash(&self) {
        let (client, pid) = (&self.broker.client, self.pid());
        let server = client.server_info().server_id;
        kill_process(pid, Signal::KILL).unwrap();
        until(async || client.server_info().server_id != server).await;
        soon(client.flush()).await.unwrap();
    }

    pub(crate) fn pid(&self) -> Pid {
        let pid = std::fs::read_to_string(self.dir.join("nats-server.pid")).unwrap();
        Pid::from_raw(pid.parse().unwrap()).unwrap()
    }

    /// Logs in as an agent does.
    pub(crate) async fn agent(&self, cluster: &ClusterName, key: &SigningKey) -> Option<User> {
        let token = self.broker.keys.agent_jwt(cluster, key.public()).unwrap();
        let credentials = format!("---JWT---\n{token}\n---END---\n---SEED---\n{}\n---END---\n", key.seed());
        let options = ConnectOptions::with_credentials(&credentials).unwrap();
        self.connect(options.custom_inbox_prefix(subject::inbox_prefix(cluster))).await
    }

    /// Logs in with a credentials file of the hub's folder.
    pub(crate) async fn user(&self, file: &str) -> User {
        self.connect(ConnectOptions::with_credentials_file(self.dir.join(file)).await.unwrap()).await.unwrap()
    }

    async fn connect(&self, options: ConnectOptions) -> Option<User> {
        let (sender, events) = mpsc::unbounded_channel();
        let options = options.connection_timeout(PATIENCE).request_timeout(Some(PATIENCE));
        let options = options.event_callback(move |event| {
            let _unheard = sender.send(event);
            std::future::ready(())
        });
        Some(User { client: options.connect(&self.broker.urls).await.ok()?, events })
    }
}

impl User {
    /// The broker's next complaint.
    pub(crate) async fn complaint(&mut self) -> String {
        loop {
            if let Event::ServerError(error) = soon(self.events.recv()).await.unwrap() {
                return error.to_string();
            }
        }
    }
}

const PATIENCE: Duration = Duration::from_mins(2);

/// On a loopback address of its own, where nobody else will take the port while it is closed.
pub(crate) fn free_address() -> String {
    let host = Ipv4Addr::new(127, fastrand::u8(1..255), fastrand::u8(..), fastrand::u8(1..255));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("waited in vain")
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
