//! `atoll doctor` names what is wrong, and how to mend it.

use atoll_sandbox::{Command, Port, World, atoll};
use serde_json::{Value, json};

use crate::support::*;

/// The finding of one check, from a run that ends with this status.
async fn finding(doctor: Command, status: i32, check: &str) -> Value {
    let checks = doctor.args(["-o", "json"]).await.fails(status).json()["checks"].take();
    let found = checks.as_array().unwrap().iter().find(|it| it["check"] == check);
    found.unwrap_or_else(|| panic!("{check} is not among {checks:#}")).clone()
}

#[track_caller]
fn assert_failed(finding: &Value, message: &str, remedy: &str) {
    assert_eq!(finding["result"], "failed", "{finding}");
    assert_says(&finding["message"], message);
    assert_says(&finding["remedy"], remedy);
}

#[tokio::test]
async fn it_checks_an_operators_way_to_the_hub() {
    let (world, nobody) = (World::start().await, Port::reserve());
    let doctor = || world.atoll("doctor");
    let report = doctor().await.ok().stdout;
    for line in ["nats-server 2.", "an administrator's", "agrees with the hub's", "there is no kubeconfig"] {
        assert_says(&report, line);
    }
    world.atoll("user add auditor --role viewer --out viewer.creds").await.ok();
    assert_says(
        &finding(doctor().env("NATS_CREDS", "viewer.creds"), 0, "credentials").await["message"],
        "viewer",
    );
    world.atoll("user remove auditor").await.ok();
    assert_failed(
        &finding(doctor().env("NATS_CREDS", "viewer.creds"), 1, "credentials").await,
        "refused",
        "--creds",
    );
    assert_failed(
        &finding(doctor().env("NATS_URL", nobody.address()), 1, "broker").await,
        "cannot connect",
        "--server",
    );

    let helm = finding(doctor().env("PATH", world.dir()), 0, "helm").await;
    assert_eq!((&helm["result"], &helm["message"]), (&json!("warning"), &json!("is not on PATH")));
}

#[tokio::test]
async fn it_checks_a_site_as_its_agent_would_meet_it() {
    let world = World::start().await;
    let edge = world.prepare_cluster("edge").await;
    let with =
        |kubeconfig| atoll("doctor --join").arg(edge.agent.join_file()).arg("--kubeconfig").arg(kubeconfig);
    let doctor = || with(edge.kubeconfig());
    assert_eq!(finding(doctor(), 0, "agent").await["result"], "warning");
    assert_eq!(events(&world, "").await, [] as [Value; 0], "a check is no sign of life");
    edge.agent.start();
    wait_for_event(&world, "--type cluster.joined").await;
    let report = doctor().await.ok().stdout;
    for line in [
        "edge is let in",
        "Kubernetes v1.",
        "a cluster administrator's",
        "agrees with the API server's",
        "runs in namespace",
    ] {
        assert_says(&report, line);
    }
    assert_failed(&finding(doctor().env("PATH", world.dir()), 1, "helm").await, "not on PATH", "version 4");

    let mut config: Value = serde_json::from_slice(&std::fs::read(edge.kubeconfig()).unwrap()).unwrap();
    let (other, nobody) = (world.dir().join("other"), Port::reserve());
    config["users"][0]["user"]["as"] = "nobody".into();
    std::fs::write(&other, config.to_string()).unwrap();
    assert_failed(&finding(with(other.clone()), 1, "rights").await, "less than", "cluster-admin");
    config["clusters"][0]["cluster"]["server"] = format!("https://{}", nobody.address()).into();
    std::fs::write(&other, config.to_string()).unwrap();
    assert_failed(&finding(with(other), 1, "cluster").await, "Connection refused", "kubectl");

    world.repo.write("a.yaml", atoll_sandbox::config_map("web", &[("v", "1")]));
    deploy(&world).await;
    let mistaken = world.register("mistaken").await;
    let mistaken = || atoll("doctor --join").arg(&mistaken).arg("--kubeconfig").arg(edge.kubeconfig());
    atoll_sandbox::wait_until("the status to be stored", async || mistaken().await.code == Some(1)).await;
    assert_failed(&finding(mistaken(), 1, "agent").await, "holds the revisions of cluster edge", "--join");

    world.atoll("cluster revoke edge").await.ok();
    assert_failed(&finding(doctor(), 1, "join file").await, "refuses", "atoll cluster rotate edge");
}
