//! A cluster's releases beside its bundles.

use atoll_protocol::BundleName;
use serde::Serialize;

use super::plan::differences;
use crate::output::phrase::count;
use crate::output::{Text, Tone};
use crate::plan::Difference;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    /// `NAMESPACE/NAME`.
    release: String,
    pub(crate) bundle: Option<BundleName>,
    pub(crate) verdict: Verdict,
    pub(crate) restarts_pods: bool,
    pub(crate) objects: Vec<Difference>,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verdict {
    Identical,
    WouldChange,
    NotCovered,
    Failed,
}

impl Finding {
    pub(crate) fn not_covered(release: String) -> Self {
        Self {
            release,
            bundle: None,
            verdict: Verdict::NotCovered,
            restarts_pods: false,
            objects: Vec::new(),
            notes: Vec::new(),
        }
    }
}

pub(crate) fn findings(findings: &[Finding], adopted: bool) -> Text {
    let mut text = Text::default();
    for Finding { release, bundle, verdict, objects, notes, .. } in findings {
        let label = match verdict {
            Verdict::Identical => Tone::Good.line("identical   "),
            Verdict::WouldChange => Tone::Warning.line("would change"),
            Verdict::NotCovered => Tone::Faint.line("not covered "),
            Verdict::Failed => Tone::Bad.line("cannot tell "),
        };
        let cover = bundle
            .as_ref()
            .map_or(": no bundle of this cluster has its name and namespace".to_owned(), |it| {
                format!(", as bundle {it}")
            });
        text.push(label.then(Tone::Strong, format!(" {release}")).plain(cover));
        text.extend(notes.iter().map(|note| Tone::Warning.line(note).indented(2)));
        text.extend(differences(objects).indented(2));
    }
    let covered = count(
        findings.iter().filter(|it| matches!(it.verdict, Verdict::Identical | Verdict::WouldChange)).count(),
        "release",
    );
    text.paragraph(Tone::Strong.line(if adopted {
        format!("Adopted {covered}. Start the agent, which upgrades any that would change.")
    } else {
        format!("Nothing was changed. With --yes, {covered} would be adopted.")
    }));
    text
}
