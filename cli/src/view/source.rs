//! Sources, and how their last scans went.

use atoll_protocol::api::SourceInfo;

use super::{optional, scoped};
use crate::output::{Table, Text, Tone};

pub(crate) fn list(sources: &[SourceInfo], width: Option<usize>) -> Text {
    if sources.is_empty() {
        return Tone::Faint.line("There is no source. `atoll apply` adds one.").into();
    }
    let mut table = Table::new(["SOURCE", "KIND", "BUNDLES", "COMMIT", "STATE"]);
    for source in sources {
        let state = match source {
            SourceInfo { pending: true, .. } => Tone::Busy.line("fetching"),
            SourceInfo { errors, .. } if !errors.is_empty() => {
                Tone::Bad.line("failing: ").plain(errors.join("; "))
            }
            SourceInfo { paused: true, .. } => Tone::Warning.line("paused"),
            _ => Tone::Good.line("scanned"),
        };
        table.row([
            scoped(&source.workspace, &source.name).into(),
            format!("{:?}", source.kind).into(),
            source.bundles.to_string().into(),
            optional(source.commit.as_ref().map(|commit| commit.get(..12).unwrap_or(commit))),
            state,
        ]);
    }
    table.layout(width)
}
