//! Only an order removes. A wiped broker, a mistyped path and a broken file are no orders.

use atoll_sandbox::{Cluster, World, config_map};
use serde_json::Value;

use crate::support::*;

async fn two_bundles() -> (World, Cluster, Vec<Value>) {
    let (world, edge) = one_cluster().await;
    for name in ["web", "db"] {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("name: {name}"));
        world.repo.write(&format!("{name}/a.yaml"), config_map(name, &[("v", "1")]));
    }
    deploy(&world).await;
    let objects = uids(&edge).await;
    (world, edge, objects)
}

async fn uids(edge: &Cluster) -> Vec<Value> {
    vec![uid(edge, "configmap default/web").await, uid(edge, "configmap default/db").await]
}

#[tokio::test]
async fn wiping_the_streams_of_a_running_hub_removes_nothing() {
    let (world, edge, before) = two_bundles().await;
    for stream in ["ASSIGN", "STATUS", "BLOB", "STATE", "EVENT"] {
        world.nats(&format!("stream rm --force ATOLL_{stream}")).await.ok();
    }
    edge.agent.restart().await;
    atoll_sandbox::wait_until("the hub to write its assignment again", async || {
        world.nats("stream subjects ATOLL_ASSIGN --json").await.stdout.contains("atoll.assign.edge")
    })
    .await;
    world.repo.write("web/a.yaml", config_map("web", &[("v", "2")]));
    deploy(&world).await;
    world.hub.restart().await;
    world.wait_for_release("edge", "web", 2, "Ready").await;
    assert_eq!(uids(&edge).await, before);
}

#[tokio::test]
async fn a_hub_that_lost_its_store_knows_the_cluster_again_and_leaves_its_bundles() {
    let (world, edge, before) = two_bundles().await;
    world.hub.stop().await;
    std::fs::remove_dir_all(world.hub.dir().join("broker")).unwrap();
    world.hub.start().await;
    for bundle in ["web", "db"] {
        world.wait_for_state("edge", bundle, "Orphaned").await;
    }
    assert_eq!(world.atoll("cluster list -o json").await.ok().json()["clusters"][0]["labels"]["env"], "prod");
    assert_heals(&edge, "default/db", "v").await;

    world.apply("shop", &["web"]).await;
    assert_eq!(world.wait_for_state("edge", "web", "Ready").await["revision"], 1);
    assert_eq!(uids(&edge).await, before);
    world.atoll("delete deployment edge db").await.ok();
    edge.wait_until_gone("configmap default/db").await;
}

#[tokio::test]
async fn a_hub_restored_from_a_backup_rolls_nothing_back_until_it_is_told_to() {
    let (world, edge, _) = two_bundles().await;
    world.hub.stop().await;
    let (store, backup) = (world.hub.dir().join("broker"), world.dir().join("backup"));
    atoll_sandbox::Command::new("cp", "-a").arg(&store).arg(&backup).await.ok();
    world.hub.start().await;
    world.repo.write("web/a.yaml", config_map("web", &[("v", "2")]));
    world.repo.remove("db");
    deploy(&world).await;

    world.hub.stop().await;
    std::fs::remove_dir_all(&store).unwrap();
    std::fs::rename(backup, store).unwrap();
    world.hub.start().await;
    let status = world
        .wait_for_status("the restore to be noticed", |it| it.json["notices"][0]["reason"] == "HubRestored")
        .await;
    assert_eq!([status.state("edge", "web"), status.state("edge", "db")], ["OutOfSync"; 2]);
    // A new assignment with the old entries reaches the agent, and changes nothing.
    world.repo.write("new/a.yaml", config_map("new", &[]));
    world.atoll("apply new --name other --wait").await.ok();
    assert_eq!(data(&edge, "default/web", "v").await, "2");
    assert_eq!(edge.get("configmap default/db").await, None);

    world.atoll("approve edge").await.ok();
    wait_for_data(&edge, "default/web", "v", "1").await;
    edge.wait_until_exists("configmap default/db").await;
}

#[tokio::test]
async fn a_mistyped_path_or_a_broken_definition_removes_nothing_and_holds_back_no_sibling() {
    let (world, edge, before) = two_bundles().await;
    world.repo.write("web/a.yaml", config_map("web", &[("v", "2")]));
    let applied = world.atoll("apply . --name shop --path web --path bd").await.fails(1);
    assert_says(&applied.stderr, r#"the path "bd" matches no bundle"#);
    world.wait_for_release("edge", "web", 2, "Ready").await;
    assert_says(&world.wait_for_state("edge", "db", "Removing").await["message"], "its removal is held");

    // With its `name` unreadable, the bundle even seems to be another.
    world.repo.write("db/fleet.yaml", "name: db\n  oops: [");
    world.repo.write("web/a.yaml", config_map("web", &[("v", "3")]));
    assert_says(&world.atoll("apply . --name shop --path *").await.fails(1).stdout, "db/fleet.yaml:2");
    world.wait_for_release("edge", "web", 3, "Ready").await;
    world.hub.restart().await;
    assert_heals(&edge, "default/db", "v").await;

    world.repo.write("db/fleet.yaml", "name: db");
    deploy(&world).await;
    assert_eq!(world.status().await.deployment("edge", "db")["revision"], 1);
    assert_eq!(uids(&edge).await, before);
}

#[tokio::test]
async fn a_mass_removal_waits_for_approval_also_across_a_restart() {
    let (world, edge) = one_cluster().await;
    for number in 0..11 {
        world.repo.write(&format!("{number}/fleet.yaml"), "");
        world.repo.write(&format!("{number}/a.yaml"), config_map(&format!("c{number}"), &[("v", "1")]));
    }
    deploy(&world).await;
    assert_says(&world.atoll("delete source shop").await.ok().stdout, "11 removals are held");
    world.hub.restart().await;
    assert_heals(&edge, "default/c0", "v").await;
    assert_eq!(event_types(&world, "--type removal").await, ["removal.held"]);
    assert_eq!(edge.list("configmaps default").await.len(), 11);

    world.atoll("approve shop").await.ok();
    world.wait_for_status("all to be gone", |it| it.json["bundles"] == serde_json::json!([])).await;
    assert_eq!(edge.list("configmaps default").await.len(), 0);
    assert_eq!(event_types(&world, "--type deployment.removed").await.len(), 11);
}
