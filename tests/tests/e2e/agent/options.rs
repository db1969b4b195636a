//! The options of a bundle that decide how it is applied.

use atoll_sandbox::{Chart, config_map, deployment};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_wait_that_times_out_fails_the_rollout_until_its_objects_are_ready() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "helm: {timeoutSeconds: 1, waitForJobs: true}");
    world.repo.write("job.yaml", job("load", ""));
    world.apply("shop", &[]).await;
    edge.wait_until_exists("job default/load").await;
    edge.patch_status("job default/load", json!({"startTime": "2030-01-01T00:00:00Z", "active": 1})).await;
    let failed = world.wait_for_state("edge", "shop", "ErrApplied").await;
    assert_eq!(failed["error"]["message"], "timed out after 1 s waiting for Job default/load to finish");
    let done = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    edge.patch_status(
        "job default/load",
        json!({"active": 0, "completionTime": "2030-01-01T00:00:01Z", "conditions": done}),
    )
    .await;
    world.wait_for_state("edge", "shop", "Ready").await;
}

#[tokio::test]
async fn atomic_undoes_an_install_and_an_upgrade_that_fail() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "helm: {atomic: true, timeoutSeconds: 1}");
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    world.repo.write("never.yaml", deployment("never", "never:1"));
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop", "ErrApplied").await["message"],
        "Deployment default/never to be ready",
    );
    edge.wait_until_gone("configmap default/web").await;

    world.repo.remove("never.yaml");
    deploy(&world).await;
    world.repo.write("a.yaml", config_map("web", &[("v", "2")]));
    world.repo.write("never.yaml", deployment("never", "never:1"));
    world.apply("shop", &[]).await;
    assert_says(&world.wait_for_state("edge", "shop", "Fallback").await["message"], "keeping release 2");
    edge.wait_until_gone("deployment default/never").await;
    assert_eq!(data(&edge, "default/web", "v").await, "1");
}

#[tokio::test]
async fn force_replaces_an_object_whole() {
    let (world, edge) = one_cluster().await;
    for (version, options, added) in
        [("1", "", None), ("2", "", Some("kept")), ("3", "helm: {force: true}", None)]
    {
        world.repo.write("fleet.yaml", options);
        world.repo.write("a.yaml", config_map("web", &[("v", version)]));
        deploy(&world).await;
        assert_eq!(edge.object("configmap default/web").await["data"]["added"].as_str(), added);
        edge.patch("configmap default/web", json!({"data": {"added": "kept"}})).await;
    }
}

#[tokio::test]
async fn take_ownership_adopts_helms_objects_and_drops_the_fields_that_the_chart_dropped() {
    let (world, edge) = one_cluster().await;
    world.repo.write_chart(
        "old",
        &Chart::new("web", "1.0.0").file("templates/a.yaml", config_map("web", &[("v", "1"), ("old", "x")])),
    );
    edge.helm("install shop old").dir(world.repo.path()).await.ok();
    world.repo.remove("old");
    let before = uid(&edge, "configmap default/web").await;
    world.repo.write("a.yaml", config_map("web", &[("v", "2")]));
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop", "Modified").await["message"],
        "not owned by us but by Helm release default/shop",
    );
    assert_eq!(edge.helm("list -o json").await.ok().json()[0]["revision"], "1");

    world.repo.write("fleet.yaml", "helm: {takeOwnership: true}");
    deploy(&world).await;
    assert_eq!(edge.object("configmap default/web").await["data"], json!({"v": "2"}));
    assert_eq!(uid(&edge, "configmap default/web").await, before);
}

#[tokio::test]
async fn a_bundle_can_do_only_what_its_service_account_may() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "serviceAccount: deployer");
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    world.apply("shop", &[]).await;
    let fails_with = async |cause| {
        world.wait_for_deployment("edge", "shop", cause, |it| says(&it["message"], cause)).await
    };
    fails_with("ServiceAccount atoll-system/deployer does not exist").await;
    edge.kubectl("create serviceaccount deployer -n atoll-system").await.ok();
    fails_with(r#"User "system:serviceaccount:atoll-system:deployer" cannot"#).await;
    assert_eq!(edge.get("configmap default/web").await, None);

    edge.kubectl("create role writer --verb * --resource configmaps").await.ok();
    edge.kubectl("create rolebinding writer --role writer --serviceaccount atoll-system:deployer").await.ok();
    world.wait_for_state("edge", "shop", "Ready").await;
    assert_heals(&edge, "default/web", "v").await;
}

