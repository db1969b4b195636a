//! Loopback ports that no other test takes, in this process or in another.

use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::ops::Range;

use crate::wait_until;

/// Below the range from which the kernel gives ports to outgoing connections.
const PORTS: Range<u16> = 20_000..32_000;

/// A TCP port that stays reserved while its server is stopped.
///
/// The reservation is the UDP port of the same number, which the kernel frees when its holder dies.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    /// Reserves a port on which nothing listens.
    pub fn reserve() -> Self {
        let try_one = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(PORTS)));
            let reservation = UdpSocket::bind(address).ok()?;
            // Bound and never listening, so a child that inherits it for a moment blocks no server.
            let probe = tokio::net::TcpSocket::new_v4().ok()?;
            probe.set_reuseaddr(true).and_then(|()| probe.bind(address)).ok()?;
            Some(Self { address, _reservation: reservation })
        };
        PORTS.into_iter().find_map(try_one).expect("no loopback port is free")
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// `127.0.0.1:NUMBER`.
    pub fn address(&self) -> String {
        self.address.to_string()
    }

    /// Whether something listens on it.
    pub fn is_open(&self) -> bool {
        TcpStream::connect(self.address).is_ok()
    }

    /// Waits until something listens on it.
    pub async fn wait_until_open(&self) {
        wait_until(&format!("a server on {}", self.address), async || self.is_open()).await;
    }

    /// Waits until nothing listens on it.
    pub async fn wait_until_closed(&self) {
        wait_until(&format!("{} to close", self.address), async || !self.is_open()).await;
    }
}
