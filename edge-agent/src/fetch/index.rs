//! Finds a chart in a Helm repository's `index.yaml`.
//!
//! An index can run to hundreds of megabytes. It is parsed as it arrives, and only the versions of the
//! wanted chart are kept.

use std::fmt;
use std::io::{self, Read};

use atoll_bundle::version;
use atoll_protocol::limits;
use bytes::{Buf, Bytes};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_ENCODING, HeaderMap, HeaderValue};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy};
use tokio::sync::mpsc;
use url::Url;

use super::checksum::Checksum;
use super::session::Session;
use super::{FetchError, blocking, choice, http, metadata};

/// One version of a chart.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub(super) version: String,
    /// Absolute, or relative to the repository.
    pub(super) link: String,
    pub(super) checksum: Option<Checksum>,
}

/// The entry of chart `name` that best fits the version or constraint `wanted`.
pub(super) async fn look_up(
    session: &Session<'_>,
    repository: &Url,
    name: &str,
    wanted: &str,
) -> Result<Entry, FetchError> {
    let entries = download(session, &locate(repository, "index.yaml")?, name.to_owned()).await?;
    if entries.is_empty() {
        return Err(FetchError::NoSuchChart(name.to_owned()));
    }
    choice::choose(&entries, |entry| &entry.version, wanted).cloned()
}

/// Where a link in the index leads. A relative one starts in the repository's folder and keeps its query.
pub(super) fn locate(repository: &Url, link: &str) -> Result<Url, FetchError> {
    if let Ok(absolute) = Url::parse(link) {
        return Ok(absolute);
    }
    let mut folder = repository.clone();
    folder.set_path(&format!("{}/", repository.path().trim_end_matches('/')));
    let mut url = http::resolve(&folder, link)?;
    if url.query().is_none() && url.origin() == repository.origin() {
        url.set_query(repository.query());
    }
    Ok(url)
}

async fn download(session: &Session<'_>, url: &Url, name: String) -> Result<Vec<Entry>, FetchError> {
    let access = session.access(url.as_str());
    let headers = HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static("gzip"))]);
    let answer = http::get(session, url, &access.trust, &(&access).into(), headers).await;
    let mut answer = answer.and_then(http::Answer::successful).map_err(|error| error.during("index.yaml"))?;
    let compressed = answer.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");

    answer = answer.within("index.yaml", limits::INDEX_BYTES)?;
    let (sender, chunks) = mpsc::channel(4);
    let parser = blocking(move || {
        let body = Body { chunks, rest: Bytes::new() };
        if compressed { parse(flate2::read::GzDecoder::new(body), &name) } else { parse(body, &name) }
    });
    let pump = async move {
        while let Some(chunk) = answer.chunk().await.map_err(|error| error.during("index.yaml"))? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        Ok::<_, FetchError>(())
    };
    // Half an index is often valid YAML, so a cut download counts for more than the parser's verdict.
    let (downloaded, entries) = tokio::join!(pump, parser);
    downloaded.and(entries)
}

/// The blocking end of a download. It ends when the sender is dropped, so a cancelled fetch frees its thread.
struct Body {
    chunks: mpsc::Receiver<Bytes>,
    rest: Bytes,
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.rest = chunk;
        }
        (&mut self.rest).reader().read(buffer)
    }
}

/// The usable entries of one chart.
fn parse(index: impl Read, name: &str) -> Result<Vec<Entry>, FetchError> {
    // The size of the input bounds these. The bounds on depth and on aliases stay.
    let mut budget = Budget::default();
    (budget.max_events, budget.max_nodes, budget.max_total_comment_bytes) =
        (usize::MAX, usize::MAX, usize::MAX);
    (budget.max_total_scalar_bytes, budget.max_reader_input_bytes) = (2 * limits::INDEX_BYTES, None);
    let mut options = metadata::yaml_options();
    options.budget = Some(budget);
    options.duplicate_keys = DuplicateKeyPolicy::PassThrough;

    let mut index = index.take(limits::INDEX_BYTES as u64 + 1);
    let entries = serde_saphyr::with_deserializer_from_reader_with_options(&mut index, options, |yaml| {
        Node::Index(name).deserialize(yaml)
    });
    if index.limit() == 0 {
        return Err(FetchError::TooLarge { what: "index.yaml", limit: limits::INDEX_BYTES });
    }
    entries.map_err(|error| FetchError::malformed("index.yaml", error))?.ok_or_else(|| {
        FetchError::malformed("index.yaml", "it has no `entries`; check that this is a Helm repository")
    })
}

