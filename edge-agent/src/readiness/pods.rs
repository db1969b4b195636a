//! What is wrong with a pod, in words that stay the same while the kubelet keeps trying.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

use super::{Conditions, Readiness, group_kind, items, text};
use crate::call::within;

/// How many of a workload's pods are looked at.
const SAMPLE: u32 = 100;
/// The answer only adds detail, so it is not worth a long wait.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Why a workload's pods do not run, if they say. It costs one list.
pub(crate) async fn pod_trouble(client: &kube::Client, live: &Value) -> Option<String> {
    if !matches!(group_kind(live), ("apps", _) | ("batch", "Job")) {
        return None;
    }
    let selector = Selector::try_from(LabelSelector::deserialize(&live["spec"]["selector"]).ok()?).ok()?;
    let namespace = live["metadata"]["namespace"].as_str()?;
    let api =
        Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &ApiResource::erase::<Pod>(&()));
    let pods = within(TIMEOUT, api.list(&ListParams::default().labels_from(&selector).limit(SAMPLE))).await;
    let pods = pods.inspect_err(|error| tracing::debug!(%error, namespace, "cannot list pods")).ok()?;
    // The least text, and not the first pod's: pods are listed by their random names.
    pods.iter()
        .filter(|pod| pod.metadata.deletion_timestamp.is_none())
        .filter_map(|pod| trouble(&pod.data))
        .min()
}

pub(super) fn pod(live: &Value, conditions: &Conditions) -> Option<Readiness> {
    match outcome(live) {
        Some(outcome) => outcome.err().map(Readiness::Failed),
        None if live["status"]["phase"] == "Running" && conditions.progress(&live["status"]).is_none() => {
            None
        }
        None => Some(Readiness::Progressing(trouble(live).unwrap_or_else(|| "it is starting".into()))),
    }
}

pub(super) fn outcome(live: &Value) -> Option<Result<(), String>> {
    match text(&live["status"]["phase"]) {
        "Succeeded" => Some(Ok(())),
        "Failed" => Some(Err(trouble(live).unwrap_or_else(|| "it failed".into()))),
        _ => None,
    }
}

pub(super) fn trouble(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let mut unready = containers.filter(|container| container["ready"] != true);
    unready.find_map(|container| container_trouble(pod, container)).or_else(|| {
        let unscheduled = Conditions::of(pod, &[]).find("PodScheduled", "False")?;
        Some(format!("a pod cannot be scheduled: {}", unscheduled.message()))
    })
}

/// A failing container cycles through several states. All of one cycle give the same text.
fn container_trouble(pod: &Value, container: &Value) -> Option<String> {
    let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
    match text(&waiting["reason"]) {
        "ErrImagePull" | "ImagePullBackOff" => {
            Some(format!("container {name} cannot pull {} (ImagePullBackOff)", text(&container["image"])))
        }
        "" | "ContainerCreating" | "PodInitializing" | "CrashLoopBackOff" | "RunContainerError" => {
            crash(pod, container).map(|crash| format!("container {name} {crash}"))
        }
        reason @ "CreateContainerConfigError" => {
            Some(format!("container {name} cannot start ({reason}): {}", text(&waiting["message"])))
        }
        reason => Some(format!("container {name} cannot start ({reason})")),
    }
}

fn crash(pod: &Value, container: &Value) -> Option<String> {
    const LOOPING: &str = "keeps crashing (CrashLoopBackOff)";
    let ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]];
    let Some(end) = ends.into_iter().find(|end| end.is_object()) else {
        return (container["state"]["waiting"]["reason"] == "CrashLoopBackOff").then(|| LOOPING.to_owned());
    };
    let policy = pod["spec"]["restartPolicy"].as_str().unwrap_or("Always");
    if end["exitCode"] == 0 && policy != "Always" {
        return None;
    }
    let verb = if policy == "Never" { "failed" } else { LOOPING };
    Some(format!("{verb}: {}, exit code {}", end["reason"].as_str().unwrap_or("Error"), end["exitCode"]))
}
