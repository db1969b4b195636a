//! `atoll export`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use atoll_edge_agent::preview::Previewer;
use atoll_protocol::{
    Blob, BlobRef, BundleName, ClusterName, Deploy, Files, Freight, Package, Selector, Spec, api, causes,
};
use serde_json::Value;

use super::private_file::PrivateFile;
use super::{Session, package};
use crate::client::{CallError, Client};
use crate::error::Error;

/// Write one signed file with all that some clusters should run, to carry across an air gap
///
/// It is complete in itself, so one that is lost or skipped costs nothing. Charts are fetched from here.
#[derive(Debug, clap::Args)]
#[command(group(clap::ArgGroup::new("clusters").required(true)), after_help = "\
Examples:
  atoll export -l site=rig --out rigs.atoll
  atoll export --cluster rig-7 --out rig-7.atoll")]
pub(super) struct Export {
    /// For the clusters with these labels
    #[arg(short = 'l', long, group = "clusters")]
    selector: Option<Selector>,
    /// For this cluster
    #[arg(long, value_name = "NAME", group = "clusters")]
    cluster: Option<ClusterName>,
    /// Where to write the package
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

struct Packer<'a> {
    hub: &'a Client,
    previewer: Previewer,
    blobs: BTreeMap<BlobRef, Blob>,
    /// By spec and pin, so that clusters which are treated alike get the same chart.
    packed: BTreeMap<(BlobRef, Option<String>), Freight>,
}

impl Export {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let file = PrivateFile::replacing(&self.out, |old| Package::parse(old).is_ok())?;
        let hub = session.connect().await?;
        let request = api::ListClusters {
            workspace: session.workspace.clone(),
            name: self.cluster,
            selector: self.selector,
            after: None,
        };
        let clusters = hub.list(request).await?;
        if clusters.is_empty() {
            return Err(Error::advised("no cluster matches", "`atoll cluster list` names them"));
        }

        let mut packer = Packer {
            hub: &hub,
            previewer: Previewer::new(None),
            blobs: BTreeMap::new(),
            packed: BTreeMap::new(),
        };
        let mut waybills = Vec::new();
        for cluster in clusters.into_iter().map(|info| info.cluster.name) {
            let (assignment, mut bundles) =
                (hub.call(&api::GetAssignment { name: cluster.clone() }).await?, BTreeMap::new());
            for (bundle, entry) in assignment.inspect().map_err(CallError::unreadable)?.entries {
                if let Some(deploy) = entry.order.deploy() {
                    let freight = packer.pack(&bundle, deploy).await?;
                    bundles.insert(bundle, freight);
                }
            }
            waybills.push(hub.call(&api::SignWaybill { cluster, assignment, bundles }).await?);
        }
        let bytes = Package::write(waybills, packer.blobs.into_values());
        file.write(&bytes)?;
        package::show(session, &Package::parse(&bytes).map_err(CallError::unreadable)?)
    }
}

impl Packer<'_> {
    async fn pack(&mut self, bundle: &BundleName, deploy: &Deploy) -> Result<Freight, CallError> {
        let key = (deploy.spec, deploy.chart_version.clone());
        if let Some(freight) = self.packed.get(&key) {
            return Ok(freight.clone());
        }
        let spec = Spec::unpack(self.load(deploy.spec).await?).map_err(CallError::unreadable)?;
        let files: Files = match spec.content.files {
            Some(files) => self.load(files).await?.unpack().map_err(CallError::unreadable)?,
            None => Files::new(),
        };
        let mut freight = Freight {
            spec: deploy.spec,
            files: spec.content.files,
            chart: None,
            images: BTreeSet::new(),
            gap: None,
        };
        let (chart, preview) = self.previewer.pack(bundle, &spec, &files, key.1.as_deref()).await;
        freight.chart = chart.as_ref().map(Blob::reference);
        self.blobs.extend(freight.chart.zip(chart));
        match preview {
            Ok(preview) => preview
                .objects
                .iter()
                .chain(&preview.hooks)
                .for_each(|it| find_images(it, &mut freight.images)),
            Err(error) if error.is_fetch() => {
                freight.gap = Some(format!(
                    "its chart is left for the agent, and its images are not known: {}",
                    causes(&error)
                ))
            }
            Err(error) => {
                freight.gap = Some(format!(
                    "its images are not known, since it does not render here: {}",
                    causes(&error)
                ))
            }
        }
        Ok(self.packed.entry(key).or_insert(freight).clone())
    }

    async fn load(&mut self, blob: BlobRef) -> Result<&Blob, CallError> {
        if !self.blobs.contains_key(&blob) {
            self.blobs.insert(blob, self.hub.blob(blob).await?);
        }
        Ok(&self.blobs[&blob])
    }
}

/// Every field named `image` that holds one word, which also finds those of custom kinds.
fn find_images(value: &Value, images: &mut BTreeSet<String>) {
    let is_reference = |text: &&str| {
        text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(|c| c.is_ascii_alphanumeric() || "./:@_-".contains(c))
    };
    match value {
        Value::Object(_) if value["kind"] == "Secret" || value["kind"] == "ConfigMap" => {}
        Value::Object(fields) => {
            images.extend(value["image"].as_str().filter(is_reference).map(str::to_owned));
            fields.values().for_each(|it| find_images(it, images));
        }
        Value::Array(items) => items.iter().for_each(|it| find_images(it, images)),
        _ => {}
    }
}
