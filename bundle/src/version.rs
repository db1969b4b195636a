//! Versions and version constraints, by the rules of Helm and Sprig.
//!
//! These are not Cargo's rules. A bare `1.2.3` is that version alone, a bare `1.2` is `1.2.x`, a space
//! means *and*, `||` means *or*, and a pre-release anywhere in an alternative lets all pre-releases in.

use std::str::FromStr;

pub use semver::Version;
use semver::{BuildMetadata, Prerelease};

/// Text that is not a version.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version; write one such as 1.2.3 or v1.2.3-rc.1")]
pub struct InvalidVersion(String);

/// Text that is not a [`Constraint`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a version constraint; write one such as 1.2.3, 1.x, ^1.2 or \">=1.2 <2\"")]
pub struct InvalidConstraint(String);

/// Reads a version as Helm does: it may start with `v`, have leading zeros, and stop after one or two
/// numbers. Order the results with [`Version::cmp_precedence`], which ignores build metadata.
pub fn parse(text: &str) -> Result<Version, InvalidVersion> {
    let pattern = Pattern::parse(text).filter(|pattern| !pattern.has_wildcard);
    pattern.map(|pattern| pattern.lowest).ok_or_else(|| InvalidVersion(text.to_owned()))
}

/// Whether the text is one version with all three numbers, and so not a range.
pub fn is_exact(text: &str) -> bool {
    Pattern::parse(text).is_some_and(|pattern| pattern.fixed == Fixed::Patch)
}

/// A set of versions, such as `>=1.2 <2 || 3.x`.
#[derive(Clone, Debug)]
pub struct Constraint {
    alternatives: Vec<Vec<Comparison>>,
}

impl Constraint {
    /// Whether the version is in the set.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|all| {
            let admits_prereleases = all.iter().any(|comparison| !comparison.pattern.lowest.pre.is_empty());
            (version.pre.is_empty() || admits_prereleases) && all.iter().all(|one| one.matches(version))
        })
    }
}

impl FromStr for Constraint {
    type Err = InvalidConstraint;

    fn from_str(text: &str) -> Result<Self, InvalidConstraint> {
        let alternatives: Option<_> = text.split("||").map(alternative).collect();
        alternatives
            .map(|alternatives| Self { alternatives })
            .ok_or_else(|| InvalidConstraint(text.to_owned()))
    }
}

/// Reads comparisons that commas or spaces separate.
fn alternative(text: &str) -> Option<Vec<Comparison>> {
    let mut all = Vec::new();
    for clause in text.split(',') {
        let mut words = clause.split_ascii_whitespace().peekable();
        words.peek()?;
        while let Some(word) = words.next() {
            let (operator, rest) = Operator::split(word);
            let pattern = Pattern::parse(if rest.is_empty() { words.next()? } else { rest })?;
            if rest == word && words.next_if_eq(&"-").is_some() {
                all.push(Comparison { operator: Operator::AtLeast, pattern });
                all.push(Comparison { operator: Operator::AtMost, pattern: Pattern::parse(words.next()?)? });
            } else {
                all.push(Comparison { operator, pattern });
            }
        }
    }
    Some(all)
}

#[derive(Clone, Copy, Debug)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    Below,
    AtLeast,
    AtMost,
    Tilde,
    Caret,
}

impl Operator {
    /// The operator that a word starts with, and the rest of the word.
    fn split(word: &str) -> (Self, &str) {
        let longest_first = [
            ("!=", Self::NotEqual),
            (">=", Self::AtLeast),
            ("=>", Self::AtLeast),
            ("<=", Self::AtMost),
            ("=<", Self::AtMost),
            ("~>", Self::Tilde),
            ("=", Self::Equal),
            (">", Self::Above),
            ("<", Self::Below),
            ("~", Self::Tilde),
            ("^", Self::Caret),
        ];
        let found =
            longest_first.iter().find_map(|&(sign, operator)| Some((operator, word.strip_prefix(sign)?)));
        found.unwrap_or((Self::Equal, word))
    }
}

