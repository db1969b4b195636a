//! Tells each subscriber when one of its objects changes.
//!
//! There is one watch of metadata for each kind that somebody follows. It has no label selector,
//! so an object that loses its marks is seen to change hands, not to vanish. It keeps no copy of the
//! cluster: when it cannot be sure that it missed nothing, it asks its subscribers to look again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use futures::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::core::Request;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::sighting::Partial;
use super::{ApiError, Cluster, Fault, Kind, Sighting};
use crate::backoff::Backoff;
use crate::call::bounded;
use crate::manifest::ObjectId;

/// The server ends a watch after this long, and it is opened again where it left off.
const WATCH_SECONDS: u32 = 290;
/// A watch that outlives that by this much is on a dead connection.
const WATCH_GRACE: Duration = Duration::from_secs(15);

/// Shares watches between subscribers. A watch ends with its last subscriber.
#[derive(Clone)]
pub(crate) struct Observer {
    cluster: Cluster,
    watches: Arc<Mutex<HashMap<Kind, Weak<Watch>>>>,
}

/// What has happened since a subscriber last asked. Its size is bounded by what it follows.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// The latest news of each object.
    pub(crate) seen: BTreeMap<ObjectId, Sighting>,
    /// Kinds of which events may have been missed.
    pub(crate) stale: BTreeSet<Kind>,
}

/// A set of objects that is being followed.
pub(crate) struct Subscription {
    inbox: Arc<Inbox>,
    _watches: Vec<Arc<Watch>>,
}

struct Inbox {
    ids: BTreeSet<ObjectId>,
    changes: Mutex<Changes>,
    arrived: Notify,
}

type Inboxes = Arc<Mutex<Vec<Weak<Inbox>>>>;

struct Watch {
    inboxes: Inboxes,
    _task: AbortOnDropHandle<()>,
}

/// No holder of these locks leaves its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Observer {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self { cluster, watches: Arc::default() }
    }

    /// Follows objects from now on. Look at them after this call, and no change is missed.
    pub(crate) fn subscribe(&self, ids: BTreeSet<ObjectId>) -> Subscription {
        let kinds: BTreeSet<_> = ids.iter().map(Kind::of).collect();
        let inbox = Arc::new(Inbox { ids, changes: Mutex::default(), arrived: Notify::new() });
        let watches: Vec<_> = kinds.into_iter().map(|kind| self.watch(kind)).collect();
        for watch in &watches {
            let mut inboxes = lock(&watch.inboxes);
            inboxes.retain(|inbox| inbox.strong_count() > 0);
            inboxes.push(Arc::downgrade(&inbox));
        }
        Subscription { inbox, _watches: watches }
    }

    fn watch(&self, kind: Kind) -> Arc<Watch> {
        let mut watches = lock(&self.watches);
        watches.get(&kind).and_then(Weak::upgrade).unwrap_or_else(|| {
            let inboxes = Inboxes::default();
            let feed = Feed { cluster: self.cluster.clone(), kind: kind.clone(), inboxes: inboxes.clone() };
            let watch = Arc::new(Watch { inboxes, _task: AbortOnDropHandle::new(tokio::spawn(feed.run())) });
            watches.insert(kind, Arc::downgrade(&watch));
            watch
        })
    }
}

impl Subscription {
    /// Resolves when there may be something to [`take`](Self::take). Cancel-safe.
    pub(crate) async fn changed(&self) {
        self.inbox.arrived.notified().await;
    }

    pub(crate) fn take(&self) -> Changes {
        std::mem::take(&mut lock(&self.inbox.changes))
    }
}

impl Changes {
    pub(crate) fn is_empty(&self) -> bool {
        self.seen.is_empty() && self.stale.is_empty()
    }
}

/// The task behind a [`Watch`].
struct Feed {
    cluster: Cluster,
    kind: Kind,
    inboxes: Inboxes,
}

impl Feed {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.follow(&mut backoff).await;
            tracing::debug!(kind = self.kind.name, %error, "the watch ended");
            sleep(backoff.next_delay()).await;
        }
    }

    async fn follow(&self, backoff: &mut Backoff) -> Result<std::convert::Infallible, ApiError> {
        let newest = self.cluster.page(&self.kind, None, &ListParams::default().limit(1)).await?;
        let mut version = newest.metadata.resource_version;
        self.deliver(None, |changes| {
            changes.seen.retain(|id, _| Kind::of(id) != self.kind);
            changes.stale.insert(self.kind.clone());
        });
        loop {
            let opened = Instant::now();
            self.stream(&mut version, backoff).await?;
            // A proxy that closes watches at once must not make this spin.
            tokio::time::sleep_until(opened + Duration::from_secs(1)).await;
        }
    }

    /// Delivers events until the server ends the watch, and keeps `version` at the last one.
    async fn stream(&self, version: &mut String, backoff: &mut Backoff) -> Result<(), ApiError> {
        let broken = |error: &dyn std::error::Error| ApiError::new(Fault::Unreachable, error.to_string());
        let collection = Request::new(self.cluster.discovery.any(&self.kind).await?.collection(None));
        let request = collection.watch_metadata(&WatchParams::default().timeout(WATCH_SECONDS), version);
        let request = request.map_err(|error| broken(&error))?;
        let events = bounded(self.cluster.client.request_events::<Partial>(request)).await?;
        let mut events = std::pin::pin!(events);
        let deadline = Instant::now() + Duration::from_secs(WATCH_SECONDS.into()) + WATCH_GRACE;
        loop {
            let event = timeout_at(deadline, events.next()).await.map_err(|error| broken(&error))?;
            let (sighting, metadata) = match event.transpose().map_err(|error| broken(&error))? {
                None => return Ok(()),
                Some(WatchEvent::Error(status)) => return Err(broken(&status)),
                Some(WatchEvent::Bookmark(bookmark)) => {
                    *version = bookmark.metadata.resource_version;
                    backoff.reset();
                    continue;
                }
                Some(WatchEvent::Deleted(object)) => (object.metadata.absent(), object.metadata),
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    (object.metadata.present(), object.metadata)
                }
            };
            *version = metadata.resource_version;
            backoff.reset();
            let id = self.kind.id(metadata.namespace, metadata.name);
            self.deliver(Some(&id), |changes| drop(changes.seen.insert(id.clone(), sighting.clone())));
        }
    }

    /// Updates the inboxes that follow an object, or all of them.
    fn deliver(&self, about: Option<&ObjectId>, update: impl Fn(&mut Changes)) {
        let inboxes = lock(&self.inboxes);
        for inbox in inboxes.iter().filter_map(Weak::upgrade) {
            if about.is_none_or(|id| inbox.ids.contains(id)) {
                update(&mut lock(&inbox.changes));
                inbox.arrived.notify_one();
            }
        }
    }
}
