//! An operator's orders about rollouts: pause, resume, approve, roll back and resync.

use atoll_protocol::api::RolloutPhase;
use atoll_protocol::event::{Data, Kind};
use atoll_protocol::{ClusterName, Deploy, Order, api};

use super::records::{BundleKey, Rollback, RolloutRecord, Scoped, SourceKey};
use super::{Fleet, conflict, done, not_found};
use crate::rollout::{self, Decision, Position};

impl Fleet {
    pub(crate) fn pause_source(&mut self, key: &SourceKey, paused: bool) -> Result<api::Done, api::Error> {
        let Some(record) = self.tables.sources.edit(key) else {
            return Err(not_found(format!("there is no source {key}")));
        };
        let changed = std::mem::replace(&mut record.paused, paused) != paused;
        if !changed && !paused && record.origin.source().is_some_and(|source| source.paused) {
            return Err(conflict(format!(
                "source {} is paused by its own `spec.paused`; apply it without",
                key.name
            )));
        }
        self.turn.bundles.extend(record.bundles.keys().map(|name| Scoped::new(&key.workspace, name)));
        Ok(done(changed, format!("Source {} is {}.", key.name, pause_words(paused, changed))))
    }

    pub(crate) fn pause_bundle(&mut self, bundle: &BundleKey) -> api::Done {
        let was_paused = std::mem::replace(&mut self.steer(bundle).paused, true);
        done(!was_paused, format!("Bundle {} is paused.", bundle.name))
    }

    /// Ends a pause or, if there is none, a rollback, a halt or the wait for clusters that have failed.
    pub(crate) fn resume_bundle(&mut self, bundle: &BundleKey) -> Result<api::Done, api::Error> {
        let Decision { failed, position, .. } = self.decide(bundle).unwrap_or_default();
        let is_blocked = !position.completed && failed.iter().any(|name| !position.excused.contains(name));
        let (name, is_paused) = (&bundle.name, self.is_paused(bundle));
        let rollout = self.steer(bundle);
        let release = rollout.position.release;
        if std::mem::take(&mut rollout.paused) {
            return Ok(done(true, format!("Bundle {name} is no longer paused.")));
        }
        if rollout.is_undone() {
            rollout.position = Position { release, ..Position::default() };
        } else if rollout.position.halted.take().is_some() || (is_blocked && !is_paused) {
            rollout.position.excused.extend(failed);
        } else if rollout.rollbacks.is_empty() && is_paused {
            return Err(conflict(format!(
                "{name} is paused by its source or by `paused` in its definition; end that"
            )));
        } else if rollout.rollbacks.is_empty() {
            return Ok(done(false, format!("Bundle {name} is not paused, halted or rolled back.")));
        }
        rollout.rollbacks.clear();
        Ok(done(true, format!("Release {release} of {name} goes on.")))
    }

