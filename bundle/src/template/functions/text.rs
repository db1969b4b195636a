//! Strings and paths. Lengths and places count bytes, as in Go.

use std::ops::Range;

use gotmpl::Value;

use super::Arity::{AtLeast, Just};
use super::{Args, Function, Outcome, affordable, case};
use crate::template::value::{self, dict, list};

pub(super) const FUNCTIONS: &[Function] = &[
    ("toString", Just(1), |a| Ok(value::text(a.any(0)).into())),
    ("toStrings", Just(1), |a| Ok(list(texts(a.any(0))))),
    ("print", AtLeast(0), |a| Ok(print(a.from(0)).into())),
    ("println", AtLeast(0), |a| {
        Ok((a.from(0).iter().map(value::text).collect::<Vec<_>>().join(" ") + "\n").into())
    }),
    ("cat", AtLeast(0), |a| Ok(spaced(a, str::to_owned))),
    ("quote", AtLeast(0), |a| Ok(spaced(a, quote))),
    ("squote", AtLeast(0), |a| Ok(spaced(a, |text| format!("'{text}'")))),
    ("fail", Just(1), |a| Err(a.text(0)?.to_owned())),
    ("upper", Just(1), |a| Ok(a.text(0)?.chars().map(case::upper).collect::<String>().into())),
    ("lower", Just(1), |a| Ok(a.text(0)?.chars().map(case::lower).collect::<String>().into())),
    ("title", Just(1), |a| Ok(case::title(a.text(0)?).into())),
    ("untitle", Just(1), |a| Ok(case::untitle(a.text(0)?).into())),
    ("swapcase", Just(1), |a| Ok(case::swap(a.text(0)?).into())),
    ("camelcase", Just(1), |a| Ok(case::pascal(a.text(0)?).into())),
    ("snakecase", Just(1), |a| Ok(case::joined_by('_', a.text(0)?).into())),
    ("kebabcase", Just(1), |a| Ok(case::joined_by('-', a.text(0)?).into())),
    ("trim", Just(1), |a| Ok(a.text(0)?.trim().into())),
    ("trimAll trimall", Just(2), |a| {
        Ok(a.text(1)?.trim_matches(&a.text(0)?.chars().collect::<Vec<_>>()[..]).into())
    }),
    ("trimPrefix", Just(2), |a| Ok(a.text(1)?.strip_prefix(a.text(0)?).unwrap_or(a.text(1)?).into())),
    ("trimSuffix", Just(2), |a| Ok(a.text(1)?.strip_suffix(a.text(0)?).unwrap_or(a.text(1)?).into())),
    ("nospace", Just(1), |a| Ok(a.text(0)?.split_whitespace().collect::<String>().into())),
    ("initials", Just(1), |a| {
        Ok(a.text(0)?.split_whitespace().filter_map(|word| word.chars().next()).collect::<String>().into())
    }),
    ("contains", Just(2), |a| Ok(Value::Bool(a.text(1)?.contains(a.text(0)?)))),
    ("hasPrefix", Just(2), |a| Ok(Value::Bool(a.text(1)?.starts_with(a.text(0)?)))),
    ("hasSuffix", Just(2), |a| Ok(Value::Bool(a.text(1)?.ends_with(a.text(0)?)))),
    ("plural", Just(3), |a| Ok(a.text(if a.int(2)? == 1 { 0 } else { 1 })?.into())),
    ("trunc", Just(2), trunc),
    ("substr", Just(3), substr),
    ("abbrev", Just(2), |a| Ok(abbreviate(a.text(1)?, 0, a.int(0)?)?.into())),
    ("abbrevboth", Just(3), |a| Ok(abbreviate(a.text(2)?, a.int(0)?, a.int(1)?)?.into())),
    ("repeat", Just(2), |a| {
        affordable(a.size(0)?, a.text(1)?.len())?;
        Ok(a.text(1)?.repeat(a.size(0)?).into())
    }),
    ("replace", Just(3), |a| {
        affordable(a.text(2)?.matches(a.text(0)?).count(), a.text(1)?.len())?;
        Ok(a.text(2)?.replace(a.text(0)?, a.text(1)?).into())
    }),
    ("indent", Just(2), |a| Ok(indent(a)?.into())),
    ("nindent", Just(2), |a| Ok(format!("\n{}", indent(a)?).into())),
    ("wrap", Just(2), |a| join("\n", &wrap(a.text(1)?, a.int(0)?, false)?)),
    ("wrapWith", Just(3), |a| {
        join(
            Some(a.text(1)?).filter(|end| !end.is_empty()).unwrap_or("\n"),
            &wrap(a.text(2)?, a.int(0)?, true)?,
        )
    }),
    ("join", Just(2), |a| join(a.text(0)?, &texts(a.any(1)))),
    ("sortAlpha", Just(1), |a| {
        let mut texts = texts(a.any(0));
        texts.sort();
        Ok(list(texts))
    }),
    ("splitList", Just(2), |a| Ok(list(split(a.text(1)?, a.text(0)?, -1)))),
    ("split", Just(2), |a| Ok(numbered(split(a.text(1)?, a.text(0)?, -1)))),
    ("splitn", Just(3), |a| Ok(numbered(split(a.text(2)?, a.text(0)?, a.int(1)?)))),
    ("base osBase", Just(1), |a| Ok(base(a.text(0)?).into())),
    ("dir osDir", Just(1), |a| Ok(clean(a.text(0)?.trim_end_matches(|c| c != '/')).into())),
    ("clean osClean", Just(1), |a| Ok(clean(a.text(0)?).into())),
    ("ext osExt", Just(1), |a| {
        let path = a.text(0)?;
        Ok(path
            .rfind(['.', '/'])
            .map(|at| &path[at..])
            .filter(|end| end.starts_with('.'))
            .unwrap_or("")
            .into())
    }),
    ("isAbs osIsAbs", Just(1), |a| Ok(Value::Bool(a.text(0)?.starts_with('/')))),
];

