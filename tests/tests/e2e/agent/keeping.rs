//! What is never lost, and what a removal leaves.

use atoll_sandbox::{Chart, Fault, Registry, atoll, config_map, wait_until};
use serde_json::json;

use crate::support::*;

fn widget(version: &str) -> String {
    format!("{{apiVersion: example.com/{version}, kind: Widget, metadata: {{name: w}}, spec: {{size: 2}}}}")
}

#[tokio::test]
async fn an_object_survives_a_new_api_version_a_move_and_a_renamed_folder() {
    let (world, edge) = one_cluster().await;
    edge.apply(crd("Widget", "")).await;
    for folder in ["a", "b"] {
        world.repo.write(&format!("{folder}/fleet.yaml"), "");
        world.repo.write(&format!("{folder}/own.yaml"), config_map(folder, &[]));
    }
    world.repo.write("a/dropped.yaml", config_map("dropped", &[]));
    world.repo.write("a/hook.yaml", job("teardown", "helm.sh/hook: pre-delete"));
    world.repo.write("a/w.yaml", widget("v1"));
    deploy(&world).await;
    let uids = async || (uid(&edge, "widget default/w").await, uid(&edge, "configmap default/a").await);
    let before = uids().await;

    world.repo.write("a/w.yaml", widget("v2"));
    world.repo.remove("a/dropped.yaml");
    deploy(&world).await;
    assert_eq!(edge.get("configmap default/dropped").await, None);
    world.repo.rename("a/w.yaml", "b/w.yaml");
    deploy(&world).await;
    assert_eq!(edge.object("widget default/w").await["metadata"]["annotations"]["atoll/owner"], "shop-b");
    world.repo.rename("a", "renamed");
    deploy(&world).await;
    world.wait_until_removed("edge", "shop-a").await;
    assert_eq!(uids().await, before);
    assert_eq!(edge.get("job default/teardown").await, None);
}

#[tokio::test]
async fn an_object_is_not_deleted_while_the_bundle_that_it_moves_to_cannot_be_resolved() {
    let ((world, edge), registry) = (one_cluster().await, Registry::start());
    world.repo.write("old/fleet.yaml", "");
    world.repo.write("old/a.yaml", config_map("data", &[("v", "1")]));
    deploy(&world).await;
    let before = uid(&edge, "configmap default/data").await;

    let url = registry
        .publish(&Chart::new("new", "1.0.0").file("templates/a.yaml", config_map("data", &[("v", "2")])));
    registry.fail(Fault::Status(500)).await;
    world.repo.remove("old");
    world.repo.write("new/fleet.yaml", format!("helm: {{chart: '{url}'}}"));
    world.apply("shop", &[]).await;
    world
        .wait_for_deployment("edge", "shop-old", "held", |it| {
            says(&it["message"], "until bundle shop-new is resolved")
        })
        .await;
    edge.agent.restart().await;
    assert_heals(&edge, "default/data", "v").await;

    registry.mend().await;
    world.wait_until_removed("edge", "shop-old").await;
    wait_for_data(&edge, "default/data", "v", "2").await;
    assert_eq!(uid(&edge, "configmap default/data").await, before);
}

#[tokio::test]
async fn an_empty_render_is_refused_unless_the_bundle_allows_it() {
    let (world, edge) = one_cluster().await;
    let template = format!("{{{{ if not .Values.disabled }}}}\n{}{{{{ end }}}}", config_map("web", &[]));
    world.repo.write_chart(".", &Chart::new("web", "1.0.0").file("templates/a.yaml", template));
    deploy(&world).await;
    world.repo.write("fleet.yaml", "helm: {values: {disabled: true}}");
    assert_says(&world.atoll("apply . --name shop --wait").await.fails(1).stderr, "allowEmpty");
    edge.object("configmap default/web").await;
    world.repo.write("fleet.yaml", "allowEmpty: true\nhelm: {values: {disabled: true}}");
    deploy(&world).await;
    assert_eq!(edge.get("configmap default/web").await, None);
}

