//! Helm's hooks.

use atoll_sandbox::{Chart, config_map};
use serde_json::Value;

use crate::support::*;

#[tokio::test]
async fn hooks_run_in_their_phases_by_weight_and_never_when_healing() {
    let (world, edge) = one_cluster().await;
    let hooks = [
        job("a-second", "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '5'"),
        job(
            "b-first",
            "helm.sh/hook: pre-install, helm.sh/hook-weight: '-1', helm.sh/hook-delete-policy: hook-succeeded",
        ),
        job("after", "helm.sh/hook: 'post-install,post-upgrade'"),
        job("backup", "helm.sh/hook: pre-delete"),
        job("sweep", "helm.sh/hook: post-delete, helm.sh/hook-delete-policy: hook-succeeded"),
    ];
    world
        .repo
        .write_chart(".", &Chart::greeter("web", "1.0.0").file("templates/hooks.yaml", hooks.join("---\n")));
    let waits_for = async |hook: &str| {
        world
            .wait_for_deployment("edge", "shop", hook, |it| {
                says(&it["message"], &format!("waiting for the {hook}"))
            })
            .await;
        let jobs = edge.list("jobs default").await;
        let jobs: Vec<_> = jobs.iter().map(|job| (&job["metadata"]["name"]).text()).collect();
        (
            jobs.join(" "),
            edge.get("configmap default/shop")
                .await
                .map(|it| (&it["data"]["greeting"]).text())
                .unwrap_or_default(),
        )
    };
    let step = async |event: &str, name: &str, jobs: &str, greeting: &str| {
        assert_eq!(
            waits_for(&format!("{event} hook Job default/{name}")).await,
            (jobs.to_owned(), greeting.to_owned())
        );
        edge.finish_job(&format!("default/{name}")).await;
    };
    world.apply("shop", &[]).await;
    step("pre-install", "b-first", "b-first", "").await;
    step("pre-install", "a-second", "a-second b-first", "").await;
    step("post-install", "after", "a-second after", "hello").await;
    world.wait_for_state("edge", "shop", "Ready").await;

    let first_run = uid(&edge, "job default/a-second").await;
    edge.delete("job default/after").await;
    assert_heals(&edge, "default/shop", "greeting").await;
    assert_eq!(
        (uid(&edge, "job default/a-second").await, edge.get("job default/after").await),
        (first_run.clone(), None)
    );

    world.repo.write("fleet.yaml", "helm: {values: {greeting: two}}");
    world.apply("shop", &[]).await;
    step("pre-upgrade", "a-second", "a-second", "hello").await;
    assert_ne!(uid(&edge, "job default/a-second").await, first_run);
    step("post-upgrade", "after", "a-second after", "two").await;
    world.wait_for_release("edge", "shop", 2, "Ready").await;

    world.atoll("delete source shop").await.ok();
    step("pre-delete", "backup", "a-second after backup", "two").await;
    step("post-delete", "sweep", "a-second after backup sweep", "").await;
    world.wait_until_removed("edge", "shop").await;
    assert_eq!(edge.get("job default/sweep").await, None);
}

#[tokio::test]
async fn a_hook_that_fails_before_an_upgrade_leaves_the_old_revision_running() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    world.repo.write(
        "hook.yaml",
        job("migrate", "helm.sh/hook: pre-upgrade, helm.sh/hook-delete-policy: hook-failed"),
    );
    deploy(&world).await;
    world.repo.write("a.yaml", config_map("web", &[("v", "2")]));
    world.apply("shop", &[]).await;
    edge.fail_job("default/migrate").await;
    let fallback = world.wait_for_state("edge", "shop", "Fallback").await;
    assert_says(&fallback["message"], "the pre-upgrade hook Job default/migrate failed");
    assert_eq!(fallback["error"]["retrying"], Value::Bool(false));
    assert_eq!(edge.get("job default/migrate").await, None);
    assert_heals(&edge, "default/web", "v").await;
    assert_eq!(data(&edge, "default/web", "v").await, "1");

    world.atoll("resync shop").await.ok();
    edge.finish_job("default/migrate").await;
    wait_for_data(&edge, "default/web", "v", "2").await;
}

#[tokio::test]
async fn a_hook_that_fails_before_a_removal_keeps_the_objects_and_is_run_again() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("web", &[]));
    world.repo.write("hook.yaml", job("backup", "helm.sh/hook: pre-delete"));
    deploy(&world).await;
    world.atoll("delete source shop").await.ok();
    let first_run = edge.wait_until_exists("job default/backup").await["metadata"]["uid"].take();
    edge.fail_job("default/backup").await;
    edge.wait_for_object("job default/backup", |it| it["metadata"]["uid"] != first_run).await;
    assert_says(&world.wait_for_state("edge", "shop", "Removing").await["message"], "backup failed");
    edge.object("configmap default/web").await;
    edge.finish_job("default/backup").await;
    edge.wait_until_gone("configmap default/web").await;
}
