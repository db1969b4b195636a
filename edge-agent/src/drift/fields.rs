//! Sets of fields, in the `FieldsV1` form of `managedFields`.
//!
//! A set is a tree of JSON objects. Each key is a step: `f:name` into a field, `k:{…}` to the list item
//! with those keys, `v:…` to the item with that value, and `i:n` to an item by position. An empty node
//! is owned whole. One with children is itself owned only if it has the key `.`.

use serde_json::{Map, Value};

use super::entries;

/// The paths in `set` at which two objects differ. Below a missing part, only that part is named.
pub(super) fn differences(set: &Value, actual: &Value, expected: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (step, subset) in steps(set).filter(|(step, _)| !matches!(step, Step::Field("status"))) {
        compare(&mut vec![step], subset, actual, expected, &mut found);
    }
    found
}

/// Adds `other` to `set`.
pub(super) fn unite(set: &mut Value, other: &Value) {
    let (Some(set), Some(other)) = (set.as_object_mut(), other.as_object()) else { return };
    if set.is_empty() != other.is_empty() {
        set.insert(".".into(), Map::new().into());
    }
    for (step, subset) in other {
        unite(set.entry(step).or_insert_with(|| subset.clone()), subset);
    }
}

/// Takes the last step of `path` from both parents, and compares what `set` owns there.
fn compare<'a>(
    path: &mut Vec<Step<'a>>,
    set: &'a Value,
    actual: &Value,
    expected: &Value,
    found: &mut Vec<String>,
) {
    let Some(step) = path.last() else { return };
    let (actual, expected) = (step.follow(actual), step.follow(expected));
    if actual == expected {
        return;
    }
    let is_leaf = set.as_object().is_none_or(Map::is_empty);
    if is_leaf || actual.is_null() {
        found.push(path.iter().map(Step::text).collect::<String>().trim_start_matches('.').to_owned());
        return;
    }
    for (step, subset) in steps(set) {
        path.push(step);
        compare(path, subset, actual, expected, found);
        path.pop();
    }
}

enum Step<'a> {
    Field(&'a str),
    Keys(Map<String, Value>),
    Value(Value),
    Index(usize),
}

fn steps(set: &Value) -> impl Iterator<Item = (Step<'_>, &Value)> {
    set.as_object().into_iter().flatten().filter_map(|(key, subset)| Some((Step::parse(key)?, subset)))
}

impl<'a> Step<'a> {
    fn parse(key: &'a str) -> Option<Self> {
        match key.split_once(':')? {
            ("f", name) => Some(Self::Field(name)),
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::Keys),
            ("v", value) => serde_json::from_str(value).ok().map(Self::Value),
            ("i", index) => index.parse().ok().map(Self::Index),
            _ => None,
        }
    }

    /// Where the step leads, or null.
    fn follow<'v>(&self, parent: &'v Value) -> &'v Value {
        let child = match self {
            Self::Field(name) => parent.get(name),
            Self::Keys(keys) => {
                entries(parent).iter().find(|item| keys.iter().all(|(key, value)| item[key] == *value))
            }
            Self::Value(value) => entries(parent).iter().find(|item| *item == value),
            Self::Index(index) => parent.get(index),
        };
        child.unwrap_or(&Value::Null)
    }

    fn text(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match self {
            Self::Field(name) => format!(".{name}"),
            Self::Keys(keys) => format!("[{}]", keys.values().map(plain).collect::<Vec<_>>().join("/")),
            Self::Value(_) => "[]".to_owned(),
            Self::Index(index) => format!("[{index}]"),
        }
    }
}
