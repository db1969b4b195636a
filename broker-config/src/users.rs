//! Who can log in, and what each may do. A JWT is no secret: it is of use only with its key.

use atoll_protocol::api::Role;
use atoll_protocol::subject::{self, Token};
use atoll_protocol::{ClusterName, PublicKey, SigningKey};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::accounts::{EVENTS, FOR_VIEWERS, LIST_EVENTS};
use crate::jwt::Claims;
use crate::{Account, Keys};

/// A NATS key that is for an account, a server or an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0} cannot log in to NATS; give a user key, which starts with U")]
pub struct NotAUserKey(PublicKey);

impl Keys {
    /// The token with which the holder of `key` logs in as `cluster`'s agent.
    pub fn agent_jwt(&self, cluster: &ClusterName, key: &PublicKey) -> Result<String, NotAUserKey> {
        // Permissions and limits come from the issuer's scope. The broker refuses a token with its own.
        let nats = json!({"type": "user", "issuer_account": self.agents_account.public_key()});
        let name = Token::from(cluster).to_string();
        Ok(Claims { subject: user_key(key)?.as_str(), name: &name, edition: 0, nats }
            .sign(&self.agent_issuer))
    }

    /// The token with which the holder of `key` can ask for an enrolment.
    pub fn enrolment_jwt(&self, key: &PublicKey) -> Result<String, NotAUserKey> {
        let inboxes = format!("{}.>", subject::enrol_inbox_prefix(key));
        let permissions = json!({"pub": {"allow": [subject::enrol(key)]}, "sub": {"allow": [inboxes]}, "payload": 4096, "subs": 4});
        Ok(jwt("enrolment", user_key(key)?, &self.agents_account, permissions))
    }

    /// The token with which the holder of `key` logs in as a person or a program.
    pub fn user_jwt(&self, name: &str, role: Role, key: &PublicKey) -> Result<String, NotAUserKey> {
        let reader =
            |requests: &[&str]| json!({"pub": {"allow": requests}, "sub": {"allow": [EVENTS, "_INBOX.>"]}});
        let permissions = match role {
            Role::Admin => json!({}),
            Role::Viewer => reader(&FOR_VIEWERS),
            Role::Subscriber => reader(&[LIST_EVENTS]),
        };
        Ok(jwt(name, user_key(key)?, self.account_key(Account::of(role)), permissions))
    }

    /// A credentials file for operators, who may do anything in the hub's account.
    pub fn admin_credentials(&self) -> String {
        own_credentials("admin", &self.admin_user, &self.hub_account, json!({}))
    }

    /// A credentials file that can subscribe to live events and do nothing else.
    pub fn events_credentials(&self) -> String {
        let permissions = json!({"pub": {"deny": [">"]}, "sub": {"allow": [EVENTS]}});
        own_credentials("events", &self.events_user, &self.viewers_account, permissions)
    }

    /// The credentials of the hub itself.
    pub fn hub_credentials(&self) -> String {
        own_credentials("hub", &self.hub_user, &self.hub_account, json!({}))
    }

    /// The credentials with which the hub changes accounts.
    pub fn system_credentials(&self) -> String {
        own_credentials("hub", &self.system_user, &self.system_account, json!({}))
    }
}

fn user_key(key: &PublicKey) -> Result<&PublicKey, NotAUserKey> {
    if key.as_str().starts_with('U') { Ok(key) } else { Err(NotAUserKey(key.clone())) }
}

fn jwt(name: &str, key: &PublicKey, account: &KeyPair, mut nats: Value) -> String {
    nats["type"] = "user".into();
    for limit in ["subs", "data", "payload"] {
        nats[limit] = nats[limit].as_i64().unwrap_or(-1).into();
    }
    Claims { subject: key.as_str(), name, edition: 0, nats }.sign(account)
}

fn own_credentials(name: &str, user: &SigningKey, account: &KeyPair, permissions: Value) -> String {
    user.credentials(&jwt(name, user.public(), account, permissions))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_user_key_gets_an_agents_token() {
        let account = KeyPair::new_account().public_key().parse().unwrap();
        assert!(Keys::generate().0.agent_jwt(&"oslo".parse().unwrap(), &account).is_err());
    }
}
