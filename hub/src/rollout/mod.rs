//! Which clusters may be given a release now: a pure function of where the rollout stood, how its
//! clusters fare, and the time.
//!
//! Fleet's limits keep their meaning. A strategy that sets `soak`, `progressDeadline`, `maxFailures` or
//! `onFailure` is *guarded*: each partition must finish before the next begins, and failures stop it.
//! A cluster that is silent, paused or cut off from its registry is neither a success nor a failure.

mod partition;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use atoll_bundle::{Limit, RolloutStrategy};
use atoll_protocol::ClusterName;
use atoll_protocol::api::{self, PartitionPhase, RolloutPhase};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::partition::{Partition, divide};

const ALL: Limit = Limit::Percent(100.0);
/// Between the passes that `maxNew` limits.
const PASS: Duration = Duration::from_secs(1);

/// One of the clusters that a release is for.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) name: ClusterName,
    pub(crate) condition: Condition,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    /// It has not been given the release.
    Waiting(Holding),
    /// Since it got the release, or was last ready at it. `None` while it waits for a window or a dependency.
    Updating {
        since: Option<Timestamp>,
    },
    Ready,
    Failed(String),
    /// It cannot fetch the release, or has no spec for it.
    Unreachable {
        given: Option<Timestamp>,
    },
    /// `None` if it has been given the release.
    Offline(Option<Holding>),
    Paused,
}

/// What a cluster has of the bundle before it is given the release.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Holding {
    Nothing,
    Available,
    Unavailable,
}

/// Where a rollout stands. It is stored, so it survives a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Position {
    pub(crate) release: u64,
    pub(crate) started: bool,
    pub(crate) completed: bool,
    /// Why it has stopped.
    pub(crate) halted: Option<String>,
    /// The manual partition that is next.
    pub(crate) awaiting: Option<String>,
    pub(crate) approved: BTreeSet<String>,
    pub(crate) done: BTreeSet<String>,
    /// Since when each partition that is soaking has been Ready.
    pub(crate) soaking: BTreeMap<String, Timestamp>,
    /// Clusters whose failures an operator has seen, and resumed in spite of.
    pub(crate) excused: BTreeSet<ClusterName>,
    /// When `maxNew` last held an install back.
    pub(crate) paced: Option<Timestamp>,
}

/// All that one pass reads.
pub(crate) struct Rollout<'a> {
    pub(crate) strategy: &'a RolloutStrategy,
    pub(crate) members: &'a [Member],
    pub(crate) partitions: &'a [Partition],
    /// Nothing may be given: the bundle is paused or rolled back.
    pub(crate) frozen: bool,
    pub(crate) now: Timestamp,
}

/// What one pass decides.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub(crate) position: Position,
    /// The members to give the release to.
    pub(crate) give: Vec<ClusterName>,
    /// A member that the rollout still has to see to. While it stays so, the others change little.
    pub(crate) laggard: Option<ClusterName>,
    pub(crate) partitions: Vec<api::Partition>,
    pub(crate) failed: BTreeSet<ClusterName>,
    /// What it waits for.
    pub(crate) waiting: Option<String>,
    /// When time alone may change the decision.
    pub(crate) wake: Option<Timestamp>,
}

impl Position {
    pub(crate) fn phase(&self) -> RolloutPhase {
        match self {
            Self { halted: Some(_), .. } => RolloutPhase::Halted,
            Self { completed: true, .. } => RolloutPhase::Completed,
            Self { awaiting: Some(_), .. } => RolloutPhase::AwaitingApproval,
            _ => RolloutPhase::Progressing,
        }
    }
}

/// How many more clusters one pass may disturb.
struct Budget {
    unavailable: usize,
    installs: usize,
}

