//! Real edits are healed, and harmless differences raise no alarm.

use atoll_sandbox::{Certificates, Cluster, HttpServer, HubOptions, World, config_map, deployment};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

const INNOCENT: &str = "
apiVersion: v1
kind: Secret
metadata: {name: text, annotations: {}}
stringData: {password: plain}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{port: 80}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: aggregated}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: 'true'}}]}
rules: []
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: injected, annotations: {cert-manager.io/inject-ca-from: a/b}}
webhooks:
- {name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {caBundle: Cg==, service: {name: s, namespace: default}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}
";

/// Adds a sidecar to each Deployment, rewrites its image, and stamps it with a number that always rises.
async fn mutating_webhook(edge: &Cluster) -> HttpServer {
    let mutate = async |Json(review): Json<Value>| {
        let containers = &review["request"]["object"]["spec"]["template"]["spec"]["containers"];
        let image =
            format!("mirror/{}", containers[0]["image"].as_str().unwrap().trim_start_matches("mirror/"));
        let mut patch = vec![
            json!({"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}),
            json!({"op": "add", "path": "/metadata/annotations/stamp", "value": jiff::Timestamp::now().to_string()}),
        ];
        let sidecar = json!({"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "sidecar", "image": "sidecar"}});
        patch.extend(containers[1].is_null().then_some(sidecar));
        let patch = BASE64_STANDARD.encode(json!(patch).to_string());
        let response = json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    };
    let certificates = Certificates::new();
    let server = HttpServer::start_tls(Router::new().fallback(mutate), &certificates);
    let webhook = json!({
        "name": "mutate.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": server.url(), "caBundle": BASE64_STANDARD.encode(&certificates.ca_pem)},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]}],
    });
    let kind = "MutatingWebhookConfiguration";
    edge.apply(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "m"}, "webhooks": [webhook]}).to_string()).await;
    atoll_sandbox::wait_until("the webhook to be called", async || {
        edge.kubectl("create deployment probe --image x --dry-run=server").await;
        !server.requests().is_empty()
    })
    .await;
    server
}

#[tokio::test]
async fn harmless_differences_are_neither_reported_nor_healed() {
    let (world, edge) = one_cluster().await;
    let (_ready, _webhook) = (edge.keep_workloads_ready(), mutating_webhook(&edge).await);
    edge.start_controllers("clusterrole-aggregation");
    let web = |image| {
        deployment("web", image)
            + "          resources: {limits: {cpu: 0.5, memory: 1024Mi}}\n  replicas: 2\n"
    };
    world.repo.write("web.yaml", web("web:1"));
    world.repo.write("innocent.yaml", INNOCENT);
    world.repo.write("once.yaml", job("once", ""));
    world.repo.write("probe.yaml", config_map("probe", &[("v", "1")]));
    edge.wait_until_exists("clusterrole system:aggregate-to-view").await;
    deploy(&world).await;

    edge.wait_for_object("clusterrole aggregated", |it| it["rules"][0].is_object()).await;
    edge.kubectl("scale deployment web --replicas 7").await.ok();
    edge.kubectl("rollout restart deployment web").await.ok();
    edge.kubectl("annotate secret text by=someone").await.ok();
    let inject = r#"[{"op":"replace","path":"/webhooks/0/clientConfig/caBundle","value":"UEVN"}]"#;
    edge.kubectl("patch validatingwebhookconfiguration injected --type json -p").arg(inject).await.ok();
    edge.wait_for_object("job default/once", |it| it["status"]["succeeded"] == 1).await;
    assert_heals(&edge, "default/probe", "v").await;
    edge.delete("job default/once").await;
    // A new agent looks at every object again, and has done so when it heals the probe.
    edge.agent.restart().await;
    assert_heals(&edge, "default/probe", "v").await;
    world.wait_for_state("edge", "shop", "Ready").await;
    let log = edge.agent.log();
    let others: Vec<_> =
        log.lines().filter(|line| line.contains("healed") && !line.contains("default/probe")).collect();
    assert_eq!(others, [""; 0]);
    assert_eq!(edge.get("job default/once").await, None);

    world.repo.write("web.yaml", web("web:2"));
    deploy(&world).await;
    assert_eq!(edge.object("deployment default/web").await["spec"]["replicas"], 7);
    assert_eq!(
        edge.object("validatingwebhookconfiguration injected").await["webhooks"][0]["clientConfig"]["caBundle"],
        "UEVN"
    );
}

#[tokio::test]
async fn real_edits_are_healed_and_announced_without_a_revision() {
    let (world, edge) = one_cluster().await;
    let _ready = edge.keep_workloads_ready();
    world.repo.write(
        "web.yaml",
        deployment("web", "web:1") + "          env: [{name: A, value: a}]\n  replicas: 2\n",
    );
    world.repo.write(
        "secret.yaml",
        "{apiVersion: v1, kind: Secret, metadata: {name: text}, stringData: {password: plain}}",
    );
    deploy(&world).await;
    let spec = edge.object("deployment default/web").await["spec"].take();
    for edit in [
        "set image deployment/web app=evil",
        "set env deployment/web A-",
        "scale deployment web --replicas 0",
        "delete deployment web",
    ] {
        edge.kubectl(edit).await.ok();
        edge.wait_for_object("deployment default/web", |it| it["spec"] == spec).await;
    }
    edge.patch("secret default/text", json!({"data": {"password": "ZXZpbA=="}})).await;
    edge.wait_for_object("secret default/text", |it| it["data"]["password"] == "cGxhaW4=").await;
    assert_eq!(world.wait_for_state("edge", "shop", "Ready").await["revision"], 1);
    assert_says(
        &wait_for_event(&world, "--type deployment.healed").await["summary"],
        "shop on edge was healed",
    );
}

