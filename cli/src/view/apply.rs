//! What `atoll apply` did, and how the wait for it goes.

use atoll_protocol::api::{Applied, AppliedResources, Outcome, Summary};
use atoll_protocol::status::State;

use super::status::{self, Detail, Tally};
use super::{optional, scoped};
use crate::output::phrase::count;
use crate::output::{Line, Table, Text, Tone};

/// How many lines stand below the progress bar.
const TROUBLE_LINES: usize = 8;
const TROUBLE_WIDTH: usize = 96;

fn outcome_word(outcome: Outcome) -> Line {
    match outcome {
        Outcome::Created => Tone::Good.line("created"),
        Outcome::Changed => Tone::Busy.line("changed"),
        Outcome::Unchanged => Tone::Faint.line("unchanged"),
        Outcome::Failed => Tone::Bad.line("failed"),
        Outcome::Removed => Tone::Warning.line("removed"),
    }
}

pub(crate) fn directory(applied: &Applied, width: Option<usize>) -> Text {
    let mut table = Table::without_heading();
    for bundle in &applied.bundles {
        let detail = match (&bundle.error, bundle.outcome, bundle.release) {
            (Some(error), ..) => Some(error.clone()),
            (None, Outcome::Removed, _) | (None, _, None) => None,
            (None, _, Some(release)) => {
                Some(format!("release {release}, for {}", count(bundle.clusters, "cluster")))
            }
        };
        table.row([outcome_word(bundle.outcome), bundle.name.as_str().into(), optional(detail)]);
    }
    let mut text = table.layout(width);
    text.extend(applied.held.iter().map(|held| Tone::Warning.line(held)));
    text
}

pub(crate) fn resources(applied: &AppliedResources) -> Text {
    let mut table = Table::without_heading();
    for it in &applied.resources {
        table.row([
            outcome_word(it.outcome),
            it.kind.as_str().into(),
            scoped(&it.workspace, &it.name).into(),
        ]);
    }
    table.layout(None)
}

/// The end of a wait: all that is not Ready, and a count.
pub(crate) fn outcome(fleet: &Summary, width: Option<usize>) -> Text {
    let mut text = status::notices(&fleet.notices, width);
    let unready = fleet.groups.iter().filter(|it| !matches!(it.example.state, State::Ready | State::Skipped));
    text.paragraph(status::table(unready, Detail::Grouped).layout(width));
    text.paragraph(Tally::of(&fleet.groups).line());
    text
}

/// The worst of what is not Ready yet.
pub(crate) fn troubles(fleet: &Summary) -> Text {
    let unready = fleet.groups.iter().filter(|it| !matches!(it.example.state, State::Ready | State::Skipped));
    status::table(unready, Detail::Grouped)
        .layout(Some(TROUBLE_WIDTH))
        .into_iter()
        .skip(1)
        .take(TROUBLE_LINES)
        .collect()
}
