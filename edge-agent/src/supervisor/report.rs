//! From the board to the status that the hub is told and the cluster keeps.

use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::{ClusterName, causes};
use tokio::sync::watch;

use crate::link::News;
use crate::site::Site;
use crate::store::StoredStatus;

/// Changes that come this close together make one status.
const SETTLING: Duration = Duration::from_millis(20);
/// How long a status waits for bundles that are on their way. Each one costs the link a few kilobytes.
const LINGERING: Duration = Duration::from_secs(1);
const STORE_RETRY: Duration = Duration::from_secs(5);

/// Keeps the hub's copy of the status, and the cluster's own, up to date.
pub(super) async fn report(site: Arc<Site>, cluster: ClusterName, news: watch::Sender<Option<News>>) {
    let (mut board, mut told) = (site.board.subscribe(), news.subscribe());
    let tell = async {
        loop {
            if let Some(latest) = board.borrow_and_update().news().map(Some) {
                site.health.status.send_replace(latest.as_ref().map(|news| news.status.clone()));
                news.send_if_modified(|news| std::mem::replace(news, latest) != *news);
            }
            if board.changed().await.is_err() {
                return;
            }
            let _or_not =
                tokio::time::timeout(LINGERING, board.wait_for(|board| !board.is_busy())).await.is_ok();
            tokio::time::sleep(SETTLING).await;
        }
    };
    let keep = async {
        while told.changed().await.is_ok() {
            let Some(News { status, .. }) = told.borrow_and_update().clone() else { continue };
            if let Err(error) =
                site.store.put_status(&StoredStatus { cluster: cluster.clone(), status }).await
            {
                tracing::warn!("cannot store the status: {}", causes(&error));
                tokio::time::sleep(STORE_RETRY).await;
                told.mark_changed();
            }
        }
    };
    tokio::join!(tell, keep);
}
