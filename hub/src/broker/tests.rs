use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use async_nats::Event;
use atoll_protocol::SigningKey;
use tokio::io::AsyncReadExt;

use super::fixture::{TestBroker, free_address, soon};
use super::*;

async fn refusal(dir: &Path, location: &Location) -> String {
    causes(&Broker::start(dir, location).await.err().expect("it started"))
}

fn embedded(listen: &str) -> Location {
    Location::Embedded(Setup::on(listen))
}

#[tokio::test]
async fn a_folder_is_private_has_one_hub_and_keeps_its_keys() {
    let test = TestBroker::start().await;
    let mode = |name| fs::metadata(test.dir.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "broker", "keys.json", "admin.creds"].map(mode), [0o700, 0o700, 0o600, 0o600]);
    assert!(refusal(&test.dir, &embedded(&free_address())).await.starts_with("another hub is running in"));

    let key = test.broker.keys.signing_key().public().clone();
    let admin = fs::read(test.dir.join("admin.creds")).unwrap();
    drop(test.broker);
    // As a crash during the first start leaves it.
    fs::remove_file(test.dir.join("admin.creds")).unwrap();
    fs::write(test.dir.join("nats-server.conf"), "listen: {").unwrap();
    let broker = Broker::start(&test.dir, &test.location).await.unwrap();
    assert_eq!(*broker.keys.signing_key().public(), key);
    assert_eq!(fs::read(test.dir.join("admin.creds")).unwrap(), admin);

    broker.stop().await;
    fs::remove_file(test.dir.join("keys.json")).unwrap();
    assert!(refusal(&test.dir, &test.location).await.contains("new keys would lock every agent out"));
}

#[tokio::test]
async fn an_address_that_cannot_be_used_is_named() {
    let (dir, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = taken.local_addr().unwrap().to_string();
    assert!(refusal(dir.path(), &embedded(&address)).await.starts_with(&format!("{address} is in use; ")));
    for bad in ["4222", "localhost", ":4222", "127.0.0.1:0", "127.0.0.1:99999"] {
        assert!(refusal(dir.path(), &embedded(bad)).await.contains("write HOST:PORT"), "{bad}");
    }
}

#[tokio::test]
async fn a_broker_that_cannot_start_says_why() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("broker")).unwrap();
    fs::write(dir.path().join("broker/jetstream"), "in the way").unwrap();
    let refusal = refusal(dir.path(), &embedded(&free_address())).await;
    assert!(refusal.starts_with("nats-server did not start: ") && refusal.contains("directory"), "{refusal}");
}

#[tokio::test]
async fn an_existing_broker_must_have_been_set_up_from_the_same_folder() {
    let (ours, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let address = free_address();
    let existing = Location::Existing(vec![format!("nats://me:secret@{address}")]);
    assert!(refusal(ours.path(), &existing).await.contains("run `atoll init`"));
    let config = init(ours.path(), &Setup::on(&address)).unwrap().remove(0);
    let unreachable = refusal(ours.path(), &existing).await;
    assert!(
        unreachable.starts_with(&format!("cannot reach the broker at nats://{address}: ")),
        "{unreachable}"
    );

    let _server =
        Tethered::spawn(Tethered::command("nats-server").arg("-c").arg(config).stderr(Stdio::null()));
    let existing = Location::Existing(vec![address.clone()]);
    fixture::until(async || Broker::start(ours.path(), &existing).await.is_ok()).await;
    init(other.path(), &Setup::on(&address)).unwrap().remove(0);
    assert!(refusal(other.path(), &existing).await.contains("refuses this hub's keys"));
}

#[tokio::test]
async fn a_revoked_key_is_cut_off_alone_and_for_good() {
    let test = TestBroker::start().await;
    let oslo = "oslo".parse().unwrap();
    let [first, second, present] = [(); 3].map(|()| SigningKey::generate());
    let mut agent = test.agent(&oslo, &first).await.unwrap();

    test.broker.revoke(Account::Agents, &[first.public().clone()].into()).await.unwrap();
    while !matches!(soon(agent.events.recv()).await.unwrap(), Event::Disconnected) {}
    for _repeated in 0..2 {
        test.broker.revoke(Account::Agents, &[second.public().clone()].into()).await.unwrap();
    }
    test.crash().await;
    assert!(test.agent(&oslo, &first).await.is_none());
    assert!(test.agent(&oslo, &second).await.is_none());
    assert!(test.agent(&oslo, &present).await.is_some());
}

#[tokio::test]
async fn cutting_the_tether_kills_the_child_and_its_children() {
    let mut command = Tethered::command("sh");
    command.args(["-c", "sleep 1000 & echo \"$0\"; wait", "$HOME `x`"]).stdout(Stdio::piped());
    let mut process = Tethered::spawn(&mut command).unwrap();
    let (mut output, mut line) = (process.child.stdout.take().unwrap(), [0; 10]);
    soon(output.read_exact(&mut line)).await.unwrap();
    assert_eq!(&line, b"$HOME `x`\n");

    drop(process);
    // The pipe ends once every process that could write to it is gone.
    assert_eq!(soon(output.read(&mut line)).await.unwrap(), 0);
}
