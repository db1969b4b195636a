//! The one schedule of retries.

use std::time::Duration;

use tokio::time::Instant;

const FIRST: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(60);

/// Delays that double up to a minute, with jitter so that a fleet does not retry in step.
#[derive(Clone, Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
    until: Option<Instant>,
}

impl Backoff {
    /// Counts a failure, and says how long to wait.
    pub(crate) fn next_delay(&mut self) -> Duration {
        let ceiling = FIRST.saturating_mul(1 << self.failures.min(16)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }

    /// Counts a failure, for a caller that does other things while it waits.
    pub(crate) fn fail(&mut self) {
        self.until = Some(Instant::now() + self.next_delay());
    }

    /// When the wait that [`Backoff::fail`] began ends, if it is still going on.
    pub(crate) fn pending(&self) -> Option<Instant> {
        self.until.filter(|until| *until > Instant::now())
    }

    /// When the wait that [`Backoff::fail`] began ends, or ended, unless its turn has been taken.
    pub(crate) fn until(&self) -> Option<Instant> {
        self.until
    }

    /// Whether the wait is over, and so the next try may start.
    pub(crate) fn take_turn(&mut self) -> bool {
        self.until = self.pending();
        self.until.is_none()
    }

    pub(crate) fn reset(&mut self) {
        *self = Self::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_to_a_bound_and_start_over() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..100).map(|_| backoff.next_delay()).collect();
        assert!(delays[0] <= FIRST);
        assert!(delays[8..].iter().all(|delay| (LONGEST / 2..=LONGEST).contains(delay)));
        backoff.reset();
        assert!(backoff.next_delay() <= FIRST);
    }
}
