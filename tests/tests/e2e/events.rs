//! Events, as subscribers get them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use atoll_sandbox::{Command, Fault, HttpServer, World, config_map, wait_until};
use axum::Router;
use serde_json::{Value, json};

use crate::support::*;

/// Breaks a source in a new way, which is the cheapest thing that makes an event.
async fn fail_source(world: &World, path: &str) {
    world.repo.write("ok/a.yaml", config_map("web", &[]));
    world.atoll("apply . --name shop --path ok --path").arg(path).await.fails(1);
}

#[tokio::test]
async fn events_are_cloudevents_that_a_viewer_can_only_read() {
    let world = World::start().await;
    let viewer = |command: Command| {
        command.env("NATS_URL", world.hub.url()).env("NATS_CREDS", world.hub.dir().join("events.creds"))
    };
    let example = viewer(Command::new(env!("CARGO_BIN_EXE_subscriber"), "")).spawn();
    example.wait_for_output("Listening").await;
    let follower = world.atoll("events --follow --type deployment.ready -l env=prod -o json").spawn();
    world.add_cluster("oslo env=prod region=eu").await;
    world.repo.write("a.yaml", config_map("web", &[]));
    deploy(&world).await;

    example.wait_for_output("shop on oslo is ready at release 1").await;
    follower.wait_for_output("}\n").await;
    let event: Value = serde_json::from_str(&follower.stdout()).unwrap();
    assert_eq!(
        [&event["specversion"], &event["type"], &event["source"]],
        ["1.0", "atoll.deployment.ready", "/atoll/clusters/oslo"]
    );
    assert_eq!(
        event["data"],
        json!({"workspace": "fleet-default", "bundle": "shop", "cluster": "oslo", "labels": {"env": "prod", "region": "eu"}, "release": 1, "running": 1, "state": "Ready"})
    );
    assert_eq!(events(&world, "--since 2999-01-01T00:00:00Z").await, Vec::<serde_json::Value>::new());
    assert!(
        !viewer(Command::new("nats", "req atoll.api.status.get --timeout 1s").arg(""))
            .await
            .stdout
            .contains("digest")
    );
}

#[tokio::test]
async fn notify_retries_and_delivers_what_happened_while_it_was_away() {
    let (world, posts) = (World::start().await, Arc::new(Mutex::new(Vec::<Value>::new())));
    let received = posts.clone();
    let webhook = HttpServer::start(Router::new().fallback(async move |body: String| {
        received.lock().unwrap().push(serde_json::from_str(&body).unwrap())
    }));
    let start = async |flags: &str| {
        let notifier =
            world.atoll(&format!("notify --type source {flags} --webhook")).arg(webhook.url()).spawn();
        notifier.wait_for_output("forwarding events").await;
        notifier
    };
    let delivered =
        async |count| wait_until("the webhook's posts", async || posts.lock().unwrap().len() >= count).await;

    webhook.fail(Fault::Status(503)).await;
    let notifier = start("--name ops").await;
    fail_source(&world, "first").await;
    wait_until("a retry", async || webhook.requests().len() >= 2).await;
    webhook.mend().await;
    delivered(1).await;
    notifier.terminate().await.ok();

    fail_source(&world, "<!second>").await;
    let _notifier = start("--name ops --format slack").await;
    delivered(2).await;
    let posts = posts.lock().unwrap();
    assert_eq!((posts.len(), &posts[0]["type"]), (2, &json!("atoll.source.failed")));
    assert_says(&posts[1]["text"], "&lt;!second&gt;");
}

#[tokio::test]
async fn a_hub_that_is_killed_again_and_again_announces_each_transition_once() {
    let (world, edge) = one_cluster().await;
    for release in 1..=6 {
        world.repo.write("a.yaml", config_map("web", &[("v", &release.to_string())]));
        world.apply("shop", &[]).await;
        // The kill lands before the agent has the order, or about when its report arrives.
        if release % 2 == 0 {
            wait_for_data(&edge, "default/web", "v", &release.to_string()).await;
        }
        world.hub.kill().await;
        world.hub.start().await;
        world.wait_for_release("edge", "shop", release, "Ready").await;
    }
    for kind in ["rollout.started", "deployment.ready", "rollout.completed"] {
        let events = events(&world, &format!("--type {kind}")).await;
        assert_eq!(
            events.iter().map(|event| event["data"]["release"].as_u64().unwrap()).collect::<Vec<_>>(),
            [1, 2, 3, 4, 5, 6],
            "{kind}"
        );
        assert_eq!(events.iter().map(|event| (&event["id"]).text()).collect::<BTreeSet<_>>().len(), 6);
    }
}
