//! Who can log in: agents by a token for a key that only they hold, the rest by credentials files.

use atoll_protocol::subject::Token;
use atoll_protocol::{ClusterName, PublicKey, SigningKey};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::Keys;
use crate::jwt::Claims;

/// A NATS key that is for an account, a server or an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0} cannot log in to NATS; a cluster needs a user key, which starts with U")]
pub struct NotAUserKey(PublicKey);

impl Keys {
    /// The token with which the holder of `key` logs in as `cluster`'s agent. It is no secret.
    pub fn agent_jwt(&self, cluster: &ClusterName, key: &PublicKey) -> Result<String, NotAUserKey> {
        if !key.as_str().starts_with('U') {
            return Err(NotAUserKey(key.clone()));
        }
        // Permissions and limits come from the issuer's scope. The broker refuses a token with its own.
        let nats = json!({"type": "user", "issuer_account": self.agents_account.public_key()});
        let name = Token::from(cluster).to_string();
        Ok(Claims { subject: key.as_str(), name: &name, edition: 0, nats }.sign(&self.agent_issuer))
    }

    /// A credentials file for operators, who may do anything in the hub's account.
    pub fn admin_credentials(&self) -> String {
        credentials("admin", &self.admin_user, &self.hub_account, json!({}))
    }

    /// A credentials file that can subscribe to events and do nothing else.
    pub fn events_credentials(&self) -> String {
        let permissions = json!({"pub": {"deny": [">"]}, "sub": {"allow": ["atoll.event.>"]}});
        credentials("events", &self.events_user, &self.viewers_account, permissions)
    }

    /// The credentials of the hub itself.
    pub fn hub_credentials(&self) -> String {
        credentials("hub", &self.hub_user, &self.hub_account, json!({}))
    }

    /// The credentials with which the hub changes accounts.
    pub fn system_credentials(&self) -> String {
        credentials("hub", &self.system_user, &self.system_account, json!({}))
    }
}

fn credentials(name: &str, user: &SigningKey, account: &KeyPair, mut nats: Value) -> String {
    nats["type"] = "user".into();
    for unlimited in ["subs", "data", "payload"] {
        nats[unlimited] = (-1).into();
    }
    let token = Claims { subject: user.public().as_str(), name, edition: 0, nats }.sign(account);
    format!(
        "-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        user.seed()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_user_key_gets_an_agents_token() {
        let account = KeyPair::new_account().public_key().parse().unwrap();
        assert!(Keys::generate().agent_jwt(&"oslo".parse().unwrap(), &account).is_err());
    }
}