#[tokio::test]
async fn a_removal_keeps_what_it_is_asked_to_and_runs_once() {
    let (world, edge) = one_cluster().await;
    edge.start_controllers("namespace");
    let kept = "{apiVersion: v1, kind: ConfigMap, metadata: {name: marked, annotations: {helm.sh/resource-policy: keep}}}";
    for (name, kind, options, kept) in [
        ("plain", "Plain", "", kept),
        ("keep", "Keep", "keepResources: true", ""),
        ("all", "All", "deleteCRDResources: true\ndeleteNamespace: true", ""),
    ] {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("defaultNamespace: {name}\n{options}"));
        world.repo.write(
            &format!("{name}/a.yaml"),
            format!("{}---\n{kept}\n---\n{}", config_map("web", &[]), crd(kind, "")),
        );
    }
    deploy(&world).await;
    let mut backup = edge.object("configmap all/web").await;
    edge.agent.stop().await;
    world.atoll("delete source shop").await.ok();
    edge.agent.start();
    edge.wait_until_gone("namespace all").await;
    world.wait_for_status("all to be gone", |it| it.json["bundles"] == json!([])).await;
    for (object, stays) in [
        ("configmap plain/web", false),
        ("configmap plain/marked", true),
        ("configmap keep/web", true),
        ("customresourcedefinition plains.example.com", true),
        ("customresourcedefinition alls.example.com", false),
    ] {
        assert_eq!(edge.get(object).await.is_some(), stays, "{object}");
    }
    assert_eq!(edge.kubectl("get secrets -A -l atoll/vault!=agent -o name").await.ok().stdout, "");

    edge.kubectl("create namespace all").await.ok();
    backup["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|field, _| ["name", "namespace", "annotations"].contains(&field.as_str()));
    edge.apply(backup.to_string()).await;
    edge.agent.restart().await;
    // What was kept is taken up again in place.
    let before = uid(&edge, "configmap keep/web").await;
    world.atoll("apply . --name other --path keep --wait").await.ok();
    assert_eq!(uid(&edge, "configmap keep/web").await, before);
    edge.object("configmap all/web").await;
}

#[tokio::test]
async fn a_damaged_revision_or_record_is_reported_and_never_read_as_empty() {
    let (world, edge) = one_cluster().await;
    world.repo.write("stays.yaml", config_map("stays", &[("v", "1")]));
    for (release, kind) in [(1, "revision"), (3, "bundle")] {
        world.repo.write("goes.yaml", config_map("goes", &[]));
        deploy(&world).await;
        edge.agent.stop().await;
        for secret in edge
            .kubectl(&format!("get secrets -n atoll-system -l atoll/vault={kind} -o name"))
            .await
            .ok()
            .stdout
            .lines()
        {
            edge.patch(
                &secret.replace("secret/", "secret atoll-system/"),
                json!({"data": {"content": "AAAA"}}),
            )
            .await;
        }
        edge.agent.start();
        let damaged = world.wait_for_release("edge", "shop", release, "ErrApplied").await;
        assert_says(&damaged["message"], "is damaged");
        edge.object("configmap default/goes").await;

        world.repo.remove("goes.yaml");
        deploy(&world).await;
        assert_eq!(edge.get("configmap default/goes").await, None);
        assert_heals(&edge, "default/stays", "v").await;
    }
}

#[tokio::test]
async fn a_deleted_record_is_not_taken_for_an_install_that_never_began() {
    let (world, edge) = one_cluster().await;
    world.repo.write("map.yaml", config_map("map", &[]));
    deploy(&world).await;
    let stored =
        async || atoll("status --kubeconfig").arg(edge.kubeconfig()).await.stdout.contains("1/1 Ready");
    wait_until("the status to be stored", stored).await;
    edge.agent.stop().await;
    edge.kubectl("delete secrets -n atoll-system -l atoll/vault=bundle").await.ok();
    edge.agent.start();
    assert_says(&world.wait_for_state("edge", "shop", "ErrApplied").await["message"], "is damaged");
}

#[tokio::test]
async fn an_object_survives_two_renames_on_a_paused_cluster_and_a_rollback_of_its_move() {
    let (world, edge) = one_cluster().await;
    for folder in ["old", "other"] {
        world.repo.write(&format!("{folder}/fleet.yaml"), "");
        world.repo.write(&format!("{folder}/own.yaml"), config_map(folder, &[]));
    }
    world.repo.write("old/data.yaml", config_map("data", &[]));
    deploy(&world).await;
    let before = uid(&edge, "configmap default/data").await;

    world.atoll("pause cluster edge").await.ok();
    for (from, to) in [("old", "middle"), ("middle", "new")] {
        world.repo.rename(from, to);
        world.apply("shop", &[]).await;
        world
            .wait_for_deployment("edge", "shop-old", "held", |it| {
                says(&it["message"], &format!("until bundle shop-{to}"))
            })
            .await;
    }
    world.atoll("resume cluster edge").await.ok();
    world.wait_until_removed("edge", "shop-old").await;

    world.repo.rename("new/data.yaml", "other/data.yaml");
    deploy(&world).await;
    world.atoll("rollback shop-other").await.ok();
    world.wait_for_release("edge", "shop-other", 1, "Ready").await;
    assert_eq!(uid(&edge, "configmap default/data").await, before);
    assert!(!world.atoll("plan . --name shop").await.ok().stdout.contains("shop-other"));
    for words in ["why nope", "status --cluster nope", "status --bundle nope"] {
        assert_says(&world.atoll(words).await.fails(1).stderr, "there is no");
    }
}

#[tokio::test]
async fn a_namespace_stays_for_an_object_that_is_kept_in_it() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "{defaultNamespace: shop, deleteNamespace: true}");
    world.repo.write("a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: data, annotations: {helm.sh/resource-policy: keep}}}");
    deploy(&world).await;
    world.atoll("delete source shop").await.ok();
    world.wait_until_removed("edge", "shop").await;
    assert_eq!(edge.object("namespace shop").await["status"]["phase"], "Active");
}
