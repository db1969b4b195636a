//! `dependsOn`.

use atoll_sandbox::{config_map, deployment};

use crate::support::*;

#[tokio::test]
async fn a_bundle_waits_for_the_wanted_release_of_its_dependencies_also_without_the_hub() {
    let (world, edge) = one_cluster().await;
    world.repo.write("db/fleet.yaml", "labels: {tier: data}");
    world.repo.write("api/fleet.yaml", "dependsOn: [{selector: {matchLabels: {tier: data}}}]");
    world.repo.write("web/fleet.yaml", "dependsOn: [{name: shop-api}]");
    for version in ["1", "2"] {
        world.repo.write("db/a.yaml", deployment("db", &format!("db:{version}")));
        for name in ["api", "web"] {
            world.repo.write(&format!("{name}/a.yaml"), config_map(name, &[("v", version)]));
        }
        world.apply("shop", &[]).await;
        world.wait_for_state("edge", "shop-db", "NotReady").await;
        for (bundle, awaited) in [("shop-api", "shop-db"), ("shop-web", "shop-api")] {
            let message = format!("waiting for bundle {awaited} to be Ready");
            let waiting =
                world.wait_for_deployment("edge", bundle, &message, |it| it["message"] == message).await;
            assert!(waiting["state"] == "WaitApplied" && waiting["error"].is_null());
        }
        let why = world.atoll("why edge shop-web -o json").await.ok().json();
        assert_eq!(
            [&why["causes"][0]["bundle"], &why["causes"][0]["state"], &why["causes"][0]["blocks"][0]],
            ["shop-db", "NotReady", "shop-web"]
        );
        assert!(edge.get("configmap default/web").await.is_none_or(|it| it["data"]["v"] != version));

        world.hub.stop().await;
        edge.mark_ready("deployment default/db").await;
        wait_for_data(&edge, "default/web", "v", version).await;
        world.hub.start().await;
    }
}

#[tokio::test]
async fn a_cycle_is_an_error_that_names_it() {
    let (world, _edge) = one_cluster().await;
    for (name, other) in [("a", "b"), ("b", "a")] {
        world.repo.write(&format!("{name}/fleet.yaml"), format!("dependsOn: [{{name: shop-{other}}}]"));
        world.repo.write(&format!("{name}/a.yaml"), config_map(name, &[]));
    }
    assert_says(
        &world.atoll("apply . --name shop --wait").await.fails(1).stderr,
        "cycle: shop-a -> shop-b -> shop-a",
    );
    world.repo.write("b/fleet.yaml", "");
    deploy(&world).await;
}
