//! Reads typed fields out of YAML by Fleet's rules, and reports every fault with its line.
//!
//! Field names match in any case, `null` is the same as absent, a value of the wrong type is an
//! error, and a key that nobody asked for is a warning. Reading goes on after an error, with a
//! default in the value's place, so that one pass finds them all.

pub(crate) mod spelling;
mod types;

use std::fmt::Display;

use crate::diagnostic::{Diagnostic, Report};
use crate::yaml::{Node, Shape};

/// A type that can be read from YAML.
pub(crate) trait Read: Sized {
    /// Gives `None` only after reporting an error.
    fn read(at: Cursor<'_>) -> Option<Self>;
}

/// A node, how it was reached, and where its faults go.
pub(crate) struct Cursor<'a> {
    pub(crate) node: &'a Node,
    /// Such as `targetCustomizations[1].helm`.
    pub(crate) path: String,
    pub(crate) report: &'a mut Report,
    /// Numbers and booleans pass for text.
    loose: bool,
    /// A key that looks misspelt or misplaced is an error.
    strict: bool,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(node: &'a Node, report: &'a mut Report) -> Self {
        Self { node, path: String::new(), report, loose: false, strict: false }
    }

    pub(crate) fn strict(self) -> Self {
        Self { strict: true, ..self }
    }

    fn child<'b>(&'b mut self, node: &'b Node, step: impl Display) -> Cursor<'b> {
        let path = format!("{}{step}", self.path).trim_start_matches('.').to_owned();
        Cursor { node, path, report: self.report, loose: self.loose, strict: self.strict }
    }

    fn subject(&self) -> String {
        if self.path.is_empty() { "the document".into() } else { format!("`{}`", self.path) }
    }

    /// Reports a value that has the right type and is still no use.
    pub(crate) fn invalid<T>(&mut self, why: impl Display) -> Option<T> {
        let message = format!("{}: {why}", self.subject());
        self.report.push(Diagnostic::error("invalid-value", message).line(self.node.line));
        None
    }

    fn mismatch<T>(&mut self, wanted: &str, help: &str) -> Option<T> {
        let message = format!("{} must be {wanted}, not {}", self.subject(), self.node.noun());
        self.report.error("wrong-type", self.node.line, message, help);
        None
    }

    /// Reads text, and makes something of it.
    pub(crate) fn parse<T, E: Display>(mut self, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let text = String::read(self.child(self.node, ""))?;
        parse(&text).map_or_else(|why| self.invalid(why), Some)
    }

    /// Reads one of a few words, in exactly their case.
    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        self.parse(|text| {
            choices.iter().find(|(word, _)| *word == text).map(|(_, choice)| *choice).ok_or_else(|| {
                let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
                format!("{text:?} is not one of {}", words.join(", "))
            })
        })
    }

    /// Reads a map of named fields, and warns of those that `read` does not ask for.
    pub(crate) fn fields<T>(mut self, read: impl FnOnce(&mut Fields<'a>) -> T) -> Option<T> {
        if !matches!(self.node.shape, Shape::Map(_)) && !self.node.is_null() {
            return self.mismatch("a map", "write `key: value` lines, with a space after each colon");
        }
        let mut fields = Fields { at: self, known: Vec::new() };
        let value = read(&mut fields);
        fields.warn_of_the_rest();
        Some(value)
    }
}

/// A map whose keys are field names.
pub(crate) struct Fields<'a> {
    pub(crate) at: Cursor<'a>,
    known: Vec<&'static str>,
}

impl Fields<'_> {
    /// A field, unless it is absent or null.
    pub(crate) fn cursor(&mut self, name: &'static str) -> Option<Cursor<'_>> {
        self.known.push(name);
        let node = self.at.node.get(name)?;
        Some(self.at.child(node, format_args!(".{name}")))
    }

    pub(crate) fn optional<T: Read>(&mut self, name: &'static str) -> Option<T> {
        T::read(self.cursor(name)?)
    }

    pub(crate) fn get<T: Read + Default>(&mut self, name: &'static str) -> T {
        self.optional(name).unwrap_or_default()
    }

    pub(crate) fn required<T: Read>(&mut self, name: &'static str) -> Option<T> {
        if self.at.node.get(name).is_none_or(|node| node.as_str() == Some("")) {
            self.known.push(name);
            let message = format!("{} has no `{name}`", self.at.subject());
            self.at.report.error("missing-field", self.at.node.line, message, "add one");
            return None;
        }
        self.optional(name)
    }

    /// Text, where empty is the same as absent.
    pub(crate) fn text(&mut self, name: &'static str) -> Option<String> {
        self.optional(name).filter(|text: &String| !text.is_empty())
    }

    /// A field that holds more fields.
    pub(crate) fn within<T: Default>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Fields<'_>) -> T,
    ) -> T {
        self.cursor(name).and_then(|at| at.fields(read)).unwrap_or_default()
    }

    /// The same, where an absent field is read as an empty one.
    pub(crate) fn within_even_if_absent<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Fields<'_>) -> T,
    ) -> Option<T> {
        self.known.push(name);
        let empty = Node { line: self.at.node.line, ..Node::default() };
        let node = self.at.node.get(name).unwrap_or(&empty);
        self.at.child(node, format_args!(".{name}")).fields(read)
    }

    /// Reads fields in which numbers and booleans pass for text.
    pub(crate) fn loosely<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.at.loose, true);
        let value = read(self);
        self.at.loose = before;
        value
    }

    /// Accepts fields that need no reading.
    pub(crate) fn accept(&mut self, names: &[&'static str]) {
        self.known.extend(names);
    }

    fn warn_of_the_rest(self) {
        let known = |key: &str| self.known.iter().any(|name| name.eq_ignore_ascii_case(key));
        // A key that starts with `x-` is by custom a place to define anchors.
        let unknown =
            self.at.node.entries().iter().filter(|entry| !known(&entry.key) && !entry.key.starts_with("x-"));
        for entry in unknown {
            let place =
                if self.at.path.is_empty() { String::new() } else { format!(" in `{}`", self.at.path) };
            let (message, report) = (format!("unknown key `{}`{place}", entry.key), &mut *self.at.report);
            match spelling::hint(&entry.key, &self.known) {
                Some(hint) if self.at.strict => report.error("unknown-key", entry.line, message, hint),
                hint => {
                    let hint = hint.unwrap_or_else(|| "remove it".into());
                    report.warn("unknown-key", entry.line, format!("{message} is ignored"), hint);
                }
            }
        }
    }
}
