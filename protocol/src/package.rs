//! A package: assignments and all that they name, in one file for an air gap.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    Assignment, Blob, BlobRef, BundleName, ClusterName, Digest, Document, SealError, Signed, SignedError,
    seal, unseal,
};

const KIND: &str = "package";

/// What one cluster is sent. The hub's signature on it covers the charts, which the assignment does not name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waybill {
    /// Whom it is for.
    pub cluster: ClusterName,
    /// By the hub's clock. It orders packages that hold the same assignment.
    pub issued: Timestamp,
    /// The same message that a broker would carry.
    pub assignment: Signed<Assignment>,
    /// For each bundle that is to be deployed.
    pub bundles: BTreeMap<BundleName, Freight>,
}

/// What is packed for one bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Freight {
    /// Its spec.
    pub spec: BlobRef,
    /// Its files.
    pub files: Option<BlobRef>,
    /// Its chart, complete with dependencies.
    pub chart: Option<BlobRef>,
    /// The container images that its manifests name.
    pub images: BTreeSet<String>,
    /// What is left for the agent to fetch, or missing from `images`, and why.
    pub gap: Option<String>,
}

/// A package that is whole, and whose waybills match their signatures. Anyone may have signed them.
pub struct Package {
    waybills: Vec<(Waybill, Signed<Waybill>)>,
    blobs: BTreeMap<Digest, Blob>,
}

/// Why a package is refused.
#[derive(Debug, thiserror::Error)]
pub enum PackageError {
    /// It is damaged, or another file.
    #[error(transparent)]
    Seal(#[from] SealError),
    /// A waybill was changed.
    #[error("it has been altered")]
    Altered(#[from] SignedError),
    /// Content was changed or taken out.
    #[error("it has been altered: {0} is not in it")]
    Incomplete(Digest),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    waybills: Vec<Signed<Waybill>>,
    blobs: Vec<Bytes>,
}

impl Document for Waybill {
    const KIND: &'static str = "waybill";

    fn cluster(&self) -> &ClusterName {
        &self.cluster
    }
}

impl Freight {
    /// All that it names.
    pub fn blobs(&self) -> impl Iterator<Item = BlobRef> + use<> {
        [Some(self.spec), self.files, self.chart].into_iter().flatten()
    }
}

impl Package {
    /// A file's content. The blobs are compressed already.
    pub fn write(waybills: Vec<Signed<Waybill>>, blobs: impl IntoIterator<Item = Blob>) -> Vec<u8> {
        seal(KIND, &Stored { waybills, blobs: blobs.into_iter().map(|blob| blob.bytes().clone()).collect() })
    }

    /// Reads and checks a file's content.
    pub fn parse(bytes: &[u8]) -> Result<Self, PackageError> {
        let Stored { waybills, blobs } = unseal(KIND, bytes)?;
        let blobs: BTreeMap<_, _> =
            blobs.into_iter().map(Blob::of_bytes).map(|blob| (blob.reference().digest, blob)).collect();
        let waybills: Vec<(Waybill, _)> = waybills
            .into_iter()
            .map(|signed| signed.inspect().map(|it| (it, signed)))
            .collect::<Result<_, _>>()?;
        let mut named =
            waybills.iter().flat_map(|(waybill, _)| waybill.bundles.values()).flat_map(Freight::blobs);
        match named.find(|blob| !blobs.contains_key(&blob.digest)) {
            Some(missing) => Err(PackageError::Incomplete(missing.digest)),
            None => Ok(Self { waybills, blobs }),
        }
    }

    /// Each with the message that it came in.
    pub fn waybills(&self) -> &[(Waybill, Signed<Waybill>)] {
        &self.waybills
    }

    /// The blobs that one of its waybills names.
    pub fn blobs_of<'a>(&'a self, waybill: &'a Waybill) -> impl Iterator<Item = &'a Blob> {
        waybill.bundles.values().flat_map(Freight::blobs).filter_map(|blob| self.blobs.get(&blob.digest))
    }
}
