//! What a render yields: Kubernetes objects, sorted into those that are kept in place, Helm hooks
//! and a chart's `crds/`. Nothing here does I/O.

mod hook;
mod normalise;
mod object;

use serde::{Deserialize, Serialize};

use self::hook::Role;
pub(crate) use self::hook::{DeletePolicy, Hook, HookEvent};
pub(crate) use self::object::{Object, ObjectId};

/// Everything that one render produced. It is stored as part of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Manifests {
    /// In the order in which Helm installs them.
    pub(crate) objects: Vec<Object>,
    /// In the order in which Helm runs them.
    pub(crate) hooks: Vec<Hook>,
    /// From the `crds/` folders of the chart and of its enabled subcharts.
    pub(crate) crds: Vec<Object>,
    pub(crate) chart: ChartInfo,
    pub(crate) warnings: Vec<String>,
}

/// From `Chart.yaml`. A bundle without a chart gets its own name and a version made from its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ChartInfo {
    pub(crate) name: String,
    pub(crate) version: String,
    /// Empty if the chart gives none.
    pub(crate) app_version: String,
}

impl Manifests {
    /// Tells hooks from other objects, drops test hooks, and puts both into Helm's order.
    pub(crate) fn sorted(mut rendered: Vec<Object>, crds: Vec<Object>, chart: ChartInfo) -> Self {
        rendered.sort_by(|a, b| (install_rank(a.kind()), a.kind()).cmp(&(install_rank(b.kind()), b.kind())));
        let mut manifests = Self { crds, chart, ..Self::default() };
        for object in rendered {
            match Role::of(object) {
                Role::Plain(object) => manifests.objects.push(object),
                Role::Hook(hook) => manifests.hooks.push(hook),
                Role::Test => {}
                Role::Unknown { id, event } => {
                    manifests.warnings.push(format!("{id} is left out: Helm has no hook named {event:?}"));
                }
            }
        }
        manifests.hooks.sort_by(|a, b| (a.weight, a.object.name()).cmp(&(b.weight, b.object.name())));
        manifests
    }

    /// The hooks of one event, in the order in which they run.
    pub(crate) fn hooks_for(&self, event: HookEvent) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| hook.events.contains(&event))
    }

    /// Every object, hook and CRD.
    pub(crate) fn all_mut(&mut self) -> impl Iterator<Item = &mut Object> {
        let hooks = self.hooks.iter_mut().map(|hook| &mut hook.object);
        self.objects.iter_mut().chain(hooks).chain(&mut self.crds)
    }
}

const INSTALL_ORDER: &[&str] = &[
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// A kind's place in Helm's order of installation. Kinds that Helm does not list share the last.
pub(crate) fn install_rank(kind: &str) -> usize {
    INSTALL_ORDER.iter().position(|listed| *listed == kind).unwrap_or(INSTALL_ORDER.len())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn object(kind: &str, name: &str, annotations: Value) -> Object {
        let metadata = json!({"name": name, "annotations": annotations});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).try_into().unwrap()
    }

    fn sorted(objects: Vec<Object>) -> Manifests {
        Manifests::sorted(objects, Vec::new(), ChartInfo::default())
    }

    #[test]
    fn objects_are_ordered_by_kind_with_unknown_kinds_last() {
        let kinds = ["Widget", "Deployment", "Gadget", "Namespace", "Secret"];
        let manifests = sorted(kinds.map(|kind| object(kind, "a", Value::Null)).into());
        let kinds: Vec<_> = manifests.objects.iter().map(Object::kind).collect();
        assert_eq!(kinds, ["Namespace", "Secret", "Deployment", "Gadget", "Widget"]);
    }

    #[test]
    fn hooks_run_by_weight_then_name_then_kind() {
        let hook = |kind, name, weight| {
            object(kind, name, json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight}))
        };
        let manifests = sorted(vec![
            hook("Job", "a", "10"),
            hook("Job", "b", "not a number"),
            hook("Secret", "b", "0"),
            hook("Job", "a", "0"),
            hook("Job", "z", "-5"),
        ]);
        let order: Vec<_> =
            manifests.hooks_for(HookEvent::PreInstall).map(|hook| hook.object.id().to_string()).collect();
        assert_eq!(order, ["Job z", "Job a", "Secret b", "Job b", "Job a"]);
        assert_eq!(manifests.hooks_for(HookEvent::PreUpgrade).count(), 0);
    }

    #[test]
    fn tests_and_unknown_hooks_are_left_out_but_a_hook_that_is_also_a_test_stays() {
        let hook = |name, events| object("Pod", name, json!({"helm.sh/hook": events}));
        let manifests = sorted(vec![
            hook("test", "test"),
            hook("old-test", "test-success"),
            hook("crd", "pre-install,crd-install"),
            hook("both", "test, Post-Upgrade"),
        ]);
        assert!(manifests.objects.is_empty());
        let [hook] = &manifests.hooks[..] else { panic!("{:?}", manifests.hooks) };
        assert_eq!(hook.events, [HookEvent::PostUpgrade].into());
        assert_eq!(hook.delete, [DeletePolicy::BeforeCreation].into());
        assert_eq!(manifests.warnings, [r#"Pod crd is left out: Helm has no hook named "crd-install""#]);
    }

    #[test]
    fn a_delete_policy_replaces_the_default() {
        let annotations = json!({"helm.sh/hook": "pre-delete", "helm.sh/hook-delete-policy": "hook-succeeded, hook-failed"});
        let manifests = sorted(vec![object("Job", "a", annotations)]);
        assert_eq!(manifests.hooks[0].delete, [DeletePolicy::Succeeded, DeletePolicy::Failed].into());
    }

    #[test]
    fn manifests_survive_being_stored() {
        let hook = object("Job", "a", json!({"helm.sh/hook": "pre-install"}));
        let manifests = sorted(vec![hook, object("Secret", "b", Value::Null)]);
        assert_eq!(
            atoll_protocol::decode::<Manifests>(&atoll_protocol::encode(&manifests)).unwrap(),
            manifests
        );
    }
}
