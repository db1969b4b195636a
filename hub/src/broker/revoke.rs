//! Revoking agents' keys on a running broker, by replacing the token of their account.

use std::time::Duration;

use async_nats::Client;
use atoll_broker_config::Keys;
use atoll_protocol::{PublicKey, causes};
use serde_json::Value;

use super::{BrokerError, connect};

const TIME: Duration = Duration::from_secs(30);

pub(super) async fn revoke(urls: &[String], keys: &Keys, agents: &[PublicKey]) -> Result<(), BrokerError> {
    let system = connect(urls, &keys.system_credentials()).await?;
    let outcome = tokio::time::timeout(TIME, extend_revocations(&system, keys, agents)).await;
    outcome.unwrap_or_else(|_| Err("it did not answer".to_owned())).map_err(BrokerError::Revoke)
}

async fn extend_revocations(system: &Client, keys: &Keys, agents: &[PublicKey]) -> Result<(), String> {
    let lookup = format!("$SYS.REQ.ACCOUNT.{}.CLAIMS.LOOKUP", keys.agents_account_id());
    let present = system.request(lookup, "".into()).await.map_err(|error| causes(&error))?;
    let present = keys.revocations_in(&String::from_utf8_lossy(&present.payload));
    let mut revoked = present.ok_or("it does not hold this hub's account for agents")?;
    if agents.iter().all(|key| revoked.contains(key)) {
        return Ok(());
    }
    revoked.extend(agents.iter().cloned());

    let token = keys.agents_account_jwt(&revoked);
    let reply =
        system.request("$SYS.REQ.CLAIMS.UPDATE", token.into()).await.map_err(|error| causes(&error))?;
    let reply: Value = serde_json::from_slice(&reply.payload).map_err(|error| causes(&error))?;
    reply.get("error").map_or(Ok(()), |error| Err(error["description"].to_string()))
}
