//! Statuses for tests.

use std::collections::BTreeMap;

use atoll_protocol::api::{BundleSummary, Deployment, FleetStatus, Notice, NoticeReason, Summary};
use atoll_protocol::status::State;

/// `place` is `BUNDLE CLUSTER`.
pub(crate) fn deployment(place: &str, state: State) -> Deployment {
    let (bundle, cluster) = place.split_once(' ').unwrap();
    Deployment::new(Default::default(), bundle.parse().unwrap(), cluster.parse().unwrap(), state)
}

pub(crate) fn notice(reason: NoticeReason, name: &str, message: &str) -> Notice {
    Notice { reason, workspace: Default::default(), name: name.to_owned(), message: message.to_owned() }
}

pub(crate) fn fleet(deployments: impl Into<Vec<Deployment>>, notices: impl Into<Vec<Notice>>) -> Summary {
    let (deployments, mut bundles) = (deployments.into(), BTreeMap::new());
    for deployment in &deployments {
        let new = || BundleSummary::new(Default::default(), deployment.bundle.clone());
        bundles.entry(deployment.bundle.clone()).or_insert_with(new).add(deployment, 1);
    }
    FleetStatus::new(bundles.into_values().collect(), deployments, notices.into()).into()
}
