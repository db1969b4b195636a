//! Taking over the releases that Helm or Fleet has installed, before an agent first runs.
//!
//! A release's own manifest, with any edits by hand, becomes the bundle's first revision.
//! If Atoll would render the same, that
//! revision stands for the order and the agent has nothing to do. If not, the agent upgrades from it.

mod as_found;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::status::Stage;
use atoll_protocol::{Blob, BundleName, Digest, Entry, Files, Spec};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use crate::agent::{Cause, Error, client};
use crate::call::bounded;
use crate::deployment::Record;
use crate::fetch::Fetcher;
use crate::helm_record::{self, Installed};
use crate::lease::Lease;
use crate::maintain::Writer;
use crate::manifest::{Object, ObjectId};
use crate::ownership::Release;
use crate::preview::Preview;
use crate::resolve::{self, Fetched, Request, Setback, Values};
use crate::revision::{Header, Revision};
use crate::site::Site;

/// Longer than the Lease of an agent that has died.
const LEASE_PATIENCE: Duration = Duration::from_secs(25);

/// A cluster, and the releases on it that Atoll has not written.
pub struct Adopter {
    site: Arc<Site>,
    releases: Vec<Installed>,
}

/// A release beside what its bundle would apply.
#[non_exhaustive]
pub struct Candidate {
    /// The objects of the release.
    pub installed: Preview,
    /// The bundle's.
    pub wanted: Preview,
    bundle: BundleName,
    record: Record,
    header: Header,
    revision: Revision,
}

impl Adopter {
    /// Reads the cluster. `namespace` is the one that the agent will have.
    pub async fn new(kubeconfig: Option<&Path>, namespace: &str) -> Result<Self, Error> {
        let client = client(kubeconfig).await?;
        let releases = helm_record::installed(&client).await.map_err(Cause::Adoption)?;
        let (_, registries) = tokio::sync::watch::channel(Default::default());
        let site = Site::new(client, namespace, kubeconfig, Fetcher::standalone(), registries);
        Ok(Self { site: Arc::new(site), releases })
    }

    /// The namespace and name of each release.
    pub fn releases(&self) -> impl Iterator<Item = (&str, &str)> {
        self.releases.iter().map(|it| (&*it.release.namespace, &*it.release.name))
    }

