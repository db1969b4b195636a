//! Helm's own record of a release, written so that `helm list`, `history` and `get manifest` show what
//! Atoll runs, and so that `helm upgrade` can take it over.
//!
//! Except to adopt a release, nothing is read back but the highest revision's number, so losing it harms nothing.
//! It holds no values, which may have come from Secrets. Ours are told from Helm's by an annotation:
//! Helm copies a record's labels to the next, and drops its annotations when it rewrites one.

mod foreign;

use std::io::{Read, Write};

use atoll_protocol::{BundleName, Digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

pub(crate) use self::foreign::{Installed, inherit, installed};
use crate::call::{CallError, bounded};
use crate::manifest::{Manifests, Object};

const SECRET_BYTES: usize = 1 << 20;
const BUNDLE_ANNOTATION: &str = "atoll/record-of";
const DIGEST_ANNOTATION: &str = "atoll/digest";
const DEPLOYED: &str = "deployed";

/// One revision, as Helm is to see it.
pub(crate) struct Release<'a> {
    pub(crate) bundle: &'a BundleName,
    pub(crate) name: &'a str,
    pub(crate) namespace: &'a str,
    pub(crate) revision: u64,
    pub(crate) status: Outcome,
    pub(crate) description: &'a str,
    pub(crate) manifests: &'a Manifests,
    /// How many of the bundle's records to keep. A deployed one is kept regardless.
    pub(crate) keep: usize,
}

/// How a revision's rollout ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Deployed,
    Failed,
}

