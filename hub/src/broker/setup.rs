//! How brokers are laid out, and the files that follow from that.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use atoll_broker_config::{BROKER_NAME, CertificateFiles, Keys, Membership, Server};
use atoll_protocol::Tls;
use serde::{Deserialize, Serialize};

use super::BrokerError;
use super::folder::Folder;

const ROUTE_PORT: u16 = 6222;

/// One broker, or a cluster of three. Addresses are `HOST:PORT`, and each list has one for each broker.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Setup {
    /// Where clients connect.
    pub listen: Vec<String>,
    /// Where brokers reach each other. By default, port 6222 of the same hosts.
    pub routes: Vec<String>,
    /// Where clients may also connect by WebSocket.
    pub websockets: Vec<String>,
    /// Use TLS even on loopback. Beyond it, TLS is always on.
    pub tls: bool,
    /// Further names for the certificate, by which operators reach the brokers.
    pub hosts: Vec<String>,
    /// To show to clients, in place of a certificate from the hub's own authority.
    pub certificate: Option<GivenCertificate>,
}

/// The paths of a certificate from elsewhere.
#[derive(Clone, Debug)]
pub struct GivenCertificate {
    /// In PEM.
    pub certificate: PathBuf,
    /// In PEM.
    pub key: PathBuf,
    /// Its authority, for join files to pin. Without one, agents trust their machine's.
    pub authority: Option<PathBuf>,
}

/// What a hub must know of its brokers. It is kept in the folder.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) replicas: usize,
    pub(crate) tls: Option<Tls>,
}

impl Setup {
    /// One broker.
    pub fn on(listen: &str) -> Self {
        Self { listen: vec![listen.to_owned()], ..Self::default() }
    }

    /// Writes each broker's configuration, and returns the paths of those.
    pub(super) fn write(&self, folder: &Folder, keys: &Keys) -> Result<Vec<PathBuf>, BrokerError> {
        let routes = self.checked_routes()?;
        let tls = self.trust(keys)?;
        let text = |path: &Path| {
            path.to_str().map(str::to_owned).ok_or_else(|| BrokerError::PathNotText(path.to_owned()))
        };
        let files = |certificate: &Path, key: &Path| {
            Ok::<_, BrokerError>(CertificateFiles { certificate: text(certificate)?, key: text(key)? })
        };
        let own = files(&folder.path("tls/broker.pem"), &folder.path("tls/broker.key"))?;
        if tls.is_some() || !routes.is_empty() {
            let broker = keys.broker_certificate(&self.names(&routes))?;
            folder.write("tls/authority.pem", keys.authority())?;
            folder.write("tls/broker.pem", &broker.certificate)?;
            folder.write("tls/broker.key", &broker.key)?;
        }
        let shown = match &self.certificate {
            Some(given) => Some(files(&absolute(&given.certificate)?, &absolute(&given.key)?)?),
            None => tls.as_ref().map(|_| own.clone()),
        };
        folder.write_layout(&Layout { replicas: self.listen.len(), tls })?;

        let mut configs = Vec::new();
        for (index, listen) in self.listen.iter().enumerate() {
            let suffix = if routes.is_empty() { String::new() } else { format!("-{}", index + 1) };
            let authority = text(&folder.path("tls/authority.pem"))?;
            let server = Server {
                listen: listen.clone(),
                data_dir: text(&folder.make_folder(&format!("broker{suffix}"))?)?,
                tls: shown.clone(),
                websocket: self.websockets.get(index).cloned(),
                cluster: (!routes.is_empty()).then(|| Membership {
                    routes: routes.clone(),
                    index,
                    identity: own.clone(),
                    authority,
                }),
            };
            configs.push(folder.write(&format!("nats-server{suffix}.conf"), &keys.server_config(&server))?);
        }
        Ok(configs)
    }

    fn uses_tls(&self) -> bool {
        self.tls
            || self.certificate.is_some()
            || !self.listen.iter().chain(&self.websockets).all(|address| is_loopback(host(address)))
    }

