//! Every subject that hub and agents use. Users' text reaches a subject only as a [`Token`].

use std::fmt::{self, Write};

use crate::{BundleName, ClusterName, Digest, Labels, PublicKey, Workspace};

/// The last-value stream of assignments. An agent reads its own by direct get.
pub const ASSIGNMENT_STREAM: &str = "ATOLL_ASSIGN";

/// Exactly one level of a subject: it can neither add a level nor match others.
///
/// Letters, digits, `-` and `_` stand for themselves, and any other byte is `=` and two hex digits.
/// `_` alone means "none", so the text `_` is `=5F`, and the empty text is `=`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token(String);

impl Token {
    /// Escapes any text.
    pub fn new(text: &str) -> Self {
        let mut token = String::from(if text.is_empty() { "=" } else { "" });
        for byte in text.bytes() {
            if byte.is_ascii_alphanumeric() || byte == b'-' || (byte == b'_' && text != "_") {
                token.push(byte.into());
            } else {
                let _infallible = write!(token, "={byte:02X}");
            }
        }
        Self(token)
    }

    /// Escapes text that may be missing.
    pub fn optional(text: Option<&str>) -> Self {
        text.map_or_else(|| Self("_".to_owned()), Self::new)
    }

    /// The text that [`Token::new`] turns into `token`, if there is one.
    pub fn unescape(token: &str) -> Option<String> {
        let mut pieces = token.split('=');
        let mut bytes = pieces.next()?.as_bytes().to_vec();
        for piece in pieces.filter(|piece| !piece.is_empty()) {
            let (digits, rest) = piece.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(digits, 16).ok()?);
            bytes.extend(rest.bytes());
        }
        String::from_utf8(bytes).ok().filter(|text| Self::new(text).0 == token)
    }
}

impl From<&ClusterName> for Token {
    fn from(cluster: &ClusterName) -> Self {
        Self::new(cluster.as_str())
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The keys of the three cluster labels whose values end assignment and event subjects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SubjectLabels(pub [String; 3]);

impl Default for SubjectLabels {
    fn default() -> Self {
        Self(["env", "region", "site"].map(String::from))
    }
}

impl SubjectLabels {
    fn path(&self, labels: Option<&Labels>) -> String {
        let [a, b, c] = self
            .0
            .each_ref()
            .map(|key| Token::optional(labels.and_then(|labels| labels.get(key)).map(String::as_str)));
        format!("{a}.{b}.{c}")
    }

    /// Where the hub publishes a cluster's assignment.
    pub fn assign(&self, cluster: &ClusterName, labels: &Labels) -> String {
        format!("atoll.assign.{}.{}", Token::from(cluster), self.path(Some(labels)))
    }

    /// Where the hub publishes an event. `kind` is `<noun>.<verb>`.
    pub fn event(
        &self,
        kind: &'static str,
        workspace: &Workspace,
        bundle: Option<&BundleName>,
        cluster: Option<(&ClusterName, &Labels)>,
    ) -> String {
        let workspace = Token::new(workspace.as_str());
        let bundle = Token::optional(bundle.map(BundleName::as_str));
        let path = self.path(cluster.map(|(_, labels)| labels));
        let cluster = Token::optional(cluster.map(|(name, _)| name.as_str()));
        format!("atoll.event.{kind}.{workspace}.{bundle}.{cluster}.{path}")
    }
}

/// Matches a cluster's assignment, whatever its labels.
pub fn any_assignment(cluster: &ClusterName) -> String {
    format!("atoll.assign.{}.>", Token::from(cluster))
}

/// An empty request here is answered with the cluster's last assignment.
pub fn last_assignment(cluster: &ClusterName) -> String {
    format!("$JS.API.DIRECT.GET.{ASSIGNMENT_STREAM}.{}", any_assignment(cluster))
}

/// What an agent subscribes to for new assignments.
pub fn live(cluster: &ClusterName) -> String {
    format!("atoll.live.{}.>", Token::from(cluster))
}

/// An empty request here is answered with a blob's chunk, counted from 0.
pub fn blob(digest: &Digest, chunk: u64) -> String {
    format!("atoll.blob.{}-{chunk}", digest.hex())
}

/// Where an agent sends its signed report, as a request that the stream acknowledges.
pub fn status(cluster: &ClusterName) -> String {
    format!("atoll.status.{}", Token::from(cluster))
}

/// Where an agent sends its heartbeat.
pub fn beat(cluster: &ClusterName) -> String {
    format!("atoll.beat.{}", Token::from(cluster))
}

/// The prefix of the only inboxes on which an agent may listen.
pub fn inbox_prefix(cluster: &ClusterName) -> String {
    format!("_ATOLL.{}", Token::from(cluster))
}

/// Where the holder of a token asks to be enrolled. Only that token may send there.
pub fn enrol(token: &PublicKey) -> String {
    format!("atoll.enrol.{token}")
}

/// The prefix of the only inboxes on which a token may listen.
pub fn enrol_inbox_prefix(token: &PublicKey) -> String {
    format!("_ATOLL_ENROL.{token}")
}

/// The cluster that an assign, live, status or beat subject belongs to.
pub fn cluster_of(subject: &str) -> Option<ClusterName> {
    Token::unescape(subject.split('.').nth(2)?)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn labels_key_the_subject_and_missing_ones_leave_their_place() {
        let cluster = "Oslo.1".parse().unwrap();
        let labels = Labels::from([("env".into(), "prod".into()), ("site".into(), "v1.2_a".into())]);
        let subject = SubjectLabels::default().assign(&cluster, &labels);
        assert_eq!(subject, "atoll.assign.Oslo=2E1.prod._.v1=2E2_a");
        assert_eq!(cluster_of(&subject), Some(cluster));

        let event = SubjectLabels::default().event("source.failed", &Workspace::default(), None, None);
        assert_eq!(event, "atoll.event.source.failed.fleet-default._._._._._");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_one_token_and_comes_back(text in "[_=.*> aZ5Fé\n]{0,6}") {
            let token = Token::new(&text).to_string();
            prop_assert!(!token.is_empty() && token != "_");
            prop_assert!(!token.contains(['.', '*', '>', ' ', '\n']));
            prop_assert_eq!(Token::unescape(&token), Some(text));
        }
    }
}
