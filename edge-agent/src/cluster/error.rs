//! What the API server's refusals mean for the agent. Its prose is turned into variants here, once.

use kube::core::Status;

use crate::call::CallError;

/// A request that did not succeed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct ApiError {
    pub(crate) fault: Fault,
    message: String,
}

/// The classes of failure that call for different handling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// No answer came. It says nothing about the object.
    Unreachable,
    /// The cluster does not serve the object's kind, at least not yet.
    UnknownKind,
    /// The object, or its namespace, does not exist.
    NotFound,
    /// The object changed meanwhile, or another manager holds a field.
    Conflict,
    /// The object can never be accepted as it is.
    Invalid,
    /// The object is valid, but the one that exists cannot be changed into it.
    Immutable,
    /// RBAC, a quota or an admission policy said no.
    Forbidden,
    /// Something that the request needs is not there yet, such as a webhook's backend.
    Premature,
}

const IMMUTABLE: [&str; 6] = [
    "is immutable",
    "may not change",
    "are forbidden",
    "cannot change roleRef",
    "pod updates may not",
    "may not be specified when strategy",
];
const PREMATURE: [&str; 3] = ["not found", "was found", "being terminated"];

impl ApiError {
    pub(crate) fn new(fault: Fault, message: impl Into<String>) -> Self {
        Self { fault, message: message.into() }
    }

    /// Whether waiting is likely to help, with nobody changing anything.
    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self.fault, Fault::Invalid | Fault::Immutable | Fault::Forbidden)
    }

    /// The server quotes the values that it rejects. For a Secret, only the class is kept.
    pub(super) fn without_values(self) -> Self {
        match self.fault {
            Fault::Invalid => Self::new(self.fault, "it is not valid; check its type, keys and encoding"),
            Fault::Immutable => Self::new(self.fault, "a field that is immutable would change"),
            _ => self,
        }
    }

    fn refused(status: &Status) -> Self {
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| status.message.contains(phrase));
        let fault = match status.code {
            404 => Fault::NotFound,
            409 => Fault::Conflict,
            400..=499 if says(&["denied the request", "denied request"]) => Fault::Forbidden,
            403 if says(&PREMATURE) => Fault::Premature,
            403 => Fault::Forbidden,
            422 if says(&IMMUTABLE) => Fault::Immutable,
            400 | 413 | 422 => Fault::Invalid,
            // A field that the schema lacks is answered with a 500, and no retry mends it.
            500 if says(&[
                "failed to create typed patch object",
                "failed to convert new object",
                "request is too large",
            ]) =>
            {
                Fault::Invalid
            }
            401 | 429 => Fault::Unreachable,
            _ => Fault::Premature,
        };
        // What follows a webhook's name is a network error with addresses that differ from try to try.
        match status.message.split_once(": failed to call webhook") {
            Some((webhook, _)) => Self::new(fault, webhook),
            None => Self::new(fault, &status.message),
        }
    }
}

impl From<CallError> for ApiError {
    fn from(error: CallError) -> Self {
        match &error {
            CallError::Refused(status) => Self::refused(status),
            _ => Self::new(Fault::Unreachable, error.to_string()),
        }
    }
}

/// Turns "it does not exist" from an error into an answer.
pub(crate) fn found<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(ApiError { fault: Fault::NotFound | Fault::UnknownKind, .. }) => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(code: u16, message: &str) -> ApiError {
        ApiError::refused(&Status::failure(message, "").with_code(code))
    }

    #[test]
    fn the_code_alone_does_not_say_whether_a_retry_can_help() {
        for (code, message, fault) in [
            (500, "failed to create typed patch object: .x: field not declared in schema", Fault::Invalid),
            (500, "etcdserver: leader changed", Fault::Premature),
            (403, "unable to create new content because it is being terminated", Fault::Premature),
            (403, "User \"a\" cannot patch resource \"secrets\"", Fault::Forbidden),
            (400, "admission webhook \"w\" denied the request: team not found", Fault::Forbidden),
            (422, "spec.selector: Invalid value: field is immutable", Fault::Immutable),
            (422, "spec.ports: Required value", Fault::Invalid),
        ] {
            assert_eq!(refused(code, message).fault, fault, "{message}");
        }
    }

    #[test]
    fn a_dead_webhook_reads_the_same_on_every_try() {
        let message = "failed calling webhook \"w\": failed to call webhook: read tcp 127.0.0.1:40312";
        assert_eq!(refused(500, message).to_string(), "failed calling webhook \"w\"");
    }
}
