//! Takes in assignments, keeps one worker for each bundle, and passes the board on as the status.

mod errands;
mod recall;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use atoll_protocol::{Assignment, BundleName, Entry, Generation, JoinFile, Order, Signed, causes, limits};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::agent::{Cause, Config};
use crate::cargo::Cargo;
use crate::deployment::{Instruction, Record, Worker};
use crate::fetch::{Fetcher, registries};
use crate::health::Health;
use crate::link::{Held, Link, News, Offer};
use crate::site::Site;
use crate::store::{Orders, Store, insist};
use crate::vault::VaultError;

/// One term of office. Dropping it stops all work.
pub(crate) struct Supervisor {
    site: Arc<Site>,
    join: JoinFile,
    orders: Orders,
    assignment: Assignment,
    offers: watch::Receiver<Offer>,
    held: watch::Sender<Held>,
    news: watch::Sender<Option<News>>,
    instructions: BTreeMap<BundleName, watch::Sender<Instruction>>,
    /// A worker ends when its bundle is uninstalled.
    workers: JoinSet<BundleName>,
}

impl Supervisor {
    /// Picks up where the cluster's store left off.
    pub(crate) async fn start(
        config: &Config,
        join: &JoinFile,
        client: kube::Client,
        health: Arc<Health>,
    ) -> Result<Self, Cause> {
        let store = Store::new(client.clone(), &config.namespace);
        let (orders, assignment) = recall::orders(config, join, &store).await?;
        insist(|| store.sweep()).await?;
        let mut records = Vec::new();
        for (bundle, revisions) in insist(|| store.bundles()).await? {
            let record = recall::record(&store, &bundle, &revisions, &assignment).await?;
            records.extend(record.map(|record| (bundle, record)));
        }

        let registries = registries::watch(client.clone(), &config.namespace).await;
        let (held, news) = (
            watch::Sender::new((assignment.generation, orders.assignment.clone())),
            watch::Sender::new(None),
        );
        let default_cache = || std::env::temp_dir().join(format!("atoll-cache-{}", join.key.public()));
        let fetcher =
            Fetcher::new(config.cache_dir.clone().unwrap_or_else(default_cache), registries.clone());
        let mut site = Site {
            health,
            store,
            ..Site::new(client, &config.namespace, config.kubeconfig.as_deref(), fetcher, registries)
        };
        let (_, mut offers) = watch::channel(None);
        if !join.servers.is_empty() {
            let (link, offered) =
                Link::start(join.clone(), held.subscribe(), news.subscribe(), site.health.clone());
            (site.link, offers) = (Some(link), offered);
        }
        site.cargo.send_replace(orders.cargo.clone());
        let (site, join, instructions, workers) =
            (Arc::new(site), join.clone(), BTreeMap::new(), JoinSet::new());
        let mut supervisor =
            Self { site, join, orders, assignment, offers, held, news, instructions, workers };
        supervisor.dispatch(records);
        Ok(supervisor)
    }

    pub(crate) async fn run(mut self) {
        let reporting =
            report::report(self.site.clone(), self.assignment.cluster.name.clone(), self.news.clone());
        tokio::join!(reporting, self.supervise());
    }

    async fn supervise(&mut self) {
        let errands = self.site.observer.subscribe([Store::errand_id(&self.site.namespace)].into());
        let (mut news, mut has_news) = (self.news.subscribe(), false);
        loop {
            let is_asked = tokio::select! {
                Ok(()) = self.offers.changed() => {
                    self.take_offer().await;
                    false
                }
                () = errands.changed() => !errands.take().is_empty(),
                true = async { news.wait_for(Option::is_some).await.is_ok() }, if !has_news => {
                    has_news = true;
                    true
                }
                Some(ended) = self.workers.join_next() => match ended {
                    Ok(bundle) => {
                        self.instructions.remove(&bundle);
                        false
                    }
                    // Its record is sound, so the cure is a restart. Going on would hide the bundle.
                    Err(panic) => std::panic::resume_unwind(panic.into_panic()),
                },
            };
            if is_asked && let Err(error) = self.run_errand().await {
                tracing::warn!("cannot answer `atoll import` or `atoll receipt`: {}", causes(&error));
            }
            self.dispatch(Vec::new());
        }
    }

