//! The documents that an agent keeps in its cluster, and their keys in the vault.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::{
    Assignment, Blob, BlobRef, BundleName, ClusterName, Generation, Signed, Status, causes,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::backoff::Backoff;
use crate::cargo::{Answer, Cargo, Errand};
use crate::cluster::core_id;
use crate::deployment::Record;
use crate::identity::Enrolment;
use crate::manifest::ObjectId;
use crate::revision::Revision;
use crate::vault::{Key, Vault, VaultError};

const AGENT: &str = "agent";
const RECORD: &str = "bundle";
const REVISION: &str = "revision";
const FILES: &str = "files";
const CARGO: &str = "cargo";

#[derive(Clone)]
pub(crate) struct Store(Vault);

/// The last assignment, and what earlier ones must not undo.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Orders {
    pub(crate) assignment: Signed<Assignment>,
    /// The generation of the one before.
    pub(crate) previous: Generation,
    /// The `since` of each bundle's last removal.
    pub(crate) removed: BTreeMap<BundleName, Generation>,
    pub(crate) cargo: Cargo,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct StoredStatus {
    pub(crate) cluster: ClusterName,
    pub(crate) status: Status,
}

fn key(kind: &'static str, name: impl ToString) -> Key {
    Key { kind, name: name.to_string() }
}

fn revision_key(bundle: &BundleName, number: u64) -> Key {
    key(REVISION, format!("{bundle}/{number}"))
}

impl Store {
    pub(crate) fn new(client: kube::Client, namespace: &str) -> Self {
        Self(Vault::new(client, namespace))
    }

    pub(crate) fn enrolment_secret() -> String {
        key(AGENT, "identity").secret_name()
    }

    pub(crate) async fn enrolment(&self) -> Result<Option<Enrolment>, VaultError> {
        self.0.get(&key(AGENT, "identity")).await
    }

    pub(crate) async fn put_enrolment(&self, enrolment: &Enrolment) -> Result<(), VaultError> {
        self.0.put(&key(AGENT, "identity"), enrolment).await
    }

    pub(crate) async fn orders(&self) -> Result<Option<Orders>, VaultError> {
        self.0.get(&key(AGENT, "assignment")).await
    }

    pub(crate) async fn put_orders(&self, orders: &Orders) -> Result<(), VaultError> {
        self.0.put(&key(AGENT, "assignment"), orders).await
    }

    pub(crate) async fn status(&self) -> Result<Option<StoredStatus>, VaultError> {
        self.0.get(&key(AGENT, "status")).await
    }

    pub(crate) async fn put_status(&self, status: &StoredStatus) -> Result<(), VaultError> {
        self.0.put(&key(AGENT, "status"), status).await
    }

    /// The Secret to watch for errands.
    pub(crate) fn errand_id(namespace: &str) -> ObjectId {
        core_id("Secret", Some(namespace), &key(AGENT, "errand").secret_name())
    }

    pub(crate) async fn errand(&self) -> Result<Option<Errand>, VaultError> {
        self.0.get(&key(AGENT, "errand")).await
    }

    pub(crate) async fn put_errand(&self, errand: &Errand) -> Result<(), VaultError> {
        self.0.put(&key(AGENT, "errand"), errand).await
    }

    pub(crate) async fn answer(&self) -> Result<Option<Answer>, VaultError> {
        self.0.get(&key(AGENT, "answer")).await
    }

    pub(crate) async fn put_answer(&self, answer: &Answer) -> Result<(), VaultError> {
        self.0.put(&key(AGENT, "answer"), answer).await
    }

    /// A blob that a package has brought.
    pub(crate) async fn cargo(&self, blob: BlobRef) -> Result<Option<Blob>, VaultError> {
        let bytes = self.0.get(&key(CARGO, blob.digest)).await?;
        Ok(bytes.and_then(|bytes| Blob::verify(blob.digest, bytes).ok()))
    }

