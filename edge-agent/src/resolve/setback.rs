//! Why a step gave no result, and whether trying again can help.

use atoll_protocol::status::{Failure, Stage};

use crate::cluster::{ApiError, Fault};
use crate::render::RenderError;

#[derive(Clone, Debug)]
pub(crate) enum Setback {
    /// The API server did not answer, which says nothing about the order.
    Outage,
    Failed(Failure),
}

impl Setback {
    /// One that may pass by itself.
    pub(crate) fn passing(stage: Stage, message: impl ToString) -> Self {
        Self::Failed(Failure { stage, retrying: true, message: message.to_string() })
    }

    /// One that stands until the inputs change.
    pub(crate) fn lasting(stage: Stage, message: impl ToString) -> Self {
        Self::Failed(Failure { stage, retrying: false, message: message.to_string() })
    }

    /// A refusal by the API server. Rights can be granted later, so only a bad object lasts.
    pub(crate) fn refused(stage: Stage, doing: impl std::fmt::Display, error: &ApiError) -> Self {
        match error.fault {
            Fault::Unreachable => Self::Outage,
            Fault::Invalid | Fault::Immutable => Self::lasting(stage, format!("cannot {doing}: {error}")),
            _ => Self::passing(stage, format!("cannot {doing}: {error}")),
        }
    }
}

impl From<RenderError> for Setback {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Unreachable => Self::passing(Stage::Render, error),
            error if error.is_transient() => Self::passing(Stage::Render, format!("cannot render: {error}")),
            error => Self::lasting(Stage::Render, format!("cannot render: {error}")),
        }
    }
}
