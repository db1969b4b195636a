//! `dependsOn` entries that can never be satisfied.

use std::collections::{BTreeMap, VecDeque};

use atoll_protocol::Labels;
use atoll_protocol::spec::Dependency;

use crate::read::spelling;
use crate::scan::{Attempt, Bundle};

/// What is kept of a bundle to compare it with the others.
pub(super) struct Dependent {
    labels: Labels,
    depends_on: Vec<Dependency>,
    line: usize,
}

impl From<Bundle> for Dependent {
    fn from(Bundle { release, definition, .. }: Bundle) -> Self {
        Self {
            labels: release.deployment_labels(),
            depends_on: release.depends_on,
            line: definition.node.line_of("dependsOn"),
        }
    }
}

pub(super) fn check(attempts: &mut [Attempt<Dependent>]) {
    let names: Vec<_> = attempts.iter().map(|attempt| attempt.name.to_string()).collect();
    let edges: Vec<_> = (0..attempts.len()).map(|index| awaited_by(index, attempts)).collect();
    for (index, attempt) in attempts.iter_mut().enumerate() {
        let Some(bundle) = &attempt.bundle else { continue };
        if let Some(cycle) = cycle_through(index, &edges) {
            let chain: Vec<_> = cycle.iter().map(|&index| names[index].as_str()).collect();
            let message = format!("these bundles wait for each other for ever: {}", chain.join(" -> "));
            attempt.report.error("dependency-cycle", bundle.line, message, "remove one of the dependencies");
        }
        let wanted = bundle.depends_on.iter().filter_map(|dependency| dependency.name.as_ref());
        for name in wanted.map(|name| name.as_str()).filter(|name| !names.iter().any(|known| known == name)) {
            let others = || names.iter().map(String::as_str).filter(|other| *other != names[index]);
            let guess = others()
                .find(|other| other.ends_with(&format!("-{name}")))
                .or_else(|| spelling::nearest(name, others()));
            let help = guess.map_or("another source must provide it".to_owned(), |guess| {
                format!("did you mean `{guess}`?")
            });
            attempt.report.warn(
                "unknown-dependency",
                bundle.line,
                format!("this source has no bundle named {name}"),
                help,
            );
        }
    }
}

/// The bundles that one waits for. A selector does not count the bundle that has it.
fn awaited_by(waiting: usize, attempts: &[Attempt<Dependent>]) -> Vec<usize> {
    let dependencies = attempts[waiting].bundle.as_ref().map_or(&[][..], |bundle| &bundle.depends_on);
    let awaited = |&index: &usize| {
        let other = &attempts[index];
        dependencies.iter().any(|Dependency { name, selector, .. }| {
            name.as_ref().map_or(index != waiting, |name| *name == other.name)
                && other
                    .bundle
                    .as_ref()
                    .is_some_and(|bundle| selector.iter().all(|selector| selector.matches(&bundle.labels)))
        })
    };
    (0..attempts.len()).filter(awaited).collect()
}

/// The shortest way from `start` back to itself, with `start` at both ends.
fn cycle_through(start: usize, edges: &[Vec<usize>]) -> Option<Vec<usize>> {
    let mut came_from = BTreeMap::new();
    let mut queue = VecDeque::from([start]);
    while let Some(here) = queue.pop_front() {
        for &next in &edges[here] {
            if next == start {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(here), |step| came_from.get(step).copied()).collect();
                cycle.reverse();
                cycle.push(start);
                return Some(cycle);
            }
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                here
            });
        }
    }
    None
}
