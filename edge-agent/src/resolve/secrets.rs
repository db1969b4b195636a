//! Helm and the API server quote the values that they refuse. Secret ones are taken out of what they say.

use std::collections::BTreeSet;

use serde_json::Value;

/// Hiding anything shorter would garble messages and protect nothing.
const SHORTEST: usize = 4;

#[derive(Default)]
pub(super) struct Secrets(BTreeSet<String>);

impl Secrets {
    /// Notes every text and number in a value.
    pub(super) fn add(&mut self, value: &Value) {
        let text = match value {
            Value::Object(map) => return map.values().for_each(|value| self.add(value)),
            Value::Array(items) => return items.iter().for_each(|value| self.add(value)),
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Null | Value::Bool(_) => return,
        };
        self.0.extend(text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(str::to_owned));
    }

    pub(super) fn redact(&self, message: String) -> String {
        let mut secrets: Vec<_> = self.0.iter().collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(message, |message, secret| message.replace(secret, "(hidden)"))
    }
}
