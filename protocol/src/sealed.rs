//! Files that are carried by hand, and may be cut short or damaged on the way.
//!
//! One is the line `atoll KIND`, and then `{version, digest, body}` in MessagePack.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Digest, decode, encode};

const VERSION: u32 = 1;

/// Why a file cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum SealError {
    /// It is some other file.
    #[error("it is not an Atoll {0}")]
    OtherKind(&'static str),
    /// It does not match its digest.
    #[error("it is damaged or cut short; copy it again")]
    Damaged,
    /// A later Atoll wrote it.
    #[error("it has version {0} and this program reads version {VERSION}; upgrade it")]
    NewerVersion(u32),
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    digest: Digest,
    body: Bytes,
}

/// The content of a file of this kind. The seal shows damage, and not who wrote it.
pub fn seal(kind: &str, document: &impl Serialize) -> Vec<u8> {
    let body = Bytes::from(encode(document));
    [
        format!("atoll {kind}\n").into_bytes(),
        encode(&Envelope { version: VERSION, digest: Digest::of(&body), body }),
    ]
    .concat()
}

/// The inverse of [`seal`].
pub fn unseal<T: DeserializeOwned>(kind: &'static str, bytes: &[u8]) -> Result<T, SealError> {
    let envelope =
        bytes.strip_prefix(format!("atoll {kind}\n").as_bytes()).ok_or(SealError::OtherKind(kind))?;
    match decode(envelope).map_err(|_| SealError::Damaged)? {
        Envelope { version, .. } if version > VERSION => Err(SealError::NewerVersion(version)),
        Envelope { digest, body, .. } if Digest::of(&body) == digest => {
            decode(&body).map_err(|_| SealError::Damaged)
        }
        _ => Err(SealError::Damaged),
    }
}
