//! A plan: for each group of clusters, what would change there.

use crate::output::phrase::{count, some_of};
use crate::output::{Line, Text, Tone};
use crate::plan::{Action, Difference, Group, Plan, Verb};

const CLUSTERS_NAMED: usize = 8;

pub(crate) fn plan(plan: &Plan) -> Text {
    let mut text: Text = plan.errors.iter().map(|error| Tone::Bad.line("error: ").plain(error)).collect();
    plan.changes.iter().for_each(|it| text.paragraph(group(it)));
    if plan.changes.is_empty() {
        text.paragraph(Tone::Good.line("No cluster would change."));
        return text;
    }
    let actions = [
        (Action::Install, "to install"),
        (Action::Update, "to update"),
        (Action::Uninstall, "to uninstall"),
        (Action::Fail, "would fail"),
    ];
    let counts = actions
        .map(|(action, words)| (plan.deployments(action), words))
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let counts: Vec<_> =
        counts.map(|(number, words)| format!("{} {words}", count(number, "deployment"))).collect();
    text.paragraph(Tone::Strong.line(format!("Plan: {}.", counts.join(", "))));

    let objects = |is: fn(&Difference) -> bool| -> usize {
        plan.changes
            .iter()
            .map(|group| group.clusters.len() * group.objects.iter().filter(|it| is(it)).count())
            .sum()
    };
    let warnings = [
        (objects(|it| it.verb == Verb::Delete), "object", "would be deleted."),
        (objects(|it| it.restarts_pods), "workload", "would restart their pods."),
    ];
    let warnings = warnings.into_iter().filter(|(number, ..)| *number > 0);
    text.extend(
        warnings.map(|(number, noun, words)| Tone::Warning.line(format!("{} {words}", count(number, noun)))),
    );
    text.extend(plan.held.then(|| Tone::Warning.line("The removals would wait for `atoll approve`.")));
    text
}

fn group(group: &Group) -> Text {
    let action = match group.action {
        Action::Install => Tone::Good.line("install"),
        Action::Update => Tone::Busy.line("update"),
        Action::Uninstall => Tone::Bad.line("uninstall"),
        Action::Fail => Tone::Bad.line("cannot deploy"),
    };
    let place = format!(
        " on {}: {}",
        count(group.clusters.len(), "cluster"),
        some_of(&group.clusters, CLUSTERS_NAMED)
    );
    let mut text = Text::from(action.then(Tone::Strong, format!(" {}", group.bundle)).plain(place));
    let mut body: Text = group.error.iter().map(|error| Tone::Bad.line(error)).collect();
    body.extend(group.notes.iter().map(|note| Tone::Warning.line(note)));
    body.extend(group.settings.iter().flat_map(|diff| lines(diff)));
    body.extend(differences(&group.objects));
    if body.is_empty() {
        body.push(Tone::Faint.line("no object would change"));
    }
    text.extend(body.indented(2));
    text
}

pub(super) fn differences(objects: &[Difference]) -> Text {
    let mut text = Text::default();
    for object in objects {
        text.push(heading(object));
        text.extend(object.diff.iter().flat_map(|diff| lines(diff)).map(|line| line.indented(4)));
    }
    text
}

fn heading(object: &Difference) -> Line {
    let line = match object.verb {
        Verb::Create => Tone::Good.line(format!("+ {object}")),
        Verb::Change => Tone::Busy.line(format!("~ {object}")),
        Verb::Delete => Tone::Bad.line(format!("- {object} would be deleted")),
        Verb::Keep => Tone::Warning.line(format!("= {object} would be left in place")),
        Verb::Run => Tone::Busy.line(format!("> {object} would run as a hook")),
    };
    line.then(Tone::Warning, if object.restarts_pods { ", and its pods would restart" } else { "" })
}

fn lines(diff: &str) -> impl Iterator<Item = Line> {
    diff.lines().map(|line| match line.chars().next() {
        Some('+') => Tone::Good.line(line),
        Some('-') => Tone::Bad.line(line),
        _ => Tone::Faint.line(line),
    })
}
