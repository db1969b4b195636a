//! A chart gives the same objects as under Helm, and Helm can take over.

use atoll_sandbox::{Chart, ControlPlane};
use serde_json::{Value, json};

use crate::support::*;

const FACTS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  release: "{{ .Release.Name }} {{ .Release.Namespace }} {{ .Release.Revision }} {{ .Release.Service }}"
  upgrade: "{{ .Release.IsUpgrade }} {{ .Release.IsInstall }}"
  kubernetes: {{ .Capabilities.KubeVersion.Version }}
  apis: "{{ range list "example.com/v1/Widget" "apps/v1/Deployment" "policy/v1beta1" }}{{ $.Capabilities.APIVersions.Has . }} {{ end }}"
  found: {{ (lookup "v1" "Namespace" "" "kube-system").metadata.name }}
  values: {{ toJson .Values | quote }}
  big: "{{ .Values.big }}"
"#;
const PASSWORD: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: password}
data:
  password: {{ dig "data" "password" (randAlphaNum 16 | b64enc) (lookup "v1" "Secret" .Release.Namespace "password") }}
"#;

fn chart(version: &str) -> Chart {
    let subchart = |name: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{says: '{{{{ .Values.global.word }}}} {{{{ .Release.Revision }}}}'}}"
        )
    };
    let dependencies =
        "dependencies: [{name: one, version: 1.0.0}, {name: two, version: 1.0.0, condition: two.enabled}]";
    Chart::new("web", version)
        .file("Chart.yaml", format!("apiVersion: v2\nname: web\nversion: {version}\n{dependencies}"))
        .file("values.yaml", "dropped: default\nkept: default\nglobal: {word: hello}\ntwo: {enabled: true}")
        .file("values.schema.json", r#"{"properties": {"big": {"type": "integer"}}}"#)
        .file("crds/widget.yaml", crd("Widget", version))
        .file("templates/facts.yaml", FACTS)
        .file("templates/password.yaml", PASSWORD)
        .file(
            "templates/widget.yaml",
            "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\nspec: {}",
        )
        .file(
            "templates/guard.yaml",
            r#"{{ if not (.Capabilities.APIVersions.Has "example.com/v1") }}{{ fail "no CRD" }}{{ end }}"#,
        )
        .file("templates/web.yaml", atoll_sandbox::deployment("web", &format!("web:{version}")))
        .file(
            "templates/role.yaml",
            "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: 'web:a b?c'}",
        )
        .file("templates/test.yaml", job("test", "helm.sh/hook: test"))
        .file("charts/one/Chart.yaml", "apiVersion: v2\nname: one\nversion: 1.0.0")
        .file("charts/one/templates/a.yaml", subchart("one"))
        .file("charts/two/Chart.yaml", "apiVersion: v2\nname: two\nversion: 1.0.0")
        .file("charts/two/templates/a.yaml", subchart("two"))
}

/// All that the chart may have made, without what differs between any two clusters.
async fn objects(plane: &ControlPlane) -> Vec<Value> {
    let mut objects = vec![
        plane.object("clusterrole web:a b?c").await,
        plane.object("customresourcedefinition widgets.example.com").await,
    ];
    for kind in ["configmaps", "deployments", "widgets", "jobs"] {
        objects.extend(plane.list(&format!("{kind} apps")).await);
    }
    for object in &mut objects {
        let noise =
            json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
        object["metadata"].as_object_mut().unwrap().retain(|field, _| noise.get(field).is_none());
        let annotations =
            object["metadata"].as_object_mut().unwrap().entry("annotations").or_insert(json!({}));
        annotations.as_object_mut().unwrap().remove("atoll/owner");
        object["status"] = Value::Null;
    }
    objects
}

#[tokio::test]
async fn install_and_upgrade_give_the_objects_that_helm_gives() {
    let ((world, edge), helms) = tokio::join!(one_cluster(), ControlPlane::lease());
    let _ready = edge.keep_workloads_ready();
    let mut passwords = Vec::new();
    for (version, values) in [
        ("1.0.0", "{dropped: null, big: 10000000}"),
        ("2.0.0", "{two: {enabled: false}, global: {word: bye}}"),
    ] {
        world.repo.write_chart("chart", &chart(version));
        world.repo.write(
            "fleet.yaml",
            format!("defaultNamespace: apps\nhelm: {{chart: chart, releaseName: web, values: {values}}}"),
        );
        deploy(&world).await;
        let verb = if passwords.is_empty() { "install --create-namespace" } else { "upgrade" };
        // On a busy machine Helm can render before the API server lists the CRD that it has just made.
        let helm = || {
            helms
                .helm(&format!("{verb} web chart --namespace apps --values -"))
                .dir(world.repo.path())
                .stdin(values)
        };
        let ran = atoll_sandbox::wait_for("Helm to see its CRD", async || {
            Some(helm().await).filter(|it| !it.stderr.contains("no CRD")).ok_or("no CRD")
        });
        ran.await.ok();
        assert_eq!(objects(&edge).await, objects(&helms).await);
        passwords.push(edge.object("secret apps/password").await["data"].take());
    }
    assert_eq!(data(&edge, "apps/facts", "release").await, "web apps 2 Helm");
    assert_eq!(data(&edge, "apps/facts", "apis").await, "true true false ");
    assert_eq!(passwords[0], passwords[1]);
}

