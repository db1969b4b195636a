//! An agent with no cluster, for measuring a hub. It has the real link, and reports each spec Ready as soon as
//! it has fetched and read it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use atoll_protocol::status::{BundleStatus, Phase, Running, Wanted};
use atoll_protocol::{BlobRef, Entry, Generation, JoinFile, Spec, Status};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::health::Health;
use crate::link::{Link, News};

const RETRY: Duration = Duration::from_secs(1);

/// It stops when it is dropped.
pub struct Simulated {
    health: Arc<Health>,
    fetched: Arc<AtomicUsize>,
    _task: AbortOnDropHandle<()>,
}

impl Simulated {
    /// Starts to connect.
    pub fn start(join: JoinFile) -> Self {
        let (health, fetched) = (Arc::<Health>::default(), Arc::<AtomicUsize>::default());
        let task = tokio::spawn(run(join, health.clone(), fetched.clone()));
        Self { health, fetched, _task: AbortOnDropHandle::new(task) }
    }

    /// Whether it has a broker now.
    pub fn is_connected(&self) -> bool {
        self.health.connected.load(Relaxed)
    }

    /// How many specs it has fetched.
    pub fn fetched(&self) -> usize {
        self.fetched.load(Relaxed)
    }
}

async fn run(join: JoinFile, health: Arc<Health>, fetched: Arc<AtomicUsize>) {
    let held = watch::Sender::new((Generation::default(), join.record.clone()));
    let news = watch::Sender::new(Some(News::default()));
    let (link, mut offers) = Link::start(join, held.subscribe(), news.subscribe(), health);
    while offers.changed().await.is_ok() {
        let Some((assignment, signed)) = offers.borrow_and_update().clone() else { continue };
        held.send_replace((assignment.generation, signed));
        let before = news.borrow().clone().unwrap_or_default().status.bundles;
        let mut bundles = BTreeMap::new();
        for (bundle, Entry { workspace, since, order, .. }) in assignment.entries {
            let Some(deploy) = order.deploy() else { continue };
            let last = before.get(&bundle);
            let mut revision =
                last.and_then(|last| last.running.as_ref()).map_or(0, |running| running.revision);
            if last.and_then(|last| last.wanted).is_none_or(|wanted| wanted.spec != deploy.spec.digest) {
                fetch(&link, deploy.spec).await;
                fetched.fetch_add(1, Relaxed);
                revision += 1;
            }
            let status = BundleStatus {
                workspace,
                since,
                phase: Phase::Applied,
                orphaned: false,
                wanted: Some(Wanted { release: deploy.release, spec: deploy.spec.digest }),
                running: Some(Running { release: deploy.release, revision, spec: None, chart: None }),
                waiting: None,
                gated: false,
                error: None,
                problems: Vec::new(),
                more_problems: 0,
            };
            bundles.insert(bundle, status);
        }
        news.send_replace(Some(News {
            status: Status::new(assignment.generation, bundles),
            ..News::default()
        }));
    }
}

async fn fetch(link: &Link, spec: BlobRef) {
    while !link.blob(spec).await.is_ok_and(|blob| Spec::unpack(&blob).is_ok()) {
        tokio::time::sleep(RETRY).await;
    }
}
