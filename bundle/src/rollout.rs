//! `rolloutStrategy`: how fast a release may spread, and what stops it. The hub carries it out.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Matcher;
use crate::read::{Cursor, Read};
use crate::yaml::Shape;

/// A bundle's `rolloutStrategy` as written. What is absent is left to the hub's defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    /// How many clusters may be unavailable at once, of the bundle and by default of each partition.
    pub max_unavailable: Option<Limit>,
    /// How many unavailable partitions are tolerated.
    pub max_unavailable_partitions: Option<Limit>,
    /// The size of each automatic partition.
    pub auto_partition_size: Option<Limit>,
    /// With fewer clusters than this there is one automatic partition.
    pub auto_partition_threshold: Option<i64>,
    /// How many first installs one pass may start.
    pub max_new: Option<i64>,
    /// In order. With any, there are no automatic ones.
    pub partitions: Vec<Partition>,
    /// How long a partition must stay ready before the next starts.
    pub soak: Option<Duration>,
    /// How long a cluster may take to become ready before it counts as failed.
    pub progress_deadline: Option<Duration>,
    /// How many failed clusters are tolerated.
    pub max_failures: Option<Limit>,
    /// What happens past that.
    pub on_failure: Option<OnFailure>,
}

/// Clusters that get a release together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Partition {
    /// As written, or else `partition-1` and so on by position.
    pub name: String,
    /// Its members.
    pub matcher: Matcher,
    /// Takes the place of the strategy's.
    pub max_unavailable: Option<Limit>,
    /// It waits for an operator's approval.
    pub manual: bool,
}

/// What a rollout does when too many clusters have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    /// Go no further.
    #[default]
    Halt,
    /// Put the clusters that have the release back on the one before.
    Rollback,
}

/// A number of clusters or partitions, or a share of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Limit {
    /// So many.
    Count(i64),
    /// Out of 100.
    Percent(f64),
}

impl Limit {
    /// How many that is out of `count`. A share is rounded down, but never to 0; and of none it is 1.
    pub fn resolve(self, count: usize) -> usize {
        match self {
            _ if count == 0 => 1,
            Self::Count(limit) => usize::try_from(limit).unwrap_or(0).min(count),
            Self::Percent(share) => ((count as f64 * share / 100.0) as usize).clamp(1, count),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.strip_suffix('%') {
            Some(share) => share.parse().ok().filter(|share: &f64| share.is_finite()).map(Self::Percent),
            None => text.parse().ok().filter(|&count| count > 0).map(Self::Count),
        }
    }
}

impl Read for Limit {
    fn read(mut at: Cursor<'_>) -> Option<Self> {
        let limit = match &at.node.shape {
            Shape::Scalar(value) => value.as_i64().map(Self::Count).or_else(|| Self::parse(value.as_str()?)),
            _ => None,
        };
        limit.or_else(|| at.invalid("write a whole number such as 2, or a percentage such as 25%"))
    }
}

impl Read for OnFailure {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.choice(&[("halt", Self::Halt), ("rollback", Self::Rollback)])
    }
}

impl Read for Partition {
    fn read(at: Cursor<'_>) -> Option<Self> {
        at.fields(|fields| Self {
            name: fields.get("name"),
            matcher: Matcher::read(fields),
            max_unavailable: fields.optional("maxUnavailable"),
            manual: fields.get("manual"),
        })
    }
}

impl Read for RolloutStrategy {
    fn read(at: Cursor<'_>) -> Option<Self> {
        let mut strategy = at.fields(|fields| Self {
            max_unavailable: fields.optional("maxUnavailable"),
            max_unavailable_partitions: fields.optional("maxUnavailablePartitions"),
            auto_partition_size: fields.optional("autoPartitionSize"),
            auto_partition_threshold: fields.optional("autoPartitionThreshold"),
            max_new: fields.optional("maxNew"),
            partitions: fields.get("partitions"),
            soak: fields.optional("soak"),
            progress_deadline: fields.optional("progressDeadline"),
            max_failures: fields.optional("maxFailures"),
            on_failure: fields.optional("onFailure"),
        })?;
        for (index, partition) in strategy.partitions.iter_mut().enumerate() {
            if partition.name.is_empty() {
                partition.name = format!("partition-{}", index + 1);
            }
        }
        Some(strategy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_resolve_with_fleets_rounding() {
        for (limit, count, resolved) in [
            (Limit::Percent(25.0), 230, 57),
            (Limit::Percent(0.0), 10, 1),
            (Limit::Percent(12.5), 16, 2),
            (Limit::Percent(250.0), 4, 4),
            (Limit::Count(0), 10, 0),
            (Limit::Count(-3), 10, 0),
            (Limit::Count(11), 10, 10),
            (Limit::Count(0), 0, 1),
        ] {
            assert_eq!(limit.resolve(count), resolved, "{limit:?} of {count}");
        }
    }
}
