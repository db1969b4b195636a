//! What the agent has asked of an API server.

use serde_json::Value;

use super::{ControlPlane, Server};
use crate::scratch;

/// One request. What does not apply to it is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditEntry {
    /// Such as `get`, `list`, `watch` or `patch`.
    pub verb: String,
    /// Such as `configmaps`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The path and the query.
    pub uri: String,
    /// The answer's HTTP status.
    pub code: u16,
}

impl AuditEntry {
    /// Whether it asked to change something. A dry run does not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=")
    }

    fn from_event(event: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let object = &event["objectRef"];
        Self {
            verb: text(&event["verb"]),
            resource: text(&object["resource"]),
            subresource: text(&object["subresource"]),
            namespace: text(&object["namespace"]),
            name: text(&object["name"]),
            uri: text(&event["requestURI"]),
            code: serde_json::from_value(event["responseStatus"]["code"].clone()).unwrap_or_default(),
        }
    }
}

impl ControlPlane {
    /// The requests of the user `agent` since this test got the control plane, oldest first.
    pub fn audit(&self) -> Vec<AuditEntry> {
        let log = log(&self.0.server);
        // The last line may be half written.
        let lines = log[self.0.audit_start..].split(|byte| *byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        // A watch is logged when it starts and again when it ends.
        let events = events.filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted");
        events.map(|event| AuditEntry::from_event(&event)).collect()
    }
}

pub(super) fn log(server: &Server) -> Vec<u8> {
    scratch::read(&server.file("audit.log"))
}
