//! What one release means for one cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use atoll_bundle::{Placement, Release};
use atoll_protocol::api::Change;
use atoll_protocol::spec::{Chart, RemoteChart};
use atoll_protocol::{Blob, BlobRef, Cluster, ClusterName, causes, limits};

use super::Fleet;
use super::records::BundleKey;

/// What one bundle means for each cluster. A missing placement is worked out when the bundle is planned.
#[derive(Default)]
pub(super) struct Placements {
    pub(super) by_cluster: BTreeMap<ClusterName, Arc<Placed>>,
    /// By release and [`Release::treatment`], so that clusters which get the same spec cost one.
    pub(super) by_treatment: BTreeMap<(u64, Option<Vec<usize>>), Arc<Placed>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Placed {
    /// The release that is current for the cluster: the latest, or the one that it was sent back to.
    pub(crate) release: u64,
    pub(crate) outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    NotSelected,
    Skipped,
    /// No spec can be built, for this cause.
    Error(String),
    Deploy {
        spec: BlobRef,
        /// Its chart, if that is named by a version or a range which clusters must agree on.
        range: Option<Box<RemoteChart>>,
    },
}

impl Placed {
    pub(crate) fn spec(&self) -> Option<BlobRef> {
        match self.outcome {
            Outcome::Deploy { spec, .. } => Some(spec),
            _ => None,
        }
    }

    /// Whether the cluster is meant to run the bundle.
    pub(crate) fn is_wanted(&self) -> bool {
        matches!(self.outcome, Outcome::Deploy { .. } | Outcome::Error(_))
    }
}

impl Fleet {
    pub(crate) fn placed(&self, bundle: &BundleKey, cluster: &ClusterName) -> Option<&Placed> {
        self.placements.get(bundle)?.by_cluster.get(cluster).map(Arc::as_ref)
    }

    /// The clusters that are meant to run a bundle.
    pub(super) fn wanted_on(&self, bundle: &BundleKey) -> impl Iterator<Item = &ClusterName> {
        let placements = self.placements.get(bundle).into_iter().flat_map(|it| &it.by_cluster);
        placements.filter(|(_, placed)| placed.is_wanted()).map(|(cluster, _)| cluster)
    }

    /// The number of the release that is current for a cluster, unless the bundle is gone.
    pub(crate) fn current_release(&self, bundle: &BundleKey, cluster: &Cluster) -> Option<u64> {
        let lineage = self.lineage(bundle).filter(|lineage| lineage.retired.is_none())?;
        let undone = self.tables.rollouts.get(bundle).and_then(|rollout| rollout.rollback_for(cluster));
        Some(undone.filter(|to| lineage.releases.contains_key(to)).unwrap_or(lineage.latest().0))
    }

    /// Works out those of these clusters' placements that are missing or are of another release.
    pub(super) fn place_bundle(&mut self, bundle: &BundleKey, clusters: &[ClusterName]) {
        let mut placements = self.placements.remove(bundle).unwrap_or_default();
        let mut templated = BTreeMap::new();
        for name in clusters {
            let record = self.tables.clusters.get(name);
            let record = record.filter(|it| it.cluster.workspace == bundle.workspace && !it.leaving);
            let Some((record, number)) =
                record.and_then(|it| Some((it, self.current_release(bundle, &it.cluster)?)))
            else {
                placements.by_cluster.remove(name);
                continue;
            };
            if placements.by_cluster.get(name).is_some_and(|placed| placed.release == number) {
                continue;
            }
            let Some(release) = self.lineage(bundle).map(|lineage| &lineage.releases[&number].release) else {
                continue;
            };
            let is_particular = *templated.entry(number).or_insert_with(|| release.is_templated())
                || record.slots.len() >= limits::BUNDLES_PER_CLUSTER;
            let treatment =
                (!is_particular).then(|| (number, release.treatment(&record.cluster, &self.groups)));
            let placed = match treatment.as_ref().and_then(|treatment| placements.by_treatment.get(treatment))
            {
                Some(placed) => placed.clone(),
                None => {
                    let (release, cluster) = (release.clone(), record.cluster.clone());
                    let placed =
                        Arc::new(Placed { release: number, outcome: self.place(&release, &cluster) });
                    placements.by_treatment.extend(treatment.map(|treatment| (treatment, placed.clone())));
                    placed
                }
            };
            placements.by_cluster.insert(name.clone(), placed);
        }
        self.placements.insert(bundle.clone(), placements);
    }

    pub(super) fn place_numbered(
        &mut self,
        bundle: &BundleKey,
        number: u64,
        cluster: &Cluster,
    ) -> Option<Placed> {
        let release = self.lineage(bundle)?.releases.get(&number)?.release.clone();
        Some(Placed { release: number, outcome: self.place(&release, cluster) })
    }

    /// Builds the spec, and keeps it as a blob.
    pub(super) fn place(&mut self, release: &Release, cluster: &Cluster) -> Outcome {
        let mut spec = match release.spec_for(cluster, &self.groups, &self.data) {
            Ok(Placement::Deploy(spec)) => spec,
            Ok(Placement::NotSelected) => return Outcome::NotSelected,
            Ok(Placement::Skipped) => return Outcome::Skipped,
            Err(error) => return Outcome::Error(causes(&error)),
        };
        let slots = self.tables.clusters.get(&cluster.name).map(|record| &record.slots);
        if slots.is_some_and(|slots| {
            slots.len() >= limits::BUNDLES_PER_CLUSTER && !slots.contains_key(&release.name)
        }) {
            return Outcome::Error(format!(
                "the cluster is at the limit of {} bundles",
                limits::BUNDLES_PER_CLUSTER
            ));
        }
        if !self.settings.correct_drift {
            spec.policy.correct_drift.get_or_insert(false);
        }
        let range = match &spec.content.chart {
            // A chart that each cluster polls for moves on by itself, and cannot be pinned.
            _ if spec.policy.poll_seconds > 0 => None,
            Some(Chart::Remote(chart @ (RemoteChart::Repository { .. } | RemoteChart::Oci { .. }))) => {
                Some(chart.clone().into())
            }
            _ => None,
        };
        Outcome::Deploy { spec: self.blobs.add(Blob::pack(&spec), self.now), range }
    }

    /// How a deployment would change, if it would. With no release, the bundle is gone.
    pub(super) fn preview(
        &mut self,
        bundle: &BundleKey,
        release: Option<&Release>,
        cluster: &Cluster,
    ) -> Option<Change> {
        let before = self.tables.clusters.get(&cluster.name)?.deploy(bundle).map(|deploy| deploy.spec);
        let (after, error) = match release.map(|release| self.place(release, cluster)) {
            Some(Outcome::Deploy { spec, .. }) => (Some(spec), None),
            Some(Outcome::Error(why)) => (None, Some(why)),
            _ => (None, None),
        };
        let change =
            Change { bundle: bundle.name.clone(), cluster: cluster.name.clone(), before, after, error };
        (before != after || change.error.is_some()).then_some(change)
    }
}