    fn trust(&self, keys: &Keys) -> Result<Option<Tls>, BrokerError> {
        let Some(given) = &self.certificate else {
            let own =
                || Tls { ca: Some(keys.authority().to_owned()), server_name: Some(BROKER_NAME.to_owned()) };
            return Ok(self.uses_tls().then(own));
        };
        let read = |path: &PathBuf| {
            std::fs::read_to_string(path).map_err(|source| BrokerError::File {
                action: "read",
                path: path.clone(),
                source,
            })
        };
        Ok(Some(Tls { ca: given.authority.as_ref().map(read).transpose()?, server_name: None }))
    }

    /// None for a single broker.
    fn checked_routes(&self) -> Result<Vec<String>, BrokerError> {
        let has_port =
            |(host, port): (&str, &str)| !host.is_empty() && port.parse().is_ok_and(|port: u16| port > 0);
        let mut addresses = self.listen.iter().chain(&self.routes).chain(&self.websockets);
        if let Some(bad) = addresses.find(|address| !address.rsplit_once(':').is_some_and(has_port)) {
            return Err(BrokerError::BadAddress(bad.clone()));
        }
        let brokers = self.listen.len();
        if ![1, 3].contains(&brokers)
            || [&self.routes, &self.websockets].iter().any(|it| ![0, brokers].contains(&it.len()))
        {
            return Err(BrokerError::BadCount);
        }
        let by_default =
            |address: &String| format!("{}:{ROUTE_PORT}", address.rsplit_once(':').unwrap_or_default().0);
        let routes: Vec<_> = match (brokers, &self.routes[..]) {
            (1, _) => Vec::new(),
            (_, []) => self.listen.iter().map(by_default).collect(),
            (_, given) => given.to_vec(),
        };
        let usable: BTreeSet<_> = routes.iter().filter(|route| !is_unspecified(host(route))).collect();
        if usable.len() == routes.len() { Ok(routes) } else { Err(BrokerError::BadRoutes) }
    }

    fn names(&self, routes: &[String]) -> Vec<String> {
        let own = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let listened = self.listen.iter().chain(&self.websockets).chain(routes).map(|address| host(address));
        let names =
            listened.chain(self.hosts.iter().map(String::as_str)).chain(["localhost", "127.0.0.1", &own]);
        names
            .filter(|name| !is_unspecified(name) && name.is_ascii())
            .map(str::to_owned)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }
}

fn host(address: &str) -> &str {
    address.rsplit_once(':').unwrap_or_default().0.trim_matches(['[', ']'])
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn is_unspecified(host: &str) -> bool {
    host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
}

fn absolute(path: &Path) -> Result<PathBuf, BrokerError> {
    // A link is kept, since that is how a renewed certificate is put in place.
    let absolute = std::fs::metadata(path).and_then(|_| std::path::absolute(path));
    absolute.map_err(|source| BrokerError::File { action: "read", path: path.to_owned(), source })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listening_beyond_loopback_turns_tls_on() {
        for (listen, expected) in [
            ("127.0.0.1:1", false),
            ("[::1]:1", false),
            ("localhost:1", false),
            ("0.0.0.0:1", true),
            ("hub.example:1", true),
        ] {
            assert_eq!(Setup::on(listen).uses_tls(), expected, "{listen}");
        }
        assert!(Setup { websockets: vec!["[::]:443".into()], ..Setup::on("127.0.0.1:1") }.uses_tls());
    }

    #[test]
    fn three_brokers_need_three_routes_that_the_others_can_reach() {
        let routes = |hosts: &[&str]| {
            Setup { listen: hosts.iter().map(|it| format!("{it}:1")).collect(), ..Setup::default() }
                .checked_routes()
        };
        assert_eq!(routes(&["a", "b", "c"]).unwrap(), ["a:6222", "b:6222", "c:6222"]);
        assert!(matches!(routes(&["a", "b"]), Err(BrokerError::BadCount)));
        assert!(matches!(routes(&["a", "a", "c"]), Err(BrokerError::BadRoutes)));
        assert!(matches!(routes(&["a", "b", "0.0.0.0"]), Err(BrokerError::BadRoutes)));
    }
}
