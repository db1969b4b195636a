//! Events that are stored with the change that they announce, and sent afterwards.
//!
//! A hub that dies between the two finds them again, with the same ids.

use atoll_protocol::Digest;
use atoll_protocol::event::{Data, Event, Kind};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const SUMMARY_CHARS: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outbox {
    /// Counts transitions. It keeps up with the clock, so a record that is made anew repeats no id.
    counter: u64,
    pub(crate) pending: Vec<Event>,
    /// The batch that `pending` goes out with, for records that are not written again once it has.
    pub(crate) batch: u64,
}

impl Outbox {
    /// `source` names the record that this outbox is in.
    pub(super) fn push(&mut self, source: String, kind: Kind, summary: &str, data: Data, now: Timestamp) {
        self.counter = (self.counter + 1).max(now.as_microsecond().try_into().unwrap_or(0));
        let id = format!("{}-{}", &Digest::of(&source).hex()[..12], self.counter);
        let event = Event {
            specversion: "1.0".to_owned(),
            id,
            source,
            kind,
            time: now,
            summary: one_line(summary),
            data,
        };
        self.pending.push(event);
    }
}

fn one_line(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    let line = words.join(" ");
    match line.char_indices().nth(SUMMARY_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}
