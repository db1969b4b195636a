//! Immutable content, named by its digest and sent in chunks.

use std::collections::BTreeMap;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{compress, decompress};
use crate::{DecodeError, Digest, limits};

/// A bundle's files, by their `/`-separated path below its folder.
pub type Files = BTreeMap<String, Bytes>;

/// A compressed document. Its digest covers the bytes as they are sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    digest: Digest,
    bytes: Bytes,
}

/// Enough to fetch a [`Blob`] and to check it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct BlobRef {
    /// Of the compressed bytes.
    pub digest: Digest,
    /// Of the compressed bytes.
    pub size: u64,
}

/// Bytes that are not the blob that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("the content of {0} does not match its digest")]
pub struct BlobError(Digest);

impl Blob {
    /// Small enough to make progress on a link of 32 kB/s within one request's timeout.
    pub const CHUNK_BYTES: usize = 64 * 1024;

    /// Encodes and compresses a document.
    pub fn pack<T: Serialize + ?Sized>(document: &T) -> Self {
        let bytes = Bytes::from(compress(&crate::encode(document)));
        Self { digest: Digest::of(&bytes), bytes }
    }

    /// Names bytes by their own digest.
    pub fn of_bytes(bytes: Bytes) -> Self {
        Self { digest: Digest::of(&bytes), bytes }
    }

    /// Takes bytes from a source that need not be trusted.
    pub fn verify(digest: Digest, bytes: Bytes) -> Result<Self, BlobError> {
        if Digest::of(&bytes) == digest { Ok(Self { digest, bytes }) } else { Err(BlobError(digest)) }
    }

    /// The inverse of [`Blob::pack`].
    pub fn unpack<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        crate::decode(&decompress(&self.bytes, limits::BLOB_BYTES)?)
    }

    /// The pointer to this blob.
    pub fn reference(&self) -> BlobRef {
        BlobRef { digest: self.digest, size: self.bytes.len() as u64 }
    }

    /// The compressed bytes.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The pieces in which it travels, in order.
    pub fn chunks(&self) -> impl ExactSizeIterator<Item = Bytes> + '_ {
        self.bytes.chunks(Self::CHUNK_BYTES).map(|chunk| self.bytes.slice_ref(chunk))
    }
}

impl BlobRef {
    /// How many chunks the blob has.
    pub fn chunk_count(&self) -> u64 {
        self.size.div_ceil(Blob::CHUNK_BYTES as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_join_up_to_the_document_and_a_missing_one_is_noticed() {
        let noise: String = (0..5_000u32).map(|n| Digest::of(n.to_be_bytes()).hex()).collect();
        let files = Files::from([("a.bin".to_owned(), Bytes::from(noise))]);
        let blob = Blob::pack(&files);
        let chunks: Vec<_> = blob.chunks().collect();
        assert_eq!(chunks.len(), 3);
        assert_eq!(blob.reference().chunk_count(), 3);

        let digest = blob.reference().digest;
        assert_eq!(Blob::verify(digest, chunks.concat().into()).unwrap().unpack::<Files>().unwrap(), files);
        assert!(Blob::verify(digest, chunks[1..].concat().into()).is_err());
    }
}
