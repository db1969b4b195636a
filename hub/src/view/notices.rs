//! What needs an operator and belongs to no one deployment.

use std::collections::BTreeSet;

use atoll_protocol::api::{Notice, NoticeReason};

use super::pick::Pick;
use crate::fleet::Fleet;

/// There is room for them on the first page, beside the rest.
const MOST_NOTICES: usize = 200;
const NOTICE_CHARS: usize = 1024;

pub(super) fn notices(fleet: &Fleet, pick: &Pick) -> Vec<Notice> {
    let mut notices = Vec::new();
    let mut add = |reason, workspace: &atoll_protocol::Workspace, name: &str, message: String| {
        let message = message.chars().take(NOTICE_CHARS).collect();
        notices.push(Notice { reason, workspace: workspace.clone(), name: name.to_owned(), message });
    };
    for (key, source) in fleet.tables.sources.iter().filter(|(key, _)| pick.has_source(key)) {
        source
            .errors()
            .into_iter()
            .for_each(|error| add(NoticeReason::SourceFailed, &key.workspace, key.name.as_str(), error));
        fleet
            .held_in(key)
            .into_iter()
            .for_each(|held| add(NoticeReason::RemovalHeld, &key.workspace, key.name.as_str(), held));
    }
    for (bundle, rollout) in fleet.tables.rollouts.iter().filter(|(bundle, _)| pick.has_bundle(bundle)) {
        let (name, position, release) = (bundle.name.as_str(), &rollout.position, rollout.position.release);
        let resume = format!("change the source, or run `atoll resume {name}`");
        for rollback in &rollout.rollbacks {
            let place =
                rollback.selector.as_ref().map(|selector| format!(" where {selector}")).unwrap_or_default();
            let cause = position.halted.as_ref().map(|why| format!(", because {why}")).unwrap_or_default();
            let message =
                format!("release {release} is rolled back to {}{place}{cause}; {resume}", rollback.to);
            add(NoticeReason::RolledBack, &bundle.workspace, name, message);
        }
        match (&position.halted, &position.awaiting) {
            _ if rollout.is_undone() => {}
            (Some(why), _) => add(
                NoticeReason::Halted,
                &bundle.workspace,
                name,
                format!("release {release} is halted, because {why}; {resume}"),
            ),
            (None, Some(partition)) => {
                let message = format!(
                    "release {release} waits to enter partition {partition}; run `atoll approve {name}`"
                );
                add(NoticeReason::AwaitingApproval, &bundle.workspace, name, message);
            }
            (None, None) => {}
        }
    }
    let ahead = pick.bundles().flat_map(|(_, roll)| pick.clusters_where(roll, |lot| lot.is_ahead));
    for name in ahead.collect::<BTreeSet<_>>() {
        let message = format!(
            "it has had later orders than this hub knows of, so the hub was restored from a backup; \
             apply the sources again, or run `atoll approve {name}` to go back to what the hub has"
        );
        add(
            NoticeReason::HubRestored,
            &fleet.tables.clusters[name].cluster.workspace,
            name.as_str(),
            message,
        );
    }
    notices.sort();
    notices.truncate(MOST_NOTICES);
    notices
}
