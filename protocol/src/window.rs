//! The times at which a cluster accepts changes. An agent judges them by its own clock, so they hold
//! while it is offline.

use croner::Cron;
use croner::parser::{CronParser, Seconds};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// A recurring span of time, from a Schedule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    /// When it opens: a Quartz cron expression, with seconds first and weekdays from 1 for Sunday.
    pub schedule: String,
    /// How long it stays open.
    pub duration_seconds: u64,
    /// The IANA time zone that `schedule` is read in. `None` is UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
}

/// A window that cannot be used.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidWindow {
    /// The cron expression is malformed.
    #[error(
        "cannot read the schedule {schedule:?}: {cause}; write six fields, seconds first, as in \"0 0 2 * * ?\""
    )]
    Schedule {
        /// The expression.
        schedule: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The time zone is unknown here.
    #[error("{0:?} is not in this machine's time zone database; write a name such as Europe/Oslo")]
    Location(String),
    /// It would never be open.
    #[error("the duration is under a second; write how long the window stays open, such as 2h")]
    Empty,
}

/// The first moment from `now` on at which a cluster with these windows accepts changes: `now` itself
/// if one is open or there are none, and `None` if none will ever open. An invalid window never opens.
pub fn next_open(windows: &[Window], now: Timestamp) -> Option<Timestamp> {
    if windows.is_empty() {
        return Some(now);
    }
    windows.iter().filter_map(|window| window.next_open(now)).min()
}

impl Window {
    /// Checks that this machine can work out when the window opens.
    pub fn check(&self) -> Result<(), InvalidWindow> {
        self.parse().map(drop)
    }

    fn parse(&self) -> Result<(Cron, TimeZone), InvalidWindow> {
        if self.duration_seconds == 0 {
            return Err(InvalidWindow::Empty);
        }
        let quartz = CronParser::builder().seconds(Seconds::Required).alternative_weekdays(true);
        let cron = quartz.sloppy_ranges(true).build().parse(&self.schedule).map_err(|cause| {
            let cause = cause.to_string().trim_end_matches('.').to_owned();
            InvalidWindow::Schedule { schedule: self.schedule.clone(), cause }
        })?;
        let zone = match &self.location {
            Some(name) => TimeZone::get(name).map_err(|_| InvalidWindow::Location(name.clone()))?,
            None => TimeZone::UTC,
        };
        Ok((cron, zone))
    }

    fn next_open(&self, now: Timestamp) -> Option<Timestamp> {
        let (cron, zone) = self.parse().ok()?;
        let duration = SignedDuration::from_secs(self.duration_seconds.try_into().unwrap_or(i64::MAX));
        // The first start after this is either of the window that is open now, or of the next one.
        let closed_by_now = Timestamp::from_second(now.as_second()).ok()?.checked_sub(duration);
        let from = closed_by_now.unwrap_or(Timestamp::UNIX_EPOCH).max(Timestamp::UNIX_EPOCH);
        let start = cron.find_next_occurrence(&from.to_zoned_datetime(zone), false).ok()?;
        Some(start.timestamp().max(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn window(schedule: &str, location: Option<&str>) -> Window {
        Window { schedule: schedule.into(), duration_seconds: 3600, location: location.map(Into::into) }
    }

    fn next(windows: &[Window], now: &str) -> Option<String> {
        next_open(windows, now.parse().unwrap()).map(|time| time.to_string())
    }

    #[test]
    fn a_window_is_open_from_its_start_until_just_before_its_end() {
        let nightly = [window("0 0 2 * * ?", None)];
        assert_eq!(next(&nightly, "2026-03-02T01:59:59.5Z").unwrap(), "2026-03-02T02:00:00Z");
        assert_eq!(next(&nightly, "2026-03-02T02:00:00Z").unwrap(), "2026-03-02T02:00:00Z");
        assert_eq!(next(&nightly, "2026-03-02T02:59:59.5Z").unwrap(), "2026-03-02T02:59:59.5Z");
        assert_eq!(next(&nightly, "2026-03-02T03:00:00Z").unwrap(), "2026-03-03T02:00:00Z");
    }

    #[test]
    fn quartz_counts_weekdays_from_sunday_and_steps_from_a_start() {
        let monday = "2026-03-02T12:00:00Z";
        assert_eq!(next(&[window("0 0 2 ? * 1", None)], monday).unwrap(), "2026-03-08T02:00:00Z");
        assert_eq!(next(&[window("0 0 2 ? * 6#2", None)], monday).unwrap(), "2026-03-13T02:00:00Z");
        assert_eq!(next(&[window("0 0 2/8 * * ?", None)], monday).unwrap(), "2026-03-02T18:00:00Z");
    }

    #[test]
    fn any_of_several_windows_opens_the_cluster_each_in_its_own_zone() {
        let both = [window("0 0 22 * * ?", None), window("0 0 22 * * ?", Some("Europe/Oslo"))];
        assert_eq!(next(&both, "2026-07-01T12:00:00Z").unwrap(), "2026-07-01T20:00:00Z");
    }

    #[test]
    fn no_windows_is_always_open_and_a_past_or_broken_one_never_is() {
        let now = "2026-03-02T12:00:00Z";
        assert_eq!(next(&[], now).unwrap(), now);
        assert_eq!(next(&[window("0 0 2 * * ? 2020", None)], now), None);
        assert_eq!(next(&[window("0 2 * * *", None)], now), None);
        assert!(matches!(window("0 2 * * *", None).check(), Err(InvalidWindow::Schedule { .. })));
        assert_eq!(window("* * * * * ?", Some("Oslo")).check(), Err(InvalidWindow::Location("Oslo".into())));
    }
}
