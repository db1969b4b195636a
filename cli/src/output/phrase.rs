//! Counts, lists and times as a person would say them.

use std::fmt::Display;

use jiff::Timestamp;

/// "1 cluster", "2 clusters".
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "a, b, c and 7 more": the first few of a list that may name thousands.
pub(crate) fn some_of<T: Display>(names: impl IntoIterator<Item = T>, shown: usize) -> String {
    let names: Vec<_> = names.into_iter().collect();
    first_of(&names, names.len(), shown)
}

/// The same, of a list of `total` whose beginning is given.
pub(crate) fn first_of<T: Display>(names: &[T], total: usize, shown: usize) -> String {
    let named = if total <= shown.saturating_add(1) { total } else { shown };
    let names: Vec<_> = names.iter().take(named).map(T::to_string).collect();
    match total - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// "45s", "12m", "3h20m", "5d".
pub(crate) fn duration(seconds: u64) -> String {
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        _ if seconds < 120 && seconds != 60 => format!("{seconds}s"),
        _ if hours == 0 => format!("{minutes}m"),
        _ if hours < 10 && minutes % 60 > 0 => format!("{hours}h{}m", minutes % 60),
        _ if hours < 48 => format!("{hours}h"),
        _ => format!("{}d", hours / 24),
    }
}

/// "12m ago". The hub's clock may be ahead of ours, which counts as no time at all.
pub(crate) fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", duration(u64::try_from(now.as_second() - then.as_second()).unwrap_or(0)))
}

/// To the second, in UTC.
pub(crate) fn moment(time: Timestamp) -> String {
    format!("{time:.0}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_never_says_one_more_in_place_of_a_name() {
        assert_eq!(some_of(["a", "b", "c"], 2), "a, b, c");
        assert_eq!(some_of(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }

    #[test]
    fn durations_lose_detail_as_they_grow() {
        let said = [0, 60, 90, 300, 3600, 12_000, 40_000, 200_000].map(duration);
        assert_eq!(said, ["0s", "1m", "90s", "5m", "1h", "3h20m", "11h", "2d"]);
    }

    #[test]
    fn a_time_from_a_fast_clock_is_not_in_the_future() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!(ago(at(105), at(100)), "0s ago");
    }
}
