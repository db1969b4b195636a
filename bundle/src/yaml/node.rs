//! A document that remembers on which line each part stood.

use serde_json::Value;

/// A value, with aliases and merges already expanded.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Node {
    pub(crate) line: usize,
    pub(crate) shape: Shape,
    /// A number or boolean that prints differently from how it was written, as `1.10` and `yes` do.
    pub(crate) respelt: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    /// Never an array or an object.
    Scalar(Value),
    List(Vec<Node>),
    /// In the order written. Of two entries with one key, the later counts.
    Map(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Entry {
    pub(crate) key: String,
    /// The key's line.
    pub(crate) line: usize,
    pub(crate) value: Node,
    /// It came by way of `<<`, so overriding it is no mistake.
    pub(crate) merged: bool,
    /// As [`Node::respelt`], of the key.
    pub(crate) respelt: bool,
}

impl Default for Node {
    fn default() -> Self {
        Self { line: 1, shape: Shape::Scalar(Value::Null), respelt: false }
    }
}

/// A document that was never text, and so has no lines.
impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        let entry = |(key, value): (&String, &Value)| Entry {
            key: key.clone(),
            line: 0,
            value: value.into(),
            merged: false,
            respelt: false,
        };
        let shape = match value {
            Value::Array(items) => Shape::List(items.iter().map(Self::from).collect()),
            Value::Object(map) => Shape::Map(map.iter().map(entry).collect()),
            scalar => Shape::Scalar(scalar.clone()),
        };
        Self { line: 0, shape, respelt: false }
    }
}

impl Node {
    pub(crate) fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar(Value::Null))
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// A map's entries. Anything else has none.
    pub(crate) fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items. Anything else has none.
    pub(crate) fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    /// The entry that gives a field its value. Field names are matched in any case.
    pub(crate) fn field(&self, name: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.key.eq_ignore_ascii_case(name))
    }

    /// The value at a dotted path of field names, unless it is absent or null.
    pub(crate) fn get(&self, path: &str) -> Option<&Node> {
        let node = path.split('.').try_fold(self, |node, name| Some(&node.field(name)?.value))?;
        (!node.is_null()).then_some(node)
    }

    /// The items of the list at a dotted path.
    pub(crate) fn list(&self, path: &str) -> &[Node] {
        self.get(path).map_or(&[], Self::items)
    }

    /// The line of the key at a dotted path, or of as much of the path as there is.
    pub(crate) fn line_of(&self, path: &str) -> usize {
        let entries = path.split('.').scan(self, |node, name| {
            let entry = node.field(name)?;
            *node = &entry.value;
            Some(entry)
        });
        entries.last().map_or(self.line, |entry| entry.line)
    }

    /// What kind of value this is, for messages.
    pub(crate) fn noun(&self) -> &'static str {
        match &self.shape {
            Shape::Map(_) => "a map",
            Shape::List(_) => "a list",
            Shape::Scalar(Value::Bool(_)) => "a boolean",
            Shape::Scalar(Value::Number(_)) => "a number",
            Shape::Scalar(Value::String(_)) => "text",
            Shape::Scalar(_) => "empty",
        }
    }

    pub(crate) fn into_value(self) -> Value {
        match self.shape {
            Shape::Scalar(value) => value,
            Shape::List(items) => items.into_iter().map(Self::into_value).collect(),
            Shape::Map(entries) => {
                entries.into_iter().map(|entry| (entry.key, entry.value.into_value())).collect()
            }
        }
    }
}
