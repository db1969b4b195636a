//! Receiving assignments: as they are published, and by asking for the last one.

use std::time::Duration;

use atoll_protocol::{Assignment, Generation, Signed, SignedError, Standing, causes, subject};
use bytes::Bytes;
use futures::StreamExt;
use tokio::sync::watch;

use super::connection::{Connection, Unanswered, retry_delay};
use super::{Holder, Offer};
use crate::health::{Health, Ignored};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Offers each assignment that is genuine and newer than any before it.
pub(super) async fn follow(
    connection: &Connection,
    held: &Holder<'_>,
    standing: watch::Receiver<Option<Standing>>,
    offer: watch::Sender<Offer>,
    health: &Health,
) {
    // Subscribing comes before asking, so that no assignment falls between the two.
    let mut live = match connection.client().await.subscribe(subject::live(&held.join.cluster)).await {
        Ok(live) => live,
        Err(error) => return tracing::error!(%error, "cannot subscribe to assignments"),
    };
    let inbox = Inbox { held, offer, health };
    let listen = async {
        while let Some(message) = live.next().await {
            inbox.consider(&message.payload);
        }
    };
    tokio::join!(listen, catch_up(connection, &inbox, standing));
}

/// Asks for the last assignment at each connection, and whenever the hub says that there is a newer one.
async fn catch_up(
    connection: &Connection,
    inbox: &Inbox<'_>,
    mut standing: watch::Receiver<Option<Standing>>,
) {
    let (mut up, mut failures) = (connection.state(), 0);
    let subject = subject::last_assignment(&inbox.held.join.cluster);
    loop {
        connection.client().await;
        up.mark_unchanged();
        match connection.request(subject.clone(), Bytes::new(), TIMEOUT).await {
            Ok(message) => inbox.consider(&message),
            Err(Unanswered::Absent) => tracing::debug!("the broker holds no assignment; keeping ours"),
            Err(Unanswered::Unreachable) => {
                failures += 1;
                tokio::time::sleep(retry_delay(failures)).await;
                continue;
            }
        }
        failures = 0;
        standing.mark_unchanged();
        loop {
            tokio::select! {
                Ok(()) = up.changed() => break,
                Ok(()) = standing.changed() => if inbox.is_behind(standing.borrow().as_ref()) { break },
                else => return,
            }
        }
    }
}

struct Inbox<'a> {
    held: &'a Holder<'a>,
    health: &'a Health,
    offer: watch::Sender<Offer>,
}

impl Inbox<'_> {
    fn consider(&self, message: &[u8]) {
        let join = self.held.join;
        let opened = Signed::<Assignment>::from_bytes(message)
            .and_then(|signed| Ok((signed.open(&join.hub_key, &join.cluster)?, signed)));
        match opened {
            Ok(offer) if offer.0.generation > self.newest() => drop(self.offer.send_replace(Some(offer))),
            Ok(offer) if offer.0.generation < self.newest() => self.health.count(Ignored::Replayed),
            Ok(_) => {}
            Err(error) => {
                tracing::warn!("ignoring an assignment: {}", causes(&error));
                let is_genuine = matches!(error, SignedError::WrongCluster { .. });
                self.health.count(if is_genuine { Ignored::Misaddressed } else { Ignored::Tampered });
            }
        }
    }

    fn is_behind(&self, standing: Option<&Standing>) -> bool {
        matches!(standing, Some(Standing::Known { generation, .. }) if *generation > self.newest())
    }

    fn newest(&self) -> Generation {
        let offered = self.offer.borrow().as_ref().map(|(assignment, _)| assignment.generation);
        self.held.generation().max(offered.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use atoll_protocol::{Cluster, JoinFile, SigningKey};
    use serde_json::json;

    use super::*;

    fn signed(cluster: &str, generation: u64, author: &SigningKey) -> Signed<Assignment> {
        let cluster = Cluster::new(cluster.parse().unwrap(), Default::default(), Default::default());
        let fields = json!({"cluster": cluster, "key": author.public(), "generation": generation});
        Signed::new(&serde_json::from_value(fields).unwrap(), author)
    }

    #[test]
    fn only_the_hubs_newer_assignments_for_this_cluster_are_offered() {
        let hub = SigningKey::generate();
        let join = JoinFile {
            cluster: "oslo".parse().unwrap(),
            servers: vec![],
            tls: None,
            jwt: String::new(),
            key: SigningKey::generate(),
            hub_key: hub.public().clone(),
            record: signed("oslo", 5, &hub),
        };
        let held = Holder { join: &join, record: watch::channel((Generation(5), join.record.clone())).1 };
        let inbox = Inbox { held: &held, health: &Health::default(), offer: watch::channel(None).0 };
        let offered_after = |message: &[u8]| {
            inbox.consider(message);
            inbox.offer.borrow().as_ref().map(|(assignment, _)| assignment.generation.0)
        };

        assert_eq!(offered_after(b""), None);
        assert_eq!(offered_after(&signed("oslo", 5, &hub).to_bytes()), None);
        assert_eq!(offered_after(&signed("rome", 9, &hub).to_bytes()), None);
        assert_eq!(offered_after(&signed("oslo", 9, &join.key).to_bytes()), None);
        assert_eq!(offered_after(&signed("oslo", 7, &hub).to_bytes()), Some(7));
        assert_eq!(offered_after(&signed("oslo", 6, &hub).to_bytes()), Some(7));
    }
}
