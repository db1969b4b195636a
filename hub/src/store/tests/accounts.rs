//! What each kind of user can and cannot do with the streams.

use atoll_broker_config::streams::{ASSIGN, STATUS};
use atoll_protocol::subject;
use futures::StreamExt;

use super::*;

#[tokio::test]
async fn an_agent_gets_its_assignment_and_the_blobs_whose_digests_it_knows() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let oslo = name("Oslo.1");
    let agent = test.agent(&oslo, &SigningKey::generate()).await.unwrap().client;
    let get = async |subject| agent.request(subject, Bytes::new()).await.unwrap().payload;
    let mut live = agent.subscribe(subject::live(&oslo)).await.unwrap();
    assert!(get(subject::last_assignment(&oslo)).await.is_empty());

    for env in ["dev", "prod"] {
        let signed = assign(&test, &store, "Oslo.1", env).await;
        assert_eq!(soon(live.next()).await.unwrap().payload, signed.to_bytes());
        assert_eq!(get(subject::last_assignment(&oslo)).await, signed.to_bytes());
    }

    let blob = Blob::pack("spec");
    store.put_blob(&blob).await.unwrap();
    assert_eq!(get(subject::blob(&blob.reference().digest, 0)).await, blob.bytes());
    assert!(get("atoll.blob.*".to_owned()).await.is_empty());
}

#[tokio::test]
async fn an_agent_is_denied_every_subject_but_its_own() {
    let test = TestBroker::start().await;
    let mut agent = test.agent(&name("oslo"), &SigningKey::generate()).await.unwrap();
    let rome = name("rome");
    for subject in [
        &subject::last_assignment(&rome),
        &subject::status(&rome),
        &subject::beat(&rome),
        "atoll.status.*",
        "atoll.assign.oslo._._._",
        "atoll.live.rome._._._",
        "atoll.state.cluster.oslo",
        "atoll.chunk.a",
        "atoll.event.a",
        "atoll.api.status.get",
        "$JS.API.DIRECT.GET.ATOLL_ASSIGN",
        "$JS.API.DIRECT.GET.ATOLL_ASSIGN.atoll.assign.*.>",
        "$JS.API.STREAM.DELETE.ATOLL_ASSIGN",
        "$JS.API.CONSUMER.CREATE.ATOLL_BLOB",
    ] {
        agent.client.publish(subject.to_owned(), Bytes::new()).await.unwrap();
        let complaint = agent.complaint().await;
        assert!(
            complaint.contains(&format!("Permissions Violation for Publish to \"{subject}\"")),
            "{complaint}"
        );
    }
    for subject in [&subject::live(&rome), "atoll.live.>", "_ATOLL.rome.>", "_INBOX.>", "atoll.beat.*", ">"] {
        let _subscription = agent.client.subscribe(subject.to_owned()).await.unwrap();
        let complaint = agent.complaint().await;
        assert!(complaint.contains(&format!("Violation for Subscription to \"{subject}\"")), "{complaint}");
    }
}

#[tokio::test]
async fn no_reply_subject_of_an_agents_reaches_a_stream() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let oslo = name("oslo");
    assign(&test, &store, "oslo", "prod").await;
    assign(&test, &store, "rome", "prod").await;
    let before = last_sequences(&test).await;

    let agent = test.agent(&oslo, &SigningKey::generate()).await.unwrap().client;
    let (found, empty) = (subject::last_assignment(&oslo), subject::blob(&Digest::of(""), 0));
    for reply in [
        "atoll.assign.rome.prod._._",
        "atoll.status.rome",
        "atoll.state.cluster.rome",
        "$JS.API.STREAM.PURGE.ATOLL_ASSIGN",
        "$JS.API.STREAM.DELETE.ATOLL_ASSIGN",
    ] {
        for subject in [&found, &empty] {
            agent.publish_with_reply(subject.clone(), reply, Bytes::new()).await.unwrap();
            // A stream answers in order, so the reply above has been sent when this one arrives.
            agent.request(subject.clone(), Bytes::new()).await.unwrap();
        }
    }
    assert_eq!(last_sequences(&test).await, before);
    assert_eq!(state(&test, ASSIGN).await["messages"], 2);
    assert_eq!(state(&test, STATUS).await["messages"], 0);
}

#[tokio::test]
async fn the_events_user_hears_events_and_nothing_else() {
    let test = TestBroker::start().await;
    let (store, ..) = open(&test).await;
    let mut user = test.user("events.creds").await;
    let mut events = user.client.subscribe("atoll.event.>").await.unwrap();
    let _denied = user.client.subscribe("atoll.assign.>").await.unwrap();
    assert!(user.complaint().await.contains("Violation for Subscription"));
    user.client.publish("atoll.event.a", "made up".into()).await.unwrap();
    assert!(user.complaint().await.contains("Violation for Publish"));

    store.announce("atoll.event.a".into(), "1", "{}".into()).await.unwrap();
    assert_eq!(soon(events.next()).await.unwrap().payload, "{}");
}
