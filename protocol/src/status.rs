//! What an agent says about its cluster.
//!
//! A [`Status`] is a function of the cluster's state: it holds no time, retry count, ephemeral port
//! or temporary path, and everything in it is sorted. So the same state has the same digest.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::codec::{compress, is_default};
use crate::{BundleName, ClusterName, Digest, Document, Generation, Workspace, limits};

/// A status as it is sent, with what must stay outside its digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Whom it is from.
    pub cluster: ClusterName,
    /// Orders a cluster's reports. The hub takes only a higher one.
    pub counter: u64,
    /// The cluster's state.
    pub status: Status,
    /// Each bundle's latest heal. A heal restores the state, so the status shows no trace of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub heals: BTreeMap<BundleName, Heal>,
}

/// Drift that was corrected.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heal {
    /// Rises with each heal of the bundle.
    pub counter: u64,
    /// What was wrong.
    pub problem: Problem,
}

/// Every bundle on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// That of the assignment that the agent has taken in.
    pub generation: Generation,
    /// A bundle is listed until nothing of it is left to do on the cluster.
    pub bundles: BTreeMap<BundleName, BundleStatus>,
}

/// One deployment, as its agent sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BundleStatus {
    /// Where the bundle is defined.
    pub workspace: Workspace,
    /// The `since` of the entry that the agent holds, and that the rest of this status is about.
    pub since: Generation,
    /// How far the agent has got with that entry.
    pub phase: Phase,
    /// The assignment no longer lists the bundle.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// What the entry asks for, unless it is a removal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wanted: Option<Wanted>,
    /// The revision that is being rolled out or maintained.
    #[serde(default, skip_serializing_if = "is_default")]
    pub running: Option<Running>,
    /// What the agent waits for, such as "waiting for bundle db to be Ready".
    #[serde(default, skip_serializing_if = "is_default")]
    pub waiting: Option<String>,
    /// It may not begin to apply: it waits for a window, a dependency or its turn in the rollout.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gated: bool,
    /// The failure to resolve, apply or remove.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<Failure>,
    /// What maintenance found, worst first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub problems: Vec<Problem>,
    /// How many further problems are not listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_problems: usize,
}

/// An agent's progress with one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    /// It is resolving, waiting or rolling out.
    Progressing,
    /// The wanted spec is applied.
    Applied,
    /// The wanted spec could not be resolved or was undone, and an earlier revision is maintained.
    Fallback,
    /// The wanted spec failed, and there is nothing to fall back to or it is partly applied.
    Failed,
    /// It is uninstalling.
    Removing,
}

/// The spec that an agent was asked to run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wanted {
    /// The release's number.
    pub release: u64,
    /// The spec's digest.
    pub spec: Digest,
}

/// A stored revision.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Running {
    /// The latest release that it stands for.
    pub release: u64,
    /// Counts the bundle's revisions on this cluster, from 1.
    pub revision: u64,
    /// The digest of the spec that it stands for, where that is not the wanted one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spec: Option<Digest>,
    /// What its remote chart resolved to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<Box<ResolvedChart>>,
}

/// Exactly which chart a revision was rendered from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ResolvedChart {
    /// From its `Chart.yaml`.
    pub name: String,
    /// From its `Chart.yaml`.
    pub version: String,
    /// Of its archive, or of its files if it came from Git.
    pub digest: Digest,
}

/// Why the wanted spec is not running.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Failure {
    /// The step that failed.
    pub stage: Stage,
    /// Whether the agent tries again by itself. If not, it waits for the inputs to change.
    pub retrying: bool,
    /// The cause.
    pub message: String,
}

/// The steps from an entry to running objects, and back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// Getting the spec and its files from the hub.
    Spec,
    /// Getting the chart and its dependencies.
    Fetch,
    /// Reading `valuesFrom`.
    Values,
    /// Opening files that SOPS has encrypted.
    Decrypt,
    /// Running Helm, kustomize or overlays.
    Render,
    /// Checking the objects, by rule and by dry run.
    Check,
    /// Writing or reading a stored revision.
    Store,
    /// Working out `dependsOn`.
    Dependencies,
    /// Running a Helm hook.
    Hook,
    /// Applying objects.
    Apply,
    /// Waiting for objects to be ready.
    Wait,
    /// Deleting objects.
    Prune,
    /// A step that a later agent has added.
    #[serde(other)]
    Other,
}

/// Something wrong with one object. Problems sort worst first, then by object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Problem {
    /// What kind of problem it is.
    pub reason: Reason,
    /// The object's kind.
    pub kind: String,
    /// The object's namespace, unless it is cluster-scoped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    /// For `NotOwned`: the bundle or Helm release that has it, if it says.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    /// The particulars: the fields that differ, why it is not ready, why healing failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: Option<String>,
}

