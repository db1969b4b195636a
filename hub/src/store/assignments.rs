//! Publishing assignments. A cluster has one, on a subject that moves when its labels change.

use async_nats::HeaderMap;
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use atoll_broker_config::streams::{ASSIGN, STATUS};
use atoll_protocol::{Assignment, ClusterName, Digest, Generation, Signed, subject};

use super::reader::{Reader, Stored};
use super::{Store, StoreError};

#[derive(Clone, PartialEq)]
pub(super) struct Held {
    subject: String,
    digest: Digest,
    sequence: u64,
    /// Unless it was found there, and has not been compared with the hub's own.
    generation: Option<Generation>,
}

impl Store {
    /// Makes this the cluster's assignment. The old subject is purged last, so there is no moment at
    /// which the cluster has none.
    pub(crate) async fn assign(
        &self,
        cluster: &ClusterName,
        subject: String,
        assignment: &Signed<Assignment>,
        generation: Generation,
    ) -> Result<(), StoreError> {
        let bytes = assignment.to_bytes();
        let digest = Digest::of(&bytes);
        let last = self.ledger().assignments.get(cluster).filter(|held| held.subject == subject).cloned();
        let generation = Some(generation);
        if let Some(last) = last.clone().filter(|last| last.digest == digest) {
            return self.supersede(cluster, Held { generation, ..last }).await;
        }
        // A hub that no longer leads, and does not know it yet, must not publish over its successor.
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, last.map_or(0, |last| last.sequence).to_string());
        let sequence = self.connection.publish(subject.clone(), headers, bytes).await?;
        self.supersede(cluster, Held { subject, digest, sequence, generation }).await
    }

    /// Whether this session has seen to that assignment, so that it need not even be signed.
    pub(crate) fn has_assigned(&self, cluster: &ClusterName, generation: Generation) -> bool {
        self.ledger().assignments.get(cluster).is_some_and(|held| held.generation == Some(generation))
    }

    /// The clusters that have an assignment.
    pub(crate) fn assigned(&self) -> Vec<ClusterName> {
        self.ledger().assignments.keys().cloned().collect()
    }

    /// Stores a report in its agent's stead.
    pub(crate) async fn put_report(
        &self,
        cluster: &ClusterName,
        report: &Signed<atoll_protocol::Report>,
    ) -> Result<(), StoreError> {
        self.connection.publish(subject::status(cluster), HeaderMap::new(), report.to_bytes()).await.map(drop)
    }

    /// Deletes a cluster's assignment and its report.
    pub(crate) async fn forget_cluster(&self, cluster: &ClusterName) -> Result<(), StoreError> {
        {
            let mut ledger = self.ledger();
            ledger.assignments.remove(cluster);
            ledger.removals += 1;
        }
        self.connection.purge(STATUS, &subject::status(cluster)).await?;
        self.connection.purge(ASSIGN, &subject::any_assignment(cluster)).await
    }

    /// Also finishes a move that a crash cut short.
    pub(super) async fn load_assignments(&self) -> Result<(), StoreError> {
        let describe = |Stored { message, sequence }| {
            let (subject, digest) = (message.subject.into_string(), Digest::of(&message.payload));
            Some((subject::cluster_of(&subject)?, Held { subject, digest, sequence, generation: None }))
        };
        for (cluster, held) in Reader::read_all(&self.connection, ASSIGN, describe).await? {
            self.supersede(&cluster, held).await?;
        }
        Ok(())
    }

    async fn supersede(&self, cluster: &ClusterName, new: Held) -> Result<(), StoreError> {
        let old = self.ledger().assignments.insert(cluster.clone(), new.clone());
        match old.filter(|old| old.subject != new.subject) {
            Some(old) => self.connection.purge(ASSIGN, &old.subject).await,
            None => Ok(()),
        }
    }
}
