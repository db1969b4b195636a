use serde_json::json;

use super::*;

fn object(kind: &str, spec: Value, status: Value) -> Value {
    let (api_version, kind) = kind.split_once(' ').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status})
}

fn verdict(kind: &str, spec: Value, status: Value) -> String {
    match assess(&object(kind, spec, status), &[]) {
        Readiness::Ready => "ready".into(),
        Readiness::Progressing(why) => format!("progressing: {why}"),
        Readiness::Failed(why) => format!("failed: {why}"),
    }
}

fn with(kind: &str, status: &str, reason: &str, message: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "reason": reason, "message": message}]})
}

#[test]
fn a_deployment_is_ready_when_only_its_new_replicas_run_and_all_are_available() {
    let deployment = |changes: Value| {
        let mut status =
            json!({"observedGeneration": 2, "replicas": 3, "updatedReplicas": 3, "availableReplicas": 3});
        json_patch::merge(&mut status, &changes);
        verdict("apps/v1 Deployment", json!({"replicas": 3}), status)
    };
    let unobserved = format!("progressing: {UNOBSERVED}");
    let stuck = with("Progressing", "False", "ProgressDeadlineExceeded", "ReplicaSet web-5d4 has timed out");
    let refused =
        with("ReplicaFailure", "True", "FailedCreate", r#"pods "web-5d4-x7k" is forbidden: no quota"#);
    let mut stuck_earlier = stuck.clone();
    stuck_earlier["observedGeneration"] = 1.into();
    for (changes, expected) in [
        (json!({}), "ready"),
        (json!({"observedGeneration": null}), &unobserved),
        (json!({"updatedReplicas": 1}), "progressing: 1 of 3 replicas are updated"),
        (json!({"availableReplicas": null}), "progressing: 0 of 3 replicas are available"),
        (json!({"replicas": 4}), "progressing: old replicas are still running"),
        (refused, "progressing: its pod is forbidden: no quota"),
        (stuck, "failed: its rollout has stopped (ProgressDeadlineExceeded)"),
        (stuck_earlier, &unobserved),
    ] {
        assert_eq!(deployment(changes), expected);
    }
}

#[test]
fn pods_that_wait_for_a_person_to_update_them_do_not_hold_a_set_back() {
    let set = |strategy: Value| {
        let status =
            json!({"observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": 1});
        verdict("apps/v1 StatefulSet", json!({"replicas": 3, "updateStrategy": strategy}), status)
    };
    assert_eq!(set(json!({"type": "RollingUpdate"})), "progressing: 1 of 3 replicas are updated");
    assert_eq!(set(json!({"rollingUpdate": {"partition": 2}})), "ready");
    assert_eq!(set(json!({"type": "OnDelete"})), "ready");
}

#[test]
fn a_daemon_set_needs_a_pod_on_each_node_that_it_selects() {
    let set = |wanted: i64, available: i64| {
        let status = json!({
            "observedGeneration": 2,
            "desiredNumberScheduled": wanted,
            "updatedNumberScheduled": wanted,
            "numberAvailable": available,
        });
        verdict("apps/v1 DaemonSet", json!({}), status)
    };
    assert_eq!(
        [set(0, 0), set(2, 2), set(2, 1)],
        ["ready", "ready", "progressing: 1 of 2 pods are available"]
    );
}

#[test]
fn a_running_job_is_ready_and_not_finished() {
    let job = |status: Value| {
        (
            verdict("batch/v1 Job", json!({}), status.clone()),
            finished(&object("batch/v1 Job", json!({}), status)),
        )
    };
    assert_eq!(job(json!({})), ("progressing: it has not started".into(), None));
    assert_eq!(job(json!({"startTime": "2026-01-01T00:00:00Z"})), ("ready".into(), None));
    assert_eq!(job(with("Complete", "True", "", "")), ("ready".into(), Some(Ok(()))));
    let failure = "it failed (PodFailurePolicy)";
    assert_eq!(
        job(with("Failed", "True", "PodFailurePolicy", "pod migrate-x7k failed")),
        (format!("failed: {failure}"), Some(Err(failure.into())))
    );
    assert_eq!(finished(&object("v1 ConfigMap", Value::Null, Value::Null)), Some(Ok(())));
}

#[test]
fn other_built_in_kinds_have_their_own_signs() {
    let (balanced, none) = (json!({"type": "LoadBalancer"}), json!({}));
    let definition = "apiextensions.k8s.io/v1 CustomResourceDefinition";
    for (kind, spec, status, expected) in [
        ("v1 Service", &none, json!({}), "ready"),
        ("v1 Service", &balanced, json!({}), "progressing: its load balancer has no address"),
        ("v1 Service", &balanced, json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}), "ready"),
        ("v1 PersistentVolumeClaim", &none, json!({"phase": "Bound"}), "ready"),
        ("v1 PersistentVolumeClaim", &none, json!({}), "progressing: it is not bound to a volume"),
        ("v1 Pod", &none, json!({"phase": "Pending"}), "progressing: it is starting"),
        ("v1 Pod", &none, json!({"phase": "Succeeded"}), "ready"),
        (definition, &none, json!({}), "progressing: it is not established"),
        (definition, &none, with("Established", "True", "", ""), "ready"),
        (
            definition,
            &none,
            with("NamesAccepted", "False", "Taken", ""),
            "failed: NamesAccepted is False: Taken",
        ),
    ] {
        assert_eq!(verdict(kind, spec.clone(), status), expected, "{kind}");
    }
}

