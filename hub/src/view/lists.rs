//! Clusters, sources, resources, and a bundle's rollout and history.

use atoll_protocol::api::{self, Page, RolloutPhase};
use atoll_protocol::status::State;
use atoll_protocol::{Cluster, Workspace};
use serde_json::{Value, json};

use super::page::page;
use crate::fleet::records::{BundleKey, ClusterRecord, Manifest, Origin, Presence, Scoped};
use crate::fleet::{Fleet, not_found};
use crate::rollout;

fn within(wanted: Option<&Workspace>, workspace: &Workspace) -> bool {
    wanted.is_none_or(|wanted| wanted == workspace)
}

pub(crate) fn clusters(fleet: &Fleet, request: &api::ListClusters) -> Page<api::ClusterInfo> {
    let picked = fleet.tables.clusters.iter().filter(|(name, ClusterRecord { cluster, .. })| {
        request.after.as_deref().is_none_or(|after| name.as_str() > after)
            && within(request.workspace.as_ref(), &cluster.workspace)
            && request.name.as_ref().is_none_or(|wanted| wanted == *name)
            && request.selector.as_ref().is_none_or(|selector| selector.matches(&cluster.labels))
    });
    page(picked.map(|(name, record)| (name.to_string(), cluster(fleet, record))), None)
}

pub(super) fn cluster(fleet: &Fleet, record: &ClusterRecord) -> api::ClusterInfo {
    let rows: Vec<_> =
        fleet.lots_of(&record.cluster.name).filter(|(_, lot)| lot.state != State::Skipped).collect();
    let worst = rows.iter().filter(|(_, lot)| lot.state != State::Ready).min_by_key(|(_, lot)| lot.state);
    let presence =
        if record.air_gapped && record.key.is_some() { Presence::Online(fleet.now) } else { record.presence };
    let (state, message) = match (presence, worst) {
        (Presence::NeverReported, _) if record.key.is_none() => {
            (State::Pending, Some("it has no join file; run `atoll cluster add`".into()))
        }
        (Presence::Offline(_), _) if record.key.is_none() => {
            (State::Offline, Some("its key is revoked; run `atoll cluster rotate`".into()))
        }
        (Presence::NeverReported, _) => (State::Pending, Some("it has never reported".into())),
        (Presence::Offline(_), _) => (State::Offline, Some("it has missed three heartbeats".into())),
        (Presence::Online(_), Some((bundle, lot))) => {
            (lot.state, Some(format!("{}: {}", bundle.name, lot.message.as_deref().unwrap_or("in progress"))))
        }
        (Presence::Online(_), None) => (State::Ready, None),
    };
    api::ClusterInfo {
        // Viewers may list clusters, and may see no values.
        cluster: Cluster { template_values: Default::default(), ..record.cluster.clone() },
        groups: fleet
            .groups
            .iter()
            .filter(|group| group.contains(&record.cluster))
            .map(|group| group.name.clone())
            .collect(),
        air_gapped: record.air_gapped,
        as_of: fleet.as_of(record),
        paused: record.paused,
        ready: rows.iter().filter(|(_, lot)| lot.state == State::Ready).count(),
        desired: rows.len(),
        state,
        message,
    }
}

pub(crate) fn sources(fleet: &Fleet, request: &api::ListSources) -> Page<api::SourceInfo> {
    let picked = fleet.tables.sources.iter().filter(|(key, record)| {
        !record.deleted
            && within(request.workspace.as_ref(), &key.workspace)
            && request.name.as_ref().is_none_or(|name| *name == key.name)
    });
    let rows = picked.map(|(key, record)| {
        let info = api::SourceInfo {
            workspace: key.workspace.clone(),
            name: key.name.clone(),
            kind: record.origin.kind(),
            source: record.origin.source().map(|source| json!(source)),
            commit: record.commit.clone(),
            pending: record.pending,
            paused: record.paused,
            bundles: record.bundles.values().filter(|lineage| lineage.retired.is_none()).count(),
            errors: record.errors(),
        };
        (format!("{} {}", key.workspace, key.name), info)
    });
    page(rows, request.after.as_deref())
}

pub(crate) fn tokens(fleet: &Fleet, after: Option<&str>) -> Page<api::TokenInfo> {
    let rows =
        fleet.tables.tokens.iter().filter(|(_, token)| fleet.now < token.expires).map(|(id, token)| {
            let (workspace, labels, uses_left) = (
                token.workspace.clone(),
                token.labels.clone(),
                token.uses.saturating_sub(token.admitted.len()),
            );
            (
                id.to_string(),
                api::TokenInfo { id: id.clone(), workspace, labels, uses_left, expires: token.expires },
            )
        });
    page(rows, after)
}

pub(crate) fn users(fleet: &Fleet, after: Option<&str>) -> Page<api::UserInfo> {
    let users = fleet.tables.users.values().filter(|user| !user.removed);
    let rows =
        users.map(|user| (user.name.clone(), api::UserInfo { name: user.name.clone(), role: user.role }));
    page(rows.collect::<std::collections::BTreeMap<_, _>>(), after)
}

