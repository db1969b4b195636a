//! Blobs, as chunks that agents fetch straight from the stream.
//!
//! A chunk's subject begins with a hash that the broker adds. Finding a chunk without that hash takes the broker
//! through all the others, so chunks are read in one pass, and deleted by their sequence numbers.

use std::collections::BTreeMap;

use async_nats::HeaderMap;
use atoll_broker_config::streams::{self, BLOB};
use atoll_protocol::{Blob, Digest};
use futures::{StreamExt, TryStreamExt, stream};

use super::reader::{Reader, Stored};
use super::{CHUNKS_IN_FLIGHT, Store, StoreError};

/// The sequence numbers of a blob's chunks.
pub(super) type Held = Vec<u64>;

impl Store {
    pub(crate) async fn put_blob(&self, blob: &Blob) -> Result<(), StoreError> {
        let digest = blob.reference().digest;
        if self.ledger().blobs.contains_key(&digest) {
            return Ok(());
        }
        let chunks: Vec<_> = (0..).zip(blob.chunks()).collect();
        let put =
            |(n, chunk)| self.connection.publish(streams::chunk_subject(&digest, n), HeaderMap::new(), chunk);
        let held = stream::iter(chunks).map(put).buffer_unordered(CHUNKS_IN_FLIGHT).try_collect().await?;
        self.ledger().blobs.insert(digest, held);
        Ok(())
    }

    /// Deletes a blob, if it is there.
    pub(crate) async fn delete_blob(&self, digest: &Digest) -> Result<(), StoreError> {
        let held = {
            let mut ledger = self.ledger();
            let Some(held) = ledger.blobs.remove(digest) else { return Ok(()) };
            ledger.removals += 1;
            held
        };
        self.delete_chunks(held).await
    }

    /// The whole blobs. Those that a crash left half written or half deleted are deleted.
    pub(super) async fn load_blobs(&self) -> Result<Vec<Blob>, StoreError> {
        let mut found = BTreeMap::<Digest, Vec<_>>::new();
        let chunk = |Stored { message, sequence }| {
            Some((streams::chunk_of(&message.subject)?, sequence, message.payload.to_vec()))
        };
        for ((digest, n), sequence, part) in Reader::read_all(&self.connection, BLOB, chunk).await? {
            found.entry(digest).or_default().push((n, sequence, part));
        }
        let mut whole = Vec::new();
        for (digest, mut chunks) in found {
            chunks.sort_by_key(|(n, ..)| *n);
            let (held, parts): (Held, Vec<_>) =
                chunks.into_iter().map(|(_, sequence, part)| (sequence, part)).unzip();
            match Blob::verify(digest, parts.concat().into()) {
                Ok(blob) => {
                    self.ledger().blobs.insert(digest, held);
                    whole.push(blob);
                }
                Err(_) => self.delete_chunks(held).await?,
            }
        }
        Ok(whole)
    }

    async fn delete_chunks(&self, held: Held) -> Result<(), StoreError> {
        for sequence in held {
            self.connection.delete(BLOB, sequence).await?;
        }
        Ok(())
    }
}