#[test]
fn a_custom_kind_is_judged_by_its_conditions_even_if_it_is_named_like_a_built_in() {
    for (status, expected) in [
        (Value::Null, "ready"),
        (json!({"conditions": "none", "observedGeneration": "5d4f"}), "ready"),
        (with("Ready", "False", "Issuing", "wait"), "progressing: Ready is False: Issuing: wait"),
        (with("Available", "Unknown", "", ""), "progressing: Available is Unknown"),
        (with("Reconciling", "True", "", ""), "progressing: Reconciling is True"),
        (with("Stalled", "True", "", "no such host"), "failed: Stalled is True: no such host"),
        (with("Synced", "False", "Error", ""), "failed: Synced is False: Error"),
        (json!({"display": {"error": true, "message": "broken"}}), "failed: broken"),
        (with("Updating", "False", "", ""), "ready"),
        (with("ScalingActive", "False", "ScalingDisabled", ""), "ready"),
    ] {
        assert_eq!(verdict("example.com/v1 Deployment", json!({}), status), expected);
    }
}

#[test]
fn a_condition_is_ignored_only_if_every_pair_matches() {
    let widget = object("example.com/v1 Widget", json!({}), with("Ready", "False", "Idle", ""));
    let is_ready =
        |pairs: Value| assess(&widget, &[serde_json::from_value(pairs).unwrap()]) == Readiness::Ready;
    assert!(is_ready(json!({"type": "Ready", "reason": "Idle"})));
    assert!(is_ready(json!({})));
    assert!(!is_ready(json!({"type": "Ready", "reason": "Broken"})));
}

#[test]
fn an_object_that_is_being_deleted_is_not_ready() {
    let doomed = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    assert_eq!(assess(&doomed, &[]), Readiness::Progressing("it is being deleted".into()));
}

fn trouble(state: Value, last: Value) -> Option<String> {
    let container =
        json!({"name": "web", "image": "web:9", "ready": false, "state": state, "lastState": last});
    pods::trouble(&json!({"status": {"containerStatuses": [container]}}))
}

#[test]
fn every_turn_of_a_back_off_reads_the_same() {
    let waiting = |reason| json!({"waiting": {"reason": reason, "message": "back-off 40s, pod=web-x7k"}});
    for reason in ["ErrImagePull", "ImagePullBackOff"] {
        assert_eq!(
            trouble(waiting(reason), json!({})).unwrap(),
            "container web cannot pull web:9 (ImagePullBackOff)"
        );
    }
    let killed = json!({"terminated": {"reason": "OOMKilled", "exitCode": 137}});
    for state in [killed.clone(), waiting("CrashLoopBackOff"), json!({"running": {}})] {
        assert_eq!(
            trouble(state, killed.clone()).unwrap(),
            "container web keeps crashing (CrashLoopBackOff): OOMKilled, exit code 137"
        );
    }
    assert_eq!(trouble(waiting("ContainerCreating"), json!({})), None);
}
