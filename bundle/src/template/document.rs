//! Writes values as the YAML text that Fleet would expand.
//!
//! A string with a template gets the quotes and the indentation that go-yaml gives it, since
//! repositories depend on both. Any other string is double-quoted, and so comes back unchanged.
//! Unlike go-yaml, this never folds a long line, which would break a quoted argument.

use serde_json::{Map, Value};

/// go-yaml marks a longer key with `? `.
const SIMPLE_KEY_BYTES: usize = 128;

/// Values as one template, and where in it each templated value starts.
#[derive(Default)]
pub(super) struct Document {
    text: String,
    templated: Vec<(usize, String)>,
}

impl Document {
    /// `None` if there is nothing to expand.
    pub(super) fn if_templated(values: &Map<String, Value>) -> Option<Self> {
        let mut document = Self::default();
        document.map(values, 0, "");
        (!document.templated.is_empty()).then_some(document)
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// The dotted path of the last templated value that starts at or before `offset`.
    pub(super) fn key_at(&self, offset: usize) -> &str {
        self.templated.iter().rfind(|(start, _)| *start <= offset).map_or("", |(_, key)| key)
    }

    /// The first entry goes where the text now ends, which may be after a `- `.
    fn map(&mut self, map: &Map<String, Value>, indent: usize, path: &str) {
        for (place, (key, value)) in map.iter().enumerate() {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            self.indent(if place == 0 { 0 } else { indent });
            if key.len() > SIMPLE_KEY_BYTES || key.contains('\n') {
                self.text.push_str("? ");
                self.item(&key.as_str().into(), indent, &path);
                self.indent(indent);
            } else {
                self.string(key, indent, &path);
            }
            self.text.push(':');
            match value {
                Value::Object(map) if !map.is_empty() => {
                    self.text.push('\n');
                    self.indent(indent + 2);
                    self.map(map, indent + 2, &path);
                }
                Value::Array(items) if !items.is_empty() => {
                    self.text.push('\n');
                    self.indent(indent);
                    self.list(items, indent, &path);
                }
                scalar => {
                    self.text.push(' ');
                    self.item(scalar, indent, &path);
                }
            }
        }
    }

    fn list(&mut self, items: &[Value], indent: usize, path: &str) {
        for (place, item) in items.iter().enumerate() {
            self.indent(if place == 0 { 0 } else { indent });
            self.text.push_str("- ");
            self.item(item, indent, &format!("{path}[{place}]"));
        }
    }

    /// Writes a value that starts on the present line, and ends the line.
    fn item(&mut self, value: &Value, indent: usize, path: &str) {
        match value {
            Value::Object(map) if !map.is_empty() => self.map(map, indent + 2, path),
            Value::Array(items) if !items.is_empty() => self.list(items, indent + 2, path),
            Value::String(text) => self.string(text, indent + 2, path),
            other => self.text.push_str(&other.to_string()),
        }
        if !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }

    fn string(&mut self, text: &str, indent: usize, path: &str) {
        if !text.contains("${") {
            return self.text.push_str(&double_quoted(text));
        }
        self.templated.push((self.text.len(), path.to_owned()));
        match Style::of(text) {
            Style::Plain => self.text.push_str(text),
            Style::SingleQuoted => self.text.push_str(&format!("'{}'", text.replace('\'', "''"))),
            Style::DoubleQuoted => self.text.push_str(&double_quoted(text)),
            Style::Block => self.block(text, indent),
        }
    }

    fn block(&mut self, text: &str, indent: usize) {
        let hint = if text.starts_with([' ', '\n']) { "2" } else { "" };
        let chomp = match text.len() - text.trim_end_matches('\n').len() {
            0 => "-",
            1 => "",
            _ => "+",
        };
        self.text.push_str(&format!("|{hint}{chomp}\n"));
        for line in text.split_inclusive('\n') {
            self.indent(if line == "\n" { 0 } else { indent });
            self.text.push_str(line);
        }
    }

    fn indent(&mut self, width: usize) {
        self.text.extend(std::iter::repeat_n(' ', width));
    }
}

enum Style {
    /// The only one whose result is typed afresh.
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Block,
}

impl Style {
    fn of(text: &str) -> Self {
        if !text.chars().all(|c| c == '\n' || is_printable(c)) || text.contains(" \n") {
            return Self::DoubleQuoted;
        }
        if text.contains('\n') {
            return if text.ends_with(' ') { Self::DoubleQuoted } else { Self::Block };
        }
        let would_be_syntax = text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
            || ["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
            || text.ends_with([' ', ':'])
            || text.contains(": ")
            || text.contains(" #");
        if would_be_syntax { Self::SingleQuoted } else { Self::Plain }
    }
}

/// What go-yaml writes without an escape, line breaks aside.
fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~' | '\u{a0}'..='\u{fffd}') && !matches!(c, '\u{feff}' | '\u{2028}' | '\u{2029}')
}

/// Escapes what reaches the output, and not the code of an action, which Fleet escapes and so breaks.
fn double_quoted(text: &str) -> String {
    #[derive(Clone, Copy)]
    enum Within {
        Text,
        Action,
        Quotes,
        Escape,
        Backticks,
    }
    let mut quoted = String::from('"');
    let (mut within, mut previous) = (Within::Text, ' ');
    for c in text.chars() {
        match (within, c) {
            (Within::Text | Within::Backticks, '"' | '\\') => quoted.extend(['\\', c]),
            (Within::Text | Within::Backticks, _) if !is_printable(c) => {
                quoted.push_str(&format!("\\U{:08X}", u32::from(c)));
            }
            _ => quoted.push(c),
        }
        within = match (within, c) {
            (Within::Text, '{') if previous == '$' => Within::Action,
            (Within::Action, '}') => Within::Text,
            (Within::Action, '"') | (Within::Escape, _) => Within::Quotes,
            (Within::Action, '`') => Within::Backticks,
            (Within::Quotes, '\\') => Within::Escape,
            (Within::Quotes, '"') | (Within::Backticks, '`') => Within::Action,
            _ => within,
        };
        previous = c;
    }
    quoted + "\""
}
