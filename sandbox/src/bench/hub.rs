//! The hub, on one broker, with simulated agents.

use std::time::{Duration, Instant};

use atoll_broker_config::streams::ASSIGN;
use atoll_protocol::api::GetSummary;
use tokio::time::sleep;

use super::crowd::{self, Crowd};
use super::sheet::Unit::{self, Count, Megabytes, Percent, Seconds, Times};
use super::{Sheet, floor, progress, repeated, timed, usage, workload};
use crate::{Brokers, Hub, HubOptions, World, http_client};

const HEARTBEAT: Duration = Duration::from_secs(60);
const ROUNDS: usize = 3;
const QUICK_ROUNDS: usize = 9;

struct Figures {
    change: f64,
    floor: f64,
    templated: f64,
    memory: f64,
    idle: f64,
    restart: f64,
    republished: f64,
    status: f64,
    relabel: f64,
    dashboard: f64,
    outage: Outage,
}

/// What came of killing the broker and starting it again.
struct Outage {
    seconds: f64,
    offline: f64,
    refetched: f64,
}

pub(super) async fn measure(sizes: &[usize]) -> Sheet {
    let mut all = Vec::new();
    for &size in sizes {
        all.push(with_clusters(size).await);
    }
    let mut sheet = Sheet::new(sizes.iter().map(|size| format!("{size} clusters")));
    let mut row = |measure, unit: Unit, of: fn(&Figures) -> f64, at_most| {
        sheet.row(measure, unit, &all.iter().map(of).collect::<Vec<_>>(), at_most);
    };
    row("One change, until all are Ready", Seconds, |it| it.change, None);
    row("The floor: its messages, with no hub", Seconds, |it| it.floor, None);
    row("The change against the floor", Times, |it| it.change / it.floor, Some(3.0));
    row("The same with a value for each cluster", Seconds, |it| it.templated, None);
    row("That against the plain change", Times, |it| it.templated / it.change, Some(2.0));
    row("Hub memory at its peak", Megabytes, |it| it.memory, Some(400e6));
    row("Hub CPU while idle, of one core", Percent, |it| it.idle, Some(0.03));
    row("Hub killed, until it serves again", Seconds, |it| it.restart, Some(10.0));
    row("Assignments published again", Count, |it| it.republished, Some(0.0));
    row("`atoll status`", Seconds, |it| it.status, Some(0.2));
    row("`atoll cluster label`", Seconds, |it| it.relabel, Some(0.2));
    row("The dashboard's data", Seconds, |it| it.dashboard, None);
    row("Broker killed, until all agents are back", Seconds, |it| it.outage.seconds, None);
    row("Clusters taken for Offline", Count, |it| it.outage.offline, Some(0.0));
    row("Specs fetched again", Count, |it| it.outage.refetched, Some(0.0));
    if let ([.., smaller, larger], [.., fewer, more]) = (&all[..], sizes) {
        let at_most = Some(1.2 * *more as f64 / *fewer as f64);
        sheet.row("A change, against the size before", Times, &[larger.change / smaller.change], at_most);
        sheet.row("A restart, likewise", Times, &[larger.restart / smaller.restart], at_most);
        sheet.row("Memory, likewise", Times, &[larger.memory / smaller.memory], at_most);
    }
    sheet
}

async fn with_clusters(size: usize) -> Figures {
    let broker = Brokers::<1>::configure_and_start().await;
    let heartbeat = format!("{}s", HEARTBEAT.as_secs());
    let world =
        World::around(Hub::on(&broker, HubOptions { heartbeat: &heartbeat, ..Default::default() })).await;
    let (hub, began) = (&world.hub, Instant::now());
    let crowd = Crowd::join(hub, size).await;
    progress(&format!("adding {size} clusters"), began.elapsed().as_secs_f64());
    workload::write(&world.repo, workload::BUNDLES);
    progress("the first install", timed(workload::apply(&world)).await);

    let change_to = async |value: String| {
        let before = crowd.fetched();
        workload::set_value(&world.repo, 0, &value);
        let seconds = timed(workload::apply(&world)).await;
        assert_eq!(crowd.fetched() - before, size, "each agent fetches one spec");
        progress(&format!("a change to {value}"), seconds)
    };
    let change = repeated(ROUNDS, async |round| change_to(format!("v{round}")).await).await;
    let templated =
        repeated(ROUNDS, async |round| change_to(format!("v{round}-${{ .ClusterName }}")).await).await;
    let status = repeated(QUICK_ROUNDS, async |_| timed(world.atoll("status")).await).await;
    let relabel =
        async |round| timed(world.atoll(&format!("cluster label {} region=moved", crowd::name(round)))).await;
    let relabel = repeated(QUICK_ROUNDS, relabel).await;
    let dashboard = repeated(QUICK_ROUNDS, async |_| dashboard(hub).await).await;
    let mut memory = progress("memory", usage::peak_memory(hub.process().id()));

    let before = hub.stream_sequences().await[ASSIGN];
    let restart = repeated(ROUNDS, async |_| {
        let seconds = restart(hub).await;
        memory = memory.max(progress("memory", usage::peak_memory(hub.process().id())));
        progress("a restart", seconds)
    })
    .await;
    // A fleet that is large enough to show a load has its beats spread over the whole interval.
    let windows = if size > 1_000 { ROUNDS } else { 1 };
    let idle =
        repeated(windows, async |_| progress("idle", usage::load(hub.process().id(), HEARTBEAT).await)).await;
    let republished = (hub.stream_sequences().await[ASSIGN] - before) as f64;

    let outage = outage(&world, &broker, &crowd).await;
    let memory = memory.max(progress("memory", usage::peak_memory(hub.process().id())));
    let floor = floor::measure(hub, &crowd, ROUNDS).await;
    Figures {
        change,
        floor,
        templated,
        memory,
        idle,
        restart,
        republished,
        status,
        relabel,
        dashboard,
        outage,
    }
}

async fn dashboard(hub: &Hub) -> f64 {
    let (request, began) =
        (http_client().get(format!("{}/dashboard/data/fleet", hub.http_url())), Instant::now());
    let response = request.send().await.and_then(|response| response.error_for_status());
    response.expect("the hub serves it").bytes().await.expect("the hub sends it whole");
    began.elapsed().as_secs_f64()
}

async fn restart(hub: &Hub) -> f64 {
    let client = hub.connect().await;
    hub.kill().await;
    let began = Instant::now();
    hub.revive();
    while crowd::call(&client, &GetSummary::default()).await.is_none() {
        hub.process().assert_running();
        sleep(Duration::from_millis(10)).await;
    }
    began.elapsed().as_secs_f64()
}

async fn outage(world: &World, broker: &Brokers<1>, crowd: &Crowd) -> Outage {
    let (size, fetched) = (crowd.joins.len(), crowd.fetched());
    broker.kill().await;
    crowd.wait_until_connected(0).await;
    let began = Instant::now();
    broker.revive(0);
    crowd.wait_until_connected(size).await;
    let seconds = progress("reconnecting", began.elapsed().as_secs_f64());
    // Only the largest fleet is watched for all the time that silence takes to show.
    sleep(if size > 1_000 { HEARTBEAT * 3 + HEARTBEAT / 2 } else { Duration::ZERO }).await;
    timed(workload::apply(world)).await;
    let offline = world.atoll("events --type cluster.offline -o json").await.ok().json();
    let offline = offline["events"].as_array().expect("it lists events").len() as f64;
    Outage { seconds, offline, refetched: (crowd.fetched() - fetched) as f64 }
}
