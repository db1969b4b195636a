//! Divides a bundle's clusters into the partitions that get a release one after another.

use atoll_bundle::{ClusterGroup, Limit, RolloutStrategy};
use atoll_protocol::Cluster;

const AUTO_THRESHOLD: i64 = 200;
const AUTO_SIZE: Limit = Limit::Percent(25.0);

/// Clusters that get a release together.
#[derive(Debug, PartialEq)]
pub(crate) struct Partition {
    pub(crate) name: String,
    pub(crate) max_unavailable: Option<Limit>,
    pub(crate) manual: bool,
    /// Positions in the list of clusters.
    pub(crate) members: Vec<usize>,
}

/// Each cluster is in one partition: the first that matches it, or else one that goes last. None is empty.
pub(crate) fn divide(
    strategy: &RolloutStrategy,
    clusters: &[&Cluster],
    groups: &[ClusterGroup],
) -> Vec<Partition> {
    let plain = |name: String, members| Partition { name, max_unavailable: None, manual: false, members };
    let mut rest: Vec<_> = (0..clusters.len()).collect();
    let mut partitions = Vec::new();
    for listed in &strategy.partitions {
        let members = rest.extract_if(.., |at| listed.matcher.matches(clusters[*at], groups)).collect();
        let (max_unavailable, manual) = (listed.max_unavailable, listed.manual);
        partitions.push(Partition { max_unavailable, manual, ..plain(listed.name.clone(), members) });
    }
    match automatic_size(strategy, rest.len()) {
        _ if !strategy.partitions.is_empty() => partitions.push(plain("(the rest)".to_owned(), rest)),
        Some(size) => {
            partitions.extend(
                (1..)
                    .zip(rest.chunks(size))
                    .map(|(n, chunk)| plain(format!("partition-{n}"), chunk.to_vec())),
            );
        }
        None => partitions.push(plain("all".to_owned(), rest)),
    }
    partitions.retain(|partition| !partition.members.is_empty());
    partitions
}

/// Under Fleet's defaults no partition waits for another, so a bundle with no strategy has just one.
fn automatic_size(strategy: &RolloutStrategy, clusters: usize) -> Option<usize> {
    let threshold = usize::try_from(strategy.auto_partition_threshold.unwrap_or(AUTO_THRESHOLD)).unwrap_or(0);
    let applies = *strategy != RolloutStrategy::default() && threshold > 0 && clusters >= threshold;
    Some(strategy.auto_partition_size.unwrap_or(AUTO_SIZE).resolve(clusters))
        .filter(|size| applies && *size > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn automatic_partitions_are_sized_as_in_fleet() {
        let cluster = Cluster::new("c".parse().unwrap(), Default::default(), Default::default());
        let strategy = RolloutStrategy { max_unavailable: Some(Limit::Count(1)), ..Default::default() };
        let sizes = |count| {
            divide(&strategy, &vec![&cluster; count], &[])
                .iter()
                .map(|it| it.members.len())
                .collect::<Vec<_>>()
        };
        assert_eq!(sizes(230), [57, 57, 57, 57, 2]);
        assert_eq!(sizes(199), [199]);
    }
}
