//! How one cluster stands in a rollout, from what it was given and what it has said.

use atoll_protocol::status::{BundleStatus, Phase, Reason, Stage, State};

use super::records::{BundleKey, ClusterRecord, Presence};
use super::{Fleet, Placed};
use crate::rollout::{Condition, Holding};

impl Fleet {
    pub(super) fn condition(&self, bundle: &BundleKey, record: &ClusterRecord, placed: &Placed) -> Condition {
        let Some(spec) = placed.spec() else { return Condition::Unreachable { given: None } };
        let (slot, deploy) = (record.slot(bundle), record.deploy(bundle));
        let status = self
            .reported(bundle, &record.cluster.name)
            .filter(|it| slot.is_none_or(|slot| it.since >= slot.effective));
        let holding = match (deploy, status) {
            (Some(deploy), Some(status)) if deploy.held && status.gated => Some(Holding::Available),
            (Some(deploy), _) if deploy.spec == spec => None,
            (_, Some(status)) if is_available(status) => Some(Holding::Available),
            (Some(_), _) => Some(Holding::Unavailable),
            (None, _) if self.has_forerunner(bundle, record) => Some(Holding::Available),
            (None, _) => Some(Holding::Nothing),
        };
        let is_ahead = self.is_left_alone(bundle, record, placed);
        let is_in_doubt = holding.is_some() && self.is_in_doubt(bundle, record, placed);
        let online = match (record.presence, holding) {
            _ if is_ahead || (record.paused && holding.is_some()) => return Condition::Paused,
            (Presence::Online(_), Some(Holding::Unavailable)) if is_in_doubt => {
                return Condition::Updating { since: None };
            }
            _ if is_in_doubt => return Condition::Offline(None),
            (Presence::Online(since), None) => since,
            (Presence::Online(_), Some(holding)) => return Condition::Waiting(holding),
            (Presence::NeverReported, Some(_)) => return Condition::Offline(Some(Holding::Nothing)),
            (Presence::NeverReported | Presence::Offline(_), _) => return Condition::Offline(holding),
        };
        let given = slot.map_or(online, |slot| slot.given.max(online));
        let seen = record.seen.get(&bundle.name);
        let unready = seen.map_or(given, |seen| seen.since.max(given));
        let running =
            status.and_then(|status| status.running.as_ref()).filter(|running| running.spec.is_none());
        let was_ready = running.zip(seen).is_some_and(|(running, seen)| seen.ready == Some(running.revision));
        match status.map(|status| (status.state(), status)) {
            Some((State::Ready | State::Modified, _)) => Condition::Ready,
            Some((State::Fallback | State::ErrApplied, status)) if cannot_fetch(status) => {
                Condition::Unreachable { given: Some(given) }
            }
            Some((State::Fallback | State::ErrApplied, status)) => {
                Condition::Failed(status.message().unwrap_or_default())
            }
            _ if record.air_gapped => Condition::Updating { since: None },
            Some((_, status)) if status.gated => Condition::Updating { since: None },
            _ => Condition::Updating { since: Some(if was_ready { unready } else { given }) },
        }
    }

    /// Whether the cluster runs a bundle that left the source as this one came, and so may be this one renamed.
    fn has_forerunner(&self, bundle: &BundleKey, record: &ClusterRecord) -> bool {
        let (Some(source), Some(lineage)) = (self.source_of(bundle), self.lineage(bundle)) else {
            return false;
        };
        let born = lineage.releases.values().next().map(|edition| edition.scan);
        let mut others = self.tables.sources[&source].bundles.iter();
        others.any(|(name, other)| other.retired == born && record.slots.contains_key(name))
    }
}

pub(super) fn cannot_fetch(status: &BundleStatus) -> bool {
    status.error.as_ref().is_some_and(|error| matches!(error.stage, Stage::Spec | Stage::Fetch))
}

/// Whether the cluster serves some release well, so that changing it is a risk. Drift does not count.
fn is_available(status: &BundleStatus) -> bool {
    matches!(status.phase, Phase::Applied | Phase::Fallback)
        && !status.problems.iter().any(|problem| problem.reason == Reason::NotReady)
}
