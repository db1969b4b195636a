//! Adding, labelling and removing clusters.

use atoll_protocol::{Assignment, Cluster, ClusterName, Order, PublicKey, Selector, api};

use super::records::{BundleKey, ClusterRecord, Presence};
use super::steer::pause_words;
use super::{Fleet, conflict, done, invalid};

impl Fleet {
    /// Returns the cluster's first assignment.
    pub(crate) fn add_cluster(&mut self, request: api::AddCluster) -> Result<Assignment, api::Error> {
        let api::AddCluster { name, workspace, labels, key, air_gapped } = request;
        labels.iter().try_for_each(|(key, value)| Selector::validate_label(key, value)).map_err(invalid)?;
        self.check_key(&name, &key)?;
        let known = self.tables.clusters.get(&name);
        match known.and_then(ClusterRecord::assignment) {
            Some(assignment) if assignment.key == key => {
                return Ok(first_assignment(assignment.cluster, key));
            }
            Some(_) => {
                let remedy = format!("to give it a new join file, run `atoll cluster rotate {name}`");
                return Err(conflict(format!("cluster {name} exists; {remedy}")));
            }
            None => {}
        }
        let described = known.map(|record| record.cluster.clone());
        let mut cluster =
            described.unwrap_or_else(|| Cluster::new(name.clone(), Default::default(), Default::default()));
        cluster.workspace = workspace.unwrap_or(cluster.workspace);
        cluster.labels.extend(labels);
        let record = self.tables.clusters.edit_or(&name, || ClusterRecord::new(cluster.clone()));
        (record.key, record.air_gapped) = (Some(key.clone()), air_gapped);
        self.describe_cluster(cluster.clone());
        Ok(first_assignment(cluster, key))
    }

    pub(crate) fn rotate_key(
        &mut self,
        name: &ClusterName,
        key: PublicKey,
    ) -> Result<Assignment, api::Error> {
        self.check_key(name, &key)?;
        let record = self.cluster(name)?.clone();
        if record.key.as_ref() != Some(&key) {
            self.retire_key(name, record.key);
            self.reassign(name).into_iter().for_each(|record| record.key = Some(key.clone()));
        }
        Ok(first_assignment(record.cluster, key))
    }

    pub(crate) fn revoke_cluster(&mut self, name: &ClusterName) -> Result<api::Done, api::Error> {
        let key = self.cluster(name)?.key.clone();
        let changed = key.is_some();
        self.retire_key(name, key);
        self.tables.clusters.edit(name).into_iter().for_each(|record| record.key = None);
        self.cut_off(name);
        Ok(done(
            changed,
            format!(
                "Cluster {name} is cut off, and its workloads keep running. `atoll cluster rotate` gives it a new key."
            ),
        ))
    }

    /// Orders all that a cluster runs to be removed, with no approval: this is the operator's own word.
    pub(crate) fn drain_cluster(&mut self, name: &ClusterName) -> Result<api::Done, api::Error> {
        let record = self.cluster(name)?;
        if record.presence == Presence::NeverReported && !record.air_gapped {
            return self.remove_cluster(name);
        }
        let changed = !record.leaving;
        let is_there =
            |bundle: &&BundleKey| record.slot(bundle).is_some() || self.reported(bundle, name).is_some();
        let bundles: Vec<_> = self.census.keys().filter(is_there).cloned().collect();
        for bundle in bundles.iter().filter(|_| changed) {
            self.order(bundle, name, Order::Remove, self.turn.id);
        }
        self.reassign(name).into_iter().for_each(|record| record.leaving = true);
        self.forget_placements(name);
        Ok(done(changed, format!("Uninstalling the bundles of {name}. It is forgotten when they are gone.")))
    }

    fn check_key(&self, name: &ClusterName, key: &PublicKey) -> Result<(), api::Error> {
        let is_revoked = self.tables.departed.values().any(|revoked| revoked.contains(key));
        let is_shared = self
            .tables
            .clusters
            .iter()
            .any(|(other, record)| other != name && record.key.as_ref() == Some(key));
        if is_revoked || is_shared {
            Err(conflict("that key has been used before; make a new one"))
        } else {
            Ok(())
        }
    }

