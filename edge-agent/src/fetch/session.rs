//! One bundle's fetch: its settings, its mirrors, and the way to each kind of source.

use std::sync::Arc;
use std::time::Duration;

use atoll_protocol::spec::{Chart, Content, RemoteChart};
use atoll_protocol::status::ResolvedChart;
use atoll_protocol::{Digest, limits, redact_url};
use bytes::Bytes;
use reqwest::header::HeaderMap;
use url::Url;

use super::cache::Cache;
use super::checksum::Checksum;
use super::http::{self, Clients, NetworkError};
use super::metadata::Metadata;
use super::registries::{Access, Registries, Scope};
use super::tree::{self, Place, Tree};
use super::{FetchError, Fetcher, archive, blocking, git, index, oci};

/// Ends a download that trickles and so never stalls. It allows for 100 MB at 32 kB/s.
const DEADLINE: Duration = Duration::from_secs(60 * 60);

pub(super) struct Session<'a> {
    pub(super) cache: &'a Cache,
    pub(super) clients: &'a Clients,
    registries: Arc<Registries>,
    /// The host of the bundle's chart, and what the bundle says about it.
    own: Option<(Scope, Access)>,
    /// Why the bundle's Secret could not be used. A public chart does not need it.
    remark: Option<String>,
}

/// A remote chart, unpacked.
pub(super) struct Download {
    pub(super) place: Place,
    pub(super) resolved: ResolvedChart,
}

impl<'a> Session<'a> {
    pub(super) fn new(fetcher: &'a Fetcher, content: &Content) -> Self {
        let registries = fetcher.registries.borrow().clone();
        let (mut own, mut remark) = (None, None);
        if let Some(Chart::Remote(chart)) = &content.chart {
            let scope = Scope::of(url_of(chart));
            let mut access = registries.bundle_access(content, &scope).unwrap_or_else(|why| {
                remark = Some(why);
                Access::default()
            });
            access.trust.skip_verify |= content.insecure_skip_tls_verify;
            own = Some((scope.host(), access));
        }
        Self { cache: &fetcher.cache, clients: &fetcher.clients, registries, own, remark }
    }

    /// How to approach the server at `url`. Of what the bundle gave, only the CA counts beyond its own host.
    pub(super) fn access(&self, url: &str) -> Access {
        let scope = Scope::of(url);
        let mut access = self.registries.access(&scope);
        match &self.own {
            Some((host, own)) if host.covers(&scope) => access.overlay(own),
            Some((_, own)) => access.trust.authorities.extend_from_slice(&own.trust.authorities),
            None => {}
        }
        access
    }

    /// Fetches a chart from its mirrors if it has any, or else from where it says.
    pub(super) async fn fetch(&self, chart: &RemoteChart) -> Result<Download, FetchError> {
        let fetched = self.through_mirrors(url_of(chart), |url| self.fetch_from(chart, url));
        let fetched = tokio::time::timeout(DEADLINE, fetched).await;
        fetched.unwrap_or(Err(NetworkError::TooSlow.into())).map_err(|cause| {
            let remarks: Vec<_> = self.remark.iter().chain(self.registries.ignored()).cloned().collect();
            let cause = if remarks.is_empty() || !cause.concerns_access() {
                cause
            } else {
                FetchError::Remarked { cause: Box::new(cause), remarks: remarks.join("; ") }
            };
            cause.during(format!("cannot fetch {chart}"))
        })
    }

    /// Tries each mirror of `url` in turn. With none, it tries `url` itself.
    async fn through_mirrors<F: Future<Output = Result<Download, FetchError>>>(
        &self,
        url: &str,
        attempt: impl Fn(String) -> F,
    ) -> Result<Download, FetchError> {
        let Some(mirrors) = self.registries.mirrors(url)? else { return attempt(url.to_owned()).await };
        let mut failures = Vec::new();
        for mirror in mirrors {
            let step = format!("mirror {}", redact_url(&mirror));
            match attempt(mirror).await {
                Ok(download) => {
                    failures.iter().for_each(|failure| tracing::warn!("passed over {failure}"));
                    return Ok(download);
                }
                Err(error) => failures.push(error.during(step)),
            }
        }
        Err(FetchError::Mirrors(failures))
    }

