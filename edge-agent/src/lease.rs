//! The Lease that lets only one agent write to a cluster.
//!
//! No two machines' clocks are compared. A holder stops by itself [`TENURE`] after it *sent* its last
//! successful renewal. A candidate takes over once it has *seen* no renewal for the longer
//! [`DURATION`], and the difference lets writes that were under way finish.
//!
//! A candidate need not wait for a holder that is provably gone. Each holder locks a file in the
//! temporary folder, with a random name that is part of its identity. The kernel unlocks it when the
//! process dies, so finding that very file unlocked is proof. Not finding it proves nothing.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease as Record, LeaseSpec};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};
use tempfile::NamedTempFile;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::call::{CallError, within};

const NAME: &str = "atoll-agent";
const DURATION: Duration = Duration::from_secs(20);
const TENURE: Duration = Duration::from_secs(15);
const RENEWAL: Duration = Duration::from_secs(5);
/// The pause between a candidate's looks, and before a failed renewal is tried again.
const RETRY: Duration = Duration::from_secs(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// The right to write to the cluster. Dropping it says that all writing has stopped.
pub(crate) struct Lease {
    seat: Seat,
    /// Until when the right lasts. It closes when the right has ended.
    tenure: watch::Receiver<Instant>,
    renewing: AbortOnDropHandle<()>,
    lock: Option<NamedTempFile>,
}

/// Whether an agent has renewed the Lease of late, by the clock that gave `now`.
pub(crate) async fn is_held(
    client: kube::Client,
    namespace: &str,
    now: jiff::Timestamp,
) -> Result<bool, CallError> {
    let record = within(CALL_TIMEOUT, Api::<Record>::namespaced(client, namespace).get_opt(NAME)).await?;
    let held = record.and_then(|record| record.spec).filter(|spec| spec.holder_identity.is_some());
    let renewed = held.and_then(|spec| spec.renew_time);
    Ok(renewed
        .is_some_and(|renewed| now.as_second().abs_diff(renewed.0.as_second()) < 3 * DURATION.as_secs()))
}

impl Lease {
    /// Waits until this agent holds the Lease, however long that takes. Creates the namespace if need be.
    pub(crate) async fn acquire(client: kube::Client, namespace: &str) -> Self {
        let token = format!("{:032x}", fastrand::u128(..));
        let mut lock = lock(&std::env::temp_dir(), &token)
            .inspect_err(|error| tracing::debug!(%error, "a successor will have to wait the Lease out"))
            .ok();
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "agent".to_owned());
        let seat = Seat { client, namespace: namespace.to_owned(), identity: format!("{host}_{token}") };

        let (extend, tenure) = watch::channel(seat.campaign().await + TENURE);
        // From here on the file must outlive us: unlocked, it is what a successor looks for.
        lock.iter_mut().for_each(|file| file.disable_cleanup(true));
        let renewing = AbortOnDropHandle::new(tokio::spawn(seat.clone().keep(extend)));
        Self { seat, tenure, renewing, lock }
    }

    /// Resolves when writing must stop, which is before another agent may start. Safe to cancel.
    pub(crate) async fn lost(&self) {
        let mut tenure = self.tenure.clone();
        loop {
            let end = *tenure.borrow_and_update();
            tokio::select! {
                biased;
                renewed = tenure.changed() => if renewed.is_err() { return },
                () = sleep_until(end) => return,
            }
        }
    }

    /// Hands the Lease to whoever waits for it. If that fails, they wait it out.
    pub(crate) async fn release(self) {
        self.renewing.abort();
        let vacate = async {
            // A renewal that was already on its way can beat the first attempt.
            match self.seat.amend(|spec| spec.holder_identity = None).await {
                Err(_) => self.seat.amend(|spec| spec.holder_identity = None).await,
                outcome => outcome,
            }
        };
        if let (Ok(Ok(_)), Some(mut lock)) = (tokio::time::timeout(RELEASE_TIMEOUT, vacate).await, self.lock)
        {
            lock.disable_cleanup(false);
        }
    }
}

