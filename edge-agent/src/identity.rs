//! Who the agent is: the holder of a join file, or of a token that it trades for one.

use atoll_protocol::{ClusterName, JoinFile, SigningKey, Token};
use serde::{Deserialize, Serialize};

use crate::agent::Cause;
use crate::link;
use crate::store::{Store, insist};

/// How an agent comes by its identity.
#[non_exhaustive]
pub enum Identity {
    /// An operator has added the cluster.
    Join(JoinFile),
    /// It adds the cluster itself, under this name, unless it has done so before.
    Token(Token, ClusterName),
}

/// What an agent with a token keeps in its cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Enrolment {
    /// Its seed. It is stored before the hub hears of it, so that a crash cannot lose the name.
    Asked(String),
    /// The text of its join file.
    Granted(String),
}

impl Identity {
    /// Waits for the hub if it must, at `servers` if it has moved since the token was made.
    /// Only the holder of the Lease may call it.
    pub(crate) async fn establish(
        &self,
        store: &Store,
        servers: Option<&[String]>,
    ) -> Result<JoinFile, Cause> {
        let (token, name) = match self {
            Self::Join(join) => return Ok(join.clone()),
            Self::Token(token, name) => (token, name),
        };
        let key = match insist(|| store.enrolment()).await? {
            Some(Enrolment::Granted(text)) => {
                tracing::info!(
                    "enrolled already; to enrol afresh, delete Secret {}",
                    Store::enrolment_secret()
                );
                return Ok(JoinFile::parse(&text)?);
            }
            Some(Enrolment::Asked(seed)) => {
                SigningKey::from_seed(&seed).map_err(atoll_protocol::JoinError::from)?
            }
            None => SigningKey::generate(),
        };
        let asked = Enrolment::Asked(key.seed());
        insist(|| store.put_enrolment(&asked)).await?;

        let moved = Token { servers: servers.unwrap_or(&token.servers).to_vec(), ..token.clone() };
        let answer = link::enrol(&moved, name, key.public()).await.map_err(Cause::Enrolment)?;
        answer.record.open(&token.hub_key, name).map_err(atoll_protocol::JoinError::from)?;
        let join = JoinFile {
            tls: token.tls.clone(),
            ..JoinFile::new(name.clone(), key, token.servers.clone(), answer)?
        };
        let granted = Enrolment::Granted(join.to_text());
        insist(|| store.put_enrolment(&granted)).await?;
        tracing::info!(cluster = %name, "enrolled");
        Ok(join)
    }
}
