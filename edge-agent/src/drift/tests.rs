use super::*;
use crate::manifest::Object;

const US: &str = "atoll/shop";

fn entry(manager: &str, operation: &str, fields: Value) -> Value {
    json!({"manager": manager, "operation": operation, "apiVersion": "apps/v1", "fieldsV1": fields})
}

fn web(spec: Value) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}, "spec": spec})
}

fn managed(mut object: Value, entries: &[Value]) -> Value {
    object["metadata"]["managedFields"] = entries.into();
    object
}

fn patches(patch: Value) -> Vec<ComparePatch> {
    vec![serde_json::from_value(patch).unwrap()]
}

fn excusing(pointer: &str) -> Vec<ComparePatch> {
    patches(json!({"apiVersion": "apps/v1", "kind": "Deployment", "jsonPointers": [pointer]}))
}

fn conceded(desired: Value, live: &Value, patches: &[ComparePatch], autoscaled: bool) -> Value {
    concede(&Object::try_from(desired).unwrap(), Some(live), patches, autoscaled).into_value()
}

/// Compares a spec with that of a dry run in which we own all but `stamp`.
fn drift(live: Value, patches: &[ComparePatch]) -> Vec<String> {
    let containers = json!({r#"k:{"name":"app"}"#: {".": {}, "f:name": {}, "f:image": {}, "f:args": {}}});
    let ours = entry(US, "Apply", json!({"f:spec": {"f:replicas": {}, "f:containers": containers}}));
    let spec =
        json!({"replicas": 1, "stamp": 1, "containers": [{"name": "app", "image": "a:1", "args": ["x"]}]});
    differences(&web(live), &managed(web(spec), &[ours]), US, patches)
}

#[test]
fn only_our_fields_are_compared_and_no_value_is_shown() {
    let app = json!({"name": "app", "image": "a:1", "args": ["x"], "tty": true});
    assert!(
        drift(json!({"replicas": 1, "stamp": 2, "containers": [{"name": "sidecar"}, app]}), &[]).is_empty()
    );

    let edited = json!({"containers": [{"name": "app", "image": "hunter2", "args": ["x", "y"]}]});
    assert_eq!(
        drift(edited, &[]),
        ["spec.containers[app].args", "spec.containers[app].image", "spec.replicas"]
    );
    assert_eq!(drift(json!({"replicas": 1, "containers": []}), &[]), ["spec.containers[app]"]);
}

#[test]
fn pointers_match_by_pattern_and_operations_exactly() {
    let is_excused = |mut patch: Value, changes: Value| {
        json_patch::merge(
            &mut patch,
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}),
        );
        json_patch::merge(&mut patch, &changes);
        let scaled = json!({"replicas": 5, "containers": [{"name": "app", "image": "a:1", "args": ["x"]}]});
        drift(scaled, &patches(patch)).is_empty()
    };
    let pointers = json!({"jsonPointers": ["/spec/absent", "/spec/replicas"]});
    let remove = |path| json!({"op": "remove", "path": path});
    let operations = json!({"operations": [remove("/spec/absent"), remove("/spec/replicas")]});
    for (changes, by_pointer, by_operation) in [
        (json!({}), true, true),
        (json!({"name": null, "namespace": null}), true, false),
        (json!({"apiVersion": "*/v2", "kind": "Deploy*"}), true, false),
        (json!({"apiVersion": "v1"}), false, false),
        (json!({"name": "we"}), false, false),
    ] {
        assert_eq!(is_excused(pointers.clone(), changes.clone()), by_pointer, "{changes}");
        assert_eq!(is_excused(operations.clone(), changes.clone()), by_operation, "{changes}");
    }
    let guarded = |image| json!({"operations": [{"op": "test", "path": "/spec/containers/0/image", "value": image}, remove("/spec/replicas")]});
    assert!(is_excused(guarded("a:1"), json!({})) && !is_excused(guarded("a:2"), json!({})));
}

#[test]
fn ignore_excuses_a_missing_object_by_an_unanchored_name_and_no_edit() {
    let ignore = |name| {
        let operations = json!([{"op": "ignore"}]);
        patches(
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": name, "operations": operations}),
        )
    };
    let object = Object::try_from(web(json!({}))).unwrap();
    assert_eq!(
        ["", "web", "e.", "^e", "("].map(|name| may_be_missing(&object, &ignore(name))),
        [true, true, true, false, false]
    );
    assert!(!may_be_missing(&object, &excusing("/spec")));
    assert_eq!(drift(json!({"containers": []}), &ignore("web")).len(), 2);
}

