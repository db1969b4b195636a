//! `atoll get`.

use atoll_protocol::api;
use serde_json::json;

use super::Session;
use crate::error::Error;
use crate::output::{Format, Tone, data, note};
use crate::view;

/// Print the Fleet resources that the hub holds, without secret values
///
/// They come as YAML that `atoll apply -f` takes. `atoll get sources` lists the sources of every kind,
/// with the commit and the errors of their last scan.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll get
  atoll get gitrepo shop
  atoll get clusters -o json
  atoll get sources")]
pub(super) struct Get {
    /// sources, gitrepos, helmops, clusters, clustergroups, schedules, secrets or configmaps
    kind: Option<String>,
    /// Only the one with this name
    name: Option<String>,
}

impl Get {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let (hub, workspace, output) = (session.connect().await?, session.workspace.clone(), &session.output);
        let kind = self.kind.as_deref().map(str::to_lowercase);
        if matches!(kind.as_deref(), Some("source" | "sources")) {
            let mut sources = hub.list(api::ListSources { workspace, ..Default::default() }).await?;
            sources.retain(|source| self.name.as_ref().is_none_or(|name| name == source.name.as_str()));
            self.check_found(sources.len())?;
            return Ok(
                output.show(&json!({"sources": sources}), || view::source::list(&sources, output.width()))?
            );
        }
        let items =
            hub.list(api::ListResources { kind, workspace, name: self.name.clone(), after: None }).await?;
        self.check_found(items.len())?;
        match output.format {
            Format::Json => {
                output.data(&data::json(&json!({"apiVersion": "v1", "kind": "List", "items": items})))?
            }
            _ if items.is_empty() => note(Tone::Faint.line("The hub holds none.")),
            _ => output
                .data(&items.iter().map(|item| format!("---\n{}", data::yaml(item))).collect::<String>())?,
        }
        Ok(())
    }

    fn check_found(&self, found: usize) -> Result<(), Error> {
        match (&self.kind, &self.name) {
            (Some(kind), Some(name)) if found == 0 => Err(Error::advised(
                format!("there is no {} {name}", kind.trim_end_matches('s')),
                format!("`atoll get {kind}` lists them"),
            )),
            _ => Ok(()),
        }
    }
}
