//! How the program starts, connects and fails.

use atoll_sandbox::{Chart, Command, Port, Repo, World, atoll, config_map, wait_until};

use crate::support::*;

#[tokio::test]
async fn a_missing_program_is_named_in_one_line() {
    let (world, port) = (World::start().await, Port::reserve());
    let join = world.register("edge").await;
    world.repo.write_chart(".", &Chart::greeter("web", "1.0.0"));
    let hub = atoll("hub --listen").arg(port.address()).arg("--dir").arg(world.dir().join("hub"));
    for (command, program) in [(hub, "nats-server"), (atoll("agent --join").arg(join), "helm")] {
        let failed = command.env("PATH", world.dir()).await.fails(1);
        assert!(
            failed.stderr.starts_with(&format!("error: {program} is not on PATH"))
                && failed.stderr.lines().count() == 1,
            "{failed:?}"
        );
    }
    assert_says(
        &world.atoll("render . --name r --cluster c").env("PATH", world.dir()).await.fails(1).stderr,
        "helm is not on PATH",
    );
}

#[tokio::test]
async fn wrong_usage_exits_with_2_and_a_wait_that_runs_out_with_1() {
    let world = World::start().await;
    for words in
        ["", "apply .", "status -l a=b=c", "cluster add bad*name --out x", "hub --dir x --heartbeat soon"]
    {
        world.atoll(words).await.fails(2);
    }
    world.register("edge").await;
    world.repo.write("a.yaml", config_map("web", &[]));
    assert_says(
        &world.atoll("apply . --name shop --wait --timeout 1s").await.fails(1).stderr,
        "shop is Pending on edge",
    );
    assert_says(
        &world.atoll("cluster add edge --out other.join").await.fails(1).stderr,
        "cluster edge exists",
    );
    assert_says(&world.atoll("status").env_remove("NATS_CREDS").await.fails(1).stderr, "creds");
}

#[tokio::test]
async fn a_hub_runs_on_an_existing_broker_and_is_reached_through_a_nats_context() {
    let (home, port) = (Repo::new(), Port::reserve());
    let here = |command: Command| command.dir(home.path()).env("XDG_CONFIG_HOME", home.path());
    let url = format!("nats://{}", port.address());
    here(atoll("init --dir hub --listen").arg(port.address())).await.ok();
    let _broker = here(Command::new("nats-server", "--config hub/nats-server.conf")).spawn();
    port.wait_until_open().await;
    let hub = here(atoll("hub --dir hub --server").arg(&url)).spawn();
    hub.wait_for_output("the hub is ready").await;
    here(
        Command::new("nats", "context add lab --select --server")
            .arg(&url)
            .arg("--creds")
            .arg(home.path().join("hub/admin.creds")),
    )
    .await
    .ok();
    assert_says(&here(atoll("status")).await.ok().stdout, "Nothing is deployed");
    assert_says(&here(atoll("status -l env=none")).await.ok().stdout, "No deployment matches");
    hub.terminate().await.ok();
}

#[tokio::test]
async fn a_secret_that_is_given_in_place_of_its_file_is_not_quoted() {
    let world = World::start().await;
    let read = |path: std::path::PathBuf| std::fs::read_to_string(path).unwrap();
    for (flag, secret) in [
        ("agent --name x --token", world.atoll("token create").await.ok().stdout),
        ("agent --join", read(world.register("edge").await)),
        ("status --creds", read(world.hub.dir().join("admin.creds"))),
    ] {
        let (words, flag) = flag.rsplit_once(' ').unwrap();
        let said = world.atoll(words).arg(format!("{flag}={secret}")).await.fails(1).stderr;
        assert_says(&said, "looks like a file's content");
        assert!(said.len() < 300, "{said}");
    }
}

#[tokio::test]
async fn a_removed_cluster_is_locked_out_keeps_its_workloads_and_can_join_again() {
    let (world, edge) = one_cluster().await;
    world.repo.write("a.yaml", config_map("web", &[("v", "1")]));
    deploy(&world).await;
    world.atoll("cluster remove edge").await.ok();
    edge.agent.wait_for_log("lost the broker").await;
    assert_heals(&edge, "default/web", "v").await;
    assert_eq!(world.status().await.state("edge", "shop"), "");

    edge.agent.stop().await;
    let mistaken =
        atoll("agent --join").arg(world.register("other").await).arg("--kubeconfig").arg(edge.kubeconfig());
    assert_says(&mistaken.await.fails(1).stderr, "holds the revisions of cluster edge");
    world.register("edge").await;
    edge.agent.start();
    assert_eq!(world.wait_for_state("edge", "shop", "Ready").await["revision"], 1);
    wait_until("the new key to be used", async || {
        event_types(&world, "--type cluster.joined").await.len() == 2
    })
    .await;
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let script = r#"
        source <(atoll completions bash)
        offer() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _atoll atoll "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        offer atoll roll
        offer atoll cluster add --air"#;
    let offered = Command::new("bash", "-c").arg(script).await.ok().stdout;
    assert_eq!(offered, "rollout rollback\n--air-gapped\n");
}
