//! Requests to JetStream that end in bounded time, and never span a reconnection.
//!
//! The client queues requests while it is offline, hangs past its own timeout once that queue is full,
//! and sends them all later, perhaps to a broker that came back with an older store.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::connection::State;
use async_nats::jetstream::publish::PublishAck;
use async_nats::jetstream::response::Response;
use async_nats::{Client, HeaderMap, Message, Request, RequestErrorKind};
use bytes::Bytes;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::sleep;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::stream::RawMessage;
use atoll_broker_config::streams::Stream;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::{StoreError, Tenure};

const CALL_TIME: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// The broker hangs up on a protocol line of more than 4096 bytes, which also holds the reply subject.
const SUBJECT_BYTES: usize = 3800;

/// The client, for as long as it keeps the connection that it had when this was made.
#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    number: u64,
    /// No call starts or succeeds once this has ended, since a successor may have read the store without it.
    tenure: Option<Tenure>,
}

/// A stored message.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Last {
    pub(super) sequence: u64,
    /// By the broker's clock. A stream that was lost uses its sequence numbers again, and this tells those apart.
    stored_at: i128,
    pub(super) body: Bytes,
}

impl Connection {
    pub(super) fn new(client: &Client, tenure: Option<Tenure>) -> Self {
        Self { client: client.clone(), number: connection_number(client), tenure }
    }

    fn is_up(&self) -> bool {
        self.client.connection_state() == State::Connected && connection_number(&self.client) == self.number
    }

    fn check(&self) -> Result<(), StoreError> {
        if self.tenure.as_ref().is_some_and(|tenure| !tenure.holds()) {
            return Err(StoreError::Deposed);
        }
        self.is_up().then_some(()).ok_or(StoreError::Disconnected)
    }

    /// Returns when the connection is lost.
    pub(super) async fn lost(&self) -> StoreError {
        while self.is_up() {
            sleep(CHECK_INTERVAL).await;
        }
        StoreError::Disconnected
    }

    /// Runs one exchange about `subject`, unless the connection is lost or the time is up first.
    pub(super) async fn bounded<T>(
        &self,
        subject: &str,
        exchange: impl Future<Output = T>,
    ) -> Result<T, StoreError> {
        self.check()?;
        tokio::select! {
            biased;
            outcome = exchange => self.check().map(|()| outcome),
            lost = self.lost() => Err(lost),
            () = sleep(CALL_TIME) => Err(StoreError::TimedOut { subject: subject.to_owned() }),
        }
    }

    pub(super) async fn request(&self, subject: &str, request: Request) -> Result<Message, StoreError> {
        let sent = self.client.send_request(subject.to_owned(), request.timeout(None));
        self.bounded(subject, sent).await?.map_err(|error| StoreError::failed(subject, &error))
    }

    /// Calls `$JS.API.<endpoint>`.
    pub(super) async fn api<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        body: Value,
    ) -> Result<T, StoreError> {
        let subject = format!("$JS.API.{endpoint}");
        let reply = self.request(&subject, Request::new().payload(body.to_string().into())).await?;
        answer(subject, &reply)
    }

    /// Stores a message, and returns its sequence number.
    pub(super) async fn publish(
        &self,
        subject: String,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<u64, StoreError> {
        if subject.len() > SUBJECT_BYTES {
            return Err(StoreError::TooLarge { what: "subject", bytes: subject.len(), limit: SUBJECT_BYTES });
        }
        let bytes = payload.len();
        let request = Request::new().headers(headers).payload(payload).timeout(None);
        match self.bounded(&subject, self.client.send_request(subject.clone(), request)).await? {
            Ok(reply) => answer(subject, &reply).map(|ack: PublishAck| ack.sequence),
            Err(error) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                Err(StoreError::TooLarge { what: "message", bytes, limit: self.client.max_payload() })
            }
            Err(error) => Err(StoreError::failed(&subject, &error)),
        }
    }

    /// The last message on a subject. The stream's leader answers, whereas a direct get may reach a replica
    /// that is behind.
    pub(super) async fn last(&self, stream: &str, subject: &str) -> Result<Option<Last>, StoreError> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        match self.api(&format!("STREAM.MSG.GET.{stream}"), json!({"last_by_subj": subject})).await {
            Ok(Found { message }) => {
                let body = BASE64_STANDARD
                    .decode(&message.payload)
                    .map_err(|error| StoreError::failed(subject, &error))?;
                let stored_at = message.time.unix_timestamp_nanos();
                Ok(Some(Last { sequence: message.sequence, stored_at, body: body.into() }))
            }
            Err(error) if error.is_refusal(ErrorCode::NO_MESSAGE_FOUND) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn create(&self, stream: Stream) -> Result<(), StoreError> {
        self.api(&format!("STREAM.CREATE.{}", stream.name), stream.config).await.map(|IgnoredAny| ())
    }

    pub(super) async fn delete(&self, stream: &str, sequence: u64) -> Result<(), StoreError> {
        let request = json!({"seq": sequence, "no_erase": true});
        self.api(&format!("STREAM.MSG.DELETE.{stream}"), request).await.map(|IgnoredAny| ())
    }

    /// Deletes a stream's messages that match `filter`.
    pub(super) async fn purge(&self, stream: &str, filter: &str) -> Result<(), StoreError> {
        self.api(&format!("STREAM.PURGE.{stream}"), json!({"filter": filter})).await.map(|IgnoredAny| ())
    }
}

fn connection_number(client: &Client) -> u64 {
    client.statistics().connects.load(Ordering::Relaxed)
}

fn answer<T: DeserializeOwned>(subject: String, reply: &Message) -> Result<T, StoreError> {
    match serde_json::from_slice(&reply.payload) {
        Ok(Response::Ok(answer)) => Ok(answer),
        Ok(Response::Err { error }) => Err(StoreError::Refused { subject, source: error }),
        Err(error) => Err(StoreError::failed(&subject, &error)),
    }
}
