//! Planning only what a change touches gives what planning everything would.

use atoll_protocol::Generation;
use atoll_protocol::api::RolloutPhase;
use fastrand::Rng;

use super::*;

const RINGS: [&str; 2] = ["a", "b"];

/// One thing happens to one cluster.
fn step(fleet: &mut Fleet, rng: &mut Rng) {
    let name = rng.choice(fleet.tables.clusters.keys()).unwrap().clone();
    let (choice, seconds) = (rng.u8(..20), rng.u64(1..12));
    fleet.turn(seconds, |fleet| match choice {
        0 => {
            let set = Labels::from([("ring".into(), RINGS[rng.usize(..2)].into())]);
            fleet.label_cluster(api::LabelCluster { name, set, remove: Vec::new(), dry_run: false }).unwrap();
        }
        1 => _ = fleet.pause_cluster(&name, rng.u8(..4) == 0).unwrap(),
        2 => {
            let key = SigningKey::generate().public().clone();
            fleet.remove_cluster(&name).unwrap();
            fleet
                .add_cluster(api::AddCluster {
                    air_gapped: false,
                    name,
                    workspace: None,
                    labels: Labels::new(),
                    key,
                })
                .unwrap();
        }
        3..6 => fleet.tick(),
        _ => {
            let (phase, stage) = match rng.u8(..12) {
                0 => (Phase::Failed, Some(Stage::Apply)),
                1 => (Phase::Fallback, Some(Stage::Fetch)),
                2 => (Phase::Progressing, None),
                _ => (Phase::Applied, None),
            };
            let counter = fleet.now.as_second() as u64;
            fleet.take_beat(&name, Generation::default(), None);
            fleet.take_report(report(fleet, &name, counter, |_, entry| bundle_status(entry, phase, stage)));
        }
    });
}

#[test]
fn no_turn_misses_what_a_pass_over_all_clusters_would_do() {
    let canary =
        json!([{"name": "a", "clusterSelector": {"matchLabels": {"ring": "a"}}, "maxUnavailable": 1}]);
    let strategies =
        [json!({}), json!({"maxUnavailable": 1}), json!({"partitions": canary}), json!({"maxFailures": 1})];
    for (seed, strategy) in (0..).zip(strategies.iter().cycle().take(8)) {
        let (mut fleet, mut rng) =
            (Fleet::with_clusters(8, |number| RINGS[number % 2]), Rng::with_seed(seed));
        let mut completed = 0;
        for version in 1..=4 {
            fleet.release_chart("web", version, strategy);
            for _ in 0..80 {
                step(&mut fleet, &mut rng);
                fleet.assert_nothing_was_missed();
            }
            completed +=
                usize::from(fleet.tables.rollouts[&bundle("web")].phase() == RolloutPhase::Completed);
        }
        assert!(completed > 0, "no rollout of {strategy} completed");
    }
}

#[test]
fn a_relabel_and_a_report_read_no_other_cluster() {
    let mut fleet = Fleet::with_clusters(3, |_| "a");
    fleet.release_chart("web", 1, &json!({}));
    let [first, other, _last] = ["c000", "c001", "c002"].map(|name| name.parse::<ClusterName>().unwrap());
    let ready = |_, entry: &Entry| bundle_status(entry, Phase::Applied, None);
    for name in fleet.tables.clusters.keys().cloned().collect::<Vec<_>>() {
        fleet.turn(1, |fleet| {
            fleet.take_report(report(fleet, &name, 1, |_, it| bundle_status(it, Phase::Progressing, None)))
        });
    }
    // A pass that came by would give it its order back.
    fleet.tables.clusters.edit(&other).unwrap().slots.clear();

    let set = Labels::from([("ring".into(), "b".into())]);
    let relabel = api::LabelCluster { name: first.clone(), set, remove: Vec::new(), dry_run: false };
    fleet.turn(1, |fleet| fleet.label_cluster(relabel)).unwrap();
    fleet.turn(1, |fleet| fleet.take_report(report(fleet, &first, 2, ready)));
    assert!(fleet.tables.clusters[&other].slots.is_empty());
}

#[test]
fn pages_of_the_status_and_its_summary_agree() {
    let mut fleet = Fleet::with_clusters(1, |_| "a");
    for number in 0..1500 {
        let cluster =
            Cluster::new(format!("{number:0>200}").parse().unwrap(), Default::default(), Labels::new());
        fleet
            .tables
            .clusters
            .insert(cluster.name.clone(), crate::fleet::records::ClusterRecord::new(cluster));
    }
    ["api", "web"].into_iter().for_each(|name| fleet.release_chart(name, 1, &json!({})));
    let (mut request, mut pages) = (GetStatus::default(), Vec::new());
    while pages.is_empty() || request.after.is_some() {
        let page = view::status::status(&fleet, &request);
        request.after.clone_from(&page.next);
        pages.push(page);
    }
    assert!(pages.len() > 2);
    let (whole, summary) = (api::FleetStatus::join(pages), view::status::summary(&fleet, &request));
    assert!(whole.deployments.is_sorted_by(|a, b| (&a.bundle, &a.cluster) < (&b.bundle, &b.cluster)));
    assert_eq!((whole.deployments.len(), &whole.bundles), (3002, &summary.bundles));
    let groups: Vec<_> = summary.groups.iter().map(|it| (it.count, it.clusters.len(), &it.example)).collect();
    assert_eq!(groups, [(1501, 10, &whole.deployments[0]), (1501, 10, &whole.deployments[1501])]);
}
