//! Reading a stream from its start, in order and with no gap.

use std::time::Duration;

use async_nats::Message;
use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::{self};
use futures::StreamExt;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{Connection, StoreError};

/// A batch of the largest messages stays below the 64 MiB that the broker buffers for a client.
const BATCH: usize = 48;
/// The broker deletes a consumer that is not read for this long.
const IDLE_TIME: Duration = Duration::from_mins(5);

/// How much of each message to read.
#[derive(PartialEq)]
pub(super) enum Reading {
    Headers,
    Everything,
}

/// A message as a stream holds it.
pub(super) struct Stored {
    pub(super) message: Message,
    pub(super) sequence: u64,
    pub(super) time: Timestamp,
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
    /// Every message of a stream, oldest first.
    pub(super) async fn read_all(
        connection: &Connection,
        stream: &'static str,
        reading: Reading,
    ) -> Result<Vec<Stored>, StoreError> {
        let mut reader = Self::start(connection, stream, reading).await?;
        let all = reader.catch_up().await?;
        let endpoint = format!("CONSUMER.DELETE.{stream}.{}", reader.consumer);
        let IgnoredAny = connection.api(&endpoint, json!({})).await?;
        Ok(all)
    }

    pub(super) async fn start(
        connection: &Connection,
        stream: &'static str,
        reading: Reading,
    ) -> Result<Self, StoreError> {
        let config = pull::Config {
            description: Some("The Atoll hub".to_owned()),
            ack_policy: AckPolicy::None,
            headers_only: reading == Reading::Headers,
            memory_storage: true,
            inactive_threshold: IDLE_TIME,
            ..Default::default()
        };
        let mut context = jetstream::new(connection.client.clone());
        context.set_timeout(IDLE_TIME);
        let consumer = connection.bounded(stream, context.create_consumer_on_stream(config, stream)).await?;
        let consumer = consumer.map_err(|error| StoreError::failed(stream, &error))?;
        let messages = consumer.stream().max_messages_per_batch(BATCH).heartbeat(Duration::from_secs(15));
        let messages =
            connection.bounded(stream, messages.expires(Duration::from_mins(1)).messages()).await?;
        let messages = messages.map_err(|error| StoreError::failed(stream, &error))?;
        let info = consumer.cached_info();
        let (consumer, pending) = (info.name.clone(), info.num_pending);
        Ok(Self { connection: connection.clone(), stream, consumer, messages, delivered: 0, pending })
    }

    /// The messages up to the stream's end.
    pub(super) async fn catch_up(&mut self) -> Result<Vec<Stored>, StoreError> {
        let (connection, mut all) = (self.connection.clone(), Vec::new());
        while self.pending > 0 {
            all.push(connection.bounded(self.stream, self.next()).await??);
        }
        Ok(all)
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
        let time = Timestamp::from_second(info.published.unix_timestamp()).unwrap_or_default();
        Ok(Stored { sequence: info.stream_sequence, time, message: delivery.message })
    }
}