/// One agent's access to the Lease object.
#[derive(Clone)]
struct Seat {
    client: kube::Client,
    namespace: String,
    identity: String,
}

enum Attempt {
    /// The write that won was sent at this time.
    Won(Instant),
    HeldBy(String),
}

impl Seat {
    async fn campaign(&self) -> Instant {
        let (mut sighting, mut logged) = (None, String::new());
        loop {
            let obstacle = match self.attempt(&mut sighting).await {
                Ok(Attempt::Won(sent)) => return sent,
                Ok(Attempt::HeldBy(holder)) => format!("{holder} holds it"),
                Err(error) => error.details(),
            };
            if obstacle != logged {
                tracing::warn!("waiting for Lease {}/{NAME}: {obstacle}", self.namespace);
                logged = obstacle;
            }
            sleep(RETRY).await;
        }
    }

    async fn attempt(&self, sighting: &mut Option<Sighting>) -> Result<Attempt, CallError> {
        let record = within(CALL_TIMEOUT, self.api().get_opt(NAME)).await?;
        *sighting = Sighting::update(sighting.take(), record.as_ref(), Instant::now());
        let rival = sighting.as_ref().filter(|sighting| sighting.holder != self.identity);
        let abandoned = rival.and_then(|rival| abandoned_lock(&std::env::temp_dir(), &rival.holder));
        if let Some(rival) = rival.filter(|rival| abandoned.is_none() && Instant::now() < rival.expires) {
            return Ok(Attempt::HeldBy(rival.holder.clone()));
        }

        let sent = Instant::now();
        self.claim(record).await?;
        if let Some(Err(error)) = abandoned.map(std::fs::remove_file) {
            tracing::debug!(%error, "cannot remove the last holder's lock file");
        }
        Ok(Attempt::Won(sent))
    }

    /// Writes our name over exactly the record that was read, so that of two candidates one fails.
    async fn claim(&self, record: Option<Record>) -> Result<Record, CallError> {
        let (api, params) = (self.api(), PostParams::default());
        let transitions = record.as_ref().and_then(|record| record.spec.as_ref()?.lease_transitions);
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            lease_transitions: Some(transitions.map_or(0, |count| count.saturating_add(1))),
            acquire_time: Some(now()),
            renew_time: Some(now()),
            ..LeaseSpec::default()
        });
        if let Some(record) = record {
            return within(CALL_TIMEOUT, api.replace(NAME, &params, &Record { spec, ..record })).await;
        }
        let named = |name: &str| ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
        let record = Record { metadata: named(NAME), spec };
        match within(CALL_TIMEOUT, api.create(&params, &record)).await {
            Err(error) if error.code() == Some(404) => {
                let namespace = Namespace { metadata: named(&self.namespace), ..Namespace::default() };
                within(CALL_TIMEOUT, Api::all(self.client.clone()).create(&params, &namespace)).await?;
                within(CALL_TIMEOUT, api.create(&params, &record)).await
            }
            outcome => outcome,
        }
    }

    /// Renews until the Lease is another's or the tenure runs out. A tenure that has ended stays ended.
    async fn keep(self, tenure: watch::Sender<Instant>) {
        let mut pause = RENEWAL;
        loop {
            sleep(pause).await;
            let sent = Instant::now();
            let renewal = self.amend(|spec| spec.renew_time = Some(now())).await;
            if Instant::now() >= *tenure.borrow() {
                return;
            }
            pause = match renewal {
                Ok(true) => {
                    tenure.send_replace(sent + TENURE);
                    RENEWAL
                }
                Ok(false) => return,
                Err(error) => {
                    tracing::debug!("cannot renew the Lease: {}", error.details());
                    RETRY
                }
            };
        }
    }

    /// Changes the record if it is still ours, and says whether it was.
    async fn amend(&self, change: impl FnOnce(&mut LeaseSpec)) -> Result<bool, CallError> {
        let api = self.api();
        let Some(mut record) = within(CALL_TIMEOUT, api.get_opt(NAME)).await? else { return Ok(false) };
        match &mut record.spec {
            Some(spec) if spec.holder_identity.as_ref() == Some(&self.identity) => change(spec),
            _ => return Ok(false),
        }
        within(CALL_TIMEOUT, api.replace(NAME, &PostParams::default(), &record)).await.map(|_| true)
    }

    fn api(&self) -> Api<Record> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }
}

