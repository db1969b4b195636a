//! The hub's one loop. Each turn takes something that has happened, lets the [`Fleet`] decide, stores
//! what has changed, and only then answers or publishes.

mod api;
mod follow;
mod persist;
mod service;

use std::time::Duration;

use atoll_protocol::{BeatReply, ClusterName, Report, Signed, causes};
use futures::FutureExt;
use jiff::Timestamp;
use tokio::time::{Instant, MissedTickBehavior};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::follow::Followers;
use self::service::Service;
use crate::Config;
use crate::broker::{Broker, BrokerError, Location};
use crate::fleet::{Fleet, Settings};
use crate::git::Git;
use crate::http::{self, HttpError};
use crate::store::{Feed, Heartbeat, Notice, Snapshot, Store, StoreError};

const TICK: Duration = Duration::from_millis(250);
const COLLECTION: Duration = Duration::from_mins(10);
const REOPEN_PAUSE: Duration = Duration::from_millis(250);
/// How many notices that are already waiting go into one turn.
const BATCH: usize = 1024;

/// Why a hub cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Cause>);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(transparent)]
    Broker(#[from] BrokerError),
    #[error(transparent)]
    Http(#[from] HttpError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot offer the API")]
    Service(#[source] async_nats::Error),
}

struct Engine<'a> {
    config: &'a Config,
    broker: &'a Broker,
    fleet: Fleet,
    store: Store,
    feed: Feed,
    followers: Followers,
}

/// Runs a hub until it is told to stop. Stopping or killing it at any moment is safe.
pub async fn run(config: Config, stop: CancellationToken) -> Result<(), Error> {
    let location = match &config.server {
        Some(servers) => {
            Location::Existing { servers: servers.split(',').map(|url| url.trim().to_owned()).collect() }
        }
        None => Location::Embedded { listen: config.listen.clone() },
    };
    let broker =
        Broker::start(&config.dir, &location).await.map_err(|error| Error(Box::new(error.into())))?;
    let outcome = stop.run_until_cancelled(Box::pin(serve(&config, &broker, stop.clone()))).await;
    broker.stop().await;
    outcome.unwrap_or(Ok(())).map_err(|cause| Error(Box::new(cause)))
}

async fn serve(config: &Config, broker: &Broker, stop: CancellationToken) -> Result<(), Cause> {
    let followers = Followers::new(Git::new(broker.git_cache()));
    let _http = match config.http {
        Some(address) => {
            let server = http::Server::bind(&address.to_string()).await?;
            Some(AbortOnDropHandle::new(tokio::spawn(server.run(followers.hooks(), stop))))
        }
        None => None,
    };
    let (store, snapshot, feed) = Store::open(broker.client()).await?;
    let settings = Settings {
        heartbeat: config.heartbeat,
        removal_limit: config.removal_limit,
        correct_drift: config.correct_drift,
    };
    let fleet = persist::load(&store, &snapshot.records, settings).await?;
    let mut engine = Engine { config, broker, fleet, store, feed, followers };
    let mut outcome = engine.resume(snapshot).await;
    let mut service = Service::start(broker.client()).await.map_err(Cause::Service)?;
    tracing::info!(broker = %broker.urls().iter().map(|url| atoll_protocol::redact_url(url)).collect::<Vec<_>>().join(", "), "the hub is ready");
    loop {
        let lost = match outcome {
            Ok(()) => engine.work(&mut service).await,
            Err(lost) => lost,
        };
        if matches!(lost, StoreError::Conflict { .. } | StoreError::Unreadable { .. }) {
            return Err(lost.into());
        }
        if !matches!(lost, StoreError::Disconnected) {
            tracing::warn!("{}; writing the hub's state again", causes(&lost));
        }
        tokio::time::sleep(REOPEN_PAUSE).await;
        outcome = engine.reopen().await;
    }
}

impl Engine<'_> {
    /// Takes turns until the session with the store ends.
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
                    self.fleet.tick();
                    self.commit().await
                }
            };
            if let Err(lost) = outcome {
                return lost;
            }
        }
    }

    async fn reopen(&mut self) -> Result<(), StoreError> {
        let snapshot;
        (self.store, snapshot, self.feed) = Store::open(self.broker.client()).await?;
        self.fleet.begin_turn(Timestamp::now());
        self.resume(snapshot).await
    }

    /// Begins a session: reads the reports that it finds, and makes the streams agree with the fleet.
    async fn resume(&mut self, snapshot: Snapshot) -> Result<(), StoreError> {
        self.fleet.start_listening();
        for (cluster, signed) in &snapshot.reports {
            self.verified(cluster, signed).into_iter().for_each(|report| self.fleet.take_report(report));
        }
        persist::touch_all(&mut self.fleet);
        self.commit().await?;
        persist::clear_strays(&self.store, &self.fleet, snapshot.assignments.keys()).await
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
                    self.fleet.hear(&cluster, report.status.generation);
                    self.fleet.take_report(report);
                }
                Notice::Beat(heartbeat) => {
                    let Heartbeat { cluster, beat, .. } = &heartbeat;
                    let key = self.broker.signing_key().public();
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
        signed
            .open(key, cluster)
            .inspect_err(|error| tracing::warn!(%cluster, "ignoring a report: {}", causes(error)))
            .ok()
    }

    /// Ends a turn.
    async fn commit(&mut self) -> Result<(), StoreError> {
        self.fleet.settle();
        if self.fleet.tables.sources.is_touched() || self.fleet.tables.resources.is_touched() {
            self.followers.follow(&self.fleet);
        }
        persist::flush(&self.store, &mut self.fleet, self.broker.signing_key(), &self.config.subject_labels)
            .await
    }
}