/// The last number that a pattern gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fixed {
    Nothing,
    Major,
    Minor,
    Patch,
}

/// A version whose last numbers may be left out, or be `x`, `X` or `*`.
#[derive(Clone, Debug)]
struct Pattern {
    /// With 0 for each number that is not fixed.
    lowest: Version,
    fixed: Fixed,
    has_wildcard: bool,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (text, build) = suffix(text, '+')?;
        let (text, pre) = suffix(text, '-')?;

        let mut numbers = Vec::new();
        let mut has_wildcard = false;
        for (position, part) in text.split('.').enumerate() {
            match part {
                _ if position > 2 => return None,
                "x" | "X" | "*" => has_wildcard = true,
                _ => numbers.extend(Some(part.parse::<u64>().ok()?).filter(|_| !has_wildcard)),
            }
        }
        let fixed = [Fixed::Nothing, Fixed::Major, Fixed::Minor, Fixed::Patch][numbers.len()];
        numbers.resize(3, 0);
        let lowest = Version {
            pre: Prerelease::new(pre).ok()?,
            build: BuildMetadata::new(build).ok()?,
            ..Version::new(numbers[0], numbers[1], numbers[2])
        };
        Some(Self { lowest, fixed, has_wildcard })
    }
}

/// Splits off what follows `mark`, which may be absent but not empty.
fn suffix(text: &str, mark: char) -> Option<(&str, &str)> {
    match text.split_once(mark) {
        Some((_, "")) => None,
        split => Some(split.unwrap_or((text, ""))),
    }
}

#[derive(Clone, Debug)]
struct Comparison {
    operator: Operator,
    pattern: Pattern,
}

