//! A cluster of three brokers, as `atoll init` configures it.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::service::Service;
use crate::{Command, Port, Process, atoll, scratch};

/// Three nats-servers, which speak TLS.
pub struct Brokers {
    services: [Service; 3],
    ports: [Port; 3],
    _routes: [Port; 3],
    dir: TempDir,
}

impl Brokers {
    /// Configures and starts them.
    pub async fn start() -> Self {
        let ([ports, routes], dir) =
            ([(); 2].map(|()| [(); 3].map(|()| Port::reserve())), scratch("brokers"));
        let flags = ports
            .iter()
            .zip(&routes)
            .map(|(port, route)| format!("--listen {} --route {} ", port.address(), route.address()));
        atoll(&format!("init --tls {} --dir", flags.collect::<String>())).arg(dir.path()).await.ok();
        let brokers = Self {
            services: [1, 2, 3].map(|number| Service::new(format!("broker {number}"))),
            ports,
            _routes: routes,
            dir,
        };
        (0..3).for_each(|index| brokers.revive(index));
        futures::future::join_all(brokers.ports.iter().map(Port::wait_until_open)).await;
        brokers
    }

    /// Where each listens.
    pub fn addresses(&self) -> [String; 3] {
        self.ports.each_ref().map(Port::address)
    }

    /// One's latest run.
    pub fn process(&self, index: usize) -> Process {
        self.services[index].process()
    }

    /// Starts one, unless it runs.
    pub fn revive(&self, index: usize) {
        let config = self.dir().join(format!("nats-server-{}.conf", index + 1));
        self.services[index].revive(Command::new("nats-server", "--config").arg(config));
    }

    /// Kills all three.
    pub async fn kill(&self) {
        futures::future::join_all(self.services.iter().map(Service::kill)).await;
    }

    /// The folders in which they store.
    pub fn stores(&self) -> [PathBuf; 3] {
        [1, 2, 3].map(|number| self.dir().join(format!("broker-{number}")))
    }

    /// What `atoll init` wrote.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }
}