#[tokio::test]
async fn a_hub_can_have_drift_only_reported_and_a_bundle_can_excuse_it() {
    let world = World::with_hub(HubOptions { args: &["--no-correct-drift"], ..Default::default() }).await;
    let edge = world.add_cluster("edge").await;
    let patches = "
diff:
  comparePatches:
  - {apiVersion: v1, kind: ConfigMap, name: web, jsonPointers: [/data/pointer]}
  - {apiVersion: v1, kind: ConfigMap, namespace: default, name: web, operations: [{op: remove, path: /data/operation}]}
  - {apiVersion: v1, kind: ConfigMap, namespace: default, name: 'opt.*', operations: [{op: ignore}]}
ignore: {conditions: [{type: Stalled, status: 'True'}]}";
    world.repo.write("fleet.yaml", patches);
    world.repo.write("a.yaml", config_map("web", &[("pointer", "1"), ("operation", "1"), ("v", "1")]));
    world.repo.write("b.yaml", config_map("optional", &[]));
    world.repo.write(
        "c.yaml",
        crd("Widget", "") + "---\n{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}",
    );
    deploy(&world).await;
    edge.delete("configmap default/optional").await;
    edge.patch_status("widget default/w", json!({"conditions": [{"type": "Stalled", "status": "True"}]}))
        .await;
    edge.patch("configmap default/web", json!({"data": {"pointer": "2", "operation": "2", "v": "2"}})).await;
    assert_eq!(
        world.wait_for_state("edge", "shop", "Modified").await["message"],
        "ConfigMap default/web is modified: data.v"
    );
    for (value, state) in [("1", "Ready"), ("3", "Modified")] {
        edge.patch("configmap default/web", json!({"data": {"v": value}})).await;
        world.wait_for_state("edge", "shop", state).await;
    }
    let events = event_types(&world, "--type deployment.drifted,deployment.healed").await;
    assert_eq!(events, ["deployment.drifted", "deployment.healed", "deployment.drifted"]);

    world.repo.write("fleet.yaml", format!("{patches}\ncorrectDrift: {{enabled: true}}"));
    deploy(&world).await;
    assert_eq!(
        edge.object("configmap default/web").await["data"],
        json!({"pointer": "2", "operation": "2", "v": "1"})
    );
    edge.patch_status(
        "widget default/w",
        json!({"conditions": [{"type": "Ready", "status": "False", "message": "it is cold"}]}),
    )
    .await;
    assert_says(&world.wait_for_state("edge", "shop", "NotReady").await["message"], "it is cold");
}

#[tokio::test]
async fn healing_that_keeps_being_undone_backs_off_and_names_the_other_manager() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("web", &[("v", "ours")]));
    deploy(&world).await;
    let rival = async {
        loop {
            wait_for_data(&edge, "default/web", "v", "ours").await;
            edge.patch("configmap default/web", json!({"data": {"v": "theirs"}})).await;
        }
    };
    let fought = tokio::select! {
        () = rival => unreachable!(),
        fought = world.wait_for_state("edge", "shop", "Modified") => fought,
    };
    assert_says(&fought["message"], "cannot be healed: someone-else keeps undoing the heal");
    assert!(edge.agent.log().matches("healed: ").count() <= 6);
    wait_for_data(&edge, "default/web", "v", "ours").await;
}

#[tokio::test]
async fn a_deployment_that_is_not_ready_shows_its_pods_trouble() {
    let (world, edge) = one_cluster().await;
    edge.start_controllers("deployment,replicaset");
    world.repo.write("web.yaml", deployment("web", "web:missing"));
    world.apply("shop", &[]).await;
    let pod =
        atoll_sandbox::wait_for("a pod", async || edge.list("pods default").await.pop().ok_or("none")).await;
    let pod = format!("pod default/{}", (&pod["metadata"]["name"]).text());
    for (reason, last, message) in [
        ("ImagePullBackOff", json!({}), "container app cannot pull web:missing (ImagePullBackOff)"),
        (
            "CrashLoopBackOff",
            json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}}),
            "OOMKilled, exit code 137",
        ),
    ] {
        let container = json!({"name": "app", "image": "web:missing", "imageID": "", "ready": false, "restartCount": 3, "state": {"waiting": {"reason": reason}}, "lastState": last});
        edge.patch_status(&pod, json!({"containerStatuses": [container]})).await;
        let shows_it = |it: &Value| it["state"] == "NotReady" && says(&it["message"], message);
        world.wait_for_deployment("edge", "shop", message, shows_it).await;
    }
}
