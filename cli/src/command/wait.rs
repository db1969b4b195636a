//! Waiting for a hub: polling that outlasts its restart, and the end of `atoll apply --wait`.

use std::collections::BTreeSet;
use std::time::Duration;

use atoll_protocol::api::{Deployment, GetStatus, ListSources, NoticeReason, Summary};
use atoll_protocol::status::State;
use atoll_protocol::{SourceName, Workspace};
use tokio::time::{Instant, sleep, timeout};

use crate::client::{CallError, Client};
use crate::error::Error;
use crate::output::phrase::{count, duration, first_of};
use crate::output::{self, Line, Progress, Text, note};
use crate::view;

const FIRST_PAUSE: Duration = Duration::from_millis(15);
const USUAL_PAUSE: Duration = Duration::from_millis(400);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const CLUSTERS_NAMED: usize = 5;

/// Asks a hub the same thing again and again.
#[derive(Default)]
pub(super) struct Poll {
    /// Set after the first answer.
    pause: Option<Duration>,
}

impl Poll {
    /// The next answer. The first comes at once and may fail; after it, a hub that is away is waited for.
    pub(super) async fn next<T>(
        &mut self,
        ask: impl AsyncFn() -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let mut warned = false;
        loop {
            sleep(self.pause.unwrap_or_default()).await;
            let asked = Instant::now();
            match ask().await {
                Err(error) if error.is_transient() && self.pause.is_some() => {
                    if !std::mem::replace(&mut warned, true) {
                        note(output::warning(format!("{error}; trying again")));
                    }
                    self.pause = Some(USUAL_PAUSE);
                }
                answer => {
                    // What is quick is seen to end at once. A large answer is asked for less often, so that
                    // watching does not load the hub.
                    let usual = self.pause.map_or(FIRST_PAUSE, |last| (last + last / 8).min(USUAL_PAUSE));
                    self.pause = Some((asked.elapsed() * 2).clamp(usual, LONGEST_PAUSE));
                    return answer;
                }
            }
        }
    }
}

/// Where a wait stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Ready,
    /// Something may still change by itself, or by an approval that was planned for.
    Moving,
    /// Not all is Ready, and only a person can change that.
    Stuck,
}

/// Waits for the deployments of these sources. Gives the last status, and an error unless all is Ready.
///
/// The hub plans before it acknowledges a change, so no status here is from before the apply.
pub(super) async fn until_settled(
    hub: &Client,
    sources: &[(Workspace, SourceName)],
    limit: Duration,
) -> Result<(Summary, Result<(), Error>), Error> {
    let (mut progress, mut poll) = (Progress::start(), Poll::default());
    let started = Instant::now();
    let (mut status, mut fetching) = poll.next(async || look(hub, sources).await).await?;
    loop {
        match fetching.first().map_or_else(|| verdict(&status), |_| Verdict::Moving) {
            Verdict::Ready => return Ok((status, Ok(()))),
            Verdict::Stuck => {
                let error = not_ready(&status, "failed");
                return Ok((status, Err(error)));
            }
            Verdict::Moving if fetching.is_empty() => {
                let waiting = status.notices.iter().filter(|it| it.reason == NoticeReason::AwaitingApproval);
                let waiting: Vec<_> = waiting.map(|it| format!("{}: {}", it.name, it.message)).collect();
                let tally = view::status::Tally::of(&status.groups);
                let headline =
                    Line::join([tally.line()].into_iter().chain(waiting.into_iter().map(Line::from)), "; ");
                progress.update(tally.ready(), tally.desired(), headline, view::apply::troubles(&status));
            }
            Verdict::Moving => {
                progress.update(0, 1, format!("fetching {}", fetching.join(", ")).into(), Text::default());
            }
        }
        let next = poll.next(async || look(hub, sources).await);
        let Ok(next) = timeout(limit.saturating_sub(started.elapsed()), next).await else { break };
        (status, fetching) = next?;
    }
    let late = format!("not ready after {}", duration(limit.as_secs()));
    let error = match fetching.is_empty() {
        true => not_ready(&status, &late),
        false => Error::advised(
            format!("{late}: the hub is still fetching {}", fetching.join(", ")),
            "run `atoll get sources`",
        ),
    };
    Ok((status, Err(error)))
}

/// The sources' status, and the names of those that the hub has yet to fetch.
async fn look(
    hub: &Client,
    sources: &[(Workspace, SourceName)],
) -> Result<(Summary, Vec<String>), CallError> {
    let (mut summary, mut fetching) = (Summary::default(), Vec::new());
    for source in sources {
        let request = status_of(source);
        // In this order, a source that is no longer pending has its new bundles in the status.
        let listed = hub
            .list(ListSources {
                workspace: request.workspace.clone(),
                name: request.source.clone(),
                after: None,
            })
            .await?;
        fetching.extend(listed.iter().filter(|source| source.pending).map(|source| source.name.to_string()));
        summary.append(hub.summary(request).await?);
    }
    Ok((summary, fetching))
}

pub(super) fn status_of((workspace, source): &(Workspace, SourceName)) -> GetStatus {
    GetStatus { workspace: Some(workspace.clone()), source: Some(source.clone()), ..GetStatus::default() }
}

