//! The retained stream of events.

use std::collections::VecDeque;

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::consumer::{DeliverPolicy, pull};
use async_nats::{HeaderMap, HeaderValue};
use atoll_broker_config::streams::EVENT;
use atoll_protocol::event::{Event, Filter};
use bytes::Bytes;
use jiff::Timestamp;

use super::reader::Reader;
use super::streams::Extent;
use super::{Store, StoreError};

/// Half of a message, so that a page fits into one with room to spare.
const PAGE_BYTES: usize = 512 * 1024;
/// How many events from the end a look at the latest begins, and by what that grows.
const FIRST_REACH: u64 = 1_000;
const REACH_GROWTH: u64 = 8;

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

    /// At most `count` of the newest events that follow `after`, oldest first, and the `after` for the next call.
    ///
    /// A stream is read forwards only, so this starts further and further back until the filter's subject has
    /// given enough. What the subject cannot express, such as a selector, only thins those out.
    pub(crate) async fn latest_events(
        &self,
        filter: &Filter,
        after: Option<u64>,
        count: usize,
    ) -> Result<(Vec<Event>, u64), StoreError> {
        let Extent { first_seq, last_seq, messages } = self.extent(EVENT).await?.unwrap_or_default();
        // One that is beyond the end is of a stream that has since been rewound.
        let oldest =
            after.filter(|after| *after <= last_seq).map_or(first_seq, |after| first_seq.max(after + 1));
        let (mut events, mut seen, mut end, mut reach) = (VecDeque::new(), 0, last_seq + 1, FIRST_REACH);
        while messages > 0 && end > oldest && seen < count {
            let start_sequence = end.saturating_sub(reach).max(oldest);
            let deliver_policy = DeliverPolicy::ByStartSequence { start_sequence };
            let which =
                pull::Config { filter_subject: filter.subject(), deliver_policy, ..Default::default() };
            let (mut reader, mut earlier) =
                (Reader::start(&self.connection, EVENT, which).await?, VecDeque::new());
            while let Some(stored) = reader.next_stored().await?.filter(|stored| stored.sequence < end) {
                seen += 1;
                earlier.extend(
                    serde_json::from_slice(&stored.message.payload).ok().filter(|it| filter.matches(it)),
                );
                earlier.drain(..(earlier.len() + events.len()).saturating_sub(count));
            }
            reader.close().await?;
            earlier.append(&mut events);
            (events, end, reach) = (earlier, start_sequence, reach.saturating_mul(REACH_GROWTH));
        }
        Ok((events.into(), last_seq))
    }
}
