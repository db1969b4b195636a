//! What is probably secret, though nothing marks it: Helm values, by their keys, and content given as a path.

use std::path::Path;

use atoll_protocol::redact_url;
use serde_json::Value;

/// What stands in for a value that is not shown.
pub(crate) const HIDDEN: &str = "(hidden)";

const SECRET_WORDS: [&str; 9] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "accesskey",
    "privatekey",
];

/// A path as an error may show it. A token, a join file and credentials are each longer than this.
pub(crate) fn path(path: &Path) -> String {
    let shown = path.display().to_string();
    if shown.len() > 512 {
        "what was given, which looks like a file's content and not its path".into()
    } else {
        shown
    }
}

/// `value` as it may be shown, where `path` is the dotted way to it.
pub(crate) fn value(path: &str, value: &Value) -> Value {
    match value {
        Value::Object(map) => {
            // An entry of `env`: the name says what the value is.
            let name = map.get("name").and_then(Value::as_str).unwrap_or_default();
            let key_for = |key: &str| format!("{path}.{}", if key == "value" { name } else { key });
            map.iter().map(|(key, inner)| (key.clone(), self::value(&key_for(key), inner))).collect()
        }
        Value::Array(items) => items.iter().map(|item| self::value(path, item)).collect(),
        Value::String(_) | Value::Number(_) if is_secret(path) => HIDDEN.into(),
        Value::String(text) if text.contains("PRIVATE KEY-----") => HIDDEN.into(),
        Value::String(text) if text.contains("://") && text.contains('@') => redact_url(text).into(),
        other => other.clone(),
    }
}

fn is_secret(path: &str) -> bool {
    let path = path.to_lowercase().replace(['_', '-'], "");
    let key = path.rsplit('.').next().unwrap_or_default();
    let names_a_secret = key.ends_with("name") || key.starts_with("existing") || key.ends_with("pullsecrets");
    !names_a_secret && SECRET_WORDS.iter().any(|word| path.contains(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn passwords_are_hidden_and_the_names_of_secrets_are_not() {
        let values = json!({
            "auth": {"rootPassword": 1234, "existingSecret": "db", "useToken": true},
            "secrets": {"smtp": "hunter2"},
            "env": [{"name": "API_KEY", "value": "abc"}, {"name": "MODE", "value": "fast"}],
            "url": "postgres://app:hunter2@db.example/shop",
            "tls": {"secretName": "web", "key": "-----BEGIN PRIVATE KEY-----"},
        });
        let shown = json!({
            "auth": {"rootPassword": HIDDEN, "existingSecret": "db", "useToken": true},
            "secrets": {"smtp": HIDDEN},
            "env": [{"name": "API_KEY", "value": HIDDEN}, {"name": "MODE", "value": "fast"}],
            "url": "postgres://db.example/shop",
            "tls": {"secretName": "web", "key": HIDDEN},
        });
        assert_eq!(value("", &values), shown);
    }
}
