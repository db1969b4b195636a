//! The `WWW-Authenticate` header, by which a registry says how to log in.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, PartialEq)]
pub(super) enum Challenge {
    Basic,
    Bearer { realm: String, service: Option<String> },
}

impl Challenge {
    pub(super) fn parse(header: &str) -> Option<Self> {
        static PARAMETER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(\w+)\s*=\s*("[^"]*"|[^\s,]*)"#).expect("the pattern is valid"));

        let (scheme, parameters) = header.split_once(' ').unwrap_or((header, ""));
        let parameter = |name: &str| {
            let found = PARAMETER.captures_iter(parameters).find(|found| found[1].eq_ignore_ascii_case(name));
            found.map(|found| found[2].trim_matches('"').to_owned())
        };
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer { realm: parameter("realm")?, service: parameter("service") }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_may_be_quoted_or_bare_and_in_any_order() {
        let header =
            r#"bearer scope="repository:a:pull,service=x", Service=r.example,realm="https://t.example/?a=b""#;
        let (realm, service) = ("https://t.example/?a=b".into(), Some("r.example".into()));
        assert_eq!(Challenge::parse(header), Some(Challenge::Bearer { realm, service }));
        assert_eq!(Challenge::parse("Basic realm=\"Registry\""), Some(Challenge::Basic));
        assert_eq!(Challenge::parse("Bearer"), None);
        assert_eq!(Challenge::parse("Negotiate"), None);
    }
}
