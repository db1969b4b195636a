//! Names, each with a type of its own, checked once where they enter.
//!
//! Equal names share their text, since a hub holds each of them once for every deployment.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use internment::ArcIntern;
use serde::{Deserialize, Serialize, Serializer};

const MAX_LENGTH: usize = 253;

/// Text that cannot be a name.
#[derive(Debug, thiserror::Error)]
#[error(
    "{text:?} cannot name a {noun}; use up to {MAX_LENGTH} letters, digits, '-', '_' and '.', \
     with a letter or digit at each end"
)]
pub struct InvalidName {
    noun: &'static str,
    text: String,
}

/// Kubernetes' rule for label values, which is wider than its rule for names.
pub(crate) fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || matches!(c, '-' | '_' | '.'))
}

/// Compares, hashes and prints as its text does.
#[derive(Clone, PartialEq, Eq)]
struct Text(ArcIntern<Spelling>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Spelling {
    /// The first bytes, as a number that sorts as they do. A hub compares names more than it does anything else.
    head: u128,
    whole: Box<str>,
}

impl From<&str> for Spelling {
    fn from(text: &str) -> Self {
        let head = std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0));
        Self { head: u128::from_be_bytes(head), whole: text.into() }
    }
}

impl Borrow<str> for Spelling {
    fn borrow(&self) -> &str {
        &self.whole
    }
}

impl Hash for Spelling {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.whole.hash(state);
    }
}

impl Ord for Text {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { Spelling::cmp(&self.0, &other.0) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.whole.hash(state);
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.whole.fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.whole)
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $noun:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $type(Text);

        impl $type {
            /// The name as text.
            pub fn as_str(&self) -> &str {
                &self.0.0.whole
            }
        }

        impl FromStr for $type {
            type Err = InvalidName;

            fn from_str(text: &str) -> Result<Self, InvalidName> {
                if text.len() <= MAX_LENGTH && is_word(text) {
                    Ok(Self(Text(ArcIntern::from_ref(text))))
                } else {
                    Err(InvalidName { noun: $noun, text: text.to_owned() })
                }
            }
        }

        impl TryFrom<String> for $type {
            type Error = InvalidName;

            fn try_from(text: String) -> Result<Self, InvalidName> {
                text.parse()
            }
        }

        impl Borrow<str> for $type {
            fn borrow(&self) -> &str {
                self.as_str()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

name!(
    /// Unique on a hub.
    ClusterName, "cluster"
);
name!(
    /// Unique in a workspace, and on a cluster.
    BundleName, "bundle"
);
name!(
    /// Names a directory, GitRepo or HelmOp. Unique in a workspace.
    SourceName, "source"
);
name!(
    /// Scopes sources, bundles and groups to its clusters, as a namespace does in Fleet.
    Workspace, "workspace"
);

impl Default for Workspace {
    fn default() -> Self {
        Self(Text(ArcIntern::from_ref("fleet-default")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_and_capitals_are_legal_and_wildcards_are_not() {
        for legal in ["a", "Oslo.prod-1", "eu_west"] {
            assert_eq!(legal.parse::<ClusterName>().unwrap().as_str(), legal);
        }
        for illegal in ["", "*", "a.>", "a b", "-a", "..", "a/b", "é", &"a".repeat(254)] {
            assert!(illegal.parse::<ClusterName>().is_err(), "{illegal:?}");
        }
    }

    #[test]
    fn names_sort_as_their_text_does() {
        let texts =
            ["a", "B", "a-b", "a0", "b", "sixteen-letters0", "sixteen-letters0a", "sixteen-letters0B"];
        let name = |text: &str| text.parse::<ClusterName>().unwrap();
        for (one, other) in texts.iter().flat_map(|one| texts.iter().map(move |other| (one, other))) {
            assert_eq!(name(one).cmp(&name(other)), one.cmp(other), "{one} and {other}");
        }
    }

    #[test]
    fn a_name_from_the_wire_passes_the_same_check() {
        assert!(crate::decode::<BundleName>(&crate::encode("a.*")).is_err());
    }
}
