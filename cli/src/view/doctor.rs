//! The findings of `atoll doctor`, each with its remedy below it.

use crate::checkup::{Finding, Verdict};
use crate::output::{Line, Table, Text, Tone};

pub(crate) fn findings(findings: &[Finding], width: Option<usize>) -> Text {
    let mut table = Table::new(["RESULT", "CHECK", "DETAILS"]);
    for Finding { check, result, message, remedy } in findings {
        let result = match result {
            Verdict::Ok => Tone::Good.line("ok"),
            Verdict::Skipped => Tone::Faint.line("skipped"),
            Verdict::Warning => Tone::Warning.line("warning"),
            Verdict::Failed => Tone::Bad.line("failed"),
        };
        table.row([result, (*check).into(), message.as_str().into()]);
        if let Some(remedy) = remedy {
            table.row([Line::default(), Line::default(), Tone::Busy.line("hint: ").plain(remedy)]);
        }
    }
    table.layout(width)
}
