//! Operating a hub with the real NATS CLI alone.

use atoll_protocol::api;
use atoll_sandbox::{Chart, GitServer, Registry, World, config_map};

use crate::support::*;

const RUNBOOK: &str = include_str!("../../../docs/nats-cli.md");

#[tokio::test]
async fn every_command_of_the_runbook_works() {
    let (world, git, registry) =
        (World::with_clusters(&["oslo env=dev"]).await, GitServer::start(), Registry::start());
    world.repo.write("web/fleet.yaml", "");
    world.repo.write("web/a.yaml", config_map("web", &[]));
    world.repo.commit("first").await;
    for version in ["1.0.0", "2.0.0"] {
        registry.publish(&Chart::greeter("cache", version));
    }
    let (oslo, repo) = (world.cluster("oslo"), git.serve("shop", &world.repo));
    let scripts = RUNBOOK.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let scripts = scripts.map(|it| {
        it.replace("https://git.example.com/shop.git", &repo)
            .replace("https://charts.example.com", &registry.url())
    });
    let (watches, orders): (Vec<_>, Vec<_>) =
        scripts.filter(|it| !it.starts_with("export")).partition(|it| it.starts_with("nats sub"));
    let watchers: Vec<_> =
        watches.iter().flat_map(|script| script.lines()).map(|line| world.shell(line).spawn()).collect();
    for watcher in &watchers {
        watcher.wait_for_output("Subscribing on").await;
    }

    for script in orders {
        let output = world.shell(&script).await.ok();
        assert_eq!(output.stdout.contains(r#""code":"#), script.contains("no-such"), "{output:?}");
        // An operator reads each answer before the next command, by which time the cluster has acted.
        world
            .wait_for_status("the fleet to settle", |it| {
                !it.text.contains("WaitApplied") && !it.text.contains("Pending")
            })
            .await;
        let version = oslo.get("configmap default/cache").await.map(|it| (&it["data"]["version"]).text());
        for (command, expected) in [
            ("version: 1.0.0", "1.0.0"),
            ("version: 2.0.0", "1.0.0"),
            ("rollout.approve", "2.0.0"),
            ("bundle.rollback", "1.0.0"),
        ] {
            assert!(
                !script.contains(command) || version.as_deref() == Some(expected),
                "{version:?} after {script}"
            );
        }
    }
    oslo.wait_until_exists("configmap default/web").await;
    for (watcher, expected) in watchers.iter().zip([
        r#""summary":"cache on oslo is ready"#,
        "rollout.rolled-back",
        r#""kind": "assignment""#,
    ]) {
        watcher.wait_for_output(expected).await;
    }
}

#[tokio::test]
async fn the_service_lists_every_endpoint_and_refuses_with_headers_and_a_body() {
    let world = World::start().await;
    world.register("oslo").await;
    let info = world.nats("micro info atoll").await.ok().stdout;
    for subject in api::SUBJECTS {
        assert_says(&info, subject);
        assert!(
            RUNBOOK.contains(&format!("`{}`", subject.trim_start_matches("atoll.api."))),
            "{subject} is not in the runbook"
        );
        let answer = world.nats("req --raw").args([subject, r#"{"misspelt": 1}"#]).await.ok().json();
        assert_eq!(answer["code"], 400, "{subject}: {answer}");
    }
    let status = world.nats("req --raw atoll.api.status.get").arg("").await.ok().json();
    assert_eq!(status, world.status().await.json);

    let refused = world.nats("req atoll.api.cluster.pause").arg(r#"{"name": "paris"}"#).await.ok();
    assert_says(&(refused.stdout + &refused.stderr), "Nats-Service-Error-Code: 404");
    for changed in [true, false] {
        assert_eq!(
            world.nats("req --raw atoll.api.cluster.pause").arg(r#"{"name": "oslo"}"#).await.ok().json()["changed"],
            changed
        );
    }
}
