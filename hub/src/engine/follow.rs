//! Keeps a task following each GitRepo, and hands over what they find.

use std::collections::BTreeMap;
use std::sync::Arc;

use atoll_bundle::{DataKind, Scan, Source};
use atoll_protocol::causes;
use serde::Deserialize;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::fleet::Fleet;
use crate::fleet::records::{Manifest, Origin, SourceKey};
use crate::git::{Git, GitSpec, Remote, SecretData};
use crate::http::Hook;

/// Each scan holds a repository's files, so few may wait.
const QUEUE: usize = 4;

/// A commit and what it holds, or why there is none.
pub(super) type Fetched = Result<(String, Scan), String>;

/// With the number of the task that found it.
type Find = (SourceKey, u64, Fetched);

pub(super) struct Followers {
    git: Git,
    running: BTreeMap<SourceKey, Running>,
    /// Numbers the tasks, so that the last find of one that was replaced is not taken for its successor's.
    started: u64,
    finds: (mpsc::Sender<Find>, mpsc::Receiver<Find>),
    hooks: watch::Sender<Vec<Hook>>,
}

struct Running {
    number: u64,
    task: Task,
    wake: Arc<Notify>,
    _handle: AbortOnDropHandle<()>,
}

/// All that a follower depends on. When any of it changes, it starts afresh.
#[derive(Clone, PartialEq)]
struct Task {
    manifest: Manifest,
    source: Source,
    remote: Result<Remote, String>,
}

impl Followers {
    pub(super) fn new(git: Git, hooks: watch::Sender<Vec<Hook>>) -> Self {
        Self { git, running: BTreeMap::new(), started: 0, finds: mpsc::channel(QUEUE), hooks }
    }

    /// For a fleet that is read anew, and may not have what they have found.
    pub(super) fn stop_all(&mut self) {
        self.running.clear();
    }

    /// Starts and stops tasks until they are those that the fleet calls for.
    pub(super) fn follow(&mut self, fleet: &Fleet) {
        let (mut before, mut hooks) = (std::mem::take(&mut self.running), Vec::new());
        for (key, record) in fleet.tables.sources.iter().filter(|(_, record)| !record.deleted) {
            let (Origin::Resource(manifest), Some(source)) = (&record.origin, record.origin.source()) else {
                continue;
            };
            let spec = GitSpec::deserialize(&manifest.0.manifest["spec"]).map_err(|error| error.to_string());
            let secret = |name: &str| secret(fleet, key, name);
            let remote = spec.clone().and_then(|spec| {
                Remote::new(&spec, secret(spec.client_secret()).as_ref()).map_err(|it| causes(&it))
            });
            let task = Task { manifest: manifest.clone(), source: source.clone(), remote };
            let running = before
                .remove(key)
                .filter(|running| running.task == task)
                .unwrap_or_else(|| self.start(key, task));
            hooks.extend(
                spec.map(|spec| {
                    Hook::new(&spec, secret(spec.webhook_secret()).as_ref(), running.wake.clone())
                }),
            );
            self.running.insert(key.clone(), running);
        }
        self.hooks.send_replace(hooks);
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> (SourceKey, Fetched) {
        loop {
            let (key, number, fetched) = self.finds.1.recv().await.expect("a sender is held here");
            if self.running.get(&key).is_some_and(|running| running.number == number) {
                return (key, fetched);
            }
        }
    }

    fn start(&mut self, key: &SourceKey, task: Task) -> Running {
        self.started += 1;
        let (number, wake, key, finds) =
            (self.started, Arc::new(Notify::new()), key.clone(), self.finds.0.clone());
        let (follower, source) =
            (task.remote.clone().map(|remote| self.git.follow(remote, wake.clone())), task.source.clone());
        let handle = tokio::spawn(async move {
            let mut follower = match follower {
                Ok(follower) => follower,
                Err(why) => return drop(finds.send((key, number, Err(why))).await),
            };
            loop {
                let fetched = match follower.next().await {
                    Ok(checkout) => {
                        let source = source.clone();
                        let scan =
                            move || (checkout.commit.clone(), atoll_bundle::scan(checkout.path(), &source));
                        tokio::task::spawn_blocking(scan)
                            .await
                            .map_err(|_| "the scan failed; the hub's log says how".to_owned())
                    }
                    Err(error) => Err(causes(&error)),
                };
                if finds.send((key.clone(), number, fetched)).await.is_err() {
                    return;
                }
            }
        });
        Running { number, task, wake, _handle: AbortOnDropHandle::new(handle) }
    }
}

fn secret(fleet: &Fleet, source: &SourceKey, name: &str) -> Option<SecretData> {
    let secret = fleet
        .data
        .iter()
        .find(|it| it.kind == DataKind::Secret && it.workspace == source.workspace && it.name == name)?;
    Some(secret.data.iter().map(|(key, value)| (key.clone(), value.to_vec())).collect())
}
