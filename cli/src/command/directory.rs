//! A directory as a source: the arguments that name it, and its scan in the form that a hub takes.

use std::path::PathBuf;

use atoll_bundle::{BundlePath, Scan, Source};
use atoll_protocol::api::{self, ApplySource, GetStatus, SourceKind};
use atoll_protocol::{Blob, Selector, SourceName};
use serde_json::json;

use super::Session;
use crate::client::{CallError, Client};
use crate::error::Error;
use crate::output::{self, note};

/// Where in a repository its bundles are.
#[derive(Debug, clap::Args)]
pub(super) struct Paths {
    /// Look for bundles in these folders of DIR. Repeat it for more [default: all of DIR]
    #[arg(long = "path", value_name = "GLOB")]
    paths: Vec<String>,
    /// Take this folder as one bundle, with OPTIONS in place of its fleet.yaml. Repeat it for more
    #[arg(long = "bundle-dir", value_name = "BASE[:OPTIONS]", conflicts_with = "paths", value_parser = bundle_path)]
    bundles: Vec<BundlePath>,
}

/// A scan, ready to send.
pub(super) struct Submission {
    pub(super) request: ApplySource,
    pub(super) releases: Vec<Blob>,
    pub(super) files: Vec<Blob>,
}

impl Paths {
    /// Leaves the source's own as they are, if none were given.
    pub(super) fn impose(self, source: &mut Source) {
        if !self.paths.is_empty() || !self.bundles.is_empty() {
            (source.paths, source.bundles) = (self.paths, self.bundles);
        }
    }
}

fn bundle_path(text: &str) -> Result<BundlePath, std::convert::Infallible> {
    let (base, options) = text.split_once(':').map_or((text, None), |(base, options)| (base, Some(options)));
    Ok(BundlePath { base: base.to_owned(), options: options.map(str::to_owned) })
}

/// The source as the hub has it, with what the arguments change. A new one targets every cluster.
pub(super) async fn source(
    session: &Session,
    hub: &Client,
    name: SourceName,
    paths: Paths,
    selector: Option<Selector>,
) -> Result<Source, Error> {
    let request = api::ListSources { workspace: Some(session.home()), name: Some(name.clone()), after: None };
    let mut source = match hub.list(request).await?.pop() {
        Some(api::SourceInfo { kind: SourceKind::HelmOp, .. }) => {
            let message = format!("{name} is a HelmOp, which has no directory");
            return Err(Error::advised(message, "choose another --name"));
        }
        Some(api::SourceInfo { source: Some(source), .. }) => {
            serde_json::from_value(source).map_err(CallError::unreadable)?
        }
        _ => Source::new(name, session.home()),
    };
    paths.impose(&mut source);
    if let Some(selector) = selector {
        source.select(selector);
    }
    Ok(source)
}

/// Runs work that blocks, so that Ctrl-C is still heard.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

/// Scans, and prints the warnings. A scan that fails as a whole, or finds nothing, is an error.
pub(super) async fn scan(dir: PathBuf, source: &Source) -> Result<Scan, Error> {
    let (root, wanted) = (dir.clone(), source.clone());
    let mut scan = blocking(move || atoll_bundle::scan(&root, &wanted)).await;
    let warnings = scan.warnings.iter().chain(scan.bundles.iter().flat_map(|bundle| &bundle.warnings));
    warnings.for_each(|warning| note(output::warning(warning)));
    if let Some(last) = scan.errors.pop() {
        scan.errors.iter().for_each(|error| note(output::error(error)));
        return Err(Box::new(last).into());
    }
    if scan.bundles.is_empty() {
        let paths =
            if source.paths.is_empty() { String::new() } else { format!(" at {}", source.paths.join(", ")) };
        return Err(Error::advised(
            format!("{} holds no bundle{paths}", dir.display()),
            "a bundle is a folder with a fleet.yaml or with manifests, and --path is relative to DIR",
        ));
    }
    Ok(scan)
}

pub(super) fn unmatched(path: &str) -> String {
    format!("the path {path:?} matches no bundle")
}

/// Scans for a hub.
pub(super) async fn submission(hub: &Client, dir: PathBuf, source: &Source) -> Result<Submission, Error> {
    let scan = scan(dir, source).await?;
    let (mut bundles, mut releases, mut files) = (Vec::new(), Vec::new(), Vec::new());
    for bundle in scan.bundles {
        let (release, error) = match bundle.outcome {
            Ok(loaded) => {
                let release = Blob::pack(&loaded.release);
                releases.push(release.clone());
                files.extend(loaded.files);
                (Some(release.reference()), None)
            }
            Err(error) => (None, Some(error.to_string())),
        };
        bundles.push(api::ScannedBundle { name: bundle.name, release, error });
    }
    // A bundle that has lost all its files is kept, since absence never deletes.
    for name in scan.empty {
        let request = GetStatus {
            workspace: Some(source.workspace.clone()),
            source: Some(source.name.clone()),
            ..Default::default()
        };
        if hub
            .summary(request)
            .await
            .is_ok_and(|known| known.bundles.iter().any(|bundle| bundle.name == name))
        {
            let error = Some("it has no files left; delete its fleet.yaml too, to remove it".to_owned());
            bundles.push(api::ScannedBundle { name, release: None, error });
        }
    }
    let problems = scan.unmatched.iter().map(|path| unmatched(path)).collect();
    Ok(Submission { request: ApplySource { source: json!(source), bundles, problems }, releases, files })
}
