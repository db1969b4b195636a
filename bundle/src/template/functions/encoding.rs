//! JSON, base 64, base 32 and checksums.

use base64::prelude::{BASE64_STANDARD, Engine};
use gotmpl::Value;
use sha2::Digest;

use super::Arity::Just;
use super::{Function, Outcome};
use crate::template::value::{from_json, to_json};

pub(super) const FUNCTIONS: &[Function] = &[
    ("toJson mustToJson", Just(1), |a| Ok(escape_html(&to_json(a.any(0)).to_string()))),
    ("toPrettyJson mustToPrettyJson", Just(1), |a| Ok(escape_html(&format!("{:#}", to_json(a.any(0)))))),
    ("toRawJson mustToRawJson", Just(1), |a| Ok(to_json(a.any(0)).to_string().into())),
    ("fromJson", Just(1), |a| Ok(parse_json(a.text(0)?).unwrap_or(Value::Nil))),
    ("mustFromJson", Just(1), |a| parse_json(a.text(0)?)),
    ("b64enc", Just(1), |a| Ok(BASE64_STANDARD.encode(a.text(0)?).into())),
    ("b64dec", Just(1), |a| decoded(BASE64_STANDARD.decode(a.text(0)?.replace(['\r', '\n'], "")).ok())),
    ("b32enc", Just(1), |a| Ok(base32_encode(a.text(0)?.as_bytes()).into())),
    ("b32dec", Just(1), |a| decoded(base32_decode(a.text(0)?))),
    ("sha1sum", Just(1), |a| Ok(hex::encode(sha1::Sha1::digest(a.text(0)?)).into())),
    ("sha256sum", Just(1), |a| Ok(hex::encode(sha2::Sha256::digest(a.text(0)?)).into())),
    ("sha512sum", Just(1), |a| Ok(hex::encode(sha2::Sha512::digest(a.text(0)?)).into())),
    ("adler32sum", Just(1), |a| Ok(adler32(a.text(0)?).to_string().into())),
];

const BASE32_DIGITS: &[u8; 32] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";

/// As Go's encoder does. In JSON these characters occur only inside strings.
fn escape_html(json: &str) -> Value {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026").into()
}

fn parse_json(text: &str) -> Outcome {
    serde_json::from_str(text)
        .map(|json| from_json(&json))
        .map_err(|error| format!("it is not JSON: {error}"))
}

fn decoded(bytes: Option<Vec<u8>>) -> Outcome {
    let bytes = bytes.ok_or("the argument is not in that encoding")?;
    Ok(String::from_utf8(bytes).map_err(|_| "the result is not UTF-8 text")?.into())
}

fn base32_encode(bytes: &[u8]) -> String {
    let group = |chunk: &[u8]| {
        let bits = (0..5).fold(0u64, |bits, at| bits << 8 | u64::from(chunk.get(at).copied().unwrap_or(0)));
        let digits = (chunk.len() * 8).div_ceil(5);
        (0..8).map(move |at| {
            if at < digits { BASE32_DIGITS[(bits >> (35 - 5 * at)) as usize & 31].into() } else { '=' }
        })
    };
    bytes.chunks(5).flat_map(group).collect()
}

fn base32_decode(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    for chunk in text.trim_end_matches('=').as_bytes().chunks(8) {
        let digit = |at| chunk.get(at).map_or(Some(0), |c| BASE32_DIGITS.iter().position(|digit| digit == c));
        let bits = (0..8).try_fold(0u64, |bits, at| Some(bits << 5 | digit(at)? as u64))?;
        bytes.extend(&bits.to_be_bytes()[3..3 + chunk.len() * 5 / 8]);
    }
    Some(bytes)
}

fn adler32(text: &str) -> u32 {
    const MODULUS: u32 = 65_521;
    let (low, high) = text.bytes().fold((1, 0), |(low, high), byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}
