//! A hub's private keys, and the file that holds them.

use std::fmt;

use atoll_protocol::SigningKey;
use nkeys::{KeyPair, KeyPairType};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::authority::{self, Certified};
use crate::jwt::Claims;

const VERSION: u32 = 1;

/// Every private key of one hub and its broker. Its `Debug` form shows none of them.
#[derive(Clone)]
pub struct Keys {
    /// Signs the accounts, on behalf of the root of trust.
    pub(crate) operator: KeyPair,
    /// What the root signed to allow that. The root itself is not needed again.
    pub(crate) operator_jwt: String,
    pub(crate) authority: Certified,
    pub(crate) system_account: KeyPair,
    pub(crate) hub_account: KeyPair,
    pub(crate) agents_account: KeyPair,
    pub(crate) viewers_account: KeyPair,
    /// Signs agents' JWTs. The broker gives whatever it signs an agent's permissions and no more.
    pub(crate) agent_issuer: KeyPair,
    pub(crate) system_user: SigningKey,
    pub(crate) hub_user: SigningKey,
    pub(crate) admin_user: SigningKey,
    pub(crate) events_user: SigningKey,
    assignments: SigningKey,
}

/// Why a file of keys cannot be used. No variant quotes the file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeysError {
    /// It is damaged, or another file.
    #[error("it is not a hub's file of keys (line {line}); restore it from a backup")]
    Malformed {
        /// Where reading stopped.
        line: usize,
    },
    /// A later Atoll wrote it.
    #[error("it has version {0} and this program reads version {VERSION}; upgrade Atoll")]
    NewerVersion(u32),
    /// One key is damaged, or of the wrong kind.
    #[error("its key {0} is damaged; restore the file from a backup")]
    Damaged(&'static str),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    operator: String,
    operator_jwt: String,
    authority: Certified,
    system_account: String,
    hub_account: String,
    agents_account: String,
    viewers_account: String,
    agent_issuer: String,
    system_user: String,
    hub_user: String,
    admin_user: String,
    events_user: String,
    assignments: String,
}

impl Keys {
    /// New random keys, and the seed of their root, which can be kept offline.
    pub fn generate() -> (Self, String) {
        let (root, operator, system_account) =
            (KeyPair::new_operator(), KeyPair::new_operator(), KeyPair::new_account());
        let nats = json!({"type": "operator", "system_account": system_account.public_key(), "signing_keys": [operator.public_key()]});
        let keys = Self {
            operator,
            operator_jwt: Claims { subject: &root.public_key(), name: "atoll", edition: 0, nats }.sign(&root),
            authority: authority::generate(),
            system_account,
            hub_account: KeyPair::new_account(),
            agents_account: KeyPair::new_account(),
            viewers_account: KeyPair::new_account(),
            agent_issuer: KeyPair::new_account(),
            system_user: SigningKey::generate(),
            hub_user: SigningKey::generate(),
            admin_user: SigningKey::generate(),
            events_user: SigningKey::generate(),
            assignments: SigningKey::generate(),
        };
        (keys, root.seed().expect("made from a seed"))
    }

    /// Reads what [`Keys::to_text`] wrote.
    pub fn parse(text: &str) -> Result<Self, KeysError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error: serde_json::Error| KeysError::Malformed { line: error.line() };
        let Versioned { version } = serde_json::from_str(text).map_err(malformed)?;
        if version > VERSION {
            return Err(KeysError::NewerVersion(version));
        }
        let stored: Stored = serde_json::from_str(text).map_err(malformed)?;
        let account = |seed, name| pair(seed, KeyPairType::Account, name);
        let user = |seed, name| SigningKey::from_seed(seed).map_err(|_| KeysError::Damaged(name));
        Ok(Self {
            operator: pair(&stored.operator, KeyPairType::Operator, "operator")?,
            operator_jwt: stored.operator_jwt.clone(),
            authority: stored.authority.clone(),
            system_account: account(&stored.system_account, "systemAccount")?,
            hub_account: account(&stored.hub_account, "hubAccount")?,
            agents_account: account(&stored.agents_account, "agentsAccount")?,
            viewers_account: account(&stored.viewers_account, "viewersAccount")?,
            agent_issuer: account(&stored.agent_issuer, "agentIssuer")?,
            system_user: user(&stored.system_user, "systemUser")?,
            hub_user: user(&stored.hub_user, "hubUser")?,
            admin_user: user(&stored.admin_user, "adminUser")?,
            events_user: user(&stored.events_user, "eventsUser")?,
            assignments: user(&stored.assignments, "assignments")?,
        })
    }

    /// The file's text. Whoever reads it controls every cluster of the hub.
    pub fn to_text(&self) -> String {
        let seed = |pair: &KeyPair| pair.seed().expect("made from a seed");
        let stored = Stored {
            version: VERSION,
            operator: seed(&self.operator),
            operator_jwt: self.operator_jwt.clone(),
            authority: self.authority.clone(),
            system_account: seed(&self.system_account),
            hub_account: seed(&self.hub_account),
            agents_account: seed(&self.agents_account),
            viewers_account: seed(&self.viewers_account),
            agent_issuer: seed(&self.agent_issuer),
            system_user: self.system_user.seed(),
            hub_user: self.hub_user.seed(),
            admin_user: self.admin_user.seed(),
            events_user: self.events_user.seed(),
            assignments: self.assignments.seed(),
        };
        serde_json::to_string_pretty(&stored).expect("plain data always encodes into memory") + "\n"
    }

    /// The key that signs assignments. The broker does not know it.
    pub fn signing_key(&self) -> &SigningKey {
        &self.assignments
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Keys({})", self.operator.public_key())
    }
}

fn pair(seed: &str, kind: KeyPairType, name: &'static str) -> Result<KeyPair, KeysError> {
    KeyPair::from_seed(seed).ok().filter(|pair| pair.key_pair_type() == kind).ok_or(KeysError::Damaged(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_saved_on_windows_give_the_same_configuration_and_credentials() {
        let keys = Keys::generate().0;
        let saved = format!("\u{feff}{}", keys.to_text().trim_end().replace('\n', "\r\n"));
        let read = Keys::parse(&saved).unwrap();
        assert_eq!(read.to_text(), keys.to_text());
        assert_eq!(
            read.account_jwt(crate::Account::Agents, &Default::default()),
            keys.account_jwt(crate::Account::Agents, &Default::default())
        );
        assert_eq!(read.admin_credentials(), keys.admin_credentials());
    }

    #[test]
    fn a_bad_file_is_refused_by_cause_and_never_quoted() {
        let keys = Keys::generate().0;
        let (text, seed) = (keys.to_text(), keys.operator.seed().unwrap());
        let refusal = |text: &str| Keys::parse(text).unwrap_err();
        assert_eq!(refusal(&text.replace(&seed, &seed[1..])), KeysError::Damaged("operator"));
        assert_eq!(refusal(&text.replace(&seed, &keys.hub_user.seed())), KeysError::Damaged("operator"));
        assert_eq!(refusal(&text[..100]), KeysError::Malformed { line: 4 });
        assert_eq!(refusal(r#"{"version": 2}"#), KeysError::NewerVersion(2));
        assert!(!format!("{keys:?}").contains(&seed));
    }
}
