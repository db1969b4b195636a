//! What is written is read back, and written once.

use atoll_broker_config::streams::{ASSIGN, BLOB, EVENT, STATE};

use futures::StreamExt;

use super::*;
use crate::store::reader::Reader;

#[tokio::test]
async fn records_of_any_size_and_name_outlive_a_crash_of_the_broker() {
    let test = TestBroker::start().await;
    let (store, snapshot, _feed) = open(&test).await;
    assert!(snapshot.records.is_empty());
    let [odd, large, gone] = ["a.b > *\r\n", "large", "gone"].map(|name| Key::new("bytes", name));
    store.put(&odd, &noise(10, 1)).await.unwrap();
    store.put(&large, &noise(700_000, 2)).await.unwrap();
    store.put(&large, &noise(1_300_000, 3)).await.unwrap();
    store.put(&gone, &noise(700_000, 4)).await.unwrap();
    store.delete(&gone).await.unwrap();
    store.put(&Key::new("other", "large"), "text").await.unwrap();
    assert_eq!(state(&test, STATE).await["messages"], 3 + 20, "three heads, and one record's parts");

    test.crash().await;
    let (store, snapshot, _feed) = open(&test).await;
    assert!(
        snapshot
            .records
            .of_kind::<Bytes>("bytes")
            .map(Result::unwrap)
            .eq([noise(10, 1), noise(1_300_000, 3)])
    );
    assert!(store.keys().contains(&odd));
    assert_eq!(store.keys().len(), 3);
    store.put(&gone, "back").await.unwrap();
}

#[tokio::test]
async fn of_two_writers_the_second_is_refused_and_its_parts_are_cleared() {
    let test = TestBroker::start().await;
    let key = Key::new("cluster", "oslo");
    for round in ["created", "replaced"] {
        let (first, second) = (open(&test).await.0, open(&test).await.0);
        first.put(&key, round).await.unwrap();
        assert!(matches!(second.put(&key, &noise(600_000, 1)).await, Err(StoreError::Conflict { .. })));
        let records: Vec<String> =
            open(&test).await.1.records.of_kind("cluster").map(Result::unwrap).collect();
        assert_eq!(records, [round]);
        assert_eq!(state(&test, STATE).await["messages"], 1);
    }
}

#[tokio::test]
async fn a_record_from_a_later_hub_is_refused_in_words() {
    let test = TestBroker::start().await;
    let head = atoll_protocol::encode(&json!({"version": 2}));
    let (store, ..) = open(&test).await;
    store.connection.publish("atoll.state.cluster.oslo".into(), HeaderMap::new(), head.into()).await.unwrap();
    assert_eq!(
        Store::open(&test.broker.client, 1, None).await.err().unwrap().to_string(),
        "cannot read record cluster oslo: it has version 2 and this program reads version 1; upgrade it"
    );
}

#[tokio::test]
async fn writing_what_is_there_moves_no_stream_even_in_a_new_session() {
    let test = TestBroker::start().await;
    let write_everything = async || {
        let (store, ..) = open(&test).await;
        store.put(&Key::new("cluster", "oslo"), "record").await.unwrap();
        store.put_blob(&Blob::pack("blob")).await.unwrap();
        assign(&test, &store, "oslo", "prod").await;
        store.announce("atoll.event.cluster.joined".into(), "oslo/1", "{}".into()).await.unwrap();
        last_sequences(&test).await
    };
    let first = write_everything().await;
    assert_eq!(state(&test, EVENT).await["messages"], 1);
    assert_eq!(write_everything().await, first);
}

#[tokio::test]
async fn a_blob_is_whole_or_absent() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let [kept, torn, deleted] = [1, 2, 3].map(|seed| Blob::pack(&noise(150_000, seed)));
    for blob in [&kept, &torn, &deleted] {
        store.put_blob(blob).await.unwrap();
    }
    store.delete_blob(&deleted.reference().digest).await.unwrap();
    store
        .connection
        .purge(BLOB, &format!("atoll.chunk.*.{}-1", torn.reference().digest.hex()))
        .await
        .unwrap();
    assert_eq!(state(&test, BLOB).await["messages"], 5);

    let (store, snapshot, _feed) = open(&test).await;
    assert!(snapshot.blobs == std::slice::from_ref(&kept));
    assert_eq!(state(&test, BLOB).await["messages"], 3);
    store.delete_blob(&kept.reference().digest).await.unwrap();
    assert_eq!(state(&test, BLOB).await["messages"], 0);
}

#[tokio::test]
async fn a_reader_goes_on_after_full_batches_and_after_one_that_timed_out() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let mut reader = Reader::start(&store.connection, EVENT, Default::default()).await.unwrap();
    let announce = async |n: u32| {
        store.announce("atoll.event.a".into(), &n.to_string(), n.to_string().into()).await.unwrap();
    };
    let mut asks = test.broker.client.subscribe("$JS.API.CONSUMER.MSG.NEXT.ATOLL_EVENT.*").await.unwrap();
    let write = async {
        // The second comes only once the first batch has ended empty.
        asks.by_ref().take(2).count().await;
        for n in 0..200 {
            announce(n).await;
        }
    };
    let read = async {
        for n in 0..200 {
            assert_eq!(reader.next().await.unwrap().message.payload, n.to_string());
        }
    };
    tokio::join!(write, read);
}

#[tokio::test]
async fn a_relabelled_cluster_has_one_assignment_also_after_a_crash_midway() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    assign(&test, &store, "oslo", "dev").await;
    assign(&test, &store, "oslo", "prod").await;
    assert_eq!(state(&test, ASSIGN).await["subjects"], json!({"atoll.assign.oslo.prod._._": 1}));

    let (subject, moved) = assignment(&test, "oslo", "dr");
    store.connection.publish(subject, HeaderMap::new(), moved.to_bytes()).await.unwrap();
    let (store, ..) = open(&test).await;
    assert_eq!(store.assigned(), [name("oslo")]);
    assert_eq!(state(&test, ASSIGN).await["subjects"], json!({"atoll.assign.oslo.dr._._": 1}));

    store.forget_cluster(&name("oslo")).await.unwrap();
    assert!(open(&test).await.0.assigned().is_empty());
}

#[tokio::test]
async fn what_is_too_large_is_refused_and_the_session_goes_on() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let long_name = store.put(&Key::new("cluster", ".".repeat(1400)), "record").await;
    assert!(matches!(long_name, Err(StoreError::TooLarge { what: "subject", .. })));
    let long_event = store.announce("atoll.event.a".into(), "1", noise(1 << 20, 1)).await;
    assert!(matches!(long_event, Err(StoreError::TooLarge { what: "message", .. })));
    store.put(&Key::new("cluster", "oslo"), "record").await.unwrap();
}

#[tokio::test]
async fn events_are_read_back_by_subject_and_time_a_page_at_a_time() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    for n in 0..6 {
        store.announce(format!("atoll.event.{}", n % 2), &n.to_string(), noise(300_000, n)).await.unwrap();
    }
    let page = async |since, after| store.events("atoll.event.0".into(), since, after).await.unwrap();
    let first = page(Some(jiff::Timestamp::MIN), None).await;
    assert!(first.events == [noise(300_000, 0), noise(300_000, 2)]);
    let last = page(None, first.next).await;
    assert!(last.events == [noise(300_000, 4)] && last.next.is_none());
    for later in [jiff::Timestamp::now(), jiff::Timestamp::MAX] {
        assert!(page(Some(later), None).await.events.is_empty());
    }
    assert_eq!(state(&test, EVENT).await["consumer_count"], 0);
}
