//! Finding the commit that a GitRepo asks for, and fetching its files.

use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::GitError;
use super::command::Session;
use super::error::Fault;
use super::spec::Wanted;

const POLL_TIME: Duration = Duration::from_mins(1);
const STEP_TIME: Duration = Duration::from_mins(10);
const HASH_DIGITS: usize = 40;
const FEWEST_DIGITS: usize = 7;

/// The files of one commit and of its submodules. They are deleted when it is dropped.
#[derive(Debug)]
pub(crate) struct Checkout {
    pub(crate) commit: String,
    tree: TempDir,
}

/// What a poll found.
#[derive(Debug, PartialEq)]
pub(super) struct Head {
    /// Abbreviated, if the GitRepo has it so.
    pub(super) commit: String,
    /// The branch or tag that points at it.
    pub(super) reference: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    OneCommit,
    History,
}

impl Checkout {
    pub(crate) fn path(&self) -> &Path {
        self.tree.path()
    }
}

/// Asks the server, unless the GitRepo gives a whole hash.
pub(super) async fn find(session: &Session<'_>) -> Result<Head, GitError> {
    let is_hash = |text: &str| {
        (FEWEST_DIGITS..=HASH_DIGITS).contains(&text.len()) && text.chars().all(|c| c.is_ascii_hexdigit())
    };
    let pinned = |hash: &str| Head { commit: hash.to_lowercase(), reference: None };
    let (head, what) = match &session.remote.spec.wanted {
        Wanted::Revision(hash) if is_hash(hash) && hash.len() == HASH_DIGITS => return Ok(pinned(hash)),
        Wanted::Revision(name) => {
            let references = [format!("refs/tags/{name}"), format!("refs/heads/{name}")];
            let head = list(session, &["--tags", "--heads"], &references).await?;
            (head.or_else(|| is_hash(name).then(|| pinned(name))), format!("tag or commit {name}"))
        }
        Wanted::Branch(name) => {
            (list(session, &["--heads"], &[format!("refs/heads/{name}")]).await?, format!("branch {name}"))
        }
        Wanted::DefaultBranch => {
            (list(session, &[], &["refs/heads/master".into(), "HEAD".into()]).await?, "default branch".into())
        }
    };
    head.ok_or_else(|| GitError::NoSuchReference { repo: session.remote.spec.repo.to_string(), what })
}

/// The first of the references that exists. `kinds` spares the server listing its pull requests too.
async fn list(
    session: &Session<'_>,
    kinds: &[&str],
    references: &[String],
) -> Result<Option<Head>, GitError> {
    let patterns: Vec<_> = references.iter().flat_map(|name| [name.clone(), peeled(name)]).collect();
    let patterns: Vec<_> = patterns.iter().map(String::as_str).collect();
    let arguments = [&["ls-remote"], kinds, &["--", session.remote.spec.url()], &patterns].concat();
    Ok(first_listed(&session.git(session.home(), &arguments, POLL_TIME).await?, references))
}

fn first_listed(listing: &str, references: &[String]) -> Option<Head> {
    let hash_of = |name: &str| {
        let mut lines = listing.lines().filter_map(|line| line.split_once('\t'));
        lines.find(|(_, listed)| *listed == name).map(|(hash, _)| hash.to_owned())
    };
    references.iter().find_map(|name| {
        Some(Head {
            commit: hash_of(&peeled(name)).or_else(|| hash_of(name))?,
            reference: Some(name.clone()),
        })
    })
}

/// The name under which an annotated tag's commit is listed.
fn peeled(reference: &str) -> String {
    format!("{reference}^{{}}")
}

/// Fetches without history where the server allows that.
pub(super) async fn fetch(session: &Session<'_>, head: &Head) -> Result<Checkout, GitError> {
    if head.commit.len() == HASH_DIGITS {
        match fetch_to(session, head, Depth::OneCommit).await {
            Err(GitError::Fetch { fault, .. }) if fault.may_need_history() => {}
            outcome => return outcome,
        }
    }
    fetch_to(session, head, Depth::History).await
}

async fn fetch_to(session: &Session<'_>, head: &Head, depth: Depth) -> Result<Checkout, GitError> {
    let tree = session.new_tree()?;
    let git = async |arguments: &[&str]| session.git(tree.path(), arguments, STEP_TIME).await;
    let repo = session.remote.spec.url();
    git(&["init", "--quiet", "--template="]).await?;
    // Submodules with relative addresses are found from here.
    git(&["remote", "add", "--", "origin", repo]).await?;

    let shallow: &[&str] = if depth == Depth::OneCommit { &["--depth=1"] } else { &[] };
    let (what, tip) = match &head.reference {
        Some(reference) => (["--no-tags", "origin", reference].to_vec(), "FETCH_HEAD"),
        None if depth == Depth::OneCommit => (["--no-tags", "origin", &head.commit].to_vec(), "FETCH_HEAD"),
        None => (["--tags", "origin"].to_vec(), head.commit.as_str()),
    };
    git(&[&["fetch", "--quiet"], shallow, &what].concat()).await?;
    let commit = git(&["rev-parse", "--verify", &format!("{tip}^{{commit}}")]).await.map_err(|_| {
        GitError::NoSuchReference { repo: repo.to_owned(), what: format!("commit {}", head.commit) }
    })?;
    let commit = commit.trim().to_owned();
    git(&["checkout", "--quiet", "--detach", &commit]).await?;

    if tree.path().join(".gitmodules").exists() {
        let update = ["submodule", "update", "--quiet", "--init", "--recursive", "--checkout"];
        git(&[&update, shallow].concat()).await.map_err(|error| match error {
            GitError::Fetch { repo, fault } => {
                GitError::Fetch { repo, fault: Fault::InSubmodule(fault.into()) }
            }
            other => other,
        })?;
    }
    Ok(Checkout { commit, tree })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_wins_over_a_branch_and_stands_for_its_commit() {
        let listing =
            "b\trefs/heads/v1\nx\trefs/heads/old/refs/tags/v1\nt\trefs/tags/v1\nc\trefs/tags/v1^{}\n";
        let head = first_listed(listing, &["refs/tags/v1".into(), "refs/heads/v1".into()]);
        assert_eq!(head, Some(Head { commit: "c".into(), reference: Some("refs/tags/v1".into()) }));
        assert_eq!(first_listed(listing, &["refs/heads/v2".into()]), None);
    }
}
