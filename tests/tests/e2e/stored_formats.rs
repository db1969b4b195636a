//! What users stored with any release still opens, whole. Each folder of `tests/fixtures` is one release's.

use std::path::{Path, PathBuf};

use atoll_sandbox::{
    Command, ControlPlane, Hub, HubOptions, Port, Process, World, atoll, wait_for, wait_until,
};
use serde_json::Value;

use crate::support::*;

fn releases() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    assert!(!releases.is_empty());
    releases
}

/// No cluster is taken for Offline while the test starts its agent.
fn new_hub() -> Hub {
    Hub::new(HubOptions { heartbeat: "60s", ..Default::default() })
}

fn agent(plane: &ControlPlane, words: &str, file: PathBuf) -> Command {
    atoll("agent --kubeconfig").arg(plane.agent_kubeconfig()).args(words.split(' ')).arg(file)
}

/// The cluster `oslo`, with the stored revisions and none of their objects.
async fn oslo(release: &Path, broker: &str) -> (Process, ControlPlane) {
    let plane = ControlPlane::lease().await;
    plane.apply("apiVersion: v1\nkind: Namespace\nmetadata: {name: atoll-system}").await;
    plane.kubectl("create --filename").arg(release.join("oslo.secrets.json")).await.ok();
    (agent(&plane, &format!("--server {broker} --join"), release.join("oslo.join")).spawn(), plane)
}

/// Whether `now` holds all that `then` did.
fn extends(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(then)) => then.iter().all(|(key, then)| extends(&now[key], then)),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(now, then)| extends(now, then))
        }
        _ => now == then,
    }
}

/// Its clusters, users, tokens and files all work, and it answers as it did.
async fn assert_whole(hub: Hub, release: &Path) {
    let world = World::around(hub).await;
    let (_oslo, plane) = oslo(release, &world.hub.url()).await;
    world.atoll("receipt apply").arg(release.join("rig.receipt")).await.ok();
    let answers: Value =
        serde_json::from_slice(&std::fs::read(release.join("answers.json")).unwrap()).unwrap();
    for (question, then) in answers.as_object().unwrap() {
        wait_for(&format!("`{question}` to answer {then:#}"), async || {
            let now = world.atoll(&format!("{question} -o json")).await.ok().json();
            if extends(&now, then) { Ok(()) } else { Err(now) }
        })
        .await;
    }
    world.atoll("status --creds").arg(release.join("viewer.creds")).await.ok();

    let words = format!("--server {} --name store --token", world.hub.url());
    let other = ControlPlane::lease().await;
    let _store = agent(&other, &words, release.join("stores.token")).spawn();
    wait_for_data(&other, "default/web", "greeting", "second").await;
    world.atoll("rollback shop-web --to 1").await.ok();
    wait_for_data(&plane, "default/web", "greeting", "first").await;
    wait_for_data(&other, "default/web", "greeting", "first").await;
}

#[tokio::test]
async fn a_hubs_folder_opens() {
    for release in releases() {
        let hub = new_hub();
        Command::new("tar", "-xzf").arg(release.join("hub.tar.gz")).dir(hub.dir()).await.ok();
        assert_whole(hub, &release).await;
    }
}

#[tokio::test]
async fn a_backup_is_restored() {
    for release in releases() {
        let hub = new_hub();
        atoll("restore").arg(release.join("hub.backup")).arg("--dir").arg(hub.dir()).await.ok();
        assert_whole(hub, &release).await;
    }
}

#[tokio::test]
async fn stored_revisions_are_maintained_with_no_hub() {
    for release in releases() {
        let nobody = Port::reserve();
        let (_agent, plane) = oslo(&release, &format!("nats://{}", nobody.address())).await;
        wait_for_data(&plane, "default/web", "greeting", "second").await;
        wait_for_data(&plane, "default/map", "v", "1").await;
        assert_heals(&plane, "default/web", "greeting").await;
    }
}

#[tokio::test]
async fn a_package_is_imported() {
    for release in releases() {
        let plane = ControlPlane::lease().await;
        let _agent = agent(&plane, "--join", release.join("rig.join")).spawn();
        let at_site = |words| atoll(words).arg("--kubeconfig").arg(plane.kubeconfig());
        wait_until("the agent", async || at_site("status").await.code == Some(0)).await;
        at_site("import").arg(release.join("rig.package")).await.ok();
        assert_eq!(data(&plane, "default/web", "greeting").await, "second");
    }
}
