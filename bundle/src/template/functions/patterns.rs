//! Regular expressions and semantic versions.

use std::cmp::Ordering;
use std::sync::Arc;

use gotmpl::{TemplateError, Value};
use regex::{NoExpand, Regex};

use super::Arity::Just;
use super::{Args, Function, Outcome, affordable};
use crate::template::value::{self, PRINTED_AS, dict, list};
use crate::version::{self, Constraint, Version};

pub(super) const FUNCTIONS: &[Function] = &[
    ("regexMatch mustRegexMatch", Just(2), |a| Ok(Value::Bool(regex(a)?.is_match(a.text(1)?)))),
    ("regexFind mustRegexFind", Just(2), |a| {
        Ok(regex(a)?.find(a.text(1)?).map_or("", |found| found.as_str()).into())
    }),
    ("regexFindAll mustRegexFindAll", Just(3), |a| {
        Ok(list(regex(a)?.find_iter(a.text(1)?).take(limit(a)?).map(|found| found.as_str())))
    }),
    ("regexReplaceAll mustRegexReplaceAll", Just(3), |a| {
        Ok(replacer(a)?.replace_all(a.text(1)?, a.text(2)?).as_ref().into())
    }),
    ("regexReplaceAllLiteral mustRegexReplaceAllLiteral", Just(3), |a| {
        Ok(replacer(a)?.replace_all(a.text(1)?, NoExpand(a.text(2)?)).as_ref().into())
    }),
    ("regexSplit mustRegexSplit", Just(3), split),
    ("regexQuoteMeta", Just(1), |a| {
        let escaped = |c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(a.text(0)?.chars().flat_map(escaped).collect::<String>().into())
    }),
    ("semver", Just(1), semver),
    ("semverCompare", Just(2), |a| {
        let constraint: Constraint =
            a.text(0)?.parse().map_err(|_| "argument 1 is not a version constraint")?;
        Ok(Value::Bool(constraint.matches(&parse_version(a.text(1)?)?)))
    }),
];

/// A method's name, and what it makes of how one version compares with another.
type Method = (&'static str, fn(Ordering) -> Value);

const METHODS: [Method; 6] = [
    ("Compare", |order| Value::Int(order as i64)),
    ("Equal", |order| Value::Bool(order.is_eq())),
    ("LessThan", |order| Value::Bool(order.is_lt())),
    ("LessThanEqual", |order| Value::Bool(order.is_le())),
    ("GreaterThan", |order| Value::Bool(order.is_gt())),
    ("GreaterThanEqual", |order| Value::Bool(order.is_ge())),
];

/// Whether a version has a method of this name that takes an argument.
pub(in crate::template) fn is_method(name: &str) -> bool {
    METHODS.iter().any(|(method, _)| *method == name)
}

fn regex(args: Args<'_>) -> Result<Regex, String> {
    // The last line gives the cause; those before it quote the pattern.
    let cause =
        |error: regex::Error| error.to_string().lines().last().unwrap_or_default().replace("error: ", "");
    Regex::new(args.text(0)?)
        .map_err(|error| format!("argument 1 is not a regular expression: {}", cause(error)))
}

fn replacer(args: Args<'_>) -> Result<Regex, String> {
    let (regex, text, replacement) = (regex(args)?, args.text(1)?, args.text(2)?);
    affordable(regex.find_iter(text).count(), replacement.len())?;
    affordable(replacement.matches('$').count(), text.len())?;
    Ok(regex)
}

/// A negative count means all.
fn limit(args: Args<'_>) -> Result<usize, String> {
    Ok(args.int(2)?.try_into().unwrap_or(usize::MAX))
}

/// As in Go, an empty match at either end yields no empty piece.
fn split(args: Args<'_>) -> Outcome {
    let (regex, text, limit) = (regex(args)?, args.text(1)?, limit(args)?);
    let cuts = regex.find_iter(text).filter(|cut| !cut.is_empty() || (1..text.len()).contains(&cut.start()));
    let (mut pieces, mut start) = (Vec::new(), 0);
    for cut in cuts.take(limit.saturating_sub(1)) {
        pieces.push(&text[start..cut.start()]);
        start = cut.end();
    }
    pieces.extend((limit > 0).then(|| &text[start..]));
    Ok(list(pieces))
}

fn parse_version(text: &str) -> Result<Version, String> {
    version::parse(text).map_err(|_| "the version is not a semantic version".to_owned())
}

fn semver(args: Args<'_>) -> Outcome {
    let version = parse_version(args.text(0)?)?;
    let methods = METHODS.map(|(name, answer)| {
        let version = version.clone();
        let method = move |args: &[Value]| {
            let other = parse_version(&args.first().map(value::text).unwrap_or_default());
            Ok(answer(version.cmp_precedence(&other.map_err(TemplateError::Exec)?)))
        };
        (name, Value::Function(Arc::new(method)))
    });
    let fields = [
        ("Major", Value::Uint(version.major)),
        ("Minor", Value::Uint(version.minor)),
        ("Patch", Value::Uint(version.patch)),
        ("Prerelease", version.pre.as_str().into()),
        ("Metadata", version.build.as_str().into()),
        ("Original", args.any(0).clone()),
        ("String", version.to_string().into()),
        (PRINTED_AS, version.to_string().into()),
    ];
    Ok(dict(fields.into_iter().chain(methods)))
}
