//! The retained stream of events.

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use async_nats::{HeaderMap, HeaderValue};
use atoll_broker_config::streams::EVENT;
use bytes::Bytes;
use jiff::Timestamp;

use super::reader::Reader;
use super::{Store, StoreError};

/// Half of a message, so that a page fits into one with room to spare.
const PAGE_BYTES: usize = 512 * 1024;

/// Some retained events, oldest first.
#[derive(Default)]
pub(crate) struct EventPage {
    /// Each as it was announced.
    pub(crate) events: Vec<Bytes>,
    /// If there are more, what to ask for them `after`.
    pub(crate) next: Option<u64>,
}

impl Store {
    /// Stores an event, unless one with this id was stored within the last hour.
    pub(crate) async fn announce(&self, subject: String, id: &str, json: Bytes) -> Result<(), StoreError> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_MESSAGE_ID, HeaderValue::from_lossy(id));
        headers.insert("Content-Type", "application/cloudevents+json");
        self.connection.publish(subject, headers, json).await.map(drop)
    }

    /// A page of the events on subjects that match `filter`: those that follow an earlier page, or else
    /// those stored at `since` or later.
    pub(crate) async fn events(
        &self,
        filter: String,
        since: Option<Timestamp>,
        after: Option<u64>,
    ) -> Result<EventPage, StoreError> {
        let deliver_policy = match (after, since) {
            (Some(last), _) => DeliverPolicy::ByStartSequence { start_sequence: last.saturating_add(1) },
            (None, Some(since)) => {
                // The broker counts nanoseconds in 64 bits, which cover less time than a timestamp does.
                let since =
                    since.clamp(Timestamp::UNIX_EPOCH, Timestamp::constant(i64::MAX / 1_000_000_000, 0));
                let since = std::time::SystemTime::try_from(since).unwrap_or(std::time::UNIX_EPOCH);
                DeliverPolicy::ByStartTime { start_time: since.into() }
            }
            (None, None) => DeliverPolicy::All,
        };
        let which = pull::Config { filter_subject: filter, deliver_policy, ..Default::default() };
        let mut reader = Reader::start(&self.connection, EVENT, which).await?;
        let (mut page, mut bytes) = (EventPage::default(), 0);
        while let Some(stored) = reader.next_stored().await? {
            bytes += stored.message.payload.len();
            page.events.push(stored.message.payload);
            if bytes >= PAGE_BYTES {
                page.next = Some(stored.sequence);
                break;
            }
        }
        reader.close().await?;
        Ok(page)
    }
}
