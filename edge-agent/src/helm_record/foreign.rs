//! The releases that Helm or Fleet has recorded.

use std::collections::BTreeMap;

use atoll_protocol::BundleName;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{BUNDLE_ANNOTATION, DEPLOYED, Record, RecordError, Shelf, unpack};
use crate::call::bounded;
use crate::manifest::{ChartInfo, Manifests};
use crate::ownership::Release;
use crate::render::objects_in;

/// A release, as its last record has it.
pub(crate) struct Installed {
    pub(crate) release: Release,
    pub(crate) sequence: u64,
    /// Or why they are not known to be what runs.
    pub(crate) manifests: Result<Manifests, String>,
}

/// Every release whose last record is not Atoll's.
pub(crate) async fn installed(client: &kube::Client) -> Result<Vec<Installed>, RecordError> {
    let listed = bounded(
        Api::<Secret>::all(client.clone()).list_metadata(&ListParams::default().labels("owner=helm")),
    )
    .await?;
    let mut records: Vec<_> = listed
        .into_iter()
        .filter_map(|it| {
            Some(Record { revision: it.labels().get("version")?.parse().ok()?, metadata: it.metadata })
        })
        .collect();
    records.sort_by_key(|record| record.revision);
    let release_of =
        |record: &Record| Some((record.metadata.namespace.clone()?, record.label("name")?.to_owned()));
    let last: BTreeMap<_, _> =
        records.iter().filter_map(|record| Some((release_of(record)?, record))).collect();

    let mut releases = Vec::new();
    for ((namespace, name), record) in
        last.into_iter().filter(|(_, it)| it.bundle().is_none() && it.label("status") != Some("uninstalled"))
    {
        let secret =
            bounded(Api::<Secret>::namespaced(client.clone(), &namespace).get(record.name())).await?;
        let manifests = match (
            record.label("status"),
            secret.data.as_ref().and_then(|data| unpack(data.get("release")?)),
        ) {
            (Some(DEPLOYED), Some(document)) => manifests(&document),
            (_, None) => Err("Helm's record of it is damaged".to_owned()),
            (status, _) => Err(format!(
                "its last revision is {}; upgrade it or roll it back first",
                status.unwrap_or_default()
            )),
        };
        releases.push(Installed {
            release: Release { name, namespace },
            sequence: record.revision,
            manifests,
        });
    }
    Ok(releases)
}

/// Makes a release's records the bundle's, to supersede, trim and erase like its own.
pub(crate) async fn inherit(
    client: &kube::Client,
    bundle: &BundleName,
    release: &Release,
) -> Result<(), RecordError> {
    let shelf = Shelf::new(client, &release.name, &release.namespace);
    let patch = Patch::Merge(json!({"metadata": {"annotations": {BUNDLE_ANNOTATION: bundle}}}));
    for record in shelf.list().await? {
        bounded(shelf.secrets.patch_metadata(record.name(), &PatchParams::default(), &patch)).await?;
    }
    Ok(())
}

fn manifests(document: &Value) -> Result<Manifests, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let hooks = document["hooks"].as_array().into_iter().flatten();
    let all: Vec<_> = std::iter::once(document).chain(hooks).map(|it| text(&it["manifest"])).collect();
    let objects = objects_in("the release's manifest", all.join("\n---\n").as_bytes())
        .map_err(|error| error.to_string())?;
    let chart = &document["chart"]["metadata"];
    let chart = ChartInfo {
        name: text(&chart["name"]),
        version: text(&chart["version"]),
        app_version: text(&chart["appVersion"]),
    };
    Ok(Manifests::sorted(objects, Vec::new(), chart))
}
