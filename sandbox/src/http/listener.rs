//! An open port. It is served by a runtime of its own, so a test that blocks cannot stall it, and
//! ending that runtime cuts every connection.

use std::io;
use std::thread::JoinHandle;

use axum::Router;
use axum::serve::Listener;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use crate::Port;

pub(super) struct Listening {
    socket: std::net::TcpListener,
    router: Router,
    tls: Option<TlsAcceptor>,
    thread: Option<(CancellationToken, JoinHandle<io::Result<()>>)>,
}

impl Listening {
    pub(super) fn start(port: &Port, router: Router, tls: Option<TlsAcceptor>) -> Self {
        let socket = std::net::TcpListener::bind(port.address()).expect("cannot listen on a reserved port");
        let mut listening = Self { socket, router, tls, thread: None };
        listening.serve();
        listening
    }

    /// Ends every connection. The port stays open throughout.
    pub(super) fn cut_connections(&mut self) {
        self.stop();
        self.serve();
    }

    fn serve(&mut self) {
        let (socket, router, tls) = (self.socket.try_clone(), self.router.clone(), self.tls.clone());
        let server = async move {
            let socket = socket?;
            socket.set_nonblocking(true)?;
            let tcp = TcpListener::from_std(socket)?;
            match tls {
                Some(tls) => axum::serve(TlsListener { tcp, tls, handshakes: JoinSet::new() }, router).await,
                None => axum::serve(tcp, router).await,
            }
        };
        let stop = CancellationToken::new();
        let server = stop.clone().run_until_cancelled_owned(server);
        let thread = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(server)
                .unwrap_or(Ok(()))
        });
        self.thread = Some((stop, thread));
    }

    fn stop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            stop.cancel();
            if let Ok(Err(error)) = thread.join() {
                eprintln!("an HTTP server had failed: {error}");
            }
        }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.stop();
    }
}

struct TlsListener {
    tcp: TcpListener,
    tls: TlsAcceptor,
    handshakes: JoinSet<io::Result<TlsStream<TcpStream>>>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = ();

    async fn accept(&mut self) -> (Self::Io, ()) {
        loop {
            tokio::select! {
                (stream, _) = <TcpListener as Listener>::accept(&mut self.tcp) => {
                    self.handshakes.spawn(self.tls.accept(stream));
                }
                // A client that does not trust us breaks off the handshake, and reports that itself.
                Some(handshake) = self.handshakes.join_next() => if let Ok(Ok(stream)) = handshake {
                    return (stream, ());
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}
