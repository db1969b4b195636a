//! Moving content to and from a hub, a chunk at a time.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::BlobRef;
use crate::codec::binary;

/// Asks which blobs must be uploaded. Those that the hub has are kept for a while from now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckBlobs {
    /// Up to some thousands.
    pub blobs: Vec<BlobRef>,
}

/// The blobs that a hub lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MissingBlobs {
    /// In the order asked.
    pub missing: Vec<BlobRef>,
}

/// Uploads one of [`crate::Blob::chunks`], in any order. With the last, the blob is checked and stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PutChunk {
    /// The whole.
    pub blob: BlobRef,
    /// Counted from 0.
    pub chunk: u64,
    /// In base64.
    #[serde(with = "binary")]
    pub data: Bytes,
}

/// Downloads a chunk.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GetChunk {
    /// The whole.
    pub blob: BlobRef,
    /// Counted from 0.
    pub chunk: u64,
}

/// Part of a blob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chunk {
    /// In base64.
    #[serde(with = "binary")]
    pub data: Bytes,
}