/// The last sign of life that a candidate has seen from a holder.
#[derive(Clone, Debug, PartialEq)]
struct Sighting {
    holder: String,
    renewed: Option<MicroTime>,
    expires: Instant,
}

impl Sighting {
    fn update(last: Option<Self>, record: Option<&Record>, now: Instant) -> Option<Self> {
        // Deleting the record does not stop its holder, who learns of it only at the next renewal.
        let Some(record) = record else { return last };
        let spec = record.spec.as_ref()?;
        let holder = spec.holder_identity.clone().filter(|holder| !holder.is_empty())?;
        let duration = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
        let expires = now + duration.map_or(DURATION, Duration::from_secs);
        last.filter(|last| last.holder == holder && last.renewed == spec.renew_time).or(Some(Self {
            holder,
            renewed: spec.renew_time.clone(),
            expires,
        }))
    }
}

fn now() -> MicroTime {
    MicroTime(k8s_openapi::jiff::Timestamp::now())
}

fn lock_name(token: &str) -> String {
    format!("atoll-lease-{token}")
}

fn lock(folder: &Path, token: &str) -> std::io::Result<NamedTempFile> {
    let file = tempfile::Builder::new().prefix(&lock_name(token)).rand_bytes(0).tempfile_in(folder)?;
    file.as_file().try_lock()?;
    Ok(file)
}

/// The holder's lock file, if it is on this machine and no longer locked.
fn abandoned_lock(folder: &Path, holder: &str) -> Option<PathBuf> {
    let (_, token) = holder.rsplit_once('_').filter(|(_, token)| hex::decode(token).is_ok())?;
    let path = folder.join(lock_name(token));
    File::open(&path).ok()?.try_lock_shared().is_ok().then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(holder: Option<&str>, renewed: i64) -> Record {
        let spec = LeaseSpec {
            holder_identity: holder.map(str::to_owned),
            renew_time: Some(MicroTime(k8s_openapi::jiff::Timestamp::from_second(renewed).unwrap())),
            lease_duration_seconds: Some(30),
            ..LeaseSpec::default()
        };
        Record { spec: Some(spec), ..Record::default() }
    }

    #[test]
    fn a_lease_runs_from_when_its_renewal_was_seen_whatever_time_it_states() {
        let (start, seconds) = (Instant::now(), Duration::from_secs);
        let first = Sighting::update(None, Some(&record(Some("a"), 0)), start);
        assert_eq!(first.as_ref().unwrap().expires, start + seconds(30));

        let later =
            |record: Option<Record>| Sighting::update(first.clone(), record.as_ref(), start + seconds(9));
        assert_eq!(later(Some(record(Some("a"), 0))), first);
        assert_eq!(later(Some(record(Some("a"), 1))).unwrap().expires, start + seconds(39));
        assert_eq!(later(Some(record(Some("b"), 0))).unwrap().expires, start + seconds(39));
        assert_eq!(later(Some(record(None, 0))), None, "released");
        assert_eq!(later(None), first, "deleted under its holder");
    }

    #[test]
    fn only_an_unlocked_file_proves_a_holder_gone() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(abandoned_lock(folder.path(), "elsewhere_0a"), None);

        let held = lock(folder.path(), "0a").unwrap();
        assert_eq!(abandoned_lock(folder.path(), "here_0a"), None);
        held.as_file().unlock().unwrap();
        assert_eq!(abandoned_lock(folder.path(), "here_0a").as_deref(), Some(held.path()));
    }

    #[test]
    fn a_holders_name_cannot_point_at_another_file() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join(lock_name("0a"))).unwrap();
        std::fs::write(folder.path().join("precious"), "").unwrap();
        assert_eq!(abandoned_lock(folder.path(), "here_0a/../precious"), None);
    }
}