    /// The namespace of a Fleet agent that runs, or is about to.
    pub async fn fleet_agent(&self) -> Result<Option<String>, Error> {
        let (client, named) =
            (self.site.cluster.client(), ListParams::default().fields("metadata.name=fleet-agent"));
        let running = ListParams::default()
            .labels("app=fleet-agent")
            .fields("status.phase!=Succeeded,status.phase!=Failed");
        let deployments =
            bounded(Api::<Deployment>::all(client.clone()).list(&named)).await.map_err(Cause::Cluster)?;
        let sets =
            bounded(Api::<StatefulSet>::all(client.clone()).list(&named)).await.map_err(Cause::Cluster)?;
        let pods = bounded(Api::<Pod>::all(client.clone()).list(&running)).await.map_err(Cause::Cluster)?;
        let deployments = deployments
            .iter()
            .filter(|it| it.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0)))
            .map(ResourceExt::namespace);
        let sets = sets
            .iter()
            .filter(|it| it.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0)))
            .map(ResourceExt::namespace);
        Ok(deployments.chain(sets).chain(pods.iter().map(ResourceExt::namespace)).flatten().next())
    }

    /// Compares a bundle with the release of its name, if there is one. It changes nothing.
    pub async fn compare(
        &self,
        bundle: &BundleName,
        entry: &Entry,
        spec: Spec,
        files: Files,
    ) -> Result<Option<Candidate>, Error> {
        let release =
            Release { name: spec.content.release_name.clone(), namespace: spec.content.namespace.clone() };
        let (Some(installed), Some(order)) =
            (self.releases.iter().find(|it| it.release == release), entry.order.deploy())
        else {
            return Ok(None);
        };
        if self.site.store.record(bundle).await?.is_some_and(|record| !record.is_untouched()) {
            return Err(Cause::Unadoptable(
                "an agent has worked on this bundle already; set `helm.takeOwnership` instead".to_owned(),
            )
            .into());
        }
        let compared = async {
            let fetched =
                Arc::new(Fetched::from_source(&self.site, &spec, files, order.chart_version.clone()).await?);
            let values = Arc::new(Values::gather(&self.site, &spec.content).await?);
            let request = Request {
                ours: Default::default(),
                bundle: bundle.clone(),
                order: order.clone(),
                spec: Arc::new(spec),
                fetched,
                values,
                number: 1,
                before: None,
            };
            self.candidate(&request, entry, installed).await
        };
        Ok(Some(compared.await.map_err(Cause::from)?))
    }

    async fn candidate(
        &self,
        request: &Request,
        entry: &Entry,
        installed: &Installed,
    ) -> Result<Candidate, Setback> {
        let mut manifests = installed.manifests.clone().map_err(|why| Setback::lasting(Stage::Check, why))?;
        manifests.all_mut().for_each(as_found::unmark_fleet);
        let (mut header, mut revision) = resolve::as_revision(&self.site, request, manifests).await?;
        let writer = Writer::of(&self.site, &request.bundle, Some(&header));
        let (mut finished, mut found) = (BTreeSet::new(), Vec::new());
        for mut object in std::mem::take(&mut revision.manifests.objects) {
            let exists = match_live(&writer, &mut object).await?;
            let has_run = !exists && matches!(object.kind(), "Job" | "Pod");
            finished.extend(has_run.then(|| object.id()));
            found.extend((exists || has_run).then_some(object));
        }
        header.objects = found.iter().map(Object::id).collect();
        revision.manifests.objects = found;

        // A chart may use the revision's number, so it is first rendered as it was then.
        let mut wanted = resolve::rehearsal(&self.site, request, installed.sequence).await?;
        if by_id(&wanted) != by_id(&revision) {
            wanted = resolve::rehearsal(&self.site, request, installed.sequence + 1).await?;
            (header.order.release, header.order.spec) = (0, Blob::pack(&()).reference());
            (header.content, header.chart) = (Digest::of(""), None);
        }

        let record = Record::adopted(entry.clone(), header.clone(), installed.sequence, finished);
        let [installed, wanted] = [revision.manifests.clone(), wanted.manifests].map(Preview::from);
        Ok(Candidate { installed, wanted, bundle: request.bundle.clone(), record, header, revision })
    }

    /// Takes the objects over in place, and stores the revisions. If it is cut short it can be repeated.
    pub async fn adopt(&self, candidates: &[Candidate]) -> Result<(), Error> {
        if let Some(namespace) = self.fleet_agent().await? {
            return Err(Cause::FleetAgent(namespace).into());
        }
        let lease = Lease::acquire(self.site.cluster.client().clone(), &self.site.namespace);
        let lease = tokio::time::timeout(LEASE_PATIENCE, lease).await.map_err(|_| Cause::AgentRuns)?;
        let all = async {
            for candidate in candidates {
                self.take(candidate).await?;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            outcome = all => outcome,
            () = lease.lost() => Err(Cause::AgentRuns),
        };
        lease.release().await;
        Ok(outcome?)
    }

    async fn take(
        &self,
        Candidate { bundle, record, header, revision, .. }: &Candidate,
    ) -> Result<(), Cause> {
        let writer = Writer::of(&self.site, bundle, Some(header));
        for object in &revision.manifests.objects {
            let taken = writer.adopt(object).await;
            taken.map_err(|error| {
                Setback::refused(Stage::Apply, format!("take over {}", object.id()), &error)
            })?;
        }
        self.site.store.put_revision(bundle, header.number, revision).await?;
        self.site.store.put_record(bundle, record).await?;
        helm_record::inherit(self.site.cluster.client(), bundle, &header.release)
            .await
            .map_err(Cause::Adoption)
    }
}

/// Makes a manifest agree with its live object, and returns whether there is one.
async fn match_live(writer: &Writer, object: &mut Object) -> Result<bool, Setback> {
    let id = object.id();
    let refused = |error| Setback::refused(Stage::Check, format!("check {id}"), &error);
    let Some(live) = writer.site.cluster.live(object).await.map_err(refused)? else { return Ok(false) };
    let applied = writer.dry_run(object, Some(&live)).await.map_err(refused)?;
    if as_found::differs(&live, &applied) {
        as_found::follow_edits(object, &live, &applied);
        if as_found::differs(&live, &writer.dry_run(object, Some(&live)).await.map_err(refused)?) {
            return Err(Setback::lasting(
                Stage::Check,
                format!("{id} was edited so that adopting it would change it; upgrade the release first"),
            ));
        }
    }
    Ok(true)
}

fn by_id(revision: &Revision) -> BTreeMap<ObjectId, &Object> {
    revision.manifests.objects.iter().map(|object| (object.id(), object)).collect()
}
