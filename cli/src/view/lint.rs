//! A check's findings, as a compiler lays them out.

use atoll_bundle::{Diagnostic, Lint, Severity};

use crate::output::phrase::count;
use crate::output::{Text, Tone};

pub(crate) fn report(lint: &Lint) -> Text {
    let mut text = Text::default();
    lint.diagnostics.iter().for_each(|diagnostic| text.paragraph(finding(diagnostic)));
    let errors = lint.diagnostics.iter().filter(|it| it.severity == Severity::Error).count();
    let (bundles, warnings) =
        (count(lint.bundles, "bundle"), count(lint.diagnostics.len() - errors, "warning"));
    text.paragraph(match lint.diagnostics.len() {
        0 => Tone::Good.line(format!("Checked {bundles}, and found nothing wrong.")),
        _ => Tone::Strong.line(format!("Checked {bundles}: {}, {warnings}.", count(errors, "error"))),
    });
    text
}

fn finding(diagnostic: &Diagnostic) -> Text {
    let Diagnostic { severity, code, message, help, file, line, excerpt } = diagnostic;
    let label = match severity {
        Severity::Error => Tone::Bad.line(format!("error[{code}]")),
        Severity::Warning => Tone::Warning.line(format!("warning[{code}]")),
    };
    let mut text = Text::from(label.then(Tone::Strong, format!(": {message}")));
    let number = line.map(|line| line.to_string()).unwrap_or_default();
    let margin = |what: &str| Tone::Faint.line(format!("{what:>width$} ", width = number.len() + 3));
    if let Some(file) = file {
        text.push(margin("-->").plain(file).plain(line.map(|line| format!(":{line}")).unwrap_or_default()));
    }
    text.extend(excerpt.iter().map(|excerpt| margin(&format!("{number} |")).plain(excerpt)));
    text.extend(help.iter().map(|help| margin("=").then(Tone::Busy, "help: ").plain(help)));
    text
}
