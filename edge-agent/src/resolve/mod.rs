//! The steps from an order to a revision: spec, chart, values, render and check.
//!
//! Each runs apart from maintenance and may be dropped at any moment. None touches the bundle's objects,
//! so whichever fails, and for whatever cause, the stored revision stands.

mod check;
mod crds;
mod place;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use atoll_protocol::status::{Failure, ResolvedChart, Stage};
use atoll_protocol::{Blob, BlobRef, BundleName, Deploy, Digest, Files, Spec, causes};

pub(crate) use self::values::{Values, references};
use crate::cluster::{ApiError, Fault};
use crate::helm_record;
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object, ObjectId};
use crate::ownership::{self, Claimant, Release};
use crate::render::{self, Job, RenderError, Target};
use crate::revision::{Header, Revision};
use crate::site::Site;

/// Larger files than this are fetched from the hub again when they are needed.
const KEPT_FILES_BYTES: u64 = 16 << 20;

/// Why a step gave no result.
#[derive(Debug)]
pub(crate) enum Setback {
    /// The API server did not answer, which says nothing about the order.
    Outage,
    Failed(Failure),
}

/// The files that a render needs.
pub(crate) struct Fetched {
    files: Files,
    chart: Option<Files>,
    pub(crate) resolved: Option<ResolvedChart>,
    /// The pin that the order had.
    pub(crate) asked: Option<String>,
}

/// All that goes into one new revision.
pub(crate) struct Request {
    pub(crate) bundle: BundleName,
    pub(crate) order: Deploy,
    pub(crate) spec: Arc<Spec>,
    pub(crate) fetched: Arc<Fetched>,
    pub(crate) values: Arc<Values>,
    pub(crate) number: u64,
    /// The current revision, and Helm's number for it.
    pub(crate) before: Option<(Header, u64)>,
}

/// A revision that has passed its checks, and is not stored yet.
pub(crate) struct Rendered {
    pub(crate) header: Header,
    pub(crate) revision: Revision,
    pub(crate) sequence: u64,
    pub(crate) upgrade: bool,
    /// Objects that exist and are not this bundle's yet.
    pub(crate) inherited: BTreeSet<ObjectId>,
}

impl Setback {
    /// One that may pass by itself.
    pub(crate) fn passing(stage: Stage, message: impl ToString) -> Self {
        Self::Failed(Failure { stage, retrying: true, message: message.to_string() })
    }

    /// One that stands until the inputs change.
    pub(crate) fn lasting(stage: Stage, message: impl ToString) -> Self {
        Self::Failed(Failure { stage, retrying: false, message: message.to_string() })
    }

    /// A refusal by the API server. Rights can be granted later, so only a bad object lasts.
    pub(crate) fn refused(stage: Stage, doing: impl std::fmt::Display, error: &ApiError) -> Self {
        match error.fault {
            Fault::Unreachable => Self::Outage,
            Fault::Invalid | Fault::Immutable => Self::lasting(stage, format!("cannot {doing}: {error}")),
            _ => Self::passing(stage, format!("cannot {doing}: {error}")),
        }
    }
}

impl From<RenderError> for Setback {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Unreachable => Self::passing(Stage::Render, error),
            error if error.is_transient() => Self::passing(Stage::Render, format!("cannot render: {error}")),
            error => Self::lasting(Stage::Render, format!("cannot render: {error}")),
        }
    }
}

pub(crate) async fn spec(site: &Site, reference: BlobRef) -> Result<Spec, Setback> {
    // An upgrade of the agent mends a missing feature, and nothing else tells it to look again.
    Spec::unpack(&blob(site, reference).await?).map_err(|error| Setback::passing(Stage::Spec, causes(&error)))
}

/// Gets the bundle's files and its chart. `pin` is the version that a range stands for.
pub(crate) async fn fetch(
    site: &Site,
    bundle: &BundleName,
    spec: &Spec,
    pin: Option<String>,
) -> Result<Fetched, Setback> {
    let files = match spec.content.files {
        Some(reference) => files(site, bundle, spec, reference).await?,
        None => Files::new(),
    };
    let chart = site.fetcher.chart(&spec.content, &files, pin.as_deref()).await;
    let chart = chart.map_err(|error| Setback::passing(Stage::Fetch, error))?;
    let (chart, resolved) = chart.map_or((None, None), |chart| (Some(chart.files), chart.resolved));
    Ok(Fetched { files, chart, resolved, asked: pin })
}

