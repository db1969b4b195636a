//! Picks one of the versions that a repository or a registry offers.

use atoll_bundle::version::{self, Constraint};
use atoll_protocol::spec::RemoteChart;

use super::FetchError;

/// The offer whose version is written exactly as `wanted`, or else the highest that satisfies it. Empty
/// means the highest release. Of equal versions the first wins.
pub(super) fn choose<'a, T>(
    offers: &'a [T],
    version_of: impl Fn(&T) -> &str,
    wanted: &str,
) -> Result<&'a T, FetchError> {
    if let Some(exact) = offers.iter().find(|offer| !wanted.is_empty() && version_of(offer) == wanted) {
        return Ok(exact);
    }
    let constraint = constraint(wanted)?;
    let parsed =
        offers.iter().rev().filter_map(|offer| Some((version::parse(version_of(offer)).ok()?, offer)));
    let highest =
        parsed.filter(|(version, _)| constraint.matches(version)).max_by(|a, b| a.0.cmp_precedence(&b.0));
    highest.map(|(_, offer)| offer).ok_or_else(|| FetchError::NoSuchVersion(or_any(wanted).to_owned()))
}

/// Whether `wanted` leaves a choice, as `1.x` and the empty text do, and `1.2.3` and `latest` do not.
pub(super) fn is_range(wanted: &str) -> bool {
    !version::is_exact(wanted) && constraint(wanted).is_ok()
}

pub(super) fn satisfies(version: &str, wanted: &str) -> bool {
    constraint(wanted)
        .is_ok_and(|wanted| version::parse(version).is_ok_and(|version| wanted.matches(&version)))
}

/// The chart with `pin` in the place of its range. A pin is another cluster's word, so it cannot lead
/// outside what the bundle asked for.
pub(super) fn pinned(chart: &RemoteChart, pin: Option<&str>) -> RemoteChart {
    let mut chart = chart.clone();
    if let RemoteChart::Repository { version, .. } | RemoteChart::Oci { version, .. } = &mut chart
        && let Some(pin) = pin.filter(|pin| is_range(version) && satisfies(pin, version))
    {
        pin.clone_into(version);
    }
    chart
}

fn constraint(wanted: &str) -> Result<Constraint, FetchError> {
    Ok(or_any(wanted).parse()?)
}

fn or_any(wanted: &str) -> &str {
    if wanted.trim().is_empty() { "*" } else { wanted }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exact_match_comes_before_the_highest_in_range() {
        let offers =
            ["1.2.3+b", "1.2.3+a", "1.10.0", "1.9.0", "2.0.0-rc.1", "v1.2.5", "1.9", "1.9.7", "nightly"];
        let choose =
            |wanted| choose(&offers, |offer| offer, wanted).copied().map_err(|error| error.to_string());
        let cases = [
            ("", "1.10.0"),
            ("1.2", "v1.2.5"),
            ("1.2.5", "v1.2.5"),
            ("1.2.3", "1.2.3+b"),
            ("1.2.3+a", "1.2.3+a"),
            ("1.9", "1.9"),
            (">=1.0.0-0", "2.0.0-rc.1"),
        ];
        for (wanted, expected) in cases {
            assert_eq!(choose(wanted), Ok(expected), "{wanted}");
        }
        assert_eq!(choose("^2"), Err("no version matches \"^2\"".into()));
        assert!(choose("newest").unwrap_err().contains("not a version constraint"));
    }

    #[test]
    fn a_pin_replaces_only_a_range_that_it_lies_in() {
        let chart =
            |version: &str| RemoteChart::Oci { url: "oci://r.example/app".into(), version: version.into() };
        for (asked, expected) in
            [("1.x", "1.2.3"), ("", "1.2.3"), ("2.x", "2.x"), ("v1.2.3", "v1.2.3"), ("dev", "dev")]
        {
            assert_eq!(pinned(&chart(asked), Some("1.2.3")), chart(expected));
        }
    }
}
