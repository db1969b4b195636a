//! Hundreds of clusters that fail, vanish, return and are relabelled, under seeded chance.
//!
//! The checks use only what was sent to the planner and what it has ordered, and none of its own counts.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::api::RolloutPhase;
use atoll_protocol::status::State;
use atoll_protocol::{Deploy, Generation};
use fastrand::Rng;

use super::*;
use crate::fleet::records::Presence;

const CLUSTERS: usize = 240;
const RINGS: [&str; 3] = ["canary", "early", "late"];

struct Simulation {
    fleet: Fleet,
    rng: Rng,
    strategy: Value,
    sites: BTreeMap<ClusterName, Site>,
    /// The share of clusters on which each release fails.
    badness: BTreeMap<u64, f64>,
    approved: BTreeSet<u64>,
    counter: u64,
    /// What the run has been through, so that a check cannot pass for want of a case.
    seen: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Site {
    silent: bool,
    registry_down: bool,
    said: Option<BundleStatus>,
}

impl Simulation {
    fn new(seed: u64, strategy: Value) -> Self {
        let fleet = Fleet::with_clusters(CLUSTERS, |number| {
            RINGS[usize::from(number % 40 > 0) + usize::from(number % 4 > 0)]
        });
        let sites = fleet.tables.clusters.keys().map(|name| (name.clone(), Site::default())).collect();
        let (badness, approved, seen) = Default::default();
        Self { fleet, rng: Rng::with_seed(seed), strategy, sites, badness, approved, counter: 0, seen }
    }

    fn orders(&self) -> BTreeMap<ClusterName, Deploy> {
        let clusters = self.fleet.tables.clusters.iter();
        clusters
            .filter_map(|(name, record)| Some((name.clone(), record.deploy(&bundle("web"))?.clone())))
            .collect()
    }

    fn rollout(&self) -> api::Rollout {
        view::lists::rollout(&self.fleet, &bundle("web")).unwrap()
    }

    /// Makes one change, and checks what the planner does about it.
    fn checked(&mut self, change: impl FnOnce(&mut Self)) {
        let before = self.orders();
        change(self);
        let (after, rollout) = (self.orders(), self.rollout());
        let is_online =
            |name: &ClusterName| matches!(self.fleet.tables.clusters[name].presence, Presence::Online(_));
        let serves = |name: &ClusterName, order: &Deploy| {
            self.sites[name].said.as_ref().is_some_and(|said| {
                said.wanted.is_some_and(|wanted| wanted.spec == order.spec.digest)
                    && (order.held || !said.gated)
                    && (said.gated || matches!(said.phase, Phase::Applied | Phase::Fallback))
            })
        };
        let ring = |name: &ClusterName| self.fleet.tables.clusters[name].cluster.labels["ring"].as_str();
        let given = after.iter().filter(|(name, order)| {
            !order.rollback
                && before.get(*name).is_some_and(|old| old.spec != order.spec || (old.held && !order.held))
        });
        let given: Vec<_> = given.map(|(name, _)| name).collect();
        let excused = &self.fleet.tables.rollouts[&bundle("web")].position.excused;
        let unavailable: Vec<_> = after
            .iter()
            .filter(|(name, order)| is_online(name) && !serves(name, order) && !excused.contains(*name))
            .collect();

        for name in given.iter().filter(|name| serves(name, &before[**name])) {
            let limit = self.strategy["maxUnavailable"].as_u64().unwrap() as usize;
            assert!(is_online(name), "{name} was updated while offline");
            assert!(unavailable.len() <= limit, "{} are unavailable", unavailable.len());
            self.seen.extend((unavailable.len() == limit).then_some("the limit was reached"));
            if self.strategy["partitions"].is_array() && ring(name) == "canary" {
                assert!(unavailable.iter().filter(|(name, _)| ring(name) == "canary").count() <= 2);
            }
        }
        for name in given
            .iter()
            .filter(|_| self.strategy["partitions"].is_array() && rollout.phase != RolloutPhase::Completed)
        {
            let earlier = &rollout.partitions[..RINGS.iter().position(|it| *it == ring(name)).unwrap()];
            assert!(
                earlier.iter().all(|it| it.phase == api::PartitionPhase::Done),
                "{name} was given it early: {rollout:#?}"
            );
            assert!(
                ring(name) != "late" || self.approved.contains(&rollout.release),
                "{name} was given it without approval"
            );
        }
        match rollout.phase {
            RolloutPhase::RolledBack => assert!(after.values().all(|order| order.release < rollout.release)),
            RolloutPhase::Halted => assert!(given.is_empty()),
            RolloutPhase::Progressing => assert!(rollout.message.starts_with("partition "), "{rollout:#?}"),
            _ => {}
        }
        self.seen.insert(match rollout.phase {
            RolloutPhase::RolledBack => "rolled back",
            RolloutPhase::AwaitingApproval => "awaited approval",
            _ => "moved",
        });
    }

