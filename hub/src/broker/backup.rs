//! A backup: a hub's keys and all that it stores, in one file.
//!
//! Restoring only fills a folder. The state waits there until the hub's first start, which stores it.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use atoll_broker_config::Keys;
use atoll_protocol::{Blob, PublicKey, seal, unseal};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::folder::{Folder, KEYS, LAYOUT, failed};
use super::{Broker, BrokerError};

const KIND: &str = "backup";
const PENDING: &str = "restored.backup";

/// Whoever reads one controls every cluster of its hub.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    keys: String,
    layout: String,
    records: Bytes,
    files: Vec<Bytes>,
}

impl Backup {
    /// Of the hub in `dir`, which signs with `hub_key`, from the blobs of its snapshot.
    pub fn new(dir: &Path, hub_key: &PublicKey, records: &Blob, files: &[Blob]) -> Result<Self, BrokerError> {
        let read = |name| fs::read_to_string(dir.join(name)).map_err(failed("read", &dir.join(name)));
        let (keys, layout) = (read(KEYS)?, read(LAYOUT)?);
        if Keys::parse(&keys)
            .map_err(|source| BrokerError::Keys { path: dir.join(KEYS), source })?
            .signing_key()
            .public()
            != hub_key
        {
            return Err(BrokerError::OtherHub(dir.to_owned()));
        }
        Ok(Self {
            keys,
            layout,
            records: records.bytes().clone(),
            files: files.iter().map(|blob| blob.bytes().clone()).collect(),
        })
    }

    /// The file's content.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(KIND, self)
    }

    /// Reads and checks a file's content.
    pub fn parse(bytes: &[u8]) -> Result<Self, BrokerError> {
        unseal(KIND, bytes).map_err(BrokerError::Backup)
    }

    /// Fills a folder that holds no hub. The keys come last, so a restore that is cut short can be repeated.
    pub fn restore(&self, dir: &Path) -> Result<(), BrokerError> {
        let folder = Folder::lock(dir)?;
        if folder.keys()?.is_some() {
            return Err(BrokerError::NotEmpty(dir.to_owned()));
        }
        folder.write(PENDING, &self.to_bytes())?;
        folder.write(LAYOUT, &self.layout)?;
        folder.write(KEYS, &self.keys).map(drop)
    }

    /// The hub's records, and the files that they name.
    pub(crate) fn into_blobs(self) -> (Blob, Vec<Blob>) {
        (Blob::of_bytes(self.records), self.files.into_iter().map(Blob::of_bytes).collect())
    }
}

impl Broker {
    /// The backup that has been restored into the folder, unless its state has been stored since.
    pub(crate) fn restored(&self) -> Result<Option<Backup>, BrokerError> {
        match fs::read(self.path(PENDING)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Backup::parse(&read.map_err(failed("read", &self.path(PENDING)))?).map(Some),
        }
    }

    pub(crate) fn finish_restore(&self) -> Result<(), BrokerError> {
        match fs::remove_file(self.path(PENDING)) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(failed("delete", &self.path(PENDING))(error))
            }
            _ => Ok(()),
        }
    }
}
