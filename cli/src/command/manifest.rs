//! `atoll cluster manifest`.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Session, agent, argument};
use crate::error::Error;
use crate::output::data;

/// A link to `deploy/manifests/agent.yaml`.
const AGENT: &str = include_str!("agent.yaml");

/// Print the objects that run a cluster's agent in that cluster
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Example:\n  atoll cluster manifest oslo.join --image registry.example/atoll:1 | kubectl apply -f -"
)]
pub(super) struct Manifest {
    /// The file that `atoll cluster add` wrote
    join_file: PathBuf,
    /// The image that was built from deploy/Containerfile
    #[arg(long, default_value = concat!("atoll:", env!("CARGO_PKG_VERSION")))]
    image: String,
}

impl Manifest {
    pub(super) fn run(self, session: &Session) -> Result<(), Error> {
        let join = argument::join_file(self.join_file)?;
        let mut objects = atoll_bundle::yaml::documents(AGENT.as_bytes()).expect("the manifests are YAML");
        for container in
            objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/template/spec/containers/0"))
        {
            container["image"] = Value::from(self.image.as_str());
        }
        let metadata = json!({"name": "atoll-agent", "namespace": agent::DEFAULT_NAMESPACE});
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"join": join.to_text()}}));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        Ok(match session.output.format {
            crate::output::Format::Json => session.output.data(&data::json(&list)),
            _ => session.output.data(&data::yaml(&list)),
        }?)
    }
}
