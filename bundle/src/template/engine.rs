//! Runs one Go template within a budget, and says where it failed.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use atoll_protocol::limits;
use gotmpl::parse::{ListNode, Node, Parser};
use gotmpl::{MissingKey, Template, TemplateError, Value};

use super::{functions, prepare, value};

/// How many bytes the functions of one run may return in all. A hub expands templates for every
/// cluster, so this bounds its time as well as its memory.
const BUDGET_BYTES: usize = 8 * limits::OPTIONS_BYTES;
/// What running an action, or holding an item, costs of that budget.
const STEP_BYTES: usize = 32;
const RANGE_ITERATIONS: u64 = 1_000_000;
const MAIN: &str = "";

/// A failure, and the place in the template's text of the action that caused it.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) offset: usize,
    pub(super) cause: String,
}

/// A template whose syntax and function names are good.
pub(super) struct Program {
    trees: Vec<(String, ListNode)>,
    functions: gotmpl::FuncMap,
}

/// What a template wrote.
#[derive(Default)]
pub(super) struct Output {
    pub(super) text: String,
    /// For each piece: where it starts in `text`, and the offset of the last action before it.
    pieces: Vec<(usize, usize)>,
    progress: Arc<Progress>,
}

#[derive(Default)]
struct Progress {
    offset: AtomicUsize,
    spent: AtomicUsize,
}

impl Program {
    pub(super) fn parse(text: &str) -> Result<Self, Fault> {
        let parse = |text: &str| Parser::new(text, "${", "}").and_then(Parser::parse);
        let (main, defines) = parse(text).map_err(|error| syntax_fault(text, error))?;
        // The parser lets a block go unclosed, and drops all that follows an `end` too many. In both
        // cases, text that is added at the end is not the last thing at the top.
        let last = parse(&format!("{text}\0")).ok().and_then(|(mut main, _)| main.nodes.pop());
        if !matches!(&last, Some(Node::Text(last)) if last.text.ends_with('\0')) {
            let offset = match &last {
                Some(Node::If(block) | Node::Range(block) | Node::With(block)) => block.pos.offset,
                Some(Node::Text(last)) => last.pos.offset + last.text.len(),
                _ => 0,
            };
            return Err(Fault {
                offset,
                cause: "each `if`, `range` and `with` needs exactly one `end`".to_owned(),
            });
        }
        let mut trees: Vec<_> =
            defines.into_iter().map(|define| (define.name.to_string(), define.body)).collect();
        trees.push((MAIN.to_owned(), main));
        let mut functions = gotmpl::FuncMap::new();
        trees.iter_mut().try_for_each(|(_, tree)| prepare::tree(tree, &mut functions))?;
        Ok(Self { trees, functions })
    }

    pub(super) fn run(self, dot: &Value) -> Result<Output, Fault> {
        let mut output = Output::default();
        let (marks, meter) = (output.progress.clone(), output.progress.clone());
        let template = Template::new("values")
            .missing_key(MissingKey::Error)
            .max_range_iters(RANGE_ITERATIONS)
            .funcs(self.functions)
            .func(prepare::MARK, move |args| marks.mark(&args[0]))
            .func(prepare::METER, move |args| meter.charge(&args[0], 0).map(|()| args[0].clone()))
            .func(prepare::PRINT, |args| match &args[0] {
                Value::Nil => Ok(Value::Nil),
                other => Ok(value::text(other).into()),
            });
        let template =
            self.trees.into_iter().fold(template, |all, (name, tree)| all.add_parse_tree(&name, tree));
        match template.execute_template_fmt(&mut output, MAIN, dot) {
            Ok(()) => Ok(output),
            Err(error) => Err(Fault { offset: output.progress.offset.load(Relaxed), cause: cause(error) }),
        }
    }
}

impl Output {
    /// The offset of the last action that ran before line `line` of the output ended.
    pub(super) fn source_of_line(&self, line: usize) -> usize {
        let end: usize = self.text.split_inclusive('\n').take(line).map(str::len).sum();
        self.pieces.iter().rfind(|(start, _)| *start < end).map_or(0, |(_, offset)| *offset)
    }
}

impl fmt::Write for Output {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        if self.text.len() + piece.len() > BUDGET_BYTES {
            return Err(fmt::Error);
        }
        self.pieces.push((self.text.len(), self.progress.offset.load(Relaxed)));
        self.text.push_str(piece);
        Ok(())
    }
}

impl Progress {
    fn mark(&self, offset: &Value) -> gotmpl::Result<Value> {
        self.offset.store(offset.as_int().unwrap_or_default() as usize, Relaxed);
        self.charge(offset, 0).map(|()| Value::Nil)
    }

    fn charge(&self, value: &Value, depth: usize) -> gotmpl::Result<()> {
        let bytes = STEP_BYTES + value.as_str().map_or(0, str::len);
        if self.spent.fetch_add(bytes, Relaxed) + bytes > BUDGET_BYTES {
            return Err(TemplateError::Write);
        }
        match value {
            _ if depth > limits::OPTIONS_DEPTH => Err(TemplateError::RecursionLimit),
            Value::List(items) => items.iter().try_for_each(|item| self.charge(item, depth + 1)),
            Value::Map(map) => map.iter().try_for_each(|(key, item)| {
                self.spent.fetch_add(key.len(), Relaxed);
                self.charge(item, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

fn syntax_fault(text: &str, error: TemplateError) -> Fault {
    let (TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. }) = error
    else {
        return Fault { offset: 0, cause: cause(error) };
    };
    let line_end: usize = text.split_inclusive('\n').take(line).map(str::len).sum();
    Fault { offset: line_end.saturating_sub(1), cause: format!("{message}; {}", functions::LITERAL_HINT) }
}

fn cause(error: TemplateError) -> String {
    match error {
        TemplateError::MissingKey { key } => format!(
            "this cluster has nothing named {key:?} there; give it that label or value, \
             or use `get` or `dig`, which allow for a missing key"
        ),
        TemplateError::Write => format!("it makes more than the limit of {} MiB of data", BUDGET_BYTES >> 20),
        TemplateError::RangeIterLimit => format!("it loops more than the limit of {RANGE_ITERATIONS} times"),
        TemplateError::RecursionLimit => "it nests too deeply".to_owned(),
        // These two go on to quote the value.
        TemplateError::Exec(message) if message.starts_with("len:") => {
            "len needs a string, list or dict".to_owned()
        }
        TemplateError::Exec(message) if message.starts_with("printf:") => {
            "printf needs a format first".to_owned()
        }
        TemplateError::Exec(message) => message,
        other => other.to_string(),
    }
}
