//! Notices that healing keeps being undone, and slows it down.

use std::time::Duration;

use tokio::time::Instant;

/// This many heals in a row, each undone within [`QUIET`], make a fight.
const ROUNDS: u32 = 5;
const QUIET: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// The recent heals of one object.
#[derive(Clone, Debug, Default)]
pub(super) struct Fight {
    rounds: u32,
    healed: Option<Instant>,
    paused_until: Option<Instant>,
}

impl Fight {
    /// Call on finding drift. If it is not to be healed now, this says when.
    pub(super) fn pause(&mut self, now: Instant) -> Option<Instant> {
        if self.paused_until.is_none() {
            if self.healed.is_none_or(|healed| now >= healed + QUIET) {
                self.rounds = 0;
            }
            let doublings = self.rounds.checked_sub(ROUNDS)?;
            self.paused_until =
                Some(now + FIRST_PAUSE.saturating_mul(1 << doublings.min(16)).min(LONGEST_PAUSE));
        }
        self.paused_until.filter(|until| now < *until)
    }

    pub(super) fn healed(&mut self, now: Instant) {
        *self = Self { rounds: self.rounds + 1, healed: Some(now), paused_until: None };
    }

    /// Call on finding none. A fight is over only once a heal has lasted; until then this says how long.
    pub(super) fn undecided_until(&mut self, now: Instant) -> Option<Instant> {
        self.paused_until = None;
        self.healed.map(|healed| healed + QUIET).filter(|until| self.rounds > ROUNDS && now < *until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn healing_that_is_undone_at_once_slows_down_and_speeds_up_again_after_a_quiet_spell() {
        let (mut fight, mut now) = (Fight::default(), Instant::now());
        let mut pauses = Vec::new();
        for _ in 0..8 {
            let until = fight.pause(now).unwrap_or(now);
            pauses.push((until - now).as_secs());
            now = until;
            assert_eq!(fight.pause(now), None);
            fight.healed(now);
        }
        assert_eq!(pauses, [0, 0, 0, 0, 0, 5, 10, 20]);
        assert_eq!(fight.undecided_until(now), Some(now + QUIET));
        assert_eq!(fight.undecided_until(now + QUIET), None);
        assert_eq!(fight.pause(now + QUIET), None);
    }
}
