//! Revoking keys on running brokers, by replacing the token of their account.

use std::time::Duration;

use async_nats::Client;
use atoll_broker_config::{Account, Keys, Revocations};
use atoll_protocol::causes;
use serde_json::Value;

const TIME: Duration = Duration::from_secs(5);

/// `system` is a connection of the system account.
pub(super) async fn revoke(
    system: &Client,
    keys: &Keys,
    account: Account,
    users: &Revocations,
) -> Result<(), String> {
    let outcome = tokio::time::timeout(TIME, extend_revocations(system, keys, account, users)).await;
    outcome.unwrap_or_else(|_| Err("it did not answer".to_owned()))
}

async fn extend_revocations(
    system: &Client,
    keys: &Keys,
    account: Account,
    users: &Revocations,
) -> Result<(), String> {
    let lookup = format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.LOOKUP", keys.account_id(account));
    let present = system.request(lookup, "".into()).await.map_err(|error| causes(&error))?;
    let present = keys.revocations_in(account, &String::from_utf8_lossy(&present.payload));
    let mut revoked = present.ok_or("it does not hold this hub's accounts")?;
    if users.is_subset(&revoked) {
        return Ok(());
    }
    revoked.extend(users.iter().cloned());
    let token = keys.account_jwt(account, &revoked);
    let reply =
        system.request("$SYS.REQ.CLAIMS.UPDATE", token.into()).await.map_err(|error| causes(&error))?;
    let reply: Value = serde_json::from_slice(&reply.payload).map_err(|error| causes(&error))?;
    reply.get("error").map_or(Ok(()), |error| Err(error["description"].to_string()))
}
