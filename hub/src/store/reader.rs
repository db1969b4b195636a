//! Reading a stream from its start, in order and with no gap.
//!
//! The client's own stream of pulled messages miscounts when a batch arrives before the task that asked for it
//! has run again, and then never asks for another. So this asks for each batch itself.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::{Message, StatusCode, Subject, Subscriber, jetstream};
use futures::StreamExt;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::timeout;

use super::{Connection, StoreError};

/// Two batches of the largest messages stay below the 64 MiB that the broker buffers for a client.
const BATCH: usize = 30;
/// After this long the broker ends a batch that is not full, which shows that the consumer is alive.
const BATCH_TIME: Duration = Duration::from_secs(2);
const NATS_PENDING_MESSAGES: &str = "Nats-Pending-Messages";
const SILENCE: Duration = BATCH_TIME.saturating_mul(2);
/// The broker deletes a consumer that is not read for this long.
const IDLE_TIME: Duration = Duration::from_mins(5);

/// A message as a stream holds it.
pub(super) struct Stored {
    pub(super) message: Message,
    pub(super) sequence: u64,
}

pub(super) struct Reader {
    connection: Connection,
    stream: &'static str,
    consumer: String,
    context: jetstream::Context,
    inbox: Subject,
    deliveries: Subscriber,
    /// How many messages the open batches may still bring.
    awaited: usize,
    delivered: u64,
    pending: u64,
}

impl Reader {
    /// What `keep` makes of each message of a stream, oldest first.
    pub(super) async fn read_all<T>(
        connection: &Connection,
        stream: &'static str,
        keep: impl FnMut(Stored) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let mut reader = Self::start(connection, stream, pull::Config::default()).await?;
        let all = reader.catch_up(keep).await?;
        reader.close().await?;
        Ok(all)
    }

    pub(super) async fn start(
        connection: &Connection,
        stream: &'static str,
        which: pull::Config,
    ) -> Result<Self, StoreError> {
        let config = pull::Config {
            description: Some("The Atoll hub".to_owned()),
            ack_policy: AckPolicy::None,
            memory_storage: true,
            num_replicas: 1,
            inactive_threshold: IDLE_TIME,
            ..which
        };
        let mut context = jetstream::new(connection.client.clone());
        context.set_timeout(IDLE_TIME);
        let consumer = connection.bounded(stream, context.create_consumer_on_stream(config, stream)).await?;
        let consumer = consumer.map_err(|error| StoreError::failed(stream, &error))?;
        let inbox = Subject::from(connection.client.new_inbox());
        let deliveries = connection.bounded(stream, connection.client.subscribe(inbox.clone())).await?;
        Ok(Self {
            connection: connection.clone(),
            stream,
            consumer: consumer.cached_info().name.clone(),
            context,
            inbox,
            deliveries: deliveries.map_err(|error| StoreError::failed(stream, &error))?,
            awaited: 0,
            delivered: 0,
            pending: consumer.cached_info().num_pending,
        })
    }

    /// What `keep` makes of each message up to the stream's end.
    pub(super) async fn catch_up<T>(
        &mut self,
        mut keep: impl FnMut(Stored) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let mut all = Vec::new();
        while let Some(stored) = self.next_stored().await? {
            all.extend(keep(stored));
        }
        Ok(all)
    }

    /// The next message, unless the stream's end has been reached.
    pub(super) async fn next_stored(&mut self) -> Result<Option<Stored>, StoreError> {
        if self.pending == 0 {
            return Ok(None);
        }
        self.connection.clone().bounded(self.stream, self.next()).await?.map(Some)
    }

    pub(super) async fn close(self) -> Result<(), StoreError> {
        let endpoint = format!("CONSUMER.DELETE.{}.{}", self.stream, self.consumer);
        self.connection.api(&endpoint, json!({})).await.map(|IgnoredAny| ())
    }

    /// Waits for the next message, for as long as the broker shows that the consumer is alive.
    pub(super) async fn next(&mut self) -> Result<Stored, StoreError> {
        let delivery = jetstream::Message { message: self.delivery().await?, context: self.context.clone() };
        let info = delivery.info().map_err(|error| StoreError::failed(self.stream, &*error))?;
        if info.consumer_sequence != self.delivered + 1 {
            return Err(self.failed("a message was dropped on its way"));
        }
        (self.delivered, self.pending) = (info.consumer_sequence, info.pending);
        Ok(Stored { sequence: info.stream_sequence, message: delivery.message })
    }

    async fn delivery(&mut self) -> Result<Message, StoreError> {
        loop {
            if self.awaited <= BATCH {
                self.ask().await?;
            }
            let Ok(Some(message)) = timeout(SILENCE, self.deliveries.next()).await else {
                return Err(self.failed("the consumer has fallen silent"));
            };
            // A publisher can give its message any status. Only the broker's own notices have no reply subject.
            if message.reply.is_some() {
                self.awaited = self.awaited.saturating_sub(1);
                return Ok(message);
            }
            if message.status != Some(StatusCode::TIMEOUT) {
                let reason = message.description.as_deref().unwrap_or("no responders");
                return Err(self.failed(&format!("the consumer has ended ({reason})")));
            }
            let unsent = message.headers.as_ref().and_then(|headers| headers.get(NATS_PENDING_MESSAGES));
            let unsent = unsent.and_then(|count| count.as_str().parse().ok()).unwrap_or(BATCH);
            self.awaited = self.awaited.saturating_sub(unsent);
        }
    }

    async fn ask(&mut self) -> Result<(), StoreError> {
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.stream, self.consumer);
        let request = json!({"batch": BATCH, "expires": BATCH_TIME.as_nanos()}).to_string();
        let sent = self.connection.client.publish_with_reply(subject, self.inbox.clone(), request.into());
        let sent = self.connection.bounded(self.stream, sent).await?;
        sent.map_err(|error| StoreError::failed(self.stream, &error))?;
        self.awaited += BATCH;
        Ok(())
    }

    fn failed(&self, cause: &str) -> StoreError {
        StoreError::Failed { subject: self.stream.to_owned(), cause: cause.to_owned() }
    }
}
