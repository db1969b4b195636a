//! The planner, driven as the engine drives it, with reports made up here.

mod increments;
mod safeguards;
mod simulation;

use std::time::Duration;

use atoll_protocol::api::{self, GetStatus};
use atoll_protocol::status::{BundleStatus, Failure, Phase, Running, Stage, Wanted};
use atoll_protocol::{Cluster, ClusterName, Entry, Labels, Report, SigningKey, Status};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::records::{BundleKey, Scoped};
use super::{Fleet, Reported, Settings, Tables};
use crate::view;

const SETTINGS: Settings =
    Settings { heartbeat: Duration::from_secs(60), removal_limit: 10, correct_drift: true };

fn bundle(name: &str) -> BundleKey {
    Scoped::new(&Default::default(), &name.parse().unwrap())
}

impl Fleet {
    /// Clusters `c000` and so on, each with the label `ring` that `ring` gives its number.
    fn with_clusters(count: usize, ring: impl Fn(usize) -> &'static str) -> Self {
        let mut fleet = Self::new(SETTINGS, Tables::default(), Timestamp::constant(1_900_000_000, 0));
        for number in 0..count {
            let (name, labels) = (
                format!("c{number:03}").parse().unwrap(),
                Labels::from([("ring".into(), ring(number).into())]),
            );
            fleet
                .add_cluster(api::AddCluster {
                    air_gapped: false,
                    name,
                    workspace: None,
                    labels,
                    key: SigningKey::generate().public().clone(),
                })
                .unwrap();
        }
        fleet.settle();
        fleet
    }

    fn turn<T>(&mut self, seconds: u64, change: impl FnOnce(&mut Self) -> T) -> T {
        self.begin_turn(self.now.checked_add(Duration::from_secs(seconds)).unwrap());
        let outcome = change(self);
        self.settle();
        outcome
    }

    fn release_chart(&mut self, name: &str, version: u64, strategy: &Value) {
        let helm = json!({"chart": "https://charts.example.com/web.tgz", "values": {"version": version}});
        let spec = json!({"helm": helm, "targets": [{"clusterSelector": {}}], "rolloutStrategy": strategy});
        let op = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": name}, "spec": spec});
        self.turn(1, |fleet| {
            fleet.apply_resources(api::ApplyResources { workspace: None, resources: vec![op] })
        })
        .unwrap();
    }

    /// A hub that starts from what this one has stored.
    fn restarted(&self) -> Self {
        let tables = atoll_protocol::decode(&atoll_protocol::encode(&self.tables)).unwrap();
        let mut fleet = Self::new(self.settings, tables, self.now);
        for (cluster, Reported { counter, generation, bundles, .. }) in &self.reports {
            let bundles =
                bundles.iter().map(|(bundle, status)| (bundle.clone(), (**status).clone())).collect();
            let status = Status { generation: *generation, bundles };
            fleet.take_report(Report {
                cluster: cluster.clone(),
                counter: *counter,
                status,
                heals: Default::default(),
            });
        }
        fleet.settle();
        fleet
    }

    /// Plans and counts everything afresh, which must find nothing that the turns so far have missed.
    fn assert_nothing_was_missed(&mut self) {
        let (stored, census) = (self.stored(), std::mem::take(&mut self.census));
        self.placements.clear();
        self.replan_all();
        self.turn.recount.extend(census.keys().cloned());
        self.settle();
        assert!(self.stored() == stored, "a pass over all clusters changed the plan");
        assert_eq!(self.census, census);
    }

    /// All that is stored, but for rows that a plan would write again unchanged.
    fn stored(&self) -> Value {
        json!([
            self.tables.rollouts.values().collect::<Vec<_>>(),
            self.tables.clusters.values().collect::<Vec<_>>()
        ])
    }
}

/// What an agent says of an entry. `stage` is where it failed.
fn bundle_status(entry: &Entry, phase: Phase, stage: Option<Stage>) -> BundleStatus {
    let deploy = entry.order.deploy().unwrap();
    BundleStatus {
        workspace: entry.workspace.clone(),
        since: entry.since,
        phase,
        orphaned: false,
        wanted: Some(Wanted { release: deploy.release, spec: deploy.spec.digest }),
        running: Some(Running { release: deploy.release, revision: deploy.release, spec: None, chart: None }),
        waiting: None,
        error: stage.map(|stage| Failure {
            stage,
            retrying: false,
            message: format!("it broke at {stage:?}"),
        }),
        problems: Vec::new(),
        more_problems: 0,
        gated: false,
    }
}

