//! From the streams, or from a backup, to a fleet.

use atoll_protocol::{Blob, DecodeError};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::persist::{ANNOUNCED, CLUSTER, DEPARTED, HOLDS, RESOURCE, ROLLOUT, Row, SOURCE, TOKEN, USER};
use crate::broker::Backup;
use crate::fleet::records::ClusterRecord;
use crate::fleet::{Fleet, Settings, Table, Tables};
use crate::store::{Records, StoreError};

/// Of the clusters' records, only those with events that may not have been sent are left touched.
pub(super) fn from_store(
    records: &Records,
    blobs: Vec<Blob>,
    settings: Settings,
) -> Result<Fleet, StoreError> {
    fn table<K: Ord + Clone + DeserializeOwned, V: DeserializeOwned>(
        records: &Records,
        kind: &str,
    ) -> Result<Table<K, V>, StoreError> {
        let mut table = Table::default();
        for row in records.of_kind(kind) {
            row.map(|Row { key, record }| table.insert(key, record))?;
        }
        Ok(table)
    }

    let (announced, mut clusters) = (announced(records)?, Table::default());
    for row in records.of_kind::<Row<_, ClusterRecord>>(CLUSTER) {
        let Row { key, mut record } = row?;
        if record.outbox.batch <= announced {
            record.outbox.pending = Vec::new();
        }
        if record.outbox.pending.is_empty() {
            clusters.insert_stored(key, record)
        } else {
            clusters.insert(key, record)
        }
    }
    let tables = Tables {
        resources: table(records, RESOURCE)?,
        sources: table(records, SOURCE)?,
        rollouts: table(records, ROLLOUT)?,
        holds: table(records, HOLDS)?,
        clusters,
        departed: table(records, DEPARTED)?,
        tokens: table(records, TOKEN)?,
        users: table(records, USER)?,
    };
    let mut fleet = Fleet::new(settings, tables, Timestamp::now());
    blobs.into_iter().for_each(|blob| _ = fleet.blobs.add(blob, fleet.now));
    Ok(fleet)
}

/// The last batch of the clusters' events that was sent whole.
pub(super) fn announced(records: &Records) -> Result<u64, StoreError> {
    records.of_kind(ANNOUNCED).next().unwrap_or(Ok(0))
}

pub(super) fn from_backup(backup: Backup, settings: Settings) -> Result<Fleet, DecodeError> {
    let (records, files) = backup.into_blobs();
    let mut fleet = Fleet::new(settings, records.unpack()?, Timestamp::now());
    files.into_iter().for_each(|blob| _ = fleet.blobs.add(blob, fleet.now));
    touch_all(&mut fleet);
    Ok(fleet)
}

/// Has the next flush look at everything. The store skips what it holds already.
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
