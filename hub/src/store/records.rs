//! The hub's records: named documents of any size, each replaced whole or not at all.
//!
//! A record is one message, its head, on `atoll.state.<kind>.<name>`. A small record is inside its head.
//! A large one is written first, in parts on `atoll.state.<kind>.<name>.<digest>.<n>`, and the head that
//! names them last.

use std::collections::BTreeMap;
use std::fmt;

use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::jetstream::ErrorCode;
use atoll_broker_config::streams::STATE;
use atoll_protocol::subject::Token;
use atoll_protocol::{Blob, BlobRef, Digest, causes, decode, encode};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::reader::Reader;
use super::{CHUNKS_IN_FLIGHT, Store, StoreError};

const VERSION: u32 = 1;
const INLINE_BYTES: u64 = 512 * 1024;

/// Names a record. Both halves may be any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub(crate) kind: String,
    pub(crate) name: String,
}

/// Every record, as it was when a session opened.
pub(crate) struct Records(BTreeMap<Key, Blob>);

#[derive(Clone, Copy)]
pub(super) struct Held {
    sequence: u64,
    content: BlobRef,
}

#[derive(Serialize, Deserialize)]
struct Head {
    version: u32,
    content: BlobRef,
    inline: Option<Bytes>,
}

impl Store {
    /// Writes a record, unless someone else has changed it since this session last saw it.
    pub(crate) async fn put<T: Serialize + ?Sized>(&self, key: &Key, record: &T) -> Result<(), StoreError> {
        self.put_packed(key, Blob::pack(record)).await
    }

    async fn put_packed(&self, key: &Key, blob: Blob) -> Result<(), StoreError> {
        let (content, old) = (blob.reference(), self.ledger().records.get(key).copied());
        if old.is_some_and(|old| old.content == content) {
            return Ok(());
        }
        if in_parts(content) {
            self.put_parts(key, &blob).await?;
        }
        let inline = (!in_parts(content)).then(|| blob.bytes().clone());
        let head = encode(&Head { version: VERSION, content, inline });
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, old.map_or(0, |old| old.sequence).to_string());
        let sequence = match self.connection.publish(key.subject(), headers, head.into()).await {
            Err(error) if error.is_refusal(ErrorCode::STREAM_WRONG_LAST_SEQUENCE) => {
                // A purge looks the same from here, and calls for the opposite cure.
                self.audit().await?;
                return Err(StoreError::Conflict { key: key.clone() });
            }
            other => other?,
        };
        self.ledger().records.insert(key.clone(), Held { sequence, content });
        self.purge_parts(key, old).await
    }

    /// Deletes a record, if there is one.
    pub(crate) async fn delete(&self, key: &Key) -> Result<(), StoreError> {
        let old = {
            let mut ledger = self.ledger();
            let Some(old) = ledger.records.remove(key) else { return Ok(()) };
            ledger.removals += 1;
            old
        };
        self.connection.purge(STATE, &key.subject()).await?;
        self.purge_parts(key, Some(old)).await
    }

    /// The keys of all records.
    pub(crate) fn keys(&self) -> Vec<Key> {
        self.ledger().records.keys().cloned().collect()
    }

    pub(super) async fn load_records(&self) -> Result<Records, StoreError> {
        let (mut heads, mut parts) = (Vec::new(), BTreeMap::<String, BTreeMap<u64, Bytes>>::new());
        for stored in Reader::read_all(&self.connection, STATE, Some).await? {
            let (subject, payload) = (stored.message.subject, stored.message.payload);
            if let Some(key) = Key::of(&subject) {
                heads.push((key, stored.sequence, payload));
            } else if let Some((prefix, Ok(n))) =
                subject.rsplit_once('.').map(|(prefix, n)| (prefix, n.parse()))
            {
                parts.entry(prefix.to_owned()).or_default().insert(n, payload);
            }
        }
        let mut records = BTreeMap::new();
        for (key, sequence, head) in heads {
            let take_parts = |digest| parts.remove(&key.parts_prefix(&digest)).unwrap_or_default();
            let blob = assemble(&head, take_parts);
            let blob = blob.map_err(|cause| StoreError::Unreadable { key: key.clone(), cause })?;
            self.ledger().records.insert(key.clone(), Held { sequence, content: blob.reference() });
            records.insert(key, blob);
        }
        for unclaimed in parts.keys() {
            self.connection.purge(STATE, &format!("{unclaimed}.*")).await?;
        }
        Ok(Records(records))
    }

    async fn put_parts(&self, key: &Key, blob: &Blob) -> Result<(), StoreError> {
        let prefix = key.parts_prefix(&blob.reference().digest);
        let parts: Vec<_> = blob.chunks().enumerate().collect();
        let put = |(n, part)| self.connection.publish(format!("{prefix}.{n}"), HeaderMap::new(), part);
        stream::iter(parts).map(put).buffer_unordered(CHUNKS_IN_FLIGHT).map_ok(drop).try_collect().await
    }

    async fn purge_parts(&self, key: &Key, old: Option<Held>) -> Result<(), StoreError> {
        let Some(old) = old.filter(|old| in_parts(old.content)) else { return Ok(()) };
        self.connection.purge(STATE, &format!("{}.*", key.parts_prefix(&old.content.digest))).await
    }
}

fn in_parts(content: BlobRef) -> bool {
    content.size > INLINE_BYTES
}

fn assemble(head: &[u8], parts: impl FnOnce(Digest) -> BTreeMap<u64, Bytes>) -> Result<Blob, String> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = decode(head).map_err(|error| causes(&error))?;
    if version > VERSION {
        return Err(format!("it has version {version} and this program reads version {VERSION}; upgrade it"));
    }
    let Head { content, inline, .. } = decode(head).map_err(|error| causes(&error))?;
    let bytes = inline.unwrap_or_else(|| Vec::from_iter(parts(content.digest).into_values()).concat().into());
    Blob::verify(content.digest, bytes).map_err(|error| causes(&error))
}

impl Records {
    /// The records of one kind, in the order of their names.
    pub(crate) fn of_kind<T: DeserializeOwned>(
        &self,
        kind: &str,
    ) -> impl Iterator<Item = Result<T, StoreError>> {
        let unpack = |(key, blob): (&Key, &Blob)| {
            blob.unpack().map_err(|error| StoreError::Unreadable { key: key.clone(), cause: causes(&error) })
        };
        self.0.iter().filter(move |(key, _)| key.kind == kind).map(unpack)
    }

    #[cfg(test)]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Key {
    pub(crate) fn new(kind: &str, name: impl fmt::Display) -> Self {
        Self { kind: kind.to_owned(), name: name.to_string() }
    }

    /// The record whose head is on `subject`.
    fn of(subject: &str) -> Option<Self> {
        let (kind, name) = subject.strip_prefix("atoll.state.")?.split_once('.')?;
        Some(Self { kind: Token::unescape(kind)?, name: Token::unescape(name)? })
    }

    fn subject(&self) -> String {
        format!("atoll.state.{}.{}", Token::new(&self.kind), Token::new(&self.name))
    }

    fn parts_prefix(&self, content: &Digest) -> String {
        format!("{}.{}", self.subject(), content.hex())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
