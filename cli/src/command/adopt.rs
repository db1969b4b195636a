//! `atoll adopt`.

use std::collections::BTreeMap;

use atoll_edge_agent::{Adopter, Candidate};
use atoll_protocol::{ClusterName, Files, Spec, api, causes};
use serde_json::json;

use super::Session;
use super::agent::Place;
use crate::client::CallError;
use crate::error::Error;
use crate::output;
use crate::plan::compare;
use crate::view::adopt::{Finding, Verdict, findings};

/// Compare a cluster's Helm and Fleet releases with its bundles, and take them over in place
///
/// Run it after `atoll cluster add` and `atoll apply`, and before the cluster's agent first starts.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll adopt --kubeconfig ~/.kube/oslo --cluster oslo
  atoll adopt --kubeconfig ~/.kube/oslo --cluster oslo --yes")]
pub(super) struct Adopt {
    /// Its name on the hub
    #[arg(long, value_name = "NAME")]
    cluster: ClusterName,
    #[command(flatten)]
    place: Place,
    /// Take them over. Without it, nothing is changed
    #[arg(long)]
    yes: bool,
}

impl Adopt {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let hub = session.connect().await?;
        let assignment = hub
            .call(&api::GetAssignment { name: self.cluster })
            .await?
            .inspect()
            .map_err(CallError::unreadable)?;
        let adopter = Adopter::new(self.place.kubeconfig.as_deref(), &self.place.namespace).await?;
        let uncovered = adopter.releases().map(|(namespace, name)| format!("{namespace}/{name}"));
        let mut found: BTreeMap<_, _> =
            uncovered.map(|release| (release.clone(), Finding::not_covered(release))).collect();

        let mut candidates = Vec::new();
        for (bundle, entry) in &assignment.entries {
            let Some(deploy) = entry.order.deploy() else { continue };
            let spec = Spec::unpack(&hub.blob(deploy.spec).await?).map_err(CallError::unreadable)?;
            let Some(finding) =
                found.get_mut(&format!("{}/{}", spec.content.namespace, spec.content.release_name))
            else {
                continue;
            };
            let files = match spec.content.files {
                Some(files) => hub.download(files).await?,
                None => Files::new(),
            };
            finding.bundle = Some(bundle.clone());
            match adopter.compare(bundle, entry, spec.clone(), files).await {
                Ok(candidate) => candidates.extend(candidate.inspect(|it| describe(finding, &spec, it))),
                Err(error) => (finding.verdict, finding.notes) = (Verdict::Failed, vec![causes(&error)]),
            }
        }

        let found: Vec<_> = found.into_values().collect();
        let failed = found.iter().any(|finding| finding.verdict == Verdict::Failed);
        let adopted = self.yes && !failed;
        if adopted {
            adopter.adopt(&candidates).await?;
        }
        session.output.show(&json!({"releases": found, "adopted": adopted}), || findings(&found, adopted))?;
        if let Some(namespace) = adopter.fleet_agent().await? {
            output::note(output::warning(format!(
                "Fleet's agent runs in namespace {namespace}, and must be stopped before --yes"
            )));
        }
        if failed {
            Err(Error::failed("nothing is adopted while a release cannot be compared"))
        } else {
            Ok(())
        }
    }
}

fn describe(finding: &mut Finding, spec: &Spec, candidate: &Candidate) {
    finding.objects = compare::objects(Some((spec, &candidate.installed)), Some((spec, &candidate.wanted)));
    finding.restarts_pods = finding.objects.iter().any(|it| it.restarts_pods);
    finding.verdict = if finding.objects.is_empty() { Verdict::Identical } else { Verdict::WouldChange };
}
