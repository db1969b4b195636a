//! Counters that only rise, also across a restart or a restore that has forgotten them.

/// Above `last`, and no lower than the clock in milliseconds.
pub fn next_counter(last: u64, now: jiff::Timestamp) -> u64 {
    last.saturating_add(1).max(now.as_millisecond().try_into().unwrap_or(0))
}
