//! Fetching blobs chunk by chunk, over a line that may be slow and may be cut.

use std::collections::VecDeque;
use std::time::Duration;

use atoll_protocol::{Blob, BlobRef, subject};
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::{Mutex, Semaphore};

use super::LinkError;
use super::connection::{Connection, Unanswered};

/// Chunks under way at once, for all blobs together. More would only queue up and time out.
const IN_FLIGHT: usize = 4;
/// Enough for all the chunks in flight at 9 kB/s.
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long a fetch waits for a connection before it says that there is none.
const RECONNECT_GRACE: Duration = Duration::from_secs(10);
/// How many interrupted downloads are remembered.
const PARTIALS: usize = 8;

pub(super) struct Downloads {
    in_flight: Semaphore,
    /// The leading chunks of interrupted downloads, oldest first.
    partials: Mutex<VecDeque<(BlobRef, Vec<Bytes>)>>,
}

impl Default for Downloads {
    fn default() -> Self {
        Self { in_flight: Semaphore::new(IN_FLIGHT), partials: Mutex::default() }
    }
}

impl Downloads {
    /// Goes on across cuts for as long as each attempt gets further than the last.
    pub(super) async fn fetch(&self, connection: &Connection, blob: BlobRef) -> Result<Blob, LinkError> {
        let mut chunks = self.resume(blob).await;
        loop {
            let before = chunks.len();
            let error = match self.extend(connection, blob, &mut chunks).await {
                Ok(()) => break,
                Err(Unanswered::Unreachable) if chunks.len() > before => continue,
                Err(Unanswered::Unreachable) => LinkError::Unreachable(blob.digest),
                Err(Unanswered::Absent) => LinkError::Missing(blob.digest),
            };
            self.suspend(blob, chunks).await;
            return Err(error);
        }
        Blob::verify(blob.digest, chunks.concat().into()).map_err(|_| LinkError::Damaged(blob.digest))
    }

    async fn extend(
        &self,
        connection: &Connection,
        blob: BlobRef,
        chunks: &mut Vec<Bytes>,
    ) -> Result<(), Unanswered> {
        let request = |index| async move {
            let connected = tokio::time::timeout(RECONNECT_GRACE, connection.client()).await;
            connected.map_err(|_| Unanswered::Unreachable)?;
            let _turn = self.in_flight.acquire().await;
            connection.request(subject::blob(&blob.digest, index), Bytes::new(), TIMEOUT).await
        };
        let missing = chunks.len() as u64..blob.chunk_count();
        let mut replies = futures::stream::iter(missing).map(request).buffered(IN_FLIGHT);
        while let Some(chunk) = replies.next().await {
            chunks.push(chunk?);
        }
        Ok(())
    }

    async fn resume(&self, blob: BlobRef) -> Vec<Bytes> {
        let mut partials = self.partials.lock().await;
        let found = partials.iter().position(|(partial, _)| *partial == blob);
        found.and_then(|at| partials.remove(at)).map(|(_, chunks)| chunks).unwrap_or_default()
    }

    async fn suspend(&self, blob: BlobRef, chunks: Vec<Bytes>) {
        let mut partials = self.partials.lock().await;
        if !chunks.is_empty() {
            partials.push_back((blob, chunks));
        }
        if partials.len() > PARTIALS {
            partials.pop_front();
        }
    }
}
