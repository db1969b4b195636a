//! An object that exists and is someone else's is not missing.

use atoll_sandbox::{ControlPlane, config_map};
use serde_json::json;

use crate::support::*;

/// What the agent has done to the ConfigMaps of `default` by name, after the first `skipped` requests.
fn touches(plane: &ControlPlane, skipped: usize) -> Vec<String> {
    let entries = plane.audit().into_iter().skip(skipped);
    let by_name = entries.filter(|it| {
        let is_look = matches!(&*it.verb, "list" | "watch") || it.uri.contains("dryRun=");
        it.resource == "configmaps" && it.namespace == "default" && !is_look
    });
    by_name.map(|entry| format!("{} {}", entry.verb, entry.name)).collect()
}

#[tokio::test]
async fn the_first_bundle_keeps_an_object_and_the_two_never_fight() {
    let (world, edge) = one_cluster().await;
    world.repo.write("billing/flags.yaml", config_map("flags", &[("from", "billing")]));
    world.repo.write("billing/fleet.yaml", "");
    deploy(&world).await;
    let (before, seen) = (edge.object("configmap default/flags").await, edge.audit().len());

    world.repo.write("web/fleet.yaml", "");
    world.repo.write("web/flags.yaml", config_map("flags", &[("from", "web")]));
    world.repo.write("web/own.yaml", config_map("own", &[("from", "web")]));
    world.apply("shop", &[]).await;
    let second = world.wait_for_state("edge", "shop-web", "Modified").await;
    assert_eq!(second["message"], "ConfigMap default/flags is not owned by us but by shop-billing");
    let problem = json!({"reason": "NotOwned", "kind": "ConfigMap", "namespace": "default", "name": "flags", "owner": "shop-billing"});
    assert_eq!(second["problems"], json!([problem]));
    assert_heals(&edge, "default/own", "from").await;
    assert_eq!(world.status().await.state("edge", "shop-billing"), "Ready");
    assert_eq!(edge.object("configmap default/flags").await, before);
    assert!(!touches(&edge, seen).iter().any(|touch| touch.ends_with("flags")));

    world.repo.remove("billing");
    deploy(&world).await;
    assert_eq!(data(&edge, "default/flags", "from").await, "web");
    assert_eq!(uid(&edge, "configmap default/flags").await, before["metadata"]["uid"]);
}

#[tokio::test]
async fn an_object_taken_behind_our_back_is_neither_missing_nor_healed_nor_pruned() {
    let (world, edge) = one_cluster().await;
    for name in ["taken", "ours"] {
        world.repo.write(&format!("{name}.yaml"), config_map(name, &[("from", "shop")]));
    }
    deploy(&world).await;
    let marks = json!({"meta.helm.sh/release-name": "other", "meta.helm.sh/release-namespace": "elsewhere"});
    edge.patch(
        "configmap default/taken",
        json!({"metadata": {"annotations": marks}, "data": {"from": "other"}}),
    )
    .await;
    let status = world.wait_for_state("edge", "shop", "Modified").await;
    assert_eq!(
        status["message"],
        "ConfigMap default/taken is not owned by us but by Helm release elsewhere/other"
    );
    let taken = edge.object("configmap default/taken").await;
    assert_heals(&edge, "default/ours", "from").await;

    world.atoll("delete source shop").await.ok();
    world.wait_until_removed("edge", "shop").await;
    assert_eq!(edge.get("configmap default/ours").await, None);
    assert_eq!(edge.object("configmap default/taken").await, taken);
}

#[tokio::test]
async fn telling_missing_from_taken_costs_no_get() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "correctDrift: {enabled: false}");
    for number in 0..8 {
        world.repo.write(&format!("{number}.yaml"), config_map(&format!("c{number}"), &[]));
    }
    deploy(&world).await;
    let seen = edge.audit().len();
    for number in 0..4 {
        edge.delete(&format!("configmap default/c{number}")).await;
        edge.patch(
            &format!("configmap default/c{}", number + 4),
            json!({"metadata": {"annotations": {"atoll/owner": "other"}}}),
        )
        .await;
    }
    let all = |it: &serde_json::Value| it["problems"].as_array().is_some_and(|problems| problems.len() == 8);
    let status = world.wait_for_deployment("edge", "shop", "eight problems", all).await;
    let reasons: Vec<_> =
        status["problems"].as_array().unwrap().iter().map(|it| it["reason"].as_str().unwrap()).collect();
    assert_eq!(reasons, [["NotOwned"; 4], ["Missing"; 4]].concat());
    assert_says(&world.atoll("status --all").await.ok().stdout, "ConfigMap default/c0 is missing");

    // Nor does it for an agent that starts afresh, which then sees one more change.
    edge.agent.restart().await;
    edge.delete("configmap default/c4").await;
    world
        .wait_for_deployment("edge", "shop", "c4 missing", |it| it["problems"][3]["reason"] == "Missing")
        .await;
    assert_eq!(touches(&edge, seen), [""; 0]);
}
