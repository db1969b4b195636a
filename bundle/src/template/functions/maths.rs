//! Conversions and arithmetic. What is no number counts as 0, and integers wrap, as in Sprig.

use gotmpl::Value;

use super::Arity::{AtLeast, Just};
use super::{Args, Function, Outcome, affordable};
use crate::template::value::{self, list};

pub(super) const FUNCTIONS: &[Function] = &[
    ("int int64", Just(1), |a| Ok(Value::Int(to_int(a.any(0))))),
    ("float64", Just(1), |a| Ok(Value::Float(to_float(a.any(0))))),
    ("atoi", Just(1), |a| Ok(Value::Int(a.text(0)?.parse().unwrap_or(0)))),
    ("toDecimal", Just(1), |a| Ok(Value::Int(i64::from_str_radix(&value::text(a.any(0)), 8).unwrap_or(0)))),
    ("add", AtLeast(0), |a| ints(a, i64::wrapping_add)),
    ("add1", Just(1), |a| Ok(Value::Int(to_int(a.any(0)).wrapping_add(1)))),
    ("sub", Just(2), |a| ints(a, i64::wrapping_sub)),
    ("mul", AtLeast(1), |a| ints(a, i64::wrapping_mul)),
    ("div", Just(2), |a| divide(a, i64::checked_div)),
    ("mod", Just(2), |a| divide(a, i64::checked_rem)),
    ("max biggest", AtLeast(1), |a| ints(a, i64::max)),
    ("min", AtLeast(1), |a| ints(a, i64::min)),
    ("addf", AtLeast(0), |a| floats(a, add)),
    ("add1f", Just(1), |a| Ok(Value::Float(add(to_float(a.any(0)), 1.0)))),
    ("subf", AtLeast(1), |a| floats(a, |x, y| add(x, -y))),
    ("mulf", AtLeast(1), |a| floats(a, |x, y| to_places(x * y, places(x) + places(y)))),
    ("divf", AtLeast(1), |a| floats(a, quotient)),
    ("maxf", AtLeast(1), |a| floats(a, f64::max)),
    ("minf", AtLeast(1), |a| floats(a, f64::min)),
    ("floor", Just(1), |a| Ok(Value::Float(to_float(a.any(0)).floor()))),
    ("ceil", Just(1), |a| Ok(Value::Float(to_float(a.any(0)).ceil()))),
    ("round", AtLeast(2), round),
    ("until", Just(1), |a| Ok(list(steps(0, a.int(0)?, a.int(0)?.signum())?.map(Value::Int)))),
    ("untilStep", Just(3), |a| Ok(list(steps(a.int(0)?, a.int(1)?, a.int(2)?)?.map(Value::Int)))),
    ("seq", AtLeast(0), seq),
];

pub(super) fn to_int(value: &Value) -> i64 {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => parse_int(text).unwrap_or(0),
        other => other.as_int().unwrap_or(0),
    }
}

/// Go's literals, so that `010` is 8, with a fraction of zeros allowed.
fn parse_int(text: &str) -> Option<i64> {
    let zero_fraction = |fraction: &str| !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0');
    let whole =
        text.split_once('.').filter(|(_, fraction)| zero_fraction(fraction)).map_or(text, |(whole, _)| whole);
    let (sign, digits) = whole.split_at(whole.starts_with(['+', '-']).into());
    let digits = digits.to_ascii_lowercase().replace('_', "");
    let bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) =
        bases.into_iter().find_map(|(prefix, base)| Some((digits.strip_prefix(prefix)?, base)))?;
    i64::from_str_radix(&format!("{sign}{digits}"), base).ok().filter(|_| !digits.starts_with(['+', '-']))
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::Bool(flag) => (*flag).into(),
        Value::String(text) => text.parse().unwrap_or(0.0),
        other => other.as_float().unwrap_or(0.0),
    }
}

fn ints(args: Args<'_>, combine: fn(i64, i64) -> i64) -> Outcome {
    Ok(Value::Int(args.from(0).iter().map(to_int).reduce(combine).unwrap_or(0)))
}

fn divide(args: Args<'_>, divide: fn(i64, i64) -> Option<i64>) -> Outcome {
    divide(to_int(args.any(0)), to_int(args.any(1)))
        .map(Value::Int)
        .ok_or_else(|| "division by zero".to_owned())
}

fn floats(args: Args<'_>, combine: fn(f64, f64) -> f64) -> Outcome {
    let result = args.from(0).iter().map(to_float).reduce(combine).unwrap_or(0.0);
    if result.is_finite() {
        Ok(Value::Float(result))
    } else {
        Err("the result is not a finite number".to_owned())
    }
}

/// Sprig reckons in decimal, so that 0.1 + 0.2 is 0.3. Rounding to the places that the exact result
/// can have gives the same.
fn add(x: f64, y: f64) -> f64 {
    to_places(x + y, places(x).max(places(y)))
}

fn quotient(x: f64, y: f64) -> f64 {
    let scale = 10f64.powi(places(x).max(places(y)) as i32);
    to_places((x * scale).round() / (y * scale).round(), 16)
}

fn places(number: f64) -> usize {
    number.to_string().split_once('.').map_or(0, |(_, fraction)| fraction.len())
}

fn to_places(number: f64, places: usize) -> f64 {
    format!("{number:.places$}").parse().unwrap_or(number)
}

/// `round NUMBER PLACES [THRESHOLD]`
fn round(args: Args<'_>) -> Outcome {
    let scale = 10f64.powf(args.int(1)? as f64);
    let scaled = to_float(args.any(0)) * scale;
    let goes_up = scaled.fract() >= args.from(2).first().map_or(0.5, to_float);
    Ok(Value::Float(if goes_up { scaled.ceil() } else { scaled.floor() } / scale))
}

/// From `start` towards `stop`, which is left out. Empty if `step` leads away from it.
fn steps(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, String> {
    let leads_there = step != 0 && (step > 0) == (stop > start);
    let count = if leads_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) as usize } else { 0 };
    affordable(count, size_of::<i64>())?;
    Ok(std::iter::successors(Some(start), move |at| at.checked_add(step)).take(count))
}

/// Like the command of that name: `seq [FIRST [STEP]] LAST`.
fn seq(args: Args<'_>) -> Outcome {
    let (first, step, last) = match args.each(0, Args::int)?[..] {
        [last] => (1, None, last),
        [first, last] => (first, None, last),
        [first, step, last] => (first, Some(step), last),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers = steps(first, last.saturating_add(direction), step.unwrap_or(direction))?;
    Ok(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(" ").into())
}