    pub(crate) async fn put_cargo(&self, blob: &Blob) -> Result<(), VaultError> {
        self.0.put(&key(CARGO, blob.reference().digest), blob.bytes()).await
    }

    pub(crate) async fn retain_cargo(&self, kept: &BTreeSet<BlobRef>) -> Result<(), VaultError> {
        let kept: BTreeSet<_> = kept.iter().map(|blob| key(CARGO, blob.digest)).collect();
        for key in self.0.keys(CARGO).await?.iter().filter(|key| !kept.contains(key)) {
            self.0.delete(key).await?;
        }
        Ok(())
    }

    /// Every bundle that has a record or a revision, with the numbers of its revisions.
    pub(crate) async fn bundles(&self) -> Result<BTreeMap<BundleName, BTreeSet<u64>>, VaultError> {
        let mut bundles = BTreeMap::<_, BTreeSet<_>>::new();
        for key in self.0.keys(RECORD).await?.into_iter().chain(self.0.keys(REVISION).await?) {
            let (bundle, number) = key.name.split_once('/').unwrap_or((&key.name, ""));
            if let Ok(bundle) = bundle.parse() {
                bundles.entry(bundle).or_default().extend(number.parse::<u64>());
            }
        }
        Ok(bundles)
    }

    pub(crate) async fn record(&self, bundle: &BundleName) -> Result<Option<Record>, VaultError> {
        self.0.get(&key(RECORD, bundle)).await
    }

    pub(crate) async fn put_record(&self, bundle: &BundleName, record: &Record) -> Result<(), VaultError> {
        self.0.put(&key(RECORD, bundle), record).await
    }

    pub(crate) async fn revision(
        &self,
        bundle: &BundleName,
        number: u64,
    ) -> Result<Option<Revision>, VaultError> {
        self.0.get(&revision_key(bundle, number)).await
    }

    pub(crate) async fn put_revision(
        &self,
        bundle: &BundleName,
        number: u64,
        revision: &Revision,
    ) -> Result<(), VaultError> {
        self.0.put(&revision_key(bundle, number), revision).await
    }

    pub(crate) async fn delete_revision(&self, bundle: &BundleName, number: u64) -> Result<(), VaultError> {
        self.0.delete(&revision_key(bundle, number)).await
    }

    /// The bundle's files, if these are the ones that were kept. They are only a cache.
    pub(crate) async fn files(&self, bundle: &BundleName, wanted: BlobRef) -> Option<Blob> {
        let bytes: Bytes = self.0.get(&key(FILES, bundle)).await.ok()??;
        Blob::verify(wanted.digest, bytes).ok()
    }

    pub(crate) async fn put_files(&self, bundle: &BundleName, files: &Blob) -> Result<(), VaultError> {
        self.0.put(&key(FILES, bundle), files.bytes()).await
    }

    /// Deletes all of a bundle. Its record goes last, so that an interrupted removal is resumed.
    pub(crate) async fn forget(&self, bundle: &BundleName) -> Result<(), VaultError> {
        for number in self.bundles().await?.remove(bundle).unwrap_or_default() {
            self.delete_revision(bundle, number).await?;
        }
        self.0.delete(&key(FILES, bundle)).await?;
        self.0.delete(&key(RECORD, bundle)).await
    }

    /// Clears what interrupted writes left behind.
    pub(crate) async fn sweep(&self) -> Result<(), VaultError> {
        self.0.sweep().await
    }
}

/// Repeats a call to the store until the API server takes it, or the document proves unreadable.
pub(crate) async fn insist<T, F>(call: impl Fn() -> F) -> Result<T, VaultError>
where
    F: Future<Output = Result<T, VaultError>>,
{
    let mut backoff = Backoff::default();
    loop {
        match call().await {
            Err(error @ VaultError::Call { .. }) => tracing::warn!("{}; trying again", causes(&error)),
            outcome => return outcome,
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
}