impl Rollout<'_> {
    pub(crate) fn decide(&self, position: &Position) -> Decision {
        let mut decision = Decision { position: position.clone(), ..Decision::default() };
        let tallies: Vec<_> =
            self.partitions.iter().map(|partition| self.tally(partition, &mut decision)).collect();
        let is_moving = |position: &Position| !self.frozen && position.halted.is_none();
        if is_moving(position) && !position.completed {
            decision.position.halted = self.cause_to_halt(&decision);
        }
        let moving = is_moving(&decision.position);
        if moving {
            decision.position.awaiting = None;
            decision.position.started |= !self.members.is_empty();
        }

        let mut budget = self.budget(position);
        let mut tolerated =
            self.strategy.max_unavailable_partitions.map_or(0, |limit| limit.resolve(self.partitions.len()));
        let mut is_open = moving;
        for (partition, mut tally) in self.partitions.iter().zip(tallies) {
            let position = &mut decision.position;
            let is_settled = position.completed || position.done.contains(&partition.name);
            if is_open && partition.manual && !is_settled && !position.approved.contains(&partition.name) {
                position.awaiting = Some(partition.name.clone());
                decision.waiting.get_or_insert(format!("partition {} waits for approval", partition.name));
                (tally.phase, is_open) = (PartitionPhase::AwaitingApproval, false);
            }
            if is_open {
                self.give(partition, &mut budget, &mut decision);
                self.advance(partition, &mut tally, &mut decision);
                if !decision.position.completed && !self.lets_pass(partition, &tally) {
                    is_open = tolerated > 0;
                    tolerated = tolerated.saturating_sub(1);
                }
            } else if is_settled {
                tally.phase = PartitionPhase::Done;
            } else if tally.ready + tally.updating + tally.failed > 0
                && tally.phase == PartitionPhase::Waiting
            {
                tally.phase = PartitionPhase::Updating;
            }
            decision.partitions.push(tally);
        }
        let all_done = decision.partitions.iter().all(|tally| tally.phase == PartitionPhase::Done);
        decision.position.completed |= moving && all_done && !self.members.is_empty();
        decision.laggard = self.laggard(&decision);
        decision
    }

    /// Decides for a few members without the others, if a pass over all would leave the position as it is
    /// and give to the same. The few are all that have changed since the last pass, and its laggard if it
    /// had one.
    pub(crate) fn decide_alone(&self, position: &Position, had_laggard: bool) -> Option<Decision> {
        if self.frozen || position.halted.is_some() {
            return Some(Decision::default());
        }
        let is_free = *self.strategy == RolloutStrategy::default();
        let decision = self.decide(position);
        let is_valid = if position.completed {
            let needs_room = |member: &Member| member.condition == Condition::Waiting(Holding::Available);
            let needs_pace =
                self.strategy.max_new.is_some() && (decision.wake.is_some() || !decision.give.is_empty());
            is_free || !(had_laggard || needs_pace || self.members.iter().any(needs_room))
        } else {
            is_free && (decision.laggard.is_some() || !had_laggard)
        };
        (is_valid && decision.position == *position).then_some(decision)
    }

    /// Until the rollout completes, a member that keeps it from that. Afterwards, one that waits for its turn.
    /// Reports tend to come in the order of the members, so the last one stays longest.
    fn laggard(&self, decision: &Decision) -> Option<ClusterName> {
        let given: BTreeSet<_> = decision.give.iter().filter(|_| decision.position.completed).collect();
        let lags = |member: &&Member| match member.condition {
            Condition::Waiting(_) if decision.position.completed => !given.contains(&member.name),
            _ if decision.position.completed => false,
            Condition::Waiting(_) | Condition::Updating { .. } => {
                !decision.position.excused.contains(&member.name)
            }
            Condition::Failed(_) => true,
            _ => false,
        };
        self.members.iter().rfind(lags).map(|member| member.name.clone())
    }

    fn is_guarded(&self) -> bool {
        let RolloutStrategy { soak, progress_deadline, max_failures, on_failure, .. } = self.strategy;
        soak.is_some() || progress_deadline.is_some() || max_failures.is_some() || on_failure.is_some()
    }

    fn members<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = &'a Member> {
        partition.members.iter().map(|&at| &self.members[at])
    }

    /// Counts a partition's clusters, and notes the failed ones and the next deadline.
    fn tally(&self, partition: &Partition, decision: &mut Decision) -> api::Partition {
        let mut tally = api::Partition { name: partition.name.clone(), ..Default::default() };
        let has_success = self.members(partition).any(|member| member.condition == Condition::Ready);
        let is_done = decision.position.done.contains(&partition.name);
        for member in self.members(partition) {
            let clock = match member.condition {
                Condition::Updating { since } => since,
                // If no cluster can fetch it, the fault is likely the release's.
                Condition::Unreachable { given } if !has_success && !is_done => given,
                _ => None,
            };
            let limit = self.strategy.progress_deadline.filter(|_| !decision.position.completed);
            let deadline = clock.zip(limit).map(|(start, limit)| after(start, limit));
            decision.wake_by(deadline.filter(|deadline| *deadline > self.now));
            let is_late = deadline.is_some_and(|deadline| deadline <= self.now);
            let has_failed = is_late || matches!(member.condition, Condition::Failed(_));
            decision.failed.extend(has_failed.then(|| member.name.clone()));
            *match member.condition {
                _ if has_failed => &mut tally.failed,
                Condition::Waiting(_) => &mut tally.waiting,
                Condition::Updating { .. } | Condition::Failed(_) => &mut tally.updating,
                Condition::Ready => &mut tally.ready,
                Condition::Unreachable { .. } => &mut tally.unreachable,
                Condition::Offline(_) => &mut tally.offline,
                Condition::Paused => &mut tally.paused,
            } += 1;
        }
        tally
    }

    fn cause_to_halt(&self, decision: &Decision) -> Option<String> {
        let failed: Vec<_> =
            decision.failed.iter().filter(|name| !decision.position.excused.contains(*name)).collect();
        let allowed = self.strategy.max_failures.map_or(0, |limit| limit.resolve(self.members.len()));
        let first = *failed.iter().min().filter(|_| self.is_guarded() && failed.len() > allowed)?;
        let why = match &self.members.iter().find(|member| member.name == *first)?.condition {
            Condition::Failed(why) => why,
            _ => "it was not ready within progressDeadline",
        };
        Some(match failed.len() {
            1 => format!("it failed on {first}: {why}"),
            count => format!("it failed on {count} clusters, such as {first}: {why}"),
        })
    }

    fn budget(&self, position: &Position) -> Budget {
        let limit = self.strategy.max_unavailable.unwrap_or(ALL).resolve(self.members.len());
        let installs = match self.strategy.max_new.filter(|most| *most > 0) {
            Some(_) if position.paced.is_some_and(|paced| self.now < after(paced, PASS)) => 0,
            Some(most) => most.try_into().unwrap_or(usize::MAX),
            None => usize::MAX,
        };
        Budget { unavailable: room(limit, self.members.iter(), position), installs }
    }

    fn limit(&self, partition: &Partition) -> usize {
        partition
            .max_unavailable
            .or(self.strategy.max_unavailable)
            .unwrap_or(ALL)
            .resolve(partition.members.len())
    }

    /// Gives the release to whoever has nothing to lose, and to as many others as the limits allow.
    fn give(&self, partition: &Partition, budget: &mut Budget, decision: &mut Decision) {
        let mut room = room(self.limit(partition), self.members(partition), &decision.position);
        // Silent clusters may all return at once, so under a limit or a guard each waits until it does.
        let is_limited = partition.max_unavailable.or(self.strategy.max_unavailable).is_some()
            || (self.is_guarded() && !decision.position.completed);
        let had_installs = budget.installs > 0;
        for member in self.members(partition) {
            match member.condition {
                Condition::Waiting(Holding::Nothing) | Condition::Offline(Some(Holding::Nothing)) => {
                    if budget.installs == 0 {
                        decision.position.paced =
                            Some(self.now).filter(|_| had_installs).or(decision.position.paced);
                        decision.wake_by(Some(after(
                            decision.position.paced.unwrap_or(self.now).max(self.now),
                            PASS,
                        )));
                        continue;
                    }
                    budget.installs -= 1;
                }
                Condition::Waiting(Holding::Unavailable) => {}
                Condition::Offline(Some(_)) if !is_limited => {}
                Condition::Waiting(Holding::Available) if room > 0 && budget.unavailable > 0 => {
                    (room, budget.unavailable) = (room - 1, budget.unavailable - 1);
                }
                _ => continue,
            }
            decision.give.push(member.name.clone());
        }
    }

    /// Moves an open partition on: from updating, through its soak, to done.
    fn advance(&self, partition: &Partition, tally: &mut api::Partition, decision: &mut Decision) {
        let (name, position) = (&partition.name, &mut decision.position);
        let is_excused = |member: &Member| position.excused.contains(&member.name);
        let busy = self.members(partition).filter(|member| {
            matches!(member.condition, Condition::Waiting(_) | Condition::Updating { .. })
                && !is_excused(member)
                && !decision.failed.contains(&member.name)
        });
        let waiting = match (busy.count(), tally.ready) {
            _ if position.completed || position.done.contains(name) => {
                return tally.phase = PartitionPhase::Done;
            }
            (1.., _) if tally.updating > 0 => Some(format!("{} to be ready", clusters(tally.updating))),
            (1.., _)
                if let Some(name) = decision.failed.iter().find(|name| !position.excused.contains(*name)) =>
            {
                Some(format!("{name} to recover, or for `atoll resume` to go on in spite of it"))
            }
            _ if tally.failed > 0 && !self.is_guarded() => {
                Some(format!("{} to recover", clusters(tally.failed)))
            }
            (1.., _) => {
                Some("unavailable clusters to recover, so that maxUnavailable allows the next".to_owned())
            }
            (0, 0) => Some(
                "one cluster to run the release; all are offline, paused, failed or cannot fetch it"
                    .to_owned(),
            ),
            (0, _) => None,
        };
        if let Some(what) = waiting {
            position.soaking.remove(name);
            decision.waiting.get_or_insert(format!("partition {name} waits for {what}"));
            return tally.phase = PartitionPhase::Updating;
        }
        let until = after(
            *position.soaking.entry(name.clone()).or_insert(self.now),
            self.strategy.soak.unwrap_or_default(),
        );
        if self.now < until {
            (tally.phase, tally.soak_until) = (PartitionPhase::Soaking, Some(until));
            decision.waiting.get_or_insert(format!("partition {name} is soaking"));
            return decision.wake_by(Some(until));
        }
        position.soaking.remove(name);
        position.done.insert(name.clone());
        tally.phase = PartitionPhase::Done;
    }

    /// Whether the next partition may begin.
    fn lets_pass(&self, partition: &Partition, tally: &api::Partition) -> bool {
        let is_done = tally.phase == PartitionPhase::Done;
        if self.is_guarded() {
            return is_done;
        }
        (is_done || tally.ready > 0) && tally.waiting + tally.updating + tally.failed <= self.limit(partition)
    }
}

impl Decision {
    fn wake_by(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }
}

/// How many more of these may become unavailable. In Fleet a limit of 0 updates nobody; here, one at a time.
fn room<'a>(limit: usize, members: impl Iterator<Item = &'a Member>, position: &Position) -> usize {
    let unavailable = members.filter(|member| {
        matches!(
            member.condition,
            Condition::Updating { .. } | Condition::Failed(_) | Condition::Waiting(Holding::Unavailable)
        ) && !position.excused.contains(&member.name)
    });
    limit.max(1).saturating_sub(unavailable.count())
}

fn after(start: Timestamp, duration: Duration) -> Timestamp {
    start.checked_add(duration).unwrap_or(Timestamp::MAX)
}

pub(crate) fn clusters(count: usize) -> String {
    format!("{count} cluster{}", if count == 1 { "" } else { "s" })
}
