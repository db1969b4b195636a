//! Reporting the status: when it changes, and when the hub turns out not to have it.

use std::collections::BTreeMap;
use std::time::Duration;

use atoll_protocol::status::Heal;
use atoll_protocol::{BundleName, Digest, JoinFile, Report, Signed, Standing, subject};
use serde::Deserialize;
use tokio::sync::watch;

use super::News;
use super::connection::{Connection, retry_delay};

/// The largest status takes 16 seconds at 32 kB/s.
const TIMEOUT: Duration = Duration::from_secs(60);
/// The least time between two reports. What changes meanwhile goes into one.
const SPACING: Duration = Duration::from_millis(50);

/// Sends each report that is due, until the broker has stored it or there is a newer one.
pub(super) async fn report(
    connection: &Connection,
    join: &JoinFile,
    mut news: watch::Receiver<Option<News>>,
    mut standing: watch::Receiver<Option<Standing>>,
) {
    let (mut ledger, mut failures) = (Ledger::default(), 0);
    loop {
        connection.client().await;
        let current = news.borrow_and_update().clone();
        if let Some(current) = current.filter(|current| ledger.is_due(current)) {
            let counter = ledger.next_counter(jiff::Timestamp::now());
            let News { status, heals } = current.clone();
            let stored =
                send(connection, join, &Report { cluster: join.cluster.clone(), counter, status, heals })
                    .await;
            // An answer to a beat from before this report says nothing about it.
            standing.mark_unchanged();
            if stored {
                ledger.stored(&current);
                failures = 0;
            } else {
                failures += 1;
            }
            tokio::time::sleep(SPACING + retry_delay(failures)).await;
            continue;
        }
        tokio::select! {
            Ok(()) = news.changed() => {}
            Ok(()) = standing.changed() => {
                if let Some(Standing::Known { status, counter, .. }) = *standing.borrow() {
                    ledger.hub_holds(status, counter);
                }
            }
            else => return,
        }
    }
}

async fn send(connection: &Connection, join: &JoinFile, report: &Report) -> bool {
    #[derive(Deserialize)]
    struct Acknowledgement {
        error: Option<serde_json::Value>,
    }
    let message = Signed::new(report, &join.key).to_bytes();
    let refusal = match connection.request(subject::status(&join.cluster), message, TIMEOUT).await {
        Ok(reply) => match serde_json::from_slice(&reply) {
            Ok(Acknowledgement { error: None }) => return true,
            Ok(Acknowledgement { error: Some(error) }) => error.to_string(),
            Err(error) => error.to_string(),
        },
        Err(error) => error.to_string(),
    };
    tracing::debug!("the broker did not store the status: {refusal}");
    false
}

/// What the hub has been told, from which follows whether to tell it anything.
#[derive(Debug, Default)]
struct Ledger {
    belief: Belief,
    /// The heals in the last report that was stored.
    heals: BTreeMap<BundleName, Heal>,
    /// The highest counter that was sent, or that the hub named.
    counter: u64,
}

/// Which status the hub is thought to hold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Belief {
    /// The agent has just started. The hub most likely holds what it finds first.
    #[default]
    Unasked,
    Holds(Digest),
    /// This one was stored, and the hub has once since named an earlier one.
    Doubted(Digest),
    /// None, or there is no telling.
    Lacks,
}

impl Ledger {
    fn is_due(&mut self, news: &News) -> bool {
        let digest = news.status.digest();
        if self.belief == Belief::Unasked {
            self.belief = Belief::Holds(digest);
        }
        let is_told = matches!(self.belief, Belief::Holds(told) | Belief::Doubted(told) if told == digest);
        !is_told || news.heals.iter().any(|(bundle, heal)| self.heals.get(bundle) != Some(heal))
    }

    /// Above every earlier one, also those of an earlier process with a clock that was ahead.
    fn next_counter(&mut self, now: jiff::Timestamp) -> u64 {
        self.belief = Belief::Lacks;
        self.counter = atoll_protocol::next_counter(self.counter, now);
        self.counter
    }

    fn stored(&mut self, news: &News) {
        self.belief = Belief::Holds(news.status.digest());
        self.heals.clone_from(&news.heals);
    }

    fn hub_holds(&mut self, status: Option<Digest>, counter: u64) {
        self.belief = match self.belief {
            // Our last report may still be on its way from the stream to the hub.
            Belief::Holds(told) if status != Some(told) && counter < self.counter => Belief::Doubted(told),
            _ => status.map_or(Belief::Lacks, Belief::Holds),
        };
        self.counter = self.counter.max(counter);
    }
}

#[cfg(test)]
mod tests {
    use atoll_protocol::status::{Problem, Reason};
    use atoll_protocol::{Generation, Status};

    use super::*;

    fn news(generation: u64) -> News {
        News { status: Status::new(Generation(generation), BTreeMap::new()), heals: BTreeMap::new() }
    }

    fn digest(generation: u64) -> Option<Digest> {
        Some(news(generation).status.digest())
    }

    fn at(millisecond: i64) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(millisecond).unwrap()
    }

    fn having_reported(news: &News) -> Ledger {
        let mut ledger = Ledger::default();
        ledger.next_counter(at(100));
        ledger.stored(news);
        ledger
    }

    #[test]
    fn a_restart_reports_nothing_that_the_hub_has() {
        let mut ledger = Ledger::default();
        assert!(!ledger.is_due(&news(1)), "the hub has not been asked yet");
        ledger.hub_holds(digest(1), 50);
        assert!(!ledger.is_due(&news(1)));
        assert!(ledger.is_due(&news(2)));
    }

    #[test]
    fn a_restart_reports_what_the_hub_lacks_whichever_is_known_first() {
        for held in [None, digest(0)] {
            let (mut news_first, mut hub_first) = (Ledger::default(), Ledger::default());
            news_first.is_due(&news(1));
            for ledger in [&mut news_first, &mut hub_first] {
                ledger.hub_holds(held, 0);
                assert!(ledger.is_due(&news(1)));
            }
        }
    }

    #[test]
    fn a_hub_that_is_behind_is_given_one_beat_to_read_the_report() {
        let mut ledger = having_reported(&news(2));
        ledger.hub_holds(digest(1), 50);
        assert!(!ledger.is_due(&news(2)));
        ledger.hub_holds(digest(1), 50);
        assert!(ledger.is_due(&news(2)));
    }

    #[test]
    fn a_clock_that_went_back_does_not_silence_the_agent() {
        let mut ledger = having_reported(&news(2));
        ledger.hub_holds(digest(1), 9_000);
        assert!(ledger.is_due(&news(2)));
        assert_eq!(ledger.next_counter(at(200)), 9_001);
    }

    #[test]
    fn a_report_that_may_have_been_stored_is_followed_up_even_if_the_change_was_undone() {
        let mut ledger = having_reported(&news(1));
        ledger.next_counter(at(200));
        assert!(ledger.is_due(&news(1)));
    }

    #[test]
    fn a_heal_is_reported_once_though_the_status_is_the_same() {
        let (kind, name) = ("ConfigMap".to_owned(), "flags".to_owned());
        let problem =
            Problem { reason: Reason::Missing, kind, namespace: None, name, owner: None, message: None };
        let healed =
            News { heals: [("shop".parse().unwrap(), Heal { counter: 1, problem })].into(), ..news(1) };
        assert!(having_reported(&news(1)).is_due(&healed));
        assert!(!having_reported(&healed).is_due(&healed));
    }
}
