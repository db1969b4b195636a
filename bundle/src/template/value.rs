//! A template's values, converted and printed as Go does it.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;
use serde_json::Value as Json;

pub(super) type Dict = BTreeMap<Arc<str>, Value>;

/// A dict with this key stands for a Go struct, and prints as the key's value.
pub(super) const PRINTED_AS: &str = "<text>";

/// Every number becomes a float, as it does when Go reads JSON.
pub(super) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => Value::Float(number.as_f64().unwrap_or_default()),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => list(items.iter().map(from_json)),
        Json::Object(map) => dict(map.iter().map(|(key, item)| (key.as_str(), from_json(item)))),
    }
}

pub(super) fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Uint(number) => (*number).into(),
        Value::Float(number) if (*number as i64) as f64 == *number => (*number as i64).into(),
        Value::Float(number) => (*number).into(),
        Value::String(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) if map.contains_key(PRINTED_AS) => text(value).into(),
        Value::Map(map) => map.iter().map(|(key, item)| (key.as_ref(), to_json(item))).collect(),
        Value::Nil | Value::Function(_) => Json::Null,
    }
}

pub(super) fn list(items: impl IntoIterator<Item = impl Into<Value>>) -> Value {
    Value::List(items.into_iter().map(Into::into).collect())
}

pub(super) fn dict(entries: impl IntoIterator<Item = (impl Into<Arc<str>>, Value)>) -> Value {
    Value::Map(Arc::new(entries.into_iter().map(|(key, item)| (key.into(), item)).collect()))
}

/// Go's `%v`.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::Float(number) => float_text(*number),
        Value::List(items) => format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(" ")),
        Value::Map(map) => map.get(PRINTED_AS).map(text).unwrap_or_else(|| {
            let entries: Vec<_> = map.iter().map(|(key, item)| format!("{key}:{}", text(item))).collect();
            format!("map[{}]", entries.join(" "))
        }),
        other => other.to_string(),
    }
}

fn float_text(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}
