//! `atoll render`.

use std::path::{Path, PathBuf};

use atoll_bundle::resource::Resource;
use atoll_bundle::{ClusterGroup, DataObject, Placement, ScannedBundle, Source};
use atoll_edge_agent::preview::{Preview, Previewer};
use atoll_protocol::{BundleName, Cluster, ClusterName, Files, SourceName, causes};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};

use super::directory::{self, Paths};
use super::{Session, argument};
use crate::error::Error;
use crate::output::phrase::{count, some_of};
use crate::output::{self, Format, Tone, data, note};

const BUNDLES_AT_ONCE: usize = 4;

/// Print the objects that one cluster would get, with no hub and no cluster
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll render . --name shop --cluster oslo --label env=prod
  atoll render . --name shop --path apps/web -f oslo.yaml -o json")]
pub(super) struct Render {
    /// The root of the repository
    dir: PathBuf,
    /// The source's name. It stands for the GitRepo's name, which begins each bundle's
    #[arg(long, value_name = "SOURCE")]
    name: SourceName,
    #[command(flatten)]
    paths: Paths,
    /// The cluster's name
    #[arg(long, value_name = "NAME", required_unless_present = "file")]
    cluster: Option<ClusterName>,
    /// One of the cluster's labels. Repeat it for more
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = argument::label, value_delimiter = ',')]
    labels: Vec<(String, String)>,
    /// One Cluster, with any ClusterGroups, Secrets and ConfigMaps. - is stdin
    #[arg(short, long, value_name = "CLUSTER_FILE", conflicts_with_all = ["cluster", "labels"])]
    file: Option<PathBuf>,
    /// The version of Kubernetes that charts see [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
}

/// What a hub would know about the cluster.
struct Site {
    cluster: Cluster,
    groups: Vec<ClusterGroup>,
    data: Vec<DataObject>,
}

/// One bundle, as `-o json` prints it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rendered {
    name: BundleName,
    #[serde(skip_serializing_if = "Option::is_none")]
    release_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    skipped: bool,
    #[serde(flatten)]
    body: Body,
    warnings: Vec<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Objects { objects: Vec<Value>, hooks: Vec<Value>, crds: Vec<Value> },
    Failed { error: String },
}

impl Render {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let site = match (self.cluster, &self.file) {
            (Some(name), _) => {
                let cluster = Cluster::new(name, session.home(), self.labels.into_iter().collect());
                Site { cluster, groups: Vec::new(), data: Vec::new() }
            }
            (None, file) => {
                Site::read(session, file.as_deref().expect("clap asks for one of the two")).await?
            }
        };
        let mut source = Source::new(self.name, site.cluster.workspace.clone());
        self.paths.impose(&mut source);
        let scan = directory::scan(self.dir, &source).await?;
        scan.unmatched.iter().for_each(|path| note(output::warning(directory::unmatched(path))));

        let previewer = Previewer::new(self.kube_version);
        let renders = scan.bundles.into_iter().map(|bundle| render(bundle, &site, &previewer));
        let bundles: Vec<_> = stream::iter(renders).buffered(BUNDLES_AT_ONCE).collect().await;
        match session.output.format {
            Format::Json => session.output.data(&data::json(&json!({"bundles": bundles})))?,
            Format::Text | Format::Yaml => {
                session.output.data(&bundles.iter().map(manifests).collect::<String>())?
            }
        }
        conclude(&bundles)
    }
}

impl Site {
    async fn read(session: &Session, path: &Path) -> Result<Self, Error> {
        let (mut clusters, mut groups, mut data) = (Vec::new(), Vec::new(), Vec::new());
        for object in argument::resources(path, &session.home()).await?.objects {
            match object.resource {
                Resource::Cluster { cluster, .. } => clusters.push(cluster),
                Resource::ClusterGroup(group) => groups.push(group),
                Resource::Data(object) => data.push(object),
                _ => note(output::warning(format!(
                    "{} {} has no bearing on a render",
                    object.kind(),
                    object.name()
                ))),
            }
        }
        match <[Cluster; 1]>::try_from(clusters) {
            Ok([cluster]) => Ok(Self { cluster, groups, data }),
            Err(clusters) => Err(Error::advised(
                format!("{} holds {}", path.display(), count(clusters.len(), "Cluster")),
                "give a file with one Cluster, or describe it with --cluster and --label",
            )),
        }
    }
}

async fn render(bundle: ScannedBundle, site: &Site, previewer: &Previewer) -> Rendered {
    let mut rendered = Rendered {
        name: bundle.name.clone(),
        release_name: None,
        namespace: None,
        skipped: false,
        body: Body::Objects { objects: Vec::new(), hooks: Vec::new(), crds: Vec::new() },
        warnings: bundle.warnings.iter().map(ToString::to_string).collect(),
    };
    if let Err(error) = fill(&mut rendered, bundle, site, previewer).await {
        rendered.body = Body::Failed { error: causes(&*error) };
    }
    rendered
}

async fn fill(
    rendered: &mut Rendered,
    bundle: ScannedBundle,
    site: &Site,
    previewer: &Previewer,
) -> Result<(), Box<dyn std::error::Error>> {
    let loaded = bundle.outcome?;
    let Placement::Deploy(spec) = loaded.release.spec_for(&site.cluster, &site.groups, &site.data)? else {
        rendered.skipped = true;
        return Ok(());
    };
    rendered.release_name = Some(spec.content.release_name.clone());
    rendered.namespace = Some(spec.content.namespace.clone());
    let files: Files = loaded.files.map(|blob| blob.unpack()).transpose()?.unwrap_or_default();
    let Preview { objects, hooks, crds, warnings, .. } =
        previewer.preview(&bundle.name, &spec, &files, None).await?;
    warnings.iter().for_each(|warning| note(output::warning(format!("{}: {warning}", bundle.name))));
    rendered.warnings.extend(warnings);
    rendered.body = Body::Objects { objects, hooks, crds };
    Ok(())
}

/// YAML documents, as `helm template` prints them.
fn manifests(bundle: &Rendered) -> String {
    let Body::Objects { objects, hooks, crds } = &bundle.body else { return String::new() };
    let parts = [(crds, ", from crds/"), (objects, ""), (hooks, ", a hook")];
    let documents = parts.into_iter().flat_map(|(objects, part)| {
        objects
            .iter()
            .map(move |object| format!("---\n# Bundle {}{part}\n{}", bundle.name, data::yaml(object)))
    });
    documents.collect()
}

fn conclude(bundles: &[Rendered]) -> Result<(), Error> {
    let mut failed = Vec::new();
    for bundle in bundles {
        match &bundle.body {
            Body::Failed { error } => {
                note(output::error(format!("{}: {error}", bundle.name)));
                failed.push(&bundle.name);
            }
            _ if bundle.skipped => note(Tone::Faint.line(format!("{} is not for this cluster", bundle.name))),
            Body::Objects { .. } => {}
        }
    }
    match failed.len() {
        0 => Ok(()),
        number => {
            Err(Error::failed(format!("{} did not render: {}", count(number, "bundle"), some_of(failed, 5))))
        }
    }
}
