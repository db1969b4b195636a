//! Between the fleet and the streams.
//!
//! The order of writing is what makes a crash harmless: blobs, then what operators asked for, then what
//! the planner made of it, then assignments, and events last. Whatever is missing after a crash follows
//! again from what is there.

use std::collections::BTreeSet;
use std::fmt::Display;

use atoll_protocol::event::Event;
use atoll_protocol::subject::SubjectLabels;
use atoll_protocol::{ClusterName, DecodeError, Signed, SigningKey, causes};
use futures::future::LocalBoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::broker::Backup;
use crate::fleet::{Fleet, Outbox, Settings, Table, Tables};
use crate::store::{Key, Records, Store, StoreError};

const RESOURCE: &str = "resource";
const SOURCE: &str = "source";
const ROLLOUT: &str = "rollout";
const HOLDS: &str = "holds";
const CLUSTER: &str = "cluster";
const DEPARTED: &str = "departed";
const TOKEN: &str = "token";
const USER: &str = "user";
const WRITES_AT_ONCE: usize = 64;

/// A record as it is stored.
#[derive(Serialize, Deserialize)]
struct Row<K, V> {
    key: K,
    record: V,
}

pub(super) async fn load(store: &Store, records: &Records, settings: Settings) -> Result<Fleet, StoreError> {
    fn table<K: Ord + Clone + DeserializeOwned, V: DeserializeOwned>(
        records: &Records,
        kind: &str,
    ) -> Result<Table<K, V>, StoreError> {
        let mut table = Table::default();
        records.of_kind(kind)?.into_iter().for_each(|(_, Row { key, record })| table.insert(key, record));
        Ok(table)
    }
    let tables = Tables {
        resources: table(records, RESOURCE)?,
        sources: table(records, SOURCE)?,
        rollouts: table(records, ROLLOUT)?,
        holds: table(records, HOLDS)?,
        clusters: table(records, CLUSTER)?,
        departed: table(records, DEPARTED)?,
        tokens: table(records, TOKEN)?,
        users: table(records, USER)?,
    };
    let mut fleet = Fleet::new(settings, tables, Timestamp::now());
    for blob in store.blobs() {
        match store.blob(&blob).await {
            Ok(blob) => _ = fleet.blobs.add(blob, fleet.now),
            Err(StoreError::Wiped { .. }) => store.delete_blob(&blob).await?,
            Err(error) => return Err(error),
        }
    }
    Ok(fleet)
}

pub(super) fn restore(backup: Backup, settings: Settings) -> Result<Fleet, DecodeError> {
    let (records, files) = backup.into_blobs();
    let mut fleet = Fleet::new(settings, records.unpack()?, Timestamp::now());
    files.into_iter().for_each(|blob| _ = fleet.blobs.add(blob, fleet.now));
    Ok(fleet)
}

/// Has the next [`flush`] look at everything. The store skips what it holds already.
pub(super) fn touch_all(fleet: &mut Fleet) {
    let Tables { resources, sources, rollouts, holds, clusters, departed, tokens, users } = &mut fleet.tables;
    tokens.touch_all();
    users.touch_all();
    fleet.blobs.whole.touch_all();
    resources.touch_all();
    sources.touch_all();
    rollouts.touch_all();
    holds.touch_all();
    clusters.touch_all();
    departed.touch_all();
}

/// Deletes what the fleet has dropped while the store could not be told.
pub(super) async fn clear_strays<'a>(
    store: &Store,
    fleet: &Fleet,
    assigned: impl Iterator<Item = &'a ClusterName>,
) -> Result<(), StoreError> {
    fn keys<K: Display, V>(kind: &'static str, table: &Table<K, V>) -> impl Iterator<Item = Key> {
        table.keys().map(move |key| Key::new(kind, key))
    }
    let tables = &fleet.tables;
    let known = keys(RESOURCE, &tables.resources)
        .chain(keys(SOURCE, &tables.sources))
        .chain(keys(ROLLOUT, &tables.rollouts));
    let known: BTreeSet<_> =
        known.chain(keys(CLUSTER, &tables.clusters)).chain(keys(TOKEN, &tables.tokens)).collect();
    for key in store.keys().iter().filter(|key| {
        [RESOURCE, SOURCE, ROLLOUT, CLUSTER, TOKEN].contains(&&*key.kind) && !known.contains(key)
    }) {
        store.delete(key).await?;
    }
    for cluster in
        assigned.filter(|name| tables.departed.contains_key(*name) && !tables.clusters.contains_key(*name))
    {
        store.forget_cluster(cluster).await?;
    }
    Ok(())
}

