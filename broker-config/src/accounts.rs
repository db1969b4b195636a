//! The accounts, what passes between them, and what an agent may do.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::api::{self, Request, Role};
use atoll_protocol::{PublicKey, limits};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::jwt::{self, Claims};
use crate::{Keys, streams};

/// The keys that may never connect again.
pub type Revocations = BTreeSet<PublicKey>;

/// A revocation covers tokens issued up to a time. This one is the end of the year 9999.
const FOR_EVER: u64 = 253_402_300_799;

/// A status, and room for its envelope.
pub(crate) const AGENT_MESSAGE_BYTES: usize = limits::STATUS_BYTES + 128 * 1024;

pub(crate) const EVENTS: &str = atoll_protocol::event::SUBJECTS;
pub(crate) const LIST_EVENTS: &str = api::ListEvents::SUBJECT;
/// The requests that change nothing and show no values.
pub(crate) const FOR_VIEWERS: [&str; 9] = [
    api::GetHub::SUBJECT,
    api::GetStatus::SUBJECT,
    api::GetSummary::SUBJECT,
    api::Why::SUBJECT,
    api::ListClusters::SUBJECT,
    api::ListSources::SUBJECT,
    api::History::SUBJECT,
    api::GetRollout::SUBJECT,
    LIST_EVENTS,
];
const FOR_AGENTS: [&str; 5] = [
    "$JS.API.DIRECT.GET.ATOLL_ASSIGN.atoll.assign.>",
    "atoll.blob.*",
    "atoll.status.*",
    "atoll.beat.*",
    "atoll.enrol.*",
];

/// An account whose users can be revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Account {
    /// The streams, the hub and administrators.
    Hub,
    /// Agents and enrolment tokens.
    Agents,
    /// Viewers and subscribers.
    Viewers,
}

impl Account {
    /// Where users of a role log in.
    pub fn of(role: Role) -> Self {
        if role == Role::Admin { Self::Hub } else { Self::Viewers }
    }

    /// What it imports from the hub's account: subjects that carry requests, and one stream of messages.
    fn shared(self) -> Vec<Value> {
        let (services, stream) = match self {
            Self::Hub => return Vec::new(),
            Self::Agents => (&FOR_AGENTS[..], "atoll.live.>"),
            Self::Viewers => (&FOR_VIEWERS[..], EVENTS),
        };
        let services = services.iter().map(|subject| json!({"type": "service", "subject": subject}));
        services.chain([json!({"type": "stream", "subject": stream})]).collect()
    }
}

impl Keys {
    /// An account's public key.
    pub fn account_id(&self, account: Account) -> String {
        self.account_key(account).public_key()
    }

    /// An account, as a token for the broker. One with more revocations outranks one with fewer, so the
    /// broker's configuration, which has none, undoes nothing at a restart.
    pub fn account_jwt(&self, account: Account, revoked: &Revocations) -> String {
        let (name, mut nats) = match account {
            Account::Hub => ("atoll-hub", hub_claims()),
            Account::Agents => ("atoll-agents", json!({"signing_keys": [self.agents_scope()]})),
            Account::Viewers => ("atoll-viewers", json!({})),
        };
        let mut imports = account.shared();
        imports.iter_mut().for_each(|import| import["account"] = self.hub_account.public_key().into());
        nats["imports"] = imports.into();
        nats["revocations"] = json!(revoked.iter().map(|key| (key, FOR_EVER)).collect::<BTreeMap<_, _>>());
        self.sign_account(self.account_key(account), name, revoked.len(), nats)
    }

    /// The revocations in a token from [`Keys::account_jwt`], or `None` if it is anything else.
    pub fn revocations_in(&self, account: Account, token: &str) -> Option<Revocations> {
        let claims = jwt::open(token, &self.operator).filter(|c| c["sub"] == self.account_id(account))?;
        claims["nats"]["revocations"].as_object()?.keys().map(|key| key.parse().ok()).collect()
    }

    pub(crate) fn account_key(&self, account: Account) -> &KeyPair {
        match account {
            Account::Hub => &self.hub_account,
            Account::Agents => &self.agents_account,
            Account::Viewers => &self.viewers_account,
        }
    }

    /// Each account's public key and token, as a new broker starts with them.
    pub(crate) fn accounts(&self) -> [(String, String); 4] {
        let ours = |account| (self.account_id(account), self.account_jwt(account, &Revocations::new()));
        let system = (
            self.system_account.public_key(),
            self.sign_account(&self.system_account, "system", 0, json!({})),
        );
        [system, ours(Account::Hub), ours(Account::Agents), ours(Account::Viewers)]
    }

    fn agents_scope(&self) -> Value {
        // The broker fills in `{{name()}}` from the agent's token: its cluster's name as a subject token.
        let template = json!({
            "pub": {"allow": [
                "$JS.API.DIRECT.GET.ATOLL_ASSIGN.atoll.assign.{{name()}}.>",
                "atoll.blob.*",
                "atoll.status.{{name()}}",
                "atoll.beat.{{name()}}",
            ]},
            "sub": {"allow": ["atoll.live.{{name()}}.>", "_ATOLL.{{name()}}.>"]},
            "subs": 64,
            "data": -1,
            "payload": AGENT_MESSAGE_BYTES,
        });
        json!({"kind": "user_scope", "key": self.agent_issuer.public_key(), "role": "agent", "template": template})
    }

    fn sign_account(&self, account: &KeyPair, name: &str, edition: usize, mut nats: Value) -> String {
        nats["type"] = "account".into();
        // A limit that is left out is zero.
        for unlimited in ["subs", "data", "payload", "imports", "exports", "conn", "leaf"] {
            nats["limits"][unlimited] = (-1).into();
        }
        nats["limits"]["wildcards"] = true.into();
        nats["limits"]["disallow_bearer"] = true.into();
        Claims { subject: &account.public_key(), name, edition, nats }.sign(&self.operator)
    }
}

fn hub_claims() -> Value {
    let get_chunk = format!("$JS.API.DIRECT.GET.{}.{}", streams::BLOB, streams::STORED_CHUNK);
    json!({
        "limits": {"mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1},
        "exports": ([Account::Agents.shared(), Account::Viewers.shared()].concat()),
        "mappings": {"atoll.blob.*": [{"subject": get_chunk, "weight": 100}]},
    })
}

#[cfg(test)]
mod tests {
    use atoll_protocol::SigningKey;

    use super::*;

    #[test]
    fn revocations_are_read_back_only_from_our_own_agents_account() {
        let keys = Keys::generate().0;
        let revoked = Revocations::from([SigningKey::generate().public().clone()]);
        let token = keys.account_jwt(Account::Agents, &revoked);
        assert_eq!(keys.revocations_in(Account::Agents, &token), Some(revoked));
        assert_eq!(Keys::generate().0.revocations_in(Account::Agents, &token), None);
        assert_eq!(keys.revocations_in(Account::Hub, &token), None);
    }
}
