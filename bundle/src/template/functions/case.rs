//! Changes of case, with Sprig's idea of where words begin.

/// Go changes case one character for one, so `ß` stays.
pub(super) fn upper(c: char) -> char {
    if c.to_uppercase().len() == 1 { c.to_uppercase().next().unwrap_or(c) } else { c }
}

pub(super) fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(super) fn swap(text: &str) -> String {
    text.chars().map(|c| if c.is_uppercase() { lower(c) } else { upper(c) }).collect()
}

pub(super) fn title(text: &str) -> String {
    change_after(text, |c| c.is_whitespace() || (c.is_ascii() && !c.is_alphanumeric() && c != '_'), upper)
}

pub(super) fn untitle(text: &str) -> String {
    change_after(text, char::is_whitespace, lower)
}

fn change_after(text: &str, is_gap: fn(char) -> bool, change: fn(char) -> char) -> String {
    let before = std::iter::once(' ').chain(text.chars());
    before.zip(text.chars()).map(|(before, c)| if is_gap(before) { change(c) } else { c }).collect()
}

/// `http_server` and `HTTP server` become `HttpServer`. Only the last gap before a word is dropped.
pub(super) fn pascal(text: &str) -> String {
    let words = text.trim_start_matches(is_gap);
    let mut result = text[..text.len() - words.len()].to_owned();
    let (mut starts_word, mut is_shouting) = (true, false);
    let mut chars = words.chars().peekable();
    while let Some(c) = chars.next() {
        if is_gap(c) {
            starts_word = true;
            result.extend(chars.peek().is_none_or(|next| is_gap(*next)).then_some(c));
        } else {
            is_shouting = c.is_uppercase() && (starts_word || is_shouting);
            result.push(match (starts_word, is_shouting) {
                (true, _) => upper(c),
                (false, true) => lower(c),
                (false, false) => c,
            });
            starts_word = false;
        }
    }
    result
}

/// `HTTPServer` becomes `http_server`. A number belongs to the small letters after it, if there are
/// any (`http_2xx`), and otherwise to the word before it (`bld4_floor`).
pub(super) fn joined_by(joint: char, text: &str) -> String {
    use Class::{Digit, Gap, Lower, Mark, Symbol, Upper};
    let classes: Vec<_> = text.chars().map(Class::of).collect();
    let mut result = String::new();
    let (mut before, mut word_began_with) = (Gap, Gap);
    for (at, (c, &class)) in text.chars().zip(&classes).enumerate() {
        let starts_word = match (before, class) {
            (Gap | Mark, _) | (_, Gap | Mark) | (Digit, Digit) | (Symbol, Symbol) => false,
            (Upper, Upper) => classes.get(at + 1) == Some(&Lower),
            (_, Digit) => {
                word_began_with != Digit && classes[at..].iter().find(|c| **c != Digit) == Some(&Lower)
            }
            (_, Lower) => before == Symbol,
            (_, Upper | Symbol) => true,
        };
        if starts_word || matches!(before, Gap | Mark) {
            word_began_with = class;
        }
        result.extend(starts_word.then_some(joint));
        // A dash or an underscore that follows punctuation is part of it.
        before = if before == Mark && matches!(c, '-' | '_') { Mark } else { class };
        result.push(if before == Gap { joint } else { lower(c) });
    }
    result
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Gap,
    Mark,
    Upper,
    Lower,
    Digit,
    Symbol,
}

impl Class {
    fn of(c: char) -> Self {
        match c {
            _ if is_gap(c) => Self::Gap,
            _ if c.is_uppercase() => Self::Upper,
            _ if c.is_alphabetic() => Self::Lower,
            _ if c.is_numeric() => Self::Digit,
            _ if c.is_ascii_punctuation() && !"$+<=>^`|~".contains(c) => Self::Mark,
            _ => Self::Symbol,
        }
    }
}

fn is_gap(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}
