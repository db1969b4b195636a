//! A chart's `crds/`. As in Helm, they are created if they are absent, and never changed or deleted.

use std::time::Duration;

use atoll_protocol::status::Stage;

use super::Setback;
use crate::cluster::Fault;
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object};
use crate::ownership::{HOUSEKEEPER, OWNER};
use crate::render::{self, Job, Target};
use crate::site::Site;

const ESTABLISH_TIME: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// The kind that a CustomResourceDefinition defines.
pub(super) struct Definition {
    group: String,
    kind: String,
    versions: Vec<String>,
    pub(super) namespaced: bool,
}

impl Definition {
    pub(super) fn of(object: &Object) -> Option<Self> {
        let spec = object.is_crd().then(|| &object.value()["spec"])?;
        let served = spec["versions"].as_array()?.iter().filter(|version| version["served"] == true);
        Some(Self {
            group: spec["group"].as_str()?.to_owned(),
            kind: spec["names"]["kind"].as_str()?.to_owned(),
            versions: served.filter_map(|version| version["name"].as_str().map(str::to_owned)).collect(),
            namespaced: spec["scope"] != "Cluster",
        })
    }

    pub(super) fn defines(&self, object: &Object) -> bool {
        self.group == object.group() && self.kind == object.kind()
    }

    fn api_versions(&self) -> impl Iterator<Item = String> {
        self.versions.iter().map(|version| format!("{}/{version}", self.group))
    }
}

/// The CRDs to create. Helm creates none on an upgrade; here one is, where the upgrade would fail without.
pub(super) async fn absent(
    site: &Site,
    manifests: &Manifests,
    upgrade: bool,
) -> Result<Vec<Object>, Setback> {
    let is_used = |crd: &Object| {
        Definition::of(crd).is_some_and(|it| manifests.objects.iter().any(|object| it.defines(object)))
    };
    only_absent(site, manifests.crds.iter().filter(|crd| !upgrade || is_used(crd)).cloned().collect()).await
}

/// A chart may refuse to render until its own CRDs exist. If it renders offline when it is told that they
/// do, that result shows which to create.
pub(super) async fn render_for_their_sake(site: &Site, job: Job<'_>) -> Result<Option<Manifests>, Setback> {
    let Some(chart) = job.chart.filter(|_| !job.upgrade).cloned() else { return Ok(None) };
    let declared = only_absent(site, crate::blocking(move || render::declared_crds(&chart)).await).await?;
    let mut api_versions = Vec::new();
    for definition in declared.iter().filter_map(Definition::of) {
        api_versions.extend(
            definition.api_versions().flat_map(|version| [format!("{version}/{}", definition.kind), version]),
        );
    }
    if api_versions.is_empty() {
        return Ok(None);
    }
    let Ok(version) = crate::call::bounded(site.cluster.client().apiserver_version()).await else {
        return Err(Setback::Outage);
    };
    let target = Target::Offline { kube_version: Some(&version.git_version), api_versions: &api_versions };
    let Ok(manifests) = super::render(site, Job { target, ..job }).await else { return Ok(None) };
    // With no CRD to create there would be no second render, and this one did not see the cluster.
    Ok((!absent(site, &manifests, false).await?.is_empty()).then_some(manifests))
}

/// Creates CRDs, and waits until their kinds are served.
pub(super) async fn create(writer: &Writer, crds: &[Object]) -> Result<(), Setback> {
    for crd in crds {
        let mut crd = crd.clone();
        crd.annotate(OWNER, "");
        match writer.acting.create(&crd, HOUSEKEEPER).await {
            Err(error) if error.fault != Fault::Conflict => {
                return Err(Setback::refused(Stage::Apply, format!("create {}", crd.id()), &error));
            }
            _ => {}
        }
    }
    for definition in crds.iter().filter_map(Definition::of) {
        let served = async {
            for api_version in definition.api_versions() {
                while !writer.site.cluster.serves(&api_version, &definition.kind).await {
                    tokio::time::sleep(POLL).await;
                }
            }
        };
        tokio::time::timeout(ESTABLISH_TIME, served).await.map_err(|_| {
            Setback::passing(Stage::Apply, format!("the CRD of {} is not established", definition.kind))
        })?;
    }
    Ok(())
}

async fn only_absent(site: &Site, mut crds: Vec<Object>) -> Result<Vec<Object>, Setback> {
    crds.iter_mut().filter(|crd| crd.is_crd()).for_each(|crd| crd.set_namespace(None));
    let ids: Vec<_> = crds.iter().map(Object::id).collect();
    let survey = site
        .cluster
        .survey(&ids)
        .await
        .map_err(|error| Setback::refused(Stage::Check, "list CRDs", &error))?;
    crds.retain(|crd| survey.get(&crd.id()).is_some_and(|seen| seen.found.is_none()));
    Ok(crds)
}
