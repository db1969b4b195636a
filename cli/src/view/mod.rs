//! What people see. Each view is a pure function from a reply to [`Text`](crate::output::Text).

pub(crate) mod access;
pub(crate) mod adopt;
pub(crate) mod apply;
pub(crate) mod cluster;
pub(crate) mod doctor;
pub(crate) mod event;
pub(crate) mod explain;
pub(crate) mod lint;
pub(crate) mod package;
pub(crate) mod plan;
pub(crate) mod rollout;
#[cfg(test)]
pub(crate) mod samples;
pub(crate) mod source;
pub(crate) mod status;
pub(crate) mod why;

use atoll_protocol::Workspace;
use atoll_protocol::status::State;

use crate::output::{Line, Tone};

/// How many clusters a row names before it counts the rest.
const CLUSTERS_NAMED: usize = 3;

fn tone(state: State) -> Tone {
    match state {
        State::ErrApplied | State::Fallback | State::Offline => Tone::Bad,
        State::Modified | State::NotReady | State::Orphaned | State::Removing => Tone::Warning,
        State::WaitApplied | State::OutOfSync | State::Pending => Tone::Busy,
        State::Ready => Tone::Good,
        State::Skipped => Tone::Faint,
    }
}

fn state(state: State) -> Line {
    tone(state).line(state)
}

/// A name, with its workspace unless that is the default one.
fn scoped(workspace: &Workspace, name: impl std::fmt::Display) -> String {
    if *workspace == Workspace::default() { name.to_string() } else { format!("{workspace}/{name}") }
}

/// How old an air-gapped cluster's status is.
fn receipt(as_of: Option<jiff::Timestamp>) -> Option<String> {
    as_of.map(|time| format!("receipt from {}", crate::output::phrase::ago(time, jiff::Timestamp::now())))
}

fn optional(text: Option<impl std::fmt::Display>) -> Line {
    text.map(|text| Tone::Plain.line(text)).unwrap_or_default()
}
