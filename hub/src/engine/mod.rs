//! The hub's one loop. Each turn takes something that has happened, lets the [`Fleet`] decide, stores
//! what has changed, and only then answers or publishes.

mod air_gap;
mod api;
mod follow;
mod load;
mod office;
mod persist;
mod service;

use std::collections::BTreeMap;
use std::time::Duration;

use atoll_protocol::{BeatReply, ClusterName, Report, Signed, causes};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, MissedTickBehavior};

use self::follow::Followers;
pub use self::office::{Error, run};
use self::persist::Clerk;
use self::service::Service;
use crate::Config;
use crate::broker::Broker;
use crate::fleet::Fleet;
use crate::http::Desk;
use crate::store::{Feed, Heartbeat, Notice, Store, StoreError, Tenure};

const TICK: Duration = Duration::from_millis(250);
const COLLECTION: Duration = Duration::from_mins(10);
/// How many notices that are already waiting go into one turn.
const BATCH: usize = 256;

/// A hub at work, for one session with the store.
struct Engine<'a> {
    config: &'a Config,
    broker: &'a Broker,
    fleet: &'a mut Fleet,
    followers: &'a mut Followers,
    desk: &'a mut Desk,
    tenure: Tenure,
    store: Store,
    feed: Feed,
    /// The last batch of the clusters' events that was sent whole.
    announced: u64,
}

impl<'a> Engine<'a> {
    fn clerk(&self) -> Clerk<'a> {
        Clerk {
            store: self.store.clone(),
            key: self.broker.keys.signing_key(),
            labels: &self.config.subject_labels,
        }
    }
    /// Begins the session: reads the reports that it finds, and makes the streams agree with the fleet.
    async fn resume(&mut self, reports: BTreeMap<ClusterName, Signed<Report>>) -> Result<(), StoreError> {
        self.fleet.begin_turn(Timestamp::now());
        self.fleet.start_listening();
        for (cluster, signed) in reports {
            self.verified(&cluster, &signed).into_iter().for_each(|report| self.fleet.take_report(report));
        }
        // Whom to follow and whom to refuse is not stored, and is worked out when these are touched.
        self.fleet.tables.sources.touch_all();
        self.fleet.tables.departed.touch_all();
        self.fleet.tables.users.touch_all();
        self.commit().await?;
        self.clerk().mend(self.fleet).await
    }

    /// Takes turns until the session ends.
    async fn work(&mut self, service: &mut Service) -> StoreError {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut ticked, mut collected) = (Instant::now(), Instant::now());
        loop {
            let outcome = tokio::select! {
                notice = self.feed.next() => self.take_notices(notice).await,
                call = service.next() => self.serve(call).await,
                (source, fetched) = self.followers.next() => {
                    self.fleet.begin_turn(Timestamp::now());
                    self.fleet.take_fetch(&source, fetched);
                    self.commit().await
                }
                question = self.desk.next_question() => {
                    question(self.fleet);
                    Ok(())
                }
                _ = ticks.tick() => {
                    self.fleet.begin_turn(Timestamp::now());
                    // A hub that was itself held up has not been listening.
                    if std::mem::replace(&mut ticked, Instant::now()).elapsed() > TICK + self.config.heartbeat {
                        self.fleet.start_listening();
                    }
                    if collected.elapsed() > COLLECTION {
                        collected = Instant::now();
                        self.fleet.collect_blobs();
                    }
                    // The beat or the report that would be missed may be among those that wait.
                    if !self.feed.is_behind() {
                        self.fleet.tick();
                    }
                    self.commit().await
                }
            };
            if let Err(lost) = outcome {
                return lost;
            }
        }
    }

    async fn take_notices(&mut self, first: Notice) -> Result<(), StoreError> {
        self.fleet.begin_turn(Timestamp::now());
        let waiting = std::iter::from_fn(|| self.feed.next().now_or_never());
        let notices: Vec<_> = std::iter::once(first).chain(waiting).take(BATCH).collect();
        let mut beats = Vec::new();
        for notice in notices {
            match notice {
                Notice::Report(cluster, signed) => {
                    let Some(report) = self.verified(&cluster, &signed) else { continue };
                    // A receipt comes round again by this way, and is no sign of life.
                    if self.fleet.is_news(&report) {
                        self.fleet.hear(&cluster, report.status.generation);
                    }
                    self.fleet.take_report(report);
                }
                Notice::Beat(heartbeat) => {
                    let Heartbeat { cluster, beat, .. } = &heartbeat;
                    let key = self.broker.keys.signing_key().public();
                    let record = beat.record.as_ref().and_then(|record| record.open(key, cluster).ok());
                    self.fleet.take_beat(cluster, beat.generation, record);
                    beats.push(heartbeat);
                }
                Notice::Lost(cause) => return Err(cause),
            }
        }
        self.commit().await?;
        let interval_ms = self.config.heartbeat.as_millis().try_into().unwrap_or(u64::MAX);
        for heartbeat in &beats {
            self.store
                .answer(
                    heartbeat,
                    &BeatReply { interval_ms, standing: self.fleet.standing(&heartbeat.cluster) },
                )
                .await;
        }
        Ok(())
    }

    fn verified(&self, cluster: &ClusterName, signed: &Signed<Report>) -> Option<Report> {
        let key = self.fleet.tables.clusters.get(cluster)?.key.as_ref()?;
        let refuse = |error: &atoll_protocol::SignedError| {
            tracing::warn!(%cluster, "ignoring a report: {}", causes(error));
            self.desk.count_ignored_report();
        };
        signed.open(key, cluster).inspect_err(refuse).ok()
    }

    /// Ends a turn.
    async fn commit(&mut self) -> Result<(), StoreError> {
        if !self.tenure.holds() {
            return Err(StoreError::Deposed);
        }
        self.fleet.settle();
        let tables = &self.fleet.tables;
        let revokes = tables.departed.is_touched() || tables.users.is_touched();
        if tables.sources.is_touched() || tables.resources.is_touched() {
            self.followers.follow(self.fleet);
        }
        self.clerk().flush(self.fleet, &mut self.announced).await?;
        for (account, keys) in if revokes { self.fleet.revocations() } else { Default::default() } {
            self.broker
                .revoke(account, &keys)
                .await
                .map_err(|error| StoreError::failed("a revocation", &error))?;
        }
        Ok(())
    }
}
