//! An operator's way to the hub: broker, credentials, hub and clock. Each is tried only if those before it work.

use atoll_protocol::{api, causes};
use jiff::Timestamp;

use super::Finding;
use super::Verdict::{Failed, Warning};
use crate::client::{CallError, Client};
use crate::connection::{ConnectError, Connection};

pub(crate) async fn check(connection: &Connection) -> Vec<Finding> {
    let client: Client = match connection.open().await {
        Ok(connected) => connected.into(),
        Err(error) => {
            let check =
                if matches!(error, ConnectError::Unreachable { .. }) { "broker" } else { "credentials" };
            let remedy = error.advice().unwrap_or("mend the context, or name another with --context");
            return vec![Finding::new(Failed, check, causes(&error), remedy)];
        }
    };
    let (server, urls) = (client.nats.server_info(), client.servers.join(", "));
    let tls = if server.tls_required { "with" } else { "without" };
    let broker = Finding::ok("broker", format!("nats-server {} at {urls}, {tls} TLS", server.version));
    let credentials = |role: &str| Finding::ok("credentials", role);

    let hub = match client.call(&api::GetHub {}).await {
        Ok(hub) => hub,
        Err(CallError::Forbidden(_)) => {
            return vec![broker, credentials("a subscriber's, which can only read events")];
        }
        Err(error) => {
            let remedy = error.advice().unwrap_or("look at the hub's log");
            return vec![
                broker,
                credentials("accepted"),
                Finding::new(Failed, "hub", causes(&error), remedy),
            ];
        }
    };
    let clock = Finding::clock("the hub's", Timestamp::now().duration_since(hub.time));
    let role = match client.call(&api::ListUsers::default()).await {
        Ok(_) => "an administrator's",
        Err(CallError::Forbidden(_)) => "a viewer's, which can change nothing",
        Err(_) => "accepted",
    };
    let (version, own) = (format!("atoll {}", hub.version), env!("CARGO_PKG_VERSION"));
    let hub = if hub.version == own {
        Finding::ok("hub", version)
    } else {
        Finding::new(Warning, "hub", format!("{version}, and this is {own}"), "upgrade the older of the two")
    };
    vec![broker, credentials(role), hub, clock]
}
