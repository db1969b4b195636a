//! A rollout by partition, and a bundle's releases.

use atoll_protocol::api::{Partition, PartitionPhase, ReleaseInfo, Rollout, RolloutPhase};
use jiff::Timestamp;

use super::{optional, scoped};
use crate::output::phrase::{ago, moment};
use crate::output::{Line, Table, Text, Tone};

const BAR_WIDTH: usize = 20;
const COMMIT_DIGITS: usize = 12;

pub(crate) fn progress(rollout: &Rollout, width: Option<usize>) -> Text {
    let title = format!("{} release {}: ", scoped(&rollout.workspace, &rollout.bundle), rollout.release);
    let mut text = Text::from(Tone::Strong.line(title).append(phase(rollout.phase)));
    text.extend(Line::from(rollout.message.as_str()).wrap(width.unwrap_or(usize::MAX)));
    let mut table = Table::new(["PARTITION", "PHASE", "PROGRESS", "CLUSTERS"]);
    for partition in &rollout.partitions {
        let phase = match (partition.phase, partition.soak_until) {
            (PartitionPhase::Soaking, Some(until)) => {
                Tone::Busy.line(format!("soaking until {}", moment(until)))
            }
            (PartitionPhase::Updating | PartitionPhase::Soaking, _) => Tone::Busy.line("updating"),
            (PartitionPhase::AwaitingApproval, _) => Tone::Warning.line("needs approval"),
            (PartitionPhase::Waiting, _) => Tone::Faint.line("waiting"),
            (PartitionPhase::Done, _) => Tone::Good.line("done"),
        };
        table.row([partition.name.as_str().into(), phase, bar(partition), counts(partition)]);
    }
    text.paragraph(table.layout(width));
    text
}

pub(crate) fn history(releases: &[ReleaseInfo], now: Timestamp, width: Option<usize>) -> Text {
    let mut table = Table::new(["RELEASE", "CREATED", "ROLLOUT", "CLUSTERS", "COMMIT", "PINNED"]);
    for (at, it) in releases.iter().enumerate() {
        let was_overtaken =
            at > 0 && matches!(it.phase, RolloutPhase::Progressing | RolloutPhase::AwaitingApproval);
        table.row([
            it.release.to_string().into(),
            ago(it.created, now).into(),
            if was_overtaken { Tone::Faint.line("superseded") } else { phase(it.phase) },
            it.clusters.to_string().into(),
            optional(it.commit.as_ref().map(|commit| commit.get(..COMMIT_DIGITS).unwrap_or(commit))),
            it.pins.join(", ").into(),
        ]);
    }
    table.layout(width)
}

fn phase(phase: RolloutPhase) -> Line {
    match phase {
        RolloutPhase::Progressing => Tone::Busy.line("progressing"),
        RolloutPhase::Paused => Tone::Warning.line("paused"),
        RolloutPhase::AwaitingApproval => Tone::Warning.line("needs approval"),
        RolloutPhase::Halted => Tone::Bad.line("halted"),
        RolloutPhase::RolledBack => Tone::Bad.line("rolled back"),
        RolloutPhase::Completed => Tone::Good.line("completed"),
    }
}

/// Each kind of cluster has its own sign, so that the bar also reads without colour.
fn parts(it: &Partition) -> [(usize, Tone, &'static str, &'static str); 7] {
    [
        (it.ready, Tone::Good, "█", "ready"),
        (it.failed, Tone::Bad, "×", "failed"),
        (it.updating, Tone::Busy, "▒", "updating"),
        (it.unreachable, Tone::Warning, "?", "cannot fetch"),
        (it.offline, Tone::Warning, "?", "offline"),
        (it.paused, Tone::Faint, "·", "paused"),
        (it.waiting, Tone::Faint, "·", "waiting"),
    ]
}

fn bar(partition: &Partition) -> Line {
    let (mut line, mut clusters) = (Line::default(), 0);
    for (count, tone, sign, _) in parts(partition) {
        clusters += count;
        let end = (clusters * BAR_WIDTH).div_ceil(partition.size().max(1));
        line = line.clone().then(tone, sign.repeat(end.saturating_sub(line.width())));
    }
    line
}

fn counts(partition: &Partition) -> Line {
    let present = parts(partition).into_iter().filter(|(count, ..)| *count > 0);
    Line::join(present.map(|(count, tone, _, word)| tone.line(format!("{count} {word}"))), ", ")
}
