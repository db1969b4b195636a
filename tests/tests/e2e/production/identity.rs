//! Tokens, and replacing, revoking and removing clusters.

use atoll_sandbox::{Command, ControlPlane, World, atoll, wait_until};
use serde_json::json;

use super::write_bundle;
use crate::support::*;

fn enrolling(world: &World, plane: &ControlPlane, name: &str, namespace: &str) -> Command {
    let command =
        atoll(&format!("agent --name {name} --namespace {namespace} --token")).arg(world.dir().join("token"));
    command.arg("--kubeconfig").arg(plane.agent_kubeconfig())
}

#[tokio::test]
async fn a_token_admits_its_count_under_free_names_and_an_identity_outlives_it() {
    let (world, plane) = (World::start().await, ControlPlane::lease().await);
    let made = world.atoll("token create --label env=store --uses 2 --ttl 1h").await.ok();
    std::fs::write(world.dir().join("token"), format!("\u{feff}{}", made.stdout.replace('\n', "\r\n")))
        .unwrap();
    let first = enrolling(&world, &plane, "one", "one").spawn();
    assert_eq!(
        wait_for_event(&world, "--type cluster.joined").await["data"]["labels"],
        json!({"env": "store"})
    );
    assert_says(&enrolling(&world, &plane, "one", "two").await.fails(1).stderr, "the name one is taken");
    let second = enrolling(&world, &plane, "two", "two").spawn();
    second.wait_for_output("in charge").await;
    assert_says(&enrolling(&world, &plane, "three", "three").await.fails(1).stderr, "used up");
    second.terminate().await.ok();
    world.atoll("cluster remove two").await.ok();

    let listed = world.atoll("token list -o json").await.ok().json();
    world.atoll("token remove").arg(listed["tokens"][0]["id"].text()).await.ok();
    assert_says(&enrolling(&world, &plane, "three", "three").await.fails(1).stderr, "expired or was deleted");
    first.terminate().await.ok();
    let _first = enrolling(&world, &plane, "one", "one").spawn();
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    assert_eq!(data(&plane, "default/web", "v").await, "1");
}

#[tokio::test]
async fn a_revoked_cluster_keeps_its_workloads_and_comes_back_with_a_new_key() {
    let (world, edge) = one_cluster().await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    let before = uid(&edge, "configmap default/web").await;
    world.atoll("cluster revoke edge").await.ok();
    edge.agent.wait_for_log("lost the broker").await;
    write_bundle(&world, "web", "2");
    world.apply("shop", &[]).await;
    world.hub.restart().await;
    edge.agent.restart().await;
    edge.agent.wait_for_log("cannot connect to the broker").await;
    assert_heals(&edge, "default/web", "v").await;
    assert_eq!(data(&edge, "default/web", "v").await, "1");

    world.atoll("cluster rotate edge --out").arg(edge.agent.join_file()).await.ok();
    edge.agent.restart().await;
    world.wait_for_release("edge", "shop-web", 2, "Ready").await;
    assert_eq!(uid(&edge, "configmap default/web").await, before);

    world.atoll("cluster remove edge --uninstall").await.ok();
    edge.wait_until_gone("configmap default/web").await;
    wait_until("the hub to forget it", async || {
        world.atoll("cluster list -o json").await.ok().json()["clusters"] == json!([])
    })
    .await;
}

#[tokio::test]
async fn nothing_that_a_site_needs_to_reconnect_expires() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

    let world = World::with_hub(atoll_sandbox::HubOptions { args: &["--tls"], ..Default::default() }).await;
    let join =
        atoll_protocol::JoinFile::parse(&std::fs::read_to_string(world.register("edge").await).unwrap())
            .unwrap();
    let claims = BASE64_URL_SAFE_NO_PAD.decode(join.jwt.split('.').nth(1).unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&claims).unwrap().get("exp"), None);
    let stream = world.nats("stream info ATOLL_ASSIGN --json").await.ok().json();
    assert_eq!(stream["config"]["max_age"], 0);
}
