//! Creating the streams, and noticing when they have been wiped.

use async_nats::jetstream::ErrorCode;
use atoll_broker_config::streams::{self, ASSIGN, BLOB, EVENT, STATE, STATUS};
use jiff::Timestamp;
use serde::Deserialize;

use serde_json::json;

use super::{Store, StoreError};

/// What a stream holds.
#[derive(Default, Deserialize)]
pub(super) struct Extent {
    pub(super) messages: u64,
    pub(super) first_seq: u64,
    pub(super) last_seq: u64,
}

impl Store {
    /// A stream that exists is left as it is: an operator may have tuned it.
    pub(super) async fn create_streams(&self, replicas: usize) -> Result<(), StoreError> {
        for mut stream in streams::all(replicas) {
            if self.extent(stream.name).await?.is_none() {
                // Readers of an earlier stream of this name would wait for the numbers to catch up.
                stream.config["first_seq"] = Timestamp::now().as_microsecond().into();
                self.connection.create(stream).await?;
            }
        }
        Ok(())
    }

    /// Fails if a stream is gone, or holds fewer messages than this session knows of.
    pub(super) async fn audit(&self) -> Result<(), StoreError> {
        let (removals, expected) = {
            let ledger = self.ledger();
            let expected = [
                (STATE, ledger.records.len() as u64),
                (BLOB, ledger.blobs.values().map(|held| held.len() as u64).sum()),
                (ASSIGN, ledger.assignments.len() as u64),
                (STATUS, 0),
                (EVENT, 0),
            ];
            (ledger.removals, expected)
        };
        for (stream, expected) in expected {
            let count = self.extent(stream).await?.map(|extent| extent.messages);
            if count.is_none_or(|count| count < expected && self.ledger().removals == removals) {
                return Err(StoreError::Wiped { stream });
            }
        }
        Ok(())
    }

    /// `None` if there is no such stream.
    pub(super) async fn extent(&self, stream: &str) -> Result<Option<Extent>, StoreError> {
        #[derive(Deserialize)]
        struct Info {
            state: Extent,
        }
        match self.connection.api(&format!("STREAM.INFO.{stream}"), json!({})).await {
            Ok(Info { state }) => Ok(Some(state)),
            Err(error) if error.is_refusal(ErrorCode::STREAM_NOT_FOUND) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