#[test]
fn an_excused_field_keeps_its_live_value_and_is_not_mixed_up_with_a_sidecars() {
    let desired = web(json!({"paused": true, "containers": [{"name": "app", "image": "a:1"}]}));
    let live =
        web(json!({"containers": [{"name": "sidecar", "image": "s:1"}, {"name": "app", "image": "a:2"}]}));
    let spec = |pointer| conceded(desired.clone(), &live, &excusing(pointer), false)["spec"].take();
    assert_eq!(
        spec("/spec/containers/0/image"),
        json!({"paused": true, "containers": [{"name": "app", "image": "a:2"}]})
    );
    assert_eq!(spec("/spec/paused"), json!({"containers": [{"name": "app", "image": "a:1"}]}));
    assert_eq!(spec("/spec/no/such/path"), desired["spec"]);
}

#[test]
fn excusing_metadata_or_status_does_not_apply_the_servers_own_fields() {
    let mut live = managed(web(json!({})), &[entry(US, "Apply", json!({}))]);
    json_patch::merge(&mut live, &json!({"metadata": {"uid": "1"}, "status": {"replicas": 1}}));
    for pointer in ["", "/metadata", "/metadata/managedFields", "/status"] {
        assert_eq!(conceded(web(json!({})), &live, &excusing(pointer), false), web(json!({})), "{pointer}");
    }
}

#[test]
fn autoscaled_replicas_are_held_until_the_autoscaler_owns_them_and_then_let_go() {
    let (desired, live) = (web(json!({"replicas": 1})), web(json!({"replicas": 4})));
    let mut scale = entry("kube-controller-manager", "Update", json!({"f:spec": {"f:replicas": {}}}));
    scale["subresource"] = "scale".into();
    let scaled = managed(live.clone(), &[scale]);
    assert_eq!(conceded(desired.clone(), &live, &[], true), live);
    assert_eq!(conceded(desired.clone(), &scaled, &[], true), web(json!({})));
    assert_eq!(conceded(desired.clone(), &scaled, &[], false), desired);
}

#[test]
fn a_ca_bundle_is_conceded_only_where_the_manifest_expects_an_injection() {
    let webhook = |annotations: Value, bundle: Option<&str>| {
        let mut client = json!({"url": "https://hook.example"});
        json_patch::merge(&mut client, &json!({"caBundle": bundle}));
        json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "check", "annotations": annotations},
            "webhooks": [{"name": "check.example", "clientConfig": client}],
        })
    };
    let (plain, asking) = (json!({}), json!({"cert-manager.io/inject-ca-from": "shop/ca"}));
    let live = webhook(json!({}), Some("aW5qZWN0ZWQ="));
    for (annotations, ours, applied) in [
        (&plain, "", None),
        (&plain, "Cg==", None),
        (&asking, "b3Vycw==", None),
        (&plain, "b3Vycw==", Some("b3Vycw==")),
    ] {
        assert_eq!(
            conceded(webhook(annotations.clone(), Some(ours)), &live, &[], false),
            webhook(annotations.clone(), applied)
        );
    }
}

#[test]
fn an_aggregated_role_is_applied_without_rules() {
    let role = |aggregation: Value| {
        let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "view"}));
        let role = json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "aggregationRule": aggregation, "rules": []});
        concede(&role.try_into().unwrap(), None, &[], false).into_value().get("rules").cloned()
    };
    assert_eq!([role(json!({})), role(Value::Null)], [None, Some(json!([]))]);
}

#[test]
fn rivals_are_those_who_would_lose_a_field() {
    let bystander = entry("controller", "Update", json!({"f:status": {}}));
    let before = [
        entry(US, "Apply", json!({})),
        entry("tuner", "Update", json!({"f:a": {}, "f:b": {}})),
        entry("kubectl-edit", "Update", json!({"f:c": {}})),
        bystander.clone(),
    ];
    let after = [
        entry(US, "Apply", json!({"f:a": {}, "f:c": {}})),
        entry("tuner", "Update", json!({"f:b": {}})),
        bystander,
    ];
    assert_eq!(
        rivals(&managed(web(json!({})), &before), &managed(web(json!({})), &after), US),
        ["kubectl-edit", "tuner"]
    );
}

#[test]
fn absorbing_unites_the_old_managers_fields_with_ours_and_spares_the_rest() {
    let mut status = entry("helm", "Update", json!({"f:status": {}}));
    status["subresource"] = "status".into();
    let other = entry("tuner", "Update", json!({"f:c": {}}));
    let before = json!([
        entry("helm", "Update", json!({"f:data": {"f:a": {}}})),
        other,
        entry(US, "Apply", json!({"f:data": {}, "f:b": {}})),
        status,
    ]);
    let after = absorb(&before, |manager| manager == "helm", US).unwrap();
    assert_eq!(
        after,
        json!([entry(US, "Apply", json!({"f:b": {}, "f:data": {".": {}, "f:a": {}}})), other, status])
    );
    assert_eq!(absorb(&after, |manager| manager == "helm" || manager == US, US), None);
}
