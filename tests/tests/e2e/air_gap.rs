//! Packages and receipts, for an agent that reaches neither broker nor registry.

use atoll_protocol::{Package, Signed, SigningKey};
use atoll_sandbox::{
    Chart, Cluster, Command, Fault, HubOptions, Proxy, Registry, World, config_map, deployment,
};

use crate::support::*;

fn import(world: &World, cluster: &Cluster, package: &str) -> Command {
    world
        .atoll(&format!("import {package} --timeout 60s --kubeconfig"))
        .arg(cluster.kubeconfig())
        .env_remove("NATS_URL")
}

async fn receipt(world: &World, cluster: &Cluster, name: &str) {
    world.atoll(&format!("receipt --out {name} --kubeconfig")).arg(cluster.kubeconfig()).await.ok();
}

async fn start(world: &World, description: &str) -> Cluster {
    let cluster = world.add_cluster(description).await;
    atoll_sandbox::wait_until("the agent to be in charge", async || {
        world.atoll("status --kubeconfig").arg(cluster.kubeconfig()).await.code == Some(0)
    })
    .await;
    cluster
}

/// Applies, and exports as `NAME`. The registry answers only meanwhile.
async fn export(world: &World, registry: &Registry, version: &str, name: &str) {
    registry.mend().await;
    registry.publish(&Chart::greeter("web", version));
    world.repo.write(
        "web/fleet.yaml",
        format!("helm: {{repo: '{}', chart: web, version: {version}, releaseName: web}}", registry.url()),
    );
    world.apply("shop", &["web", "extra"]).await;
    world.atoll("export --cluster rig --out").arg(name).await.ok();
    registry.fail(Fault::Refuse).await;
}

#[tokio::test]
async fn packages_install_upgrade_and_remove_and_one_may_be_skipped() {
    let (world, registry) =
        (World::with_hub(HubOptions { heartbeat: "100ms", ..Default::default() }).await, Registry::start());
    let rig = start(&world, "rig --air-gapped").await;
    world.repo.write("extra/map.yaml", config_map("extra", &[]));
    export(&world, &registry, "1.0.0", "first").await;
    assert_eq!(world.status().await.state("rig", "shop-web"), "WaitApplied");
    import(&world, &rig, "first").await.ok();
    receipt(&world, &rig, "old").await;
    world.atoll("receipt apply old").await.ok();
    assert_says(&world.atoll("status").await.ok().stdout, "receipt from");
    wait_for_event(&world, "--type rollout.completed --bundle shop-web").await;

    world.repo.write("extra/fleet.yaml", "targetCustomizations: [{clusterName: rig, doNotDeploy: true}]");
    export(&world, &registry, "2.0.0", "skipped").await;
    export(&world, &registry, "3.0.0", "third").await;
    assert_eq!(world.status().await.state("rig", "shop-web"), "WaitApplied");
    import(&world, &rig, "third").await.ok();
    assert_eq!(
        (data(&rig, "default/web", "version").await.as_str(), rig.get("configmap default/extra").await),
        ("3.0.0", None)
    );
    let cargo = rig.kubectl("get secrets -A -l atoll/vault=cargo -o name").await.ok().stdout;
    assert_eq!(cargo.lines().count(), 2, "only the last spec and chart are kept");

    let rotated =
        world.atoll("cluster rotate rig -o json --out").arg(rig.agent.join_file()).await.ok().json();
    assert_eq!(rotated["servers"], serde_json::json!([]));
    rig.agent.kill().await;
    rig.agent.wipe_cache();
    rig.agent.start();
    assert_heals(&rig, "default/web", "version").await;
    receipt(&world, &rig, "new").await;
    world.atoll("receipt apply new").await.ok();
    assert_says(&world.atoll("receipt apply old").await.fails(1).stderr, "refused");
    receipt(&world, &rig, "newer").await;
    world.atoll("receipt apply newer").await.ok();
    assert_says(&world.atoll("receipt apply new").await.ok().stdout, "or a newer one");
    world.hub.restart().await;
    let status = world.status().await;
    assert_eq!(
        (status.state("rig", "shop-web"), &status.deployment("rig", "shop-web")["running"]),
        ("Ready", &3.into())
    );
    assert_eq!(event_types(&world, "--type cluster").await, ["cluster.joined"]);
    assert!(!rig.agent.log().contains("broker"));
}

