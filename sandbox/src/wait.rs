//! Waiting for named conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough for a heavily loaded machine. Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Pauses that grow, up to a deadline. `ATOLL_TEST_PATIENCE` sets that, in seconds.
pub(crate) struct Patience {
    began: Instant,
    limit: Duration,
}

impl Patience {
    pub(crate) fn new() -> Self {
        let seconds = std::env::var("ATOLL_TEST_PATIENCE").ok();
        let seconds = seconds.map(|text| text.parse().expect("ATOLL_TEST_PATIENCE is a number of seconds"));
        Self { began: Instant::now(), limit: seconds.map_or(PATIENCE, Duration::from_secs) }
    }

    /// Pauses before the next look, or panics with `complaint` once the time is up.
    pub(crate) async fn pause(&self, complaint: impl FnOnce() -> String) {
        let waited = self.began.elapsed();
        assert!(waited < self.limit, "waited {} s for {}", waited.as_secs(), complaint());
        tokio::time::sleep((waited / 5).clamp(Duration::from_millis(5), Duration::from_millis(500))).await;
    }
}

/// Looks until the answer is `Ok`. On a timeout it panics with `what` and the last `Err`.
pub async fn wait_for<T, E: Debug>(what: &str, mut look: impl AsyncFnMut() -> Result<T, E>) -> T {
    let patience = Patience::new();
    loop {
        match look().await {
            Ok(found) => return found,
            Err(seen) => patience.pause(|| format!("{what}; last seen:\n{seen:#?}")).await,
        }
    }
}

/// Looks until the condition holds. On a timeout it panics with `what`.
pub async fn wait_until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let patience = Patience::new();
    while !holds().await {
        patience.pause(|| what.to_owned()).await;
    }
}

/// Text that a timeout prints as it is, without quotes or escapes.
pub(crate) struct Seen(pub(crate) String);

impl Debug for Seen {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
