//! A link that can be cut and slowed.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::Port;

const HEADER_BYTES: usize = 52;
const SEGMENT_BYTES: usize = 1448;

/// A loopback port that passes connections on to another.
pub struct Proxy {
    port: Port,
    line: Arc<Line>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Line {
    cut: watch::Sender<bool>,
    /// In bytes a second, each way. 0 is no limit.
    rate: AtomicUsize,
    carried: AtomicUsize,
    packets: AtomicUsize,
}

impl Proxy {
    /// In front of `HOST:PORT`.
    pub async fn to(target: String) -> Self {
        let (port, line) = (Port::reserve(), Arc::<Line>::default());
        let (listener, shared) =
            (TcpListener::bind(port.address()).await.expect("the port is reserved"), line.clone());
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(shared.clone().carry(client, target.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { port, line, _server: AbortOnDropHandle::new(server) }
    }

    /// A broker's URL that leads through it.
    pub fn url(&self) -> String {
        format!("nats://{}", self.port.address())
    }

    /// Drops its connections, and while `cut` each new one too.
    pub fn set_cut(&self, cut: bool) {
        self.line.cut.send_if_modified(|was| std::mem::replace(was, cut) != cut);
    }

    /// Limits each connection. 0 is no limit.
    pub fn throttle(&self, bytes_per_second: usize) {
        self.line.rate.store(bytes_per_second, Relaxed);
    }

    /// How many bytes have passed, both ways.
    pub fn carried(&self) -> usize {
        self.line.carried.load(Relaxed)
    }

    /// The same with the headers of TCP and IPv4: those of a packet and its acknowledgement for each write,
    /// and for each further 1,448 bytes.
    pub fn on_the_wire(&self) -> usize {
        self.carried() + 2 * HEADER_BYTES * self.line.packets.load(Relaxed)
    }
}

impl Line {
    async fn carry(self: Arc<Self>, client: TcpStream, target: String) -> io::Result<()> {
        let mut cut = self.cut.subscribe();
        if *cut.borrow_and_update() {
            return Ok(());
        }
        let ((from_client, to_client), (from_server, to_server)) =
            (client.into_split(), TcpStream::connect(target).await?.into_split());
        tokio::select! {
            ended = self.pump(from_client, to_server) => ended,
            ended = self.pump(from_server, to_client) => ended,
            _ = cut.changed() => Ok(()),
        }
    }

    async fn pump(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> io::Result<()> {
        let mut buffer = vec![0; 4096];
        to.as_ref().set_nodelay(true)?;
        loop {
            let length = from.read(&mut buffer).await?;
            if length == 0 {
                return Ok(());
            }
            if let Some(micros) = (length * 1_000_000).checked_div(self.rate.load(Relaxed)) {
                sleep_until(Instant::now() + Duration::from_micros(micros as u64)).await;
            }
            to.write_all(&buffer[..length]).await?;
            self.carried.fetch_add(length, Relaxed);
            self.packets.fetch_add(length.div_ceil(SEGMENT_BYTES), Relaxed);
        }
    }
}
