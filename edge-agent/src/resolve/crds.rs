//! A chart's `crds/`. As in Helm, they are created if they are absent, and never changed or deleted.

use std::time::Duration;

use atoll_protocol::status::Stage;

use super::Setback;
use crate::cluster::Fault;
use crate::maintain::Writer;
use crate::manifest::{Manifests, Object};
use crate::ownership::{HOUSEKEEPER, OWNER};
use crate::render::{self, Job};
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

/// The absent CRDs that the chart's own templates ask the cluster about. Such a chart may refuse to render
/// until they exist.
pub(super) async fn consulted(site: &Site, job: Job<'_>) -> Result<Vec<Object>, Setback> {
    let Some(chart) = job.chart.filter(|_| !job.upgrade).cloned() else { return Ok(Vec::new()) };
    let consulted = crate::computing(move || {
        let templates = chart.iter().filter(|(path, _)| path.contains("templates/"));
        let texts = templates.map(|(_, bytes)| String::from_utf8_lossy(bytes));
        let asking: Vec<_> =
            texts.filter(|text| text.contains("APIVersions") || text.contains("lookup")).collect();
        let mut crds = render::declared_crds(&chart);
        crds.retain(|crd| {
            Definition::of(crd).is_some_and(|it| asking.iter().any(|text| text.contains(&it.group)))
        });
        crds
    });
    only_absent(site, consulted.await).await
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
