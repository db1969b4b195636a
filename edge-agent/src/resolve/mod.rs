//! The steps from an order to a revision: spec, chart, values, render and check.
//!
//! Each runs apart from maintenance and may be dropped at any moment. None touches the bundle's objects,
//! so whichever fails, and for whatever cause, the stored revision stands.

mod account;
mod check;
mod crds;
mod decrypt;
mod gather;
mod place;
mod secrets;
mod setback;
pub(crate) mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use atoll_protocol::status::Failure;
use atoll_protocol::{BundleName, Deploy, Digest, Spec};

pub(crate) use self::check::Findings;
use self::decrypt::Opened;
pub(crate) use self::gather::{Fetched, fetch, spec};
pub(crate) use self::setback::Setback;
pub(crate) use self::values::{Values, references};
use crate::cluster::Survey;
use crate::helm_record;
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object};
use crate::ownership::{self, Claimant, Release};
use crate::render::{self, Job, Target};
use crate::revision::{Header, Revision};
use crate::site::Site;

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
