//! The JetStream streams, all in the hub's account.

use std::time::Duration;

use atoll_protocol::Digest;
use serde_json::{Value, json};

use crate::accounts::AGENT_MESSAGE_BYTES;

/// Each cluster's last assignment.
pub const ASSIGN: &str = atoll_protocol::subject::ASSIGNMENT_STREAM;
/// Each cluster's last report.
pub const STATUS: &str = "ATOLL_STATUS";
/// The chunks of blobs.
pub const BLOB: &str = "ATOLL_BLOB";
/// The hub's own records.
pub const STATE: &str = "ATOLL_STATE";
/// Which hub leads. It is renewed every second, and so is kept in memory.
pub const LEAD: &str = "ATOLL_LEAD";
/// Recent events.
pub const EVENT: &str = atoll_protocol::event::STREAM;

/// Where the chunk named by a subject's last token is kept.
///
/// NATS lets a client publish to a subject with a literal `*`, and a direct get takes that for a
/// wildcard. With a hash of the name in front, such a request matches nothing: only one who knows a
/// digest can read its blob.
pub(crate) const STORED_CHUNK: &str = "atoll.chunk.{{partition(2147483647,1)}}.{{wildcard(1)}}";

const EVENT_AGE: Duration = Duration::from_hours(30 * 24);
const EVENT_COUNT: u64 = 1_000_000;
const EVENT_REPEAT_WINDOW: Duration = Duration::from_hours(1);

/// A stream's definition.
#[derive(Clone, Debug)]
pub struct Stream {
    /// Its name.
    pub name: &'static str,
    /// The body of the request `$JS.API.STREAM.CREATE.<name>`.
    pub config: Value,
}

/// The stream [`LEAD`], on so many brokers.
pub fn lead(replicas: usize) -> Stream {
    let config = json!({
        "name": LEAD,
        "description": "Which hub leads",
        "subjects": ["atoll.lead"],
        "max_msgs_per_subject": 1,
        "storage": "memory",
        "num_replicas": replicas,
    });
    Stream { name: LEAD, config }
}

/// Every other stream, on so many brokers.
pub fn all(replicas: usize) -> Vec<Stream> {
    let assign = json!({
        "description": "Each cluster's last assignment",
        "subjects": ["atoll.assign.>"],
        "max_msgs_per_subject": 1,
        "allow_direct": true,
        "republish": {"src": "atoll.assign.>", "dest": "atoll.live.>"},
    });
    let status = json!({
        "description": "Each cluster's last report",
        "subjects": ["atoll.status.*"],
        "max_msgs_per_subject": 1,
        "max_msg_size": AGENT_MESSAGE_BYTES,
    });
    let blob = json!({
        "description": "Specs and files, in chunks",
        "subjects": ["atoll.chunk.>"],
        "subject_transform": {"src": "atoll.chunk.*", "dest": STORED_CHUNK},
        "max_msgs_per_subject": 1,
        "allow_direct": true,
    });
    let state = json!({
        "description": "The hub's records",
        "subjects": ["atoll.state.>"],
        "max_msgs_per_subject": 1,
    });
    let event = json!({
        "description": "Recent events, as CloudEvents",
        "subjects": ["atoll.event.>"],
        "max_age": EVENT_AGE.as_nanos(),
        "max_msgs": EVENT_COUNT,
        "duplicate_window": EVENT_REPEAT_WINDOW.as_nanos(),
    });
    let stream = |(name, mut config): (&'static str, Value)| {
        config["name"] = name.into();
        config["storage"] = "file".into();
        config["num_replicas"] = replicas.into();
        Stream { name, config }
    };
    [(ASSIGN, assign), (STATUS, status), (BLOB, blob), (STATE, state), (EVENT, event)].map(stream).into()
}

/// Where the hub publishes a blob's chunk, counted from 0.
pub fn chunk_subject(digest: &Digest, chunk: u64) -> String {
    format!("atoll.chunk.{}-{chunk}", digest.hex())
}

/// The blob and chunk that a subject of the stream stands for.
pub fn chunk_of(subject: &str) -> Option<(Digest, u64)> {
    let (hex, chunk) = subject.rsplit('.').next()?.split_once('-')?;
    Some((format!("sha256:{hex}").parse().ok()?, chunk.parse().ok()?))
}
