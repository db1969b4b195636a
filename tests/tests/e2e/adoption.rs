//! Taking over what real Helm has installed.

use atoll_sandbox::{Chart, Command, ControlPlane, World, config_map, deployment, wait_for};
use serde_json::{Value, json};

use crate::support::*;

const HELM_3: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.tools/helm-3/bin/helm");
const PASSWORD: &str = r#"{{- $old := lookup "v1" "Secret" .Release.Namespace "generated" }}
{apiVersion: v1, kind: Secret, metadata: {name: generated}, data: {word: {{ if $old }}{{ $old.data.word }}{{ else }}{{ randAlphaNum 9 | b64enc }}{{ end }} }}"#;

/// With `fleet`, it has the marks that Fleet adds to what it installs.
fn chart(image: &str, fleet: bool) -> Chart {
    let marks = if fleet {
        "  labels: {objectset.rio.cattle.io/hash: abc}\n  annotations: {objectset.rio.cattle.io/id: web}\ndata"
    } else {
        "data"
    };
    Chart::new("web", "1.0.0")
        .file("templates/password.yaml", PASSWORD)
        .file("templates/web.yaml", deployment("web", image))
        .file("templates/flags.yaml", config_map("flags", &[("kept", "1"), ("legacy", "{{ .Release.Revision }}")]).replace("\ndata", &format!("\n{marks}")))
        .file("templates/dropped.yaml", config_map("dropped", &[]))
        .file("templates/hook.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: first-run, annotations: {helm.sh/hook: pre-install}}}")
}

async fn install(helm: &str, chart: &Chart) -> (World, ControlPlane) {
    let (world, plane) = (World::start().await, ControlPlane::lease().await);
    std::fs::copy(plane.kubeconfig(), world.repo.path().join("oslo.kubeconfig")).unwrap();
    world.repo.write_chart("web", chart);
    let words = "install web ./web --namespace shop --create-namespace --kubeconfig oslo.kubeconfig";
    Command::new(helm, words).dir(world.repo.path()).await.ok();
    world.repo.write("web/fleet.yaml", "{defaultNamespace: shop, helm: {releaseName: web}}");
    (world, plane)
}

async fn fingerprint(plane: &ControlPlane) -> Value {
    let (web, secret) =
        (plane.object("deployment shop/web").await, plane.object("secret shop/generated").await);
    json!([
        web["metadata"]["uid"],
        web["spec"],
        secret["metadata"]["uid"],
        secret["data"],
        uid(plane, "configmap shop/first-run").await
    ])
}

async fn adopt_and_leave(helm: &str) {
    let (world, plane) = install(helm, &chart("web:1", true)).await;
    let [describe, compare, adopt, forget, upgrade] = scripts(include_str!("../../../docs/migrating.md"));
    world.repo.write_chart("web", &chart("web:1", false));
    // Edits by hand stay: one that the bundle has caught up with, and a password that was rotated.
    world.repo.write("web/templates/web.yaml", deployment("web", "web:edited"));
    plane.kubectl("set image deployment/web app=web:edited --namespace shop").await.ok();
    plane.patch("secret shop/generated", json!({"data": {"word": "cm90YXRlZA=="}})).await;
    world.shell(describe).await.ok();
    let (before, versions) = (fingerprint(&plane).await, plane.resource_versions().await);
    assert_says(&world.shell(compare).await.ok().stdout, "identical    shop/web, as bundle site-web");
    assert_eq!(plane.resource_versions().await, versions);

    world.shell(adopt).await.ok();
    // As if it had been cut short before its last write.
    plane.kubectl("annotate secret sh.helm.release.v1.web.v1 atoll/record-of- --namespace shop").await.ok();
    world.shell(adopt).await.ok();
    let agent = world.atoll("agent --join oslo.join --kubeconfig oslo.kubeconfig").spawn();
    let running = world.wait_for_release("oslo", "site-web", 1, "NotReady").await;
    assert_eq!((&running["revision"], fingerprint(&plane).await), (&json!(1), before.clone()));
    assert_eq!(
        plane.object("configmap shop/flags").await["metadata"]["labels"],
        json!({"app.kubernetes.io/managed-by": "Helm"})
    );

    world.repo.remove("web/templates/dropped.yaml");
    world.repo.write("web/templates/flags.yaml", config_map("flags", &[("kept", "2")]));
    world.apply("site", &[]).await;
    plane.wait_until_gone("configmap shop/dropped").await;
    assert_eq!(plane.object("configmap shop/flags").await["data"], json!({"kept": "2"}));
    wait_for("Helm's record", async || {
        let history = plane.helm("history web --namespace shop --output json").await.ok().json();
        if [&history[0]["status"], &history[1]["status"]] == ["superseded", "deployed"] {
            Ok(())
        } else {
            Err(history)
        }
    })
    .await;

    agent.terminate().await.ok();
    world.repo.write("web/templates/flags.yaml", config_map("flags", &[("kept", "3")]));
    for script in [forget, upgrade] {
        world.shell(script).await.ok();
    }
    assert_eq!(
        (data(&plane, "shop/flags", "kept").await, fingerprint(&plane).await),
        ("3".to_owned(), before)
    );
}

#[tokio::test]
async fn the_runbook_moves_a_release_of_helm_3_in_and_out() {
    adopt_and_leave(HELM_3).await;
}

#[tokio::test]
async fn the_runbook_moves_a_release_of_helm_4_in_and_out() {
    adopt_and_leave("helm").await;
}

#[tokio::test]
async fn a_difference_is_shown_first_and_fleets_agent_stops_the_adoption() {
    let (world, plane) = install("helm", &chart("web:1", false)).await;
    world.repo.write_chart("other", &Chart::greeter("other", "1.0.0"));
    plane.helm("install other ./other").dir(world.repo.path()).await.ok();
    world.repo.write_chart("web", &chart("web:2", false));
    world.register("oslo").await;
    world.apply("site", &["web"]).await;
    let adopt =
        |flags: &str| world.atoll(&format!("adopt --kubeconfig oslo.kubeconfig --cluster oslo {flags}"));
    let report = adopt("").await.ok().stdout;
    for words in
        ["would change shop/web", "its pods would restart", "image: web:2", "not covered  default/other"]
    {
        assert_says(&report, words);
    }

    plane.apply(deployment("fleet-agent", "fleet")).await;
    let before = fingerprint(&plane).await;
    assert_says(&adopt("--yes").await.fails(1).stderr, "Fleet's agent runs in namespace default");
    plane.patch("deployment default/fleet-agent", json!({"spec": {"replicas": 0}})).await;
    adopt("--yes").await.ok();
    assert_eq!(fingerprint(&plane).await, before);

    let _agent =
        world.atoll("agent --kubeconfig oslo.kubeconfig --join").arg(world.dir().join("oslo.join")).spawn();
    plane.wait_for_object("deployment shop/web", |it| says(&it["spec"], "web:2")).await;
    let after = fingerprint(&plane).await;
    assert_eq!([0, 2, 3, 4].map(|at| &after[at]), [0, 2, 3, 4].map(|at| &before[at]));
}
