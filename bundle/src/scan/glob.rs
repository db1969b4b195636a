//! Shell patterns for one file name, as Go reads them: `*`, `?`, `[a-z]`, `[^a-z]` and `\` to escape.

use regex::{Regex, escape};

pub(super) struct Glob(Regex);

impl Glob {
    /// `None` if a class is malformed or the pattern ends in a lone `\`.
    pub(super) fn parse(pattern: &str) -> Option<Self> {
        let mut regex = String::from("(?s)^");
        let mut chars = pattern.chars().peekable();
        let mut in_class = false;
        while let Some(next) = chars.next() {
            match next {
                '\\' => regex += &escape(&chars.next()?.to_string()),
                '*' if !in_class => regex += ".*",
                '?' if !in_class => regex += ".",
                '[' if !in_class => {
                    regex += if chars.next_if_eq(&'^').is_some() { "[^" } else { "[" };
                    in_class = true;
                }
                ']' | '-' if in_class => {
                    regex.push(next);
                    in_class = next == '-';
                }
                literal => regex += &escape(&literal.to_string()),
            }
        }
        Regex::new(&(regex + "$")).ok().map(Self)
    }

    pub(super) fn is_literal(pattern: &str) -> bool {
        !pattern.contains(['*', '?', '[', '\\'])
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        self.0.is_match(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_go() {
        for (pattern, name, matches) in [
            ("*", ".hidden", true),
            ("**.yaml", "a.yaml", true),
            ("*.yaml", "a-yaml", false),
            ("dns?", "dnsé", true),
            ("dns?", "dns", false),
            ("[a-c]x", "bx", true),
            ("[^a-c]x", "bx", false),
            ("[!a]", "!", true),
            (r"\*", "a", false),
            ("a+(b)", "a+(b)", true),
        ] {
            assert_eq!(Glob::parse(pattern).unwrap().matches(name), matches, "{pattern} on {name}");
        }
        assert!(["[a", "a\\", "[]"].iter().all(|pattern| Glob::parse(pattern).is_none()));
    }
}
