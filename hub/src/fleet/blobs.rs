//! The blobs that the hub holds. They are kept in memory too, so that a wiped stream can be filled again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atoll_protocol::api::{self, PutChunk};
use atoll_protocol::{Blob, BlobRef, Digest, limits};
use bytes::Bytes;
use jiff::Timestamp;

use super::table::Table;
use super::{conflict, invalid, not_found};

/// How long a blob, or part of one, is kept after it was last needed.
const GRACE: Duration = Duration::from_hours(1);
/// The most that unfinished uploads may add up to.
const UPLOAD_BYTES: u64 = 4 * limits::BUNDLE_BYTES as u64;

#[derive(Default)]
pub(crate) struct Blobs {
    pub(crate) whole: Table<Digest, Blob>,
    needed: BTreeMap<Digest, Timestamp>,
    uploads: BTreeMap<BlobRef, BTreeMap<u64, Bytes>>,
}

impl Blobs {
    pub(crate) fn add(&mut self, blob: Blob, now: Timestamp) -> BlobRef {
        let reference = blob.reference();
        if !self.keep(reference, now) {
            self.whole.insert(reference.digest, blob);
        }
        reference
    }

    /// Whether the blob is here. If it is, or comes, it stays for a while.
    pub(crate) fn keep(&mut self, blob: BlobRef, now: Timestamp) -> bool {
        self.needed.insert(blob.digest, now);
        self.whole.contains_key(&blob.digest)
    }

    pub(crate) fn get(&self, blob: BlobRef) -> Result<&Blob, api::Error> {
        self.whole
            .get(&blob.digest)
            .ok_or_else(|| not_found(format!("the hub does not hold blob {}; upload it", blob.digest)))
    }

    /// Returns whether the blob is now whole.
    pub(crate) fn put_chunk(
        &mut self,
        PutChunk { blob, chunk, data }: PutChunk,
        now: Timestamp,
    ) -> Result<bool, api::Error> {
        if blob.size > limits::BUNDLE_BYTES as u64
            || chunk >= blob.chunk_count()
            || data.len() > Blob::CHUNK_BYTES
        {
            return Err(invalid("the chunk does not fit its blob, or the blob is over the limit of 256 MiB"));
        }
        if self.keep(blob, now) {
            return Ok(true);
        }
        if !self.uploads.contains_key(&blob)
            && self.uploads.keys().map(|it| it.size).sum::<u64>() + blob.size > UPLOAD_BYTES
        {
            return Err(conflict("too many uploads are unfinished; try again later"));
        }
        let chunks = self.uploads.entry(blob).or_default();
        chunks.insert(chunk, data);
        if (chunks.len() as u64) < blob.chunk_count() {
            return Ok(false);
        }
        let bytes = self
            .uploads
            .remove(&blob)
            .into_iter()
            .flat_map(BTreeMap::into_values)
            .collect::<Vec<_>>()
            .concat();
        self.add(Blob::verify(blob.digest, bytes.into()).map_err(invalid)?, now);
        Ok(true)
    }

    /// Drops what has not been `used`, or asked for, within the grace period.
    pub(super) fn collect(&mut self, used: BTreeSet<Digest>, now: Timestamp) {
        self.needed.extend(used.into_iter().map(|digest| (digest, now)));
        self.needed.retain(|_, last| last.checked_add(GRACE).is_ok_and(|end| now < end));
        self.uploads.retain(|blob, _| self.needed.contains_key(&blob.digest));
        let unused: Vec<_> =
            self.whole.keys().filter(|digest| !self.needed.contains_key(digest)).copied().collect();
        unused.iter().for_each(|digest| drop(self.whole.remove(digest)));
    }
}
