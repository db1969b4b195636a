//! The fleet in figures, for Prometheus.

use std::collections::BTreeMap;
use std::fmt::Write;

use atoll_protocol::api::RolloutPhase;
use atoll_protocol::status::State;

use crate::fleet::Fleet;
use crate::fleet::records::Presence;

const PHASES: [RolloutPhase; 5] = [
    RolloutPhase::Progressing,
    RolloutPhase::AwaitingApproval,
    RolloutPhase::Halted,
    RolloutPhase::RolledBack,
    RolloutPhase::Completed,
];

/// No label names a cluster or a bundle, so the number of series does not grow with the fleet.
pub(crate) fn metrics(fleet: &Fleet) -> String {
    let (clusters, mut states) = (&fleet.tables.clusters, BTreeMap::<_, usize>::new());
    for (lot, clusters) in fleet.census.values().flat_map(|roll| &roll.by_lot) {
        *states.entry(lot.state).or_default() += clusters.len();
    }
    let present = |is: fn(&Presence) -> bool| clusters.values().filter(|record| is(&record.presence)).count();
    let presence = [
        ("online", present(|it| matches!(it, Presence::Online(_)))),
        ("offline", present(|it| matches!(it, Presence::Offline(_)))),
        ("pending", present(|it| matches!(it, Presence::NeverReported))),
    ];
    let in_phase = |phase| fleet.tables.rollouts.values().filter(|rollout| rollout.phase() == phase).count();
    let failing = fleet.tables.sources.values().filter(|source| !source.errors().is_empty()).count();

    let mut text = String::new();
    let mut gauge = |name: &str, help: &str, series: &[(String, usize)]| {
        let _infallible = writeln!(text, "# HELP atoll_{name} {help}\n# TYPE atoll_{name} gauge");
        text.extend(series.iter().map(|(labels, value)| format!("atoll_{name}{labels} {value}\n")));
    };
    gauge(
        "clusters",
        "Clusters, by whether they are heard from.",
        &presence.map(|(it, count)| (format!("{{state=\"{it}\"}}"), count)),
    );
    let by_state =
        State::ALL.map(|state| (format!("{{state=\"{state}\"}}"), states.get(&state).copied().unwrap_or(0)));
    gauge("deployments", "Deployments, by state.", &by_state);
    gauge(
        "rollouts",
        "Bundles, by the phase of their latest release.",
        &PHASES.map(|it| (format!("{{phase=\"{it:?}\"}}"), in_phase(it))),
    );
    gauge("removals_held", "Removals that wait for approval.", &[(String::new(), fleet.holds().count())]);
    gauge("sources_failing", "Sources whose last fetch or scan had errors.", &[(String::new(), failing)]);
    text
}
