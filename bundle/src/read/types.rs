//! How scalars, collections and the protocol's own types are read.

use std::collections::BTreeMap;
use std::time::Duration;

use atoll_protocol::spec::{ComparePatch, PatchOperation};
use atoll_protocol::status::State;
use atoll_protocol::{BundleName, ClusterName, Operator, Requirement, Selector, SourceName, Workspace};
use serde_json::{Map, Value};

use super::{Cursor, Read};
use crate::yaml::Shape;

impl Read for String {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        match &at.node.shape {
            Shape::Scalar(Value::String(text)) => Some(text.clone()),
            Shape::Scalar(Value::Null) => Some(Self::new()),
            Shape::Scalar(value) if at.loose => {
                if at.node.respelt {
                    let message =
                        format!("{} is read as \"{value}\", which is not how it is written", at.subject());
                    at.report.warn("retyped", at.node.line, message, "put it in quotes");
                }
                Some(value.to_string())
            }
            Shape::Scalar(_) => at.mismatch("text", "put it in quotes"),
            _ => at.mismatch("text", "write one value after the colon"),
        }
    }
}

impl Read for bool {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        match at.node.shape {
            Shape::Scalar(Value::Bool(value)) => Some(value),
            _ => at.mismatch("a boolean", "write true or false, without quotes"),
        }
    }
}

impl Read for i64 {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        match &at.node.shape {
            Shape::Scalar(Value::Number(number)) => {
                number.as_i64().or_else(|| at.invalid("it must be a whole number"))
            }
            _ => at.mismatch("a whole number", "write digits, without quotes or a unit"),
        }
    }
}

impl Read for Duration {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        let parsed = match &at.node.shape {
            Shape::Scalar(zero) if *zero == 0 || zero == "0" => Some(Self::ZERO),
            _ => (at.node.as_str().and_then(|text| text.parse::<jiff::SignedDuration>().ok()))
                .and_then(|duration| duration.try_into().ok()),
        };
        parsed.or_else(|| at.invalid("write a duration in hours, minutes or seconds, such as 90s or 1h30m"))
    }
}

impl<T: Read> Read for Vec<T> {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        let Shape::List(items) = &at.node.shape else {
            return at.mismatch("a list", "start each item with `- `");
        };
        let read = |(index, item)| T::read(at.child(item, format_args!("[{index}]")));
        // Every item is read before any failure counts, so that each is reported.
        items.iter().enumerate().map(read).collect::<Vec<_>>().into_iter().collect()
    }
}

impl Read for BTreeMap<String, String> {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        let node = at.node;
        let mut map = Self::new();
        if !matches!(node.shape, Shape::Map(_)) && !node.is_null() {
            return at.mismatch("a map", "write `key: value` lines, with a space after each colon");
        }
        for entry in node.entries() {
            let value = String::read(at.child(&entry.value, format_args!(".{}", entry.key)));
            map.insert(entry.key.clone(), value.unwrap_or_default());
        }
        Some(map)
    }
}

impl Read for Map<String, Value> {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        match at.node.clone().into_value() {
            Value::Object(map) => Some(map),
            _ => at.mismatch("a map", "write `key: value` lines, with no `|` before them"),
        }
    }
}

macro_rules! read_names {
    ($($name:ty),*) => {$(
        impl Read for $name {
            fn read(at: Cursor<'_>) -> Option<Self> {
                at.parse(str::parse)
            }
        }
    )*};
}
read_names!(BundleName, ClusterName, SourceName, Workspace);

impl Read for Selector {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        let node = at.node;
        let selector = at.child(node, "").fields(|fields| Self {
            match_labels: fields.get("matchLabels"),
            match_expressions: fields.get("matchExpressions"),
        })?;
        let has_terms = node.get("matchLabels").or(node.get("matchExpressions")).is_some();
        if !has_terms && !node.entries().is_empty() {
            let message = format!("{} has no terms, so it matches everything", at.subject());
            at.report.warn(
                "matches-everything",
                node.line,
                message,
                "put labels under `matchLabels`, or write `{}` if that is meant",
            );
        }
        selector.validate().map_or_else(|why| at.invalid(why), |()| Some(selector))
    }
}

impl Read for Requirement {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| {
            let (key, operator, values) =
                (fields.required("key"), fields.required("operator"), fields.get("values"));
            Some(Self { key: key?, operator: operator?, values })
        })?
    }
}

impl Read for Operator {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.choice(&[
            ("In", Self::In),
            ("NotIn", Self::NotIn),
            ("Exists", Self::Exists),
            ("DoesNotExist", Self::DoesNotExist),
        ])
    }
}

impl Read for State {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.choice(&[
            ("Ready", Self::Ready),
            ("NotReady", Self::NotReady),
            ("Modified", Self::Modified),
            ("Fallback", Self::Fallback),
            ("OutOfSync", Self::OutOfSync),
            ("WaitApplied", Self::WaitApplied),
            ("ErrApplied", Self::ErrApplied),
            ("Pending", Self::Pending),
        ])
    }
}

impl Read for ComparePatch {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| Self {
            api_version: fields.get("apiVersion"),
            kind: fields.get("kind"),
            namespace: fields.get("namespace"),
            name: fields.get("name"),
            json_pointers: fields.get("jsonPointers"),
            operations: fields.get("operations"),
        })
    }
}

impl Read for PatchOperation {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| Self {
            op: fields.get("op"),
            path: fields.get("path"),
            value: fields.optional("value"),
        })
    }
}
