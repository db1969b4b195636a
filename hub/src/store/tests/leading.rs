//! The lead, when the brokers forget who has it.

use atoll_broker_config::streams::{self, LEAD};

use super::*;

fn candidate(test: &TestBroker, name: &str) -> Candidate {
    Candidate::new(&test.broker.client, 1, name.to_owned())
}

#[tokio::test]
async fn a_leader_that_was_replaced_within_its_tenure_is_not_confirmed() {
    let test = TestBroker::start().await;
    let first = soon(candidate(&test, "first").win()).await;
    first.confirm().await.unwrap();

    let connection = Connection::new(&test.broker.client, None);
    connection.publish("atoll.lead".into(), HeaderMap::new(), "second".into()).await.unwrap();
    assert!(matches!(first.confirm().await, Err(StoreError::Deposed)));
}

#[tokio::test]
async fn a_renewal_that_reuses_a_lost_sequence_number_is_another_renewal() {
    let test = TestBroker::start().await;
    let connection = Connection::new(&test.broker.client, None);
    let mut renewals = Vec::new();
    for _ in 0..2 {
        connection.create(streams::lead(1)).await.unwrap();
        connection.publish("atoll.lead".into(), HeaderMap::new(), "first".into()).await.unwrap();
        renewals.extend(connection.last(LEAD, "atoll.lead").await.unwrap());
        api(&test, &format!("STREAM.DELETE.{LEAD}"), json!({})).await;
    }
    assert_eq!(renewals[0].sequence, renewals[1].sequence);
    assert_ne!(renewals[0], renewals[1]);
}

#[tokio::test]
async fn a_call_that_outlasts_the_tenure_does_not_succeed() {
    let test = TestBroker::start().await;
    let lead = soon(candidate(&test, "first").win()).await;
    let connection = Connection::new(&test.broker.client, Some(lead.tenure.clone()));
    let deposing = async {
        test.broker.client.publish("atoll.lead", "second".into()).await.unwrap();
        lead.tenure.clone().ended().await;
    };
    assert!(matches!(connection.bounded("a write", deposing).await, Err(StoreError::Deposed)));
}
