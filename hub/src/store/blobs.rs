//! Blobs, as chunks that agents fetch straight from the stream.
//!
//! Every chunk carries its blob's size, so the stream's headers show which blobs are whole.

use std::collections::BTreeMap;

use async_nats::HeaderMap;
use async_nats::jetstream::consumer::pull;
use atoll_broker_config::streams::{self, BLOB};
use atoll_protocol::{Blob, BlobRef, Digest};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};

use super::reader::{Reader, Stored};
use super::{CHUNKS_IN_FLIGHT, Store, StoreError};

const SIZE_HEADER: &str = "Atoll-Blob-Size";

#[derive(Clone, Copy)]
pub(super) struct Held {
    pub(super) reference: BlobRef,
}

impl Store {
    pub(crate) async fn put_blob(&self, blob: &Blob) -> Result<(), StoreError> {
        let reference = blob.reference();
        if !self.has_blob(&reference.digest) {
            let mut headers = HeaderMap::new();
            headers.insert(SIZE_HEADER, reference.size.to_string());
            let chunks: Vec<_> = (0..).zip(blob.chunks()).collect();
            let put = |(n, chunk)| {
                self.connection.publish(streams::chunk_subject(&reference.digest, n), headers.clone(), chunk)
            };
            let puts = stream::iter(chunks).map(put).buffer_unordered(CHUNKS_IN_FLIGHT);
            let () = puts.map_ok(drop).try_collect().await?;
        }
        self.ledger().blobs.insert(reference.digest, Held { reference });
        Ok(())
    }

    pub(crate) async fn blob(&self, digest: &Digest) -> Result<Blob, StoreError> {
        let held = self.ledger().blobs.get(digest).copied().ok_or(StoreError::NoSuchBlob(*digest))?;
        let gets = stream::iter(0..held.reference.chunk_count()).map(|n| self.chunk(digest, n));
        let chunks: Vec<_> = gets.buffered(CHUNKS_IN_FLIGHT).try_collect().await?;

        Blob::verify(*digest, chunks.concat().into()).map_err(|_| StoreError::Wiped { stream: BLOB })
    }

    pub(crate) fn has_blob(&self, digest: &Digest) -> bool {
        self.ledger().blobs.contains_key(digest)
    }

    pub(crate) fn blobs(&self) -> Vec<Digest> {
        self.ledger().blobs.keys().copied().collect()
    }

    /// Deletes a blob, if it is there.
    pub(crate) async fn delete_blob(&self, digest: &Digest) -> Result<(), StoreError> {
        let held = {
            let mut ledger = self.ledger();
            let Some(held) = ledger.blobs.remove(digest) else { return Ok(()) };
            ledger.removals += 1;
            held
        };
        self.purge_chunks(digest, 0..held.reference.chunk_count()).await
    }

    /// Enters the whole blobs in the ledger, and purges those that a crash left half written or half
    /// deleted.
    pub(super) async fn load_blobs(&self) -> Result<(), StoreError> {
        let mut found = BTreeMap::<Digest, (Held, Vec<u64>)>::new();
        let headers = pull::Config { headers_only: true, ..Default::default() };
        let chunks = Reader::read_all(&self.connection, BLOB, headers).await?;
        for (held, n) in chunks.iter().filter_map(describe) {
            found.entry(held.reference.digest).or_insert((held, Vec::new())).1.push(n);
        }
        for (digest, (held, chunks)) in found {
            if chunks.len() as u64 == held.reference.chunk_count() {
                self.ledger().blobs.insert(digest, held);
            } else {
                self.purge_chunks(&digest, chunks).await?;
            }
        }
        Ok(())
    }

    async fn chunk(&self, digest: &Digest, n: u64) -> Result<Bytes, StoreError> {
        Ok(self.connection.last(BLOB, &streams::chunk_filter(digest, n)).await?.unwrap_or_default().body)
    }

    async fn purge_chunks(
        &self,
        digest: &Digest,
        chunks: impl IntoIterator<Item = u64>,
    ) -> Result<(), StoreError> {
        for n in chunks {
            self.connection.purge(BLOB, &streams::chunk_filter(digest, n)).await?;
        }
        Ok(())
    }
}

fn describe(chunk: &Stored) -> Option<(Held, u64)> {
    let (digest, n) = streams::chunk_of(&chunk.message.subject)?;
    let size = chunk.message.headers.as_ref()?.get(SIZE_HEADER)?.as_str().parse().ok()?;
    Some((Held { reference: BlobRef { digest, size } }, n))
}
