//! `dependsOn`, worked out on the cluster so that it holds while the hub is away.

use std::collections::BTreeSet;
use std::fmt;

use atoll_protocol::BundleName;
use atoll_protocol::spec::Dependency;
use atoll_protocol::status::State;

use super::{Board, Progress};

/// Why a bundle's dependencies are not met.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Blocked {
    /// This bundle is in none of these states.
    State(BundleName, Vec<State>),
    /// Nothing here matches.
    Absent(Dependency),
    /// These wait for each other, from the blocked bundle round to itself.
    Cycle(Vec<BundleName>),
}

impl Board {
    /// What keeps `me` from a new revision, if anything does.
    pub(crate) fn blocked(&self, me: &BundleName, dependencies: &[Dependency]) -> Option<Blocked> {
        let first = dependencies.iter().flat_map(|dependency| self.unmet(me, dependency)).next()?;
        let mut path = vec![me.clone()];
        let in_cycle = self.leads_back(dependencies, &mut path, &mut BTreeSet::new());
        Some(if in_cycle { Blocked::Cycle(path) } else { first })
    }

    fn unmet(&self, me: &BundleName, dependency: &Dependency) -> Vec<Blocked> {
        let accepted = match &dependency.accepted_states[..] {
            [] => &[State::Ready],
            states => states,
        };
        let matches: Vec<_> =
            self.roster.keys().filter(|bundle| self.may_match(me, dependency, bundle)).collect();
        if matches.is_empty() {
            return vec![Blocked::Absent(dependency.clone())];
        }
        let unmet =
            matches.into_iter().filter(|bundle| !self.state(bundle).is_some_and(|it| accepted.contains(&it)));
        unmet.map(|bundle| Blocked::State(bundle.clone(), accepted.to_vec())).collect()
    }

    /// A bundle whose spec is still on its way has no labels yet, and might match any selector.
    fn may_match(&self, me: &BundleName, dependency: &Dependency, bundle: &BundleName) -> bool {
        let labels = self.up_to_date(bundle).and_then(|standing| standing.labels.as_ref());
        dependency.name.as_ref().map_or(bundle != me, |name| name == bundle)
            && dependency.selector.as_ref().is_none_or(|selector| match labels {
                Some(labels) => selector.matches(labels),
                None => self.progress(bundle) == Progress::Resolving,
            })
    }

    /// Being Ready at an earlier release than the wanted one does not count.
    fn state(&self, bundle: &BundleName) -> Option<State> {
        match self.up_to_date(bundle)?.status.state() {
            State::Ready | State::Modified if self.upcoming.contains_key(bundle) => Some(State::OutOfSync),
            state => Some(state),
        }
    }

    /// Extends `path` along unmet dependencies until it reaches its own start, if it can.
    fn leads_back(
        &self,
        dependencies: &[Dependency],
        path: &mut Vec<BundleName>,
        seen: &mut BTreeSet<BundleName>,
    ) -> bool {
        let Some(here) = path.last().cloned() else { return false };
        for blocked in dependencies.iter().flat_map(|dependency| self.unmet(&here, dependency)) {
            let Blocked::State(next, _) = blocked else { continue };
            let onward = self.up_to_date(&next).map_or(&[][..], |standing| &standing.awaits_dependencies);
            path.push(next.clone());
            if path.first() == Some(&next) || (seen.insert(next) && self.leads_back(onward, path, seen)) {
                return true;
            }
            path.pop();
        }
        false
    }
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn joined(items: &[impl ToString], separator: &str) -> String {
            items.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
        }
        match self {
            Self::State(bundle, states) => {
                write!(f, "waiting for bundle {bundle} to be {}", joined(states, " or "))
            }
            Self::Absent(Dependency { name, selector, .. }) => {
                match name {
                    Some(name) => write!(f, "waiting for bundle {name}")?,
                    None => f.write_str("waiting for a bundle")?,
                }
                selector.iter().try_for_each(|selector| write!(f, " with labels {selector}"))?;
                f.write_str(" to be assigned to this cluster")
            }
            Self::Cycle(path) => {
                write!(
                    f,
                    "dependsOn forms a cycle: {}; remove one of these dependencies",
                    joined(path, " -> ")
                )
            }
        }
    }
}
