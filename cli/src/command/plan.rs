//! `atoll plan`.

use std::path::PathBuf;

use atoll_protocol::api::{self, GetStatus};
use atoll_protocol::{Selector, SourceName};

use super::Session;
use super::directory::{self, Paths};
use crate::error::Error;
use crate::plan::{self, Action, Previews, Ranges};
use crate::view;

/// Show what applying a directory would change on each cluster, and change nothing
///
/// Charts are fetched and rendered here. Where one can be reached only from its cluster, the change
/// in its reference and values is shown instead. The source may be a GitRepo, and DIR a checkout.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll plan . --name shop
  atoll plan . --name shop -l env=prod -o json")]
pub(super) struct Plan {
    /// The root of the repository
    dir: PathBuf,
    /// The source's name
    #[arg(long, value_name = "SOURCE")]
    name: SourceName,
    #[command(flatten)]
    paths: Paths,
    /// The selector that `atoll apply` would be given. It is no filter: other clusters lose the bundles
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// The version of Kubernetes that charts see [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
}

impl Plan {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let hub = session.connect().await?;
        let source = directory::source(session, &hub, self.name, self.paths, self.selector).await?;
        let submission = directory::submission(&hub, self.dir, &source).await?;
        hub.upload(&submission.releases).await?;
        let apply = submission.request;
        let failures =
            apply.bundles.iter().filter_map(|it| Some(format!("{}: {}", it.name, it.error.as_ref()?)));
        let errors: Vec<_> = failures.chain(apply.problems.iter().cloned()).collect();

        let changes = hub.list(api::PlanSource { apply, after: None }).await?;
        let status = match changes.iter().any(|change| change.before.is_some()) {
            true => {
                let (workspace, source) = (Some(source.workspace), Some(source.name));
                hub.status(GetStatus { workspace, source, ..Default::default() }).await?
            }
            false => api::FleetStatus::join([]),
        };
        let previews = Previews::new(&hub, self.kube_version, submission.files, Ranges::Afresh);
        let mut plan = previews.plan(changes, &status).await?;
        let (removals, limit) =
            (plan.deployments(Action::Uninstall), hub.call(&api::GetHub {}).await?.removal_limit);
        plan.held = removals > limit || (removals > 0 && !errors.is_empty());
        plan.errors = errors;
        show(session, &plan)
    }
}

/// Prints a plan. One that foresees a failure is a failure.
pub(super) fn show(session: &Session, plan: &plan::Plan) -> Result<(), Error> {
    session.output.show(plan, || view::plan::plan(plan))?;
    if plan.errors.is_empty() && plan.deployments(Action::Fail) == 0 {
        return Ok(());
    }
    Err(Error::failed("part of this change would fail; what runs now would be kept there"))
}
