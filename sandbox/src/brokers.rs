//! Brokers apart from any hub, as `atoll init` configures them.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::service::Service;
use crate::{Command, Port, Process, atoll, scratch};

/// A cluster of nats-servers, which speak TLS, or a single one, which does not.
pub struct Brokers<const N: usize = 3> {
    services: [Service; N],
    ports: [Port; N],
    _routes: [Port; N],
    dir: TempDir,
}

impl Brokers {
    /// Configures and starts three.
    pub async fn start() -> Self {
        Self::configure_and_start().await
    }
}

impl<const N: usize> Brokers<N> {
    pub(crate) async fn configure_and_start() -> Self {
        let ([ports, routes], dir) =
            ([(); 2].map(|()| [(); N].map(|()| Port::reserve())), scratch("brokers"));
        let flags = ports.iter().zip(&routes).map(|(port, route)| match N {
            1 => format!("--listen {}", port.address()),
            _ => format!("--listen {} --route {} ", port.address(), route.address()),
        });
        atoll(&format!("init {} --dir", flags.collect::<String>()))
            .arg(dir.path())
            .args((N > 1).then_some("--tls"))
            .await
            .ok();
        let brokers = Self {
            services: std::array::from_fn(|index| Service::new(format!("broker {}", index + 1))),
            ports,
            _routes: routes,
            dir,
        };
        (0..N).for_each(|index| brokers.revive(index));
        futures::future::join_all(brokers.ports.iter().map(Port::wait_until_open)).await;
        brokers
    }

    /// Where each listens.
    pub fn addresses(&self) -> [String; N] {
        self.ports.each_ref().map(Port::address)
    }

    /// One's latest run.
    pub fn process(&self, index: usize) -> Process {
        self.services[index].process()
    }

    /// Starts one, unless it runs.
    pub fn revive(&self, index: usize) {
        let config = self.dir().join(if N == 1 {
            "nats-server.conf".into()
        } else {
            format!("nats-server-{}.conf", index + 1)
        });
        self.services[index].revive(Command::new("nats-server", "--config").arg(config));
    }

    /// Kills them all.
    pub async fn kill(&self) {
        futures::future::join_all(self.services.iter().map(Service::kill)).await;
    }

    /// The folders in which they store.
    pub fn stores(&self) -> [PathBuf; N] {
        std::array::from_fn(|index| self.dir().join(format!("broker-{}", index + 1)))
    }

    /// What `atoll init` wrote.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }
}