/// A change in `valuesFrom` needs a new render, perhaps while the hub is away. For that, files are kept.
async fn files(site: &Site, bundle: &BundleName, spec: &Spec, reference: BlobRef) -> Result<Files, Setback> {
    let keep = references(&spec.content).next().is_some() && reference.size <= KEPT_FILES_BYTES;
    let kept = if keep { site.store.files(bundle, reference).await } else { None };
    let files = match kept {
        Some(files) => files,
        None => blob(site, reference).await?,
    };
    if keep && let Err(error) = site.store.put_files(bundle, &files).await {
        tracing::warn!(%bundle, "cannot keep the bundle's files: {}", causes(&error));
    }
    let unpacked = crate::blocking(move || files.unpack()).await;
    unpacked
        .map_err(|error| Setback::lasting(Stage::Spec, format!("cannot read the bundle's files: {error}")))
}

async fn blob(site: &Site, reference: BlobRef) -> Result<Blob, Setback> {
    site.link.blob(reference).await.map_err(|error| Setback::passing(Stage::Spec, error))
}

/// Renders and checks. The only thing that it changes on the cluster is to create a chart's `crds/`.
pub(crate) async fn revision(site: &Arc<Site>, request: &Request) -> Result<Rendered, Setback> {
    unredacted(site, request).await.map_err(|setback| match setback {
        Setback::Failed(failure) => {
            Setback::Failed(Failure { message: request.values.redact(failure.message), ..failure })
        }
        outage => outage,
    })
}

async fn unredacted(site: &Arc<Site>, request: &Request) -> Result<Rendered, Setback> {
    let Request { bundle, spec, fetched, values, .. } = request;
    let release =
        Release { name: spec.content.release_name.clone(), namespace: spec.content.namespace.clone() };
    let sequence = last_sequence(site, &release, request).await + 1;
    let claimant = Claimant { bundle: bundle.clone(), release };
    let writer = Writer::new(site.clone(), claimant, spec.policy.clone(), values.user.as_deref());
    let job = Job {
        bundle,
        content: &spec.content,
        files: &fetched.files,
        chart: fetched.chart.as_ref(),
        values: &values.merged,
        revision: sequence,
        upgrade: sequence > 1,
        target: Target::Cluster { kubeconfig: site.kubeconfig.as_deref(), user: values.user.as_deref() },
    };

    let mut manifests = match render(site, job).await {
        Ok(manifests) => manifests,
        Err(failure) => {
            let consulted = Some(crds::consulted(site, job).await?).filter(|crds| !crds.is_empty());
            crds::create(&writer, &consulted.ok_or(failure)?).await?;
            render(site, job).await?
        }
    };
    let absent = crds::absent(site, &manifests, job.upgrade).await?;
    if !absent.is_empty() {
        // As in Helm, templates see the kinds of `crds/`. They are created only for a sound revision.
        check::check(&writer, &place::place(&writer, &spec.content, manifests).await?, request).await?;
        crds::create(&writer, &absent).await?;
        manifests = render(site, job).await?;
    }
    let mut revision = place::place(&writer, &spec.content, manifests).await?;
    let inherited = check::check(&writer, &revision, request).await?;
    revision.manifests.crds.clear();
    revision.manifests.warnings.iter().for_each(|warning| tracing::warn!(%bundle, "{warning}"));
    let header = header(request, writer.claimant.release.clone(), &revision.manifests.objects);
    Ok(Rendered { header, revision, sequence, upgrade: job.upgrade, inherited })
}

async fn render(site: &Site, job: Job<'_>) -> Result<Manifests, Setback> {
    let _turn = site.renders.acquire().await;
    Ok(render::render(job).await?)
}

/// Helm's number of the release's last revision, or 0. A release that someone else began is carried on.
async fn last_sequence(site: &Site, release: &Release, request: &Request) -> u64 {
    let ours = request
        .before
        .as_ref()
        .filter(|(header, _)| header.release == *release)
        .map(|(_, sequence)| *sequence);
    let recorded =
        helm_record::latest_revision(site.cluster.client(), &release.name, &release.namespace).await;
    ours.max(recorded.unwrap_or_default()).unwrap_or(0)
}

fn header(request: &Request, release: Release, objects: &[Object]) -> Header {
    let kept =
        objects.iter().filter(|object| ownership::says_keep(object.annotation(ownership::RESOURCE_POLICY)));
    Header {
        number: request.number,
        order: request.order.clone(),
        policy: request.spec.policy.clone(),
        content: Digest::of_document(&request.spec.content),
        values: request.values.digest,
        chart: request.fetched.resolved.clone(),
        release,
        user: request.values.user.clone(),
        objects: objects.iter().map(Object::id).collect(),
        kept: kept.map(Object::id).collect(),
        inherited: BTreeSet::new(),
        was_ready: false,
    }
}
