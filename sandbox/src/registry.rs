//! A Helm repository over HTTP.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{Certificates, Chart, HttpServer, lock};

/// Serves chart archives and their `index.yaml`.
pub struct Registry {
    server: HttpServer,
    shelf: Arc<Mutex<Shelf>>,
}

#[derive(Default)]
struct Shelf {
    pages: BTreeMap<String, Page>,
    /// The index: for each chart and version, its entry.
    listed: BTreeMap<String, BTreeMap<String, String>>,
}

enum Page {
    File(Bytes),
    Redirect(String),
}

impl Registry {
    /// An empty registry on plain HTTP.
    pub fn start() -> Self {
        Self::serve(None)
    }

    /// An empty registry on HTTPS.
    pub fn start_tls(certificates: &Certificates) -> Self {
        Self::serve(Some(certificates))
    }

    fn serve(certificates: Option<&Certificates>) -> Self {
        let shelf = Arc::default();
        let router = Router::new().fallback(answer).with_state(Arc::clone(&shelf));
        Self { server: HttpServer::serve(router, certificates), shelf }
    }

    /// Serves a chart, lists it in the index, and returns its archive's URL.
    pub fn publish(&self, chart: &Chart) -> String {
        self.publish_archive(chart, chart.pack())
    }

    /// The same for a chart that something else has packed. Only name and version come from `chart`.
    pub fn publish_archive(&self, chart: &Chart, archive: Vec<u8>) -> String {
        let (Chart { name, version, .. }, file) = (chart, chart.archive_name());
        let digest = hex::encode(Sha256::digest(&archive));
        let url = self.put(&format!("/{file}"), archive);
        let (quoted, urls) = (json!(version), json!([file]));
        let entry = format!(
            "    - apiVersion: v2\n      name: {name}\n      version: {quoted}\n      digest: {digest}\n      urls: {urls}\n"
        );
        lock(&self.shelf).listed.entry(name.clone()).or_default().insert(version.clone(), entry);
        url
    }

    /// Removes a chart's archive, and its entry in the index.
    pub fn withdraw(&self, chart: &Chart) {
        let mut shelf = lock(&self.shelf);
        shelf.pages.remove(&format!("/{}", chart.archive_name()));
        shelf.listed.entry(chart.name.clone()).or_default().remove(&chart.version);
    }

    /// The URL of a chart's archive, whether or not it is published.
    pub fn url_of(&self, chart: &Chart) -> String {
        format!("{}/{}", self.url(), chart.archive_name())
    }

    /// Serves a file at `/path`, even in place of the index, and returns its URL.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) -> String {
        lock(&self.shelf).pages.insert(path.to_owned(), Page::File(Bytes::copy_from_slice(content.as_ref())));
        format!("{}{path}", self.url())
    }

    /// Redirects `/path` to another URL, and returns the first.
    pub fn redirect(&self, path: &str, to: impl AsRef<str>) -> String {
        lock(&self.shelf).pages.insert(path.to_owned(), Page::Redirect(to.as_ref().to_owned()));
        format!("{}{path}", self.url())
    }
}

impl Deref for Registry {
    type Target = HttpServer;

    fn deref(&self) -> &HttpServer {
        &self.server
    }
}

impl Shelf {
    fn index(&self) -> String {
        let mut index = String::from("apiVersion: v1\nentries:\n");
        for (name, versions) in self.listed.iter().filter(|(_, versions)| !versions.is_empty()) {
            index += &format!("  {name}:\n");
            index.extend(versions.values().map(String::as_str));
        }
        index
    }
}

async fn answer(State(shelf): State<Arc<Mutex<Shelf>>>, uri: Uri) -> Response {
    let shelf = lock(&shelf);
    match shelf.pages.get(uri.path()) {
        Some(Page::File(content)) => content.clone().into_response(),
        Some(Page::Redirect(to)) => Redirect::temporary(to).into_response(),
        None if uri.path() == "/index.yaml" => shelf.index().into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
