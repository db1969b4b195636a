//! Pulls a chart from an OCI registry: tag list, manifest, then the one layer that is the package.

mod challenge;
mod reference;

use atoll_bundle::version;
use atoll_protocol::{limits, redact_url};
use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue, LINK};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use self::challenge::Challenge;
use self::reference::Reference;
use super::checksum::Checksum;
use super::http::{self, Answer, Credential};
use super::registries::Access;
use super::session::Session;
use super::{FetchError, choice};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
/// The second is what Helm wrote before 3.7.
const PACKAGE_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
/// The size of a manifest, a token or a page of tags.
const DOCUMENT_BYTES: usize = 4 << 20;
const MAX_TAG_PAGES: usize = 1_000;
const MAX_TAGS: usize = 100_000;

pub(super) fn is_address(url: &str) -> bool {
    url.starts_with("oci://")
}

/// The chart's package. A digest in `url` comes before a tag there, and that before `wanted`.
pub(super) async fn pull(session: &Session<'_>, url: &str, wanted: &str) -> Result<Bytes, FetchError> {
    let reference: Reference = url.parse()?;
    let access = session.access(&format!("{}/{}", reference.host, reference.name));
    let root = reference.api_root(access.plain_http)?;
    let mut client = Client { session, root, name: &reference.name, access, credential: Credential::None };

    let manifest = match (reference.digest, &reference.tag) {
        (Some(digest), _) => client.by_digest("manifests", digest, DOCUMENT_BYTES).await?,
        (None, Some(tag)) => client.by_tag(tag).await?,
        (None, None) => client.by_version(wanted).await?,
    };
    let Manifest { layers } = from_json("the manifest", &manifest)?;
    let package = layers.iter().find(|layer| PACKAGE_TYPES.contains(&layer.media_type.as_str()));
    client
        .by_digest("blobs", package.ok_or(FetchError::NotAChart)?.digest.parse()?, limits::BUNDLE_BYTES)
        .await
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

/// Talks to one repository in one registry.
struct Client<'a> {
    session: &'a Session<'a>,
    /// Ends in `/v2/<name>/`.
    root: Url,
    name: &'a str,
    access: Access,
    /// What the registry last asked for.
    credential: Credential,
}

impl Client<'_> {
    async fn by_version(&mut self, wanted: &str) -> Result<Bytes, FetchError> {
        // One version needs no list, which some mirrors cannot give. Only if it is not there may it be
        // spelt otherwise, with a `v` or build metadata.
        if !choice::is_range(wanted) {
            match self.by_tag(wanted).await {
                Err(FetchError::Status(StatusCode::NOT_FOUND)) if version::is_exact(wanted) => {}
                result => return result,
            }
        }
        let mut versions = self.versions().await?;
        // A date or a commit's first digits would otherwise pass for the highest major version.
        versions.retain(|offer| version::is_exact(offer) || offer == wanted);
        self.by_tag(choice::choose(&versions, String::as_str, wanted)?).await
    }

    async fn by_tag(&mut self, version: &str) -> Result<Bytes, FetchError> {
        let url = http::resolve(&self.root, &format!("manifests/{}", reference::tag(version)?))?;
        self.get(&url).await?.bytes("the manifest", DOCUMENT_BYTES).await
    }

    async fn by_digest(&mut self, kind: &str, digest: Checksum, limit: usize) -> Result<Bytes, FetchError> {
        let url = http::resolve(&self.root, &format!("{kind}/{digest}"))?;
        let cache = self.session.cache;
        cache.get_or(Some(digest), async { self.get(&url).await?.bytes("the download", limit).await }).await
    }

    /// All tags, with `+` again where a tag has to have `_`.
    async fn versions(&mut self) -> Result<Vec<String>, FetchError> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }

        let mut versions = Vec::new();
        let mut url = http::resolve(&self.root, "tags/list")?;
        for _ in 0..MAX_TAG_PAGES {
            let answer = self.get(&url).await?;
            let next = next_page(answer.headers()).map(|link| http::resolve(&url, link)).transpose()?;
            let Page { tags } =
                from_json("the tags", &answer.bytes("a page of tags", DOCUMENT_BYTES).await?)?;
            versions.extend(tags.iter().flatten().map(|tag| tag.replace('_', "+")));
            match next {
                None => return Ok(versions),
                Some(_) if versions.len() > MAX_TAGS => break,
                // Only the query is taken: behind a proxy, a registry may link to a name of its own.
                Some(next) => url.set_query(next.query()),
            }
        }
        let why =
            format!("there are more than {MAX_TAGS} tags or {MAX_TAG_PAGES} pages; ask for an exact version");
        Err(FetchError::malformed("the tags", why))
    }

    /// Logs in when the registry asks, which it does at first and when a token has run out.
    async fn get(&mut self, url: &Url) -> Result<Answer, FetchError> {
        let headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static(MANIFEST_TYPE))]);
        let answer =
            http::get(self.session, url, &self.access.trust, &self.credential, headers.clone()).await?;
        let Some(challenge) = answer.challenges().find_map(Challenge::parse) else { return Ok(answer) };
        self.credential = match challenge {
            Challenge::Basic => Credential::from(&self.access),
            Challenge::Bearer { realm, service } => {
                let token = self.token(&realm, service.as_deref()).await;
                Credential::Bearer(token.map_err(|error| error.during(redact_url(&realm)))?)
            }
        };
        let answer = http::get(self.session, url, &self.access.trust, &self.credential, headers).await?;
        answer.successful().map_err(|error| match error {
            // A token that was given to nobody in particular.
            FetchError::CredentialsRefused(status) if self.access.login.is_none() => {
                FetchError::CredentialsNeeded(status)
            }
            error => error,
        })
    }

    /// Asks the registry's token service, which may well be on another host, for the right to pull.
    async fn token(&self, realm: &str, service: Option<&str>) -> Result<String, FetchError> {
        #[derive(Deserialize)]
        struct Grant {
            token: Option<String>,
            access_token: Option<String>,
        }

        let mut url = http::parse(realm)?;
        if self.access.login.is_some() && self.root.scheme() == "https" && url.scheme() != "https" {
            return Err(FetchError::InsecureTokenService);
        }
        let scope = format!("repository:{}:pull", self.name);
        url.query_pairs_mut()
            .extend_pairs(service.map(|service| ("service", service)))
            .append_pair("scope", &scope);
        let mut trust = self.session.access(url.as_str()).trust;
        trust.authorities.extend_from_slice(&self.access.trust.authorities);
        trust.skip_verify |= self.access.trust.skip_verify && url.host() == self.root.host();

        let answer = http::get(self.session, &url, &trust, &(&self.access).into(), HeaderMap::new()).await?;
        let grant = serde_json::from_slice::<Grant>(&answer.bytes("the token", DOCUMENT_BYTES).await?).ok();
        // The parser's own message could quote the token.
        let token =
            grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
        token.ok_or_else(|| FetchError::malformed("the answer", "it holds no token"))
    }
}

fn from_json<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, FetchError> {
    serde_json::from_slice(bytes).map_err(|error| FetchError::malformed(what, error))
}

/// The target of `Link: <…>; rel="next"`.
fn next_page(headers: &HeaderMap) -> Option<&str> {
    let links = headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok());
    let mut links = links.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains("next")).map(|(target, _)| target)
}
