//! Following a GitRepo, with the real `git`.
//!
//! A [`GitSpec`] and its Secret make a [`Remote`]. A [`Follower`] polls that with one `ls-remote`, and
//! yields a [`Checkout`] of each new commit. Nothing is kept between fetches, so a force-push, a moved
//! tag or a crash leaves nothing to repair.

mod checkout;
mod command;
mod error;
mod remote;
mod spec;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::{Notify, Semaphore};

pub(crate) use self::checkout::Checkout;
use self::command::Session;
pub(crate) use self::error::GitError;
pub(crate) use self::remote::{Remote, SecretData};
pub(crate) use self::spec::{GitSpec, repository_path};

/// Counted per server, so that one that hangs delays no other.
const FETCHES_PER_SERVER: usize = 8;
const LONGEST_RETRY: Duration = Duration::from_mins(1);

/// The folder that checkouts go into, and the turns that followers take.
#[derive(Clone)]
pub(crate) struct Git {
    folder: PathBuf,
    servers: Arc<Mutex<HashMap<String, Weak<Semaphore>>>>,
}

/// Follows one branch, tag or commit.
pub(crate) struct Follower {
    folder: PathBuf,
    remote: Remote,
    wake: Arc<Notify>,
    turns: Arc<Semaphore>,
    last: Last,
}

/// What a follower last told its owner.
enum Last {
    Nothing,
    /// The commit, as [`checkout::Head`] names it.
    Commit(String),
    Failure {
        error: GitError,
        in_a_row: u32,
    },
}

impl Git {
    /// Takes the folder over, and clears out what an earlier hub left there.
    pub(crate) fn new(folder: PathBuf) -> Self {
        if let Err(error) = std::fs::remove_dir_all(&folder)
            && error.kind() != std::io::ErrorKind::NotFound
        {
            tracing::warn!("cannot clear {}: {error}", folder.display());
        }
        Self { folder, servers: Arc::default() }
    }

    /// `wake` brings the next poll forward.
    pub(crate) fn follow(&self, remote: Remote, wake: Arc<Notify>) -> Follower {
        let mut servers = self.servers.lock().unwrap_or_else(PoisonError::into_inner);
        servers.retain(|_, turns| turns.strong_count() > 0);
        let server = servers.entry(remote.spec.repo.server.clone()).or_default();
        let turns = server.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(FETCHES_PER_SERVER)));
        *server = Arc::downgrade(&turns);
        Follower { folder: self.folder.clone(), remote, wake, turns, last: Last::Nothing }
    }
}

impl Follower {
    /// The first commit at once. After that, it waits for news: another commit, a failure that differs
    /// from the last, or the end of a failure. Dropping the future kills `git`.
    pub(crate) async fn next(&mut self) -> Result<Checkout, GitError> {
        loop {
            match self.last.pause(self.remote.spec.interval) {
                Some(pause) => drop(tokio::time::timeout(jittered(pause), self.wake.notified()).await),
                None => self.wake.notified().await,
            }
            match (self.look().await, &mut self.last) {
                (Ok(None), _) => {}
                (Ok(Some((head, checkout))), last) => {
                    *last = Last::Commit(head);
                    return Ok(checkout);
                }
                (Err(again), Last::Failure { error, in_a_row }) if again == *error => *in_a_row += 1,
                (Err(error), last) => {
                    let before = if let Last::Failure { in_a_row, .. } = last { *in_a_row } else { 0 };
                    *last = Last::Failure { error: error.clone(), in_a_row: before + 1 };
                    return Err(error);
                }
            }
        }
    }

    /// Polls, and fetches unless the commit is the last one.
    async fn look(&self) -> Result<Option<(String, Checkout)>, GitError> {
        let _turn = self.turns.acquire().await.expect("it is never closed");
        let session = Session::open(&self.folder, &self.remote)?;
        let head = checkout::find(&session).await?;
        if matches!(&self.last, Last::Commit(last) if *last == head.commit) {
            return Ok(None);
        }
        let checkout = checkout::fetch(&session, &head).await?;
        // A branch may have moved on between the poll and the fetch.
        let commit = if head.reference.is_some() { checkout.commit.clone() } else { head.commit };
        Ok(Some((commit, checkout)))
    }
}

impl Last {
    /// How long to wait before looking again. A failure is retried even where polling is off.
    fn pause(&self, interval: Option<Duration>) -> Option<Duration> {
        match self {
            Self::Nothing => Some(Duration::ZERO),
            Self::Commit(_) => interval,
            Self::Failure { in_a_row, .. } => {
                Some(Duration::from_secs(2_u64.saturating_pow(in_a_row - 1)).min(LONGEST_RETRY))
            }
        }
    }
}

/// Up to a tenth sooner, so that GitRepos that were started together drift apart.
fn jittered(pause: Duration) -> Duration {
    pause - (pause / 10).mul_f64(fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_retried_ever_more_slowly_even_with_polling_off() {
        let pause = |in_a_row| Last::Failure { error: GitError::NotInstalled, in_a_row }.pause(None);
        assert_eq!([1, 2, 3, 9_999].map(|count| pause(count).unwrap().as_secs()), [1, 2, 4, 60]);
        assert_eq!(Last::Commit(String::new()).pause(None), None);
    }
}
