//! The state of one bundle on one cluster, from what the hub wants, has ordered and has been told.

use atoll_protocol::Order;
use atoll_protocol::api::{Deployment, RolloutPhase};
use atoll_protocol::status::{Failure, Stage, State};

use super::records::{BundleKey, ClusterRecord, Presence};
use super::{Fleet, Outcome};

impl Fleet {
    /// Whether the bundle selects the cluster, has been ordered there or is reported from there.
    pub(super) fn is_listed(&self, bundle: &BundleKey, record: &ClusterRecord) -> bool {
        let cluster = &record.cluster.name;
        record.slot(bundle).is_some()
            || self.placed(bundle, cluster).is_some_and(|placed| placed.outcome != Outcome::NotSelected)
            || self.reported(bundle, cluster).is_some()
    }

    pub(crate) fn deployment(&self, bundle: &BundleKey, record: &ClusterRecord) -> Deployment {
        let mut row = if_heard(self, bundle, record);
        row.as_of = self.as_of(record);
        match record.presence {
            _ if row.state == State::Skipped || record.air_gapped => {}
            Presence::Online(_) => {}
            Presence::NeverReported => {
                set(&mut row, State::Pending, "the cluster has never reported".to_owned())
            }
            Presence::Offline(_) => {
                row.last_state = self.reported(bundle, &record.cluster.name).map(|status| status.state());
                set(&mut row, State::Offline, "the cluster has missed three heartbeats".to_owned());
            }
        }
        row
    }
}

fn if_heard(fleet: &Fleet, bundle: &BundleKey, record: &ClusterRecord) -> Deployment {
    let (name, cluster) = (&bundle.name, &record.cluster.name);
    let (slot, status, placed) =
        (record.slot(bundle), fleet.reported(bundle, cluster), fleet.placed(bundle, cluster));
    let mut row = match status {
        Some(status) => Deployment::reported(name, cluster, status),
        None => Deployment::new(bundle.workspace.clone(), name.clone(), cluster.clone(), State::WaitApplied),
    };
    let is_stale = slot.is_some_and(|slot| status.is_none_or(|status| status.since < slot.entry.since));
    row.error.take_if(|_| is_stale);
    let placed = placed
        .filter(|placed| placed.is_wanted() || (placed.outcome == Outcome::Skipped && status.is_none()));
    row.wanted = placed.filter(|placed| placed.is_wanted()).map(|placed| placed.release);

    match (slot.map(|slot| &slot.entry.order), placed.map(|placed| &placed.outcome)) {
        _ if fleet.is_ahead(bundle, record) => {
            let message = format!(
                "the cluster has had later orders than this hub knows of, and is left as it is; \
                 apply the source again, or run `atoll approve {cluster}`"
            );
            set(&mut row, State::OutOfSync, message);
        }
        (Some(Order::Remove), _) if is_stale => {
            set(&mut row, State::Removing, "waiting for the cluster to uninstall it".into())
        }
        (Some(Order::Remove), _) => row.state = State::Removing,
        (Some(Order::Deploy(_)), None | Some(Outcome::Skipped)) => {
            let why = fleet
                .hold(bundle, cluster)
                .zip(fleet.source_of(bundle))
                .map(|(hold, source)| fleet.why_held(hold, &source));
            set(&mut row, State::Removing, format!("its removal is held, {}", why.unwrap_or_default()));
        }
        (None, None) => {
            let remedy = format!("apply its source again, or run `atoll delete deployment {cluster} {name}`");
            set(&mut row, State::Orphaned, format!("the hub has no record of it; {remedy}"));
        }
        (None, Some(Outcome::Skipped)) => row.state = State::Skipped,
        (_, Some(Outcome::Error(why))) => {
            row.error = Some(Failure { stage: Stage::Spec, retrying: false, message: why.clone() });
            match row.running {
                Some(running) => set(&mut row, State::Fallback, format!("{why}; keeping release {running}")),
                None => set(&mut row, State::ErrApplied, why.clone()),
            }
        }
        (Some(Order::Deploy(deploy)), _) if is_stale && record.air_gapped => {
            set(
                &mut row,
                State::WaitApplied,
                format!("waiting for a package with release {}, and its receipt", deploy.release),
            );
        }
        (Some(Order::Deploy(deploy)), _) if is_stale => {
            set(
                &mut row,
                State::WaitApplied,
                format!("waiting for the cluster to take release {}", deploy.release),
            );
        }
        (order, Some(_)) => {
            let is_behind = order.and_then(Order::deploy).map(|deploy| deploy.spec)
                != placed.and_then(|placed| placed.spec());
            if is_behind && (order.is_none() || matches!(row.state, State::Ready | State::Modified)) {
                let message = format!(
                    "release {} is held back: {}",
                    row.wanted.unwrap_or_default(),
                    held_by(fleet, bundle, record)
                );
                set(&mut row, State::OutOfSync, message);
            }
        }
    }
    row
}

fn held_by(fleet: &Fleet, bundle: &BundleKey, record: &ClusterRecord) -> &'static str {
    match fleet.tables.rollouts.get(bundle).map(|rollout| rollout.phase()) {
        _ if record.paused => "the cluster is paused",
        _ if fleet.is_paused(bundle) => "the bundle is paused",
        Some(RolloutPhase::Halted) => "the rollout is halted",
        Some(RolloutPhase::AwaitingApproval) => "the rollout waits for approval",
        _ => "the rollout has not reached this cluster",
    }
}

fn set(row: &mut Deployment, state: State, message: String) {
    (row.state, row.message) = (state, Some(message));
}
