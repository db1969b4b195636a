//! Getting a spec, its files and its chart: from a package, the cluster's store, the hub or a registry.

use atoll_protocol::status::{ResolvedChart, Stage};
use atoll_protocol::{Blob, BlobRef, BundleName, Files, Spec, causes};
use serde::de::DeserializeOwned;

use super::{Setback, references};
use crate::fetch::FetchedChart;
use crate::site::Site;

/// Larger files than this are fetched from the hub again when they are needed.
const KEPT_FILES_BYTES: u64 = 16 << 20;

/// The files that a render needs.
pub(crate) struct Fetched {
    pub(super) files: Files,
    pub(super) chart: Option<Files>,
    pub(crate) resolved: Option<ResolvedChart>,
    /// The pin that the order had.
    pub(crate) asked: Option<String>,
}

pub(crate) async fn spec(site: &Site, reference: BlobRef) -> Result<Spec, Setback> {
    // An upgrade of the agent mends a missing feature, and nothing else tells it to look again.
    Spec::unpack(&blob(site, reference).await?).map_err(|error| Setback::passing(Stage::Spec, causes(&error)))
}

/// Gets the bundle's files and its chart. `pin` is the version that a range stands for.
pub(crate) async fn fetch(
    site: &Site,
    bundle: &BundleName,
    (reference, spec): (BlobRef, &Spec),
    pin: Option<String>,
) -> Result<Fetched, Setback> {
    let files = match spec.content.files {
        Some(reference) => files(site, bundle, spec, reference).await?,
        None => Files::new(),
    };
    let packed = site
        .cargo
        .borrow()
        .bundles
        .get(bundle)
        .filter(|freight| freight.spec == reference)
        .and_then(|freight| freight.chart);
    if let Some(packed) = packed {
        let FetchedChart { files: chart, resolved } =
            unpack(blob(site, packed).await?, "the packed chart").await?;
        if pin.as_ref().zip(resolved.as_ref()).is_none_or(|(pin, resolved)| *pin == resolved.version) {
            return Ok(Fetched { files, chart: Some(chart), resolved, asked: pin });
        }
    }
    Fetched::from_source(site, spec, files, pin).await
}

impl Fetched {
    /// Gets the chart from where the spec says that it is.
    pub(crate) async fn from_source(
        site: &Site,
        spec: &Spec,
        files: Files,
        pin: Option<String>,
    ) -> Result<Self, Setback> {
        let chart = site.fetcher.chart(&spec.content, &files, pin.as_deref()).await;
        let chart = chart.map_err(|error| Setback::passing(Stage::Fetch, error))?;
        let (chart, resolved) = chart.map_or((None, None), |chart| (Some(chart.files), chart.resolved));
        Ok(Self { files, chart, resolved, asked: pin })
    }
}

/// A change in `valuesFrom` needs a new render, perhaps while the hub is away. For that, files are kept.
async fn files(site: &Site, bundle: &BundleName, spec: &Spec, reference: BlobRef) -> Result<Files, Setback> {
    let keep = references(&spec.content).next().is_some() && reference.size <= KEPT_FILES_BYTES;
    let kept = if keep { site.store.files(bundle, reference).await } else { None };
    let files = match kept {
        Some(files) => files,
        None => cached_blob(site, reference).await?,
    };
    if keep && let Err(error) = site.store.put_files(bundle, &files).await {
        tracing::warn!(%bundle, "cannot keep the bundle's files: {}", causes(&error));
    }
    unpack(files, "the bundle's files").await
}

async fn unpack<T: DeserializeOwned + Send + 'static>(blob: Blob, what: &str) -> Result<T, Setback> {
    let unpacked = crate::computing(move || blob.unpack()).await;
    unpacked.map_err(|error| Setback::lasting(Stage::Spec, format!("cannot read {what}: {error}")))
}

/// Releases that differ only in their values share their files, which then cross the link once.
async fn cached_blob(site: &Site, reference: BlobRef) -> Result<Blob, Setback> {
    let cache = &site.fetcher.cache;
    if let Some(bytes) = cache.get(reference.digest).await {
        return Ok(Blob::of_bytes(bytes));
    }
    let blob = blob(site, reference).await?;
    cache.put(reference.digest, blob.bytes().clone()).await;
    Ok(blob)
}

/// From a package if one has brought it, or else from the hub.
async fn blob(site: &Site, reference: BlobRef) -> Result<Blob, Setback> {
    let is_packed = site.cargo.borrow().blobs().contains(&reference);
    if is_packed {
        match site.store.cargo(reference).await {
            Ok(Some(blob)) => return Ok(blob),
            Err(error) if !error.is_refusal() => return Err(Setback::Outage),
            _lost => {}
        }
    }
    let link = site
        .link
        .as_ref()
        .ok_or_else(|| Setback::passing(Stage::Spec, "a part of the package is lost; import a new one"))?;
    link.blob(reference).await.map_err(|error| Setback::passing(Stage::Spec, error))
}
