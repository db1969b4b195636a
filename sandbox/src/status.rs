//! What `atoll status -o json` prints.

use std::fmt;

use serde_json::Value;

use crate::Output;

/// A fleet's status, as an operator's script sees it.
#[derive(Clone, PartialEq)]
pub struct Status {
    /// The bytes that were printed.
    pub text: String,
    /// The same, parsed.
    pub json: Value,
}

impl Status {
    /// One deployment, or null if it is not listed.
    pub fn deployment(&self, cluster: &str, bundle: &str) -> &Value {
        self.find("deployments", |it| it["cluster"] == cluster && it["bundle"] == bundle)
    }

    /// One bundle's summary, or null if it is not listed.
    pub fn bundle(&self, name: &str) -> &Value {
        self.find("bundles", |it| it["name"] == name)
    }

    /// A deployment's state, which is empty if it is not listed.
    pub fn state(&self, cluster: &str, bundle: &str) -> &str {
        self.deployment(cluster, bundle)["state"].as_str().unwrap_or_default()
    }

    fn find(&self, list: &str, is_it: impl Fn(&&Value) -> bool) -> &Value {
        self.json[list].as_array().into_iter().flatten().find(is_it).unwrap_or(&Value::Null)
    }
}

impl From<Output> for Status {
    fn from(output: Output) -> Self {
        Self { json: output.json(), text: output.stdout }
    }
}

impl fmt::Debug for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
