//! What each kind of login cannot do, tried on the sandbox's own broker.

use async_nats::{Client, ConnectOptions, Event};
use atoll_protocol::{Assignment, JoinFile, Signed, Token, subject};
use atoll_sandbox::{World, wait_until};
use futures::StreamExt;
use serde_json::json;
use tokio::sync::watch;

use super::write_bundle;
use crate::support::*;

const HARMFUL: [&str; 12] = [
    "atoll.assign.edge._._._",
    "atoll.live.edge._._._",
    "atoll.status.edge",
    "atoll.beat.edge",
    "atoll.lead",
    "atoll.api.cluster.remove",
    "atoll.api.blob.get",
    "$JS.API.DIRECT.GET.ATOLL_ASSIGN.atoll.assign.edge.>",
    "$JS.API.DIRECT.GET.ATOLL_STATUS.atoll.status.edge",
    "$JS.API.STREAM.INFO.ATOLL_BLOB",
    "$JS.API.STREAM.PURGE.ATOLL_ASSIGN",
    "$JS.API.STREAM.DELETE.ATOLL_STATE",
];
const PRIVATE: [&str; 5] = [">", "atoll.>", "atoll.live.*.>", "atoll.status.edge", "_ATOLL.edge.>"];

struct Guest {
    client: Client,
    complaints: watch::Receiver<String>,
}

impl Guest {
    async fn connect(world: &World, credentials: &str, inbox: &str) -> Self {
        let (complain, complaints) = watch::channel(String::new());
        let options = ConnectOptions::with_credentials(credentials).unwrap().custom_inbox_prefix(inbox);
        let options = options.event_callback(move |event| {
            if let Event::ServerError(error) = event {
                complain.send_modify(|all| *all += &error.to_string());
            }
            std::future::ready(())
        });
        Self { client: options.connect(world.hub.url()).await.unwrap(), complaints }
    }

    async fn assert_refused(&self, verb: &str, subject: &str) {
        let refusal = format!("Violation for {verb} to \"{subject}\"");
        wait_until(&refusal, async || self.complaints.borrow().contains(&refusal)).await;
    }

    /// `allowed` is a request that it may make, whose answer it tries to have delivered elsewhere.
    async fn assert_confined(&self, allowed: &str) {
        for subject in HARMFUL {
            self.client.publish(subject, "".into()).await.unwrap();
            self.assert_refused("Publish", subject).await;
            if !subject.contains('>') {
                self.client.publish_with_reply(allowed.to_owned(), subject, "".into()).await.unwrap();
            }
        }
        for subject in PRIVATE {
            let _subscription = self.client.subscribe(subject).await.unwrap();
            self.assert_refused("Subscription", subject).await;
        }
        // Answers come in order, so the misdirected ones have been sent by now.
        self.client.request(allowed.to_owned(), "".into()).await.unwrap();
    }
}

fn read_join(path: std::path::PathBuf) -> JoinFile {
    JoinFile::parse(&std::fs::read_to_string(path).unwrap()).unwrap()
}

#[tokio::test]
async fn no_role_but_the_administrators_reaches_another_cluster_or_a_stream() {
    let (world, _edge) = one_cluster().await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    let other = read_join(world.register("other").await);
    let token: Token = world.atoll("token create").await.ok().stdout.parse().unwrap();
    let mut logins = vec![
        (
            other.key.credentials(&other.jwt),
            subject::inbox_prefix(&other.cluster),
            subject::last_assignment(&other.cluster),
        ),
        (
            token.key.credentials(&token.jwt),
            subject::enrol_inbox_prefix(token.key.public()),
            subject::enrol(token.key.public()),
        ),
    ];
    for role in ["viewer", "subscriber"] {
        world.atoll(&format!("user add {role} --role {role}")).await.ok();
        logins.push((
            world.repo.read(&format!("{role}.creds")),
            "_INBOX".to_owned(),
            "atoll.api.event.list".to_owned(),
        ));
    }
    let stored = async || {
        let mut sequences = world.hub.stream_sequences().await;
        sequences.remove("ATOLL_LEAD");
        (sequences, world.status().await)
    };
    let before = stored().await;
    for (credentials, inbox, allowed) in &logins {
        Guest::connect(&world, credentials, inbox).await.assert_confined(allowed).await;
    }

    let agent = Guest::connect(&world, &logins[0].0, &logins[0].1).await;
    let listing = agent.client.request("atoll.blob.*", "".into()).await;
    assert!(listing.map_or(true, |reply| reply.payload.is_empty()));
    let enrolling = Guest::connect(&world, &logins[1].0, &logins[1].1).await;
    let request = json!({"name": "mine", "key": atoll_protocol::SigningKey::generate().public(), "labels": {"env": "prod"}});
    let reply = enrolling.client.request(logins[1].2.clone(), request.to_string().into()).await.unwrap();
    assert_says(&String::from_utf8_lossy(&reply.payload).into_owned(), "labels");
    assert_eq!(stored().await, before);
}

#[tokio::test]
async fn viewers_read_status_without_values_and_a_removed_user_is_refused() {
    let (world, _edge) = one_cluster().await;
    write_bundle(&world, "web", "1");
    deploy(&world).await;
    let by = |role: &str, words: &str| world.atoll(words).env("NATS_CREDS", format!("{role}.creds"));
    for role in ["admin", "viewer", "subscriber"] {
        world.atoll(&format!("user add {role} --role {role}")).await.ok();
        assert_says(&by(role, "events").await.ok().stdout, "is ready");
    }
    for words in ["status", "why", "cluster list", "history shop-web", "rollout shop-web"] {
        by("viewer", words).await.ok();
        assert_says(&by("subscriber", words).await.fails(1).stderr, "may not use");
    }
    for words in ["explain edge shop-web", "plan . --name shop", "pause shop-web", "user add me --role admin"]
    {
        assert_says(&by("viewer", words).await.fails(1).stderr, "may not use");
    }
    by("admin", "user remove viewer").await.ok();
    assert_says(&by("viewer", "status").await.fails(1).stderr, "refused the credentials");
    assert!(!world.atoll("user list").await.ok().stdout.contains("viewer"));
}

#[tokio::test]
async fn a_tampered_replayed_or_misaddressed_assignment_is_ignored_and_counted() {
    let (world, edge) = one_cluster().await;
    let (hub, join) = (world.hub.connect().await, read_join(edge.agent.join_file()));
    let mut published = hub.subscribe(subject::live(&join.cluster)).await.unwrap();
    hub.flush().await.unwrap();
    for value in ["1", "2"] {
        write_bundle(&world, "web", value);
        deploy(&world).await;
    }
    let old = published.next().await.unwrap();
    let mut forged = Signed::<Assignment>::from_bytes(&old.payload).unwrap().inspect().unwrap();
    forged.generation.0 *= 2;
    let misaddressed = read_join(world.register("other").await).record.to_bytes();

    for (reason, message) in [
        ("tampered", Signed::new(&forged, &join.key).to_bytes()),
        ("replayed", old.payload),
        ("misaddressed", misaddressed),
    ] {
        let series = format!("atoll_agent_assignments_ignored_total{{reason=\"{reason}\"}}");
        let before = edge.agent.metric(&series).await;
        hub.publish(old.subject.clone(), message).await.unwrap();
        wait_until(&series, async || edge.agent.metric(&series).await > before).await;
    }
    assert_eq!(data(&edge, "default/web", "v").await, "2");
    assert!(edge.agent.metric("atoll_agent_generation").await < Some(forged.generation.0));
}
