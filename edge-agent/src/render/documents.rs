//! Between YAML text and objects.

use atoll_bundle::yaml;
use serde_json::Value;

use super::RenderError;
use crate::manifest::Object;

/// The objects of a file in which every document must be one.
pub(crate) fn objects(file: &str, bytes: &[u8]) -> Result<Vec<Object>, RenderError> {
    flattened(file, bytes)?.into_iter().map(|document| object(file, document)).collect()
}

pub(super) fn object(file: &str, document: Value) -> Result<Object, RenderError> {
    Object::try_from(document)
        .map_err(|why| RenderError::file(file, format!("a document is not valid: {why}")))
}

/// A file's documents, without the empty ones, and with each list replaced by its items.
pub(super) fn flattened(file: &str, bytes: &[u8]) -> Result<Vec<Value>, RenderError> {
    let mut pending = yaml::documents(bytes).map_err(|error| RenderError::file(file, error))?;
    pending.reverse();
    let mut documents = Vec::new();
    while let Some(mut document) = pending.pop() {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let is_empty = document.as_object().is_some_and(serde_json::Map::is_empty);
        match document.get_mut("items") {
            Some(Value::Array(items)) => pending.extend(items.drain(..).rev()),
            Some(Value::Null) if is_list => {}
            _ if is_empty => {}
            _ => documents.push(document),
        }
    }
    Ok(documents)
}

/// Documents as YAML that no reader can retype: each is JSON.
pub(super) fn text<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents.into_iter().map(|document| format!("---\n{document}\n")).collect()
}
