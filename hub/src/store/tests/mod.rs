//! The store against a real broker.

mod accounts;
mod leading;
mod sessions;
mod storage;

use async_nats::HeaderMap;
use atoll_protocol::subject::SubjectLabels;
use atoll_protocol::{Blob, Cluster, Generation, Labels, SigningKey, Status};
use bytes::Bytes;
use serde_json::{Value, json};

use atoll_protocol::Assignment;

use super::*;
use crate::broker::fixture::{TestBroker, soon};

async fn open(test: &TestBroker) -> (Store, Snapshot, Feed) {
    Store::open(&test.broker.client, 1, None).await.unwrap()
}

fn name(cluster: &str) -> ClusterName {
    cluster.parse().unwrap()
}

/// Bytes that do not compress.
fn noise(length: usize, seed: u64) -> Bytes {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

fn assignment(test: &TestBroker, cluster: &str, env: &str) -> (String, Signed<Assignment>) {
    let key = test.broker.keys.signing_key();
    let cluster = Cluster::new(name(cluster), Default::default(), Labels::from([("env".into(), env.into())]));
    let subject = SubjectLabels::default().assign(&cluster.name, &cluster.labels);
    let assignment = json!({"cluster": cluster, "key": key.public(), "generation": Generation(1)});
    (subject, Signed::new(&serde_json::from_value(assignment).unwrap(), key))
}

async fn assign(test: &TestBroker, store: &Store, cluster: &str, env: &str) -> Signed<Assignment> {
    let (subject, signed) = assignment(test, cluster, env);
    store.assign(&name(cluster), subject, &signed, Generation(1)).await.unwrap();
    signed
}

fn report(cluster: &str, counter: u64) -> Signed<Report> {
    let report =
        Report { cluster: name(cluster), counter, status: Status::default(), heals: Default::default() };
    Signed::new(&report, &SigningKey::generate())
}

/// Calls the JetStream API behind the store's back.
async fn api(test: &TestBroker, endpoint: &str, body: Value) -> Value {
    Connection::new(&test.broker.client, None).api(endpoint, body).await.unwrap()
}

async fn state(test: &TestBroker, stream: &str) -> Value {
    api(test, &format!("STREAM.INFO.{stream}"), json!({"subjects_filter": ">"})).await["state"].take()
}

async fn last_sequences(test: &TestBroker) -> Vec<Value> {
    let mut sequences = Vec::new();
    for stream in atoll_broker_config::streams::all(1) {
        sequences.push(state(test, stream.name).await["last_seq"].take());
    }
    sequences
}
