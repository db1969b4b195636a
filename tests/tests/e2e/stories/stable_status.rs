//! Status is a function of state, and nothing is written while nothing changes.

use atoll_sandbox::{Chart, Fault, Registry, World, config_map, deployment, wait_until};

use crate::support::*;

#[tokio::test]
async fn nothing_moves_across_retries_and_restarts() {
    let world = World::with_clusters(&["a", "b"]).await;
    let (clusters, registry) = (["a", "b"].map(|name| world.cluster(name)), Registry::start());
    let url = registry.publish(&Chart::greeter("web", "1.0.0"));
    world.repo.write("fallback/fleet.yaml", format!("helm: {{chart: '{url}'}}"));
    world.repo.write("fine/fleet.yaml", "");
    world.repo.write("fine/flags.yaml", config_map("flags", &[("from", "fine")]));
    deploy(&world).await;

    registry.fail(Fault::Status(503)).await;
    world.repo.write("fallback/fleet.yaml", format!("helm: {{chart: '{}/web-2.0.0.tgz'}}", registry.url()));
    let closed = Registry::start();
    closed.fail(Fault::Refuse).await;
    world.repo.write("refused/fleet.yaml", format!("helm: {{repo: '{}', chart: web}}", closed.url()));
    world
        .repo
        .write_chart("template", &Chart::new("bad", "1.0.0").file("templates/a.yaml", "{{ fail \"no\" }}"));
    world.repo.write("unready/web.yaml", deployment("web", "web:1"));
    world.repo.write("rival/flags.yaml", config_map("flags", &[("from", "rival")]));
    world.repo.write("values/fleet.yaml", "helm: {valuesFrom: [{secretKeyRef: {name: absent}}]}");
    world.repo.write("values/a.yaml", config_map("values", &[]));
    for folder in ["template", "unready", "rival"] {
        world.repo.write(&format!("{folder}/fleet.yaml"), "");
    }
    world.apply("shop", &[]).await;
    let expected = [
        ("fallback", "Fallback"),
        ("refused", "ErrApplied"),
        ("template", "ErrApplied"),
        ("values", "ErrApplied"),
        ("unready", "NotReady"),
        ("rival", "Modified"),
    ];
    for cluster in &clusters {
        for (bundle, state) in expected {
            world.wait_for_state(&cluster.name, &format!("shop-{bundle}"), state).await;
        }
    }
    // Each agent has been through one more retry when its registry has been asked twice more.
    let retried = async || {
        let asked = registry.requests().len();
        wait_until("the agents to retry", async || registry.requests().len() >= asked + 4).await;
    };
    let snapshot = async || {
        let mut sequences = world.hub.stream_sequences().await;
        sequences
            .retain(|stream, _| ["ATOLL_ASSIGN", "ATOLL_STATUS", "ATOLL_EVENT"].contains(&stream.as_str()));
        assert_eq!(sequences.len(), 3);
        (
            world.status().await.text,
            sequences,
            clusters[0].resource_versions().await,
            clusters[1].resource_versions().await,
        )
    };
    retried().await;
    let before = snapshot().await;
    assert_eq!(world.status().await.bundle("shop-refused")["cluster"], "a");

    world.hub.restart().await;
    clusters[0].agent.restart().await;
    clusters[1].agent.kill().await;
    clusters[1].agent.start();
    retried().await;
    assert_eq!(snapshot().await, before);

    world.hub.kill().await;
    world.hub.start().await;
    world.apply("shop", &[]).await;
    retried().await;
    assert_eq!(snapshot().await, before);
}