/// Why Helm's record is not up to date. Nothing else depends on it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RecordError {
    #[error("cannot read or write Helm's records")]
    Call(#[from] CallError),
    #[error("cannot encode Helm's record of the release")]
    Encoding(#[from] std::io::Error),
    #[error("the release is past the 1 MiB that Helm's record may take, so Helm will not list it")]
    TooLarge,
    #[error("Helm has its own record of revision {0}, which is left as it is")]
    Helms(u64),
}

/// Records a revision and trims the history. Repeating it changes nothing.
///
/// A release that is too large has its earlier records erased, because Helm would take the last of
/// them for what runs.
pub(crate) async fn write(client: &kube::Client, release: &Release<'_>) -> Result<(), RecordError> {
    let shelf = Shelf::new(client, release.name, release.namespace);
    let digest = release.digest().to_string();
    // A first revision has no others to see to.
    if release.revision == 1
        && shelf.put(release.secret(digest.clone(), jiff::Timestamp::now())?, None).await.is_ok()
    {
        return Ok(());
    }
    let mut records = shelf.list().await?;
    let existing =
        records.iter().position(|record| record.revision == release.revision).map(|at| records.remove(at));
    if existing.as_ref().is_some_and(|record| record.bundle().is_none()) {
        return Err(RecordError::Helms(release.revision));
    }
    records.retain(|record| record.bundle() == Some(release.bundle.as_str()));

    if !existing.as_ref().is_some_and(|record| record.is_current(release, &digest)) {
        match release.secret(digest, jiff::Timestamp::now()) {
            Err(RecordError::TooLarge) if release.status == Outcome::Deployed => {
                erase(client, release.bundle, release.name, release.namespace).await?;
                return Err(RecordError::TooLarge);
            }
            secret => shelf.put(secret?, existing.as_ref()).await?,
        }
    }

    let surplus = (records.len() + 1).saturating_sub(release.keep);
    for (age, record) in records.iter().enumerate() {
        let is_deployed = record.label("status") == Some(DEPLOYED);
        if age < surplus && (!is_deployed || release.status == Outcome::Deployed) {
            shelf.delete(record).await?;
        } else if is_deployed && release.status == Outcome::Deployed {
            shelf.supersede(record).await?;
        }
    }
    Ok(())
}

/// Deletes the records of a release that were written for this bundle.
pub(crate) async fn erase(
    client: &kube::Client,
    bundle: &BundleName,
    name: &str,
    namespace: &str,
) -> Result<(), RecordError> {
    let shelf = Shelf::new(client, name, namespace);
    for record in shelf.list().await?.iter().filter(|record| record.bundle() == Some(bundle.as_str())) {
        shelf.delete(record).await?;
    }
    Ok(())
}

/// The highest revision of a release that is on record, whoever recorded it.
pub(crate) async fn latest_revision(
    client: &kube::Client,
    name: &str,
    namespace: &str,
) -> Result<Option<u64>, RecordError> {
    Ok(Shelf::new(client, name, namespace).list().await?.last().map(|record| record.revision))
}

impl Release<'_> {
    fn status(&self) -> &'static str {
        match self.status {
            Outcome::Deployed => DEPLOYED,
            Outcome::Failed => "failed",
        }
    }

    fn digest(&self) -> Digest {
        Digest::of_document(&(self.bundle, self.description, self.manifests))
    }

    fn secret(&self, digest: String, now: jiff::Timestamp) -> Result<Secret, RecordError> {
        let pairs =
            |pairs: &[(&str, &str)]| Some(pairs.iter().map(|&(k, v)| (k.to_owned(), v.to_owned())).collect());
        let version = self.revision.to_string();
        let metadata = ObjectMeta {
            name: Some(format!("sh.helm.release.v1.{}.v{version}", self.name)),
            labels: pairs(&[
                ("owner", "helm"),
                ("name", self.name),
                ("status", self.status()),
                ("version", &version),
            ]),
            annotations: pairs(&[(BUNDLE_ANNOTATION, self.bundle.as_str()), (DIGEST_ANNOTATION, &digest)]),
            ..ObjectMeta::default()
        };
        let data = Some([("release".to_owned(), pack(&self.document(now)?)?)].into());
        Ok(Secret { metadata, data, type_: Some("helm.sh/release.v1".to_owned()), ..Secret::default() })
    }

    fn document(&self, now: jiff::Timestamp) -> std::io::Result<Value> {
        let Manifests { objects, hooks, chart, .. } = self.manifests;
        let manifest = objects
            .iter()
            .map(|object| Ok(format!("---\n{}", yaml(object)?)))
            .collect::<std::io::Result<String>>()?;
        let hooks = hooks.iter().map(|hook| {
            Ok(json!({
                "name": hook.object.name(),
                "kind": hook.object.kind(),
                "path": hook.object.name(),
                "manifest": yaml(&hook.object)?,
                "events": hook.events,
                "weight": hook.weight,
                "delete_policies": hook.delete,
            }))
        });
        Ok(json!({
            "name": self.name,
            "namespace": self.namespace,
            "version": self.revision,
            "info": {"first_deployed": now, "last_deployed": now, "status": self.status(), "description": self.description},
            "chart": {"metadata": {"apiVersion": "v2", "name": chart.name, "version": chart.version, "appVersion": chart.app_version}},
            "config": {},
            "manifest": manifest,
            "hooks": hooks.collect::<std::io::Result<Vec<_>>>()?,
        }))
    }
}

fn yaml(object: &Object) -> std::io::Result<String> {
    serde_saphyr::to_string(object.value()).map_err(std::io::Error::other)
}

/// Helm's encoding: JSON, gzip, and base64 on top of the Secret's own.
fn pack(document: &Value) -> Result<ByteString, RecordError> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    gzip.write_all(document.to_string().as_bytes())?;
    let text = BASE64_STANDARD.encode(gzip.finish()?);
    if text.len() > SECRET_BYTES { Err(RecordError::TooLarge) } else { Ok(ByteString(text.into_bytes())) }
}

fn unpack(packed: &ByteString) -> Option<Value> {
    let (gzip, mut json) = (BASE64_STANDARD.decode(&packed.0).ok()?, Vec::new());
    let limit = atoll_protocol::limits::RENDER_BYTES as u64;
    flate2::read::GzDecoder::new(gzip.as_slice()).take(limit).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok()
}

/// The records of one release. Each write is conditional on what was listed, so none hits a record
/// that Helm has made its own meanwhile.
struct Shelf<'a> {
    secrets: Api<Secret>,
    release: &'a str,
}

struct Record {
    revision: u64,
    metadata: ObjectMeta,
}

