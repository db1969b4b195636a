//! Secrets and ConfigMaps that a hub holds: credentials for Git, and objects that bundles copy downstream.

use std::collections::BTreeMap;
use std::fmt;

use atoll_protocol::{BundleName, Labels, Workspace};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Metadata;
use crate::options::DataRef;
use crate::read::Fields;

/// What is shown in place of a Secret's value.
pub(super) const HIDDEN: &str = "(hidden)";

/// The two kinds of object that hold data by key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DataKind {
    /// Its values are never shown.
    Secret,
    /// Its values may be shown.
    ConfigMap,
}

/// A Secret or a ConfigMap. Its `Debug` form shows only the keys.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataObject {
    /// Which of the two it is.
    pub kind: DataKind,
    /// Only sources and bundles of this workspace can use it.
    pub workspace: Workspace,
    /// Unique for its kind in a workspace.
    pub name: String,
    /// A Secret's `type`.
    pub secret_type: Option<String>,
    /// Decoded, from all the fields that can hold data.
    pub data: BTreeMap<String, Bytes>,
}

impl DataKind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Secret => "Secret",
            Self::ConfigMap => "ConfigMap",
        }
    }
}

impl fmt::Display for DataKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl DataObject {
    /// A key's value, if it is there and is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.data.get(key)?).ok()
    }

    pub(crate) fn is(&self, named: &DataRef) -> bool {
        self.kind == named.kind && self.name == named.name
    }

    /// The object that a bundle puts into its namespace.
    pub(crate) fn copy_for(&self, bundle: &BundleName, namespace: &str) -> Value {
        let mut copy = json!({"apiVersion": "v1", "kind": self.kind, "metadata": {"name": self.name, "namespace": namespace}});
        if bundle.as_str().len() <= 63 {
            copy["metadata"]["labels"] = json!({"fleet.cattle.io/bundledeployment": bundle});
        }
        if let Some(secret_type) = &self.secret_type {
            copy["type"] = secret_type.as_str().into();
        }
        for (key, bytes) in &self.data {
            let (field, value) = match (self.kind, self.text(key)) {
                (DataKind::ConfigMap, Some(text)) => ("data", text.to_owned()),
                (DataKind::ConfigMap, None) => ("binaryData", BASE64_STANDARD.encode(bytes)),
                (DataKind::Secret, _) => ("data", BASE64_STANDARD.encode(bytes)),
            };
            copy[field][key] = value.into();
        }
        copy
    }

    pub(super) fn read(kind: DataKind, metadata: Metadata, fields: &mut Fields<'_>) -> Self {
        let (encoded, plain, secret_type) = match kind {
            DataKind::Secret => ("data", "stringData", fields.text("type")),
            DataKind::ConfigMap => ("binaryData", "data", None),
        };
        fields.accept(&["immutable"]);
        let mut data = BTreeMap::new();
        for (key, text) in fields.get::<Labels>(encoded) {
            match decode(&text) {
                Some(bytes) => _ = data.insert(key, bytes.into()),
                None => {
                    let line = fields.at.node.line_of(encoded);
                    let help = match text == HIDDEN {
                        true => "`atoll get` hides a Secret's values; leave the Secret out, or put them back"
                            .into(),
                        false => format!("encode it, or move it to `{plain}`"),
                    };
                    fields.at.report.error(
                        "invalid-value",
                        line,
                        format!("`{encoded}.{key}` is not base64"),
                        help,
                    );
                }
            }
        }
        data.extend(fields.get::<Labels>(plain).into_iter().map(|(key, text)| (key, text.into())));
        Self { kind, workspace: metadata.workspace, name: metadata.name.to_string(), secret_type, data }
    }
}

/// Base64, which may be broken into lines.
pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok()
}

impl fmt::Debug for DataObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{} {:?}", self.kind, self.workspace, self.name, self.data.keys())
    }
}
