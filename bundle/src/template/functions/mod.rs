//! Sprig's functions, less those whose result is not decided by their arguments.
//!
//! Where Sprig returns an error's text as if it were the result, or cuts a character in half, these
//! fail instead. No message quotes an argument, which may be a secret.

mod case;
mod collections;
mod encoding;
mod maths;
mod patterns;
mod text;

use std::sync::Arc;

use atoll_protocol::limits;
use gotmpl::{TemplateError, Value, ValueFunc};

use super::value::Dict;

pub(super) use self::patterns::is_method;

pub(super) const LITERAL_HINT: &str = "to keep text such as ${HOME} as it is, write ${`${HOME}`}";

const TABLES: [&[Function]; 5] =
    [text::FUNCTIONS, collections::FUNCTIONS, maths::FUNCTIONS, encoding::FUNCTIONS, patterns::FUNCTIONS];

/// Those of Go's own that the engine has, and that Sprig leaves in place.
const BUILT_IN: &[&str] = &[
    "and", "call", "eq", "ge", "gt", "html", "index", "js", "le", "len", "lt", "ne", "not", "or", "printf",
    "urlquery",
];

/// Names that users have reason to expect, and why they are missing.
const LEFT_OUT: &[(&str, &str)] = &[
    (
        "ago date dateInZone dateModify date_in_zone date_modify htmlDate htmlDateInZone mustDateModify \
         mustToDate must_date_modify now toDate unixEpoch durationRound",
        "values that depend on the clock would redeploy the bundle each time; use it in the chart",
    ),
    (
        "bcrypt encryptAES genCA genCAWithKey genPrivateKey genSelfSignedCert genSelfSignedCertWithKey \
         genSignedCert genSignedCertWithKey htpasswd randAlpha randAlphaNum randAscii randBytes randInt \
         randNumeric shuffle uuidv4",
        "random values would redeploy the bundle each time; use it in the chart",
    ),
    ("env expandenv getHostByName", "a template cannot see the machine that expands it"),
    (
        "fromYaml include lookup required toToml toYaml tpl",
        "only a chart's templates have it; `toJson` is valid YAML",
    ),
    ("buildCustomCert decryptAES derivePassword duration urlJoin urlParse", "use it in the chart"),
];

type Outcome = Result<Value, String>;

/// How many arguments a function takes.
#[derive(Clone, Copy)]
enum Arity {
    Just(usize),
    AtLeast(usize),
}

/// Its names, separated by spaces; its arity; and its body.
type Function = (&'static str, Arity, fn(Args<'_>) -> Outcome);

/// The function that a template means by `name`; `None` for one that the engine has already.
pub(super) fn find(name: &str) -> Result<Option<ValueFunc>, String> {
    let is_among = |names: &str| names.split(' ').any(|listed| listed == name);
    if let Some(&(_, arity, body)) = TABLES.into_iter().flatten().find(|(names, ..)| is_among(names)) {
        let name = name.to_owned();
        return Ok(Some(Arc::new(move |args| {
            let outcome = arity.check(args.len()).and_then(|()| body(Args(args)));
            outcome.map_err(|cause| TemplateError::Exec(format!("{name}: {cause}")))
        })));
    }
    match LEFT_OUT.iter().find(|(names, _)| is_among(names)) {
        Some((_, reason)) => Err(format!("the function {name:?} is not available in `${{ }}`: {reason}")),
        None if BUILT_IN.contains(&name) => Ok(None),
        None => Err(format!("there is no function {name:?}; {LITERAL_HINT}")),
    }
}

/// Whether Sprig's function of this name changes its first argument in place.
pub(super) fn changes_its_dict(name: &str) -> bool {
    matches!(name, "set" | "unset" | "merge" | "mergeOverwrite" | "mustMerge" | "mustMergeOverwrite")
}

impl Arity {
    fn check(self, given: usize) -> Result<(), String> {
        match self {
            Self::Just(wanted) if given != wanted => Err(format!("it takes {wanted} arguments, not {given}")),
            Self::AtLeast(wanted) if given < wanted => {
                Err(format!("it takes at least {wanted} arguments, not {given}"))
            }
            _ => Ok(()),
        }
    }
}

/// A call's arguments, of which there are as many as its [`Arity`] says.
#[derive(Clone, Copy)]
struct Args<'a>(&'a [Value]);

impl<'a> Args<'a> {
    fn any(self, at: usize) -> &'a Value {
        &self.0[at]
    }

    fn from(self, at: usize) -> &'a [Value] {
        &self.0[at..]
    }

    fn text(self, at: usize) -> Result<&'a str, String> {
        self.any(at).as_str().ok_or_else(|| self.misfit(at, "a string"))
    }

    fn int(self, at: usize) -> Result<i64, String> {
        let whole = self.any(at).as_float().is_some_and(|number| number.fract() == 0.0);
        self.any(at).as_int().filter(|_| whole).ok_or_else(|| self.misfit(at, "an integer"))
    }

    /// A count or a width.
    fn size(self, at: usize) -> Result<usize, String> {
        self.int(at)?.try_into().map_err(|_| format!("argument {} is negative", at + 1))
    }

    fn list(self, at: usize) -> Result<&'a [Value], String> {
        match self.any(at) {
            Value::List(items) => Ok(items),
            _ => Err(self.misfit(at, "a list")),
        }
    }

    /// Go takes nil for an empty map.
    fn dict(self, at: usize) -> Result<&'a Dict, String> {
        static EMPTY: Dict = Dict::new();
        match self.any(at) {
            Value::Map(dict) => Ok(dict),
            Value::Nil => Ok(&EMPTY),
            _ => Err(self.misfit(at, "a dict")),
        }
    }

    /// Every argument from `at` on, as `read` takes it.
    fn each<T>(self, at: usize, read: fn(Self, usize) -> Result<T, String>) -> Result<Vec<T>, String> {
        (at..self.0.len()).map(|at| read(self, at)).collect()
    }

    fn misfit(self, at: usize, wanted: &str) -> String {
        format!("argument {} must be {wanted}, not of type {}", at + 1, self.any(at).type_name())
    }
}

/// Refuses a result of `count` pieces of `bytes` each before it is built.
fn affordable(count: usize, bytes: usize) -> Result<(), String> {
    if count.saturating_mul(bytes) > limits::OPTIONS_BYTES {
        return Err(format!("the result would pass the limit of {} MiB", limits::OPTIONS_BYTES >> 20));
    }
    Ok(())
}

#[cfg(test)]
pub(super) fn names() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().flatten().flat_map(|(names, ..)| names.split(' '))
}
