//! What `deploy/` holds. No container runs: the API server judges the pods, and the agent runs beside it.

use std::path::{Path, PathBuf};

use atoll_sandbox::{Command, ControlPlane, Port, World, atoll};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::write_bundle;
use crate::support::*;

fn shipped(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy").join(path)
}

/// Has the API server admit a pod of the workload, in a namespace that refuses a careless one.
async fn assert_restricted(plane: &ControlPlane, workload: &str) {
    let careless = plane.kubectl("run careless --image x --namespace atoll-system --dry-run=server").await;
    assert_says(&careless.fails(1).stderr, "violates PodSecurity \"restricted");
    let mut spec = plane.object(workload).await["spec"]["template"]["spec"].take();
    spec["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}}));
    assert_eq!(spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "probe", "namespace": "atoll-system"}, "spec": spec});
    plane.kubectl("create --dry-run=server --filename -").stdin(pod.to_string()).await.ok();
}

/// The agent as its Deployment would run it: the same arguments, Secret and ServiceAccount.
async fn as_in_its_pod(plane: &ControlPlane, dir: &Path, http: &Port) -> Command {
    let pod = plane.object("deployment atoll-system/atoll-agent").await["spec"]["template"]["spec"].take();
    let secret = plane
        .object(&format!("secret atoll-system/{}", pod["volumes"][0]["secret"]["secretName"].text()))
        .await;
    for (name, content) in secret["data"].as_object().unwrap() {
        std::fs::write(dir.join(name), BASE64_STANDARD.decode(content.text()).unwrap()).unwrap();
    }
    let token = plane
        .kubectl("create token --namespace atoll-system")
        .arg(pod["serviceAccountName"].text())
        .await
        .ok();
    let mut kubeconfig = plane.kubectl("config view --flatten --output json").await.ok().json();
    kubeconfig["users"][0]["user"] = json!({"token": token.stdout});
    std::fs::write(dir.join("kubeconfig"), kubeconfig.to_string()).unwrap();

    let (container, dir) = (&pod["containers"][0], dir.to_str().unwrap());
    let mount = container["volumeMounts"][0]["mountPath"].text();
    let args = container["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.text().replace(&mount, dir).replace("0.0.0.0:8080", &http.address()));
    atoll("").args(args).env("KUBECONFIG", format!("{dir}/kubeconfig"))
}

#[tokio::test]
async fn the_printed_manifest_installs_an_agent_that_works() {
    let (world, plane, http) = (World::start().await, ControlPlane::lease().await, Port::reserve());
    let script = format!(
        "atoll cluster manifest {} --image mine:1 | kubectl apply -f -",
        world.register("edge").await.display()
    );
    world.shell(&script).env("KUBECONFIG", plane.kubeconfig()).await.ok();
    assert_restricted(&plane, "deployment atoll-system/atoll-agent").await;
    assert_says(&plane.object("deployment atoll-system/atoll-agent").await["spec"], "mine:1");
    let _agent = as_in_its_pod(&plane, world.dir(), &http).await.spawn();
    write_bundle(&world, "web", "1");
    deploy(&world).await;
}

#[tokio::test]
async fn the_charts_install_and_the_agents_enrols_with_a_token() {
    let (world, plane, http) = (World::start().await, ControlPlane::lease().await, Port::reserve());
    plane.kubectl("apply --filename").arg(shipped("namespace.yaml")).await.ok();
    plane
        .helm("install hub --namespace atoll-system --set hosts={hub.example}")
        .arg(shipped("charts/atoll-hub"))
        .await
        .ok();
    assert_restricted(&plane, "statefulset atoll-system/atoll-hub").await;
    let token = format!("token={}", world.atoll("token create").await.ok().stdout.trim());
    plane
        .helm("install agent --namespace atoll-system --set name=edge --set")
        .arg(token)
        .arg(shipped("charts/atoll-agent"))
        .await
        .ok();

    let _agent = as_in_its_pod(&plane, world.dir(), &http).await.spawn();
    wait_for_event(&world, "--type cluster.joined").await;
    world.repo.write_chart(".", &atoll_sandbox::Chart::greeter("web", "1.0.0"));
    deploy(&world).await;
}

#[tokio::test]
async fn the_plain_manifests_are_the_charts_with_their_defaults() {
    let read = |path: &str| std::fs::read_to_string(shipped(path)).unwrap();
    for part in ["agent", "hub"] {
        let rendered = Command::new("helm", "template atoll --namespace atoll-system")
            .arg(shipped(&format!("charts/atoll-{part}")))
            .await
            .ok();
        assert!(
            read(&format!("manifests/{part}.yaml")) == read("namespace.yaml") + &rendered.stdout,
            "run `make manifests`"
        );
    }
}
