//! TLS, WebSocket, three brokers, standby hubs, and faults.

use std::time::{Duration, Instant};

use atoll_sandbox::{
    Brokers, Certificates, Hub, HubOptions, Port, Signal, World, atoll, http_client, scratch, wait_until,
};

use super::write_bundle;
use crate::support::*;

#[tokio::test]
async fn an_agent_comes_in_by_websocket_and_trusts_only_the_pinned_authority() {
    let port = Port::reserve();
    let args = ["--tls", "--websocket", &port.address(), "--log-format", "json"];
    let world = World::with_hub(HubOptions { args: &args, ..Default::default() }).await;
    let edge = world.add_cluster(&format!("edge --advertise=wss://{}", port.address())).await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    assert_says(&world.nats("req atoll.api.status.get {}").await.ok().stdout, "Ready");
    assert_says(&world.atoll("status").env_remove("NATS_CA").await.fails(1).stderr, "--tlsca");
    let lines: Vec<serde_json::Value> =
        world.hub.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["message"] == "the hub is ready"));

    edge.agent.stop().await;
    let mut join: serde_json::Value =
        serde_json::from_slice(&std::fs::read(edge.agent.join_file()).unwrap()).unwrap();
    join["tls"]["ca"] = Certificates::new().ca_pem.into();
    std::fs::write(edge.agent.join_file(), join.to_string()).unwrap();
    edge.agent.start();
    edge.agent.wait_for_log("invalid peer certificate").await;
    assert_eq!(edge.agent.metric("atoll_agent_connected").await, Some(0));
}

#[tokio::test]
async fn a_certificate_from_elsewhere_is_shown_and_its_authority_pinned() {
    let (given, dir) = (Certificates::new(), scratch("certificate"));
    let files = [("cert", given.cert_pem), ("key", given.key_pem), ("ca", given.ca_pem.clone())].map(
        |(name, pem)| {
            std::fs::write(dir.path().join(name), pem).unwrap();
            format!("--tls-{name}={}", dir.path().join(name).display())
        },
    );
    let world =
        World::with_hub(HubOptions { args: &files.each_ref().map(String::as_str), ..Default::default() })
            .await;
    let edge = world.add_cluster("edge").await;
    wait_for_event(&world, "--type cluster.joined").await;
    let join: serde_json::Value =
        serde_json::from_slice(&std::fs::read(edge.agent.join_file()).unwrap()).unwrap();
    assert_eq!(join["tls"]["ca"], given.ca_pem);
}

#[tokio::test]
async fn listening_beyond_loopback_turns_tls_on() {
    for (listen, tls) in [("127.0.0.1:4222", false), ("0.0.0.0:4222", true), ("hub.example:4222", true)] {
        let dir = scratch("init");
        atoll(&format!("init --listen {listen} --dir")).arg(dir.path()).await.ok();
        let config = std::fs::read_to_string(dir.path().join("nats-server.conf")).unwrap();
        assert_eq!([config.contains("cert_file"), dir.path().join("ca.pem").exists()], [tls; 2]);
    }
}

#[tokio::test]
async fn a_standby_takes_over_and_the_frozen_leader_wakes_to_change_nothing() {
    let brokers = Brokers::start().await;
    let [first, second] = [(); 2].map(|()| Hub::on(&brokers, HubOptions::default()));
    let world = World::around(first).await;
    second.start().await;
    let edge = world.add_cluster("edge").await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    let leads = async |hub: &Hub| hub.metric("atoll_hub_leading").await == Some(1);
    assert_eq!([leads(&world.hub).await, leads(&second).await], [true, false]);

    world.hub.process().signal(Signal::STOP);
    let (frozen, _stale) = (Instant::now(), world.atoll("cluster label edge stale=true").spawn());
    wait_until("the standby to lead", async || leads(&second).await).await;
    eprintln!("the takeover took {:.1?}", frozen.elapsed());
    write_bundle(&world, "web", "2");
    deploy(&world).await;
    world.hub.process().signal(Signal::CONT);
    world.hub.process().wait_for_output("standing by").await;
    assert!(!world.atoll("cluster list").await.ok().stdout.contains("stale"));

    // It reads the state afresh when it leads again, and two brokers are enough.
    brokers.process(0).kill().await;
    second.stop().await;
    world.wait_for_release("edge", "shop-web", 2, "Ready").await;
    write_bundle(&world, "web", "3");
    wait_until("an apply to be acknowledged", async || {
        world.atoll("apply . --name shop").await.code == Some(0)
    })
    .await;
    wait_for_data(&edge, "default/web", "v", "3").await;
}

#[tokio::test]
async fn probes_answer_and_every_metric_of_the_example_alerts_exists() {
    let (world, edge) = one_cluster().await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    assert_eq!(world.hub.metric("atoll_deployments{state=\"Ready\"}").await, Some(1));
    assert_eq!(edge.agent.metric("atoll_agent_deployments{state=\"Ready\"}").await, Some(1));
    let get = async |url: String| {
        http_client().get(url).send().await.unwrap().error_for_status().unwrap().text().await.unwrap()
    };
    let mut metrics = String::new();
    for url in [world.hub.http_url(), edge.agent.http_url()] {
        for path in ["healthz", "readyz", "metrics"] {
            metrics += &get(format!("{url}/{path}")).await;
        }
    }
    let words =
        include_str!("../../../../deploy/alerts.yaml").split(|c: char| !c.is_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with("atoll_"))
        .for_each(|name| assert_says(&metrics, format!("# TYPE {name} ")));

    world.hub.stop().await;
    wait_until("the agent to notice", async || edge.agent.metric("atoll_agent_connected").await == Some(0))
        .await;
    assert_eq!(get(format!("{}/readyz", edge.agent.http_url())).await, "in charge\n");
}

#[tokio::test]
async fn a_short_storm_breaks_no_promise() {
    assert_eq!(atoll_sandbox::chaos(1, 15).await.recoveries.len(), 1);
}

#[tokio::test]
async fn a_bundle_crosses_a_link_that_never_stays_up_for_the_whole_of_it() {
    let transfer = atoll_sandbox::transfer(4_000_000, 500_000, Duration::from_secs(2), "10s").await;
    assert!(transfer.drops >= 3 && transfer.bytes < 8_000_000, "{transfer:?}");
}
