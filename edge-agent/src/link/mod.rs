//! The agent's line to its hub: assignments and blobs come in, heartbeats and reports go out.
//!
//! Nothing here makes the rest of the agent wait for the broker, and nothing that the broker says
//! is believed without the hub's signature or a digest. No message has to arrive: the reply to each
//! heartbeat shows which side is behind, and that side is sent the rest.

mod assignments;
mod blobs;
mod connection;
mod enrolment;
mod heartbeat;
mod reports;

use std::collections::BTreeMap;
use std::sync::Arc;

use atoll_protocol::status::Heal;
use atoll_protocol::{Assignment, Blob, BlobRef, BundleName, Digest, Generation, JoinFile, Signed, Status};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::blobs::Downloads;
pub(crate) use self::connection::connect_once;
use self::connection::{Connection, Login};
pub(crate) use self::enrolment::enrol;
use crate::health::Health;

/// What the agent has to tell its hub.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct News {
    pub(crate) status: Status,
    /// Each bundle's latest heal since this process started.
    pub(crate) heals: BTreeMap<BundleName, Heal>,
}

/// The assignment that the agent has stored, with its generation.
pub(crate) type Held = (Generation, Signed<Assignment>);

/// The latest verified assignment that outranks the one held, with the message that it came in.
pub(crate) type Offer = Option<(Assignment, Signed<Assignment>)>;

/// Why a blob could not be fetched. Each is worth trying again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error("cannot get {0}: the broker does not answer")]
    Unreachable(Digest),
    #[error("cannot get {0}: the broker does not have it")]
    Missing(Digest),
    #[error("cannot get {0}: the broker's copy is damaged")]
    Damaged(Digest),
}

/// A running link. It ends with its last clone.
#[derive(Clone)]
pub(crate) struct Link {
    connection: Connection,
    downloads: Arc<Downloads>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Link {
    /// Starts to connect, and keeps connected from then on.
    ///
    /// `news` is `None` until the agent knows its
    /// state; heartbeats do not wait for that.
    pub(crate) fn start(
        join: JoinFile,
        held: watch::Receiver<Held>,
        news: watch::Receiver<Option<News>>,
        health: Arc<Health>,
    ) -> (Self, watch::Receiver<Offer>) {
        let (connection, dial) = Connection::open(Login::of_cluster(&join), health.clone());
        let (offer, offers) = watch::channel(None);
        let line = connection.clone();
        let task = tokio::spawn(async move {
            let (hear, standing) = watch::channel(None);
            let held = Holder { join: &join, record: held };
            tokio::join!(
                dial,
                assignments::follow(&line, &held, standing.clone(), offer, &health),
                heartbeat::beat(&line, &held, &news, hear),
                reports::report(&line, &join, news.clone(), standing),
            );
        });
        (
            Self { connection, downloads: Arc::default(), _task: Arc::new(AbortOnDropHandle::new(task)) },
            offers,
        )
    }

    /// Fetches and verifies a blob. After a failure, the next call goes on where this one stopped.
    pub(crate) async fn blob(&self, reference: BlobRef) -> Result<Blob, LinkError> {
        self.downloads.fetch(&self.connection, reference).await
    }
}

/// Who the agent is, and the assignment that it holds.
struct Holder<'a> {
    join: &'a JoinFile,
    record: watch::Receiver<Held>,
}

impl Holder<'_> {
    fn generation(&self) -> Generation {
        self.record.borrow().0
    }
}
