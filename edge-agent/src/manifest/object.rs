//! One Kubernetes object, and what identifies it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A JSON map with an `apiVersion` and a `kind`, whose `metadata` is a map if it is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value")]
pub(crate) struct Object(Value);

/// Why a document is not an [`Object`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidObject {
    #[error("it is not a map, so it cannot be a Kubernetes object")]
    NotAMap,
    #[error("it has no {0}")]
    Lacks(&'static str),
    #[error("its {0} is not a string; put it in quotes")]
    NotAString(&'static str),
    #[error("its {0} is not a map")]
    FieldNotAMap(&'static str),
}

/// An object's identity. It has no version, so it survives a change of `apiVersion`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectId {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl TryFrom<Value> for Object {
    type Error = InvalidObject;

    fn try_from(value: Value) -> Result<Self, InvalidObject> {
        if !value.is_object() {
            return Err(InvalidObject::NotAMap);
        }
        let field = |path: &str| path.split('.').fold(&value, |parent, key| &parent[key]);
        let misfit = |paths: &[&'static str], fits: fn(&Value) -> bool| {
            paths.iter().copied().find(|path| !field(path).is_null() && !fits(field(path)))
        };
        if let Some(path) =
            ["kind", "apiVersion"].into_iter().find(|key| value[key].is_null() || value[key] == "")
        {
            return Err(InvalidObject::Lacks(path));
        }
        if let Some(path) = misfit(&["metadata", "metadata.labels", "metadata.annotations"], Value::is_object)
        {
            return Err(InvalidObject::FieldNotAMap(path));
        }
        match misfit(&["kind", "apiVersion", "metadata.name", "metadata.namespace"], Value::is_string) {
            Some(path) => Err(InvalidObject::NotAString(path)),
            None => Ok(Self(value)),
        }
    }
}

impl Object {
    pub(crate) fn api_version(&self) -> &str {
        self.0["apiVersion"].as_str().unwrap_or_default()
    }

    /// Empty for the core group.
    pub(crate) fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn kind(&self) -> &str {
        self.0["kind"].as_str().unwrap_or_default()
    }

    /// Empty if it has none, which a render for a cluster refuses.
    pub(crate) fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.0["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    pub(crate) fn is_crd(&self) -> bool {
        (self.group(), self.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId {
            group: self.group().to_owned(),
            kind: self.kind().to_owned(),
            namespace: self.namespace().map(str::to_owned),
            name: self.name().to_owned(),
        }
    }

    pub(crate) fn set_namespace(&mut self, namespace: Option<&str>) {
        let metadata = as_map(&mut self.0["metadata"]);
        match namespace {
            Some(namespace) => metadata.insert("namespace".to_owned(), namespace.into()),
            None => metadata.remove("namespace"),
        };
    }

    pub(crate) fn annotate(&mut self, key: &str, value: &str) {
        self.0["metadata"]["annotations"][key] = value.into();
    }

    pub(crate) fn label(&mut self, key: &str, value: &str) {
        self.0["metadata"]["labels"][key] = value.into();
    }

    pub(crate) fn value(&self) -> &Value {
        &self.0
    }

    /// The caller must leave it a valid object.
    pub(crate) fn value_mut(&mut self) -> &mut Value {
        &mut self.0
    }

    pub(crate) fn into_value(self) -> Value {
        self.0
    }
}

/// The map that `value` is, or becomes if it is anything else.
fn as_map(value: &mut Value) -> &mut Map<String, Value> {
    match value {
        Value::Object(map) => map,
        other => {
            *other = Value::Object(Map::new());
            as_map(other)
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn identity_survives_a_change_of_version() {
        let id = |api_version| {
            let metadata = json!({"name": "a", "namespace": ""});
            Object::try_from(json!({"apiVersion": api_version, "kind": "Job", "metadata": metadata}))
                .unwrap()
                .id()
        };
        assert_eq!(id("batch/v1"), id("batch/v1beta1"));
        assert_ne!(id("batch/v1"), id("example.com/v1"));
        assert_eq!((id("v1").group.as_str(), id("v1").namespace), ("", None));
    }

    #[test]
    fn a_document_that_is_no_object_is_refused_with_the_field_at_fault() {
        let refusal = |value| Object::try_from(value).unwrap_err();
        let with = |metadata| json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
        assert_eq!(refusal(json!([])), InvalidObject::NotAMap);
        assert_eq!(refusal(json!({"kind": "Pod"})), InvalidObject::Lacks("apiVersion"));
        assert_eq!(refusal(with(json!({"name": 7}))), InvalidObject::NotAString("metadata.name"));
        assert_eq!(refusal(with(json!({"labels": ["a"]}))), InvalidObject::FieldNotAMap("metadata.labels"));
    }
}
