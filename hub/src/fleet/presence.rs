//! Heartbeats, and the silence of clusters.

use atoll_protocol::event::{Data, Kind};
use atoll_protocol::{Assignment, ClusterName, Generation, Standing};
use jiff::Timestamp;

use super::Fleet;
use super::records::{ClusterRecord, Presence};

const MISSED_BEATS: u32 = 3;

impl Fleet {
    pub(super) fn cut_off(&mut self, name: &ClusterName) {
        if self.tables.clusters.get(name).is_some_and(|record| matches!(record.presence, Presence::Online(_)))
        {
            self.set_presence(
                name,
                Presence::Offline(self.now),
                Kind::ClusterOffline,
                "is offline: its key was revoked",
            );
        }
    }

    /// Takes a heartbeat. `record` is the assignment that came with it, if this hub signed that.
    pub(crate) fn take_beat(
        &mut self,
        name: &ClusterName,
        generation: Generation,
        record: Option<Assignment>,
    ) {
        let is_revoked = |record: &Assignment| {
            self.tables.departed.get(name).is_some_and(|keys| keys.contains(&record.key))
        };
        let is_unknown = self.tables.clusters.get(name).is_none_or(|known| known.key.is_none());
        if let Some(record) = record.filter(|record| is_unknown && !is_revoked(record)) {
            tracing::info!(cluster = %name, "a cluster has shown its record, and is known again");
            self.heard.insert(name.clone(), (self.now, generation.max(record.generation)));
            let known = self.tables.clusters.edit_or(name, || ClusterRecord::new(record.cluster));
            known.key = Some(record.key);
            let cluster = known.cluster.clone();
            self.describe_cluster(cluster);
        }
        self.hear(name, generation);
    }

    pub(crate) fn standing(&self, name: &ClusterName) -> Standing {
        match self.tables.clusters.get(name).filter(|record| record.key.is_some()) {
            Some(record) => {
                let report = self.reports.get(name);
                let counter = report.map_or(0, |report| report.counter);
                Standing::Known {
                    status: report.map(|report| report.digest),
                    counter,
                    generation: record.generation,
                }
            }
            None if self.tables.departed.contains_key(name) => Standing::Removed,
            None => Standing::Unknown,
        }
    }

    /// Notes that a cluster is alive.
    pub(crate) fn hear(&mut self, name: &ClusterName, generation: Generation) {
        let Some(presence) =
            self.tables.clusters.get(name).filter(|it| it.key.is_some()).map(|it| it.presence)
        else {
            return;
        };
        self.confirm(name, |fleet| _ = fleet.heard.insert(name.clone(), (fleet.now, generation)));
        if matches!(presence, Presence::Offline(_)) {
            self.set_presence(name, Presence::Online(self.now), Kind::ClusterOnline, "is online again");
        }
    }

    /// Looks at the clusters only once one of them can have missed its beats.
    pub(super) fn notice_silence(&mut self) {
        let patience = self.settings.heartbeat.saturating_mul(MISSED_BEATS);
        let is_overdue = |last: Timestamp| last.checked_add(patience).is_ok_and(|end| end < self.now);
        if !is_overdue(self.all_heard_since) {
            return;
        }
        let (mut silent, mut oldest) = (Vec::new(), self.now);
        for (name, record) in self.tables.clusters.iter() {
            let last = self
                .heard
                .get(name)
                .map_or(self.listening_since, |(heard, _)| self.listening_since.max(*heard));
            match record.presence {
                Presence::Online(_) if record.air_gapped => {}
                Presence::Online(_) if is_overdue(last) => silent.push(name.clone()),
                Presence::Online(_) => oldest = oldest.min(last),
                Presence::NeverReported | Presence::Offline(_) => {}
            }
        }
        self.all_heard_since = oldest;
        for name in silent {
            self.set_presence(
                &name,
                Presence::Offline(self.now),
                Kind::ClusterOffline,
                "is offline: it missed three heartbeats",
            );
        }
    }

    fn set_presence(&mut self, name: &ClusterName, presence: Presence, kind: Kind, what: &str) {
        let Some(record) = self.tables.clusters.edit(name) else { return };
        record.presence = presence;
        record.announce(kind, format!("cluster {name} {what}"), Data::default(), self.now);
        self.replan_cluster(name);
    }
}
