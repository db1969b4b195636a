//! Builds [`Node`]s from the parser's events, within limits on depth and on what aliases expand to.

use std::collections::HashMap;

use atoll_protocol::limits;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag, options};

use super::scalar::{Version, resolve};
use super::{Entry, Error, Node, Shape};

/// How much the aliases of one file may copy, in bytes of memory.
const ALIAS_BYTES: usize = 64 << 20;

pub(super) struct Loader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    version: Version,
    anchors: HashMap<usize, (Node, Extent)>,
    copied: usize,
}

/// What a node costs to copy, and how deep it goes.
#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    depth: usize,
}

impl Extent {
    fn of(node: &Node) -> Self {
        let keys = node.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
        let own = Self { bytes: size_of::<Entry>() + keys + node.as_str().map_or(0, str::len), depth: 0 };
        let children = node.items().iter().chain(node.entries().iter().map(|entry| &entry.value));
        children.map(Self::of).fold(own, |sum, child| Self {
            bytes: sum.bytes + child.bytes,
            depth: sum.depth.max(child.depth + 1),
        })
    }
}

impl<'a> Loader<'a> {
    pub(super) fn new(bytes: &'a [u8], version: Version) -> Result<Self, Error> {
        let text = str::from_utf8(bytes).map_err(|error| {
            let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            Error::new(line, "the text is not UTF-8; save the file as UTF-8")
        })?;
        let options = options! {
            emit_comments: false,
            block_scalar_eof_without_line_feed: true,
        };
        let text = text.trim_start_matches('\u{feff}');
        let parser = Parser::new_from_str_with_options(text, options);
        Ok(Self { text, parser, version, anchors: HashMap::new(), copied: 0 })
    }

    pub(super) fn next_document(&mut self) -> Result<Option<Node>, Error> {
        while let Some((event, line)) = self.next_event()? {
            if event.is_node() {
                return self.node(event, line, 0).map(Some);
            }
        }
        Ok(None)
    }

    fn next_event(&mut self) -> Result<Option<(Event<'a>, usize)>, Error> {
        let event = self.parser.next().transpose().map_err(|error| {
            let line = error.marker().line();
            self.hard_space(line)
                .or_else(|| self.hard_space(line.saturating_sub(1)))
                .unwrap_or_else(|| syntax(&error))
        })?;
        Ok(event.map(|(event, span)| (event, span.start.line())))
    }

    fn hard_space(&self, line: usize) -> Option<Error> {
        let message = "a no-break space (U+00A0) stands where YAML needs a plain one; type it again";
        self.text
            .lines()
            .nth(line.checked_sub(1)?)
            .filter(|text| has_hard_space(text))
            .map(|_| Error::new(line, message))
    }

