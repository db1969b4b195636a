//! Cases in which a rollout could do more harm than the release that it guards against.

use atoll_protocol::api::RolloutPhase;
use atoll_protocol::status::{Problem, Reason, ResolvedChart};

use super::*;

impl Fleet {
    /// Has every cluster that holds an order for `web` report on it.
    fn all_say(&mut self, seconds: u64, say: impl Fn(&str, &Entry) -> BundleStatus) {
        self.turn(seconds, |fleet| {
            for name in fleet.tables.clusters.keys().cloned().collect::<Vec<_>>() {
                let counter = fleet.reports.get(&name).map_or(1, |last| last.counter + 1);
                let report = report(fleet, &name, counter, |_, entry| say(name.as_str(), entry));
                fleet.hear(&name, report.status.generation);
                fleet.take_report(report);
            }
            fleet.tick();
        });
    }

    /// Lets clusters apply what they are given, and fail at releases from `first_bad` on.
    fn play(&mut self, first_bad: u64) {
        for _ in 0..6 {
            self.all_say(
                1,
                |_, entry| if release_of(entry) < first_bad { applied(entry) } else { broken(entry) },
            );
        }
    }

    fn releases(&self) -> Vec<Option<u64>> {
        self.tables
            .clusters
            .values()
            .map(|record| record.deploy(&bundle("web")).map(|deploy| deploy.release))
            .collect()
    }

    fn web(&self) -> api::Rollout {
        view::lists::rollout(self, &bundle("web")).unwrap()
    }
}

fn release_of(entry: &Entry) -> u64 {
    entry.order.deploy().unwrap().release
}

fn applied(entry: &Entry) -> BundleStatus {
    bundle_status(entry, Phase::Applied, None)
}

fn broken(entry: &Entry) -> BundleStatus {
    bundle_status(entry, Phase::Failed, Some(Stage::Apply))
}

fn running(count: usize, strategy: &Value) -> Fleet {
    let mut fleet = Fleet::with_clusters(count, |number| if number == 0 { "canary" } else { "rest" });
    fleet.release_chart("web", 1, strategy);
    fleet.play(2);
    fleet
}

#[test]
fn a_failure_is_never_undone_to_a_failure_or_past_an_approval() {
    let ring = |name: &str| json!({"name": name, "clusterSelector": {"matchLabels": {"ring": name}}, "manual": name == "rest"});
    let strategy = json!({"onFailure": "rollback", "partitions": [ring("canary"), ring("rest")]});
    let mut fleet = running(2, &strategy);
    for version in [2, 3] {
        fleet.release_chart("web", version, &strategy);
        fleet.play(2);
        assert_eq!(fleet.releases(), [Some(1), None]);
    }
}

#[test]
fn a_release_that_an_operator_left_is_not_gone_back_to() {
    let strategy = json!({"onFailure": "rollback"});
    let mut fleet = running(1, &strategy);
    for version in [2, 3] {
        fleet.release_chart("web", version, &strategy);
        fleet.play(4);
    }
    let request =
        api::RollBack { workspace: None, name: "web".parse().unwrap(), to: Some(1), selector: None };
    fleet.turn(1, |fleet| fleet.roll_back(request)).unwrap();
    fleet.release_chart("web", 4, &strategy);
    fleet.play(4);
    assert_eq!(fleet.releases(), [Some(1)]);
}

#[test]
fn a_moment_of_unreadiness_in_a_soak_starts_the_deadline_afresh() {
    let mut fleet = running(1, &json!({"soak": "1h", "progressDeadline": "10s"}));
    fleet.all_say(60, |_, entry| applied(entry));
    let unready = |_: &str, entry: &Entry| {
        let problem: Problem = serde_json::from_value(
            json!({"reason": Reason::NotReady, "kind": "Deployment", "apiVersion": "apps/v1", "name": "web"}),
        )
        .unwrap();
        BundleStatus { problems: vec![problem], ..applied(entry) }
    };
    fleet.all_say(1, unready);
    assert_eq!(fleet.web().phase, RolloutPhase::Progressing);
    fleet.all_say(10, unready);
    assert_eq!(fleet.web().phase, RolloutPhase::Halted);
}

#[test]
fn waiting_for_a_dependency_does_not_count_towards_the_deadline() {
    let mut fleet = running(1, &Value::Null);
    fleet.release_chart("web", 2, &json!({"progressDeadline": "10s"}));
    for (seconds, gated, phase) in [
        (1, true, RolloutPhase::Progressing),
        (60, true, RolloutPhase::Progressing),
        (1, false, RolloutPhase::Progressing),
        (10, false, RolloutPhase::Halted),
    ] {
        fleet.all_say(seconds, |_, entry| BundleStatus {
            gated,
            ..bundle_status(entry, Phase::Progressing, None)
        });
        assert_eq!(fleet.web().phase, phase);
    }
}

#[test]
fn a_tolerated_failure_that_takes_the_last_place_is_named_and_can_be_passed() {
    let mut fleet = running(2, &Value::Null);
    fleet.release_chart("web", 2, &json!({"maxUnavailable": 1, "maxFailures": 1}));
    fleet.play(2);
    assert!(
        fleet.web().message.contains("c000 to recover, or for `atoll resume`"),
        "{}",
        fleet.web().message
    );
    assert_eq!(fleet.releases(), [Some(2), Some(1)]);
    fleet.turn(1, |fleet| fleet.resume_bundle(&bundle("web"))).unwrap();
    assert_eq!(fleet.releases(), [Some(2), Some(2)]);
}

#[test]
fn a_cluster_that_is_still_resolving_a_range_is_told_the_version_that_another_found() {
    let mut fleet = Fleet::with_clusters(2, |_| "all");
    let helm = json!({"repo": "https://charts.example.com", "chart": "web", "version": "1.x"});
    let spec = json!({"helm": helm, "targets": [{"clusterSelector": {}}]});
    let op = json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": "HelmOp", "metadata": {"name": "web"}, "spec": spec});
    let request = api::ApplyResources { workspace: None, resources: vec![op] };
    fleet.turn(1, |fleet| fleet.apply_resources(request)).unwrap();
    fleet.all_say(1, |_, entry| bundle_status(entry, Phase::Progressing, None));

    fleet.all_say(1, |name, entry| {
        let mut status = bundle_status(entry, Phase::Progressing, None);
        if name == "c000" {
            let digest = atoll_protocol::Digest::of("web");
            status.phase = Phase::Applied;
            status.running.as_mut().unwrap().chart =
                Some(ResolvedChart { name: "web".into(), version: "1.4.0".into(), digest }.into());
        }
        status
    });
    let pins =
        fleet.tables.clusters.values().map(|it| it.deploy(&bundle("web")).unwrap().chart_version.as_deref());
    assert_eq!(pins.collect::<Vec<_>>(), [None, Some("1.4.0")]);
}
