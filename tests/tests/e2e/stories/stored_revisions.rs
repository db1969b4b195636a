//! What was resolved keeps running, byte for byte, whatever becomes of the next request.

use atoll_sandbox::{Chart, Cluster, Fault, Registry, World, atoll, config_map, deployment};
use serde_json::{Value, json};

use crate::support::*;

const GREETING: &str = "default/shop";

fn ask(world: &World, chart: &str, greeting: &str) {
    world.repo.write("fleet.yaml", format!("helm: {{{chart}, values: {{greeting: {greeting}}}}}"));
}

async fn stored_revisions(edge: &Cluster) -> Vec<Value> {
    let secrets = edge.list("secrets atoll-system").await.into_iter();
    secrets.filter(|secret| secret["metadata"]["labels"]["atoll/vault"] == "revision").collect()
}

/// A chart that the greeting `boom` does not render, and whose schema wants a string.
fn picky(version: &str) -> Chart {
    Chart::greeter("web", version)
        .file(
            "templates/picky.yaml",
            r#"{{ if eq (toString .Values.greeting) "boom" }}{{ fail "it went boom" }}{{ end }}"#,
        )
        .file("values.schema.json", r#"{"properties": {"greeting": {"type": "string"}}}"#)
}

#[tokio::test]
async fn new_values_never_reach_an_old_chart_whatever_the_cause() {
    let ((world, edge), registry) = (one_cluster().await, Registry::start());
    let good = format!("chart: '{}'", registry.publish(&picky("1.0.0")));
    ask(&world, &good, "one");
    deploy(&world).await;
    let stored = stored_revisions(&edge).await;

    let corrupt = registry.put("/corrupt.tgz", &picky("2.0.0").pack()[..100]);
    let causes = [
        (format!("chart: '{}/absent.tgz'", registry.url()), "two", "fetch", "404"),
        (format!("chart: '{corrupt}'"), "two", "fetch", "cannot read"),
        (good.clone(), "boom", "render", "it went boom"),
        (good.clone(), "2", "render", "want string"),
        (
            format!("repo: '{}', chart: web, version: 9.x", registry.url()),
            "two",
            "fetch",
            r#"no version matches "9.x""#,
        ),
    ];
    for (release, (chart, greeting, stage, cause)) in (2..).zip(causes) {
        ask(&world, &chart, greeting);
        world.apply("shop", &[]).await;
        let fallback = world.wait_for_release("edge", "shop", release, "Fallback").await;
        assert_eq!(
            (&fallback["running"], &fallback["revision"], &fallback["error"]["stage"]),
            (&json!(1), &json!(1), &json!(stage))
        );
        assert_says(&fallback["message"], cause);
        assert_says(&fallback["message"], "keeping release 1");
        assert_eq!(data(&edge, GREETING, "greeting").await, "one");
        assert_eq!(stored_revisions(&edge).await, stored);
        if release <= 4 {
            assert_heals(&edge, GREETING, "greeting").await;
            assert_eq!(*world.status().await.deployment("edge", "shop"), fallback);
        }
    }

    ask(&world, &good, "two");
    deploy(&world).await;
    assert_eq!(data(&edge, GREETING, "greeting").await, "two");
    assert_eq!(world.status().await.deployment("edge", "shop")["revision"], 2);
}

#[tokio::test]
async fn it_holds_with_no_chart_no_cache_no_hub_and_a_restarted_agent() {
    let ((world, edge), registry) = (one_cluster().await, Registry::start());
    ask(&world, &format!("chart: '{}'", registry.publish(&picky("1.0.0"))), "one");
    deploy(&world).await;
    registry.withdraw(&picky("1.0.0"));
    edge.agent.wipe_cache();
    ask(&world, &format!("chart: '{}'", registry.url_of(&picky("2.0.0"))), "two");
    world.apply("shop", &[]).await;
    let fallback = world.wait_for_state("edge", "shop", "Fallback").await;
    let locally = async || {
        atoll("status -o json --kubeconfig").arg(edge.kubeconfig()).await.ok().json()["deployments"][0].take()
    };
    atoll_sandbox::wait_until("the status to be stored", async || locally().await == fallback).await;

    world.hub.kill().await;
    edge.agent.kill().await;
    edge.delete("configmap default/shop").await;
    edge.agent.start();
    wait_for_data(&edge, GREETING, "greeting", "one").await;
    assert_heals(&edge, GREETING, "greeting").await;
    assert_eq!(locally().await, fallback);

    registry.publish(&picky("2.0.0"));
    wait_for_data(&edge, GREETING, "greeting", "two").await;
}

#[tokio::test]
async fn a_rollout_finishes_from_its_own_manifests_before_new_values_get_a_revision() {
    let (world, edge) = one_cluster().await;
    let after = job("after-{{ .Values.greeting }}", "helm.sh/hook: 'post-install,post-upgrade'");
    let chart = Chart::greeter("web", "1.0.0")
        .file("templates/web.yaml", deployment("web", "web:1"))
        .file("templates/after.yaml", after);
    world.repo.write_chart(".", &chart);
    ask(&world, "timeoutSeconds: 600", "one");
    world.apply("shop", &[]).await;
    world
        .wait_for_deployment("edge", "shop", "waiting", |it| {
            says(&it["message"], "waiting for Deployment default/web")
        })
        .await;

    ask(&world, "timeoutSeconds: 600", "two");
    world.apply("shop", &[]).await;
    let waiting = world
        .wait_for_deployment("edge", "shop", "queued", |it| {
            says(&it["message"], "waiting for revision 1 to finish")
        })
        .await;
    assert_eq!(
        (&waiting["state"], &waiting["wanted"], &waiting["revision"]),
        (&json!("WaitApplied"), &json!(2), &json!(1))
    );
    assert_heals(&edge, GREETING, "greeting").await;

    edge.mark_ready("deployment default/web").await;
    edge.wait_until_exists("job default/after-one").await;
    assert_eq!(data(&edge, GREETING, "greeting").await, "one");
    edge.finish_job("default/after-one").await;
    edge.finish_job("default/after-two").await;
    assert_eq!(world.wait_for_release("edge", "shop", 2, "Ready").await["revision"], 2);
    assert_eq!(data(&edge, GREETING, "greeting").await, "two");
}

#[tokio::test]
async fn with_nothing_stored_the_failure_is_reported_and_nothing_is_created() {
    let ((world, edge), registry) = (one_cluster().await, Registry::start());
    let subscriber = subscribe(&world, "atoll.event.>", &[]).await;
    registry.fail(Fault::Status(404)).await;
    world.repo.write(
        "fetch/fleet.yaml",
        format!("defaultNamespace: new\nhelm: {{chart: '{}/web.tgz'}}", registry.url()),
    );
    world.repo.write_chart("render", &picky("1.0.0").file("crds/widget.yaml", crd("Widget", "")));
    world.repo.write("render/fleet.yaml", "defaultNamespace: new\nhelm: {values: {greeting: boom}}");
    world.repo.write("raw/fleet.yaml", "defaultNamespace: new");
    world.repo.write("raw/a.yaml", config_map("good", &[]));
    world.repo.write("raw/b.yaml", config_map("bad", &[]) + "surprise: true\n");
    let waited = world.atoll("apply . --name shop --path render --path raw --wait").await.fails(1);
    assert_says(&waited.stderr, "failed on 1 cluster (edge)");
    assert_says(&waited.stdout, "it went boom");
    assert_says(&waited.stdout, "cannot apply ConfigMap new/bad");

    world.apply("shop", &["*"]).await;
    for bundle in ["shop-fetch", "shop-render", "shop-raw"] {
        assert_eq!(world.wait_for_state("edge", bundle, "ErrApplied").await["running"], Value::Null);
    }
    subscriber.wait_for_output("atoll.event.deployment.failed.fleet-default.shop-fetch.edge.prod._._").await;
    assert_eq!(edge.get("namespace new").await, None);
    assert_eq!(edge.get("customresourcedefinition widgets.example.com").await, None);
    assert_eq!(stored_revisions(&edge).await, Vec::<serde_json::Value>::new());
}

#[tokio::test]
async fn raw_manifests_fall_back_too_and_a_failed_heal_shows_beside_the_failure() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("shop", &[("greeting", "one")]));
    deploy(&world).await;
    world.repo.write("a.yaml", config_map("shop", &[("greeting", "two")]));
    for (release, broken, cause) in
        [(2, "kind: [".to_owned(), "b.yaml: line 1"), (3, config_map("Bad_Name", &[]), "Bad_Name")]
    {
        world.repo.write("b.yaml", broken);
        world.apply("shop", &[]).await;
        assert_says(&world.wait_for_release("edge", "shop", release, "Fallback").await["message"], cause);
        assert_eq!(data(&edge, GREETING, "greeting").await, "one");
        assert_heals(&edge, GREETING, "greeting").await;
    }

    forbid_config_maps(&edge, "default").await;
    edge.delete("configmap default/shop").await;
    let both = world
        .wait_for_deployment("edge", "shop", "both failures", |it| {
            it["problems"][0]["reason"] == "HealFailed"
        })
        .await;
    assert_eq!(both["state"], "Fallback");
    assert_says(&both["message"], "Bad_Name");
    assert_says(&both["message"], "the namespace is frozen");

    edge.delete("validatingadmissionpolicybinding frozen").await;
    wait_for_data(&edge, GREETING, "greeting", "one").await;
}
