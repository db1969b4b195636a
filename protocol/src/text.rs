//! Turning errors and addresses into text that is fit for a log or a status.

use std::error::Error;

/// An error and its causes on one line. A cause that its parent already quotes is left out.
pub fn causes(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// A URL without its user, password and query, any of which may be a secret.
pub fn redact_url(url: &str) -> String {
    let (address, query) = url.split_once('?').map_or((url, ""), |(address, _)| (address, "?…"));
    let Some((scheme, rest)) = address.split_once("://") else { return format!("{address}{query}") };
    let authority = rest.find('/').map_or(rest, |end| &rest[..end]);
    let host = authority.rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}{query}", &rest[host..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_and_queries_are_dropped_from_urls() {
        assert_eq!(redact_url("https://me:p@ss@host:8443/a.tgz?token=t"), "https://host:8443/a.tgz?…");
        assert_eq!(redact_url("oci://host/app@sha256:00"), "oci://host/app@sha256:00");
        assert_eq!(redact_url("git@host:team/repo?sshkey=k"), "git@host:team/repo?…");
    }
}
