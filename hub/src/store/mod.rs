//! The hub's side of JetStream: records, blobs, assignments, events, and the feed from agents.
//!
//! A [`Store`] is one session. It reads what the streams hold when it opens and keeps a ledger of it,
//! so writing what is there already costs nothing, and a stream that holds less than the ledger says
//! has been wiped. A session ends at its first failure or lost connection, since the ledger may then be
//! wrong. There is one way to recover from all of them: open another, and write everything again.

mod assignments;
mod blobs;
mod connection;
mod error;
mod events;
mod feed;
mod lead;
mod reader;
mod records;
mod streams;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_nats::Client;
use atoll_protocol::{Blob, ClusterName, Digest, Report, Signed};

use self::connection::Connection;
pub(crate) use self::error::StoreError;
pub(crate) use self::feed::{Feed, Heartbeat, Notice};
pub(crate) use self::lead::{Candidate, Lead, Tenure};
pub(crate) use self::records::{Key, Records};

/// How many chunks of one blob or record are on their way at a time.
const CHUNKS_IN_FLIGHT: usize = 16;

/// One session with the streams. Calls may run side by side, unless they are about the same record,
/// blob or cluster. Each ends within a bounded time, and what it wrote is on disk when it returns `Ok`.
#[derive(Clone)]
pub(crate) struct Store {
    connection: Connection,
    ledger: Arc<Mutex<Ledger>>,
}

/// What the streams held when a session opened. No signature has been checked.
pub(crate) struct Snapshot {
    pub(crate) records: Records,
    pub(crate) blobs: Vec<Blob>,
    pub(crate) reports: BTreeMap<ClusterName, Signed<Report>>,
}

/// What the streams hold at least: an entry is added after its write, and taken out before its purge.
#[derive(Default)]
struct Ledger {
    records: BTreeMap<Key, records::Held>,
    blobs: BTreeMap<Digest, blobs::Held>,
    assignments: BTreeMap<ClusterName, assignments::Held>,
    /// Counts the entries taken out, so that an audit can tell when one overtook it.
    removals: u64,
}

impl Store {
    /// Creates the streams that are missing, clears what a crash left half written, and reads the rest.
    pub(crate) async fn open(
        client: &Client,
        replicas: usize,
        tenure: Option<Tenure>,
    ) -> Result<(Self, Snapshot, Feed), StoreError> {
        let store = Self { connection: Connection::new(client, tenure), ledger: Arc::default() };
        store.create_streams(replicas).await?;
        let records = store.load_records().await?;
        let blobs = store.load_blobs().await?;
        store.load_assignments().await?;
        let (reports, feed) = Feed::start(&store).await?;
        Ok((store, Snapshot { records, blobs, reports }, feed))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
