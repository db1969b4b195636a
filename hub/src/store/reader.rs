//! Reading a stream from its start, in order and with no gap.

use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::{Message, jetstream};

use futures::StreamExt;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Connection, StoreError};

/// A batch of the largest messages stays below the 64 MiB that the broker buffers for a client.
const BATCH: usize = 48;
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
    messages: pull::Stream,
    delivered: u64,
    pending: u64,
}

impl Reader {
    /// The messages of a stream that `which` selects, oldest first.
    pub(super) async fn read_all(
        connection: &Connection,
        stream: &'static str,
        which: pull::Config,
    ) -> Result<Vec<Stored>, StoreError> {
        let mut reader = Self::start(connection, stream, which).await?;
        let all = reader.catch_up().await?;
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
        let messages = consumer.stream().max_messages_per_batch(BATCH).heartbeat(Duration::from_secs(2));
        let messages =
            connection.bounded(stream, messages.expires(Duration::from_mins(1)).messages()).await?;
        let messages = messages.map_err(|error| StoreError::failed(stream, &error))?;
        let info = consumer.cached_info();
        let (consumer, pending) = (info.name.clone(), info.num_pending);
        Ok(Self { connection: connection.clone(), stream, consumer, messages, delivered: 0, pending })
    }

    /// The messages up to the stream's end.
    pub(super) async fn catch_up(&mut self) -> Result<Vec<Stored>, StoreError> {
        let mut all = Vec::new();
        while let Some(stored) = self.next_stored().await? {
            all.push(stored);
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
        let failed =
            |cause: &str| StoreError::Failed { subject: self.stream.to_owned(), cause: cause.to_owned() };
        let delivery = self.messages.next().await.ok_or_else(|| failed("the consumer has ended"))?;
        let delivery = delivery.map_err(|error| StoreError::failed(self.stream, &error))?;
        let info = delivery.info().map_err(|error| StoreError::failed(self.stream, &*error))?;
        if info.consumer_sequence != self.delivered + 1 {
            return Err(failed("a message was dropped on its way"));
        }
        (self.delivered, self.pending) = (info.consumer_sequence, info.pending);
        Ok(Stored { sequence: info.stream_sequence, message: delivery.message })
    }
}
