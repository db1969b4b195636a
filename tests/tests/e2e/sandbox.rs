//! What the other tests rely on the sandbox for.

use std::path::Path;

use atoll_sandbox::*;
use serde_json::json;

const WIDGETS: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";

#[tokio::test]
async fn a_control_plane_that_is_reset_is_as_new() {
    let plane = ControlPlane::lease().await;
    plane.kubectl("create namespace shop").await.ok();
    plane.patch("namespace default", json!({"metadata": {"labels": {"left": "over"}}})).await;
    plane.apply(WIDGETS).await;
    plane.kubectl("wait --for condition=Established crd/widgets.example.com").await.ok();
    plane
        .apply("{apiVersion: example.com/v1, kind: Widget, metadata: {name: w, finalizers: [a.example/b]}}")
        .await;
    plane.object("widget w").await;
    plane.delete("clusterrolebinding agent").await;

    plane.reset().await;

    assert_eq!(plane.get("namespace shop").await, None);
    assert_eq!(plane.object("namespace default").await["metadata"]["labels"].get("left"), None);
    plane.apply(WIDGETS).await;
    plane.kubectl("wait --for condition=Established crd/widgets.example.com").await.ok();
    assert_eq!(plane.get("widget w").await, None);
    plane.kubectl("create configmap seen").env("KUBECONFIG", plane.agent_kubeconfig()).await.ok();
    let writes: Vec<_> = plane.audit().into_iter().filter(AuditEntry::is_write).map(|it| it.name).collect();
    assert_eq!(writes, ["seen"]);
}

#[tokio::test]
async fn kubectl_believes_the_statuses_that_stand_in_for_nodes() {
    let plane = ControlPlane::lease().await;
    plane.kubectl("create job doomed --image shop.example/job").await.ok();
    plane.fail_job("default/doomed").await;
    plane.kubectl("wait --for condition=Failed job/doomed").await.ok();

    let _nodes = plane.keep_workloads_ready();
    let web = deployment("web", "shop.example/web");
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
    plane.apply(kinds.map(|kind| web.replace("Deployment", kind)).join("---\n")).await;
    plane.kubectl("create job migrate --image shop.example/job").await.ok();
    plane.kubectl("rollout status deployment/web statefulset/web daemonset/web").await.ok();
    plane.kubectl("wait --for condition=Complete job/migrate").await.ok();
}

#[tokio::test]
async fn helm_pulls_from_a_registry_except_while_it_is_broken() {
    let (certificates, dir) = (Certificates::new(), Repo::new());
    dir.write("ca.pem", &certificates.ca_pem);
    let registry = Registry::start_tls(&certificates);
    registry.publish(&Chart::greeter("shop", "1.2.3"));
    let render =
        || Command::new("helm", "template shop --ca-file ca.pem --repo").arg(registry.url()).dir(dir.path());

    for (fault, symptom) in
        [(Fault::Refuse, "refused"), (Fault::Status(500), "500"), (Fault::Corrupt, "archive")]
    {
        registry.fail(fault).await;
        let failure = render().await.fails(1);
        assert!(failure.stderr.contains(symptom), "{failure:?}");
    }
    registry.fail(Fault::Hang).await;
    let before = registry.requests().len();
    let hanging = render().spawn();
    wait_until("the request", async || registry.requests().len() > before).await;
    assert!(hanging.is_running());
    registry.mend().await;
    hanging.wait().await.fails(1);

    assert!(render().await.ok().stdout.contains(r#"version: "1.2.3""#));
}

#[tokio::test]
async fn git_clones_from_the_server_only_with_its_login_and_authority() {
    let (certificates, origin, here) = (Certificates::new(), Repo::new(), Repo::new());
    origin.write("fleet.yaml", "namespace: shop");
    origin.commit("Add the shop").await;
    let server = GitServer::start_tls(&certificates);
    server.require_login("reader", "secret");
    let url = server.serve("shop", &origin);
    here.write("ca.pem", &certificates.ca_pem);
    let with_login = url.replace("://", "://reader:secret@");

    here.git("clone --depth 1").arg(&with_login).await.fails(128);
    here.git("-c http.sslCAInfo=ca.pem clone").arg(&url).env("GIT_TERMINAL_PROMPT", "0").await.fails(128);
    here.git("-c http.sslCAInfo=ca.pem clone --depth 1").arg(&with_login).await.ok();
    assert_eq!(here.read("shop/fleet.yaml"), "namespace: shop");
}

/// Runs itself as a child, which starts a process and is then killed.
#[tokio::test]
async fn nothing_outlives_a_test_process_that_is_killed() {
    if std::env::var_os("AS_THE_VICTIM").is_some() {
        let (server, folder) =
            (Command::new("sh", "-c").arg("sleep 600 & echo $!; wait").spawn(), scratch("left"));
        server.wait_for_output("\n").await;
        eprintln!("{} {} started", server.stdout().trim(), folder.path().display());
        server.wait().await;
    }
    let this_test = "--nocapture --exact sandbox::nothing_outlives_a_test_process_that_is_killed";
    let victim = Command::new(std::env::current_exe().unwrap(), this_test).env("AS_THE_VICTIM", "1").spawn();
    victim.wait_for_output(" started").await;
    let report = victim.stderr();
    let (grandchild, folder) = report.trim().trim_end_matches(" started").split_once(' ').unwrap();
    // A zombie has no command line.
    let is_alive = || std::fs::read(format!("/proc/{grandchild}/cmdline")).is_ok_and(|line| !line.is_empty());
    assert!(is_alive() && Path::new(folder).exists());

    victim.signal(Signal::KILL);

    wait_until("the grandchild to die", async || !is_alive()).await;
    wait_until("the folder to go", async || !Path::new(folder).exists()).await;
}
