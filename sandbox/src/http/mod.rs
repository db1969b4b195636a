//! HTTP servers that log their requests and fail on demand.

mod listener;

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use tokio_rustls::TlsAcceptor;

use self::listener::Listening;
use crate::certificates::install_crypto;
use crate::{Certificates, Port, lock};

/// A way in which a server is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Its port is closed.
    Refuse,
    /// It answers everything with this status.
    Status(u16),
    /// It accepts requests and never answers.
    Hang,
    /// It sends half of each body, then nothing more.
    Stall,
    /// It serves the first half of each file as if that were all. YAML files stay whole.
    Corrupt,
}

/// A request that a server received.
#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET`.
    pub method: String,
    /// With the query, if there is one.
    pub path: String,
    /// All of its headers.
    pub headers: HeaderMap,
}

impl Request {
    /// One header's text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// What the server does before and after its routes.
#[derive(Default)]
struct Gate {
    requests: Vec<Request>,
    fault: Option<Fault>,
    authorization: Option<String>,
}

/// A server on loopback, stopped when it is dropped.
pub struct HttpServer {
    listening: Mutex<Option<Listening>>,
    port: Port,
    router: Router,
    tls: Option<TlsAcceptor>,
    gate: Arc<Mutex<Gate>>,
}

impl HttpServer {
    /// Serves plain HTTP.
    pub fn start(router: Router) -> Self {
        Self::serve(router, None)
    }

    /// Serves HTTPS.
    pub fn start_tls(router: Router, certificates: &Certificates) -> Self {
        Self::serve(router, Some(certificates))
    }

    pub(crate) fn serve(router: Router, certificates: Option<&Certificates>) -> Self {
        let gate = Arc::default();
        let router = router.layer(middleware::from_fn_with_state(Arc::clone(&gate), guard));
        let (port, tls) = (Port::reserve(), certificates.map(Certificates::acceptor));
        let listening = Mutex::new(Some(Listening::start(&port, router.clone(), tls.clone())));
        Self { listening, port, router, tls, gate }
    }

    /// Its URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.host())
    }

    /// `127.0.0.1:PORT`.
    pub fn host(&self) -> String {
        self.port.address()
    }

    /// Every request so far, whether or not it was answered.
    pub fn requests(&self) -> Vec<Request> {
        lock(&self.gate).requests.clone()
    }

    /// From now on it demands basic authentication.
    pub fn require_login(&self, user: &str, password: &str) {
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        lock(&self.gate).authorization = Some(format!("Basic {login}"));
    }

    /// Breaks it.
    pub async fn fail(&self, fault: Fault) {
        self.set_fault(Some(fault)).await;
    }

    /// Repairs it. Requests that were hanging are cut, as by a restart.
    pub async fn mend(&self) {
        self.set_fault(None).await;
    }

    async fn set_fault(&self, fault: Option<Fault>) {
        let before = std::mem::replace(&mut lock(&self.gate).fault, fault);
        if fault == Some(Fault::Refuse) {
            *lock(&self.listening) = None;
            self.port.wait_until_closed().await;
        } else if before == Some(Fault::Refuse) {
            *lock(&self.listening) =
                Some(Listening::start(&self.port, self.router.clone(), self.tls.clone()));
        } else if let (Some(Fault::Hang | Fault::Stall), Some(listening)) =
            (before, &mut *lock(&self.listening))
        {
            listening.cut_connections();
        }
    }
}

async fn guard(
    State(gate): State<Arc<Mutex<Gate>>>,
    request: axum::extract::Request,
    routes: Next,
) -> Response {
    let (method, path) = (request.method().to_string(), request.uri().to_string());
    let logged = Request { method, path, headers: request.headers().clone() };
    let is_yaml = request.uri().path().ends_with(".yaml");
    let (fault, allowed) = {
        let mut gate = lock(&gate);
        let allowed =
            gate.authorization.as_deref().is_none_or(|it| logged.header("authorization") == Some(it));
        gate.requests.push(logged);
        (gate.fault, allowed)
    };
    match fault {
        Some(Fault::Status(code)) => StatusCode::from_u16(code).expect("not an HTTP status").into_response(),
        Some(Fault::Hang | Fault::Refuse) => std::future::pending().await,
        _ if !allowed => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, r#"Basic realm="sandbox""#)])
            .into_response(),
        Some(Fault::Stall) => {
            let half = std::io::Result::Ok(first_half(routes.run(request).await).await);
            Body::from_stream(stream::iter([half]).chain(stream::pending())).into_response()
        }
        Some(Fault::Corrupt) if !is_yaml => first_half(routes.run(request).await).await.into_response(),
        Some(Fault::Corrupt) | None => routes.run(request).await,
    }
}

async fn first_half(response: Response) -> Bytes {
    let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.expect("a route's body failed");
    body.slice(..body.len() / 2)
}

/// A client for plain HTTP that uses no proxy.
pub fn http_client() -> reqwest::Client {
    install_crypto();
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("cannot make an HTTP client")
}

/// One series of the Prometheus metrics of the server at `url`, such as `atoll_clusters{state="online"}`.
pub(crate) async fn metric(url: &str, series: &str) -> Option<u64> {
    let request = http_client().get(format!("{url}/metrics")).timeout(std::time::Duration::from_secs(2));
    let text = request.send().await.ok()?.text().await.ok()?;
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}
