//! Ordering removals, and holding back those that look like accidents.

use std::collections::BTreeSet;

use atoll_protocol::event::{Data, Kind};
use atoll_protocol::{ClusterName, Order, api};

use super::records::{BundleKey, Hold, Holds, Scoped, SourceKey};
use super::{Agenda, Fleet, Placed, conflict, done, not_found};

impl Fleet {
    pub(crate) fn hold(&self, bundle: &BundleKey, cluster: &ClusterName) -> Option<Hold> {
        self.tables.holds.get(&bundle.workspace)?.held.get(&bundle.name)?.get(cluster).copied()
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = (BundleKey, &ClusterName, Hold)> {
        self.tables.holds.iter().flat_map(|(workspace, holds)| {
            holds.held.iter().flat_map(move |(bundle, clusters)| {
                clusters.iter().map(move |(cluster, hold)| (Scoped::new(workspace, bundle), cluster, *hold))
            })
        })
    }

    /// Why removals of a source's bundles wait, if any do.
    pub(crate) fn held_in(&self, source: &SourceKey) -> Option<String> {
        let holds: Vec<_> =
            self.holds().filter(|(bundle, ..)| self.source_of(bundle).as_ref() == Some(source)).collect();
        let count = match holds.len() {
            1 => "1 removal is".to_owned(),
            count => format!("{count} removals are"),
        };
        Some(format!("{count} held, {}", self.why_held(holds.iter().map(|(.., hold)| *hold).min()?, source)))
    }

    pub(crate) fn why_held(&self, hold: Hold, source: &SourceKey) -> String {
        let (name, limit) = (&source.name, self.settings.removal_limit);
        match hold {
            Hold::FaultyScan => {
                format!("because the source has faults; mend them, or run `atoll approve {name}`")
            }
            Hold::TooMany => {
                format!("because one change would uninstall more than {limit}; run `atoll approve {name}`")
            }
        }
    }

    /// Looks at those of these deployments that are no longer wanted, as one change.
    pub(super) fn order_removals(&mut self, planned: &Agenda) {
        let (mut due, mut held) = (Vec::new(), Vec::new());
        for (bundle, scope) in planned.iter() {
            let Some(source) = self.source_of(bundle) else { continue };
            let is_faulty = self.tables.sources[&source].is_faulty();
            let is_suspect = is_faulty && self.turn.scanned.contains(&source);
            let mut standing = BTreeSet::new();
            for cluster in &self.clusters_in(scope) {
                if self.placed(bundle, cluster).is_some_and(Placed::is_wanted)
                    || self.tables.clusters.get(cluster).is_none_or(|record| record.deploy(bundle).is_none())
                {
                    continue;
                }
                match self.hold(bundle, cluster).filter(|hold| is_faulty || *hold == Hold::TooMany) {
                    Some(_) => _ = standing.insert(cluster.clone()),
                    None if is_suspect => held.push((bundle.clone(), cluster.clone(), Hold::FaultyScan)),
                    None => due.push((bundle.clone(), cluster.clone())),
                }
            }
            self.keep_holds(bundle, |cluster| !scope.contains(cluster) || standing.contains(cluster));
        }
        if due.len() > self.settings.removal_limit {
            held.extend(due.drain(..).map(|(bundle, cluster)| (bundle, cluster, Hold::TooMany)));
        }
        due.iter().for_each(|(bundle, cluster)| self.order_removal(bundle, cluster));

        let sources: BTreeSet<_> = held.iter().filter_map(|(bundle, ..)| self.source_of(bundle)).collect();
        for (bundle, cluster, hold) in held {
            let holds = self.tables.holds.edit_or(&bundle.workspace, Holds::default);
            holds.held.entry(bundle.name).or_default().insert(cluster, hold);
        }
        for source in sources {
            let message = self.held_in(&source);
            let summary = format!("source {}: {}", source.name, message.as_deref().unwrap_or_default());
            let data = Data {
                workspace: source.workspace.clone(),
                source: Some(source.name),
                message,
                ..Data::default()
            };
            let outbox = &mut self.tables.holds.edit_or(&source.workspace, Holds::default).outbox;
            outbox.push(
                format!("/atoll/workspaces/{}", source.workspace),
                Kind::RemovalHeld,
                &summary,
                data,
                self.now,
            );
        }
    }

    /// Lets the held removals go that pass the test, and counts them.
    pub(super) fn release_holds(&mut self, picks: impl Fn(&Self, &BundleKey, &ClusterName) -> bool) -> usize {
        let picked = self.holds().filter(|(bundle, cluster, _)| picks(self, bundle, cluster));
        let picked: Vec<_> = picked.map(|(bundle, cluster, _)| (bundle, cluster.clone())).collect();
        for (bundle, cluster) in &picked {
            self.order_removal(bundle, cluster);
            self.turn.bundles.insert(bundle.clone());
        }
        picked.len()
    }

    pub(crate) fn delete_deployment(
        &mut self,
        request: api::DeleteDeployment,
    ) -> Result<api::Done, api::Error> {
        let api::DeleteDeployment { cluster, bundle: name } = request;
        let slot = self.cluster(&cluster)?.slots.get(&name);
        let reported = self.reports.get(&cluster).and_then(|report| report.bundles.get(&name));
        let workspace = slot.map(|slot| &slot.entry.workspace).or(reported.map(|status| &status.workspace));
        let bundle =
            Scoped::new(workspace.ok_or_else(|| not_found(format!("{cluster} does not run {name}")))?, &name);
        if slot.is_some_and(|slot| slot.entry.order == Order::Remove) {
            return Ok(done(false, format!("{name} is already being removed from {cluster}")));
        }
        if self.placed(&bundle, &cluster).is_some_and(Placed::is_wanted) {
            let remedy = "change the bundle's targets or the cluster's labels";
            return Err(conflict(format!(
                "{name} is meant to run on {cluster}, and would be installed again; {remedy}"
            )));
        }
        self.order_removal(&bundle, &cluster);
        self.turn.bundles.insert(bundle);
        Ok(done(true, format!("Removing {name} from {cluster}.")))
    }

    /// Drops retired bundles that no cluster has any more, and deleted sources with no bundle left.
    pub(super) fn forget_uninstalled(&mut self, planned: &Agenda) {
        for (bundle, _) in planned.iter() {
            let is_placed = || self.tables.clusters.values().any(|record| record.slot(bundle).is_some());
            if self.lineage(bundle).is_some_and(|lineage| lineage.retired.is_none() || is_placed()) {
                continue;
            }
            if let Some(record) = self.source_of(bundle).and_then(|source| self.tables.sources.edit(&source))
            {
                record.bundles.remove(&bundle.name);
            }
            self.owners.remove(bundle);
            self.placements.remove(bundle);
            self.alarms.remove(bundle);
            self.laggards.remove(bundle);
            self.tables.rollouts.remove(bundle);
        }
        let emptied =
            self.tables.sources.iter().filter(|(_, record)| record.deleted && record.bundles.is_empty());
        for source in emptied.map(|(source, _)| source.clone()).collect::<Vec<_>>() {
            self.tables.sources.remove(&source);
        }
    }

    fn order_removal(&mut self, bundle: &BundleKey, cluster: &ClusterName) {
        let scan = self.lineage(bundle).and_then(|lineage| lineage.retired).unwrap_or(self.turn.id);
        self.order(bundle, cluster, Order::Remove, scan);
    }

    fn keep_holds(&mut self, bundle: &BundleKey, keeps: impl Fn(&ClusterName) -> bool) {
        self.tables.holds.update(&bundle.workspace, |holds| {
            let Some(clusters) = holds.held.get_mut(&bundle.name) else { return false };
            let dropped = clusters.extract_if(.., |cluster, _| !keeps(cluster)).count();
            holds.held.retain(|_, clusters| !clusters.is_empty());
            dropped > 0
        });
    }
}
