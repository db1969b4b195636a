//! An agent may die, or lose its API server, at any step.

use atoll_sandbox::{Cluster, Signal, World, config_map, wait_until};

use crate::support::*;

/// Installs, upgrades and removes a bundle with hooks. After each write that the agent makes, it is killed
/// or, failing that, told that the write failed. Returns the writes.
async fn lifecycle(kill: bool) -> Vec<String> {
    let world = World::start().await;
    let edge = world.prepare_cluster("edge").await;
    let (mut wire, _ready) = (edge.tripwire().await, edge.keep_workloads_ready());
    edge.agent.use_kubeconfig(wire.kubeconfig());
    edge.agent.start();
    let mut writes = Vec::new();
    let saboteur = async {
        loop {
            let trip = wire.next().await;
            writes.push(trip.write.clone());
            if kill {
                edge.agent.kill().await;
                edge.agent.start();
            }
        }
    };
    tokio::select! {
        () = saboteur => {}
        () = install_upgrade_remove(&world, &edge) => {}
    }
    writes
}

async fn install_upgrade_remove(world: &World, edge: &Cluster) {
    world.repo.write("fleet.yaml", "defaultNamespace: apps");
    for event in ["pre-install", "post-upgrade", "pre-delete"] {
        world.repo.write(&format!("{event}.yaml"), job(event, &format!("helm.sh/hook: {event}")));
    }
    world.repo.write("stays.yaml", config_map("stays", &[("v", "1")]));
    world.repo.write("goes.yaml", config_map("goes", &[]));
    world.apply("shop", &[]).await;
    assert_eq!(world.wait_for_state("edge", "shop", "Ready").await["revision"], 1);
    let before = uid(edge, "configmap apps/stays").await;

    world.repo.write("stays.yaml", config_map("stays", &[("v", "2")]));
    world.repo.remove("goes.yaml");
    world.apply("shop", &[]).await;
    assert_eq!(world.wait_for_release("edge", "shop", 2, "Ready").await["revision"], 2);
    assert_eq!(
        (data(edge, "apps/stays", "v").await, uid(edge, "configmap apps/stays").await),
        ("2".to_owned(), before)
    );
    assert_eq!(edge.get("configmap apps/goes").await, None);

    world.atoll("delete source shop").await.ok();
    world.wait_until_removed("edge", "shop").await;
    assert_eq!(edge.list("configmaps apps").await, Vec::<serde_json::Value>::new());
    assert_eq!(edge.kubectl("get secrets -A -l atoll/vault!=agent -o name").await.ok().stdout, "");
}

fn assert_each_hook_ran_once(writes: &[String]) {
    let hooks: Vec<_> = writes.iter().filter_map(|write| Some(write.split_once("/jobs/")?.1)).collect();
    assert_eq!(hooks, ["pre-install", "post-upgrade", "pre-delete"], "{writes:#?}");
    assert!(writes.len() > 30, "{writes:#?}");
}

#[tokio::test]
async fn kill_nine_after_every_write_resumes_correctly() {
    assert_each_hook_ran_once(&lifecycle(true).await);
}

#[tokio::test]
async fn losing_the_answer_to_every_write_resumes_correctly() {
    assert_each_hook_ran_once(&lifecycle(false).await);
}

#[tokio::test]
async fn an_api_server_that_goes_away_in_a_rollout_undoes_nothing() {
    let (world, edge) = one_cluster().await;
    world.repo.write("fleet.yaml", "helm: {atomic: true}");
    world.repo.write("hook.yaml", job("first", "helm.sh/hook: pre-install"));
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    world.apply("shop", &[]).await;
    let hook = edge.wait_until_exists("job default/first").await["metadata"]["uid"].take();
    edge.stop().await;
    edge.agent.wait_for_log("lost the Lease").await;
    edge.start().await;
    edge.finish_job("default/first").await;
    assert_eq!(world.wait_for_state("edge", "shop", "Ready").await["revision"], 1);
    assert_eq!(uid(&edge, "job default/first").await, hook);
    assert_heals(&edge, "default/web", "v").await;
}

#[tokio::test]
async fn of_two_agents_only_the_one_with_the_lease_writes() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    deploy(&world).await;
    let second = edge.agent.command().spawn();
    second.wait_for_output("waiting").await;
    assert_heals(&edge, "default/web", "v").await;
    assert!(!second.stderr().contains("healed"));

    // A frozen agent is alive and cannot renew. When it wakes it has been replaced, and must know.
    edge.agent.process().signal(Signal::STOP);
    second.wait_for_output("in charge").await;
    assert_heals(&edge, "default/web", "v").await;
    edge.agent.process().signal(Signal::CONT);
    edge.agent.wait_for_log("lost the Lease").await;
    assert_eq!(edge.agent.log().matches("healed").count(), 1);

    second.terminate().await.ok();
    wait_until("the first to take over", async || edge.agent.log().matches("in charge").count() == 2).await;
}