impl<'a> Shelf<'a> {
    fn new(client: &kube::Client, release: &'a str, namespace: &str) -> Self {
        Self { secrets: Api::namespaced(client.clone(), namespace), release }
    }

    /// Oldest first.
    async fn list(&self) -> Result<Vec<Record>, CallError> {
        let params = ListParams::default().labels(&format!("owner=helm,name={}", self.release));
        let secrets = bounded(self.secrets.list_metadata(&params)).await?.into_iter();
        let mut records: Vec<_> = secrets
            .filter_map(|secret| {
                Some(Record {
                    revision: secret.labels().get("version")?.parse().ok()?,
                    metadata: secret.metadata,
                })
            })
            .collect();
        records.sort_by_key(|record| record.revision);
        Ok(records)
    }

    async fn put(&self, mut secret: Secret, over: Option<&Record>) -> Result<(), CallError> {
        let params = PostParams::default();
        let Some(record) = over else {
            return bounded(self.secrets.create(&params, &secret)).await.map(drop);
        };
        secret.metadata.resource_version.clone_from(&record.metadata.resource_version);
        bounded(self.secrets.replace(record.name(), &params, &secret)).await.map(drop)
    }

    async fn supersede(&self, record: &Record) -> Result<(), RecordError> {
        let Some(mut secret) = bounded(self.secrets.get_opt(record.name())).await? else { return Ok(()) };
        let packed = secret.data.get_or_insert_default().entry("release".to_owned()).or_default();
        let Some(mut document) = unpack(packed) else { return Ok(self.delete(record).await?) };
        json_patch::merge(&mut document, &json!({"info": {"status": "superseded"}}));
        *packed = pack(&document)?;
        secret.labels_mut().insert("status".to_owned(), "superseded".to_owned());
        Ok(self.put(secret, Some(record)).await?)
    }

    async fn delete(&self, record: &Record) -> Result<(), CallError> {
        let ObjectMeta { uid, resource_version, .. } = record.metadata.clone();
        let params = DeleteParams::default().preconditions(Preconditions { uid, resource_version });
        bounded(self.secrets.delete_opt(record.name(), &params)).await.map(drop)
    }
}

impl Record {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The bundle that it was written for, unless Helm wrote it.
    fn bundle(&self) -> Option<&str> {
        self.annotation(BUNDLE_ANNOTATION)
    }

    fn is_current(&self, release: &Release, digest: &str) -> bool {
        self.annotation(DIGEST_ANNOTATION) == Some(digest) && self.label("status") == Some(release.status())
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_of(data: Value) -> Result<(Value, Value), RecordError> {
        let object =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "flags"}, "data": data});
        let manifests =
            Manifests { objects: vec![object.clone().try_into().unwrap()], ..Manifests::default() };
        let release = Release {
            bundle: &"shop".parse().unwrap(),
            name: "shop",
            namespace: "shop",
            revision: 3,
            status: Outcome::Deployed,
            description: "",
            manifests: &manifests,
            keep: 2,
        };
        let secret = release.secret(String::new(), jiff::Timestamp::UNIX_EPOCH)?;
        Ok((object, unpack(&secret.data.unwrap()["release"]).unwrap()))
    }

    #[test]
    fn text_that_looks_like_something_else_comes_back_from_the_manifest_as_text() {
        let long = "word ".repeat(60);
        let texts = [
            "yes",
            "n",
            "0644",
            "1e3",
            "1_000",
            "0x1F",
            "null",
            "~",
            "",
            " a",
            "a\n---\nb\n\n",
            "a: b",
            "\t\r\n",
            &long,
        ];
        let data: Value = texts.iter().enumerate().map(|(n, text)| (n.to_string(), json!(text))).collect();
        let (object, record) = record_of(data).unwrap();
        let manifest = record["manifest"].as_str().unwrap();
        assert_eq!(atoll_bundle::yaml::documents(manifest.as_bytes()).unwrap(), [object]);
    }

    #[test]
    fn a_release_that_does_not_fit_in_a_secret_is_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: String = (0..1_100_000).map(|_| random.alphanumeric()).collect();
        assert!(matches!(record_of(json!({"noise": noise})), Err(RecordError::TooLarge)));
    }
}