#[tokio::test]
async fn a_namespace_is_created_unless_forbidden_and_only_added_to() {
    let (world, edge) = one_cluster().await;
    let marks = "namespaceLabels: {team: web}\nnamespaceAnnotations: {note: ours}";
    world.repo.write("fleet.yaml", format!("defaultNamespace: apps\ncreateNamespace: false\n{marks}"));
    world.repo.write("a.yaml", config_map("web", &[]));
    world.apply("shop", &[]).await;
    world
        .wait_for_deployment("edge", "shop", "no namespace", |it| {
            says(&it["message"], r#"namespaces "apps" not found"#)
        })
        .await;
    edge.apply("{apiVersion: v1, kind: Namespace, metadata: {name: apps, labels: {theirs: kept}}}").await;
    world.wait_for_state("edge", "shop", "Ready").await;
    let metadata = edge.object("namespace apps").await["metadata"].take();
    assert_eq!(
        [&metadata["labels"]["theirs"], &metadata["labels"]["team"], &metadata["annotations"]["note"]],
        ["kept", "web", "ours"]
    );

    world.repo.write("fleet.yaml", "namespace: confined");
    deploy(&world).await;
    edge.object("configmap confined/web").await;
    assert_eq!(edge.get("configmap apps/web").await, None);
    world.repo.write(
        "role.yaml",
        "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: wide}}",
    );
    assert_says(
        &world.atoll("apply . --name shop --wait").await.fails(1).stderr,
        "ClusterRole wide is cluster-scoped",
    );
}

#[tokio::test]
async fn a_change_in_values_from_makes_a_revision_and_its_secrets_show_nowhere() {
    let (world, edge) = one_cluster().await;
    let schema = r#"{"properties": {"greeting": {"pattern": "^[a-z]+$"}}}"#;
    world.repo.write_chart(".", &Chart::greeter("web", "1.0.0").file("values.schema.json", schema));
    world.repo.write("fleet.yaml", "helm:\n  values: {greeting: inline}\n  valuesFrom: [{configMapKeyRef: {name: plain}}, {secretKeyRef: {name: private, key: k}}]");
    let set_secret = async |values: &str| {
        edge.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "private"}, "stringData": {"k": values}}).to_string()).await;
    };
    edge.apply(config_map("plain", &[("values.yaml", "greeting: plain")])).await;
    world.apply("shop", &[]).await;
    assert_says(
        &world.wait_for_state("edge", "shop", "ErrApplied").await["message"],
        "Secret default/private does not exist",
    );
    set_secret("{}").await;
    wait_for_data(&edge, "default/shop", "greeting", "plain").await;

    set_secret("greeting: Hunter-2").await;
    assert_says(&world.wait_for_state("edge", "shop", "Fallback").await["message"], "(hidden)");
    let everything = [
        world.status().await.text,
        world.atoll("events -o json").await.stdout,
        world.hub.log(),
        edge.agent.log(),
    ];
    assert!(!everything.concat().contains("Hunter-2"));

    world.hub.stop().await;
    edge.agent.restart().await;
    set_secret("greeting: private").await;
    wait_for_data(&edge, "default/shop", "greeting", "private").await;
    world.hub.start().await;
    assert_eq!(world.wait_for_state("edge", "shop", "Ready").await["revision"], 2);
}

#[tokio::test]
async fn namespaces_and_crds_come_first_and_what_the_server_would_refuse_changes_nothing() {
    let (world, edge) = one_cluster().await;
    let _ready = edge.keep_workloads_ready();
    world.repo.write(
        "a.yaml",
        "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, namespace: own}, spec: {size: null}}",
    );
    world.repo.write(
        "b.yaml",
        deployment("web", "web:1") + "          env: [{name: A, value: '1'}, {name: A, value: '2'}]\n",
    );
    world.repo.write("c.yaml", config_map("web", &[("v", "1")]));
    world.repo.write("y.yaml", crd("Widget", ""));
    world.repo.write("z.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: own}}");
    deploy(&world).await;
    let mut written: Vec<_> = edge
        .audit()
        .into_iter()
        .filter(|it| it.is_write() && it.verb == "patch")
        .map(|it| it.resource)
        .collect();
    written.retain(|resource| resource != "leases");
    let firsts: Vec<_> = written
        .iter()
        .enumerate()
        .filter(|(at, it)| !written[..*at].contains(it))
        .map(|(_, it)| it)
        .collect();
    assert_eq!(firsts, ["namespaces", "customresourcedefinitions", "configmaps", "deployments", "widgets"]);

    world.repo.write("c.yaml", config_map("web", &[("v", "2")]));
    world.repo.write("b.yaml", deployment("web", "web:2").replace("app: web", "app: other"));
    assert_says(&world.atoll("apply . --name shop --wait").await.fails(1).stderr, "field is immutable");
    assert_eq!(data(&edge, "default/web", "v").await, "1");

    world.repo.write("b.yaml", deployment("web", "web:2") + "  strategy: {type: Recreate}\n");
    deploy(&world).await;
    assert_eq!(edge.object("deployment default/web").await["spec"]["strategy"], json!({"type": "Recreate"}));
}
