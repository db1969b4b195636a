//! GET requests: timeouts, redirects, and errors that read the same on every retry.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{HeaderMap, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, Response, StatusCode};
use rustls::CertificateError;
use url::Url;

use super::registries::{Access, Login};
use super::session::Session;
use super::tls::Trust;
use super::{FetchError, blocking};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server may be silent. It is above the connect timeout so that the two never race.
pub(super) const STALL_TIMEOUT: Duration = Duration::from_secs(12);
const MAX_REDIRECTS: usize = 10;
const MAX_CLIENTS: usize = 32;

/// A failure below HTTP, reduced to its kind.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NetworkError {
    #[error("the host name does not resolve")]
    Dns,
    #[error("timed out: no connection within {} s", CONNECT_TIMEOUT.as_secs())]
    ConnectTimeout,
    #[error("timed out: the server sent nothing for {} s", STALL_TIMEOUT.as_secs())]
    Stalled,
    #[error("timed out: the download is too slow ever to finish")]
    TooSlow,
    #[error("the connection was cut")]
    Cut,
    #[error(
        "the server's certificate is from an unknown authority; give its CA in the ConfigMap atoll-registries"
    )]
    UnknownIssuer,
    #[error("the server's certificate has expired or is not valid yet; check it and the cluster's clock")]
    OutOfDate,
    #[error(
        "the server does not speak TLS; use http://, or for OCI set plainHTTP in the ConfigMap atoll-registries"
    )]
    NotTls,
    #[error("more than {MAX_REDIRECTS} redirects")]
    RedirectLoop,
    #[error("{0}")]
    Other(String),
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let chain = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| inner(error));
        let tls = chain().find_map(|error| error.downcast_ref::<rustls::Error>());
        let io = chain().filter_map(|error| error.downcast_ref::<io::Error>()).last().map(io::Error::kind);
        Self::Network(match (tls, io) {
            (Some(tls), _) => tls.into(),
            _ if error.is_dns() => NetworkError::Dns,
            _ if error.is_timeout() && error.is_connect() => NetworkError::ConnectTimeout,
            _ if error.is_timeout() => NetworkError::Stalled,
            // Whether a dying server resets or closes a connection is a matter of chance.
            (_, Some(ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe)) => {
                NetworkError::Cut
            }
            _ if !error.is_connect() && !error.is_builder() => NetworkError::Cut,
            (_, Some(kind @ ErrorKind::ConnectionRefused)) => NetworkError::Other(kind.to_string()),
            _ => NetworkError::Other(chain().last().map(ToString::to_string).unwrap_or_default()),
        })
    }
}

/// The next error in a chain. An `io::Error` leaves what it wraps out of its `source`.
fn inner<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a (dyn Error + 'static)> {
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    }
}

impl From<&rustls::Error> for NetworkError {
    fn from(error: &rustls::Error) -> Self {
        use CertificateError::{BadSignature, ExpiredContext, NotValidYetContext, UnknownIssuer};
        match error {
            rustls::Error::InvalidCertificate(UnknownIssuer | BadSignature) => Self::UnknownIssuer,
            // Their own texts give the present time.
            rustls::Error::InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => {
                Self::OutOfDate
            }
            rustls::Error::InvalidMessage(_) => Self::NotTls,
            other => Self::Other(other.to_string()),
        }
    }
}

/// One client for each set of TLS settings in use. They honour the proxy variables.
#[derive(Clone, Default)]
pub(super) struct Clients(Arc<Mutex<HashMap<Trust, Client>>>);

impl Clients {
    async fn trusting(&self, trust: Trust) -> Result<Client, FetchError> {
        let clients = self.0.clone();
        blocking(move || {
            let mut clients = clients.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(client) = clients.get(&trust) {
                return Ok(client.clone());
            }
            let client = Client::builder()
                .user_agent(concat!("atoll-agent/", env!("CARGO_PKG_VERSION")))
                .tls_backend_preconfigured(trust.client_config()?)
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(CONNECT_TIMEOUT)
                .read_timeout(STALL_TIMEOUT)
                // Long enough for the requests of one fetch, and too short for a NAT to forget it.
                .pool_idle_timeout(Duration::from_secs(2))
                .build()?;
            if clients.len() >= MAX_CLIENTS {
                clients.clear();
            }
            clients.insert(trust, client.clone());
            Ok(client)
        })
        .await
    }
}

/// What a request shows to the server that it is addressed to, and to no other.
#[derive(Clone)]
pub(super) enum Credential {
    None,
    Basic(Login),
    Bearer(String),
}

impl From<&Access> for Credential {
    fn from(access: &Access) -> Self {
        access.login.clone().map_or(Self::None, Self::Basic)
    }
}

/// The answer at the end of a request's redirects.
pub(super) struct Answer {
    response: Response,
    /// Where the request ended, if that is another server.
    elsewhere: Option<Url>,
    authenticated: bool,
}

