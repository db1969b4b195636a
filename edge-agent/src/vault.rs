//! The agent's memory: named documents, kept as Secrets in its namespace.
//!
//! A document is compressed and cut into chunks. Its *head* Secret holds the first chunk and the
//! digest of the whole, so most documents are one Secret and one write. Further chunks are named
//! after that digest and written before the head. Whenever the process dies, the head therefore
//! describes either the old document or the new one, and all of that one's chunks exist.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use atoll_protocol::{Blob, BlobRef, Digest};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::RwLock;

use crate::call::{CallError, bounded};

const VERSION: u32 = 1;
/// Half of what a Secret may hold.
const CHUNK_BYTES: usize = 512 * 1024;
/// How often a reader starts again because a writer replaced the document under it.
const READ_ATTEMPTS: usize = 3;

const SECRET_TYPE: &str = "atoll/vault";
const CONTENT: &str = "content";
const HEAD_LABEL: &str = "atoll/vault";
const CHUNK_LABEL: &str = "atoll/vault-chunk";
const KEY_ANNOTATION: &str = "atoll/key";
const VERSION_ANNOTATION: &str = "atoll/version";
const DIGEST_ANNOTATION: &str = "atoll/digest";
const SIZE_ANNOTATION: &str = "atoll/size";

/// Names a document.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    /// A lower-case word.
    pub(crate) kind: &'static str,
    /// Any text.
    pub(crate) name: String,
}

