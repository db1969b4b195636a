//! A dead registry hurts only the clusters that use it.

use atoll_sandbox::{Chart, Fault, Registry, World};

use crate::support::*;

#[tokio::test]
async fn a_dead_registry_holds_back_only_its_own_cluster() {
    let world = World::with_clusters(&["dev env=dev", "prod env=prod", "dr env=dr"]).await;
    let registries = ["dev", "prod", "dr", "unused"].map(|site| (site, Registry::start()));
    let (dr, dr_registry) = (world.cluster("dr"), &registries[2].1);
    let release = async |version: &str| {
        let mut definition = "targetCustomizations:\n".to_owned();
        for (site, registry) in &registries {
            let url = registry.publish(&Chart::greeter("web", version));
            definition +=
                &format!("- clusterSelector: {{matchLabels: {{env: {site}}}}}\n  helm: {{chart: '{url}'}}\n");
        }
        world.repo.write("web/fleet.yaml", definition);
        world.apply("shop", &[]).await;
    };
    let subscriber = subscribe(&world, "atoll.event.>", &[]).await;
    release("1.0.0").await;
    deploy(&world).await;

    let faults =
        [(Fault::Refuse, "connection refused"), (Fault::Status(500), "500"), (Fault::Hang, "nothing")];
    for (number, (fault, cause)) in (2..).zip(faults) {
        let (old, new) = (format!("{}.0.0", number - 1), format!("{number}.0.0"));
        dr_registry.fail(fault).await;
        release(&new).await;
        for site in ["dev", "prod"] {
            world.wait_for_release(site, "shop-web", number, "Ready").await;
            assert_eq!(data(&world.cluster(site), "default/shop-web", "version").await, new);
        }
        if fault == Fault::Hang {
            // The others are done while dr's request is still hanging, and dr still heals.
            assert_eq!(world.status().await.state("dr", "shop-web"), "WaitApplied");
            assert_heals(&dr, "default/shop-web", "greeting").await;
        }
        let fallback = world.wait_for_release("dr", "shop-web", number, "Fallback").await;
        assert_says(&fallback["message"], format!("{}/web-{new}.tgz", dr_registry.url()));
        assert_says(&fallback["error"]["message"], cause);
        assert_eq!(
            (&fallback["running"], &fallback["error"]["stage"]),
            (&(number - 1).into(), &"fetch".into())
        );
        assert_eq!(data(&dr, "default/shop-web", "version").await, old);

        dr_registry.mend().await;
        world.wait_for_release("dr", "shop-web", number, "Ready").await;
        assert_eq!(data(&dr, "default/shop-web", "version").await, new);
    }

    // One request for each version is its own agent's, so nobody else made one.
    for (site, registry) in [&registries[0], &registries[1]] {
        let paths: Vec<_> = registry.requests().into_iter().map(|request| request.path).collect();
        assert_eq!(paths, [1, 2, 3, 4].map(|major| format!("/web-{major}.0.0.tgz")), "{site}");
    }
    assert!(registries[3].1.requests().is_empty());
    for subject in [
        "deployment.ready.fleet-default.shop-web.dev.dev._._",
        "deployment.fallback.fleet-default.shop-web.dr.dr._._",
    ] {
        subscriber.wait_for_output(&format!("atoll.event.{subject}")).await;
    }
    let on_dr = event_types(&world, "--cluster dr --type deployment.fallback,deployment.recovered").await;
    assert_eq!(on_dr, ["deployment.fallback", "deployment.recovered"].repeat(3));
}

#[tokio::test]
async fn neither_hub_nor_command_line_contacts_a_registry() {
    let (world, registry) = (World::start().await, Registry::start());
    let edge = world.prepare_cluster("edge").await;
    registry.publish(&Chart::greeter("web", "1.0.0"));
    world
        .repo
        .write("web/fleet.yaml", format!("helm: {{repo: '{}', chart: web, version: 1.x}}", registry.url()));
    world.apply("shop", &[]).await;
    assert_eq!(world.status().await.state("edge", "shop-web"), "Pending");
    assert!(registry.requests().is_empty());

    edge.agent.start();
    assert_eq!(world.wait_for_state("edge", "shop-web", "Ready").await["chart"]["version"], "1.0.0");
    assert_eq!(registry.requests().len(), 2);
}
