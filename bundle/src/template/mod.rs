//! Makes a bundle's Helm values particular to one cluster, by Fleet's three means and in its order:
//! label substitution, `${ }` expansion and `templateValues`.
//!
//! Expansion works on text. The values are written out as one YAML document, that document is run
//! as a Go template, and the output is read back. So a result is typed afresh, and how it is typed
//! depends on the quotes that the writer chose, not on those of the author.

mod context;
mod document;
mod engine;
mod functions;
mod prepare;
#[cfg(test)]
mod tests;
mod value;

use std::collections::BTreeMap;

use atoll_protocol::Cluster;
use serde_json::{Map, Value};

use self::document::Document;
use self::engine::{Fault, Program};
use crate::yaml;

/// A template that cannot be expanded. It names the value and never quotes it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot expand {block}{}{key}: {cause}", if key.is_empty() { "" } else { "." })]
pub(crate) struct Error {
    block: &'static str,
    key: String,
    cause: String,
}

impl Error {
    /// The dotted path of the value, below `values` or `templateValues`.
    pub(crate) fn key(&self) -> Option<&str> {
        Some(self.key.as_str()).filter(|key| !key.is_empty())
    }

    fn in_values(document: &Document, fault: Fault) -> Self {
        Self { block: "helm.values", key: document.key_at(fault.offset).to_owned(), cause: fault.cause }
    }

    fn in_template_value(key: &str, fault: Fault) -> Self {
        Self { block: "helm.templateValues", key: key.to_owned(), cause: fault.cause }
    }
}

/// The values that `cluster` gets. The same inputs always give the same result.
pub(crate) fn expand_values(
    mut values: Map<String, Value>,
    template_values: &BTreeMap<String, String>,
    cluster: &Cluster,
    disable_pre_process: bool,
) -> Result<Map<String, Value>, Error> {
    context::substitute_labels(&mut values, cluster);
    if disable_pre_process {
        return Ok(values);
    }
    if let Some(document) = Document::if_templated(&values) {
        let fail = |fault| Error::in_values(&document, fault);
        values = match expand(document.text(), cluster).map_err(fail)? {
            Value::Object(values) => values,
            Value::Null => Map::new(),
            _ => return Err(fail(Fault { offset: 0, cause: "the result is not a map".to_owned() })),
        };
    }
    for (key, text) in template_values {
        let value = expand(text, cluster).map_err(|fault| Error::in_template_value(key, fault))?;
        values.insert(key.clone(), value);
    }
    Ok(values)
}

/// Whether [`expand_values`] may give clusters different results.
pub(crate) fn is_used(values: &Map<String, Value>, template_values: &BTreeMap<String, String>) -> bool {
    let text = serde_json::to_string(values).expect("plain data always encodes into memory");
    !template_values.is_empty() || text.contains("${") || text.contains(context::LABEL_PREFIX)
}

/// Finds what would fail on every cluster: bad syntax, and functions that do not exist.
pub(crate) fn check(
    values: &Map<String, Value>,
    template_values: &BTreeMap<String, String>,
) -> Result<(), Error> {
    if let Some(document) = Document::if_templated(values) {
        Program::parse(document.text()).map_err(|fault| Error::in_values(&document, fault))?;
    }
    template_values.iter().try_for_each(|(key, text)| {
        Program::parse(text).map(drop).map_err(|fault| Error::in_template_value(key, fault))
    })
}

fn expand(text: &str, cluster: &Cluster) -> Result<Value, Fault> {
    let output = Program::parse(text)?.run(&context::of(cluster))?;
    yaml::document(output.text.as_bytes()).map_err(|error| Fault {
        offset: output.source_of_line(error.line),
        cause: format!(
            "the result is not valid YAML ({}); to keep it as text, end the template with `| quote`",
            error.message
        ),
    })
}
