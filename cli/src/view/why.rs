//! Root causes, a paragraph each.

use atoll_protocol::api::Cause;
use jiff::Timestamp;

use super::{scoped, state};
use crate::output::phrase::{ago, count, moment, some_of};
use crate::output::{Line, Table, Text, Tone};

const NAMED: usize = 8;

pub(crate) fn causes(causes: &[Cause], now: Timestamp, width: Option<usize>) -> Text {
    if causes.is_empty() {
        return Tone::Good.line("Everything is Ready.").into();
    }
    let mut text = Text::default();
    causes.iter().for_each(|it| text.paragraph(cause(it, now, width)));
    text
}

fn cause(cause: &Cause, now: Timestamp, width: Option<usize>) -> Text {
    let clusters = count(cause.clusters.len() + cause.more_clusters, "cluster");
    let bundle = cause.bundle.as_ref().map(|bundle| Tone::Strong.line(scoped(&cause.workspace, bundle)));
    let mut text = Text::from(match (bundle, cause.state) {
        (Some(bundle), Some(it)) => bundle.plain(" is ").append(state(it)).plain(format!(" on {clusters}")),
        (Some(bundle), None) => bundle.then(Tone::Warning, " is rolled back"),
        (None, Some(it)) => Tone::Strong.line(format!("{clusters}: ")).append(state(it)),
        (None, None) => Tone::Bad.line("A source is failing"),
    });
    let mut table = Table::without_heading();
    let mut row = |label: &str, line: Line| {
        if !line.is_empty() {
            table.row([Tone::Faint.line(label), line]);
        }
    };
    row("cause", cause.message.as_str().into());
    row("where", some_of(&cause.clusters, NAMED).into());
    row("since", super::optional(cause.since.map(|since| format!("{}, {}", moment(since), ago(since, now)))));
    row(
        "running",
        cause
            .running
            .iter()
            .map(|release| format!("release {release}"))
            .collect::<Vec<_>>()
            .join(", ")
            .into(),
    );
    row("holds up", some_of(&cause.blocks, NAMED).into());
    row("next", cause.advice.as_str().into());
    row("", cause.command.as_ref().map(|command| Tone::Busy.line(command)).unwrap_or_default());
    text.extend(table.layout(width.map(|width| width.saturating_sub(2))).indented(2));
    text
}
