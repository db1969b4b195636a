//! What can go wrong with the streams.

use super::Key;

/// Why a call to the store failed. All but `TooLarge` end the session.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the connection to the broker is lost")]
    Disconnected,
    #[error("the broker did not answer {subject} in time")]
    TimedOut { subject: String },
    #[error("{subject} failed at the broker: {cause}")]
    Failed { subject: String, cause: String },
    #[error("the broker refused {subject}")]
    Refused { subject: String, source: async_nats::jetstream::Error },
    #[error("stream {stream} has been deleted or purged")]
    Wiped { stream: &'static str },
    #[error("this hub no longer leads")]
    Deposed,
    #[error("record {key} was changed by another hub")]
    Conflict { key: Key },
    #[error("a {what} of {bytes} bytes is over the broker's limit of {limit}")]
    TooLarge { what: &'static str, bytes: usize, limit: usize },
    #[error("cannot read record {key}: {cause}")]
    Unreadable { key: Key, cause: String },
}

impl StoreError {
    pub(crate) fn failed(subject: &str, cause: &dyn std::error::Error) -> Self {
        Self::Failed { subject: subject.to_owned(), cause: atoll_protocol::causes(cause) }
    }

    pub(super) fn is_refusal(&self, code: async_nats::jetstream::ErrorCode) -> bool {
        matches!(self, Self::Refused { source, .. } if source.error_code() == code)
    }
}
