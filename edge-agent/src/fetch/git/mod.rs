//! Exports one commit of a Git repository, with the real `git`.
//!
//! Nothing that a bundle wrote becomes an argument. The address and the credentials go through the
//! environment, and a ref is used only once the server has listed it.

mod process;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use self::process::Git;
use super::registries::Access;
use super::{FetchError, blocking};

/// A failure of Git's own.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("cannot run git ({0}); charts from Git need it on the PATH")]
    Spawn(std::io::ErrorKind),
    #[error("cannot write to the temporary folder: {0}")]
    Scratch(std::io::ErrorKind),
    #[error("git: {0}")]
    Failed(String),
    #[error("the repository has no branch, tag or commit {0:?}")]
    NoSuchRef(String),
    #[error("`sshkey` is not base64")]
    InvalidKey,
}

/// The files at `reference`, or else at the default branch, as a tar archive.
pub(super) async fn export(
    url: &str,
    reference: Option<&str>,
    ssh_key: Option<&str>,
    mut access: Access,
) -> Result<Vec<u8>, FetchError> {
    if !is_remote(url) {
        return Err(FetchError::Address(
            "write an http(s)://, ssh:// or git:// URL, or USER@HOST:PATH".into(),
        ));
    }
    if let Some(key) = ssh_key {
        // In a query, a `+` that was not escaped arrives as a space.
        let key = BASE64_STANDARD.decode(key.replace(' ', "+")).map_err(|_| GitError::InvalidKey)?;
        access.ssh_key = Some(String::from_utf8_lossy(&key).into_owned());
    }
    let url = url.to_owned();
    let git = blocking(move || Git::prepare(&url, &access)).await?;
    let tar = async {
        git.run(&["init", "--bare", "--quiet", "--template="]).await?;
        let commit = fetch(&git, reference.filter(|reference| !reference.is_empty())).await?;
        git.run(&["archive", "--format=tar", &commit]).await
    }
    .await;
    blocking(move || drop(git)).await;
    tar
}

/// Fetches what `reference` names as a branch, a tag or a commit, and returns a local name for it.
async fn fetch(git: &Git, reference: Option<&str>) -> Result<String, FetchError> {
    let Some(reference) = reference.filter(|&reference| reference != "HEAD") else {
        return fetch_one(git, "HEAD").await;
    };
    // Hosts keep a ref for each pull request, so the whole list is asked for only when it is needed.
    let filter: &[_] = if reference.starts_with("refs/") { &[] } else { &["--heads", "--tags"] };
    let listing = git.run(&[&["ls-remote"], filter, &["origin"]].concat()).await?;
    if let Some(name) = find_ref(&String::from_utf8_lossy(&listing), reference) {
        return fetch_one(git, name).await;
    }

    let unknown = || FetchError::from(GitError::NoSuchRef(reference.to_owned()));
    if reference.len() < 4 || !reference.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(unknown());
    }
    match fetch_one(git, reference).await {
        // The commit is abbreviated, or the server hands out only what a ref names.
        Err(FetchError::Git(GitError::Failed(_))) => {}
        result => return result,
    }
    git.run(&["fetch", "--progress", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*"]).await?;
    let commit = format!("{reference}^{{commit}}");
    match git.run(&["cat-file", "-e", &commit]).await {
        Err(FetchError::Git(GitError::Failed(_))) => Err(unknown()),
        result => result.map(|_| commit),
    }
}

async fn fetch_one(git: &Git, name: &str) -> Result<String, FetchError> {
    git.run(&["fetch", "--progress", "--depth=1", "--no-tags", "origin", name]).await?;
    Ok("FETCH_HEAD".into())
}

/// The full name of a branch, or else of a tag, in the output of `git ls-remote`.
fn find_ref<'a>(listing: &'a str, reference: &str) -> Option<&'a str> {
    let names = || listing.lines().filter_map(|line| line.split_once('\t')).map(|(_, name)| name);
    ["refs/heads/", "refs/tags/", ""].iter().find_map(|prefix| {
        names().find(|name| name.starts_with("refs/") && name.strip_prefix(prefix) == Some(reference))
    })
}

/// Whether the address is on a network. Paths and remote helpers would reach into the agent's own machine.
fn is_remote(url: &str) -> bool {
    if let Some((scheme, _)) = url.split_once("://") {
        return matches!(scheme, "http" | "https" | "ssh" | "git");
    }
    url.split_once(':').is_some_and(|(host, path)| {
        host.contains('@') && !host.starts_with('-') && !host.contains('/') && !path.starts_with(':')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_network_addresses_are_accepted() {
        for url in ["https://g.example/a.git", "ssh://git@g.example:2222/a", "git@g.example:team/a.git"] {
            assert!(is_remote(url), "{url}");
        }
        for url in ["file:///a", "/a", "./me@a:b", "ext::true", "ext::https://g.example", "a@b::c", "-o@a:b"]
        {
            assert!(!is_remote(url), "{url}");
        }
    }

    #[test]
    fn a_branch_comes_before_a_tag_and_only_whole_names_match() {
        let listing = "1\trefs/tags/v1\n2\trefs/heads/v1\n3\trefs/tags/v2\n4\trefs/pull/7/head\n5\t--all\n";
        assert_eq!(find_ref(listing, "v1"), Some("refs/heads/v1"));
        assert_eq!(find_ref(listing, "v2"), Some("refs/tags/v2"));
        assert_eq!(find_ref(listing, "refs/pull/7/head"), Some("refs/pull/7/head"));
        for reference in ["v", "v*", "--all"] {
            assert_eq!(find_ref(listing, reference), None);
        }
    }
}
