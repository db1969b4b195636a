//! Kinds of argument that several commands take.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use atoll_bundle::Diagnostic;
use atoll_bundle::resource::{self, Parsed};
use atoll_protocol::{JoinFile, Selector, Workspace, limits};
use jiff::{Span, SpanRelativeTo, Timestamp};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::Error;
use crate::output;

/// `30s`, `5m`, `1h30m` or `7d`.
pub(super) fn duration(text: &str) -> Result<Duration, String> {
    let exact = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let duration = exact.ok().and_then(|exact| Duration::try_from(exact).ok()).filter(|it| !it.is_zero());
    duration.ok_or_else(|| "write a length of time above zero, such as 30s, 5m, 1h30m or 7d".to_owned())
}

/// A time, or how long ago it was.
pub(super) fn past(text: &str) -> Result<Timestamp, String> {
    let ago = |ago| Timestamp::now().checked_sub(ago).unwrap_or_default().max(Timestamp::UNIX_EPOCH);
    let time = text.parse().or_else(|_| duration(text).map(ago));
    time.map_err(|_| {
        "write how long ago, such as 30m or 7d, or a time such as 2030-01-31T08:00:00Z".to_owned()
    })
}

/// `KEY=VALUE`.
pub(super) fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as env=prod")?;
    Selector::validate_label(key, value).map_err(|error| error.to_string())?;
    Ok((key.to_owned(), value.to_owned()))
}

pub(super) fn broker_url(text: &str) -> Result<String, String> {
    text.parse::<async_nats::ServerAddr>().map(|_| text.to_owned()).map_err(|error| error.to_string())
}

pub(super) fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address.ok_or("write an address of this machine as HOST:PORT, such as 0.0.0.0:8080")
}

pub(super) fn join_file(path: PathBuf) -> Result<JoinFile, Error> {
    JoinFile::parse(&text(&path)?).map_err(|error| Error::unusable(&path, error))
}

pub(super) fn bytes(path: &Path) -> Result<Vec<u8>, Error> {
    std::fs::read(path).map_err(|source| Error::Read { path: path.to_owned(), source })
}

pub(super) fn text(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(|source| Error::Read { path: path.to_owned(), source })
}

/// A file's content. `-` is stdin.
pub(super) async fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let unreadable = |source| Error::Read { path: path.to_owned(), source };
    let input: Box<dyn AsyncRead + Unpin> = if path == "-" {
        Box::new(tokio::io::stdin())
    } else {
        Box::new(tokio::fs::File::open(path).await.map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    input.take(limits::BUNDLE_BYTES as u64 + 1).read_to_end(&mut bytes).await.map_err(unreadable)?;
    if bytes.len() > limits::BUNDLE_BYTES {
        let limit = limits::BUNDLE_BYTES >> 20;
        return Err(Error::failed(format!("{} is larger than the limit of {limit} MiB", path.display())));
    }
    Ok(bytes)
}

/// The Fleet resources in a file. Its warnings are printed.
pub(super) async fn resources(path: &Path, workspace: &Workspace) -> Result<Parsed, Error> {
    let file = if path == "-" { "stdin".to_owned() } else { path.display().to_string() };
    let located = |diagnostic| Diagnostic { file: Some(file.clone()), ..diagnostic };
    let parsed = resource::parse(&read(path).await?, workspace).map_err(|error| Box::new(located(error)))?;
    parsed.warnings.iter().for_each(|warning| output::note(output::warning(located(warning.clone()))));
    Ok(parsed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_needs_a_unit_and_a_length() {
        let seconds = |text| duration(text).ok().map(|it| it.as_secs_f64());
        assert_eq!(["500ms", "5m", "1h30m", "2d"].map(seconds), [0.5, 300.0, 5400.0, 172_800.0].map(Some));
        assert_eq!(["", "5", "0s", "-5m", "1 month"].map(seconds), [None; 5]);
    }

    #[test]
    fn a_time_before_any_event_is_the_start_of_the_epoch() {
        assert_eq!(past("9999999d").ok(), None);
        assert_eq!(past("999999d"), Ok(Timestamp::UNIX_EPOCH));
        assert_eq!(past("1970-01-01T01:01:00+01:00").unwrap().as_second(), 60);
    }
}
