//! Reading back what an earlier term stored, whatever a crash or a person has left of it.

use std::collections::{BTreeMap, BTreeSet};

use atoll_protocol::{Assignment, BundleName, Entry, Generation, JoinFile, Order};

use super::remember_removals;
use crate::agent::{Cause, Config};
use crate::cargo::Cargo;
use crate::deployment::Record;
use crate::store::{Orders, Store, insist};
use crate::vault::VaultError;

/// The stored assignment, or else the one in the join file. A damaged one is not missed for long: each
/// bundle's record has its own order.
pub(super) async fn orders(
    config: &Config,
    join: &JoinFile,
    store: &Store,
) -> Result<(Orders, Assignment), Cause> {
    let stored = match insist(|| store.orders()).await {
        Err(error) if error.is_corrupt() => {
            tracing::warn!("{error}; waiting for the hub to send the assignment again");
            None
        }
        other => other?,
    };
    if let Some(orders) = stored
        && let Ok(assignment) = orders.assignment.inspect()
    {
        if assignment.cluster.name != join.cluster && !insist(|| store.bundles()).await?.is_empty() {
            let (namespace, given) = (config.namespace.clone(), join.cluster.clone());
            return Err(Cause::OtherCluster { namespace, found: assignment.cluster.name, given });
        }
        if orders.assignment.open(&join.hub_key, &join.cluster).is_ok() {
            return Ok((orders, assignment));
        }
    }
    let assignment = join.record.inspect().expect("reading a join file checks its record");
    let removed = remember_removals(&BTreeMap::new(), &assignment);
    Ok((
        Orders {
            assignment: join.record.clone(),
            previous: Generation::default(),
            removed,
            cargo: Cargo::default(),
        },
        assignment,
    ))
}

/// A record that is lost or damaged is replaced by one that lists what the revisions do, and says so.
pub(super) async fn record(
    store: &Store,
    bundle: &BundleName,
    revisions: &BTreeSet<u64>,
    assignment: &Assignment,
) -> Result<Option<Record>, VaultError> {
    match insist(|| store.record(bundle)).await {
        Ok(Some(record)) => {
            // A crash can come between storing a revision and naming it, or dropping and deleting one.
            for &unused in revisions.difference(&record.revisions()).filter(|_| !record.is_damaged()) {
                insist(|| store.delete_revision(bundle, unused)).await?;
            }
            return Ok(Some(record));
        }
        // A bundle's first record is stored after its first revision, and a crash can come between.
        Ok(None) if *revisions == [1].into() && !was_running(store, bundle).await? => {
            return insist(|| store.delete_revision(bundle, 1)).await.map(|()| None);
        }
        Err(error) if !error.is_corrupt() => return Err(error),
        _ => tracing::error!(%bundle, "the stored record is lost or damaged"),
    }
    let mut objects = BTreeSet::new();
    for &number in revisions {
        if let Ok(Some(revision)) = insist(|| store.revision(bundle, number)).await {
            objects.extend(revision.manifests.objects.iter().map(|object| object.id()));
        }
    }
    let entry = assignment.entries.get(bundle).cloned().unwrap_or_else(|| Entry {
        workspace: assignment.cluster.workspace.clone(),
        since: Generation::default(),
        scan: Default::default(),
        order: Order::Remove,
    });
    Ok(Some(Record::damaged(entry, revisions.last().copied().unwrap_or(0), objects)))
}

/// By the stored status. If that is damaged, the bundle may have been.
async fn was_running(store: &Store, bundle: &BundleName) -> Result<bool, VaultError> {
    match insist(|| store.status()).await {
        Ok(stored) => {
            Ok(stored.is_some_and(|it| it.status.bundles.get(bundle).is_some_and(|it| it.running.is_some())))
        }
        Err(error) if error.is_corrupt() => Ok(true),
        Err(error) => Err(error),
    }
}