/// The kinds of [`Problem`], worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    /// It drifted, and putting it right failed or keeps being undone.
    HealFailed,
    /// It exists and belongs to someone else.
    NotOwned,
    /// It does not exist.
    Missing,
    /// A field that the bundle sets has another value.
    Modified,
    /// It is as it should be, and does not work yet.
    NotReady,
}

/// A deployment's state. States sort worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    /// The wanted release failed, and there is nothing to fall back to or it is partly applied.
    ErrApplied,
    /// The wanted release could not be resolved or was undone; an earlier revision is maintained.
    Fallback,
    /// Assigned and not yet applied.
    WaitApplied,
    /// Applied; an object is missing, changed, or not owned by us.
    Modified,
    /// Applied; an object is not ready.
    NotReady,
    /// A removal is held, ordered or under way.
    Removing,
    /// It runs there, and the hub has no record of it.
    Orphaned,
    /// A newer release is held back by a pause or a rollout.
    OutOfSync,
    /// Three heartbeats were missed.
    Offline,
    /// The cluster has never reported.
    Pending,
    /// The wanted release is applied, whole and ready.
    Ready,
    /// `doNotDeploy` matched and nothing is installed. Listed, never counted.
    Skipped,
}

impl Document for Report {
    const KIND: &'static str = "report";

    fn cluster(&self) -> &ClusterName {
        &self.cluster
    }
}

impl Status {
    /// A status within the limits. If it is too large it sheds problems, then messages, and never
    /// what decides a state.
    pub fn new(generation: Generation, bundles: BTreeMap<BundleName, BundleStatus>) -> Self {
        let mut status = Self { generation, bundles };
        status.shed(limits::PROBLEMS_PER_BUNDLE, limits::MESSAGE_BYTES);
        for (problems, message_bytes) in [(0, limits::MESSAGE_BYTES), (0, 128), (0, 0)] {
            let encoded = crate::encode(&status);
            if encoded.len() <= limits::STATUS_BYTES || compress(&encoded).len() <= limits::STATUS_BYTES {
                break;
            }
            status.shed(problems, message_bytes);
        }
        status
    }

    /// Identifies this status.
    pub fn digest(&self) -> Digest {
        Digest::of_document(self)
    }

    fn shed(&mut self, problems: usize, message_bytes: usize) {
        self.bundles.values_mut().for_each(|bundle| bundle.shed(problems, message_bytes));
    }
}

impl BundleStatus {
    /// The state, as far as the cluster alone can tell.
    pub fn state(&self) -> State {
        match self.phase {
            Phase::Removing => State::Removing,
            _ if self.orphaned => State::Orphaned,
            Phase::Fallback => State::Fallback,
            Phase::Failed => State::ErrApplied,
            Phase::Progressing => State::WaitApplied,
            Phase::Applied if self.problems.iter().any(Problem::is_not_ready) => State::NotReady,
            Phase::Applied if self.problems.is_empty() => State::Ready,
            Phase::Applied => State::Modified,
        }
    }

    /// One line for an operator: the failure, what runs meanwhile, and the worst problem.
    pub fn message(&self) -> Option<String> {
        let cause = self.error.as_ref().map(|error| error.message.clone()).or_else(|| self.waiting.clone());
        let kept = self.running.as_ref().filter(|_| self.phase == Phase::Fallback);
        let kept = kept.map(|running| match self.wanted {
            Some(wanted) if wanted.release == running.release => {
                format!("keeping revision {}", running.revision)
            }
            _ => format!("keeping release {}", running.release),
        });
        let not_ready = self.problems.iter().find(|problem| problem.is_not_ready());
        let problem = not_ready.filter(|_| self.state() == State::NotReady).or(self.problems.first());
        let problem = problem.map(|problem| match self.problems.len() - 1 + self.more_problems {
            0 => problem.to_string(),
            more => format!("{problem} (and {more} more)"),
        });
        let parts: Vec<_> = [cause, kept, problem].into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    /// Keeps the first problem and the first `NotReady` whatever the limit, since they decide the state.
    fn shed(&mut self, limit: usize, message_bytes: usize) {
        self.problems.sort();
        let (before, limit) = (self.problems.len(), limit.max(1));
        let not_ready = self.problems.iter().position(Problem::is_not_ready).filter(|at| *at >= limit);
        let not_ready = not_ready.map(|at| self.problems.remove(at));
        self.problems.truncate((limit - usize::from(not_ready.is_some())).max(1));
        self.problems.extend(not_ready);
        self.more_problems += before - self.problems.len();

        let details = self.problems.iter_mut().filter_map(|problem| problem.message.as_mut());
        let error = self.error.as_mut().map(|error| &mut error.message);
        details.chain(error).chain(&mut self.waiting).for_each(|message| cut(message, message_bytes));
    }
}

fn cut(message: &mut String, bytes: usize) {
    if message.len() > bytes {
        message.truncate(message.floor_char_boundary(bytes.saturating_sub('…'.len_utf8())));
        message.push('…');
    }
}

impl Problem {
    fn is_not_ready(&self) -> bool {
        self.reason == Reason::NotReady
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name)?,
            None => write!(f, "{} {}", self.kind, self.name)?,
        }
        f.write_str(match self.reason {
            Reason::HealFailed => " cannot be healed",
            Reason::NotOwned => " is not owned by us",
            Reason::Missing => " is missing",
            Reason::Modified => " is modified",
            Reason::NotReady => " is not ready",
        })?;
        if let Some(owner) = &self.owner {
            write!(f, " but by {owner}")?;
        }
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

impl State {
    /// Worst first.
    pub const ALL: [Self; 12] = [
        Self::ErrApplied,
        Self::Fallback,
        Self::WaitApplied,
        Self::Modified,
        Self::NotReady,
        Self::Removing,
        Self::Orphaned,
        Self::OutOfSync,
        Self::Offline,
        Self::Pending,
        Self::Ready,
        Self::Skipped,
    ];
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problem(reason: Reason, name: &str) -> Problem {
        let namespace = Some("shop".to_owned());
        Problem { reason, kind: "ConfigMap".into(), namespace, name: name.into(), owner: None, message: None }
    }

