//! Git's smart HTTP protocol, served by the real `git http-backend`.

use std::ops::Deref;
use std::path::PathBuf;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::response::Response;
use tempfile::TempDir;

use crate::{Certificates, Command, HttpServer, Repo, scratch};

/// Serves the commits of [`Repo`]s as they are made. Nothing needs to be pushed.
pub struct GitServer {
    server: HttpServer,
    root: TempDir,
}

impl GitServer {
    /// A server on plain HTTP.
    pub fn start() -> Self {
        Self::listen(None)
    }

    /// A server on HTTPS.
    pub fn start_tls(certificates: &Certificates) -> Self {
        Self::listen(Some(certificates))
    }

    fn listen(certificates: Option<&Certificates>) -> Self {
        let root = scratch("git");
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        Self { server: HttpServer::serve(router.with_state(root.path().to_owned()), certificates), root }
    }

    /// Serves a repository as `NAME.git`, and returns its URL.
    pub fn serve(&self, name: &str, repo: &Repo) -> String {
        let linked = std::os::unix::fs::symlink(
            repo.path().join(".git"),
            self.root.path().join(format!("{name}.git")),
        );
        linked.unwrap_or_else(|error| panic!("cannot serve {name}: {error}"));
        format!("{}/{name}.git", self.url())
    }
}

impl Deref for GitServer {
    type Target = HttpServer;

    fn deref(&self) -> &HttpServer {
        &self.server
    }
}

/// Runs the backend as a CGI program.
async fn answer(State(root): State<PathBuf>, request: Parts, body: Bytes) -> Response {
    let header = |name| request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let backend = Command::new("git", "http-backend").env("GIT_PROJECT_ROOT", root).stdin(body).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", header("content-type")),
        ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ("HTTP_GIT_PROTOCOL", header("git-protocol")),
    ]);
    let mut head = backend.await.raw_stdout;
    let blank_line = head.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("git sent no headers");
    let body = head.split_off(blank_line + 4);
    let mut response = Response::builder();
    for (name, value) in String::from_utf8_lossy(&head).lines().filter_map(|line| line.split_once(": ")) {
        response = if name == "Status" { response.status(&value[..3]) } else { response.header(name, value) };
    }
    response.body(Body::from(body)).expect("git sent a bad header")
}
