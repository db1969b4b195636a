//! The steps from an order to a revision: spec, chart, values, render and check.
//!
//! Each runs apart from maintenance and may be dropped at any moment. None touches the bundle's objects,
//! so whichever fails, and for whatever cause, the stored revision stands.

mod check;
mod crds;
mod decrypt;
mod place;
mod secrets;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use atoll_protocol::status::{Failure, ResolvedChart, Stage};
use atoll_protocol::{Blob, BlobRef, BundleName, Deploy, Digest, Files, Spec, causes};

use serde::de::DeserializeOwned;

pub(crate) use self::check::Findings;
use self::decrypt::Opened;
pub(crate) use self::values::{Values, references};
use crate::cluster::{ApiError, Fault, Survey};
use crate::fetch::FetchedChart;
use crate::helm_record;
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object};
use crate::ownership::{self, Claimant, Release};
use crate::render::{self, Job, RenderError, Target};
use crate::revision::{Header, Revision};
use crate::site::Site;

/// Larger files than this are fetched from the hub again when they are needed.
const KEPT_FILES_BYTES: u64 = 16 << 20;

/// Why a step gave no result.
#[derive(Clone, Debug)]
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
    /// Objects that are known to be the bundle's.
    pub(crate) ours: Survey,
}

/// A revision that has passed its checks, and is not stored yet.
pub(crate) struct Rendered {
    pub(crate) header: Header,
    pub(crate) revision: Revision,
    pub(crate) sequence: u64,
    pub(crate) upgrade: bool,
    pub(crate) findings: Findings,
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
        None => blob(site, reference).await?,
    };
    if keep && let Err(error) = site.store.put_files(bundle, &files).await {
        tracing::warn!(%bundle, "cannot keep the bundle's files: {}", causes(&error));
    }
    unpack(files, "the bundle's files").await
}

async fn unpack<T: DeserializeOwned + Send + 'static>(blob: Blob, what: &str) -> Result<T, Setback> {
    let unpacked = crate::blocking(move || blob.unpack()).await;
    unpacked.map_err(|error| Setback::lasting(Stage::Spec, format!("cannot read {what}: {error}")))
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

/// Renders and checks. The only thing that it changes on the cluster is to create a chart's `crds/`.
pub(crate) async fn revision(site: &Arc<Site>, request: &Request) -> Result<Rendered, Setback> {
    let inputs = request.open(site).await?;
    unredacted(site, request, &inputs).await.map_err(|setback| request.redact(&inputs, setback))
}

/// What a revision with this number of Helm's would hold. It changes nothing.
pub(crate) async fn rehearsal(
    site: &Arc<Site>,
    request: &Request,
    sequence: u64,
) -> Result<Revision, Setback> {
    let inputs = request.open(site).await?;
    let manifests = render(site, request.job(site, &inputs, sequence), &inputs)
        .await
        .map_err(|setback| request.redact(&inputs, setback))?;
    Ok(as_revision(site, request, manifests).await?.1)
}

/// Makes a revision of manifests that were rendered elsewhere.
pub(crate) async fn as_revision(
    site: &Arc<Site>,
    request: &Request,
    manifests: Manifests,
) -> Result<(Header, Revision), Setback> {
    let writer = request.writer(site);
    let revision = place::place(&writer, &request.spec.content, manifests).await?;
    Ok((header(request, writer.claimant.release, &revision.manifests.objects), revision))
}

impl Request {
    fn redact(&self, inputs: &Opened, setback: Setback) -> Setback {
        match setback {
            Setback::Failed(failure) => Setback::Failed(Failure {
                message: self.values.secrets.redact(inputs.secrets.redact(failure.message)),
                ..failure
            }),
            outage => outage,
        }
    }

    fn writer(&self, site: &Arc<Site>) -> Writer {
        let Spec { content, policy, .. } = &*self.spec;
        let release = Release { name: content.release_name.clone(), namespace: content.namespace.clone() };
        Writer::new(
            site.clone(),
            Claimant { bundle: self.bundle.clone(), release },
            policy.clone(),
            self.values.user.as_deref(),
        )
    }

    async fn open(&self, site: &Site) -> Result<Opened, Setback> {
        decrypt::inputs(site, &self.spec.content, &self.fetched.files, self.fetched.chart.as_ref()).await
    }

    fn job<'a>(&'a self, site: &'a Site, inputs: &'a Opened, sequence: u64) -> Job<'a> {
        Job {
            bundle: &self.bundle,
            content: &inputs.content,
            files: &inputs.files,
            chart: inputs.chart.as_ref(),
            values: &self.values.merged,
            revision: sequence,
            upgrade: sequence > 1,
            target: Target::Cluster {
                kubeconfig: site.kubeconfig.as_deref(),
                user: self.values.user.as_deref(),
            },
        }
    }
}

async fn unredacted(site: &Arc<Site>, request: &Request, inputs: &Opened) -> Result<Rendered, Setback> {
    let (Request { bundle, spec, .. }, writer) = (request, request.writer(site));
    let sequence = last_sequence(site, &writer.claimant.release, request).await + 1;
    let job = request.job(site, inputs, sequence);

    let mut manifests = match render(site, job, inputs).await {
        Ok(manifests) => manifests,
        Err(failure) => {
            let consulted = Some(crds::consulted(site, job).await?).filter(|crds| !crds.is_empty());
            crds::create(&writer, &consulted.ok_or(failure)?).await?;
            render(site, job, inputs).await?
        }
    };
    let absent = crds::absent(site, &manifests, job.upgrade).await?;
    if !absent.is_empty() {
        // As in Helm, templates see the kinds of `crds/`. They are created only for a sound revision.
        check::check(&writer, &place::place(&writer, &spec.content, manifests).await?, request).await?;
        crds::create(&writer, &absent).await?;
        manifests = render(site, job, inputs).await?;
    }
    let mut revision = place::place(&writer, &spec.content, manifests).await?;
    let findings = check::check(&writer, &revision, request).await?;
    revision.manifests.crds.clear();
    revision.manifests.warnings.iter().for_each(|warning| tracing::warn!(%bundle, "{warning}"));
    let header = header(request, writer.claimant.release.clone(), &revision.manifests.objects);
    Ok(Rendered { header, revision, sequence, upgrade: job.upgrade, findings })
}

async fn render(site: &Site, job: Job<'_>, inputs: &Opened) -> Result<Manifests, Setback> {
    let _turn = site.renders.acquire().await;
    render::render(job).await.map_err(|error| {
        let missed = inputs.shut.iter().find(|(path, _)| error.to_string().contains(path.as_str()));
        missed.map_or_else(|| error.into(), |(_, setback)| setback.clone())
    })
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
