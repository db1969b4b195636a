//! The checks of `atoll doctor`. Each yields findings, and none changes anything.

pub(crate) mod hub;
pub(crate) mod site;
pub(crate) mod tools;

use std::fmt::Display;

use jiff::SignedDuration;
use serde::Serialize;

use crate::output::phrase;

/// Nothing is ordered by comparing clocks. But windows open by the agent's, and certificates begin by the hub's.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) result: Verdict,
    pub(crate) message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Ok,
    Skipped,
    /// It matters only for some uses.
    Warning,
    Failed,
}

impl Finding {
    fn ok(check: &'static str, message: impl Display) -> Self {
        Self { check, result: Verdict::Ok, message: message.to_string(), remedy: None }
    }

    fn new(result: Verdict, check: &'static str, message: impl Display, remedy: impl Display) -> Self {
        Self { check, result, message: message.to_string(), remedy: Some(remedy.to_string()) }
    }

    /// Of this machine's clock, which is `ahead` of another.
    fn clock(other: &str, ahead: SignedDuration) -> Self {
        if ahead.abs() <= CLOCK_TOLERANCE {
            return Self::ok("clock", format!("agrees with {other}"));
        }
        let (by, way) = (
            phrase::duration(ahead.as_secs().unsigned_abs()),
            if ahead.is_positive() { "ahead of" } else { "behind" },
        );
        let remedy =
            "set both by NTP, as with `timedatectl set-ntp true`; windows and certificates depend on them";
        Self::new(Verdict::Failed, "clock", format!("is {by} {way} {other}"), remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_fails_when_it_is_far_off_either_way() {
        for (seconds, result, message) in [
            (-30, Verdict::Ok, "agrees with the hub's"),
            (31, Verdict::Failed, "is 31s ahead of the hub's"),
            (-7200, Verdict::Failed, "is 2h behind the hub's"),
        ] {
            let finding = Finding::clock("the hub's", SignedDuration::from_secs(seconds));
            assert_eq!((finding.result, finding.message.as_str()), (result, message));
        }
    }
}
