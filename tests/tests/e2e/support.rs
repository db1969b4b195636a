//! What many tests need, in the words of their stories.

use atoll_sandbox::{Cluster, ControlPlane, Process, World, wait_for};
use serde_json::Value;

/// Asserts that a text, or a JSON string, holds another.
#[track_caller]
pub(crate) fn assert_says(said: impl Said, expected: impl AsRef<str>) {
    let (said, expected) = (said.text(), expected.as_ref());
    assert!(said.contains(expected), "expected {expected:?} in:\n{said}");
}

pub(crate) fn says(said: &Value, expected: &str) -> bool {
    said.text().contains(expected)
}

pub(crate) trait Said {
    fn text(self) -> String;
}

impl Said for &String {
    fn text(self) -> String {
        self.clone()
    }
}

impl Said for &Value {
    fn text(self) -> String {
        self.as_str().map_or_else(|| self.to_string(), str::to_owned)
    }
}

/// A hub, and one running cluster named `edge`.
pub(crate) async fn one_cluster() -> (World, Cluster) {
    let world = World::with_clusters(&["edge env=prod"]).await;
    let edge = world.cluster("edge");
    (world, edge)
}

/// A hub, and clusters that share one control plane. Each must be given its own objects.
pub(crate) async fn clusters_on_one_plane(world: World, clusters: &[&str]) -> (World, ControlPlane) {
    let plane = ControlPlane::lease().await;
    futures::future::join_all(clusters.iter().map(|cluster| world.add_cluster_on(cluster, &plane))).await;
    wait_for("every cluster to report", async || {
        let listed = world.atoll("cluster list -o json").await.ok().json();
        if says(&listed, "Pending") { Err(listed) } else { Ok(()) }
    })
    .await;
    (world, plane)
}

/// Applies the whole repository as the source `shop`, and waits until all of it is Ready.
pub(crate) async fn deploy(world: &World) {
    world.atoll("apply . --name shop --wait --timeout 100s").await.ok();
}

/// One key of the ConfigMap `NAMESPACE/NAME`.
pub(crate) async fn data(plane: &ControlPlane, config_map: &str, key: &str) -> String {
    (&plane.object(&format!("configmap {config_map}")).await["data"][key]).text()
}

pub(crate) async fn wait_for_data(plane: &ControlPlane, config_map: &str, key: &str, value: &str) {
    plane.wait_for_object(&format!("configmap {config_map}"), |it| it["data"][key] == value).await;
}

pub(crate) async fn uid(plane: &ControlPlane, object: &str) -> Value {
    plane.object(object).await["metadata"]["uid"].take()
}

/// Edits a ConfigMap, and waits until the agent has put it back.
pub(crate) async fn assert_heals(plane: &ControlPlane, config_map: &str, key: &str) {
    let before = data(plane, config_map, key).await;
    plane.patch(&format!("configmap {config_map}"), serde_json::json!({"data": {key: "tampered"}})).await;
    wait_for_data(plane, config_map, key, &before).await;
}

/// The retained events that pass the filters of `atoll events`.
pub(crate) async fn events(world: &World, filters: &str) -> Vec<Value> {
    let mut listed = world.atoll(&format!("events -o json {filters}")).await.ok().json();
    serde_json::from_value(listed["events"].take()).unwrap()
}

/// Their types, without `atoll.`.
pub(crate) async fn event_types(world: &World, filters: &str) -> Vec<String> {
    events(world, filters).await.iter().map(|event| (&event["type"]).text().replace("atoll.", "")).collect()
}

pub(crate) async fn wait_for_event(world: &World, filters: &str) -> Value {
    wait_for(&format!("an event with {filters}"), async || events(world, filters).await.pop().ok_or("none"))
        .await
}

/// `nats sub`, once it is listening.
pub(crate) async fn subscribe(world: &World, subject: &str, flags: &[&str]) -> Process {
    let subscriber = world.nats("sub").arg(subject).args(flags).spawn();
    subscriber.wait_for_output("Subscribing on").await;
    subscriber
}

/// Has the API server refuse to create or change ConfigMaps in a namespace, and waits until it does.
pub(crate) async fn forbid_config_maps(plane: &ControlPlane, namespace: &str) {
    plane
        .apply(format!(
            "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{name: frozen}}
spec:
  matchConstraints:
    resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}}]
  validations: [{{expression: \"request.namespace != '{namespace}'\", message: the namespace is frozen}}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{name: frozen}}
spec: {{policyName: frozen, validationActions: [Deny]}}"
        ))
        .await;
    let probe = format!("create configmap probe --dry-run=server -n {namespace}");
    atoll_sandbox::wait_until("the policy to hold", async || {
        plane.kubectl(&probe).await.stderr.contains("frozen")
    })
    .await;
}

/// A Job's manifest. `annotations` is the inside of a YAML flow map.
pub(crate) fn job(name: &str, annotations: &str) -> String {
    format!(
        "apiVersion: batch/v1\nkind: Job\nmetadata:\n  name: {name}\n  annotations: {{{annotations}}}\nspec:\n  \
         template:\n    spec:\n      restartPolicy: Never\n      containers: [{{name: run, image: run}}]\n"
    )
}

/// A CRD of the namespaced kind `KIND` in `example.com`, served as `v1` and `v2`, with `spec.size`.
pub(crate) fn crd(kind: &str, description: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let spec = serde_json::json!({"type": "object", "description": description, "properties": {"size": {"type": "integer", "default": 1}}});
    let status = serde_json::json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = serde_json::json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}});
    let version = |name: &str| serde_json::json!({"name": name, "served": true, "storage": name == "v1", "schema": schema, "subresources": {"status": {}}});
    let crd = serde_json::json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {"group": "example.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version("v1"), version("v2")]},
    });
    format!("{crd}\n")
}

/// One of Fleet's resources.
pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Value {
    serde_json::json!({"apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) async fn apply_resources(world: &World, resources: &[Value]) {
    let documents: String = resources.iter().map(|resource| format!("---\n{resource}\n")).collect();
    world.atoll("apply -f -").stdin(documents).await.ok();
}

/// The shell scripts of a page of the manual. A test names each, so that none goes untried.
pub(crate) fn scripts<const COUNT: usize>(page: &str) -> [&str; COUNT] {
    let scripts = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    scripts.collect::<Vec<_>>().try_into().unwrap()
}