    /// The event that starts a collection's next member, or `None` at its end.
    fn next_member(&mut self) -> Result<Option<(Event<'a>, usize)>, Error> {
        Ok(self.next_event()?.filter(|(event, _)| event.is_node()))
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, Error> {
        check_depth(depth, line)?;
        let anchor = event.anchor_id();
        let mut respelt = false;
        let shape = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, line, depth),
            Event::Scalar { value, style, tag, .. } => {
                let scalar = self.scalar(&value, style, tag.as_deref(), line)?;
                respelt = (scalar.is_boolean() || scalar.is_number()) && *scalar.to_string() != *value;
                Shape::Scalar(scalar)
            }
            Event::SequenceStart { .. } => Shape::List(self.items(depth + 1)?),
            _ => Shape::Map(self.entries(depth + 1)?),
        };
        let node = Node { line, shape, respelt };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, (node.clone(), Extent::of(&node)));
        }
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, line: usize, depth: usize) -> Result<Node, Error> {
        let (node, extent) = (self.anchors.get(&anchor))
            .ok_or_else(|| Error::new(line, "this alias stands inside the value that it names"))?;
        check_depth(depth + extent.depth, line)?;
        self.copied += extent.bytes;
        if self.copied > ALIAS_BYTES {
            let limit = ALIAS_BYTES >> 20;
            return Err(Error::new(line, format!("aliases expand to more than the limit of {limit} MiB")));
        }
        Ok(Node { line, ..node.clone() })
    }

    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>, line: usize) -> Result<Value, Error> {
        let Some(tag) = tag else {
            let is_plain = matches!(style, ScalarStyle::Plain { .. });
            if is_plain
                && has_hard_space(text)
                && let Some(error) = self.hard_space(line)
            {
                return Err(error);
            }
            return Ok(is_plain
                .then(|| resolve(text, self.version))
                .flatten()
                .unwrap_or_else(|| text.into()));
        };
        let name = tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default();
        let value = match &*name {
            "null" => resolve(text, self.version).filter(Value::is_null),
            "bool" => resolve(text, Version::V1_1).filter(Value::is_boolean),
            "int" | "float" => resolve(text, self.version).filter(Value::is_number),
            "binary" => (BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()).ok())
                .map(|bytes| String::from_utf8_lossy(&bytes).into()),
            _ => Some(text.into()),
        };
        value.ok_or_else(|| Error::new(line, format!("the value does not fit its tag !!{name}")))
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Node>, Error> {
        let mut items = Vec::new();
        while let Some((event, line)) = self.next_member()? {
            items.push(self.node(event, line, depth)?);
        }
        Ok(items)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Error> {
        let mut entries = Vec::new();
        while let Some((event, line)) = self.next_member()? {
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = self.node(event, line, depth)?;
            let value = match self.next_member()? {
                Some((event, line)) => self.node(event, line, depth)?,
                None => Node::default(),
            };
            if is_merge {
                merge(&mut entries, value, line)?;
            } else {
                entries.push(Entry { respelt: key.respelt, key: key_text(key)?, line, value, merged: false });
            }
        }
        Ok(entries)
    }
}

/// Like kubectl, and unlike the YAML standard, `<<` overrides the keys that stand before it.
fn merge(entries: &mut Vec<Entry>, value: Node, line: usize) -> Result<(), Error> {
    let maps = match value.shape {
        Shape::List(maps) => maps,
        _ => vec![value],
    };
    for map in maps.into_iter().rev() {
        let Shape::Map(merged) = map.shape else {
            return Err(Error::new(line, "`<<` takes a map or a list of maps"));
        };
        entries.extend(merged.into_iter().map(|entry| Entry { merged: true, ..entry }));
    }
    Ok(())
}

/// Text that is pasted from a web page may have one as its indent or after its key. It then looks right, and
/// means something else.
fn has_hard_space(line: &str) -> bool {
    let Some((before, _)) = line.trim_start_matches([' ', '-']).split_once('\u{a0}') else { return false };
    before.is_empty() || (before.ends_with(':') && !before.contains(' '))
}

fn key_text(key: Node) -> Result<String, Error> {
    match key.shape {
        Shape::Scalar(Value::String(text)) => Ok(text),
        Shape::Scalar(value @ (Value::Bool(_) | Value::Number(_))) => Ok(value.to_string()),
        Shape::Map(_) => Err(Error::new(key.line, "a key cannot be a map; put text with {{ }} in quotes")),
        _ => Err(Error::new(key.line, format!("a key cannot be {}; put it in quotes", key.noun()))),
    }
}

fn check_depth(depth: usize, line: usize) -> Result<(), Error> {
    if depth > limits::OPTIONS_DEPTH { Err(too_deep(line)) } else { Ok(()) }
}

fn too_deep(line: usize) -> Error {
    Error::new(line, format!("values nest deeper than the limit of {} levels", limits::OPTIONS_DEPTH))
}

fn syntax(error: &ScanError) -> Error {
    let line = error.marker().line();
    match error.kind() {
        ErrorKind::RecursionLimitExceeded => too_deep(line),
        kind => Error::new(line, format!("invalid YAML: {kind}")),
    }
}
