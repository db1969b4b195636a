//! JSON and YAML, exact for programs and still safe to show on a terminal.

use serde::Serialize;

use super::text::is_unprintable;

const ALWAYS_ENCODES: &str = "plain data always encodes into memory";

/// Indented, with a final newline.
pub(crate) fn json(value: &impl Serialize) -> String {
    escape(&serde_json::to_string_pretty(value).expect(ALWAYS_ENCODES))
}

/// On one line, for output that is a stream of documents.
pub(crate) fn json_line(value: &impl Serialize) -> String {
    escape(&serde_json::to_string(value).expect(ALWAYS_ENCODES))
}

/// One document, without a `---`.
pub(crate) fn yaml(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).expect(ALWAYS_ENCODES)
}

/// JSON lets DEL, the C1 controls and direction marks stand as they are. They occur only in strings,
/// where an escape means the same.
fn escape(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if c != '\n' && is_unprintable(c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped + "\n"
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn json_keeps_control_characters_and_shows_none() {
        let value = json!("\x1b[2J\u{9b}\u{202e}");
        assert_eq!(json_line(&value), "\"\\u001b[2J\\u009b\\u202e\"\n");
        assert_eq!(serde_json::from_str::<Value>(&json(&value)).unwrap(), value);
    }

    #[test]
    fn yaml_means_the_same_to_kubectl_and_shows_no_control_character() {
        let long = "word ".repeat(60);
        let texts = [
            "yes",
            "n",
            "Off",
            "~",
            "null",
            "",
            "0755",
            "0o17",
            "0x1F",
            "1_000",
            "1e3",
            "1.10",
            ".inf",
            "<<",
            "a: b",
            "- a",
            "#",
            " a ",
            "a\n",
            "a\n\n",
            "\n a\n\tb \nc",
            "a\r\nb",
            "a\x1b[2J\nb\u{9b}",
            &long,
        ];
        for text in texts {
            let value = json!({"value": text, text: [text, {}, [], null, 1.5]});
            let written = yaml(&value);
            assert_eq!(atoll_bundle::yaml::document(written.as_bytes()).unwrap(), value, "{written}");
            assert!(!written.contains(['\x1b', '\u{9b}', '\r']), "{written:?}");
        }
    }
}
