//! Why a cluster gets what it gets of a bundle.

use atoll_bundle::{Explanation, Setting, Verdict};
use atoll_protocol::api::{Explain, Explained};

use crate::output::{Table, Text, Tone};

/// A longer value is cut, and `-o json` has it whole.
const VALUE_CHARS: usize = 48;

pub(crate) fn explanation(
    request: &Explain,
    reply: &Explained,
    explanation: &Explanation,
    width: Option<usize>,
) -> Text {
    let mut text = Text::from(
        Tone::Strong
            .line(format!("{} on {}", request.bundle, request.cluster))
            .plain(format!(": release {} of source {}", reply.release, reply.source)),
    );
    text.extend(explanation.selected_by.iter().map(|target| format!("Selected by {target}.").into()));
    text.extend(
        explanation.not_selected.iter().map(|why| Tone::Warning.line(format!("Not selected: {why}."))),
    );
    text.extend(
        explanation.skipped.then(|| Tone::Warning.line("Skipped: a customization says doNotDeploy.")),
    );
    text.extend(explanation.error.iter().map(|why| Tone::Bad.line(format!("It has no spec: {why}"))));

    let mut customizations = Table::new(["CUSTOMIZATION", "VERDICT", "MATCHES"]);
    for it in &explanation.customizations {
        let verdict = match it.verdict {
            Verdict::Applied => Tone::Good.line("applied"),
            Verdict::Shadowed => Tone::Warning.line("shadowed"),
            Verdict::NoMatch => Tone::Faint.line("no match"),
        };
        customizations.row([it.name.as_str().into(), verdict, it.matcher.as_str().into()]);
    }
    text.paragraph(customizations.layout(width));
    text.paragraph(settings("OPTION", &explanation.options, width));
    text.paragraph(settings("HELM VALUE", &explanation.values, width));
    let later =
        explanation.values_from.iter().map(|source| format!("Then, read on the cluster: {source}").into());
    text.paragraph(later.collect::<Text>());
    text
}

fn settings(heading: &str, settings: &[Setting], width: Option<usize>) -> Text {
    let mut table = Table::new([heading, "IS", "FROM"]);
    for setting in settings {
        let mut origin = Tone::Plain.line(&setting.origin);
        if let Some(template) = &setting.template {
            origin = origin.then(Tone::Faint, format!(", as {template}"));
        }
        if !setting.overrides.is_empty() {
            origin = origin.then(Tone::Faint, format!(", over {}", setting.overrides.join(" and ")));
        }
        let value = setting.value.to_string();
        table.row([
            setting.path.as_str().into(),
            console::truncate_str(&value, VALUE_CHARS, "…").as_ref().into(),
            origin,
        ]);
    }
    table.layout(width)
}
