//! The feed, and the ways in which a session ends.

use atoll_broker_config::streams::{ASSIGN, BLOB, EVENT, STATE, STATUS};
use atoll_protocol::{Beat, BeatReply, Standing, decode, encode, subject};

use super::*;

async fn end_of(feed: &mut Feed) -> StoreError {
    match soon(feed.next()).await {
        Notice::Lost(cause) => cause,
        _ => panic!("the session goes on"),
    }
}

#[tokio::test]
async fn the_feed_gives_stored_reports_then_new_ones_and_beats_and_passes_over_junk() {
    let test = TestBroker::start().await;
    let oslo = name("Oslo.1");
    let agent = test.agent(&oslo, &SigningKey::generate()).await.unwrap().client;
    let send = async |bytes| drop(agent.request(subject::status(&oslo), bytes).await.unwrap());
    let [stored, new] = [1, 2].map(|counter| report("Oslo.1", counter));
    drop(open(&test).await);
    send(stored.to_bytes()).await;

    let (store, snapshot, mut feed) = open(&test).await;
    assert_eq!(snapshot.reports, [(oslo.clone(), stored)].into());
    send("junk".into()).await;
    send(new.to_bytes()).await;
    assert!(matches!(soon(feed.next()).await, Notice::Report(cluster, got) if cluster == oslo && got == new));

    let beat = Beat { status: Digest::of(""), generation: Generation(7), record: None };
    let reply = BeatReply { interval_ms: 5, standing: Standing::Unknown };
    agent.publish(subject::beat(&oslo), "junk".into()).await.unwrap();
    let (answer, ()) = tokio::join!(agent.request(subject::beat(&oslo), encode(&beat).into()), async {
        let Notice::Beat(heartbeat) = soon(feed.next()).await else { panic!("not a beat") };
        assert_eq!((&heartbeat.cluster, &heartbeat.beat), (&oslo, &beat));
        store.answer(&heartbeat, &reply).await;
    });
    assert_eq!(decode::<BeatReply>(&answer.unwrap().payload).unwrap(), reply);
}

#[tokio::test]
async fn a_stream_that_is_deleted_or_purged_is_noticed_and_filled_again() {
    let test = TestBroker::start().await;
    let deleted = [STATE, BLOB, ASSIGN, STATUS, EVENT].map(|stream| ("DELETE", stream));
    for (verb, stream) in deleted.into_iter().chain([STATE, BLOB, ASSIGN].map(|stream| ("PURGE", stream))) {
        let (store, ..) = open(&test).await;
        store.put(&Key::new("cluster", "oslo"), "record").await.unwrap();
        store.put_blob(&Blob::pack("blob")).await.unwrap();
        assign(&test, &store, "oslo", "prod").await;
        store.audit().await.unwrap();

        api(&test, &format!("STREAM.{verb}.{stream}"), json!({})).await;
        let audit = store.audit().await;
        assert!(
            matches!(audit, Err(StoreError::Wiped { stream: named }) if named == stream),
            "{verb} {stream}"
        );
    }
}

#[tokio::test]
async fn a_purge_ends_the_session_and_is_not_taken_for_another_writer() {
    let test = TestBroker::start().await;
    let (store, _, mut feed) = open(&test).await;
    store.put(&Key::new("cluster", "oslo"), "first").await.unwrap();
    api(&test, &format!("STREAM.PURGE.{STATE}"), json!({})).await;
    let refusal = store.put(&Key::new("cluster", "oslo"), "second").await;
    assert!(matches!(refusal, Err(StoreError::Wiped { stream: STATE })));
    assert!(matches!(end_of(&mut feed).await, StoreError::Wiped { stream: STATE }));
}

#[tokio::test]
async fn a_recreated_stream_counts_on_from_above_the_old_one() {
    let test = TestBroker::start().await;
    assign(&test, &open(&test).await.0, "oslo", "prod").await;
    let old = state(&test, ASSIGN).await["last_seq"].as_u64();
    api(&test, &format!("STREAM.DELETE.{ASSIGN}"), json!({})).await;
    assign(&test, &open(&test).await.0, "oslo", "prod").await;
    assert!(state(&test, ASSIGN).await["last_seq"].as_u64() > old);
}

#[tokio::test]
async fn a_session_does_not_outlive_its_connection() {
    let test = TestBroker::start().await;
    let (store, _, mut feed) = open(&test).await;
    test.crash().await;
    end_of(&mut feed).await;
    assert!(matches!(store.put(&Key::new("cluster", "oslo"), "late").await, Err(StoreError::Disconnected)));
    assert!(open(&test).await.1.records.is_empty());
}
