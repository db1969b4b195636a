//! A hub's life: it stands by until it leads, and then works through one session with the store after another.
//!
//! After a session is lost, the hub's memory is the truth and is written again, which mends a store that was
//! wiped or rewound. That holds unless another hub has led meanwhile, which the stored *term* shows.

use std::time::Duration;

use atoll_protocol::{Blob, causes, next_counter, redact_url};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::follow::Followers;
use super::service::Service;
use super::{Engine, load};
use crate::Config;
use crate::broker::{Backup, Broker, BrokerError, Location};
use crate::fleet::{Fleet, Settings};
use crate::git::Git;
use crate::http::{Desk, HttpError};
use crate::store::{Candidate, Key, Lead, Records, Snapshot, Store, StoreError};

const REOPEN_PAUSE: Duration = Duration::from_millis(250);
const TERM: &str = "term";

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
    #[error("cannot read the state in the backup")]
    Backup(#[from] atoll_protocol::DecodeError),
}

struct Office<'a> {
    config: &'a Config,
    broker: &'a Broker,
    desk: Desk,
    /// The fleet, and the term in which this hub last stored it.
    memory: Option<(Fleet, u64)>,
    restored: Option<Backup>,
}

/// Runs a hub until it is told to stop. Stopping or killing it at any moment is safe.
pub async fn run(config: Config, stop: CancellationToken) -> Result<(), Error> {
    let location = match &config.servers {
        Some(servers) => Location::Existing(servers.clone()),
        None => Location::Embedded(config.setup.clone()),
    };
    let broker =
        Broker::start(&config.dir, &location).await.map_err(|error| Error(Box::new(error.into())))?;
    let outcome = Box::pin(serve(&config, &broker, stop)).await;
    broker.stop().await;
    outcome.map_err(|cause| Error(Box::new(cause)))
}

async fn serve(config: &Config, broker: &Broker, stop: CancellationToken) -> Result<(), Cause> {
    let desk = Desk::open(config, broker).await?;
    let mut office = Office { config, broker, desk, memory: None, restored: broker.restored()? };
    let name =
        format!("{}:{}", rustix::system::uname().nodename().to_string_lossy(), broker.path("").display());
    let candidate = Candidate::new(&broker.client, broker.layout.replicas, name);
    while let Some(lead) = stop.run_until_cancelled(candidate.win()).await {
        let outcome = tokio::select! {
            biased;
            () = lead.tenure.clone().ended() => None,
            () = stop.cancelled() => Some(Ok(())),
            fatal = office.lead(&lead) => Some(Err(fatal)),
        };
        office.desk.stand_by();
        if let Some(outcome) = outcome {
            lead.resign().await;
            return outcome;
        }
        tracing::warn!("this hub no longer leads");
    }
    Ok(())
}

impl Office<'_> {
    /// Works until something happens that no new session can mend.
    async fn lead(&mut self, lead: &Lead) -> Cause {
        let mut followers = Followers::new(Git::new(self.broker.path("git")), self.desk.hooks());
        loop {
            let Err(cause) = self.session(lead, &mut followers).await;
            self.desk.stand_by();
            match cause {
                Cause::Store(StoreError::Disconnected | StoreError::Deposed) => {}
                Cause::Store(lost) if !matches!(lost, StoreError::Unreadable { .. }) => {
                    tracing::warn!("{}; opening the store again", causes(&lost));
                }
                fatal => return fatal,
            }
            tokio::time::sleep(REOPEN_PAUSE).await;
        }
    }

    async fn session(
        &mut self,
        lead: &Lead,
        followers: &mut Followers,
    ) -> Result<std::convert::Infallible, Cause> {
        let Self { config, broker, .. } = *self;
        lead.confirm().await?;
        let (store, snapshot, feed) =
            Store::open(&broker.client, broker.layout.replicas, Some(lead.tenure.clone())).await?;
        let Snapshot { records, blobs, reports } = snapshot;
        let announced = load::announced(&records)?;
        self.recall(records, blobs, followers)?;
        let (fleet, term) = self.memory.as_mut().expect("it has just been recalled");
        *term = next_counter(*term, Timestamp::now());
        store.put(&Key::new(TERM, TERM), term).await?;

        let mut engine = Engine {
            config,
            broker,
            fleet,
            followers,
            desk: &mut self.desk,
            tenure: lead.tenure.clone(),
            store,
            feed,
            announced,
        };
        engine.resume(reports).await?;
        broker.finish_restore()?;
        let mut service = Service::start(&broker.client, *term).await?;
        engine.desk.lead(engine.store.clone());
        tracing::info!(brokers = %broker.urls.iter().map(|url| redact_url(url)).collect::<Vec<_>>().join(","), "the hub is ready");
        Err(engine.work(&mut service).await.into())
    }

    /// Makes the memory the latest state that there is: a restored backup's, its own, or the store's.
    fn recall(&mut self, records: Records, blobs: Vec<Blob>, followers: &mut Followers) -> Result<(), Cause> {
        let stored_term = records.of_kind(TERM).next().unwrap_or(Ok(0))?;
        let Config { heartbeat, removal_limit, correct_drift, .. } = *self.config;
        let settings = Settings { heartbeat, removal_limit, correct_drift };
        let fleet = match self.restored.take() {
            Some(backup) => load::from_backup(backup, settings)?,
            None if let Some((fleet, _)) = self.memory.as_mut().filter(|(_, term)| *term >= stored_term) => {
                load::touch_all(fleet);
                return Ok(());
            }
            None => load::from_store(&records, blobs, settings)?,
        };
        followers.stop_all();
        self.memory = Some((fleet, stored_term));
        Ok(())
    }
}
