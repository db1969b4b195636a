//! Kubernetes label selectors, as objects and in the text form of `kubectl -l`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::Labels;
use crate::codec::is_default;
use crate::name::is_word;

/// Matches the labels for which every one of its terms holds. The empty selector matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    /// Labels that must have exactly these values.
    #[serde(skip_serializing_if = "is_default")]
    pub match_labels: Labels,
    /// Further terms.
    #[serde(skip_serializing_if = "is_default")]
    pub match_expressions: Vec<Requirement>,
}

/// One term of a [`Selector`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// How the label relates to `values`.
    pub operator: Operator,
    /// Empty exactly for `Exists` and `DoesNotExist`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<String>,
}

/// The test that a [`Requirement`] makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
}

/// A selector or label that Kubernetes would refuse.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidSelector {
    /// A malformed key.
    #[error("{0:?} is not a label key; write a name such as env or example.com/tier")]
    Key(String),
    /// A malformed value.
    #[error(
        "{0:?} is not a label value; use up to 63 letters, digits, '-', '_' and '.', \
         with a letter or digit at each end"
    )]
    Value(String),
    /// `In` or `NotIn` without values.
    #[error("the test of {0:?} has no values; In and NotIn need at least one")]
    NeedsValues(String),
    /// `Exists` or `DoesNotExist` with values.
    #[error("the test of {0:?} has values; Exists and DoesNotExist take none")]
    TakesNoValues(String),
    /// Text in none of the forms.
    #[error("cannot read {0:?} as a selector; write k=v, k!=v, k, !k, k in (a,b) or k notin (a,b)")]
    Syntax(String),
}

impl Selector {
    /// Whether every term holds for these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.holds(labels))
    }

    /// Checks what deserializing does not: the form of keys and values, and that operators fit them.
    pub fn validate(&self) -> Result<(), InvalidSelector> {
        self.match_labels.iter().try_for_each(|(key, value)| Self::validate_label(key, value))?;
        self.match_expressions.iter().try_for_each(Requirement::validate)
    }

    /// Checks that a selector could name this label.
    pub fn validate_label(key: &str, value: &str) -> Result<(), InvalidSelector> {
        let fits = |word: &str, length: usize| word.len() <= length && is_word(word);
        let key_fits = match key.split_once('/') {
            Some((prefix, name)) => fits(prefix, 253) && fits(name, 63),
            None => fits(key, 63),
        };
        if !key_fits {
            Err(InvalidSelector::Key(key.to_owned()))
        } else if !value.is_empty() && !fits(value, 63) {
            Err(InvalidSelector::Value(value.to_owned()))
        } else {
            Ok(())
        }
    }
}

impl Requirement {
    fn holds(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.key);
        let listed = value.is_some_and(|value| self.values.contains(value));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
        }
    }

    fn validate(&self) -> Result<(), InvalidSelector> {
        Selector::validate_label(&self.key, "")?;
        match (self.operator, self.values.is_empty()) {
            (Operator::In | Operator::NotIn, true) => Err(InvalidSelector::NeedsValues(self.key.clone())),
            (Operator::Exists | Operator::DoesNotExist, false) => {
                Err(InvalidSelector::TakesNoValues(self.key.clone()))
            }
            _ => self.values.iter().try_for_each(|value| Selector::validate_label(&self.key, value)),
        }
    }

    fn parse(term: &str) -> Result<Self, InvalidSelector> {
        let syntax = || InvalidSelector::Syntax(term.to_owned());
        let (key, operator, values) = if let Some((head, list)) = term.split_once('(') {
            let values = list.strip_suffix(')').ok_or_else(syntax)?.split(',').collect();
            match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => (key, Operator::In, values),
                [key, "notin"] => (key, Operator::NotIn, values),
                _ => return Err(syntax()),
            }
        } else if let Some((key, value)) = term.split_once("!=") {
            (key, Operator::NotIn, vec![value])
        } else if let Some((key, value)) = term.split_once("==").or_else(|| term.split_once('=')) {
            (key, Operator::In, vec![value])
        } else if let Some(key) = term.strip_prefix('!') {
            (key, Operator::DoesNotExist, vec![])
        } else {
            (term, Operator::Exists, vec![])
        };
        let values = values.iter().map(|value| value.trim().to_owned()).collect();
        let requirement = Self { key: key.trim().to_owned(), operator, values };
        requirement.validate().map(|()| requirement)
    }
}

impl FromStr for Selector {
    type Err = InvalidSelector;

    fn from_str(text: &str) -> Result<Self, InvalidSelector> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let terms = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let match_expressions =
            terms.map(|term| Requirement::parse(term.trim())).collect::<Result<_, _>>()?;
        Ok(Self { match_labels: Labels::new(), match_expressions })
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let expressions = self.match_expressions.iter().map(Requirement::to_string);
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match (self.operator, &self.values[..]) {
            (Operator::In, [value]) => write!(f, "{key}={value}"),
            (Operator::NotIn, [value]) => write!(f, "{key}!={value}"),
            (Operator::In, values) => write!(f, "{key} in ({})", values.join(",")),
            (Operator::NotIn, values) => write!(f, "{key} notin ({})", values.join(",")),
            (Operator::Exists, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_matches_as_in_kubernetes_and_prints_as_written() {
        let labels = Labels::from([("env".into(), "prod".into()), ("a.io/gpu".into(), String::new())]);
        for (text, matches) in [
            ("", true),
            ("env=prod", true),
            ("env=dev", false),
            ("env!=prod", false),
            ("site!=oslo", true),
            ("a.io/gpu", true),
            ("a.io/gpu=", true),
            ("!a.io/gpu", false),
            ("env in (dev,prod),!site", true),
            ("env notin (dev,prod)", false),
            ("site in (oslo,rome)", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!(selector.matches(&labels), matches, "{text}");
            assert_eq!(selector.to_string(), text);
        }
    }

    #[test]
    fn a_mistyped_selector_is_refused_and_never_matches_everything() {
        for text in ["env=prod,", "env in prod", "env in (a", "env=a b", "=prod", "env within (a)", ","] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
