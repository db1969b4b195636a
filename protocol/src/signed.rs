//! Signed messages. The broker is not trusted to say who wrote a message, or for whom.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use bytes::Bytes;
use nkeys::KeyPair;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::codec::{binary, compress, decompress};
use crate::{ClusterName, DecodeError, limits};

const VERSION: u32 = 1;

/// Something that can be [`Signed`].
pub trait Document: Serialize + DeserializeOwned {
    /// Signed along with the body, so that a signature made for one purpose serves no other.
    const KIND: &'static str;

    /// The cluster that it is for, or from.
    fn cluster(&self) -> &ClusterName;
}

/// An Ed25519 public key in NATS's text form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKey(String);

/// An Ed25519 private key. Its `Debug` form shows only the public half.
#[derive(Clone)]
pub struct SigningKey {
    pair: KeyPair,
    public: PublicKey,
}

/// Text that is not a NATS key. It is not quoted, because it may be most of a secret.
#[derive(Debug, thiserror::Error)]
#[error("this is not a NATS key of the right kind; copy it again, whole")]
pub struct InvalidKey;

/// A document with its author's signature over the bytes as sent.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(bound = "", rename_all = "camelCase")]
pub struct Signed<T> {
    version: u32,
    key_id: PublicKey,
    #[serde(with = "binary")]
    body: Bytes,
    #[serde(with = "binary")]
    signature: Bytes,
    #[serde(skip)]
    document: PhantomData<T>,
}

/// Why a signed message is not accepted.
#[derive(Debug, thiserror::Error)]
pub enum SignedError {
    /// It is damaged, or something else.
    #[error("cannot read the signed message")]
    Malformed(#[from] DecodeError),
    /// A later Atoll wrote it.
    #[error("the message has version {0} and this program reads version {VERSION}; upgrade it")]
    NewerVersion(u32),
    /// Somebody else signed it.
    #[error("the message is signed by {found}, not by {expected}")]
    WrongKey {
        /// The key that it names.
        found: PublicKey,
        /// The key that is trusted.
        expected: PublicKey,
    },
    /// It was altered.
    #[error("the message does not match its signature")]
    BadSignature,
    /// It is genuine, and about another cluster.
    #[error("the message is about cluster {found}, not {expected}")]
    WrongCluster {
        /// The cluster that it names.
        found: ClusterName,
        /// The cluster that it arrived for.
        expected: ClusterName,
    },
}

impl<T: Document> Signed<T> {
    /// Signs a document. The same document and key give the same bytes.
    pub fn new(document: &T, key: &SigningKey) -> Self {
        let body = Bytes::from(compress(&crate::encode(document)));
        let signature = key.pair.sign(&Self::signed_bytes(&body)).expect("a signing key has a seed").into();
        Self { version: VERSION, key_id: key.public.clone(), body, signature, document: PhantomData }
    }

    /// Reads the envelope. Nothing is verified yet.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SignedError> {
        // A later version may lay the rest out differently, so its number is read alone first.
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match crate::decode(bytes)? {
            Versioned { version } if version > VERSION => Err(SignedError::NewerVersion(version)),
            Versioned { .. } => Ok(crate::decode(bytes)?),
        }
    }

    /// The message as it is sent.
    pub fn to_bytes(&self) -> Bytes {
        crate::encode(self).into()
    }

    /// The key that the message claims to be signed by.
    pub fn key_id(&self) -> &PublicKey {
        &self.key_id
    }

    /// The document, if `author` signed it and it names `cluster`.
    pub fn open(&self, author: &PublicKey, cluster: &ClusterName) -> Result<T, SignedError> {
        if self.key_id != *author {
            return Err(SignedError::WrongKey { found: self.key_id.clone(), expected: author.clone() });
        }
        let document = self.inspect()?;
        if document.cluster() != cluster {
            return Err(SignedError::WrongCluster {
                found: document.cluster().clone(),
                expected: cluster.clone(),
            });
        }
        Ok(document)
    }

    /// The document, if it is intact. Anyone may have signed it: this is for showing it to a person.
    pub fn inspect(&self) -> Result<T, SignedError> {
        if self.version > VERSION {
            return Err(SignedError::NewerVersion(self.version));
        }
        KeyPair::from_public_key(&self.key_id.0)
            .and_then(|key| key.verify(&Self::signed_bytes(&self.body), &self.signature))
            .map_err(|_| SignedError::BadSignature)?;
        Ok(crate::decode(&decompress(&self.body, limits::DOCUMENT_BYTES)?)?)
    }