    fn retire_key(&mut self, name: &ClusterName, key: Option<PublicKey>) {
        self.tables.departed.edit_or(name, Default::default).extend(key);
    }

    pub(crate) fn label_cluster(
        &mut self,
        request: api::LabelCluster,
    ) -> Result<api::Relabelled, api::Error> {
        let api::LabelCluster { name, set, remove, dry_run } = request;
        set.iter().try_for_each(|(key, value)| Selector::validate_label(key, value)).map_err(invalid)?;
        let known = self.cluster(&name)?.cluster.clone();
        let mut cluster = known.clone();
        cluster.labels.retain(|key, _| !remove.contains(key));
        cluster.labels.extend(set);
        let (labels, changed) = (cluster.labels.clone(), cluster != known);

        let mut changes = Vec::new();
        for bundle in self.owners.keys().filter(|_| changed).cloned().collect::<Vec<_>>() {
            let number = self.current_release(&bundle, &cluster);
            let release =
                number.and_then(|number| Some(self.lineage(&bundle)?.releases.get(&number)?.release.clone()));
            let is_held = self.hold(&bundle, &name).is_some();
            changes.extend(
                self.preview(&bundle, release.as_deref(), &cluster)
                    .filter(|it| !is_held || it.after.is_some()),
            );
        }
        let removals =
            changes.iter().filter(|change| change.after.is_none() && change.error.is_none()).count();
        if changed && !dry_run {
            self.describe_cluster(cluster);
        }
        Ok(api::Relabelled { labels, changed, changes, held: removals > self.settings.removal_limit })
    }

    pub(crate) fn pause_cluster(
        &mut self,
        name: &ClusterName,
        paused: bool,
    ) -> Result<api::Done, api::Error> {
        let changed = self.cluster(name)?.paused != paused;
        self.tables.clusters.edit(name).into_iter().for_each(|record| record.paused = paused);
        self.replan_cluster(name);
        Ok(done(changed, format!("Cluster {name} is {}.", pause_words(paused, changed))))
    }

    /// Forgets a cluster. Its agent is sent nothing, and so keeps what it runs.
    pub(crate) fn remove_cluster(&mut self, name: &ClusterName) -> Result<api::Done, api::Error> {
        if !self.tables.clusters.contains_key(name) && self.tables.departed.contains_key(name) {
            return Ok(done(false, format!("Cluster {name} has been removed already.")));
        }
        let key = self.cluster(name)?.key.clone();
        self.retire_key(name, key);
        self.tables.clusters.remove(name);
        self.reports.remove(name);
        self.heard.remove(name);
        self.strike_off(name);
        self.forget_placements(name);
        Ok(done(true, format!("Removed cluster {name}. Its workloads keep running.")))
    }

    /// Sets what targeting and templates know of a cluster that has a record.
    pub(super) fn describe_cluster(&mut self, cluster: Cluster) {
        let name = cluster.name.clone();
        self.reassign(&name).into_iter().for_each(|record| record.cluster = cluster.clone());
        self.update_windows(&name);
        self.forget_placements(&name);
    }

    pub(super) fn update_windows(&mut self, name: &ClusterName) {
        let Some(record) = self.tables.clusters.get(name) else { return };
        let windows = self.windows_of(&record.cluster);
        if windows != record.windows {
            self.reassign(name).into_iter().for_each(|record| record.windows = windows.clone());
        }
    }

    fn forget_placements(&mut self, name: &ClusterName) {
        self.placements.values_mut().for_each(|placements| drop(placements.by_cluster.remove(name)));
        self.replan_cluster(name);
    }
}

/// A join file's record. It lists nothing, so a file that is used months later installs nothing stale.
fn first_assignment(cluster: Cluster, key: PublicKey) -> Assignment {
    let (generation, entries, upcoming, windows) = Default::default();
    Assignment { cluster, key, generation, entries, upcoming, windows }
}
