//! Which of several hubs leads.
//!
//! The leader renews one message by compare-and-set. No clocks are compared: it stops by itself [`TENURE`]
//! after it *sent* its last renewal, and another takes over once it has *seen* none for the longer
//! [`PATIENCE`]. Every call to the store checks the tenure before and after, and every record and assignment is
//! written by compare-and-set, so a leader that was frozen can overwrite or acknowledge nothing when it wakes.

use std::time::Duration;

use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use async_nats::{Client, HeaderMap};
use atoll_broker_config::streams::{self, LEAD};
use atoll_protocol::causes;
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::StoreError;
use super::connection::{Connection, Last};

const SUBJECT: &str = "atoll.lead";
const RENEWAL: Duration = Duration::from_secs(1);
const TENURE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(6);
const LOOK: Duration = Duration::from_millis(250);
const CALL_TIME: Duration = Duration::from_secs(2);

/// A hub that wants to lead.
#[derive(Clone)]
pub(crate) struct Candidate {
    client: Client,
    replicas: usize,
    /// Its machine and folder. No two hubs share those, so a predecessor of this name is dead.
    name: Bytes,
}

/// The right to write, for as long as it lasts.
pub(crate) struct Lead {
    pub(crate) tenure: Tenure,
    candidate: Candidate,
    renewing: AbortOnDropHandle<()>,
}

/// Until when a hub leads.
#[derive(Clone)]
pub(crate) struct Tenure(watch::Receiver<Instant>);

impl Candidate {
    pub(crate) fn new(client: &Client, replicas: usize, name: String) -> Self {
        Self { client: client.clone(), replicas, name: name.into() }
    }

    /// Waits until this hub leads, however long that takes.
    pub(crate) async fn win(&self) -> Lead {
        let (mut seen, mut since, mut complaint) = (None, Instant::now(), String::new());
        loop {
            let sent = Instant::now();
            let attempt = async {
                let connection = Connection::new(&self.client, None);
                let renewal = self.renewal(&connection).await?;
                if seen.replace(renewal.clone()).as_ref() != Some(&renewal) {
                    since = Instant::now();
                }
                let Last { sequence, body: holder, .. } = renewal;
                if holder.is_empty() || holder == self.name || since.elapsed() > PATIENCE {
                    return self.claim(&connection, sequence, self.name.clone()).await.map(Ok);
                }
                Ok(Err(format!("standing by: the hub at {} leads", String::from_utf8_lossy(&holder))))
            };
            let obstacle = match timeout(CALL_TIME, attempt).await {
                Ok(Ok(Ok(_))) => break self.lead(sent),
                Ok(Ok(Err(standing_by))) => standing_by,
                Ok(Err(error)) => format!("waiting for the brokers: {}", causes(&error)),
                Err(_) => "waiting for the brokers to answer".to_owned(),
            };
            if obstacle != complaint {
                tracing::info!("{obstacle}");
                complaint = obstacle;
            }
            sleep(LOOK).await;
        }
    }

    fn lead(&self, won: Instant) -> Lead {
        let (extend, tenure) = watch::channel(won + TENURE);
        let renewing = AbortOnDropHandle::new(tokio::spawn(self.clone().keep(extend)));
        Lead { tenure: Tenure(tenure), candidate: self.clone(), renewing }
    }

    /// Renews until that is too late, or another hub leads.
    async fn keep(self, tenure: watch::Sender<Instant>) {
        let mut pause = RENEWAL;
        loop {
            sleep(pause).await;
            let sent = Instant::now();
            if sent >= *tenure.borrow() {
                return;
            }
            pause = match timeout(CALL_TIME, self.write_if_ours(self.name.clone())).await {
                Ok(Ok(false)) => return tenure.send_modify(|end| *end = sent),
                Ok(Ok(true)) if Instant::now() < *tenure.borrow() => {
                    tenure.send_replace(sent + TENURE);
                    RENEWAL
                }
                _ => LOOK,
            };
        }
    }

    /// The message is read first, since a write whose answer was lost may have moved it on.
    async fn write_if_ours(&self, name: Bytes) -> Result<bool, StoreError> {
        let connection = Connection::new(&self.client, None);
        let Last { sequence, body: holder, .. } = self.renewal(&connection).await?;
        if holder != self.name && sequence > 0 {
            return Ok(false);
        }
        self.claim(&connection, sequence, name).await.map(|_| true)
    }

    async fn renewal(&self, connection: &Connection) -> Result<Last, StoreError> {
        match connection.last(LEAD, SUBJECT).await {
            Ok(last) => Ok(last.unwrap_or_default()),
            Err(error @ (StoreError::Disconnected | StoreError::TimedOut { .. })) => Err(error),
            Err(_) => connection.create(streams::lead(self.replicas)).await.map(|()| Default::default()),
        }
    }

    async fn claim(&self, connection: &Connection, after: u64, name: Bytes) -> Result<u64, StoreError> {
        let mut headers = HeaderMap::new();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, after.to_string());
        connection.publish(SUBJECT.to_owned(), headers, name).await
    }
}

impl Lead {
    /// Checks that the brokers still name this hub. They forget when all of them restart, and any hub may
    /// then take the lead at once, before this one's tenure has run out.
    pub(crate) async fn confirm(&self) -> Result<(), StoreError> {
        let Candidate { client, name, .. } = &self.candidate;
        let renewal = self.candidate.renewal(&Connection::new(client, None)).await?;
        (renewal.body == name).then_some(()).ok_or(StoreError::Deposed)
    }
    /// Lets another hub take over at once. If that fails, it waits its patience out.
    pub(crate) async fn resign(self) {
        self.renewing.abort();
        let _best_effort = timeout(CALL_TIME, self.candidate.write_if_ours(Bytes::new())).await;
    }
}

impl Tenure {
    pub(crate) fn holds(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }

    /// Resolves when it has ended.
    pub(crate) async fn ended(mut self) {
        while self.holds() {
            let end = *self.0.borrow_and_update();
            tokio::select! {
                Ok(()) = self.0.changed() => {}
                () = sleep_until(end) => {}
            }
        }
    }
}
