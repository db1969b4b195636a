//! Asking a hub to admit this cluster.

use std::time::Duration;

use atoll_protocol::{ClusterName, Enrol, PublicKey, Token, api, subject};

use super::connection::{Connection, Login, retry_delay};

const TIMEOUT: Duration = Duration::from_secs(15);

/// Asks until a hub says yes or no. A site may be installed long before its link works.
pub(crate) async fn enrol(
    token: &Token,
    name: &ClusterName,
    key: &PublicKey,
) -> Result<api::Enrolment, api::Error> {
    let (connection, dial) = Connection::open(Login::of_token(token), Default::default());
    dial.await;
    let request = serde_json::json!(Enrol { name: name.clone(), key: key.clone() }).to_string();
    let mut failures = 0;
    loop {
        let reply = connection
            .request(subject::enrol(token.key.public()), request.clone().into(), TIMEOUT)
            .await
            .unwrap_or_default();
        match (serde_json::from_slice(&reply), serde_json::from_slice::<api::Error>(&reply)) {
            (Ok(enrolment), _) => return Ok(enrolment),
            (_, Ok(refusal)) if refusal.code != api::Error::UNAVAILABLE => return Err(refusal),
            _ if failures == 0 => tracing::warn!("waiting for a hub to answer the enrolment"),
            _ => {}
        }
        failures += 1;
        tokio::time::sleep(retry_delay(failures)).await;
    }
}