fn verdict(status: &Summary) -> Verdict {
    use NoticeReason::{Halted, HubRestored, RemovalHeld, RolledBack, SourceFailed};
    let noticed = |reasons: &[NoticeReason]| status.notices.iter().any(|it| reasons.contains(&it.reason));
    let stopped = |deployment: &Deployment| {
        let mut notices = status.notices.iter().filter(|notice| notice.name == deployment.bundle.as_str());
        notices.any(|notice| matches!(notice.reason, Halted | RolledBack))
    };
    let moving = |deployment: &Deployment| match deployment.state {
        State::Ready | State::Skipped | State::Orphaned => false,
        // A rollback that is on its way is seen to its end.
        State::WaitApplied => true,
        _ if stopped(deployment) => false,
        State::ErrApplied | State::Fallback => deployment.error.as_ref().is_some_and(|error| error.retrying),
        State::Removing => !noticed(&[RemovalHeld]),
        State::Modified | State::NotReady | State::OutOfSync | State::Offline | State::Pending => true,
    };
    let mut examples = status.groups.iter().map(|group| &group.example);
    let all_ready = examples.clone().all(|it| matches!(it.state, State::Ready | State::Skipped));
    if examples.any(moving) {
        Verdict::Moving
    } else if all_ready && !noticed(&[SourceFailed, Halted, RolledBack, HubRestored]) {
        Verdict::Ready
    } else {
        Verdict::Stuck
    }
}

/// Names the clusters and the worst cause, for a reader who sees only stderr.
fn not_ready(status: &Summary, what: &str) -> Error {
    let unready =
        status.groups.iter().filter(|it| !matches!(it.example.state, State::Ready | State::Skipped));
    let named = Vec::from_iter(unready.clone().flat_map(|it| &it.clusters).collect::<BTreeSet<_>>());
    let clusters = unready.clone().map(|it| it.count).fold(named.len(), usize::max);
    let is_exact = unready.clone().all(|it| it.count == it.clusters.len());
    let message = match unready.map(|group| &group.example).min_by_key(|deployment| deployment.state) {
        Some(worst) => format!(
            "{what} on {}{} ({}): {} is {} on {}{}",
            if is_exact { "" } else { "at least " },
            count(clusters, "cluster"),
            first_of(&named, clusters, CLUSTERS_NAMED),
            worst.bundle,
            worst.state,
            worst.cluster,
            worst.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default(),
        ),
        None => status.notices.first().map_or(what.to_owned(), |it| format!("{}: {}", it.name, it.message)),
    };
    Error::advised(message, "the hub and the agents carry on; `atoll why` says what to do next")
}

#[cfg(test)]
mod tests {
    use atoll_protocol::status::{Failure, Stage};

    use super::*;
    use crate::view::samples::{deployment, fleet, notice};

    fn failing(retrying: bool) -> Deployment {
        let error = Some(Failure { stage: Stage::Fetch, retrying, message: "no".to_owned() });
        Deployment { error, message: Some("no".to_owned()), ..deployment("web dr", State::Fallback) }
    }

    #[test]
    fn a_failure_ends_the_wait_only_when_it_is_final_and_the_others_are_done() {
        let (ready, busy) = (deployment("web dev", State::Ready), deployment("web dev", State::WaitApplied));
        let skipped = deployment("web eks", State::Skipped);
        assert_eq!(verdict(&fleet([ready.clone(), skipped], [])), Verdict::Ready);
        assert_eq!(verdict(&fleet([busy, failing(false)], [])), Verdict::Moving);
        assert_eq!(verdict(&fleet([ready.clone(), failing(true)], [])), Verdict::Moving);
        assert_eq!(verdict(&fleet([ready, failing(false)], [])), Verdict::Stuck);
    }

    #[test]
    fn clusters_that_are_ready_on_an_older_release_are_no_success() {
        for reason in [NoticeReason::RolledBack, NoticeReason::SourceFailed] {
            let status =
                fleet([deployment("web dev", State::Ready)], [notice(reason, "web", "it was undone")]);
            assert_eq!(verdict(&status), Verdict::Stuck);
            assert_eq!(not_ready(&status, "failed").to_string(), "web: it was undone");
        }
    }

    #[test]
    fn an_approval_of_a_partition_is_waited_for_but_not_a_halt_or_a_held_removal() {
        let judge =
            |state, reason| verdict(&fleet([deployment("web dev", state)], [notice(reason, "web", "")]));
        assert_eq!(judge(State::OutOfSync, NoticeReason::AwaitingApproval), Verdict::Moving);
        assert_eq!(judge(State::OutOfSync, NoticeReason::Halted), Verdict::Stuck);
        assert_eq!(judge(State::Removing, NoticeReason::RemovalHeld), Verdict::Stuck);
    }

    #[test]
    fn the_error_names_the_clusters_and_the_worst_cause() {
        let status = fleet(
            [deployment("web dev", State::Ready), deployment("db a", State::Offline), failing(true)],
            [],
        );
        let said = "not ready after 5m on 2 clusters (a, dr): web is Fallback on dr: no";
        assert_eq!(not_ready(&status, "not ready after 5m").to_string(), said);
    }
}