/// Sends a GET, and follows its redirects. `trust` is for the first server: others get their own.
pub(super) async fn get(
    session: &Session<'_>,
    url: &Url,
    trust: &Trust,
    credential: &Credential,
    headers: HeaderMap,
) -> Result<Answer, FetchError> {
    let mut next = url.clone();
    let mut at_home = true;
    for _ in 0..=MAX_REDIRECTS {
        at_home &= is_same_server(url, &next);
        let elsewhere = (!at_home).then(|| next.clone());
        let trust = if at_home { trust.clone() } else { session.access(next.as_str()).trust };
        let request = session.clients.trusting(trust).await?.get(next.clone()).headers(headers.clone());
        // A user and password in the URL are sent by reqwest, and a second header must not join them.
        let in_url = !next.username().is_empty();
        let request = match credential {
            _ if in_url || !at_home => request,
            Credential::None => request,
            Credential::Basic(login) => request.basic_auth(&login.username, Some(&login.password)),
            Credential::Bearer(token) => request.bearer_auth(token),
        };
        let response = request.send().await.map_err(|error| located(error.into(), elsewhere.as_ref()))?;

        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(location) = location else {
            let authenticated = in_url || !matches!(credential, Credential::None);
            return Ok(Answer { response, elsewhere, authenticated });
        };
        let target = resolve(&next, &String::from_utf8_lossy(location.as_bytes()));
        next = target.map_err(|error| error.during("the server redirects"))?;
    }
    Err(NetworkError::RedirectLoop.into())
}

impl Answer {
    pub(super) fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    /// How the server that was asked, and not one that it redirected to, wants a client to log in.
    pub(super) fn challenges(&self) -> impl Iterator<Item = &str> {
        let asked = self.response.status() == StatusCode::UNAUTHORIZED && self.elsewhere.is_none();
        self.headers()
            .get_all(WWW_AUTHENTICATE)
            .iter()
            .filter(move |_| asked)
            .filter_map(|value| value.to_str().ok())
    }

    /// Fails unless the status is a success.
    pub(super) fn successful(self) -> Result<Self, FetchError> {
        let status = self.response.status();
        let denied = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        match &self.elsewhere {
            _ if status.is_success() => Ok(self),
            None if denied && self.authenticated => Err(FetchError::CredentialsRefused(status)),
            None if denied => Err(FetchError::CredentialsNeeded(status)),
            elsewhere => Err(located(FetchError::Status(status), elsewhere.as_ref())),
        }
    }

    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, FetchError> {
        self.response.chunk().await.map_err(|error| located(error.into(), self.elsewhere.as_ref()))
    }

    /// Refuses a body that is said to be too large, before any of it is read.
    pub(super) fn within(self, what: &'static str, limit: usize) -> Result<Self, FetchError> {
        match self.response.content_length() {
            Some(length) if length > limit as u64 => Err(FetchError::TooLarge { what, limit }),
            _ => Ok(self),
        }
    }

    /// The whole body of a successful answer.
    pub(super) async fn bytes(self, what: &'static str, limit: usize) -> Result<Bytes, FetchError> {
        let mut answer = self.successful()?.within(what, limit)?;
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(FetchError::TooLarge { what, limit });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

/// Names only the server that a redirect led to, since the path there is often signed for one use.
fn located(error: FetchError, elsewhere: Option<&Url>) -> FetchError {
    match elsewhere {
        Some(url) => error.during(format!("redirected to {}", url.origin().ascii_serialization())),
        None => error,
    }
}

/// The same scheme, host and port, or a move up to HTTPS between the usual ports.
pub(super) fn is_same_server(from: &Url, to: &Url) -> bool {
    let upgraded = to.scheme() == "https" && from.port().is_none() && to.port().is_none();
    from.origin() == to.origin() || (upgraded && from.host() == to.host())
}

/// Parses an `http://` or `https://` URL.
pub(super) fn parse(text: &str) -> Result<Url, FetchError> {
    only_http(Url::parse(text))
}

/// The HTTP URL that a link on the page `base` leads to.
pub(super) fn resolve(base: &Url, link: &str) -> Result<Url, FetchError> {
    only_http(base.join(link))
}

fn only_http(parsed: Result<Url, url::ParseError>) -> Result<Url, FetchError> {
    match parsed {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err(FetchError::Address("it must start with http:// or https://".into()))
        }
        Err(error) => Err(FetchError::Address(error.to_string())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_stay_with_one_scheme_host_and_port() {
        let same = |from, to| is_same_server(&parse(from).unwrap(), &parse(to).unwrap());
        assert!(same("https://a.example/x", "https://A.example:443/y"));
        assert!(same("http://a.example/x", "https://a.example/x"));
        assert!(!same("https://a.example/x", "http://a.example/x"));
        assert!(!same("https://a.example/x", "https://a.example:8443/x"));
        assert!(!same("https://a.example/x", "https://cdn.a.example/x"));
    }
}