    /// Fetches `chart` as if its address were `url`.
    async fn fetch_from(&self, chart: &RemoteChart, url: String) -> Result<Download, FetchError> {
        match chart {
            RemoteChart::Repository { name, version, .. } if oci::is_address(&url) => {
                self.oci(&format!("{}/{name}", url.trim_end_matches('/')), version).await
            }
            RemoteChart::Repository { name, version, .. } => self.repository(&url, name, version).await,
            RemoteChart::Oci { version, .. } => self.oci(&url, version).await,
            RemoteChart::Archive { format, checksum, subdir, .. } => {
                let checksum = checksum.as_deref().map(str::parse).transpose()?;
                let bytes = self.download(&http::parse(&url)?, &self.access(&url), checksum).await?;
                Download::of_archive(bytes, format.clone(), subdir.clone()).await
            }
            RemoteChart::Git { reference, subdir, ssh_key, .. } => {
                let tar =
                    git::export(&url, reference.as_deref(), ssh_key.as_deref(), self.access(&url)).await?;
                let subdir = subdir.clone().unwrap_or_default();
                blocking(move || {
                    let tree = archive::unpack(&tar, "tar")?;
                    let folder = tree.find_chart(&subdir)?;
                    Download::describe(tree, &folder, None)
                })
                .await
            }
        }
    }

    async fn oci(&self, url: &str, version: &str) -> Result<Download, FetchError> {
        Download::of_package(oci::pull(self, url, version).await?).await
    }

    async fn repository(&self, url: &str, name: &str, version: &str) -> Result<Download, FetchError> {
        let repository = http::parse(url)?;
        let entry = index::look_up(self, &repository, name, version).await?;
        let link = index::locate(&repository, &entry.link)?;
        let (repository, entry) = (&repository, &entry);
        let attempt = |link: String| async move {
            if oci::is_address(&link) {
                return self.oci(&link, &entry.version).await;
            }
            let (url, mut access) = (http::parse(&link)?, self.access(&link));
            if repository.scheme() == "https" && url.scheme() == "http" && repository.host() == url.host() {
                // An index must not talk a password out of its encrypted connection.
                access.login = None;
            }
            Download::of_package(self.download(&url, &access, entry.checksum).await?).await
        };
        // A relative link stays on the mirror that served the index. An absolute one still names the origin.
        let fetched = if Url::parse(&entry.link).is_ok() {
            self.through_mirrors(link.as_str(), attempt).await
        } else {
            attempt(link.to_string()).await
        };
        fetched.map_err(|error| error.during(redact_url(link.as_str())))
    }

    async fn download(
        &self,
        url: &Url,
        access: &Access,
        checksum: Option<Checksum>,
    ) -> Result<Bytes, FetchError> {
        let request = async {
            let answer = http::get(self, url, &access.trust, &access.into(), HeaderMap::new()).await?;
            answer.bytes("the archive", limits::BUNDLE_BYTES).await
        };
        self.cache.get_or(checksum, request).await
    }
}

impl Download {
    async fn of_package(bytes: Bytes) -> Result<Self, FetchError> {
        Self::of_archive(bytes, archive::PACKAGE.into(), None).await
    }

    async fn of_archive(bytes: Bytes, format: String, subdir: Option<String>) -> Result<Self, FetchError> {
        blocking(move || {
            let mut tree = archive::unpack(&bytes, &format)?;
            let folder = tree.find_chart(subdir.as_deref().unwrap_or_default())?;
            if subdir.is_none() {
                // Helm applies it to a folder but not to a package, and the package is about to become one.
                tree.remove(&tree::join(&folder, ".helmignore"));
            }
            Self::describe(tree, &folder, Some(Digest::of(&bytes)))
        })
        .await
    }

    /// Without the digest of an archive, the chart gets that of its files.
    fn describe(tree: Tree, folder: &str, digest: Option<Digest>) -> Result<Self, FetchError> {
        let place = tree.at(folder);
        let files = place.files()?;
        let Some(Metadata { name: Some(name), version: Some(version), .. }) =
            Metadata::read(&files, "Chart.yaml")?
        else {
            return Err(FetchError::malformed("Chart.yaml", "it needs a name and a version"));
        };
        let digest = digest.unwrap_or_else(|| Digest::of_document(&files));
        Ok(Self { place, resolved: ResolvedChart { name, version, digest } })
    }
}

fn url_of(chart: &RemoteChart) -> &str {
    let (RemoteChart::Repository { url, .. }
    | RemoteChart::Oci { url, .. }
    | RemoteChart::Archive { url, .. }
    | RemoteChart::Git { url, .. }) = chart;
    url
}
