//! From the fleet to the streams.
//!
//! The order of writing is what makes a crash harmless: blobs, then what operators asked for, then what
//! the planner made of it, then assignments, and events last. Whatever is missing after a crash follows
//! again from what is there.

use std::collections::BTreeSet;
use std::fmt::Display;

use atoll_protocol::event::Event;
use atoll_protocol::subject::SubjectLabels;
use atoll_protocol::{ClusterName, Signed, SigningKey, causes, next_counter};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::fleet::records::ClusterRecord;
use crate::fleet::{Fleet, Outbox, Table};
use crate::store::{Key, Store, StoreError};

pub(super) const RESOURCE: &str = "resource";
pub(super) const SOURCE: &str = "source";
pub(super) const ROLLOUT: &str = "rollout";
pub(super) const HOLDS: &str = "holds";
pub(super) const CLUSTER: &str = "cluster";
pub(super) const DEPARTED: &str = "departed";
pub(super) const TOKEN: &str = "token";
pub(super) const USER: &str = "user";
pub(super) const ANNOUNCED: &str = "announced";
const WRITES_AT_ONCE: usize = 64;

/// A record as it is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Row<K, V> {
    pub(super) key: K,
    pub(super) record: V,
}

/// Stores, signs and publishes.
pub(super) struct Clerk<'a> {
    pub(super) store: Store,
    pub(super) key: &'a SigningKey,
    pub(super) labels: &'a SubjectLabels,
}

