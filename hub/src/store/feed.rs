//! What reaches the hub unasked: agents' reports and heartbeats, and the end of the session.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::{Message, Subject, Subscriber};
use atoll_broker_config::streams::STATUS;
use atoll_protocol::{Beat, BeatReply, ClusterName, Report, Signed, causes, decode, encode, subject};
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::reader::Reader;
use super::{Store, StoreError};

const BEATS: &str = "atoll.beat.*";
const QUEUE: usize = 256;
const AUDIT_INTERVAL: Duration = Duration::from_secs(2);
/// Waking for a beat costs far more than answering it, so beats that follow closely are answered together.
const BEAT_GATHERING: Duration = Duration::from_millis(100);
const ANSWER_TIME: Duration = Duration::from_secs(1);

pub(crate) enum Notice {
    /// Its signature has not been checked.
    Report(ClusterName, Signed<Report>),
    Beat(Heartbeat),
    /// The session has ended, and with it the hub's listening.
    Lost(StoreError),
}

/// A beat that waits for [`Store::answer`]. Only the cluster's own agent can send on its subject.
pub(crate) struct Heartbeat {
    pub(crate) cluster: ClusterName,
    pub(crate) beat: Beat,
    reply: Subject,
}

/// One session's notices. A hub that reads slowly holds the reports back, and misses no cluster's last.
pub(crate) struct Feed {
    notices: mpsc::Receiver<Notice>,
    _task: AbortOnDropHandle<()>,
}

impl Feed {
    /// The reports that are stored, and the feed of all that follows them.
    pub(super) async fn start(
        store: &Store,
    ) -> Result<(BTreeMap<ClusterName, Signed<Report>>, Self), StoreError> {
        let connection = &store.connection;
        let beats = connection.bounded(BEATS, connection.client.subscribe(BEATS)).await?;
        let beats = beats.map_err(|error| StoreError::failed(BEATS, &error))?;
        let mut reader = Reader::start(connection, STATUS, Default::default()).await?;
        let reports = reader.catch_up(|stored| report(&stored.message)).await?.into_iter().collect();

        let (store, (sender, notices)) = (store.clone(), mpsc::channel(QUEUE));
        let task = tokio::spawn(async move {
            let cause = tokio::select! {
                cause = store.connection.lost() => cause,
                cause = keep_auditing(&store) => cause,
                cause = relay_reports(reader, &sender) => cause,
                cause = relay_beats(beats, &sender) => cause,
            };
            let _feed_dropped = sender.send(Notice::Lost(cause)).await;
        });
        Ok((reports, Self { notices, _task: AbortOnDropHandle::new(task) }))
    }

    /// The next notice; after `Lost`, that again. Cancelling it loses nothing.
    pub(crate) async fn next(&mut self) -> Notice {
        self.notices.recv().await.unwrap_or(Notice::Lost(StoreError::Disconnected))
    }

    /// Whether notices are waiting.
    pub(crate) fn is_behind(&self) -> bool {
        !self.notices.is_empty()
    }
}

impl Store {
    /// Answers a beat. An answer that cannot be sent at once is dropped: the agent beats again.
    pub(crate) async fn answer(&self, heartbeat: &Heartbeat, reply: &BeatReply) {
        let sent = self.connection.client.publish(heartbeat.reply.clone(), encode(reply).into());
        if !matches!(tokio::time::timeout(ANSWER_TIME, sent).await, Ok(Ok(()))) {
            tracing::debug!(cluster = %heartbeat.cluster, "cannot answer a heartbeat");
        }
    }
}

async fn keep_auditing(store: &Store) -> StoreError {
    loop {
        tokio::time::sleep(AUDIT_INTERVAL).await;
        if let Err(cause) = store.audit().await {
            return cause;
        }
    }
}

async fn relay_reports(mut reader: Reader, sender: &mpsc::Sender<Notice>) -> StoreError {
    loop {
        match reader.next().await.map(|stored| report(&stored.message)) {
            Ok(Some((cluster, report))) => drop(sender.send(Notice::Report(cluster, report)).await),
            Ok(None) => {}
            Err(cause) => return cause,
        }
    }
}

async fn relay_beats(beats: Subscriber, sender: &mpsc::Sender<Notice>) -> StoreError {
    let mut batches = beats.ready_chunks(QUEUE);
    while let Some(batch) = batches.next().await {
        let is_last = batch.len() < QUEUE;
        for heartbeat in batch.into_iter().filter_map(heartbeat) {
            let _feed_dropped = sender.send(Notice::Beat(heartbeat)).await;
        }
        if is_last {
            tokio::time::sleep(BEAT_GATHERING).await;
        }
    }
    StoreError::Disconnected
}

fn report(message: &Message) -> Option<(ClusterName, Signed<Report>)> {
    let cluster = subject::cluster_of(&message.subject)?;
    let report = Signed::from_bytes(&message.payload);
    let report = report.inspect_err(|error| tracing::warn!(%cluster, "ignoring a report: {}", causes(error)));
    Some((cluster, report.ok()?))
}

fn heartbeat(message: Message) -> Option<Heartbeat> {
    let cluster = subject::cluster_of(&message.subject)?;
    let beat = decode(&message.payload);
    let beat = beat.inspect_err(|error| tracing::warn!(%cluster, "ignoring a heartbeat: {}", causes(error)));
    Some(Heartbeat { cluster, beat: beat.ok()?, reply: message.reply? })
}
