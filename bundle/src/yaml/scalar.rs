//! What a scalar without quotes means.

use serde_json::{Number, Value};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    V1_1,
    /// As Go's libraries read it: fewer booleans, and the same numbers.
    V1_2,
}

/// The null, boolean or number that `text` spells, if any.
pub(super) fn resolve(text: &str, version: Version) -> Option<Value> {
    let old = version == Version::V1_1;
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" if old => Some(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" if old => Some(false.into()),
        _ if text.starts_with('.') => float(text).map(Value::Number),
        _ if text.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '+') => {
            let digits = text.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).map(Value::Number)
        }
        _ => None,
    }
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = i128::from(u64::from_str_radix(digits, radix).ok()?);
    Number::from_i128(if text.starts_with('-') { -magnitude } else { magnitude })
}

/// A whole number comes out as an integer, as it does from Go's JSON encoder.
fn float(text: &str) -> Option<Number> {
    let number: f64 = text.parse().ok()?;
    let whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    if whole { Some((number as i64).into()) } else { Number::from_f64(number) }
}
