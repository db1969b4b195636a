//! Whether an object works yet, and if not, why.
//!
//! The rules are those of kstatus, and those of Fleet's that raise no false alarm. Every reason goes
//! into a status, so none holds a time, a count of restarts or a generated pod name.

mod conditions;
mod pods;
mod workloads;

use atoll_protocol::Labels;
use serde_json::Value;

use self::conditions::Conditions;
pub(crate) use self::pods::pod_trouble;

/// How an object is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// It may yet become ready by itself.
    Progressing(String),
    /// Its controller has given up.
    Failed(String),
}

/// Judges a live object. A condition with all the pairs of an entry of `ignore` is left out.
///
/// A Job is ready once it has started: see [`finished`].
pub(crate) fn assess(live: &Value, ignore: &[Labels]) -> Readiness {
    let (metadata, status) = (&live["metadata"], &live["status"]);
    if !metadata["deletionTimestamp"].is_null() {
        return Readiness::Progressing("it is being deleted".into());
    }
    // An older status, good or bad, is about an older spec.
    if let (Some(seen), Some(generation)) =
        (status["observedGeneration"].as_i64(), metadata["generation"].as_i64())
        && seen < generation
    {
        return Readiness::Progressing(UNOBSERVED.into());
    }
    let conditions = Conditions::of(live, ignore);
    let unready = match group_kind(live) {
        ("apps", "Deployment") => workloads::deployment(live, &conditions),
        ("apps", "StatefulSet") => workloads::stateful_set(live),
        ("apps", "DaemonSet") => workloads::daemon_set(live),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set(live, &conditions),
        ("batch", "Job") => workloads::job(live, &conditions),
        ("", "Pod") => pods::pod(live, &conditions),
        ("", "PersistentVolumeClaim") => claim(status),
        ("", "Service") => service(live),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(&conditions),
        _ => conditions.failure().or_else(|| summary(status)).or_else(|| conditions.progress(status)),
    };
    unready.unwrap_or(Readiness::Ready)
}

/// How a Job or a Pod ended, or `None` while it runs. Any other object is finished once it exists.
pub(crate) fn finished(live: &Value) -> Option<Result<(), String>> {
    match group_kind(live) {
        ("batch", "Job") => workloads::job_outcome(&Conditions::of(live, &[])),
        ("", "Pod") => pods::outcome(live),
        _ => Some(Ok(())),
    }
}

const UNOBSERVED: &str = "its controller has not seen this version yet";

fn claim(status: &Value) -> Option<Readiness> {
    match text(&status["phase"]) {
        "Bound" => None,
        "Lost" => Some(Readiness::Failed("its volume is lost".into())),
        _ => Some(Readiness::Progressing("it is not bound to a volume".into())),
    }
}

fn service(live: &Value) -> Option<Readiness> {
    let has_address = !items(&live["status"]["loadBalancer"]["ingress"]).is_empty();
    (live["spec"]["type"] == "LoadBalancer" && !has_address)
        .then(|| Readiness::Progressing("its load balancer has no address".into()))
}

fn definition(conditions: &Conditions) -> Option<Readiness> {
    match conditions.find("NamesAccepted", "False") {
        Some(refusal) => Some(Readiness::Failed(refusal.to_string())),
        None if conditions.find("Established", "True").is_some() => None,
        None => Some(Readiness::Progressing("it is not established".into())),
    }
}

/// The verdict that Rancher's own kinds give of themselves.
fn summary(status: &Value) -> Option<Readiness> {
    let summary = [&status["display"], &status["summary"]].into_iter().find(|summary| summary.is_object())?;
    let says = |fallback: &str| {
        summary["message"].as_str().filter(|text| !text.is_empty()).unwrap_or(fallback).to_owned()
    };
    if summary["error"] == true {
        return Some(Readiness::Failed(says("it reports an error")));
    }
    (summary["transitioning"] == true).then(|| Readiness::Progressing(says("it is in transition")))
}

fn group_kind(live: &Value) -> (&str, &str) {
    (text(&live["apiVersion"]).split_once('/').map_or("", |(group, _)| group), text(&live["kind"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests;