    /// An assignment is stored before anything is done about it.
    async fn take(
        &mut self,
        assignment: Assignment,
        signed: Signed<Assignment>,
        cargo: Cargo,
    ) -> Result<(), VaultError> {
        let (removed, cargo) =
            (remember_removals(&self.orders.removed, &assignment), cargo.for_assignment(&assignment));
        let is_same = assignment.generation == self.assignment.generation;
        let previous = if is_same { self.orders.previous } else { self.assignment.generation };
        let orders = Orders { assignment: signed, previous, removed, cargo };
        let stored = insist(|| self.site.store.put_orders(&orders)).await;
        stored.inspect_err(|error| tracing::error!("cannot store the assignment: {}", causes(error)))?;
        self.held.send_replace((assignment.generation, orders.assignment.clone()));
        self.site
            .cargo
            .send_if_modified(|cargo| std::mem::replace(cargo, orders.cargo.clone()) != orders.cargo);
        (self.orders, self.assignment) = (orders, assignment);
        Ok(())
    }

    /// A package may have overtaken what the link offers.
    async fn take_offer(&mut self) {
        let offer = self.offers.borrow_and_update().clone();
        let Some((assignment, signed)) =
            offer.filter(|(offered, _)| offered.generation > self.assignment.generation)
        else {
            return;
        };
        let cargo = self.orders.cargo.clone();
        if self.take(assignment, signed, cargo.clone()).await.is_ok() && cargo != self.orders.cargo {
            self.jettison().await;
        }
    }

    /// Gives each worker its entry, and starts those that are missing. The board hears of them first.
    fn dispatch(&mut self, stored: Vec<(BundleName, Record)>) {
        let mut starting: BTreeMap<_, _> = stored.into_iter().collect();
        for (bundle, entry) in &self.assignment.entries {
            let is_undone = self.orders.removed.get(bundle).is_some_and(|since| *since >= entry.since);
            if !self.instructions.contains_key(bundle) && !is_undone && entry.order != Order::Remove {
                starting.entry(bundle.clone()).or_insert_with(|| Record::new(entry.clone()));
            }
        }
        let bundles = self.instructions.keys().chain(starting.keys());
        self.site.board.send_modify(|board| board.assign(&self.assignment, bundles));

        for (bundle, record) in starting {
            let sender =
                watch::Sender::new(Instruction { entry: record.entry().clone(), siblings: BTreeSet::new() });
            self.workers
                .spawn(Worker::new(self.site.clone(), bundle.clone(), record, sender.subscribe()).run());
            self.instructions.insert(bundle, sender);
        }
        for (bundle, entry) in &self.assignment.entries {
            let Some(sender) = self.instructions.get(bundle) else { continue };
            if entry.since > sender.borrow().entry.since {
                let siblings = siblings(bundle, entry, &self.assignment, self.orders.previous);
                sender.send_replace(Instruction { entry: entry.clone(), siblings });
            }
        }
    }
}

/// The bundles to which this one's objects may be moving: those of its scan, and, since a cluster that was
/// away gets many scans at once, all that changed since the last assignment.
fn siblings(
    me: &BundleName,
    entry: &Entry,
    assignment: &Assignment,
    previous: Generation,
) -> BTreeSet<BundleName> {
    let deployed = assignment.entries.iter().filter(|(_, other)| other.order != Order::Remove);
    let changed = deployed.filter(|(_, other)| other.scan == entry.scan || other.since > previous);
    let upcoming = assignment.upcoming.iter().filter(|(_, scan)| **scan >= entry.scan);
    let names = changed.map(|(bundle, _)| bundle).chain(upcoming.map(|(bundle, _)| bundle));
    names.filter(|bundle| *bundle != me).cloned().collect()
}

/// The latest removals, so that a hub restored from a backup brings none of those bundles back.
fn remember_removals(
    known: &BTreeMap<BundleName, Generation>,
    assignment: &Assignment,
) -> BTreeMap<BundleName, Generation> {
    let ordered = assignment.entries.iter().filter(|(_, entry)| entry.order == Order::Remove);
    let ordered = ordered.map(|(bundle, entry)| (bundle.clone(), entry.since));
    let mut all: Vec<_> = known.clone().into_iter().chain(ordered).collect();
    all.sort_by_key(|(_, since)| *since);
    all.split_off(all.len().saturating_sub(limits::BUNDLES_PER_CLUSTER)).into_iter().collect()
}
