//! One agent on a real API server.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::time::sleep;

use super::sheet::Unit::{Count, Megabytes, Percent, Seconds, Times};
use super::workload::{self, BUNDLES};
use super::{Sheet, helm, median, progress, repeated, timed, usage};
use crate::{AuditEntry, Cluster, ControlPlane, HubOptions, World};

const RUNS: usize = 3;
const QUICK_ROUNDS: usize = 5;
/// How long an agent is left alone before it counts as at rest. Its requests are counted meanwhile.
const REST: Duration = Duration::from_secs(20);
const FOREIGN_OBJECTS: usize = 20_000;

/// One fleet's life, from its install on.
struct Run {
    helm: Option<helm::Times>,
    install: f64,
    requests: f64,
    change_all: f64,
    change_one: f64,
    heal: f64,
    rest: f64,
    peak: f64,
    hub: f64,
    idle_requests: f64,
}

pub(super) async fn measure() -> Sheet {
    let (mut small, mut large) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        small.push(run(BUNDLES).await);
        large.push(run(10 * BUNDLES).await);
    }
    let of = |runs: &[Run], figure: fn(&Run) -> f64| median(runs.iter().map(figure));
    let helm = |figure: fn(&helm::Times) -> f64| median(small.iter().flat_map(|run| &run.helm).map(figure));
    let (install, change_all, change_one) =
        (helm(|it| it.install), helm(|it| it.change_all), helm(|it| it.change_one));

    let mut sheet = Sheet::new(["Helm", "Atoll"]);
    sheet.row("Install all", Seconds, &[install, of(&small, |it| it.install)], Some(0.75 * install));
    sheet.row(
        "Change a value in all",
        Seconds,
        &[change_all, of(&small, |it| it.change_all)],
        Some(0.5 * change_all),
    );
    sheet.row(
        "Change a value in one",
        Seconds,
        &[change_one, of(&small, |it| it.change_one)],
        Some(change_one),
    );
    sheet.row("An edited object is healed", Seconds, &[of(&small, |it| it.heal)], Some(0.5 * change_one));
    sheet.row("API requests to install all", Count, &[of(&small, |it| it.requests)], Some(1300.0));
    sheet.row(
        "Requests while idle, but for Lease and watches",
        Count,
        &[of(&small, |it| it.idle_requests)],
        Some(0.0),
    );
    sheet.row("Agent memory at rest", Megabytes, &[of(&small, |it| it.rest)], Some(30e6));
    sheet.row(
        "Agent memory at its peak, with its children",
        Megabytes,
        &[of(&small, |it| it.peak)],
        Some(170e6),
    );
    sheet.row("Hub and broker", Megabytes, &[of(&small, |it| it.hub)], Some(100e6));
    let growth = |figure| of(&large, figure) / of(&small, figure);
    sheet.row("500 bundles against 50: install all", Times, &[growth(|it| it.install)], Some(12.0));
    sheet.row("500 bundles against 50: change all", Times, &[growth(|it| it.change_all)], Some(12.0));
    sheet.row("500 bundles: memory at rest", Megabytes, &[of(&large, |it| it.rest)], Some(100e6));
    sheet.row("Growth at rest with 20,000 objects of others", Percent, &[crowded().await], Some(0.1));
    sheet
}

/// A hub, a repository, and a new control plane whose agent is not started.
async fn prepare(bundles: usize) -> (World, Cluster) {
    ControlPlane::stop_idle();
    let world = World::with_hub(HubOptions { heartbeat: "60s", ..Default::default() }).await;
    workload::write(&world.repo, bundles);
    let edge = world.prepare_cluster("edge").await;
    (world, edge)
}

async fn start(world: &World, edge: &Cluster) {
    edge.agent.start();
    crate::wait_until("the agent to report", async || {
        world.atoll("cluster list -o json").await.ok().json()["clusters"][0]["state"] == "Ready"
    })
    .await;
}

async fn run(bundles: usize) -> Run {
    let (world, edge) = prepare(bundles).await;
    let helm =
        if bundles == BUNDLES { Some(helm::measure(&edge, &world.repo, QUICK_ROUNDS).await) } else { None };
    start(&world, &edge).await;
    let agent = edge.agent.process().id();
    let apply = async |what| {
        let (seconds, peak) = usage::with_peak(agent, timed(workload::apply(&world))).await;
        (progress(&format!("{bundles} bundles: {what}"), seconds), peak)
    };

    let before = edge.audit().len();
    let (install, peak) = apply("install").await;
    sleep(Duration::from_secs(2)).await;
    let requests = progress("requests", (edge.audit().len() - before) as f64);
    (0..bundles).for_each(|bundle| workload::set_value(&world.repo, bundle, "second"));
    let (change_all, later_peak) = apply("change all").await;
    let change_one = repeated(QUICK_ROUNDS, async |round| {
        workload::set_value(&world.repo, 0, &format!("v{round}"));
        timed(workload::apply(&world)).await
    })
    .await;
    let heal = repeated(QUICK_ROUNDS, async |round| heal(&edge, round + 1).await).await;

    sleep(Duration::from_secs(5)).await;
    let before = edge.audit().len();
    sleep(REST).await;
    let is_due = |request: &&AuditEntry| request.resource == "leases" || request.verb == "watch";
    let idle_requests = edge.audit()[before..].iter().filter(|request| !is_due(request)).count() as f64;
    let (rest, hub) = (progress("at rest", usage::memory(agent)), usage::memory(world.hub.process().id()));
    Run {
        helm,
        install,
        requests,
        change_all,
        change_one,
        heal,
        rest,
        peak: peak.max(later_peak),
        hub,
        idle_requests,
    }
}

async fn api(plane: &ControlPlane, kind: &str) -> kube::Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind));
    kube::Api::namespaced_with(plane.client().await, "default", &resource)
}

async fn heal(edge: &Cluster, bundle: usize) -> f64 {
    let (api, name) = (api(edge, "ConfigMap").await, format!("{}-0", workload::folder(bundle)));
    let edit = Patch::Merge(json!({"data": {"value": "edited"}}));
    api.patch(&name, &PatchParams::default(), &edit).await.expect("the object exists");
    let began = Instant::now();
    while api.get(&name).await.expect("the object exists").data["data"]["value"] == "edited" {
        assert!(began.elapsed() < REST, "{name} is not healed");
        sleep(Duration::from_millis(2)).await;
    }
    began.elapsed().as_secs_f64()
}

/// By how much memory at rest is higher with others' objects in the bundles' own namespace: for an agent that
/// watches them come, or for one that starts among them, whichever is more.
async fn crowded() -> f64 {
    let (world, edge) = prepare(BUNDLES).await;
    start(&world, &edge).await;
    timed(workload::apply(&world)).await;
    let at_rest = async || {
        sleep(REST).await;
        progress("at rest", usage::memory(edge.agent.process().id()))
    };
    let restarted = async |_| {
        edge.agent.restart().await;
        at_rest().await
    };
    let alone = repeated(RUNS, restarted).await;
    let watching = usage::memory(edge.agent.process().id());
    for kind in ["ConfigMap", "Secret"] {
        let api = api(&edge, kind).await;
        let create = async |number| {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": format!("other-{number}")}, "data": {"text": "A".repeat(1000)}});
            let object = serde_json::from_value(object).expect("it is an object");
            api.create(&PostParams::default(), &object).await.expect("the API server takes it");
        };
        stream::iter(0..FOREIGN_OBJECTS / 2).for_each_concurrent(16, create).await;
    }
    let watched = at_rest().await;
    (watched / watching).max(repeated(RUNS, restarted).await / alone) - 1.0
}