/// A list's items, or one value, as text. Nil is left out.
fn texts(value: &Value) -> Vec<String> {
    let items = if let Value::List(items) = value { items } else { std::slice::from_ref(value) };
    items.iter().filter(|item| **item != Value::Nil).map(value::text).collect()
}

fn spaced(args: Args<'_>, dress: fn(&str) -> String) -> Value {
    let texts = texts(&list(args.from(0).iter().cloned()));
    texts.iter().map(|text| dress(text)).collect::<Vec<_>>().join(" ").into()
}

/// Go puts a space between two arguments only if neither is a string.
fn print(args: &[Value]) -> String {
    let is_spaced = |at: usize| at > 0 && args[at - 1..=at].iter().all(|arg| arg.as_str().is_none());
    (0..args.len()).flat_map(|at| [" ".repeat(is_spaced(at).into()), value::text(&args[at])]).collect()
}

/// Go's `%q`, whose escapes are also YAML's.
fn quote(text: &str) -> String {
    let escape = |c: char| match (c, "\x07\x08\t\n\x0b\x0c\r".find(c)) {
        ('"' | '\\', _) => format!("\\{c}"),
        (_, Some(at)) => format!("\\{}", &"abtnvfr"[at..=at]),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ if c != ' ' && (c.is_control() || c.is_whitespace()) => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

fn part(text: &str, range: Range<usize>) -> Result<&str, String> {
    text.get(range).ok_or_else(|| "the cut lies outside the string, or inside a character".to_owned())
}

fn trunc(args: Args<'_>) -> Outcome {
    let (count, text) = (args.int(0)?, args.text(1)?);
    let kept = text.len().min(count.unsigned_abs() as usize);
    Ok(part(text, if count < 0 { text.len() - kept..text.len() } else { 0..kept })?.into())
}

fn substr(args: Args<'_>) -> Outcome {
    let text = args.text(2)?;
    let end = usize::try_from(args.int(1)?).map_or(text.len(), |end| end.min(text.len()));
    Ok(part(text, args.int(0)?.max(0) as usize..end)?.into())
}

/// At most `width` bytes that include the one at `offset`, with `...` for what is left out.
fn abbreviate(text: &str, offset: i64, width: i64) -> Result<String, String> {
    if width < if offset > 0 { 7 } else { 4 } || text.len() as i64 <= width {
        return Ok(text.to_owned());
    }
    let room = width as usize - 3;
    match (offset.max(0) as usize).min(text.len() - room) {
        ..=4 => Ok(format!("{}...", part(text, 0..room)?)),
        start => Ok(format!("...{}", abbreviate(part(text, start..text.len())?, 0, room as i64)?)),
    }
}

fn indent(args: Args<'_>) -> Result<String, String> {
    let (width, text) = (args.size(0)?, args.text(1)?);
    affordable(text.split('\n').count(), width)?;
    Ok(text.split('\n').map(|line| " ".repeat(width) + line).collect::<Vec<_>>().join("\n"))
}

fn wrap(mut text: &str, width: i64, cuts_words: bool) -> Result<Vec<&str>, String> {
    let width = width.max(1) as usize;
    let mut lines = Vec::new();
    while text.len() > width {
        let last_space = text.as_bytes()[..=width].iter().rposition(|byte| *byte == b' ');
        let (end, next) = match last_space.or_else(|| if cuts_words { None } else { text.find(' ') }) {
            _ if text.starts_with(' ') => (0, 1),
            Some(space) => (space, space + 1),
            None if cuts_words => (width, width),
            None => break,
        };
        lines.extend(Some(part(text, 0..end)?).filter(|line| !line.is_empty()));
        text = &text[next..];
    }
    lines.push(text);
    Ok(lines)
}

fn join(separator: &str, pieces: &[impl std::borrow::Borrow<str>]) -> Outcome {
    affordable(pieces.len(), separator.len())?;
    Ok(pieces.join(separator).into())
}

/// At most `limit` pieces, unless that is negative. An empty separator splits between characters.
fn split<'a>(text: &'a str, separator: &str, limit: i64) -> Vec<&'a str> {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    if !separator.is_empty() {
        return text.splitn(limit, separator).collect();
    }
    let starts: Vec<_> =
        text.char_indices().map(|(start, _)| start).take(limit).chain([text.len()]).collect();
    starts.windows(2).map(|bounds| &text[bounds[0]..bounds[1]]).collect()
}

fn numbered(pieces: Vec<&str>) -> Value {
    dict(pieces.into_iter().enumerate().map(|(place, piece)| (format!("_{place}"), piece.into())))
}

fn base(path: &str) -> &str {
    path.rsplit('/').find(|name| !name.is_empty()).unwrap_or(if path.is_empty() { "." } else { "/" })
}

fn clean(path: &str) -> String {
    let root = if path.starts_with('/') { "/" } else { "" };
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name != ".." || (names.pop_if(|last| *last != "..").is_none() && root.is_empty()) {
            names.push(name);
        }
    }
    if names.is_empty() && root.is_empty() { ".".to_owned() } else { root.to_owned() + &names.join("/") }
}
