//! What a change costs with no hub: each cluster's real assignment is signed and stored anew, its agent fetches
//! a spec and reports, and each report is read and verified. Nothing is planned, recorded or announced.

use std::collections::HashMap;
use std::time::Instant;

use async_nats::jetstream::consumer::{DeliverPolicy, pull::OrderedConfig};
use atoll_broker_config::{Keys, streams};
use atoll_protocol::subject::{self, SubjectLabels};
use atoll_protocol::{Assignment, BeatReply, Generation, Order, Report, Signed, Standing, encode};
use futures::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use super::crowd::Crowd;
use super::{progress, repeated};
use crate::{Hub, scratch};

const AT_ONCE: usize = 64;

/// Stops the hub, whose store is of no use afterwards.
pub(super) async fn measure(hub: &Hub, crowd: &Crowd, rounds: usize) -> f64 {
    let client = hub.connect().await;
    hub.stop().await;
    let _answering = AbortOnDropHandle::new(tokio::spawn(answer_beats(client.clone())));
    let keys = Keys::parse(&scratch::read_text(&hub.dir().join("keys.json"))).expect("the hub has keys");
    let authors: HashMap<_, _> = crowd.joins.iter().map(|join| (&join.cluster, join.key.public())).collect();
    let read = async |cluster| {
        let stored =
            client.request(subject::last_assignment(cluster), "".into()).await.expect("it has an assignment");
        Signed::<Assignment>::from_bytes(&stored.payload)
            .and_then(|signed| signed.inspect())
            .expect("it is intact")
    };
    let mut assignments: Vec<_> =
        stream::iter(authors.keys().copied()).map(read).buffered(AT_ONCE).collect().await;

    let jetstream = async_nats::jetstream::new(client.clone());
    let config = OrderedConfig { deliver_policy: DeliverPolicy::New, ..OrderedConfig::default() };
    let consumer =
        jetstream.create_consumer_on_stream(config, streams::STATUS).await.expect("the stream exists");
    let mut reports = consumer.messages().await.expect("the stream can be read");
    repeated(rounds, async |round| {
        assignments.iter_mut().for_each(|assignment| change(assignment, round));
        let began = Instant::now();
        let publish = stream::iter(&assignments).for_each_concurrent(AT_ONCE, async |assignment| {
            let subject =
                SubjectLabels::default().assign(&assignment.cluster.name, &assignment.cluster.labels);
            client
                .request(subject, Signed::new(assignment, keys.signing_key()).to_bytes())
                .await
                .expect("it is stored");
        });
        let verify = reports.by_ref().take(assignments.len()).for_each(async |message| {
            let message = message.expect("the stream can be read");
            let cluster = subject::cluster_of(&message.subject).expect("it names a cluster");
            let report = Signed::<Report>::from_bytes(&message.payload);
            report
                .and_then(|report| report.open(authors[&cluster], &cluster))
                .expect("its cluster has signed it");
        });
        tokio::join!(publish, verify);
        progress("the floor", began.elapsed().as_secs_f64())
    })
    .await
}

/// Gives the first bundle the spec of another, which is as large.
fn change(assignment: &mut Assignment, round: usize) {
    assignment.generation = Generation(assignment.generation.0 + 1);
    let other = assignment.entries.values().nth(round + 1).map_or(Order::Remove, |entry| entry.order.clone());
    if let Some(first) = assignment.entries.values_mut().next() {
        (first.order, first.since) = (other, assignment.generation);
    }
}

/// Agents that got no answer would beat more often than they do with a hub.
async fn answer_beats(client: async_nats::Client) {
    let reply = encode(&BeatReply { interval_ms: 60_000, standing: Standing::Removed });
    let mut beats = client.subscribe("atoll.beat.*").await.expect("an administrator may subscribe");
    while let Some(inbox) = beats.next().await.and_then(|beat| beat.reply) {
        let _it_beats_again = client.publish(inbox, reply.clone().into()).await;
    }
}
