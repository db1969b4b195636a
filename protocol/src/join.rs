//! The join file: all that an agent needs to reach its hub and to trust it.

use serde::{Deserialize, Serialize};

use crate::api::Enrolment;
use crate::{Assignment, ClusterName, InvalidKey, PublicKey, Signed, SignedError, SigningKey};

const VERSION: u32 = 1;

/// One cluster's identity. It holds a private key.
#[derive(Clone, Debug)]
pub struct JoinFile {
    /// The cluster's name.
    pub cluster: ClusterName,
    /// The URLs of the brokers.
    pub servers: Vec<String>,
    /// How to trust them. Without it they speak no TLS.
    pub tls: Option<Tls>,
    /// The NATS user that `key` logs in as.
    pub jwt: String,
    /// Logs in to the broker and signs reports.
    pub key: SigningKey,
    /// The key that signs assignments.
    pub hub_key: PublicKey,
    /// The cluster's assignment when it was added: its record, until it gets a later one.
    pub record: Signed<Assignment>,
}

/// What a broker's certificate is checked against.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    /// The only authorities that are trusted, in PEM. Without any, the machine's are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<String>,
    /// The name to expect, by whatever address the broker is reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_name: Option<String>,
}

/// Why a join file cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// It is damaged, or another file.
    #[error("it is not a join file; use the file that `atoll cluster add --out` wrote")]
    Malformed(#[from] serde_json::Error),
    /// A later Atoll wrote it.
    #[error("it has version {0} and this program reads version {VERSION}; upgrade the agent")]
    NewerVersion(u32),
    /// The private key is damaged.
    #[error("its seed is damaged")]
    Seed(#[from] InvalidKey),
    /// The record is not this hub's, for this cluster.
    #[error("its record does not fit the rest; use the file as `atoll cluster add --out` wrote it")]
    Record(#[from] SignedError),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u32,
    cluster: ClusterName,
    servers: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tls: Option<Tls>,
    jwt: String,
    seed: String,
    hub_key: PublicKey,
    record: Signed<Assignment>,
}

impl JoinFile {
    /// From a hub's answer to the request that gave it the public half of `key`.
    pub fn new(
        cluster: ClusterName,
        key: SigningKey,
        servers: Vec<String>,
        enrolment: Enrolment,
    ) -> Result<Self, JoinError> {
        let Enrolment { tls, jwt, hub_key, record, .. } = enrolment;
        record.open(&hub_key, &cluster)?;
        Ok(Self { cluster, servers, tls, jwt, key, hub_key, record })
    }
    /// Reads and checks the file's text.
    pub fn parse(text: &str) -> Result<Self, JoinError> {
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        if let Ok(version) = u32::deserialize(&json["version"])
            && version > VERSION
        {
            return Err(JoinError::NewerVersion(version));
        }
        let Stored { cluster, servers, tls, jwt, seed, hub_key, record, .. } = Stored::deserialize(json)?;
        record.open(&hub_key, &cluster)?;
        Ok(Self { cluster, servers, tls, jwt, key: SigningKey::from_seed(&seed)?, hub_key, record })
    }

    /// The file's text, private key included.
    pub fn to_text(&self) -> String {
        let Self { cluster, servers, tls, jwt, key, hub_key, record } = self.clone();
        let stored =
            Stored { version: VERSION, cluster, servers, tls, jwt, seed: key.seed(), hub_key, record };
        serde_json::to_string_pretty(&stored).expect("plain data always encodes into memory") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cluster;

    fn join_file() -> JoinFile {
        let (hub, key) = (SigningKey::generate(), SigningKey::generate());
        let cluster: ClusterName = "oslo".parse().unwrap();
        let assignment = Assignment {
            cluster: Cluster::new(cluster.clone(), Default::default(), Default::default()),
            key: key.public().clone(),
            generation: Default::default(),
            entries: Default::default(),
            upcoming: Default::default(),
            windows: Default::default(),
        };
        let (servers, record) = (vec!["nats://127.0.0.1:4222".to_owned()], Signed::new(&assignment, &hub));
        JoinFile {
            cluster,
            servers,
            tls: None,
            jwt: "a.b.c".to_owned(),
            key,
            hub_key: hub.public().clone(),
            record,
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = join_file().to_text();
        let saved = format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n"));
        assert_eq!(JoinFile::parse(&saved).unwrap().to_text(), text);
    }

    #[test]
    fn a_file_edited_to_name_another_cluster_is_refused() {
        let text = join_file().to_text().replace("\"oslo\"", "\"rome\"");
        assert!(matches!(JoinFile::parse(&text), Err(JoinError::Record(SignedError::WrongCluster { .. }))));
    }

    #[test]
    fn the_seed_is_not_in_the_debug_form() {
        let join = join_file();
        assert!(!format!("{join:?}").contains(&join.key.seed()));
    }
}
