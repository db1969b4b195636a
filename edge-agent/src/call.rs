//! One call to the API server: bounded in time, with an error that is fit for a status.

use std::error::Error;
use std::time::Duration;

use kube::core::Status;

/// The API server gives a request up after a minute. The client has no limit of its own.
const TIMEOUT: Duration = Duration::from_secs(65);

/// Why a call failed. The text is the same however the connection broke, so retries do not change it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    /// The API server answered, and said no.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// There was no answer, so a write may or may not have happened.
    #[error("cannot reach the API server")]
    Unreachable(Box<dyn Error + Send + Sync>),
}

impl CallError {
    /// The HTTP status of the answer, if there was one.
    pub(crate) fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Unreachable(_) => None,
        }
    }

    /// The text with the transport's own account, which varies and so belongs only in a log.
    pub(crate) fn details(&self) -> String {
        match self {
            Self::Refused(_) => self.to_string(),
            Self::Unreachable(cause) => format!("{self}: {}", atoll_protocol::causes(cause.as_ref())),
        }
    }
}

/// Awaits a request for as long as the API server could still answer it.
pub(crate) async fn bounded<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, CallError> {
    within(TIMEOUT, request).await
}

/// Awaits a request for at most `limit`.
pub(crate) async fn within<T>(
    limit: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, CallError> {
    match tokio::time::timeout(limit, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(CallError::Refused(status)),
        Ok(Err(cause)) => Err(CallError::Unreachable(cause.into())),
        Err(elapsed) => Err(CallError::Unreachable(elapsed.into())),
    }
}