impl Comparison {
    /// Where a lone wildcard meets an operator, the results are odd because Helm's are.
    fn matches(&self, version: &Version) -> bool {
        use Fixed::{Major, Minor, Nothing, Patch};

        let Pattern { lowest, fixed, .. } = &self.pattern;
        let whole = version.cmp_precedence(lowest);
        let major = version.major.cmp(&lowest.major);
        let minor = major.then(version.minor.cmp(&lowest.minor));
        let patch = minor.then(version.patch.cmp(&lowest.patch));
        let is_zero = (lowest.major, lowest.minor, lowest.patch) == (0, 0, 0);

        match (self.operator, fixed) {
            (Operator::Below, _) => whole.is_lt(),
            (Operator::AtLeast, _) => whole.is_ge(),

            (Operator::Above, Major) => major.is_gt(),
            (Operator::Above, Minor) => minor.is_gt(),
            (Operator::Above, Nothing | Patch) => whole.is_gt(),

            (Operator::AtMost, Major) => major.is_le(),
            (Operator::AtMost, Nothing | Minor) => minor.is_le(),
            (Operator::AtMost, Patch) => whole.is_le(),

            (Operator::NotEqual, Major) => major.is_ne(),
            (Operator::NotEqual, Minor) => minor.is_ne() || version.pre != lowest.pre,
            (Operator::NotEqual, Nothing | Patch) => whole.is_ne(),

            (Operator::Equal, Patch) => whole.is_eq(),
            (Operator::Equal | Operator::Tilde, Nothing | Patch) if is_zero => whole.is_ge(),
            (Operator::Equal | Operator::Tilde | Operator::Caret, Major) => whole.is_ge() && major.is_eq(),
            (Operator::Equal | Operator::Tilde, _) => whole.is_ge() && minor.is_eq(),

            (Operator::Caret, _) if lowest.major > 0 => whole.is_ge() && major.is_eq(),
            (Operator::Caret, _) if lowest.minor > 0 || *fixed == Minor => whole.is_ge() && minor.is_eq(),
            (Operator::Caret, _) => whole.is_ge() && patch.is_eq(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::process::Command;

    use serde_json::json;

    use super::*;

    const VERSIONS: &str = "0.0.0 0.0.0-0 0.0.3 0.0.4 0.1.0 0.2.3 0.2.9 0.3.0 1 1.0.0-alpha 1.1.9 v1.2 1.2.0-rc.1 \
        1.2.2 1.2.3-rc.1 1.2.3-rc.2 1.2.3-rc.10 1.2.3 v1.2.3+k3s1 1.2.4-beta 1.2.4 1.3.0-0 1.3.0 1.10.0 \
        2.0.0-rc.1 2.0.0 2.4.5 3.1.0 2024.01.02";

    /// What the real Helm prints for a template, or why it fails.
    fn helm(template: &str, values: serde_json::Value) -> Result<String, String> {
        let chart = tempfile::tempdir().unwrap();
        fs::create_dir(chart.path().join("templates")).unwrap();
        fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: oracle, version: 1.0.0}").unwrap();
        fs::write(chart.path().join("values.yaml"), values.to_string()).unwrap();
        fs::write(chart.path().join("templates/answer.yaml"), format!("answer: ={template}")).unwrap();
        let output =
            Command::new("helm").arg("template").arg(chart.path()).output().expect("helm is on PATH");
        let printed = String::from_utf8(output.stdout).unwrap();
        let answer = printed.split_once("answer: =").map(|(_, answer)| answer.trim().to_owned());
        answer.ok_or_else(|| String::from_utf8(output.stderr).unwrap())
    }

    #[test]
    fn every_operator_and_pattern_matches_what_helm_matches() {
        let operators = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^", ">= "];
        let patterns = "* x 0 0.x 0.0 0.0.0 0.0.3 0.2 0.2.3 1 1.X 1.x.3 1.2 v1.2.* 1.2.3 1.2.3+b 01.02.03 \
            *-0 0.0.0-0 0.0.3-0 1-0 1.x-0 1.2-0 1.2.x-rc.1 1.2.3-rc.2";
        let compound = [
            ">=1.2 <2",
            ">= 1.2, < 2",
            " >1.1 ,<2 , !=1.2.3 ",
            "1.1 - 2",
            "1.2.3-rc.2 - 1.3 !=1.2.4",
            "0.2.x||^2 ||1.2.3",
            "0.1 - 0.2 || 2 - 3",
            ">=1.2.0-0 <2.0.0",
            ">=1.2.0 || 1.0.0-alpha",
        ];
        let simple =
            operators.iter().flat_map(|sign| patterns.split(' ').map(move |text| format!("{sign}{text}")));
        let constraints: Vec<_> = simple.chain(compound.map(String::from)).collect();
        let versions: Vec<_> = VERSIONS.split(' ').collect();

        let template = "{{ range $c := .Values.constraints }}{{ range $.Values.versions }}\
            {{ semverCompare $c . }},{{ end }}{{ end }}";
        let answers = helm(template, json!({"constraints": constraints, "versions": versions})).unwrap();
        let mut answers = answers.split(',');
        for text in &constraints {
            let constraint: Constraint = text.parse().unwrap();
            for version in &versions {
                let ours = constraint.matches(&parse(version).unwrap()).to_string();
                assert_eq!(Some(ours.as_str()), answers.next(), "{version} against {text:?}");
            }
        }
    }

    #[test]
    fn what_helm_refuses_is_refused() {
        for text in
            ["", "latest", ">=", "1.2.3.4", "1,,2", "1 ||", ">1<2", "==1", "1 -", "1.2.3-", "1.0.0-01"]
        {
            assert!(
                helm("{{ semverCompare .Values.text \"1.0.0\" }}", json!({"text": text})).is_err(),
                "{text:?}"
            );
            assert!(text.parse::<Constraint>().is_err(), "{text:?}");
        }
        for text in ["", "1.x", " 1.2.3", "V1.2.3", "1..3", "1.2.3+", "1.2.3_4", "99999999999999999999"] {
            assert!(helm("{{ semver .Values.text }}", json!({"text": text})).is_err(), "{text:?}");
            assert!(parse(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn only_three_numbers_without_an_operator_are_exact() {
        let texts = ["1.2.3", "v1.2.3-rc.1+b", "1.2", "1.2.x", "=1.2.3", "", "latest"];
        assert_eq!(texts.map(is_exact), [true, true, false, false, false, false, false]);
    }
}
