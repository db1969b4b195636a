//! `atoll explain`.

use atoll_bundle::Explanation;
use atoll_protocol::{BundleName, ClusterName, api};
use serde_json::json;

use super::Session;
use crate::client::CallError;
use crate::error::Error;
use crate::{redact, view};

/// Say why a cluster gets a bundle, which customizations apply, and where each value comes from
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll explain oslo shop-web")]
pub(super) struct Explain {
    /// The cluster
    cluster: ClusterName,
    /// The bundle
    bundle: BundleName,
}

impl Explain {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let request = api::Explain { cluster: self.cluster, bundle: self.bundle };
        let mut reply = session.connect().await?.call(&request).await?;
        let mut explanation: Explanation =
            serde_json::from_value(reply.explanation.take()).map_err(CallError::unreadable)?;
        for setting in &mut explanation.values {
            let shown = redact::value(&setting.path, &setting.value);
            if shown != setting.value {
                (setting.value, setting.template) = (shown, None);
            }
        }
        reply.explanation = json!(explanation);
        let view = || view::explain::explanation(&request, &reply, &explanation, session.output.width());
        Ok(session.output.show(&reply, view)?)
    }
}
