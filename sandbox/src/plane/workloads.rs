//! There are no nodes, so tests write the statuses that controllers and kubelets would.

use futures::{StreamExt, stream};
use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::ControlPlane;
use super::objects::patch_params;

const WORKLOADS: [(&str, &str); 5] = [
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("apps", "DaemonSet"),
    ("batch", "Job"),
    ("", "PersistentVolumeClaim"),
];

/// Work that goes on until this is dropped.
#[must_use = "the work stops when this is dropped"]
pub struct Background {
    _task: AbortOnDropHandle<()>,
}

impl ControlPlane {
    /// Waits for a Deployment, StatefulSet, DaemonSet, Pod or PersistentVolumeClaim to exist, and makes
    /// its present generation ready.
    pub async fn mark_ready(&self, object: &str) {
        let live = self.wait_until_exists(object).await;
        self.patch_status(object, success(live["kind"].as_str().unwrap_or_default(), &live)).await;
    }

    /// Waits for the Job `NAMESPACE/NAME` to exist, and makes it succeed.
    pub async fn finish_job(&self, job: &str) {
        self.mark_ready(&format!("job {job}")).await;
    }

    /// Waits for the Job `NAMESPACE/NAME` to exist, and makes it fail.
    pub async fn fail_job(&self, job: &str) {
        let job = format!("job {job}");
        let live = self.wait_until_exists(&job).await;
        let conditions = ["FailureTarget", "Failed"].map(|kind| {
            let message = "Job has reached the specified backoff limit";
            json!({"type": kind, "status": "True", "reason": "BackoffLimitExceeded", "message": message})
        });
        let began = &live["metadata"]["creationTimestamp"];
        self.patch_status(&job, json!({"startTime": began, "failed": 1, "conditions": conditions})).await;
    }

    /// Makes every workload ready and every Job succeed, as they appear and change.
    pub fn keep_workloads_ready(&self) -> Background {
        let watches = WORKLOADS.map(|(group, kind)| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            let watch = watcher(self.api(&resource, None), watcher::Config::default()).default_backoff();
            watch.applied_objects().map(move |object| (resource.clone(), object)).boxed()
        });
        let client = self.0.client.clone();
        let task = tokio::spawn(async move {
            let mut changes = stream::select_all(watches);
            while let Some((resource, object)) = changes.next().await {
                // The watch reconnects by itself.
                let Ok(object) = object else { continue };
                let namespace = object.namespace().unwrap_or_default();
                let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), &namespace, &resource);
                // Writing the same status again changes nothing, so this does not feed itself.
                let patch = Patch::Merge(json!({"status": success(&resource.kind, &json!(object))}));
                let _gone_meanwhile = api.patch_status(&object.name_any(), &patch_params(), &patch).await;
            }
        });
        Background { _task: AbortOnDropHandle::new(task) }
    }
}

/// The status of an object that works. It depends on nothing but the object.
fn success(kind: &str, live: &Value) -> Value {
    let holds = |kind: &str, reason: &str| json!({"type": kind, "status": "True", "reason": reason});
    let (generation, created) = (&live["metadata"]["generation"], &live["metadata"]["creationTimestamp"]);
    let replicas = &live["spec"]["replicas"];
    match kind {
        "Deployment" => json!({
            "observedGeneration": generation,
            "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            "conditions": [holds("Available", "MinimumReplicasAvailable"), holds("Progressing", "NewReplicaSetAvailable")],
        }),
        "StatefulSet" => json!({
            "observedGeneration": generation,
            "replicas": replicas, "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
            "currentReplicas": replicas, "currentRevision": generation.to_string(), "updateRevision": generation.to_string(),
        }),
        "DaemonSet" => json!({
            "observedGeneration": generation,
            "desiredNumberScheduled": 1, "currentNumberScheduled": 1, "updatedNumberScheduled": 1,
            "numberReady": 1, "numberAvailable": 1,
        }),
        "Job" => json!({
            "startTime": created, "completionTime": created, "succeeded": 1,
            "conditions": [holds("SuccessCriteriaMet", "CompletionsReached"), holds("Complete", "CompletionsReached")],
        }),
        "Pod" => json!({"phase": "Running", "conditions": [holds("Ready", "")]}),
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        _ => panic!("a {kind} is not a workload"),
    }
}
