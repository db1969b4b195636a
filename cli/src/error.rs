//! Why a command failed, and what to do about it. Wrong usage never gets here: clap reports it.

use std::io;
use std::path::PathBuf;

use atoll_protocol::causes;

use crate::client::CallError;
use crate::connection::ConnectError;
use crate::output::{self, Text, WriteError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot start")]
    Start(#[source] io::Error),
    #[error("interrupted")]
    Interrupted,
    #[error(transparent)]
    Output(#[from] WriteError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("cannot read {}", crate::redact::path(path))]
    Read { path: PathBuf, source: io::Error },
    #[error("cannot write {}", path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("cannot use {}", path.display())]
    Unusable { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    #[error(transparent)]
    Input(#[from] Box<atoll_bundle::Diagnostic>),
    #[error(transparent)]
    Hub(#[from] atoll_hub::Error),
    #[error(transparent)]
    Broker(#[from] atoll_hub::BrokerError),
    #[error(transparent)]
    Agent(#[from] atoll_edge_agent::Error),
    /// The command ran, and this is its verdict. The particulars have been printed.
    #[error("{message}")]
    Failed { message: String, advice: Option<String> },
}

impl Error {
    pub(crate) fn unusable(
        path: &std::path::Path,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::Unusable { path: path.to_owned(), source: Box::new(cause) }
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), advice: None }
    }

    pub(crate) fn advised(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Failed { message: message.into(), advice: Some(advice.into()) }
    }

    /// The error with its causes, and on a line of its own what to do next.
    pub(crate) fn report(&self) -> Text {
        let advice = match self {
            Self::Connect(error) => error.advice(),
            Self::Call(error) => error.advice(),
            Self::Failed { advice, .. } => advice.as_deref(),
            _ => None,
        };
        output::error(causes(self)).into_iter().chain(advice.into_iter().flat_map(output::hint)).collect()
    }
}