pub(crate) fn resources(fleet: &Fleet, request: &api::ListResources) -> Result<Page<Value>, api::Error> {
    let kind = request.kind.as_deref().map(Fleet::kind_named).transpose()?;
    let sources = fleet.tables.sources.values().filter_map(|record| match &record.origin {
        Origin::Resource(manifest) if !record.deleted => Some(manifest),
        _ => None,
    });
    let stored = sources.chain(fleet.tables.resources.values()).map(|Manifest(object)| object.redacted());
    let clusters =
        fleet.tables.clusters.values().map(|record| cluster_manifest(&record.cluster, record.paused));
    let picked = stored.chain(clusters).filter(|manifest| {
        kind.is_none_or(|kind| manifest["kind"] == kind)
            && request.workspace.as_ref().is_none_or(|it| manifest["metadata"]["namespace"] == it.as_str())
            && request.name.as_ref().is_none_or(|name| manifest["metadata"]["name"] == **name)
    });
    let key = |it: &Value| {
        ["/kind", "/metadata/namespace", "/metadata/name"]
            .map(|at| it.pointer(at).and_then(Value::as_str).unwrap_or_default())
            .join(" ")
    };
    let sorted: std::collections::BTreeMap<_, _> =
        picked.map(|manifest| (key(&manifest), manifest)).collect();
    Ok(page(sorted, request.after.as_deref()))
}

fn cluster_manifest(cluster: &Cluster, paused: bool) -> Value {
    let mut manifest = json!({
        "apiVersion": "fleet.cattle.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": cluster.name, "namespace": cluster.workspace, "labels": cluster.labels, "annotations": cluster.annotations},
        "spec": {"paused": paused, "templateValues": cluster.template_values},
    });
    for part in ["metadata", "spec"] {
        manifest[part]
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|_, value| *value != json!({}) && *value != false));
    }
    manifest
}

pub(crate) fn rollout(fleet: &Fleet, bundle: &BundleKey) -> Result<api::Rollout, api::Error> {
    let gone = || not_found(format!("{} is no longer in its source", bundle.name));
    let (decision, record) = fleet.decide(bundle).zip(fleet.tables.rollouts.get(bundle)).ok_or_else(gone)?;
    let behind: usize = decision.partitions.iter().map(|partition| partition.size() - partition.ready).sum();
    let cause = record.position.halted.clone();
    let (phase, message) = match record.phase() {
        RolloutPhase::RolledBack => {
            let to = record.rollbacks.first().map_or(0, |rollback| rollback.to);
            (
                RolloutPhase::RolledBack,
                format!("back at release {to}: {}", cause.as_deref().unwrap_or("an operator ordered it")),
            )
        }
        RolloutPhase::Halted => (RolloutPhase::Halted, cause.unwrap_or_default()),
        RolloutPhase::Completed if behind == 0 => {
            (RolloutPhase::Completed, "every cluster runs it".to_owned())
        }
        RolloutPhase::Completed => {
            (RolloutPhase::Completed, format!("done, but for {}", rollout::clusters(behind)))
        }
        _ if fleet.is_paused(bundle) => {
            (RolloutPhase::Paused, "the bundle or its source is paused".to_owned())
        }
        phase => (phase, decision.waiting.unwrap_or_else(|| "it is for no cluster yet".to_owned())),
    };
    let (workspace, name) = (bundle.workspace.clone(), bundle.name.clone());
    Ok(api::Rollout {
        workspace,
        bundle: name,
        release: record.position.release,
        phase,
        message,
        partitions: decision.partitions,
    })
}

pub(crate) fn history(fleet: &Fleet, bundle: &BundleKey, after: Option<&str>) -> Page<api::ReleaseInfo> {
    let record = fleet.tables.rollouts.get(bundle).cloned().unwrap_or_default();
    let statuses = fleet.reports.keys().filter_map(|cluster| fleet.reported(bundle, cluster));
    let running: Vec<_> = statuses.filter_map(|status| Some(status.running.as_ref()?.release)).collect();
    let rows = fleet.lineage(bundle).into_iter().flat_map(|lineage| lineage.releases.iter().rev()).map(
        |(&release, edition)| {
            let info = api::ReleaseInfo {
                release,
                created: edition.created,
                commit: edition.commit.clone(),
                phase: record.earlier.get(&release).copied().unwrap_or(record.phase()),
                clusters: running.iter().filter(|running| **running == release).count(),
                pins: record
                    .pins
                    .get(&release)
                    .into_iter()
                    .flatten()
                    .map(|(_, version)| version.clone())
                    .collect(),
            };
            (format!("{:020}", u64::MAX - release), info)
        },
    );
    page(rows, after)
}

pub(crate) fn explain(fleet: &Fleet, request: &api::Explain) -> Result<api::Explained, api::Error> {
    let cluster = &fleet.cluster(&request.cluster)?.cluster;
    let own = Scoped::new(&cluster.workspace, &request.bundle);
    let bundle = if fleet.owners.contains_key(&own) {
        own
    } else {
        fleet.find_bundle(None, request.bundle.as_str())?
    };
    let current = fleet
        .current_release(&bundle, cluster)
        .and_then(|number| fleet.lineage(&bundle)?.releases.get_key_value(&number));
    let (&release, edition) =
        current.ok_or_else(|| not_found(format!("{} is no longer in its source", bundle.name)))?;
    let explanation = json!(edition.release.explain(cluster, &fleet.groups));
    Ok(api::Explained { source: edition.release.source.clone(), release, explanation })
}
