//! Events, a line each.

use atoll_protocol::event::{Event, Kind};
use jiff::Timestamp;

use crate::output::phrase::moment;
use crate::output::{Line, Text, Tone};

pub(crate) fn list(events: &[Event], since: Timestamp) -> Text {
    match events {
        [] => Tone::Faint.line(format!("There has been no such event since {}.", moment(since))).into(),
        events => events.iter().map(line).collect(),
    }
}

pub(crate) fn line(event: &Event) -> Line {
    use Kind::*;
    let tone = match event.kind {
        RolloutHalted | DeploymentFailed | DeploymentFallback | ClusterOffline | SourceFailed => Tone::Bad,
        RolledBack | DeploymentDrifted | RemovalHeld | AwaitingApproval => Tone::Warning,
        RolloutCompleted | DeploymentReady | DeploymentRecovered | DeploymentHealed | ClusterOnline => {
            Tone::Good
        }
        _ => Tone::Busy,
    };
    let widest = Kind::ALL.iter().map(|kind| kind.name().len()).max().unwrap_or(0);
    Tone::Faint
        .line(moment(event.time))
        .then(tone, format!("  {:widest$}  ", event.kind))
        .plain(&event.summary)
}