/// Why a document cannot be read or written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum VaultError {
    #[error("cannot {action} the agent's Secrets")]
    Call { action: &'static str, source: CallError },
    #[error("Secret {secret} is corrupt: {fault}")]
    Corrupt { secret: String, fault: &'static str },
    #[error("Secret {secret} has version {found} and this agent reads version {VERSION}; upgrade the agent")]
    NewerVersion { secret: String, found: u32 },
}

impl VaultError {
    /// Whether the document is damaged, so that reading it again will not help. Writing it will.
    pub(crate) fn is_corrupt(&self) -> bool {
        matches!(self, Self::Corrupt { .. })
    }

    /// Whether there is more to it than an API server that is away or busy.
    pub(crate) fn is_refusal(&self) -> bool {
        !matches!(self, Self::Call { source, .. } if matches!(source.code(), None | Some(409 | 429 | 500..)))
    }

    fn during(action: &'static str) -> impl Fn(CallError) -> Self {
        move |source| Self::Call { action, source }
    }
}

/// The documents in one namespace. Each key takes one writer at a time, and any number of readers.
#[derive(Clone)]
pub(crate) struct Vault {
    secrets: Api<Secret>,
    /// Writers share it and a sweep takes it whole: it would take a writer's first chunks for litter.
    sweeping: Arc<RwLock<()>>,
    memory: Arc<Mutex<Memory>>,
}

/// What is likely there, which saves a read before each write. A write that it misleads is refused.
#[derive(Default)]
struct Memory {
    /// As they were last read or written here.
    heads: HashMap<Key, ObjectMeta>,
    /// Kinds that were listed, after which a document that has not been read is most likely a new one.
    listed: BTreeSet<&'static str>,
}

impl Vault {
    pub(crate) fn new(client: kube::Client, namespace: &str) -> Self {
        Self { secrets: Api::namespaced(client, namespace), sweeping: Arc::default(), memory: Arc::default() }
    }

    /// Stores a document, unless it is there and intact. If this fails or is cancelled, the key holds
    /// the old document or the new one.
    pub(crate) async fn put<T: Serialize + ?Sized>(&self, key: &Key, document: &T) -> Result<(), VaultError> {
        let blob = Blob::pack(document);
        let _writing = self.sweeping.read().await;
        if let Some(old) =
            self.recall(key).filter(|old| old.as_ref().and_then(reference) != Some(blob.reference()))
        {
            match self.write(key, &blob, old).await {
                Err(VaultError::Call { source, .. }) if matches!(source.code(), Some(404 | 409)) => {}
                outcome => return outcome,
            }
        }
        let old = self.fetch(&key.secret_name()).await?;
        if let Some(old) = &old {
            match self.assemble(old).await {
                Ok(stored) if stored == blob => {
                    self.remember(key, &old.metadata);
                    return Ok(());
                }
                Err(error) if !error.is_corrupt() => return Err(error),
                _ => {}
            }
        }
        self.write(key, &blob, old.map(|old| old.metadata)).await
    }

    /// The head that the key is thought to have or to lack, if there is any telling.
    fn recall(&self, key: &Key) -> Option<Option<ObjectMeta>> {
        let memory = self.memory();
        memory.heads.get(key).cloned().map(Some).or(memory.listed.contains(key.kind).then_some(None))
    }

    fn remember(&self, key: &Key, head: &ObjectMeta) {
        self.memory()
            .heads
            .insert(key.clone(), ObjectMeta { managed_fields: None, labels: None, ..head.clone() });
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes a document in place of the one with this head.
    async fn write(&self, key: &Key, blob: &Blob, old: Option<ObjectMeta>) -> Result<(), VaultError> {
        let (mut head, chunks) = lay_out(key, blob);
        for chunk in &chunks {
            self.write_chunk(chunk).await.map_err(VaultError::during("write"))?;
        }
        // The precondition keeps a write that timed out from landing on top of a later one.
        head.metadata.resource_version = old.as_ref().and_then(|old| old.resource_version.clone());
        let written = match &old {
            Some(_) => bounded(self.secrets.replace(&head.name_any(), &PostParams::default(), &head)).await,
            None => bounded(self.secrets.create(&PostParams::default(), &head)).await,
        };
        self.remember(key, &written.map_err(VaultError::during("write"))?.metadata);

        let current = chunks_of(&head.metadata);
        let mut unused = old.as_ref().map(chunks_of).unwrap_or_default();
        unused.retain(|name| !current.contains(name));
        self.discard(unused).await;
        Ok(())
    }

    /// The document, or `None` if there is none. A damaged one is an error, never `None`.
    pub(crate) async fn get<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, VaultError> {
        let name = key.secret_name();
        let mut attempts = 1;
        loop {
            let Some(head) = self.fetch(&name).await? else { return Ok(None) };
            let error = match self.assemble(&head).await {
                Ok(blob) => {
                    self.remember(key, &head.metadata);
                    return blob.unpack().map(Some).map_err(|_| corrupt(&head, "it cannot be decoded"));
                }
                Err(error) => error,
            };
            if !error.is_corrupt() || attempts == READ_ATTEMPTS || self.fetch(&name).await? == Some(head) {
                return Err(error);
            }
            attempts += 1;
        }
    }

    /// Forgets a document. It need not exist.
    pub(crate) async fn delete(&self, key: &Key) -> Result<(), VaultError> {
        self.memory().heads.remove(key);
        let name = key.secret_name();
        let head = bounded(self.secrets.get_metadata_opt(&name)).await.map_err(VaultError::during("read"))?;
        let Some(head) = head else { return Ok(()) };
        self.remove(&name).await?;
        self.discard(chunks_of(&head.metadata)).await;
        Ok(())
    }

    /// The keys of one kind, sorted.
    pub(crate) async fn keys(&self, kind: &'static str) -> Result<Vec<Key>, VaultError> {
        let heads = self.list(&format!("{HEAD_LABEL}={kind}")).await?;
        let names = heads.iter().filter_map(|head| annotation(head, KEY_ANNOTATION));
        let keys: BTreeSet<_> = names.map(|name| Key { kind, name: name.to_owned() }).collect();
        self.memory().listed.insert(kind);
        Ok(keys.into_iter().collect())
    }

    /// Deletes the chunks that no document uses, which an interrupted write or deletion leaves behind.
    pub(crate) async fn sweep(&self) -> Result<(), VaultError> {
        let _alone = self.sweeping.write().await;
        let chunks = self.list(CHUNK_LABEL).await?;
        if chunks.is_empty() {
            return Ok(());
        }
        let used: BTreeSet<_> = self.list(HEAD_LABEL).await?.iter().flat_map(chunks_of).collect();
        for name in chunks.into_iter().filter_map(|chunk| chunk.name).filter(|name| !used.contains(name)) {
            self.remove(&name).await?;
        }
        Ok(())
    }

    async fn assemble(&self, head: &Secret) -> Result<Blob, VaultError> {
        let version = annotation(&head.metadata, VERSION_ANNOTATION).and_then(|text| text.parse().ok());
        if let Some(found) = version.filter(|found| *found > VERSION) {
            return Err(VaultError::NewerVersion { secret: full_name(head), found });
        }
        let reference = reference(&head.metadata).ok_or_else(|| corrupt(head, "its digest is missing"))?;
        let mut bytes = content(head).to_vec();
        for name in chunks_of(&head.metadata) {
            let chunk = self.fetch(&name).await?.ok_or_else(|| corrupt(head, "a part of it is missing"))?;
            bytes.extend(content(&chunk));
        }
        Blob::verify(reference.digest, bytes.into())
            .map_err(|_| corrupt(head, "it does not match its digest"))
    }

    /// A chunk of this name that exists is left from an earlier attempt, or damaged.
    async fn write_chunk(&self, chunk: &Secret) -> Result<Secret, CallError> {
        match bounded(self.secrets.create(&PostParams::default(), chunk)).await {
            Err(error) if error.code() == Some(409) => {
                bounded(self.secrets.replace(&chunk.name_any(), &PostParams::default(), chunk)).await
            }
            outcome => outcome,
        }
    }

    async fn discard(&self, chunks: impl IntoIterator<Item = String>) {
        for name in chunks {
            if let Err(error) = self.remove(&name).await {
                tracing::debug!(%error, name, "leaving unused chunks to the next sweep");
                return;
            }
        }
    }

    async fn fetch(&self, name: &str) -> Result<Option<Secret>, VaultError> {
        bounded(self.secrets.get_opt(name)).await.map_err(VaultError::during("read"))
    }

    async fn list(&self, selector: &str) -> Result<Vec<ObjectMeta>, VaultError> {
        let list = bounded(self.secrets.list_metadata(&ListParams::default().labels(selector))).await;
        Ok(list.map_err(VaultError::during("list"))?.into_iter().map(|secret| secret.metadata).collect())
    }

    async fn remove(&self, name: &str) -> Result<(), VaultError> {
        let deleted = bounded(self.secrets.delete_opt(name, &DeleteParams::default())).await;
        deleted.map(drop).map_err(VaultError::during("delete"))
    }
}

impl Key {
    /// A legal name that a person can recognise. The hash keeps apart keys that read alike.
    pub(crate) fn secret_name(&self) -> String {
        let words = self.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut readable: String = words.map(|word| word.to_ascii_lowercase() + "-").collect();
        readable.truncate(64);
        format!("atoll.{}.{readable}{}", self.kind, &Digest::of(&self.name).hex()[..16])
    }
}

/// The head and the further chunks that hold `blob`.
fn lay_out(key: &Key, blob: &Blob) -> (Secret, Vec<Secret>) {
    let secret = |name, label: &str, bytes: &[u8]| Secret {
        metadata: ObjectMeta {
            name: Some(name),
            labels: Some([(label.to_owned(), key.kind.to_owned())].into()),
            ..ObjectMeta::default()
        },
        type_: Some(SECRET_TYPE.to_owned()),
        data: Some([(CONTENT.to_owned(), ByteString(bytes.to_vec()))].into()),
        ..Secret::default()
    };
    let mut pieces = blob.bytes().chunks(CHUNK_BYTES);
    let mut head = secret(key.secret_name(), HEAD_LABEL, pieces.next().unwrap_or_default());
    head.metadata.annotations = Some(BTreeMap::from([
        (KEY_ANNOTATION.to_owned(), key.name.clone()),
        (VERSION_ANNOTATION.to_owned(), VERSION.to_string()),
        (DIGEST_ANNOTATION.to_owned(), blob.reference().digest.to_string()),
        (SIZE_ANNOTATION.to_owned(), blob.reference().size.to_string()),
    ]));
    let names = chunks_of(&head.metadata).into_iter();
    let chunks = names.zip(pieces).map(|(name, bytes)| secret(name, CHUNK_LABEL, bytes)).collect();
    (head, chunks)
}

/// The names of the chunks that follow a head, in order.
fn chunks_of(head: &ObjectMeta) -> Vec<String> {
    let (Some(name), Some(BlobRef { digest, size })) = (&head.name, reference(head)) else { return vec![] };
    (1..size.div_ceil(CHUNK_BYTES as u64)).map(|n| format!("{name}.{}-{n}", &digest.hex()[..16])).collect()
}

fn reference(head: &ObjectMeta) -> Option<BlobRef> {
    let size: u32 = annotation(head, SIZE_ANNOTATION)?.parse().ok()?;
    Some(BlobRef { digest: annotation(head, DIGEST_ANNOTATION)?.parse().ok()?, size: size.into() })
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn content(secret: &Secret) -> &[u8] {
    secret.data.as_ref().and_then(|data| data.get(CONTENT)).map_or(&[], |bytes| &bytes.0)
}

fn full_name(secret: &Secret) -> String {
    format!("{}/{}", secret.namespace().unwrap_or_default(), secret.name_any())
}

fn corrupt(head: &Secret, fault: &'static str) -> VaultError {
    VaultError::Corrupt { secret: full_name(head), fault }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        Key { kind: "revision", name: name.to_owned() }
    }

    #[test]
    fn any_text_gives_a_legal_name_of_its_own() {
        let legal =
            regex::Regex::new(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$").unwrap();
        let texts = ["shop/3", "Shop/3", "shop-3", "", "..é", &"a".repeat(300), &"a".repeat(301)];
        let names: BTreeSet<_> = texts.iter().map(|text| key(text).secret_name()).collect();
        assert_eq!(names.len(), texts.len());
        assert!(names.iter().all(|name| legal.is_match(name) && name.len() < 200), "{names:?}");
    }

    #[test]
    fn a_key_keeps_its_secret_from_one_version_to_the_next() {
        assert_eq!(key("abc").secret_name(), "atoll.revision.abc-ba7816bf8f01cfea");
    }

    #[test]
    fn a_large_document_is_spread_over_secrets_that_another_version_of_it_does_not_share() {
        let noise = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            Blob::pack(&(0..1_200_000).map(|_| random.u8(..)).collect::<bytes::Bytes>())
        };
        let (head, chunks) = lay_out(&key("shop"), &noise(1));
        assert_eq!(chunks.iter().map(ResourceExt::name_any).collect::<Vec<_>>(), chunks_of(&head.metadata));
        let joined: Vec<u8> = [&head, &chunks[0], &chunks[1]].map(content).concat();
        assert_eq!(joined, noise(1).bytes().as_ref());

        let (other, _) = lay_out(&key("shop"), &noise(2));
        assert!(chunks_of(&other.metadata).iter().all(|name| !chunks_of(&head.metadata).contains(name)));
        assert_eq!(lay_out(&key("shop"), &Blob::pack("small")).1, []);
    }
}