    fn bundle(phase: Phase, problems: Vec<Problem>) -> BundleStatus {
        BundleStatus {
            workspace: Workspace::default(),
            since: Generation(3),
            phase,
            orphaned: false,
            wanted: Some(Wanted { release: 4, spec: Digest::of("4") }),
            running: Some(Running { release: 3, revision: 2, spec: Some(Digest::of("3")), chart: None }),
            waiting: None,
            gated: false,
            error: None,
            problems,
            more_problems: 0,
        }
    }

    fn status(bundle: BundleStatus) -> Status {
        Status::new(Generation(5), [("shop".parse().unwrap(), bundle)].into())
    }

    fn fallback() -> BundleStatus {
        let taken = Problem { owner: Some("billing".into()), ..problem(Reason::NotOwned, "flags") };
        let error = Failure { stage: Stage::Fetch, retrying: true, message: "cannot fetch".into() };
        BundleStatus { error: Some(error), ..bundle(Phase::Fallback, vec![taken]) }
    }

    #[test]
    fn the_canonical_encoding_is_pinned() {
        insta::assert_snapshot!(status(fallback()).digest(), @"sha256:7e3ad8f66e05bfde1afec570618ee3f8d6f04243213049cb37c617961efa4f6b");
    }

    #[test]
    fn a_message_gives_the_failure_what_runs_and_the_worst_problem() {
        assert_eq!(
            fallback().message().unwrap(),
            "cannot fetch; keeping release 3; ConfigMap shop/flags is not owned by us but by billing"
        );
    }

    #[test]
    fn the_order_in_which_problems_were_found_does_not_show() {
        let mut problems = vec![problem(Reason::Missing, "b"), problem(Reason::Missing, "a")];
        let first = status(bundle(Phase::Applied, problems.clone()));
        problems.reverse();
        assert_eq!(status(bundle(Phase::Applied, problems)).digest(), first.digest());
    }

    #[test]
    fn cutting_the_list_of_problems_keeps_the_state() {
        let mut problems: Vec<_> = (0..20).map(|n| problem(Reason::Missing, &n.to_string())).collect();
        problems.push(problem(Reason::NotReady, "z"));
        let shop = &status(bundle(Phase::Applied, problems)).bundles["shop"];
        assert_eq!((shop.problems.len(), shop.more_problems, shop.state()), (10, 11, State::NotReady));
    }

    #[test]
    fn a_status_past_the_limit_sheds_text_and_keeps_every_state() {
        let noise =
            |seed: usize| (0..40).map(|n| Digest::of(format!("{seed} {n}")).hex()).collect::<String>();
        let bundles = (0..limits::BUNDLES_PER_CLUSTER).map(|n| {
            let problems =
                (0..2).map(|p| Problem { message: Some(noise(n * 2 + p)), ..problem(Reason::Modified, "a") });
            (format!("b{n}").parse().unwrap(), bundle(Phase::Applied, problems.collect()))
        });
        let status = Status::new(Generation(1), bundles.collect());
        assert!(compress(&crate::encode(&status)).len() <= limits::STATUS_BYTES);
        let modified = status.bundles.values().filter(|bundle| bundle.state() == State::Modified);
        assert_eq!(modified.count(), limits::BUNDLES_PER_CLUSTER);
    }
}
