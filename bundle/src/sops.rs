//! Recognising files that SOPS has encrypted. Only agents can open them.

use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

/// The checksum in a file's metadata, as YAML, JSON, dotenv and INI hold it.
static MAC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^(?:sops:\s*$(?s:.*)^\s+mac: |sops_mac=|\[sops\](?s:.*)^mac\s*= )ENC\[|"sops":\s*\{(?s:.*)"mac":\s*"ENC\["#).expect("it is a valid pattern")
});

/// If a file is encrypted, its format by the name that `sops` has for it.
pub fn format(path: &str, bytes: &[u8]) -> Option<&'static str> {
    MAC.is_match(bytes).then(|| match path.rsplit('.').next() {
        Some("yaml" | "yml") => "yaml",
        Some("json") => "json",
        Some("env") => "dotenv",
        Some("ini") => "ini",
        _ => "binary",
    })
}

/// Whether a text is an encrypted value.
pub fn is_ciphertext(text: &str) -> bool {
    text.starts_with("ENC[AES256_GCM,")
}

/// SOPS turns a comment inside a list into an item of it.
pub fn drop_comments(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_comments),
        Value::Array(items) => {
            items.retain(|item| {
                !item.as_str().is_some_and(|text| is_ciphertext(text) && text.ends_with("type:comment]"))
            });
            items.iter_mut().for_each(drop_comments);
        }
        _ => {}
    }
}
