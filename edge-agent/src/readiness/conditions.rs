//! `status.conditions`, and what they mean on a kind that has no rules of its own.

use std::fmt;

use atoll_protocol::Labels;
use serde_json::Value;

use super::{Readiness, items, text};

/// Conditions that are bad when true.
const FAILURES: &[&str] = &["Stalled", "Failed"];
const BUSY: &[&str] = &["Reconciling", "DiskPressure", "MemoryPressure", "NetworkUnavailable"];

/// Conditions that are true on an object that works. Fleet also lists some for which false is normal,
/// such as `Updating`, `Active` and an autoscaler's `ScalingActive`.
const GOALS: &[&str] = &[
    "Ready",
    "Available",
    "Completed",
    "BootstrapReady",
    "InfrastructureReady",
    "NodeHealthy",
    "Built",
    "Created",
    "Deployed",
    "Downloaded",
    "Initialized",
    "Installed",
    "Processed",
    "Provisioned",
    "Reconciled",
    "Registered",
];

/// An object's conditions, without those that the bundle ignores.
pub(super) struct Conditions<'a>(Vec<Condition<'a>>);

#[derive(Clone, Copy)]
pub(super) struct Condition<'a>(&'a Value);

impl<'a> Conditions<'a> {
    pub(super) fn of(live: &'a Value, ignore: &[Labels]) -> Self {
        let matches =
            |condition: &Value, pairs: &Labels| pairs.iter().all(|(key, value)| condition[key] == *value);
        let all = items(&live["status"]["conditions"]).iter();
        Self(
            all.filter(|condition| !ignore.iter().any(|pairs| matches(condition, pairs)))
                .map(Condition)
                .collect(),
        )
    }

    pub(super) fn find(&self, kind: &str, status: &str) -> Option<Condition<'a>> {
        self.0.iter().copied().find(|Condition(fields)| fields["type"] == kind && fields["status"] == status)
    }

    pub(super) fn failure(&self) -> Option<Readiness> {
        let erring = || self.0.iter().copied().find(|condition| condition.reason() == "Error");
        let failure = FAILURES.iter().find_map(|kind| self.find(kind, "True")).or_else(erring)?;
        Some(Readiness::Failed(failure.to_string()))
    }

    pub(super) fn progress(&self, status: &Value) -> Option<Readiness> {
        if matches!(text(&status["phase"]), "Succeeded" | "Bound") {
            return None;
        }
        let busy = BUSY.iter().find_map(|kind| self.find(kind, "True"));
        let unmet = || GOALS.iter().find_map(|kind| self.find(kind, "False").or(self.find(kind, "Unknown")));
        busy.or_else(unmet).map(|condition| Readiness::Progressing(condition.to_string()))
    }
}

impl<'a> Condition<'a> {
    pub(super) fn reason(self) -> &'a str {
        text(&self.0["reason"])
    }

    pub(super) fn message(self) -> &'a str {
        text(&self.0["message"])
    }
}

impl fmt::Display for Condition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", text(&self.0["type"]), text(&self.0["status"]))?;
        [self.reason(), self.message()]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, ": {part}"))
    }
}
