//! Who may read the dashboard.

use std::net::{IpAddr, SocketAddr};

use atoll_protocol::Digest;
use axum::http::HeaderMap;
use axum::http::header::{AUTHORIZATION, FORWARDED, HOST};
use axum::http::uri::Authority;

pub(super) struct Gate {
    token: Digest,
    listens_on_loopback: bool,
}

impl Gate {
    pub(super) fn new(address: SocketAddr, token: &str) -> Self {
        Self { token: Digest::of(token), listens_on_loopback: address.ip().is_loopback() }
    }

    /// Digests are compared, so how long this takes says nothing about the token.
    pub(super) fn admits(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        given.is_some_and(|given| Digest::of(given) == self.token)
            || (self.listens_on_loopback && is_local(headers))
    }
}

/// Loopback is also reached through a proxy, and by a web page whose name has been pointed at it.
fn is_local(headers: &HeaderMap) -> bool {
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let names_loopback = host.is_some_and(|host| {
        host.host() == "localhost"
            || host.host().trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    });
    names_loopback && !headers.contains_key(FORWARDED) && !headers.contains_key("x-forwarded-for")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_direct_visit_to_a_loopback_address_needs_no_token() {
        let local = ("host", "127.0.0.1:8080");
        let cases: [(_, &[_], _); 11] = [
            ("127.0.0.1:8080", &[local], true),
            ("127.0.0.1:8080", &[("host", "localhost:8080")], true),
            ("[::1]:8080", &[("host", "[::1]:8080")], true),
            ("127.0.0.1:8080", &[], false),
            ("127.0.0.1:8080", &[("host", "localhost.example")], false),
            ("127.0.0.1:8080", &[local, ("x-forwarded-for", "192.0.2.1")], false),
            ("127.0.0.1:8080", &[local, ("forwarded", "for=192.0.2.1")], false),
            ("0.0.0.0:8080", &[local], false),
            ("0.0.0.0:8080", &[("authorization", "Bearer ")], false),
            ("0.0.0.0:8080", &[("authorization", "Bearer wrong")], false),
            ("0.0.0.0:8080", &[("authorization", "Bearer right")], true),
        ];
        for (address, headers, admitted) in cases {
            let map = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            let gate = Gate::new(address.parse().unwrap(), "right");
            assert_eq!(gate.admits(&map.collect()), admitted, "{address} {headers:?}");
        }
    }
}
