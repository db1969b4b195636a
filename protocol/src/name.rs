//! Names, each with a type of its own, checked once where they enter.
//!
//! Equal names share their text, since a hub holds each of them once for every deployment.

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
struct Text(ArcIntern<String>);

impl Ord for Text {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.as_str().cmp(&other.0) }
    }
}

impl PartialOrd for Text {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_str().hash(state);
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_str().fmt(f)
    }
}

impl Serialize for Text {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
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
                &self.0.0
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

        impl std::borrow::Borrow<str> for $type {
            fn borrow(&self) -> &str {
                &self.0.0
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
    fn a_name_from_the_wire_passes_the_same_check() {
        assert!(crate::decode::<BundleName>(&crate::encode("a.*")).is_err());
    }
}