#[tokio::test]
async fn a_package_that_is_not_right_is_refused_in_words_and_changes_nothing() {
    let (world, registry) = (World::start().await, Registry::start());
    let rig = start(&world, "rig --air-gapped").await;
    world.repo.write("extra/map.yaml", config_map("extra", &[]));
    for (version, name) in [("1.0.0", "older"), ("2.0.0", "taken"), ("3.0.0", "next")] {
        export(&world, &registry, version, name).await;
    }
    import(&world, &rig, "taken").await.ok();
    world.register("other").await;
    world.atoll("export --cluster other --out misaddressed").await.ok();

    let mut bytes = std::fs::read(world.repo.path().join("next")).unwrap();
    let package = Package::parse(&bytes).unwrap();
    let (waybill, signed) = package.waybills()[0].clone();
    let blobs: Vec<_> = package.blobs_of(&waybill).cloned().collect();
    world
        .repo
        .write("forged", Package::write(vec![Signed::new(&waybill, &SigningKey::generate())], blobs.clone()));
    world.repo.write("emptied", Package::write(vec![signed], blobs.into_iter().skip(1)));
    world.repo.write("truncated", &bytes[..bytes.len() / 2]);
    *bytes.last_mut().unwrap() ^= 1;
    world.repo.write("flipped", bytes);

    let contents = async || {
        let mut versions = rig.resource_versions().await;
        versions.retain(|key, _| !key.contains("atoll.agent.errand") && !key.contains("atoll.agent.answer"));
        versions
    };
    let before = contents().await;
    for (file, words) in [
        ("older", "older than"),
        ("taken", "imported already"),
        ("misaddressed", "nothing for cluster rig"),
        ("forged", "not from this cluster's hub"),
        ("emptied", "altered"),
        ("truncated", "cut short"),
        ("flipped", "damaged"),
    ] {
        assert_says(&import(&world, &rig, file).await.fails(1).stderr, words);
    }
    assert_eq!(contents().await, before);
    import(&world, &rig, "next").await.ok();
}

#[tokio::test]
async fn a_connected_cluster_takes_a_package_while_its_link_is_down_and_fetches_what_was_left_for_it() {
    let (world, registry) = (World::start().await, Registry::start());
    let link = Proxy::to(world.hub.url().replace("nats://", "")).await;
    let rig = start(&world, &format!("rig --advertise={}", link.url())).await;
    world.repo.write("extra/map.yaml", config_map("extra", &[]));
    wait_for_event(&world, "--type cluster.joined").await;
    link.set_cut(true);
    export(&world, &registry, "1.0.0", "with-chart").await;
    assert_says(
        &world.atoll("export --cluster rig --out without").await.ok().stdout,
        "shop-web: its chart is left for the agent",
    );
    registry.mend().await;
    import(&world, &rig, "without").await.ok();

    link.set_cut(false);
    assert_eq!(world.wait_for_state("rig", "shop-web", "Ready").await["revision"], 1);
    for (version, name) in [("2.0.0", "overtaken"), ("3.0.0", "last")] {
        export(&world, &registry, version, name).await;
    }
    registry.mend().await;
    wait_for_data(&rig, "default/web", "version", "3.0.0").await;
    assert_says(&import(&world, &rig, "overtaken").await.fails(1).stderr, "older than");
}

#[tokio::test]
async fn the_runbook_delivers_a_secret_that_only_the_cluster_can_read() {
    let (world, plane) = (World::start().await, atoll_sandbox::ControlPlane::lease().await);
    let [add, pack, take, confirm, make_key, encrypt] = scripts(include_str!("../../../docs/air-gap.md"));
    std::fs::copy(plane.kubeconfig(), world.repo.path().join("rig.kubeconfig")).unwrap();
    world.shell(add).await.ok();
    let _agent = world.atoll("agent --join rig.join --kubeconfig rig.kubeconfig").spawn();
    atoll_sandbox::wait_until("the agent", async || {
        world.atoll("status --kubeconfig rig.kubeconfig").await.code == Some(0)
    })
    .await;
    world.repo.write("login/fleet.yaml", "");
    world.repo.write(
        "login/secret.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {password: hunter2}\n",
    );
    world.repo.write(
        "login/web.yaml",
        deployment("web", "registry.example/web:1")
            .replace("spec:\n  selector", "spec:\n  replicas: 0\n  selector"),
    );
    for script in [make_key, encrypt, pack] {
        world.shell(script).await.ok();
    }
    let taking = world.shell(take).spawn();
    plane.wait_until_exists("deployment default/web").await;
    plane.patch_status("deployment default/web", serde_json::json!({"observedGeneration": 1, "conditions": [{"type": "Available", "status": "True"}]})).await;
    taking.wait().await.ok();
    assert_says(&world.shell(confirm).await.ok().stdout, "1/1 Ready");
    assert_eq!(world.repo.read("images.txt"), "registry.example/web:1\n");
    assert_eq!(plane.object("secret default/login").await["data"]["password"], "aHVudGVyMg==");
}
