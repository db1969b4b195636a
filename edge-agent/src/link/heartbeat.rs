//! Heartbeats, which show the hub that the cluster is alive and show the agent what the hub holds.

use std::time::Duration;

use atoll_protocol::{Beat, BeatReply, Standing, decode, encode, subject};
use tokio::sync::watch;
use tokio::time::Instant;

use super::connection::{Connection, retry_delay};
use super::{Holder, News};

/// Until a hub names its own.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
/// A reply is not signed, so it may neither silence the agent nor make it spin.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
const LONGEST_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
/// How soon a hub that seems to lack the status is asked again. It may only have been slow to read it.
const SECOND_OPINION: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(15);

/// Beats at each connection and at the hub's interval, and passes each answer to `hear`.
pub(super) async fn beat(
    connection: &Connection,
    held: &Holder<'_>,
    news: &watch::Receiver<Option<News>>,
    hear: watch::Sender<Option<Standing>>,
) {
    let (mut up, mut interval) = (connection.state(), DEFAULT_INTERVAL);
    let (mut failures, mut disagreements) = (0, 0);
    loop {
        connection.client().await;
        up.mark_unchanged();
        let sent = Instant::now();
        let ours = news.borrow().as_ref().map(|news| news.status.digest());
        let status = ours.unwrap_or_else(|| News::default().status.digest());
        let pause = match exchange(
            connection,
            held,
            Beat { status, generation: held.generation(), record: None },
        )
        .await
        {
            Some(BeatReply { interval_ms, standing }) => {
                interval = Duration::from_millis(interval_ms).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
                let disagrees =
                    matches!(standing, Standing::Known { status, .. } if ours.is_some() && status != ours);
                (failures, disagreements) = (0, if disagrees { disagreements + 1 } else { 0 });
                announce(&hear, standing);
                if disagreements == 1 { SECOND_OPINION } else { interval }
            }
            None => {
                if sent.elapsed() >= TIMEOUT {
                    connection.probe().await;
                }
                failures += 1;
                retry_delay(failures)
            }
        };
        // A little early at random, so that agents which connected together drift apart.
        let due = sent + pause.min(interval).mul_f64(1.0 - fastrand::f64() / 10.0);
        tokio::select! {
            () = tokio::time::sleep_until(due) => {}
            Ok(()) = up.changed() => {}
        }
    }
}

/// One heartbeat. A hub that has lost its store is shown the record that it once signed.
async fn exchange(connection: &Connection, held: &Holder<'_>, beat: Beat) -> Option<BeatReply> {
    let subject = subject::beat(&held.join.cluster);
    let reply: BeatReply =
        decode(&connection.request(subject.clone(), encode(&beat).into(), TIMEOUT).await.ok()?).ok()?;
    if reply.standing != Standing::Unknown {
        return Some(reply);
    }
    let beat = Beat { record: Some(held.record.borrow().1.clone()), ..beat };
    decode(&connection.request(subject, encode(&beat).into(), TIMEOUT).await.ok()?).ok()
}

fn announce(hear: &watch::Sender<Option<Standing>>, standing: Standing) {
    if hear.send_replace(Some(standing.clone())).as_ref() != Some(&standing) {
        match standing {
            Standing::Known { .. } => {}
            Standing::Unknown => tracing::warn!("the hub does not know this cluster; its workloads are kept"),
            Standing::Removed => {
                tracing::warn!("this cluster was removed from the hub; its workloads are kept")
            }
        }
    }
}
