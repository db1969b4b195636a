//! Enrolment tokens, with which an agent adds its own cluster to a hub.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::{Deserialize, Serialize};

use crate::{ClusterName, PublicKey, SigningKey, Tls};

const PREFIX: &str = "atoll1.";

/// A login that can ask for an enrolment and do nothing else. Its labels, uses and expiry are kept by
/// the hub, so editing it gains nothing. Its `Display` form is the secret.
#[derive(Clone, Debug)]
pub struct Token {
    /// The URLs of the brokers.
    pub servers: Vec<String>,
    /// How to trust them.
    pub tls: Option<Tls>,
    /// The key that signs assignments.
    pub hub_key: PublicKey,
    /// The NATS user that `key` logs in as.
    pub jwt: String,
    /// Its public half names the token.
    pub key: SigningKey,
}

/// What an agent asks with a token. It is answered with an [`crate::api::Enrolment`], in JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enrol {
    /// It must be free.
    pub name: ClusterName,
    /// The public half of a key that the agent has made. Asking again with it uses the token no further.
    pub key: PublicKey,
}

/// Text that is not a token. It is not quoted, because it may be most of one.
#[derive(Debug, thiserror::Error)]
#[error("this is not a whole token; use the line that `atoll token create` printed")]
pub struct InvalidToken;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    servers: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tls: Option<Tls>,
    hub_key: PublicKey,
    jwt: String,
    seed: String,
}

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        // Mail and terminals wrap long lines.
        let text: String = text.trim_start_matches('\u{feff}').split_whitespace().collect();
        let json = text
            .strip_prefix(PREFIX)
            .and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok())
            .ok_or(InvalidToken)?;
        let Stored { servers, tls, hub_key, jwt, seed } =
            serde_json::from_slice(&json).map_err(|_| InvalidToken)?;
        Ok(Self { servers, tls, hub_key, jwt, key: SigningKey::from_seed(&seed).map_err(|_| InvalidToken)? })
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { servers, tls, hub_key, jwt, key } = self.clone();
        let json = serde_json::to_vec(&Stored { servers, tls, hub_key, jwt, seed: key.seed() })
            .map_err(|_| fmt::Error)?;
        write!(f, "{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(json))
    }
}
