//! The accounts, what passes between them, and what an agent may do.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::{PublicKey, limits};
use nkeys::KeyPair;
use serde_json::{Value, json};

use crate::jwt::{self, Claims};
use crate::{Keys, streams};

/// The keys of agents that may never connect again.
pub type Revocations = BTreeSet<PublicKey>;

/// A revocation covers tokens issued up to a time. This one is the end of the year 9999.
const FOR_EVER: u64 = 253_402_300_799;

/// A status, and room for its envelope.
pub(crate) const AGENT_MESSAGE_BYTES: usize = limits::STATUS_BYTES + 128 * 1024;

/// A subject that the hub's account shares, and whether it carries requests or a stream of messages.
type Shared = (&'static str, &'static str);

const WITH_AGENTS: [Shared; 5] = [
    ("service", "$JS.API.DIRECT.GET.ATOLL_ASSIGN.atoll.assign.>"),
    ("service", "atoll.blob.*"),
    ("service", "atoll.status.*"),
    ("service", "atoll.beat.*"),
    ("stream", "atoll.live.>"),
];
const WITH_VIEWERS: [Shared; 1] = [("stream", "atoll.event.>")];

impl Keys {
    /// The public key of the agents' account.
    pub fn agents_account_id(&self) -> String {
        self.agents_account.public_key()
    }

    /// The agents' account, as a token for the broker. One with more revocations outranks one with
    /// fewer, so the broker's configuration, which has none, undoes nothing at a restart.
    pub fn agents_account_jwt(&self, revoked: &Revocations) -> String {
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
        let issuer = self.agent_issuer.public_key();
        let nats = json!({
            "imports": self.imports(&WITH_AGENTS),
            "signing_keys": [{"kind": "user_scope", "key": issuer, "role": "agent", "template": template}],
            "revocations": revoked.iter().map(|key| (key, FOR_EVER)).collect::<BTreeMap<_, _>>(),
        });
        self.account_jwt(&self.agents_account, "atoll-agents", revoked.len(), nats)
    }

    /// The revocations in a token from [`Keys::agents_account_jwt`], or `None` if it is anything else.
    pub fn revocations_in(&self, token: &str) -> Option<Revocations> {
        let claims = jwt::open(token, &self.operator).filter(|c| c["sub"] == self.agents_account_id())?;
        claims["nats"]["revocations"].as_object()?.keys().map(|key| key.parse().ok()).collect()
    }

    pub(crate) fn operator_jwt(&self) -> String {
        let nats = json!({"type": "operator", "system_account": self.system_account.public_key()});
        Claims { subject: &self.operator.public_key(), name: "atoll", edition: 0, nats }.sign(&self.operator)
    }

    /// Each account's public key and token, as a new broker starts with them.
    pub(crate) fn accounts(&self) -> [(String, String); 4] {
        let viewers = json!({"imports": self.imports(&WITH_VIEWERS)});
        [
            (&self.system_account, self.account_jwt(&self.system_account, "system", 0, json!({}))),
            (&self.hub_account, self.hub_account_jwt()),
            (&self.agents_account, self.agents_account_jwt(&Revocations::new())),
            (&self.viewers_account, self.account_jwt(&self.viewers_account, "atoll-viewers", 0, viewers)),
        ]
        .map(|(account, token)| (account.public_key(), token))
    }

    fn hub_account_jwt(&self) -> String {
        let exports = WITH_AGENTS.iter().chain(&WITH_VIEWERS);
        let exports = exports.map(|(kind, subject)| json!({"type": kind, "subject": subject}));
        let get_chunk = format!("$JS.API.DIRECT.GET.{}.{}", streams::BLOB, streams::STORED_CHUNK);
        let nats = json!({
            "limits": {"mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1},
            "exports": exports.collect::<Vec<_>>(),
            "mappings": {"atoll.blob.*": [{"subject": get_chunk, "weight": 100}]},
        });
        self.account_jwt(&self.hub_account, "atoll-hub", 0, nats)
    }

    fn imports(&self, shared: &[Shared]) -> Value {
        let account = self.hub_account.public_key();
        shared
            .iter()
            .map(|(kind, subject)| json!({"type": kind, "subject": subject, "account": account}))
            .collect()
    }

    fn account_jwt(&self, account: &KeyPair, name: &str, edition: usize, mut nats: Value) -> String {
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

#[cfg(test)]
mod tests {
    use atoll_protocol::SigningKey;

    use super::*;

    #[test]
    fn revocations_are_read_back_only_from_our_own_agents_account() {
        let keys = Keys::generate();
        let revoked = Revocations::from([SigningKey::generate().public().clone()]);
        let token = keys.agents_account_jwt(&revoked);
        assert_eq!(keys.revocations_in(&token), Some(revoked));
        assert_eq!(Keys::generate().revocations_in(&token), None);
        assert_eq!(keys.revocations_in(&keys.hub_account_jwt()), None);
    }
}