/// A level of the index. Each yields the entries below it, or `None` if it has not the expected shape.
#[derive(Clone, Copy)]
enum Node<'a> {
    Index(&'a str),
    Charts(&'a str),
    Versions,
    Version,
}

type Found = Option<Vec<Entry>>;

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Found;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Found, D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! ignore_scalars {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<Found, E> { Ok(None) })*
    };
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = Found;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Helm repository's index")
    }

    ignore_scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Found, A::Error> {
        let mut entries = Vec::new();
        while let Some(found) = items.next_element_seed(Node::Version)? {
            entries.extend(found.into_iter().flatten());
        }
        Ok(matches!(self, Node::Versions).then_some(entries))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Found, A::Error> {
        let mut found = None;
        let (mut version, mut urls, mut digest) = (Value::Null, Value::Null, Value::Null);
        while let Some(key) = fields.next_key::<String>()? {
            match (self, key.as_str()) {
                (Node::Index(name), "entries") => {
                    found = Some(fields.next_value_seed(Node::Charts(name))?.unwrap_or_default());
                }
                (Node::Charts(name), key) if key == name => found = fields.next_value_seed(Node::Versions)?,
                (Node::Version, "version") => version = fields.next_value()?,
                (Node::Version, "urls") => urls = fields.next_value()?,
                (Node::Version, "digest") => digest = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(found.or_else(|| Some(vec![entry(&version, &urls, &digest)?])))
    }
}

/// An entry, unless it lacks a valid version or a URL. A digest that is not one is no reason to skip it.
fn entry(version: &Value, urls: &Value, digest: &Value) -> Option<Entry> {
    let version = version.as_str().map_or_else(|| version.to_string(), str::to_owned);
    version::parse(&version).ok()?;
    let link = urls[0].as_str().filter(|link| !link.is_empty())?.to_owned();
    let checksum = digest.as_str().and_then(|digest| digest.parse::<Checksum>().ok());
    Some(Entry { version, link, checksum: checksum.filter(|checksum| checksum.digest().is_some()) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(index: &str) -> Vec<String> {
        parse(index.as_bytes(), "app").unwrap().into_iter().map(|entry| entry.version).collect()
    }

    #[test]
    fn invalid_entries_are_skipped_and_other_charts_are_not_looked_at() {
        let index = "
apiVersion: v1
entries:
  other: [{version: 9.0.0, urls: [other.tgz], appVersion: 123e4567, build: 123456789012345678901234567890}]
  2048: null
  app:
    - null
    - just text
    - [a, list]
    - {version: latest, urls: [a.tgz]}
    - {version: 3.0.0}
    - {version: 3.0.1, urls: []}
    - {version: 3.0.2, urls: a.tgz}
    - {version: [3], urls: [a.tgz]}
    - {version: 1.0.0, urls: [a.tgz], digest: none, name: app, name: twice}
    - {version: 1.1, urls: [b.tgz], digest: 0000000000000000000000000000000000000000000000000000000000000000}
    - {version: 1.2.0, urls: [b.tgz], digest: 1234567890123456789012345678901234567890123456789012345678901234}
";
        assert_eq!(versions(index), ["1.0.0", "1.1", "1.2.0"]);
        assert_eq!(versions(&format!("\u{feff}{}", index.trim().replace('\n', "\r\n"))), versions(index));
    }

    #[test]
    fn an_index_may_be_json_or_empty_but_a_web_page_is_none() {
        assert_eq!(versions(r#"{"entries":{"app":[{"version":"1.0.0","urls":["a.tgz"]}]}}"#), ["1.0.0"]);
        assert!(versions("apiVersion: v1\nentries:\n").is_empty());
        for page in ["<html>Please log in</html>", "", "error: not found"] {
            let error = parse(page.as_bytes(), "app").unwrap_err().to_string();
            assert!(error.starts_with("cannot read index.yaml"), "{error}");
        }
    }

    #[test]
    fn an_index_may_be_larger_than_the_parser_allows_by_default() {
        let filler = "a,".repeat(Budget::default().max_nodes);
        let index = format!("entries:\n  other: [{filler}]\n  app: [{{version: 1.0.0, urls: [a.tgz]}}]");
        assert_eq!(versions(&index), ["1.0.0"]);
    }

    #[test]
    fn links_are_resolved_against_the_repository_as_a_folder() {
        let locate = |repository, link| locate(&Url::parse(repository).unwrap(), link).unwrap().to_string();
        assert_eq!(locate("https://a.example/helm", "app.tgz"), "https://a.example/helm/app.tgz");
        assert_eq!(locate("https://a.example/helm/?key=k", "../app.tgz"), "https://a.example/app.tgz?key=k");
        assert_eq!(locate("https://me:pw@a.example/helm?key=k", "//b.example/x"), "https://b.example/x");
        assert_eq!(locate("https://a.example/helm", "oci://b.example/app:1"), "oci://b.example/app:1");
    }
}
