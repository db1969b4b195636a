//! The kinds that run pods. Each rule gives `None` for an object that is ready.

use serde_json::Value;

use super::{Conditions, Readiness, UNOBSERVED};

pub(super) fn deployment(live: &Value, conditions: &Conditions) -> Option<Readiness> {
    let (wanted, status) = (replicas(live), &live["status"]);
    if let Some(stuck) = conditions.find("Progressing", "False") {
        let cause = replica_failure(conditions).map(|cause| format!(": {cause}")).unwrap_or_default();
        return Some(Readiness::Failed(format!("its rollout has stopped ({}){cause}", stuck.reason())));
    }
    let surplus = count(&status["replicas"]) > wanted;
    unobserved(status)
        .or_else(|| replica_failure(conditions))
        .or_else(|| short_of(wanted, &status["updatedReplicas"], "replicas are updated"))
        .or_else(|| short_of(wanted, &status["availableReplicas"], "replicas are available"))
        .or_else(|| surplus.then(|| "old replicas are still running".into()))
        .or_else(|| conditions.find("Available", "False").map(|condition| condition.to_string()))
        .map(Readiness::Progressing)
}

pub(super) fn stateful_set(live: &Value) -> Option<Readiness> {
    let (wanted, status) = (replicas(live), &live["status"]);
    let surplus = count(&status["replicas"]) > wanted;
    unobserved(status)
        .or_else(|| short_of(wanted, &status["readyReplicas"], "replicas are ready"))
        .or_else(|| short_of(to_update(live, wanted), &status["updatedReplicas"], "replicas are updated"))
        .or_else(|| surplus.then(|| "old replicas are still running".into()))
        .map(Readiness::Progressing)
}

pub(super) fn daemon_set(live: &Value) -> Option<Readiness> {
    let status = &live["status"];
    let wanted = count(&status["desiredNumberScheduled"]);
    unobserved(status)
        .or_else(|| short_of(to_update(live, wanted), &status["updatedNumberScheduled"], "pods are updated"))
        .or_else(|| short_of(wanted, &status["numberAvailable"], "pods are available"))
        .map(Readiness::Progressing)
}

pub(super) fn replica_set(live: &Value, conditions: &Conditions) -> Option<Readiness> {
    unobserved(&live["status"])
        .or_else(|| replica_failure(conditions))
        .or_else(|| short_of(replicas(live), &live["status"]["availableReplicas"], "replicas are available"))
        .map(Readiness::Progressing)
}

pub(super) fn job(live: &Value, conditions: &Conditions) -> Option<Readiness> {
    match job_outcome(conditions) {
        Some(outcome) => outcome.err().map(Readiness::Failed),
        None if live["spec"]["suspend"] == true || !live["status"]["startTime"].is_null() => None,
        None => Some(Readiness::Progressing("it has not started".into())),
    }
}

pub(super) fn job_outcome(conditions: &Conditions) -> Option<Result<(), String>> {
    // The message may name a pod, so the reason has to do.
    match conditions.find("Failed", "True").map(|failure| failure.reason()) {
        Some("") => Some(Err("it failed".into())),
        Some(reason) => Some(Err(format!("it failed ({reason})"))),
        None => conditions.find("Complete", "True").map(|_| Ok(())),
    }
}

/// Why pods cannot be made, without the name that the refused pod would have had.
fn replica_failure(conditions: &Conditions) -> Option<String> {
    let message = conditions.find("ReplicaFailure", "True")?.message();
    let after_name = message.strip_prefix("pods \"").and_then(|rest| rest.split_once('"'));
    Some(
        after_name
            .map_or_else(|| format!("cannot make its pods: {message}"), |(_, rest)| format!("its pod{rest}")),
    )
}

/// How many pods the controller replaces by itself. The others wait for a person.
fn to_update(live: &Value, wanted: i64) -> i64 {
    let strategy = &live["spec"]["updateStrategy"];
    if strategy["type"] == "OnDelete" { 0 } else { wanted - count(&strategy["rollingUpdate"]["partition"]) }
}

fn unobserved(status: &Value) -> Option<String> {
    status["observedGeneration"].is_null().then(|| UNOBSERVED.into())
}

fn short_of(wanted: i64, actual: &Value, what: &str) -> Option<String> {
    (count(actual) < wanted).then(|| format!("{} of {wanted} {what}", count(actual)))
}

fn replicas(live: &Value) -> i64 {
    live["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0)
}