    fn signed_bytes(body: &[u8]) -> Vec<u8> {
        [b"atoll.", T::KIND.as_bytes(), b"\0", body].concat()
    }
}

impl<T> Clone for Signed<T> {
    fn clone(&self) -> Self {
        let (key_id, body, signature) = (self.key_id.clone(), self.body.clone(), self.signature.clone());
        Self { version: self.version, key_id, body, signature, document: PhantomData }
    }
}

impl SigningKey {
    /// A new random key, of the kind that a NATS user logs in with.
    pub fn generate() -> Self {
        Self::from_pair(KeyPair::new_user())
    }

    /// Reads what [`SigningKey::seed`] wrote.
    pub fn from_seed(seed: &str) -> Result<Self, InvalidKey> {
        KeyPair::from_seed(seed.trim()).map(Self::from_pair).map_err(|_| InvalidKey)
    }

    /// The secret, in NATS's text form.
    pub fn seed(&self) -> String {
        self.pair.seed().expect("a signing key has a seed")
    }

    /// The text of a NATS credentials file, for the user whom `jwt` makes of this key.
    pub fn credentials(&self, jwt: &str) -> String {
        format!(
            "-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n\
             -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
            self.seed()
        )
    }

    /// The half that may be shared.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    fn from_pair(pair: KeyPair) -> Self {
        Self { public: PublicKey(pair.public_key()), pair }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.public)
    }
}

impl PublicKey {
    /// The key as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PublicKey {
    type Error = InvalidKey;

    fn try_from(text: String) -> Result<Self, InvalidKey> {
        nkeys::from_public_key(&text).map_err(|_| InvalidKey)?;
        Ok(Self(text))
    }
}

impl FromStr for PublicKey {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Assignment, Report};

    fn oslo() -> ClusterName {
        "oslo".parse().unwrap()
    }

    fn report() -> Report {
        Report { cluster: oslo(), counter: 7, status: Default::default(), heals: Default::default() }
    }

    #[test]
    fn a_message_opens_only_for_its_author_cluster_and_kind() {
        let key = SigningKey::generate();
        let bytes = Signed::new(&report(), &key).to_bytes();
        let signed = Signed::<Report>::from_bytes(&bytes).unwrap();
        assert_eq!(signed.open(key.public(), &oslo()).unwrap(), report());

        let stranger = SigningKey::generate();
        assert!(matches!(signed.open(stranger.public(), &oslo()), Err(SignedError::WrongKey { .. })));
        let rome = "rome".parse().unwrap();
        assert!(matches!(signed.open(key.public(), &rome), Err(SignedError::WrongCluster { .. })));
        let other_kind = Signed::<Assignment>::from_bytes(&bytes).unwrap();
        assert!(matches!(other_kind.open(key.public(), &oslo()), Err(SignedError::BadSignature)));
    }

    #[test]
    fn a_swapped_body_fails_the_signature() {
        let key = SigningKey::generate();
        let mut signed = Signed::new(&report(), &key);
        signed.body = Signed::new(&Report { counter: 8, ..report() }, &key).body;
        assert!(matches!(signed.open(key.public(), &oslo()), Err(SignedError::BadSignature)));
    }

    #[test]
    fn a_newer_version_is_refused_in_words_whatever_its_layout() {
        let bytes = crate::encode(&serde_json::json!({"version": 2, "sealed": []}));
        assert_eq!(
            Signed::<Report>::from_bytes(&bytes).unwrap_err().to_string(),
            "the message has version 2 and this program reads version 1; upgrade it"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_changed_byte_yields_another_document(at: prop::sample::Index, flip in 1..=255u8) {
            let key = SigningKey::generate();
            let mut bytes = Signed::new(&report(), &key).to_bytes().to_vec();
            *at.get_mut(&mut bytes) ^= flip;
            let opened = Signed::<Report>::from_bytes(&bytes).and_then(|s| s.open(key.public(), &oslo()));
            prop_assert!(opened.map_or(true, |document| document == report()));
        }
    }
}