impl Clerk<'_> {
    /// Stores and publishes all that has changed.
    pub(super) async fn flush(&self, fleet: &mut Fleet, announced: &mut u64) -> Result<(), StoreError> {
        let (blobs, tables) = (&mut fleet.blobs.whole, &mut fleet.tables);
        together(blobs.take_touched(), async |digest| match blobs.get(&digest) {
            Some(blob) => self.store.put_blob(blob).await,
            None => self.store.delete_blob(&digest).await,
        })
        .await?;
        self.write(RESOURCE, &mut tables.resources).await?;
        let sources = self.write(SOURCE, &mut tables.sources).await?;
        let rollouts = self.write(ROLLOUT, &mut tables.rollouts).await?;
        let holds = self.write(HOLDS, &mut tables.holds).await?;
        self.write(TOKEN, &mut tables.tokens).await?;
        self.write(USER, &mut tables.users).await?;
        self.write(DEPARTED, &mut tables.departed).await?;

        let (clusters, batch) = (tables.clusters.take_touched(), next_counter(*announced, fleet.now));
        let is_full =
            |name: &&ClusterName| tables.clusters.get(*name).is_some_and(|it| !it.outbox.pending.is_empty());
        let full: Vec<_> = clusters.iter().filter(is_full).collect();
        full.iter().for_each(|name| tables.clusters.edit_stored(name, |record| record.outbox.batch = batch));
        together(&clusters, async |name| {
            self.put(CLUSTER, &tables.clusters, name).await?;
            match tables.clusters.get(name) {
                Some(record) => self.assign(record).await,
                None => self.store.forget_cluster(name).await,
            }
        })
        .await?;

        self.empty(SOURCE, &mut tables.sources, sources, |record| &mut record.outbox).await?;
        if !full.is_empty() {
            // Clusters are many, so one write says for all of them that their events are sent.
            together(&full, async |name| self.send(&tables.clusters[*name].outbox.pending).await).await?;
            full.iter()
                .for_each(|name| tables.clusters.edit_stored(name, |it| it.outbox.pending = Vec::new()));
            self.store.put(&Key::new(ANNOUNCED, ANNOUNCED), &batch).await?;
            *announced = batch;
        }
        self.empty(ROLLOUT, &mut tables.rollouts, rollouts, |record| &mut record.outbox).await?;
        self.empty(HOLDS, &mut tables.holds, holds, |record| &mut record.outbox).await
    }

    /// Publishes the assignments that the stream lacks, and deletes what the fleet has dropped while the store
    /// could not be told.
    pub(super) async fn mend(&self, fleet: &Fleet) -> Result<(), StoreError> {
        fn keys<K: Display, V>(kind: &'static str, table: &Table<K, V>) -> impl Iterator<Item = Key> {
            table.keys().map(move |key| Key::new(kind, key))
        }

        let tables = &fleet.tables;
        together(tables.clusters.values(), async |record| self.assign(record).await).await?;
        let known = keys(RESOURCE, &tables.resources)
            .chain(keys(SOURCE, &tables.sources))
            .chain(keys(ROLLOUT, &tables.rollouts));
        let known: BTreeSet<_> =
            known.chain(keys(CLUSTER, &tables.clusters)).chain(keys(TOKEN, &tables.tokens)).collect();
        for key in self.store.keys() {
            if [RESOURCE, SOURCE, ROLLOUT, CLUSTER, TOKEN].contains(&&*key.kind) && !known.contains(&key) {
                self.store.delete(&key).await?;
            }
        }
        for cluster in self.store.assigned() {
            if tables.departed.contains_key(&cluster) && !tables.clusters.contains_key(&cluster) {
                self.store.forget_cluster(&cluster).await?;
            }
        }
        Ok(())
    }

    async fn assign(&self, record: &ClusterRecord) -> Result<(), StoreError> {
        let (name, generation) = (&record.cluster.name, record.generation);
        if self.store.has_assigned(name, generation) {
            return Ok(());
        }
        let Some(assignment) = record.assignment() else { return Ok(()) };
        let subject = self.labels.assign(name, &record.cluster.labels);
        self.store.assign(name, subject, &Signed::new(&assignment, self.key), generation).await
    }

    /// Writes the rows that were touched, and returns their keys.
    async fn write<K, V>(&self, kind: &str, table: &mut Table<K, V>) -> Result<BTreeSet<K>, StoreError>
    where
        K: Ord + Clone + Display + Serialize,
        V: Serialize,
    {
        let touched = table.take_touched();
        together(&touched, async |key| self.put(kind, table, key).await).await?;
        Ok(touched)
    }

    async fn put<K, V>(&self, kind: &str, table: &Table<K, V>, key: &K) -> Result<(), StoreError>
    where
        K: Ord + Display + Serialize,
        V: Serialize,
    {
        match table.get(key) {
            Some(record) => self.store.put(&Key::new(kind, key), &Row { key, record }).await,
            None => self.store.delete(&Key::new(kind, key)).await,
        }
    }

    /// Sends the events of these rows, each row's in order, and then stores that they are sent.
    async fn empty<K, V>(
        &self,
        kind: &str,
        table: &mut Table<K, V>,
        keys: BTreeSet<K>,
        outbox: fn(&mut V) -> &mut Outbox,
    ) -> Result<(), StoreError>
    where
        K: Ord + Clone + Display + Serialize,
        V: Serialize,
    {
        let mut full = Vec::new();
        for key in &keys {
            table.edit_stored(key, |record| full.push((key, outbox(record).pending.clone())));
        }
        full.retain(|(_, events)| !events.is_empty());
        together(&full, async |(_, events)| self.send(events).await).await?;
        for (key, _) in &full {
            table.edit(key).into_iter().for_each(|record| outbox(record).pending.clear());
        }
        self.write(kind, table).await.map(drop)
    }

    async fn send(&self, events: &[Event]) -> Result<(), StoreError> {
        for event in events {
            let json = serde_json::to_vec(event).expect("plain data always encodes into memory");
            self.store.announce(event.subject(self.labels), &event.id, json.into()).await?;
            tracing::info!("{}", event.summary);
        }
        Ok(())
    }
}

/// Runs writes side by side. One message that the broker can never take must not stop all others.
async fn together<T>(
    items: impl IntoIterator<Item = T>,
    write: impl AsyncFn(T) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    let passed_over = async |error| match error {
        StoreError::TooLarge { .. } => {
            tracing::error!("{}", causes(&error));
            Ok(())
        }
        error => Err(error),
    };
    stream::iter(items)
        .map(|item| write(item))
        .buffer_unordered(WRITES_AT_ONCE)
        .or_else(passed_over)
        .try_collect()
        .await
}
