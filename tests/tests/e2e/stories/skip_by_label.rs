//! Labels decide what a cluster runs, and where its assignment is published.

use atoll_sandbox::{Chart, Registry, World, config_map};

use crate::support::*;

#[tokio::test]
async fn a_bundle_is_skipped_installed_and_uninstalled_by_a_label() {
    let (world, registry) = (World::start().await, Registry::start());
    let eks = world.add_cluster("eks provider.cattle.io=eks env=dev").await;
    let url = registry.publish(&Chart::greeter("storage", "1.0.0"));
    let unless = |key| {
        format!(
            "targetCustomizations:\n- clusterSelector: {{matchLabels: {{provider.cattle.io: eks}}}}\n  {key}: true\n"
        )
    };
    world.repo.write("storage/fleet.yaml", format!("helm: {{chart: '{url}'}}\n{}", unless("doNotDeploy")));
    world.repo.write("other/fleet.yaml", unless("skip"));
    world.repo.write("other/a.yaml", config_map("other", &[]));
    world.repo.write("web/fleet.yaml", "");
    world.repo.write("web/a.yaml", config_map("web", &[]));
    deploy(&world).await;
    let status = world.status().await;
    assert_eq!(
        ["shop-storage", "shop-other", "shop-web"].map(|it| status.state("eks", it)),
        ["Skipped", "Skipped", "Ready"]
    );
    assert_eq!(status.bundle("shop-storage")["desired"], 0);
    assert!(registry.requests().is_empty());

    world.atoll("cluster label eks provider.cattle.io=k3s").await.ok();
    world.wait_for_state("eks", "shop-storage", "Ready").await;
    eks.object("configmap default/shop-storage").await;
    world.atoll("cluster label eks provider.cattle.io=eks").await.ok();
    world.wait_for_state("eks", "shop-storage", "Skipped").await;
    assert_eq!(eks.get("configmap default/shop-storage").await, None);
}

#[tokio::test]
async fn a_new_env_label_moves_the_subject_with_no_gap_and_no_new_credentials() {
    let world = World::with_clusters(&["oslo env=dev"]).await;
    let oslo = world.cluster("oslo");
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    deploy(&world).await;
    let production = subscribe(&world, "atoll.assign.*.prod.>", &["--translate", "atoll decode"]).await;

    world.atoll("cluster label oslo env=prod site=Oslo.1").await.ok();
    production.wait_for_output("atoll.assign.oslo.prod._.Oslo=2E1").await;
    production.wait_for_output(r#""site": "Oslo.1""#).await;
    let subjects = world.nats("stream subjects ATOLL_ASSIGN --json").await.ok().json();
    assert_eq!(subjects, serde_json::json!({"atoll.assign.oslo.prod._.Oslo=2E1": 1}));

    world.repo.write("a.yaml", config_map("web", &[("v", "2")]));
    deploy(&world).await;
    oslo.agent.stop().await;
    world.repo.write("a.yaml", config_map("web", &[("v", "3")]));
    world.apply("shop", &[]).await;
    oslo.agent.start();
    wait_for_data(&oslo, "default/web", "v", "3").await;
    assert_eq!(event_types(&world, "--type deployment.removed").await, [""; 0]);
}

#[tokio::test]
async fn customizations_match_by_name_and_by_each_operator() {
    let world = World::start().await;
    world.repo.write_chart(".", &Chart::greeter("web", "1.0.0"));
    world.repo.write("named.yaml", "greeting: named");
    let by = |term: &str, greeting: &str| {
        format!(
            "- clusterSelector: {{matchExpressions: [{term}]}}\n  helm: {{values: {{greeting: {greeting}}}}}\n"
        )
    };
    let definition = [
        "defaultNamespace: apps\nhelm: {releaseName: web}\ntargetCustomizations:\n".to_owned(),
        "- clusterName: oslo\n  namespace: forced\n  helm: {valuesFiles: [named.yaml]}\n".to_owned(),
        by("{key: env, operator: In, values: [dev, test]}", "in"),
        by("{key: gpu, operator: Exists}", "exists"),
        by("{key: env, operator: DoesNotExist}", "absent"),
        by("{key: env, operator: NotIn, values: [prod]}", "notin"),
    ];
    world.repo.write("fleet.yaml", definition.concat());
    for (cluster, namespace, greeting) in [
        ("oslo --label env=dev", "forced", "named"),
        ("a --label env=test", "apps", "in"),
        ("a --label gpu=yes", "apps", "exists"),
        ("a", "apps", "absent"),
        ("a --label env=dr", "apps", "notin"),
        ("a --label env=prod", "apps", "hello"),
    ] {
        let bundle = world
            .atoll(&format!("render . --name shop -o json --cluster {cluster}"))
            .await
            .ok()
            .json()["bundles"][0]
            .take();
        assert_eq!(
            [&bundle["releaseName"], &bundle["namespace"], &bundle["objects"][0]["data"]["greeting"]],
            ["web", namespace, greeting]
        );
    }
}
