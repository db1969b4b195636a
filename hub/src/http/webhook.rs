//! Webhooks of GitHub, GitLab and Gitea. One that is signed brings a poll forward, and does no more:
//! what it says about branches and commits is never believed.

use std::sync::Arc;

use atoll_protocol::Digest;
use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use tokio::sync::Notify;

use crate::git::{GitSpec, SecretData, repository_path};

/// Each sender's key in the Secret, its header, and what that holds.
const SENDERS: [(&str, &str, Proof); 4] = [
    ("github", "x-hub-signature-256", Proof::Signature),
    ("gitlab", "x-gitlab-token", Proof::Token),
    ("gitea", "x-gitea-signature", Proof::Signature),
    ("gogs", "x-gogs-signature", Proof::Signature),
];

/// One GitRepo that webhooks may wake.
#[derive(Clone)]
pub(crate) struct Hook {
    repository: String,
    secret: Arc<SecretData>,
    wake: Arc<Notify>,
}

#[derive(Clone, Copy)]
enum Proof {
    /// The body's HMAC-SHA256, in hex.
    Signature,
    /// The secret itself.
    Token,
}

#[derive(Debug, PartialEq)]
pub(super) enum Outcome {
    Woken,
    NotFollowed,
    Unproven,
    Malformed,
}

/// All that is read of a body. GitLab's `project` is the others' `repository`.
#[derive(Deserialize)]
struct Payload {
    project: Option<Addresses>,
    repository: Option<Addresses>,
}

#[derive(Deserialize)]
struct Addresses {
    #[serde(alias = "git_http_url")]
    clone_url: Option<String>,
    /// On Gitea below a sub-path, this one lacks it.
    ssh_url: Option<String>,
    #[serde(alias = "web_url")]
    html_url: Option<String>,
}

impl Hook {
    /// `secret` is the one that [`GitSpec::webhook_secret`] names. Without it no webhook is accepted.
    pub(crate) fn new(spec: &GitSpec, secret: Option<&SecretData>, wake: Arc<Notify>) -> Self {
        Self {
            repository: repository_path(spec.url()),
            secret: secret.cloned().unwrap_or_default().into(),
            wake,
        }
    }

    fn accepts(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        SENDERS.iter().any(|&(key, header, proof)| {
            let secret = self.secret.get(key).map(|it| it.trim_ascii_end()).filter(|it| !it.is_empty());
            secret
                .zip(headers.get(header))
                .is_some_and(|(secret, given)| proof.holds(secret, given.as_bytes(), body))
        })
    }
}

impl Proof {
    /// How long this takes says nothing about the secret.
    fn holds(self, secret: &[u8], given: &[u8], body: &[u8]) -> bool {
        match self {
            Self::Token => Digest::of(secret) == Digest::of(given),
            Self::Signature => {
                hex::decode(given.strip_prefix(b"sha256=").unwrap_or(given)).is_ok_and(|given| {
                    let mac = Hmac::<Sha256>::new_from_slice(secret).expect("HMAC takes a key of any length");
                    mac.chain_update(body).verify_slice(&given).is_ok()
                })
            }
        }
    }
}

/// Wakes each GitRepo that follows the repository and whose secret fits.
pub(super) fn deliver(hooks: &[Hook], headers: &HeaderMap, body: &[u8]) -> Outcome {
    let Some(repositories) = repositories(body) else { return Outcome::Malformed };
    let mut outcome = Outcome::NotFollowed;
    for hook in hooks.iter().filter(|hook| repositories.contains(&hook.repository)) {
        if hook.accepts(headers, body) {
            hook.wake.notify_one();
            outcome = Outcome::Woken;
        } else if outcome == Outcome::NotFollowed {
            outcome = Outcome::Unproven;
        }
    }
    outcome
}

/// The paths by which a body names its repository. GitHub may wrap the JSON in a form.
fn repositories(body: &[u8]) -> Option<Vec<String>> {
    let Payload { project, repository } = if body.starts_with(b"payload=") {
        serde_json::from_str(&url::form_urlencoded::parse(body).next()?.1).ok()?
    } else {
        serde_json::from_slice(body).ok()?
    };
    let addresses =
        project.into_iter().chain(repository).flat_map(|it| [it.clone_url, it.ssh_url, it.html_url]);
    Some(addresses.flatten().map(|address| repository_path(&address)).collect())
}

impl Outcome {
    pub(super) fn answer(self) -> (StatusCode, &'static str) {
        match self {
            Self::Woken => (StatusCode::ACCEPTED, "the hub is fetching\n"),
            Self::NotFollowed => (StatusCode::OK, "no GitRepo follows this repository\n"),
            Self::Unproven => {
                (StatusCode::UNAUTHORIZED, "the signature fits no webhookSecret of this repository\n")
            }
            Self::Malformed => {
                (StatusCode::BAD_REQUEST, "the body is not a webhook of GitHub, GitLab or Gitea\n")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    const PUSH: &str = r#"{"repository": {"clone_url": "https://git.example/team/shop.git"}}"#;
    /// From `openssl dgst -sha256 -hmac s3cret`.
    const SIGNATURE: &str = "f5aa8c074b299680aad9f2afa10e81267d77c151df7304805d6547364b9e62c5";

    /// The outcome, and whether the GitRepo was woken.
    fn send(secret: (&str, &str), header: (&'static str, &str), body: &str) -> (Outcome, bool) {
        let spec = serde_json::from_value(json!({"repo": "git@git.example:team/shop"})).unwrap();
        let hook = Hook::new(&spec, Some(&[(secret.0.into(), secret.1.into())].into()), Arc::default());
        let mut headers = HeaderMap::new();
        headers.insert(header.0, header.1.parse().unwrap());
        let outcome = deliver(std::slice::from_ref(&hook), &headers, body.as_bytes());
        (outcome, hook.wake.notified().now_or_never().is_some())
    }

    #[test]
    fn each_sender_proves_itself_in_its_own_way() {
        let woken = (Outcome::Woken, true);
        assert_eq!(
            send(("github", "s3cret\n"), ("x-hub-signature-256", &format!("sha256={SIGNATURE}")), PUSH),
            woken
        );
        assert_eq!(send(("gitea", "s3cret"), ("x-gitea-signature", SIGNATURE), PUSH), woken);
        let gitlab = r#"{"project": {"web_url": "https://git.example/team/shop", "ssh_url": "a:b", "git_ssh_url": "a:b"}}"#;
        assert_eq!(send(("gitlab", "s3cret"), ("x-gitlab-token", "s3cret"), gitlab), woken);
        let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", PUSH).finish();
        assert_eq!(send(("gitlab", "s3cret"), ("x-gitlab-token", "s3cret"), &form), woken);
    }

    #[test]
    fn nothing_unproven_wakes_a_gitrepo() {
        let refused = (Outcome::Unproven, false);
        assert_eq!(send(("gitea", "s3cret"), ("x-gitea-signature", SIGNATURE), &format!("{PUSH} ")), refused);
        assert_eq!(send(("gitea", "other"), ("x-gitea-signature", SIGNATURE), PUSH), refused);
        assert_eq!(send(("github", "s3cret"), ("x-gitlab-token", "s3cret"), PUSH), refused);
        assert_eq!(send(("gitlab", ""), ("x-gitlab-token", ""), PUSH), refused);
        let token = |body: &str| send(("gitlab", "s3cret"), ("x-gitlab-token", "s3cret"), body);
        assert_eq!(token(&PUSH.replace("shop", "shop2")), (Outcome::NotFollowed, false));
        assert_eq!(token("<html>"), (Outcome::Malformed, false));
    }
}
