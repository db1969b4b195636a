//! A repository together with the credentials that open it.

use std::collections::BTreeMap;

use super::{GitError, GitSpec};

/// A Secret's values, decoded.
pub(crate) type SecretData = BTreeMap<String, Vec<u8>>;

/// All that a fetch depends on. It holds secrets, so it cannot be printed.
#[derive(Clone, PartialEq)]
pub(crate) struct Remote {
    pub(super) spec: GitSpec,
    /// As a credential helper prints it.
    pub(super) login: Option<String>,
    pub(super) ssh_key: Option<String>,
    pub(super) known_hosts: Option<String>,
}

impl Remote {
    /// `secret` is the one that [`GitSpec::client_secret`] names, if it exists.
    pub(crate) fn new(spec: &GitSpec, secret: Option<&SecretData>) -> Result<Self, GitError> {
        let unusable = |fault| GitError::Secret { name: spec.client_secret().to_owned(), fault };
        if spec.named_secret.is_some() && secret.is_none() {
            return Err(unusable("does not exist in this workspace; apply it with `atoll apply -f`"));
        }
        // Editors and `echo` add line ends of their own, which are never part of a credential.
        let text = |key: &str| {
            let text = String::from_utf8_lossy(secret?.get(key)?).replace("\r\n", "\n");
            Some(text.trim_start_matches('\u{feff}').trim_end_matches('\n').to_owned())
                .filter(|it| !it.is_empty())
        };
        let login = match (text("username"), text("password")) {
            (None, None) => spec.repo.with_login.as_ref().map(|url| format!("url={url}\n")),
            (username, password) => {
                let (username, password) = (username.unwrap_or("git".into()), password.unwrap_or_default());
                if username.contains(char::is_control) || password.contains(char::is_control) {
                    return Err(unusable("has a line break in its username or password"));
                }
                Some(format!("username={username}\npassword={password}\n"))
            }
        };
        let [ssh_key, known_hosts] =
            ["ssh-privatekey", "known_hosts"].map(|key| text(key).map(|it| it + "\n"));
        if spec.repo.is_ssh() && ssh_key.is_none() {
            return Err(GitError::NoSshKey(spec.repo.to_string()));
        }
        if spec.repo.is_http() && spec.named_secret.is_some() && login.is_none() {
            return Err(unusable(
                "has no username and password, which HTTP needs (GitHub Apps are not supported)",
            ));
        }
        Ok(Self { spec: spec.clone(), login, ssh_key, known_hosts })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn remote(repo: &str, secret: Option<&[(&str, &str)]>) -> Result<Remote, String> {
        let spec = serde_json::from_value(json!({"repo": repo, "clientSecretName": "login"})).unwrap();
        let secret =
            secret.map(|pairs| pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect());
        Remote::new(&spec, secret.as_ref()).map_err(|error| error.to_string())
    }

    #[test]
    fn line_ends_as_editors_save_them_make_no_difference() {
        let saved = [("username", "me\r\n"), ("password", "p w\n"), ("ssh-privatekey", "\u{feff}a\r\nb")];
        let remote = remote("https://git.example/a", Some(&saved)).unwrap();
        assert_eq!(remote.login.unwrap(), "username=me\npassword=p w\n");
        assert_eq!(remote.ssh_key.unwrap(), "a\nb\n");
    }

    #[test]
    fn a_secret_that_cannot_work_is_named_before_any_fetch() {
        let refusal = |repo, secret| remote(repo, secret).err().unwrap();
        assert!(refusal("https://git.example/a", None).starts_with("the Secret login does not exist"));
        assert!(refusal("https://git.example/a", Some(&[("github_app_id", "1")])).contains("no username"));
        assert!(refusal("https://git.example/a", Some(&[("password", "a\nhost=b")])).contains("line break"));
        assert!(refusal("git@git.example:a", Some(&[("password", "a")])).contains("ssh-privatekey"));
    }
}