    pub(crate) fn roll_back(&mut self, request: api::RollBack) -> Result<api::Done, api::Error> {
        let bundle = self.find_bundle(request.workspace.as_ref(), request.name.as_str())?;
        let (name, lineage) =
            (&bundle.name, self.lineage(&bundle).filter(|lineage| lineage.retired.is_none()));
        let lineage = lineage
            .ok_or_else(|| conflict(format!("{name} is no longer in its source; put it back there")))?;
        let to = request.to.or_else(|| self.rollback_target(&bundle));
        let to = to.filter(|to| lineage.releases.contains_key(to) && *to < lineage.latest().0).ok_or_else(
            || {
                not_found(format!(
                    "the hub holds no such earlier release of {name}; `atoll history {name}` lists them"
                ))
            },
        )?;
        let rollback =
            Rollback { to, selector: request.selector.filter(|selector| *selector != Default::default()) };
        let is_hit = |name: &&ClusterName| {
            rollback
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&self.tables.clusters[*name].cluster.labels))
        };
        let count = self.wanted_on(&bundle).filter(is_hit).count();
        if count == 0 && rollback.selector.is_some() {
            return Err(not_found(format!("the selector matches no cluster of {name}")));
        }
        let changed = self
            .tables
            .rollouts
            .get(&bundle)
            .is_none_or(|rollout| rollout.rollbacks.last() != Some(&rollback));
        if changed {
            self.undo(&bundle, rollback);
        }
        let until = format!("until its source changes or you run `atoll resume {name}`");
        Ok(done(
            changed,
            format!("{name} goes back to release {to} on {}, {until}.", rollout::clusters(count)),
        ))
    }

    /// The last release that completed or, if none did, that got furthest. Never one that failed or was undone.
    pub(super) fn rollback_target(&self, bundle: &BundleKey) -> Option<u64> {
        let earlier = &self.tables.rollouts.get(bundle)?.earlier;
        let last_in =
            |wanted| earlier.iter().rfind(|(_, phase)| **phase == wanted).map(|(number, _)| *number);
        [RolloutPhase::Completed, RolloutPhase::AwaitingApproval, RolloutPhase::Progressing]
            .into_iter()
            .find_map(last_in)
    }

    pub(super) fn undo(&mut self, bundle: &BundleKey, rollback: Rollback) {
        let (to, place) =
            (rollback.to, rollback.selector.as_ref().map(|it| format!(" where {it}")).unwrap_or_default());
        let rollout = self.steer(bundle);
        rollout
            .rollbacks
            .retain(|earlier| rollback.selector.is_some() && earlier.selector != rollback.selector);
        rollout.rollbacks.push(rollback);
        let data = Data { running: Some(to), message: rollout.position.halted.clone(), ..Data::default() };
        let summary =
            format!("release {} of {} is rolled back to {to}{place}", rollout.position.release, bundle.name);
        self.announce(bundle, Kind::RolledBack, summary, data);
    }

    pub(crate) fn resync(&mut self, request: api::Resync) -> Result<api::Done, api::Error> {
        let bundle = self.find_bundle(request.workspace.as_ref(), request.name.as_str())?;
        request.cluster.iter().try_for_each(|cluster| self.cluster(cluster).map(drop))?;
        let is_whole = request.cluster.is_none() && request.selector.is_none();
        let picked = self.tables.clusters.iter().filter(|(name, record)| {
            request.cluster.as_ref().is_none_or(|it| it == *name)
                && request.selector.as_ref().is_none_or(|it| it.matches(&record.cluster.labels))
        });
        let picked: Vec<_> = picked
            .filter_map(|(name, record)| Some((name.clone(), record.deploy(&bundle)?.clone())))
            .collect();
        // Only all clusters together may move to another version.
        let rollout = self.steer(&bundle);
        rollout
            .pins
            .retain(|release, _| !is_whole || picked.iter().all(|(_, deploy)| deploy.release != *release));
        for (cluster, deploy) in &picked {
            let chart_version = deploy.chart_version.clone().filter(|_| !is_whole);
            let deploy = Deploy { chart_version, resync: self.turn.id.0, ..deploy.clone() };
            self.order(&bundle, cluster, Order::Deploy(deploy), self.turn.id);
        }
        Ok(done(
            !picked.is_empty(),
            format!("{} is resolved afresh on {}.", bundle.name, rollout::clusters(picked.len())),
        ))
    }

    /// The name may be a source's, a bundle's or a cluster's. All that waits under it goes ahead.
    pub(crate) fn approve(&mut self, request: &api::Approve) -> Result<api::Done, api::Error> {
        let (name, workspace) = (request.name.as_str(), request.workspace.as_ref());
        if let Some(partition) = &request.partition {
            return self.approve_partition(&self.find_bundle(workspace, name)?, partition);
        }
        let is_cluster = self.tables.clusters.contains_key(name);
        if !is_cluster
            && self.find_source(workspace, name).is_err()
            && self.find_bundle(workspace, name).is_err()
        {
            return Err(not_found(format!(
                "there is no source, bundle or cluster {name} to approve; `atoll status` names them"
            )));
        }
        let is_named = |fleet: &Self, bundle: &BundleKey| {
            workspace.is_none_or(|workspace| *workspace == bundle.workspace)
                && (bundle.name.as_str() == name
                    || fleet.owners.get(bundle).is_some_and(|source| source.as_str() == name))
        };
        let picks = |fleet: &Self, bundle: &BundleKey, cluster: &ClusterName| {
            cluster.as_str() == name || is_named(fleet, bundle)
        };

        let mut approved = Vec::new();
        match self.release_holds(picks) {
            0 => {}
            count => approved.push(format!("held removals: {count}")),
        }
        let waiting = self.tables.rollouts.iter().filter(|(bundle, _)| is_named(self, bundle));
        let waiting =
            waiting.filter_map(|(bundle, it)| Some((bundle.clone(), it.position.awaiting.clone()?)));
        for (bundle, partition) in waiting.collect::<Vec<_>>() {
            approved.push(format!("partition {partition} of {}", bundle.name));
            self.steer(&bundle).position.approved.insert(partition);
        }
        match self.overrule(picks) {
            0 => {}
            count => approved.push(format!("orders in place of later ones: {count}")),
        }
        Ok(match approved[..] {
            [] => done(false, format!("Nothing of {name} waits for approval.")),
            _ => done(true, format!("Approved {}.", approved.join("; "))),
        })
    }

    fn approve_partition(&mut self, bundle: &BundleKey, partition: &str) -> Result<api::Done, api::Error> {
        let listed = self
            .lineage(bundle)
            .into_iter()
            .flat_map(|lineage| &lineage.latest().1.release.rollout.partitions);
        if !listed.into_iter().any(|listed| listed.manual && listed.name == partition) {
            return Err(not_found(format!("{} has no manual partition named {partition:?}", bundle.name)));
        }
        let changed = self.steer(bundle).position.approved.insert(partition.to_owned());
        Ok(done(changed, format!("Approved partition {partition} of {}.", bundle.name)))
    }

    /// Gives clusters that are ahead of a restored hub its own orders again, as new ones.
    fn overrule(&mut self, picks: impl Fn(&Self, &BundleKey, &ClusterName) -> bool) -> usize {
        let mut ahead = Vec::new();
        for (cluster, record) in self.tables.clusters.iter() {
            for bundle in self
                .owners
                .keys()
                .filter(|bundle| self.is_ahead(bundle, record) && picks(self, bundle, cluster))
            {
                ahead.push((
                    bundle.clone(),
                    cluster.clone(),
                    record.slot(bundle).map(|slot| slot.entry.order.clone()),
                ));
            }
        }
        for (bundle, cluster, order) in &ahead {
            self.reassign(cluster).into_iter().for_each(|record| drop(record.slots.remove(&bundle.name)));
            match order {
                Some(order) => self.order(bundle, cluster, order.clone(), self.turn.id),
                None => self.give(bundle, cluster, None),
            };
            self.turn.bundles.insert(bundle.clone());
        }
        ahead.len()
    }

    /// A bundle's rollout, for a change after which the bundle is planned again.
    fn steer(&mut self, bundle: &BundleKey) -> &mut RolloutRecord {
        self.turn.bundles.insert(bundle.clone());
        self.tables.rollouts.edit_or(bundle, RolloutRecord::default)
    }
}

/// How something stands after a pause or a resumption.
pub(super) fn pause_words(paused: bool, changed: bool) -> &'static str {
    match (paused, changed) {
        (true, _) => "paused",
        (false, true) => "no longer paused",
        (false, false) => "not paused",
    }
}
