//! An operator who keeps releasing and relabelling, and remembers what the hub has acknowledged.
//!
//! Every cluster runs `base` and the chart `web`, each a ConfigMap that holds the version. A cluster that is
//! labelled for it also runs `extra`.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::faults::{CLUSTERS, Rig};
use crate::{Chart, Cluster, config_map, wait_for, wait_until};

/// Longer than any fault, so that a command which is given up cannot arrive after the next.
const PATIENCE: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(700);

pub(super) struct Operator<'a> {
    rig: &'a Rig,
    rng: Rng,
    version: u64,
    /// The last version that was acknowledged.
    promised: u64,
    /// Whether each cluster is labelled for `extra`, if the last attempt to say so was acknowledged.
    labelled: [Option<bool>; 3],
    /// How often each cluster's label was asked to go.
    pub(super) removals: [usize; 3],
    pub(super) acknowledged: usize,
    pub(super) refused: usize,
}

/// The version in one of a cluster's ConfigMaps, with its UID. `None` if it cannot be read now.
pub(super) async fn installed(cluster: &Cluster, name: &str) -> Option<(u64, String)> {
    let get = cluster
        .kubectl("get configmap --request-timeout 2s -o jsonpath={.data.greeting},{.metadata.uid}")
        .arg(name)
        .await;
    let (version, uid) = get.stdout.split_once(',')?;
    Some((version.parse().ok()?, uid.to_owned()))
}

impl<'a> Operator<'a> {
    pub(super) fn new(rig: &'a Rig, rng: Rng) -> Self {
        Self {
            rig,
            rng,
            version: 0,
            promised: 0,
            labelled: [None; 3],
            removals: [0; 3],
            acknowledged: 0,
            refused: 0,
        }
    }

    pub(super) async fn work(&mut self, calm: &CancellationToken) {
        while !calm.is_cancelled() {
            let (index, wanted) = (self.rng.usize(..3), self.rng.bool());
            let done =
                if self.rng.u8(..3) == 0 { self.label(index, wanted).await } else { self.release().await };
            *if done { &mut self.acknowledged } else { &mut self.refused } += 1;
            sleep(PAUSE).await;
        }
    }

    /// Says everything again, as one must after the store was lost.
    pub(super) async fn insist(&mut self) {
        wait_until("a release to be acknowledged", async || self.release().await).await;
        for index in 0..3 {
            wait_until("a label to be acknowledged", async || self.label(index, true).await).await;
        }
    }

    pub(super) async fn await_convergence(&self) {
        wait_for("the fleet to converge", async || {
            let status = self.rig.world.atoll("status -o json").await;
            let rows =
                serde_json::from_str::<serde_json::Value>(&status.stdout).unwrap_or_default()["deployments"]
                    .take();
            if !rows
                .as_array()
                .is_some_and(|rows| rows.len() >= 6 && rows.iter().all(|row| row["state"] == "Ready"))
            {
                return Err(crate::wait::Seen(format!("{status:?}")));
            }
            let mut seen = Vec::new();
            for (cluster, labelled) in self.rig.clusters.iter().zip(self.labelled) {
                let version = async |name| installed(cluster, name).await.map(|(version, _)| version);
                seen.push((
                    version("base").await,
                    version("web").await,
                    labelled.is_none() || labelled == Some(version("extra").await.is_some()),
                ));
            }
            let agree = seen.iter().all(|it| *it == (seen[0].0, seen[0].0, true));
            if agree && seen[0].0 >= Some(self.promised) {
                Ok(())
            } else {
                Err(crate::wait::Seen(format!("{} was promised: {seen:?}", self.promised)))
            }
        })
        .await;
    }

    async fn release(&mut self) -> bool {
        self.version += 1;
        let (repo, version) = (&self.rig.world.repo, self.version.to_string());
        let chart = self.rig.registry.publish(&Chart::greeter("web", &format!("1.0.{version}")));
        repo.write(
            "web/fleet.yaml",
            format!("helm: {{chart: '{chart}', releaseName: web, values: {{greeting: '{version}'}}}}"),
        );
        repo.write("base/fleet.yaml", "");
        repo.write(
            "extra/fleet.yaml",
            "overrideTargets: [{clusterSelector: {matchLabels: {extra: 'true'}}}]",
        );
        for name in ["base", "extra"] {
            repo.write(&format!("{name}/map.yaml"), config_map(name, &[("greeting", &version)]));
        }
        let done = self.order("apply . --name shop --path base --path web --path extra").await;
        self.promised = if done { self.version } else { self.promised };
        done
    }

    async fn label(&mut self, index: usize, wanted: bool) -> bool {
        self.removals[index] += usize::from(!wanted);
        let done = self.order(&format!("cluster label {} extra={wanted}", CLUSTERS[index])).await;
        self.labelled[index] = done.then_some(wanted);
        done
    }

    async fn order(&self, words: &str) -> bool {
        let done =
            timeout(PATIENCE, self.rig.world.atoll(words)).await.is_ok_and(|output| output.code == Some(0));
        eprintln!(
            "{}   version {}, {words}: {done}",
            jiff::Timestamp::now().strftime("%T%.3f"),
            self.version
        );
        done
    }
}