#[tokio::test]
async fn helm_sees_the_release_and_losing_its_record_harms_nothing() {
    let (world, edge) = one_cluster().await;
    world.repo.write_chart(".", &Chart::greeter("web", "1.0.0").file("templates/n.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: count}\ndata: {number: '{{ .Release.Revision }}'}"));
    let release = async |greeting: &str| {
        world.repo.write("fleet.yaml", format!("helm: {{maxHistory: 3, values: {{greeting: {greeting}}}}}"));
        deploy(&world).await;
    };
    for greeting in ["one", "two", "three", "four"] {
        release(greeting).await;
    }
    let listed = edge.helm("list -o json").await.ok().json();
    assert_eq!(
        ["name", "revision", "status", "chart"].map(|field| &listed[0][field]),
        ["shop", "4", "deployed", "web-1.0.0"]
    );
    let history = edge.helm("history shop -o json").await.ok().json();
    let history: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|it| format!("{} {}", it["revision"], (&it["status"]).text()))
        .collect();
    assert_eq!(history, ["2 superseded", "3 superseded", "4 deployed"]);
    assert_says(&edge.helm("get manifest shop").await.ok().stdout, "greeting: four");
    assert_eq!(
        edge.kubectl("get secrets -n atoll-system -l atoll/vault=revision -o name")
            .await
            .ok()
            .stdout
            .lines()
            .count(),
        3
    );

    edge.kubectl("delete secrets -l owner=helm").await.ok();
    assert_heals(&edge, "default/shop", "greeting").await;
    release("five").await;
    assert_eq!(data(&edge, "default/count", "number").await, "5");

    edge.agent.stop().await;
    edge.helm("upgrade shop . --set greeting=helm").dir(world.repo.path()).await.ok();
    assert_eq!(data(&edge, "default/shop", "greeting").await, "helm");
}

#[tokio::test]
async fn a_render_of_five_megabytes_installs_upgrades_heals_and_falls_back() {
    let (world, edge) = one_cluster().await;
    // Digests do not compress, so the stored revision takes several Secrets.
    let noise = |seed: &str| {
        (0..7_800).map(|n| atoll_protocol::Digest::of(format!("{seed}{n}")).hex()).collect::<String>()
    };
    let mut chart = Chart::greeter("big", "1.0.0");
    for kind in ('A'..='J').map(|letter| format!("Kind{letter}")) {
        chart = chart.file(&format!("templates/{kind}.yaml"), crd(&kind, &noise(&kind)));
    }
    world.repo.write_chart(
        ".",
        &chart.file(
            "templates/one.yaml",
            "apiVersion: example.com/v1\nkind: KindA\nmetadata: {name: one}\nspec: {size: 2}",
        ),
    );
    deploy(&world).await;
    assert!(
        edge.kubectl("get secrets -n atoll-system -l atoll/vault-chunk -o name")
            .await
            .ok()
            .stdout
            .lines()
            .count()
            >= 4
    );

    world.repo.write("fleet.yaml", "helm: {values: {greeting: two}}");
    deploy(&world).await;
    world.repo.write("templates/bad.yaml", "{{ fail \"no\" }}");
    world.apply("shop", &[]).await;
    world.wait_for_state("edge", "shop", "Fallback").await;
    edge.agent.restart().await;
    let crd = "customresourcedefinition kindbs.example.com";
    edge.patch(crd, json!({"spec": {"names": {"kind": "KindB"}}, "metadata": {"labels": {"app.kubernetes.io/managed-by": "me"}}})).await;
    edge.wait_for_object(crd, |it| it["metadata"]["labels"]["app.kubernetes.io/managed-by"] == "Helm").await;
    assert_heals(&edge, "default/shop", "greeting").await;
    assert_eq!(data(&edge, "default/shop", "greeting").await, "two");
}
