//! The one encoding of the wire: MessagePack with named fields, compressed with zstd where it is large.

use std::io::Read;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Bytes that are not the document that they should be.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The compressed stream is damaged.
    #[error("cannot decompress it")]
    Compression(#[source] std::io::Error),
    /// It unpacks to more than this kind of document may hold.
    #[error("it unpacks to more than the limit of {} MiB", limit >> 20)]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
    /// It is not MessagePack of the expected shape.
    #[error("it is not in the expected form")]
    Shape(#[source] rmp_serde::decode::Error),
}

/// Values nest at most [`crate::limits::OPTIONS_DEPTH`] deep, inside a few levels of our own.
const MAX_DEPTH: usize = crate::limits::OPTIONS_DEPTH + 32;

/// Encodes a document. Fields keep their declared order and maps are sorted, so equal documents
/// give equal bytes.
///
/// # Panics
/// If the type's `Serialize` fails by itself, which no derived one does.
pub fn encode<T: Serialize + ?Sized>(document: &T) -> Vec<u8> {
    rmp_serde::to_vec_named(document).expect("plain data always encodes into memory")
}

/// The inverse of [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut deserializer = rmp_serde::Deserializer::from_read_ref(bytes);
    deserializer.set_max_depth(MAX_DEPTH);
    T::deserialize(&mut deserializer).map_err(DecodeError::Shape)
}

pub(crate) fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut packed = zstd::bulk::compress(bytes, 3).expect("compressing into memory has no way to fail");
    packed.shrink_to_fit();
    packed
}

pub(crate) fn decompress(bytes: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
    let mut plain = Vec::new();
    zstd::Decoder::with_buffer(bytes)
        .and_then(|decoder| decoder.take(limit as u64 + 1).read_to_end(&mut plain))
        .map_err(DecodeError::Compression)?;
    if plain.len() > limit { Err(DecodeError::TooLarge { limit }) } else { Ok(plain) }
}

/// For `skip_serializing_if`. Leaving defaults out keeps digests stable when a field is added.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Bytes as they are in MessagePack, and as base64 in JSON.
pub(crate) mod binary {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
        } else {
            serializer.serialize_bytes(bytes)
        }
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        if deserializer.is_human_readable() {
            let text = String::deserialize(deserializer)?;
            BASE64_STANDARD.decode(text).map(Bytes::from).map_err(D::Error::custom)
        } else {
            Bytes::deserialize(deserializer)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_that_unpacks_past_the_limit_is_refused() {
        let packed = compress(&vec![0; 2 << 20]);
        assert_eq!(decompress(&packed, 2 << 20).unwrap().len(), 2 << 20);
        let refusal = decompress(&packed, 1 << 20).unwrap_err();
        assert_eq!(refusal.to_string(), "it unpacks to more than the limit of 1 MiB");
    }

    #[test]
    fn endless_nesting_is_an_error_and_not_a_stack_overflow() {
        assert!(decode::<serde_json::Value>(&vec![0x91; 100_000]).is_err());
    }
}
