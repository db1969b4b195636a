//! `atoll apply`.

use std::path::PathBuf;
use std::time::Duration;

use atoll_bundle::Diagnostic;
use atoll_bundle::resource::{Parsed, Resource};
use atoll_protocol::api::{self, FleetStatus, Outcome};
use atoll_protocol::{Selector, SourceName, Workspace};
use serde::Serialize;

use super::directory::{self, Paths};
use super::{Session, argument, wait};
use crate::client::Client;
use crate::error::Error;
use crate::output::phrase::{count, some_of};
use crate::output::{self, Format, Text, note};
use crate::view;

/// Deploy the bundles in a directory, or give the hub Fleet resources
///
/// Applying a directory again keeps the source's paths and selector unless they are given. A bundle
/// that does not load keeps its last release, and its siblings go on.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "atoll apply [OPTIONS] <DIR> --name <SOURCE>\n       atoll apply [OPTIONS] -f <FILE>",
    after_help = "\
Examples:
  atoll apply . --name shop --wait
  atoll apply . --name shop --path 'apps/*' -l env=prod
  atoll apply -f gitrepo.yaml
  kubectl get gitrepos -A -o yaml | atoll apply -f -"
)]
pub(super) struct Apply {
    /// The root of the repository
    #[arg(required_unless_present = "files", requires = "name")]
    dir: Option<PathBuf>,
    /// The source's name. It stands for the GitRepo's name, which begins each bundle's
    #[arg(long, value_name = "SOURCE")]
    name: Option<SourceName>,
    #[command(flatten)]
    paths: Paths,
    /// Only clusters with these labels. '' is every cluster, as it is at first
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// GitRepos, HelmOps, Clusters, ClusterGroups, Schedules, Secrets and ConfigMaps. - is stdin
    #[arg(short, long = "file", value_name = "FILE", conflicts_with_all = ["dir", "name", "paths", "bundles", "selector"])]
    files: Vec<PathBuf>,
    /// Wait until every deployment is Ready, or nothing more can come of waiting
    #[arg(long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = argument::duration)]
    timeout: Duration,
}

/// What `--wait -o json` prints: the hub's reply, and the status at the end of the wait.
#[derive(Serialize)]
struct Waited<T> {
    #[serde(flatten)]
    reply: T,
    status: FleetStatus,
}

impl Apply {
    pub(super) async fn run(mut self, session: &Session) -> Result<(), Error> {
        match self.dir.take().zip(self.name.take()) {
            Some((dir, name)) => self.directory(session, dir, name).await,
            None => self.resources(session).await,
        }
    }

    async fn directory(self, session: &Session, dir: PathBuf, name: SourceName) -> Result<(), Error> {
        let hub = session.connect().await?;
        let source = directory::source(session, &hub, name, self.paths, self.selector).await?;
        let submission = directory::submission(&hub, dir, &source).await?;
        hub.upload(submission.files.iter().chain(&submission.releases)).await?;
        let applied = hub.call(&submission.request).await?;

        let failed = applied.bundles.iter().filter(|bundle| bundle.outcome == Outcome::Failed);
        let failed: Vec<_> = failed.map(|bundle| &bundle.name).collect();
        let mut faults = submission.request.problems;
        if !failed.is_empty() {
            faults.push(format!("{} did not load: {}", count(failed.len(), "bundle"), some_of(&failed, 5)));
        }
        let view = view::apply::directory(&applied, session.output.width());
        let (sources, timeout) = ([(source.workspace, source.name)], self.wait.then_some(self.timeout));
        finish(session, &hub, &applied, view, &sources, timeout).await?;
        if faults.is_empty() {
            return Ok(());
        }
        Err(Error::advised(
            faults.join("; "),
            "the rest was applied and nothing was removed; mend it and apply again",
        ))
    }

    async fn resources(self, session: &Session) -> Result<(), Error> {
        let (mut resources, mut sources, mut said) = (Vec::new(), Vec::new(), Vec::new());
        for path in &self.files {
            let Parsed { objects, warnings } = argument::resources(path, &session.home()).await?;
            said.extend(warnings.into_iter().map(|warning| Diagnostic { line: None, ..warning }.to_string()));
            for object in objects {
                match object.resource {
                    Resource::GitRepo(repo) => sources.push((repo.source.workspace, repo.source.name)),
                    Resource::HelmOp(release) => sources.push((release.workspace, release.source)),
                    _ => {}
                }
                resources.push(object.manifest);
            }
        }
        if resources.is_empty() {
            return Err(Error::advised(
                "there is no resource to apply",
                "-f takes Fleet resources, such as a GitRepo",
            ));
        }
        let hub = session.connect().await?;
        let applied =
            hub.call(&api::ApplyResources { workspace: session.workspace.clone(), resources }).await?;
        applied
            .warnings
            .iter()
            .filter(|warning| !said.contains(warning))
            .for_each(|warning| note(output::warning(warning)));
        let timeout = (self.wait && !sources.is_empty()).then_some(self.timeout);
        finish(session, &hub, &applied, view::apply::resources(&applied), &sources, timeout).await
    }
}

/// Prints the reply, and waits if there is a timeout. A person sees the reply at once, and a program
/// gets one document at the end.
async fn finish(
    session: &Session,
    hub: &Client,
    reply: &impl Serialize,
    view: Text,
    sources: &[(Workspace, SourceName)],
    timeout: Option<Duration>,
) -> Result<(), Error> {
    let output = &session.output;
    let Some(timeout) = timeout else { return Ok(output.show(reply, || view)?) };
    if output.format == Format::Text {
        output.text(view)?;
    }
    let (summary, verdict) = wait::until_settled(hub, sources, timeout).await?;
    if output.format == Format::Text {
        output.text(view::apply::outcome(&summary, output.width()))?;
    } else {
        let mut parts = Vec::new();
        for source in sources {
            parts.push(hub.status(wait::status_of(source)).await?);
        }
        output.show(&Waited { reply, status: FleetStatus::join(parts) }, Text::default)?;
    }
    verdict
}