/// Stores and publishes all that has changed.
pub(super) async fn flush(
    store: &Store,
    fleet: &mut Fleet,
    key: &SigningKey,
    labels: &SubjectLabels,
) -> Result<(), StoreError> {
    let (blobs, tables) = (&mut fleet.blobs.whole, &mut fleet.tables);
    together(blobs.take_touched().into_iter().map(|digest| {
        let blob = blobs.get(&digest);
        async move {
            match blob {
                Some(blob) => store.put_blob(blob).await,
                None => store.delete_blob(&digest).await,
            }
        }
    }))
    .await?;
    write(store, RESOURCE, &mut tables.resources).await?;
    let sources = write(store, SOURCE, &mut tables.sources).await?;
    let rollouts = write(store, ROLLOUT, &mut tables.rollouts).await?;
    let holds = write(store, HOLDS, &mut tables.holds).await?;
    write(store, TOKEN, &mut tables.tokens).await?;
    write(store, USER, &mut tables.users).await?;
    write(store, DEPARTED, &mut tables.departed).await?;
    let clusters = write(store, CLUSTER, &mut tables.clusters).await?;

    together(clusters.iter().map(|name| {
        let record = tables.clusters.get(name);
        async move {
            let Some(record) = record else { return store.forget_cluster(name).await };
            let Some(assignment) = record.assignment() else { return Ok(()) };
            store
                .assign(name, labels.assign(name, &record.cluster.labels), &Signed::new(&assignment, key))
                .await
        }
    }))
    .await?;

    let announcer = Announcer { store, labels };
    announcer.empty(SOURCE, &mut tables.sources, sources, |record| &mut record.outbox).await?;
    announcer.empty(CLUSTER, &mut tables.clusters, clusters, |record| &mut record.outbox).await?;
    announcer.empty(ROLLOUT, &mut tables.rollouts, rollouts, |record| &mut record.outbox).await?;
    announcer.empty(HOLDS, &mut tables.holds, holds, |record| &mut record.outbox).await
}

/// Writes the rows that were touched, and returns their keys.
async fn write<K, V>(store: &Store, kind: &str, table: &mut Table<K, V>) -> Result<BTreeSet<K>, StoreError>
where
    K: Ord + Clone + Display + Serialize,
    V: Serialize,
{
    let (touched, table) = (table.take_touched(), &*table);
    together(touched.iter().map(|key| async move {
        match table.get(key) {
            Some(record) => store.put(&Key::new(kind, key), &Row { key, record }).await,
            None => store.delete(&Key::new(kind, key)).await,
        }
    }))
    .await?;
    Ok(touched)
}

struct Announcer<'a> {
    store: &'a Store,
    labels: &'a SubjectLabels,
}

impl Announcer<'_> {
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
        for key in keys {
            let events = table.edit(&key).map(|record| outbox(record).pending.clone()).unwrap_or_default();
            full.extend((!events.is_empty()).then_some((key, events)));
        }
        table.take_touched();
        together(full.iter().map(|(_, events)| self.send(events))).await?;
        for (key, _) in &full {
            table.edit(key).into_iter().for_each(|record| outbox(record).pending.clear());
        }
        write(self.store, kind, table).await.map(drop)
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

/// One message that the broker can never take must not stop all others.
fn together<'a>(
    writes: impl Iterator<Item = impl Future<Output = Result<(), StoreError>> + 'a>,
) -> LocalBoxFuture<'a, Result<(), StoreError>> {
    let passed_over = |error| match error {
        StoreError::TooLarge { .. } => {
            tracing::error!("{}", causes(&error));
            std::future::ready(Ok(()))
        }
        error => std::future::ready(Err(error)),
    };
    stream::iter(writes.collect::<Vec<_>>())
        .buffer_unordered(WRITES_AT_ONCE)
        .or_else(passed_over)
        .try_collect()
        .boxed_local()
}
