//! Watches the clusters themselves, and believes nothing that the hub says.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::faults::Rig;
use super::operator::installed;

pub(super) struct Witness<'a> {
    rig: &'a Rig,
    /// For each cluster: its generation, and the version and UID of `base` and of `web`.
    seen: Vec<(u64, [(u64, String); 2])>,
}

impl<'a> Witness<'a> {
    pub(super) async fn new(rig: &'a Rig) -> Self {
        let mut seen = Vec::new();
        for cluster in &rig.clusters {
            let both = [installed(cluster, "base").await, installed(cluster, "web").await];
            seen.push((0, both.map(|it| it.expect("the fleet has converged"))));
        }
        Self { rig, seen }
    }

    pub(super) async fn watch(&mut self, calm: &CancellationToken) {
        while calm.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_some() {
            self.look().await;
        }
    }

    pub(super) async fn look(&mut self) {
        for (cluster, (generation, objects)) in self.rig.clusters.iter().zip(&mut self.seen) {
            if let Some(now) = cluster.agent.metric("atoll_agent_generation").await.filter(|now| *now > 0) {
                assert!(now >= std::mem::replace(generation, now), "{} went back a generation", cluster.name);
            }
            for (name, before) in ["base", "web"].into_iter().zip(objects) {
                let Some(now) = installed(cluster, name).await else { continue };
                assert!(
                    now.0 >= before.0 && now.1 == before.1,
                    "{name} on {} was {before:?}, and is {now:?}",
                    cluster.name
                );
                *before = now;
            }
        }
    }

    /// By the API servers' audit logs, only `extra` was deleted, and no more often than was ordered.
    pub(super) fn check_deletions(&self, ordered: &[usize]) {
        for (cluster, ordered) in self.rig.clusters.iter().zip(ordered) {
            let mut deleted = cluster.audit();
            deleted.retain(|it| it.verb.starts_with("delete") && it.resource != "secrets" && it.code < 300);
            assert!(
                deleted.len() <= *ordered && deleted.iter().all(|it| it.name == "extra"),
                "{} lost {deleted:#?}",
                cluster.name
            );
        }
    }
}
