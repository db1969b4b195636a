//! Clusters and their labels.

use atoll_protocol::api::{ClusterInfo, Relabelled};
use atoll_protocol::{ClusterName, Labels};

use super::{optional, scoped, state};
use crate::output::{Table, Text, Tone};

pub(crate) fn list(clusters: &[ClusterInfo], width: Option<usize>) -> Text {
    if clusters.is_empty() {
        return Tone::Faint
            .line("No cluster was found. `atoll cluster add NAME --out FILE` adds one.")
            .into();
    }
    let mut sorted: Vec<_> = clusters.iter().collect();
    sorted.sort_by_key(|info| info.state);
    let mut table = Table::new(["STATE", "CLUSTER", "READY", "LABELS", "GROUPS", "DETAILS"]);
    for info in sorted {
        let name = Tone::Plain.line(scoped(&info.cluster.workspace, &info.cluster.name));
        table.row([
            state(info.state),
            name.then(Tone::Warning, if info.paused { " (paused)" } else { "" })
                .then(Tone::Faint, if info.air_gapped { " (air-gapped)" } else { "" }),
            format!("{}/{}", info.ready, info.desired).into(),
            labels(&info.cluster.labels).into(),
            info.groups.join(",").into(),
            info.message
                .clone()
                .into_iter()
                .chain(super::receipt(info.as_of))
                .collect::<Vec<_>>()
                .join("; ")
                .into(),
        ]);
    }
    table.layout(width)
}

pub(crate) fn relabelled(name: &ClusterName, reply: &Relabelled) -> Text {
    let has = if reply.labels.is_empty() { "no labels".to_owned() } else { labels(&reply.labels) };
    let mut text =
        Text::from(format!("Cluster {name} {} has {has}.", if reply.changed { "now" } else { "already" }));
    let mut table = Table::without_heading();
    for change in &reply.changes {
        let verb = match (&change.error, change.before, change.after) {
            (Some(_), ..) => Tone::Bad.line("fails"),
            (None, None, _) => Tone::Good.line("installs"),
            (None, _, None) => Tone::Warning.line("uninstalls"),
            (None, ..) => Tone::Busy.line("updates"),
        };
        table.row([verb, change.bundle.as_str().into(), optional(change.error.as_ref())]);
    }
    text.extend(table.layout(None).indented(2));
    text.extend(
        reply.held.then(|| Tone::Warning.line(format!("The removals wait for `atoll approve {name}`."))),
    );
    text
}

pub(super) fn labels(labels: &Labels) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}
