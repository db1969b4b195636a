//! YAML as kubectl, Helm and Fleet read it: version 1.1, turned into JSON values.
//!
//! So `yes` and `off` are booleans, `0755` is octal, every key is a string, `<<` merges, and the
//! last of two equal keys wins. Dates and `1:30` stay strings.

mod load;
mod node;
mod scalar;

use atoll_protocol::limits;
use serde_json::{Map, Value};

use load::Loader;
pub(crate) use node::{Entry, Node, Shape};
use scalar::Version;

/// Why a file cannot be read. The message quotes no value, since the file may hold secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    /// Counted from 1.
    pub line: usize,
    /// The cause, and the remedy where there is a likely one.
    pub message: String,
}

impl Error {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Every document of a file that is not empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    nodes(bytes)?.map(|document| document.map(Node::into_value)).collect()
}

/// The first document of a file, or null. The rest is not read.
pub fn document(bytes: &[u8]) -> Result<Value, Error> {
    first(bytes, Version::V1_1).map(Node::into_value)
}

/// As [`document`], except that `true` and `false` are the only booleans, as in YAML 1.2.
pub fn document_1_2(bytes: &[u8]) -> Result<Value, Error> {
    first(bytes, Version::V1_2).map(Node::into_value)
}

/// A file of Helm values: a map, or nothing.
pub fn values(bytes: &[u8]) -> Result<Map<String, Value>, Error> {
    let node = options_node(bytes)?;
    let (line, found) = (node.line, node.noun());
    match node.into_value() {
        Value::Object(values) => Ok(values),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::new(line, format!("values must be a map of `key: value` lines, not {found}"))),
    }
}

/// What this text means when it is written without quotes.
pub fn plain_scalar(text: &str) -> Value {
    scalar::resolve(text, Version::V1_1).unwrap_or_else(|| text.into())
}

/// The first document of a `fleet.yaml` or a values file, with its lines.
pub(crate) fn options_node(bytes: &[u8]) -> Result<Node, Error> {
    if bytes.len() > limits::OPTIONS_BYTES {
        let limit = limits::OPTIONS_BYTES >> 20;
        return Err(Error::new(1, format!("the file is larger than the limit of {limit} MiB")));
    }
    first(bytes, Version::V1_1)
}

/// As [`documents`], with their lines. Nothing that follows an error is meaningful.
pub(crate) fn nodes(bytes: &[u8]) -> Result<impl Iterator<Item = Result<Node, Error>>, Error> {
    let mut loader = Loader::new(bytes, Version::V1_1)?;
    let documents = std::iter::from_fn(move || loader.next_document().transpose());
    Ok(documents.filter(|document| !document.as_ref().is_ok_and(Node::is_null)))
}

fn first(bytes: &[u8], version: Version) -> Result<Node, Error> {
    Ok(Loader::new(bytes, version)?.next_document()?.unwrap_or_default())
}

#[cfg(test)]
mod tests;