    /// Ten seconds, in which each site that has a link beats, and most take their next step.
    fn pass_time(&mut self) {
        self.checked(|this| {
            this.fleet.begin_turn(this.fleet.now.checked_add(Duration::from_secs(10)).unwrap());
            for (name, site) in this.sites.iter_mut().filter(|(_, site)| !site.silent) {
                this.fleet.take_beat(name, Generation::default(), None);
                let entry =
                    this.fleet.tables.clusters[name].slot(&bundle("web")).map(|slot| slot.entry.clone());
                let next = entry.as_ref().map(|entry| {
                    let is_held = entry.order.deploy().unwrap().held;
                    match site.said.as_ref().filter(|said| said.since == entry.since) {
                        _ if is_held && site.registry_down => {
                            bundle_status(entry, Phase::Fallback, Some(Stage::Fetch))
                        }
                        _ if is_held => {
                            BundleStatus { gated: true, ..bundle_status(entry, Phase::Progressing, None) }
                        }
                        Some(said)
                            if matches!(said.phase, Phase::Applied | Phase::Failed)
                                || this.rng.f64() < 0.2 =>
                        {
                            said.clone()
                        }
                        Some(_) if site.registry_down => {
                            bundle_status(entry, Phase::Fallback, Some(Stage::Fetch))
                        }
                        Some(_) if this.rng.f64() < this.badness[&entry.order.deploy().unwrap().release] => {
                            bundle_status(entry, Phase::Failed, Some(Stage::Apply))
                        }
                        Some(_) => bundle_status(entry, Phase::Applied, None),
                        None => bundle_status(entry, Phase::Progressing, None),
                    }
                });
                if next != site.said || !this.fleet.reports.contains_key(name) {
                    (site.said, this.counter) = (next, this.counter + 1);
                    let report = report(&this.fleet, name, this.counter, |_, _| site.said.clone().unwrap());
                    this.fleet.take_report(report);
                }
            }
            this.fleet.tick();
            this.fleet.settle();
        });
    }

    fn release(&mut self, badness: f64) {
        let number = self.badness.len() as u64 + 1;
        self.badness.insert(number, badness);
        self.checked(|this| this.fleet.release_chart("web", number, &this.strategy));
    }

    fn approve(&mut self) {
        if self.rollout().phase == RolloutPhase::AwaitingApproval {
            self.approved.insert(self.rollout().release);
            let request = api::Approve { workspace: None, name: "web".into(), partition: None };
            self.checked(|this| {
                assert!(this.fleet.turn(0, |fleet| fleet.approve(&request)).unwrap().changed)
            });
        }
    }

    fn misfortune(&mut self) {
        let name = self.rng.choice(self.sites.keys()).unwrap().clone();
        let site = self.sites.get_mut(&name).unwrap();
        match self.rng.u8(..20) {
            0..8 => site.silent = !site.silent,
            8..11 => site.registry_down = !site.registry_down,
            11..14 => {
                let set = Labels::from([("ring".into(), RINGS[self.rng.usize(..3)].into())]);
                let request = api::LabelCluster { name, set, remove: Vec::new(), dry_run: false };
                self.checked(|this| drop(this.fleet.turn(0, |fleet| fleet.label_cluster(request)).unwrap()));
            }
            14 => {
                let restarted = self.fleet.restarted();
                assert!(restarted.stored() == self.fleet.stored(), "a restart changed the plan");
                self.fleet = restarted;
            }
            _ => self.approve(),
        }
    }

    /// With every site mended, a good release must reach all of them.
    fn converge(&mut self) {
        self.sites.values_mut().for_each(|site| (site.silent, site.registry_down) = (false, false));
        self.release(0.0);
        for _ in 0..300 {
            self.pass_time();
            self.approve();
            let status = view::status::status(&self.fleet, &GetStatus::default());
            if self.rollout().phase == RolloutPhase::Completed && status.bundles[0].state == State::Ready {
                return assert_eq!(status.bundles[0].ready, CLUSTERS);
            }
        }
        panic!("the rollout does not end: {:#?}", self.rollout());
    }

    fn run(mut self) -> BTreeSet<&'static str> {
        self.converge();
        for badness in [0.0, 1.0, 0.03] {
            self.release(badness);
            for _ in 0..self.rng.usize(20..60) {
                self.pass_time();
                self.misfortune();
            }
        }
        self.converge();
        self.seen
    }
}

#[test]
fn a_guarded_rollout_keeps_its_limits_and_its_order_and_ends() {
    let ring = |name: &str| json!({"name": name, "clusterSelector": {"matchLabels": {"ring": name}}, "manual": name == "late"});
    let mut partitions = RINGS.map(ring);
    partitions[0]["maxUnavailable"] = 2.into();
    let strategy = json!({"maxUnavailable": 30, "soak": "20s", "progressDeadline": "5m", "maxFailures": 1, "onFailure": "rollback", "partitions": partitions});
    let seen: BTreeSet<_> = (0..2).flat_map(|seed| Simulation::new(seed, strategy.clone()).run()).collect();
    assert_eq!(seen, ["awaited approval", "moved", "rolled back", "the limit was reached"].into());
}

#[test]
fn fleets_own_limits_hold_across_automatic_partitions() {
    for seed in 0..2 {
        assert!(
            Simulation::new(seed, json!({"maxUnavailable": 25, "maxNew": 100}))
                .run()
                .contains("the limit was reached")
        );
    }
}
