//! The fleet's status: what needs an operator, then what is wrong, then what is well.

use std::collections::BTreeMap;

use atoll_protocol::api::{Deployment, Group, Notice, NoticeReason, Summary};
use atoll_protocol::status::State;

use super::{CLUSTERS_NAMED, optional, scoped, state, tone};
use crate::output::phrase::first_of;
use crate::output::{Line, Table, Text, Tone};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// Clusters that fare alike share a row.
    Grouped,
    /// A row for each deployment, with all of its problems.
    Full,
}

/// How many deployments are in each state.
pub(crate) struct Tally(BTreeMap<State, usize>);

impl Tally {
    pub(crate) fn of(groups: &[Group]) -> Self {
        let mut counts = BTreeMap::new();
        groups.iter().for_each(|group| *counts.entry(group.example.state).or_default() += group.count);
        Self(counts)
    }

    pub(crate) fn ready(&self) -> usize {
        self.0.get(&State::Ready).copied().unwrap_or(0)
    }

    pub(crate) fn desired(&self) -> usize {
        self.0.iter().filter(|(state, _)| **state != State::Skipped).map(|(_, count)| count).sum()
    }

    /// "2/3 Ready, 1 Fallback".
    pub(crate) fn line(&self) -> Line {
        let ready = if self.ready() == self.desired() { Tone::Good } else { Tone::Strong };
        let others = self.0.iter().filter(|(state, _)| **state != State::Ready);
        let others = others.map(|(state, count)| tone(*state).line(format!("{count} {state}")));
        Line::join(
            [ready.line(format!("{}/{} Ready", self.ready(), self.desired()))].into_iter().chain(others),
            ", ",
        )
    }
}

/// What stands for a fleet that has no bundle.
pub(crate) const NONE_DEPLOYED: &str = "Nothing is deployed. `atoll apply DIR --name SOURCE` adds bundles.";

pub(crate) fn fleet(status: &Summary, detail: Detail, if_empty: &str, width: Option<usize>) -> Text {
    let mut text = notices(&status.notices, width);
    if status.bundles.is_empty() {
        text.paragraph(Tone::Faint.line(if_empty));
        return text;
    }
    let mut table = table(&status.groups, detail);
    let is_unused = |name| status.groups.iter().all(|group| group.example.bundle != name);
    for bundle in status.bundles.iter().filter(|bundle| bundle.desired == 0 && is_unused(bundle.name.clone()))
    {
        let name = scoped(&bundle.workspace, &bundle.name).into();
        table.row([
            Tone::Faint.line("-"),
            name,
            Line::default(),
            optional(bundle.release),
            Tone::Faint.line("it selects no cluster"),
        ]);
    }
    text.paragraph(table.layout(width));
    text.paragraph(Tally::of(&status.groups).line());
    text
}

pub(super) fn notices(notices: &[Notice], width: Option<usize>) -> Text {
    let mut table = Table::without_heading();
    for notice in notices {
        let label = match notice.reason {
            NoticeReason::SourceFailed => Tone::Bad.line("Source failed"),
            NoticeReason::Halted => Tone::Bad.line("Halted"),
            NoticeReason::RolledBack => Tone::Warning.line("Rolled back"),
            NoticeReason::RemovalHeld => Tone::Warning.line("Removal held"),
            NoticeReason::HubRestored => Tone::Warning.line("Hub restored"),
            NoticeReason::AwaitingApproval => Tone::Busy.line("Needs approval"),
            NoticeReason::Other => Tone::Busy.line("Notice"),
        };
        table.row([
            label,
            Tone::Strong.line(scoped(&notice.workspace, &notice.name)),
            notice.message.as_str().into(),
        ]);
    }
    table.layout(width)
}

/// Worst first.
pub(super) fn table<'a>(groups: impl IntoIterator<Item = &'a Group>, detail: Detail) -> Table<5> {
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for group @ Group { example: it, .. } in groups {
        let alone = Some(&it.cluster).filter(|_| detail == Detail::Full);
        rows.entry((it.state, scoped(&it.workspace, &it.bundle), alone, release(it), details(it)))
            .or_default()
            .push(group);
    }
    let mut table = Table::new(["STATE", "BUNDLE", "CLUSTERS", "RELEASE", "DETAILS"]);
    for ((it, bundle, _, release, details), groups) in rows {
        let mut clusters: Vec<_> = groups.iter().flat_map(|group| &group.clusters).collect();
        clusters.sort();
        let clusters = first_of(&clusters, groups.iter().map(|group| group.count).sum(), CLUSTERS_NAMED);
        table.row([state(it), bundle.into(), clusters.into(), release.into(), details.into()]);
        let listed = groups
            .iter()
            .map(|group| &group.example)
            .filter(|it| detail == Detail::Full && it.problems.len() > 1);
        for problem in listed.flat_map(|deployment| &deployment.problems) {
            table.row([
                Line::default(),
                Line::default(),
                Line::default(),
                Line::default(),
                Tone::Faint.line(format!("- {problem}")),
            ]);
        }
    }
    table
}

fn release(deployment: &Deployment) -> String {
    match (deployment.running, deployment.wanted) {
        (Some(running), Some(wanted)) if running != wanted => format!("{running}, wants {wanted}"),
        (Some(running), _) => running.to_string(),
        (None, Some(wanted)) => format!("wants {wanted}"),
        (None, None) => String::new(),
    }
}

fn details(deployment: &Deployment) -> String {
    let details = match (&deployment.message, deployment.last_state, &deployment.chart) {
        (Some(message), Some(last), _) => format!("{message}; it was {last}"),
        (Some(message), None, _) => message.clone(),
        (None, _, Some(chart)) => format!("chart {} {}", chart.name, chart.version),
        (None, _, None) => String::new(),
    };
    Some(details)
        .filter(|it| !it.is_empty())
        .into_iter()
        .chain(super::receipt(deployment.as_of))
        .collect::<Vec<_>>()
        .join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::samples::{self, deployment, notice};

    #[test]
    fn problems_come_first_and_clusters_that_fare_alike_share_a_row() {
        let at = |place, state, running| Deployment {
            wanted: Some(4),
            running: Some(running),
            ..deployment(place, state)
        };
        let message = Some("cannot fetch\u{1b}[2J it; keeping release 3".to_owned());
        let deployments = [
            at("web dev", State::Ready, 4),
            Deployment { message, ..at("web dr", State::Fallback, 3) },
            deployment("web eks", State::Skipped),
            at("web prod", State::Ready, 4),
        ];
        let status =
            samples::fleet(deployments, [notice(NoticeReason::RemovalHeld, "shop", "12 removals are held")]);
        insta::assert_snapshot!(fleet(&status, Detail::Grouped, NONE_DEPLOYED, Some(120)), @r"
        Removal held  shop  12 removals are held

        STATE     BUNDLE  CLUSTERS   RELEASE     DETAILS
        Fallback  web     dr         3, wants 4  cannot fetch\u{1b}[2J it; keeping release 3
        Ready     web     dev, prod  4
        Skipped   web     eks

        2/3 Ready, 1 Fallback, 1 Skipped
        ");
    }
}