fn report(
    fleet: &Fleet,
    cluster: &ClusterName,
    counter: u64,
    of: impl Fn(usize, &Entry) -> BundleStatus,
) -> Report {
    let record = &fleet.tables.clusters[cluster];
    let bundles =
        record.slots.iter().enumerate().map(|(at, (name, slot))| (name.clone(), of(at, &slot.entry)));
    Report {
        cluster: cluster.clone(),
        counter,
        status: Status::new(record.generation, bundles.collect()),
        heals: Default::default(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_status_does_not_depend_on_the_order_in_which_reports_arrive(order in Just((0..12).collect::<Vec<usize>>()).prop_shuffle()) {
        let status_after = |order: &[usize]| {
            let mut fleet = Fleet::with_clusters(4, |_| "a");
            ["api", "db", "web"].into_iter().for_each(|name| fleet.release_chart(name, 1, &Value::Null));
            let fates = [
                (Phase::Applied, None),
                (Phase::Failed, Some(Stage::Render)),
                (Phase::Fallback, Some(Stage::Fetch)),
                (Phase::Failed, Some(Stage::Apply)),
            ];
            let clusters: Vec<_> = fleet.tables.clusters.keys().cloned().collect();
            for &at in order {
                let report = report(&fleet, &clusters[at % 4], at as u64, |bundle, entry| {
                    let (phase, stage) = fates[(at + at / 4 + bundle) % 4];
                    bundle_status(entry, phase, stage)
                });
                fleet.turn(1, |fleet| fleet.take_report(report));
            }
            view::status::status(&fleet, &GetStatus::default())
        };
        let status = status_after(&order);
        prop_assert_eq!(&status, &status_after(&(0..12).collect::<Vec<_>>()));
        prop_assert_eq!(status.bundles[0].cluster.as_ref().map(ClusterName::as_str), Some("c001"));
    }
}

#[test]
fn a_large_status_comes_in_pages_that_join_into_the_whole() {
    let mut fleet = Fleet::with_clusters(500, |_| "a");
    (0..12).for_each(|number| fleet.release_chart(&format!("b{number}"), 1, &Value::Null));
    let (mut request, mut pages) = (GetStatus::default(), Vec::new());
    while pages.is_empty() || request.after.is_some() {
        let page = view::status::status(&fleet, &request);
        assert!(serde_json::to_vec(&page).unwrap().len() < 512 * 1024);
        request.after.clone_from(&page.next);
        pages.push(page);
    }
    assert!(pages.len() > 1);
    let whole = api::FleetStatus::join(pages);
    assert!(whole.deployments.is_sorted_by(|a, b| (&a.bundle, &a.cluster) < (&b.bundle, &b.cluster)));
    assert_eq!((whole.bundles.len(), whole.deployments.len()), (12, 6000));
}

#[test]
fn silence_counts_only_while_the_hub_listens() {
    let mut fleet = Fleet::with_clusters(1, |_| "a");
    let name: ClusterName = "c000".parse().unwrap();
    let first = report(&fleet, &name, 1, |_, _| unreachable!());
    fleet.turn(1, |fleet| fleet.take_report(first));
    let state = |fleet: &Fleet| view::lists::clusters(fleet, &Default::default()).items[0].state.to_string();
    fleet.turn(3600, Fleet::start_listening);
    fleet.turn(180, Fleet::tick);
    assert_eq!(state(&fleet), "Ready");
    fleet.turn(1, Fleet::tick);
    assert_eq!([state(&fleet), state(&fleet.restarted())], ["Offline"; 2]);
}

#[test]
fn an_event_that_was_stored_and_not_sent_is_found_again_with_its_id() {
    let mut fleet = Fleet::with_clusters(1, |_| "a");
    fleet.release_chart("web", 1, &Value::Null);
    let name: ClusterName = "c000".parse().unwrap();
    let ready = report(&fleet, &name, 1, |_, entry| bundle_status(entry, Phase::Applied, None));
    fleet.turn(1, |fleet| fleet.take_report(ready));
    let pending = |fleet: &Fleet| fleet.tables.clusters[&name].outbox.pending.clone();
    assert_eq!(
        pending(&fleet).iter().map(|event| event.kind.name()).collect::<Vec<_>>(),
        ["cluster.joined", "deployment.ready"]
    );
    assert_eq!(pending(&fleet.restarted()), pending(&fleet));
}

#[test]
fn blobs_outlive_their_last_use_by_a_grace_period() {
    let mut fleet = Fleet::with_clusters(1, |_| "a");
    (1..=3).for_each(|version| fleet.release_chart("web", version, &Value::Null));
    fleet.turn(600, Fleet::collect_blobs);
    assert_eq!(fleet.blobs.whole.len(), 3);
    fleet.turn(3600, Fleet::collect_blobs);
    let cluster: &Cluster = &fleet.tables.clusters.values().next().unwrap().cluster;
    let assigned = fleet.placed(&bundle("web"), &cluster.name).and_then(|placed| placed.spec()).unwrap();
    assert_eq!(fleet.blobs.whole.keys().collect::<Vec<_>>(), [&assigned.digest]);
}

#[test]
fn a_cluster_is_given_no_more_bundles_than_the_limit() {
    let mut fleet = Fleet::with_clusters(1, |_| "a");
    let spec = json!({"helm": {"chart": "https://charts.example.com/web.tgz"}, "targets": [{"clusterSelector": {}}]});
    let op = |number| json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": format!("b{number:04}")}, "spec": spec});
    let request = api::ApplyResources { workspace: None, resources: (0..=1000).map(op).collect() };
    fleet.turn(1, |fleet| fleet.apply_resources(request)).unwrap();
    let last = fleet.placed(&bundle("b1000"), &"c000".parse().unwrap()).unwrap();
    assert_eq!(last.outcome, super::Outcome::Error("the cluster is at the limit of 1000 bundles".to_owned()));
}
