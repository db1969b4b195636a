//! Turns a release into what one cluster is sent.

use atoll_protocol::spec::{Content, KeyRef, Overlay, Policy, ValuesLayer};
use atoll_protocol::{Cluster, Labels, Spec};
use serde_json::{Map, Value};

use super::Release;
use crate::chart::ChartError;
use crate::options::{DataRef, Helm, Options};
use crate::{ClusterGroup, DataKind, DataObject, name, template};

/// What a release means for one cluster.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// The cluster is not among its targets.
    NotSelected,
    /// It is, and a customization says `doNotDeploy`.
    Skipped,
    /// It gets this. Clusters that are treated alike get equal specs.
    Deploy(Box<Spec>),
}

/// Why one cluster's spec cannot be built. Other clusters are not affected.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct SpecError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error(transparent)]
    Template(template::Error),
    #[error(transparent)]
    Chart(ChartError),
    #[error("`downstreamResources` names the {} {}, which this workspace lacks; add it with `atoll apply -f`", .0.kind, .0.name)]
    NoSuchObject(DataRef),
}

impl Release {
    /// What this cluster gets. `groups` and `data` may be of any workspace; only its own are used.
    pub fn spec_for(
        &self,
        cluster: &Cluster,
        groups: &[ClusterGroup],
        data: &[DataObject],
    ) -> Result<Placement, SpecError> {
        if !self.selects(cluster, groups) {
            return Ok(Placement::NotSelected);
        }
        let applied = self.applied(cluster, groups);
        if applied.iter().any(|customization| customization.do_not_deploy) {
            return Ok(Placement::Skipped);
        }
        let options = self.merged(&applied);
        let content = self.content(&options, cluster, data)?;
        Ok(Placement::Deploy(Box::new(Spec { content, policy: self.policy(options), ..Spec::default() })))
    }

    fn content(&self, options: &Options, cluster: &Cluster, data: &[DataObject]) -> Result<Content, Cause> {
        let helm = &options.helm;
        let style = self.layout.style(options).map_err(Cause::Chart)?;
        let namespace = options.release_namespace();
        let inline =
            Some(expand(helm, cluster).map_err(Cause::Template)?).filter(|values| !values.is_empty());
        let overlays =
            options.overlays.iter().filter(|_| style.is_raw()).filter_map(|name| {
                Some(Overlay { name: name.clone(), files: self.overlays.get(name)?.clone() })
            });
        let copies = options.downstream_resources.iter().map(|named| {
            let object = data.iter().find(|object| object.workspace == self.workspace && object.is(named));
            Ok(object.ok_or_else(|| Cause::NoSuchObject(named.clone()))?.copy_for(&self.name, namespace))
        });
        Ok(Content {
            release_name: helm.release_name.clone().unwrap_or_else(|| name::normalise(self.name.as_str())),
            namespace: namespace.to_owned(),
            force_namespace: options.namespace.is_some(),
            files: self.files.filter(|_| style.needs_files()),
            overlays: overlays.collect(),
            values: inline.map(ValuesLayer::Inline).into_iter().chain(values_from(options)).collect(),
            encrypted_values: helm.encrypted_values.clone(),
            downstream_resources: copies.collect::<Result<_, Cause>>()?,
            helm_secret: helm.address().and_then(|address| self.helm_secrets.get(address)).cloned(),
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            disable_dependency_update: helm.disable_dependency_update,
            disable_dns: helm.disable_dns,
            skip_schema_validation: helm.skip_schema_validation,
            service_account: options.service_account.clone(),
            force_sync_generation: options.force_sync_generation,
            chart: style.chart,
            kustomize: style.kustomize,
        })
    }

    fn policy(&self, options: Options) -> Policy {
        let (helm, drift) = (options.helm, options.correct_drift.unwrap_or_default());
        let mut namespace_labels = options.namespace_labels;
        namespace_labels.retain(|key, _| !Options::is_pod_security_label(key));
        Policy {
            labels: self.deployment_labels(),
            depends_on: self.depends_on.clone(),
            skip_namespace_creation: options.create_namespace == Some(false),
            namespace_labels,
            namespace_annotations: options.namespace_annotations,
            timeout_seconds: helm.timeout_seconds.try_into().unwrap_or(0),
            wait_for_jobs: helm.wait_for_jobs,
            atomic: helm.atomic,
            force: helm.force || drift.force,
            take_ownership: helm.take_ownership,
            max_history: helm.max_history.max(0).try_into().unwrap_or(u32::MAX),
            allow_empty: options.allow_empty,
            correct_drift: drift.enabled,
            compare_patches: options.compare_patches,
            ignore_conditions: options.ignore_conditions,
            keep_resources: options.keep_resources,
            delete_crd_resources: options.delete_crd_resources,
            delete_namespace: options.delete_namespace,
            poll_seconds: self.poll_interval.map_or(0, |interval| interval.as_secs().max(1)),
        }
    }

    /// What other bundles' `dependsOn` selectors see. Fleet adds the commit and the cluster, which
    /// here would make a spec of its own for every commit and cluster.
    pub(crate) fn deployment_labels(&self) -> Labels {
        let visible = |key: &str| {
            key.starts_with("fleet.cattle.io/")
                || !(key.starts_with("kubectl.kubernetes.io/") || key.contains("cattle.io/"))
        };
        let own = [
            ("bundle-name", self.name.as_str()),
            ("bundle-namespace", self.workspace.as_str()),
            ("managed", "true"),
        ];
        let own = own.map(|(key, value)| (format!("fleet.cattle.io/{key}"), value.to_owned()));
        self.labels.clone().into_iter().filter(|(key, _)| visible(key)).chain(own).collect()
    }
}

pub(super) fn expand(helm: &Helm, cluster: &Cluster) -> Result<Map<String, Value>, template::Error> {
    template::expand_values(helm.all_values(), &helm.template_values, cluster, helm.disable_pre_process)
}

/// The layers that the agent reads on its cluster.
pub(super) fn values_from(options: &Options) -> impl Iterator<Item = ValuesLayer> {
    options.helm.values_from.iter().map(|from| {
        // A copy from the hub is always in the release's namespace.
        let elsewhere =
            from.namespace.as_deref().filter(|_| !options.downstream_resources.contains(&from.object));
        let key = KeyRef {
            namespace: elsewhere.unwrap_or(options.release_namespace()).to_owned(),
            name: from.object.name.clone(),
            key: from.key.as_deref().unwrap_or("values.yaml").to_owned(),
        };
        match from.object.kind {
            DataKind::ConfigMap => ValuesLayer::ConfigMap(key),
            DataKind::Secret => ValuesLayer::Secret(key),
        }
    })
}
