//! The dashboard: its files, which anyone may have, and its data, which the [`Gate`](super::gate::Gate) guards.
//!
//! The data's routes belong to the page that ships with them, and may change with it. Programs use the API.

use std::sync::Arc;

use atoll_protocol::Digest;
use atoll_protocol::api::{self, GetStatus};
use atoll_protocol::event::{Event, Filter};
use axum::Router;
use axum::extract::{Query, Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::Shared;
use super::gate::Gate;
use crate::fleet::invalid;
use crate::store::Store;
use crate::view::dashboard::{cluster_page, fleet_page};

const EVENTS_SHOWN: usize = 100;
/// Nothing is loaded from elsewhere, and no string can become markup or script.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)*) => {
        [$($((concat!("/dashboard/", $name), $kind, include_str!(concat!("../../dashboard/", $name))),)+)*]
    };
}

const PAGE: (&str, &str, &str) =
    ("/", "text/html; charset=utf-8", include_str!("../../dashboard/index.html"));
const FILES: &[(&str, &str, &str)] = &files! {
    "text/css; charset=utf-8": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript; charset=utf-8": "main.js", "cluster.js", "dom.js", "feed.js", "fleet.js", "hub.js", "map.js",
        "place.js", "problems.js", "rollouts.js", "words.js";
};

/// The query of the page's URL, which it passes on.
#[derive(Deserialize)]
struct Place {
    workspace: Option<String>,
    bundle: Option<String>,
    cluster: Option<String>,
    selector: Option<String>,
    group: Option<String>,
    /// The `last` of the events that the page has.
    after: Option<u64>,
}

#[derive(Serialize)]
struct News {
    events: Vec<Event>,
    /// It may be more than JavaScript's numbers hold.
    last: String,
}

struct Refusal(api::Error);

pub(super) fn routes(gate: Gate) -> Router<Arc<Shared>> {
    let data = Router::new()
        .route("/dashboard/data/fleet", get(fleet))
        .route("/dashboard/data/cluster", get(cluster))
        .route("/dashboard/data/events", get(events))
        .route_layer(from_fn_with_state(Arc::new(gate), guard));
    FILES.iter().chain([&PAGE]).fold(data, |router, &(path, kind, text)| {
        router.route(path, get(async move |headers: HeaderMap| respond(&headers, kind, text.into())))
    })
}

async fn guard(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    if gate.admits(request.headers()) {
        return next.run(request).await;
    }
    let words = "give the token in the hub's dashboard.token, as `Authorization: Bearer TOKEN`\n";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], words).into_response()
}

async fn fleet(
    State(shared): State<Arc<Shared>>,
    Query(place): Query<Place>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let Filter { workspace, bundle, selector, .. } = place.filter()?;
    let filter = GetStatus { workspace, bundle, selector, ..GetStatus::default() };
    let group_by: Vec<_> = place.group.into_iter().chain(shared.labels.0.clone()).collect();
    Ok(json(&headers, &shared.ask(move |fleet| fleet_page(fleet, &filter, &group_by)).await??))
}

async fn cluster(
    State(shared): State<Arc<Shared>>,
    Query(place): Query<Place>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let name = place.filter()?.cluster.ok_or_else(|| invalid("name a cluster"))?;
    Ok(json(&headers, &shared.ask(move |fleet| cluster_page(fleet, &name)).await??))
}

/// They are read beside the engine, which does not wait for that.
async fn events(
    State(shared): State<Arc<Shared>>,
    Query(place): Query<Place>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let filter = place.filter()?;
    let read = |store: Store| async move { store.latest_events(&filter, place.after, EVENTS_SHOWN).await };
    let (events, last) = shared.read(read).await?;
    Ok(json(&headers, &News { events, last: last.to_string() }))
}

impl Place {
    fn filter(&self) -> Result<Filter, api::Error> {
        fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(
            text: Option<&String>,
        ) -> Result<Option<T>, api::Error> {
            text.map(|text| text.parse().map_err(invalid)).transpose()
        }
        Ok(Filter {
            types: Vec::new(),
            workspace: parse(self.workspace.as_ref())?,
            bundle: parse(self.bundle.as_ref())?,
            cluster: parse(self.cluster.as_ref())?,
            selector: parse(self.selector.as_ref())?,
        })
    }
}

fn json(request: &HeaderMap, value: &impl Serialize) -> Response {
    let body = serde_json::to_vec(value).expect("plain data always encodes into memory");
    respond(request, "application/json", body.into())
}

/// What the browser has already is not sent again, so an open page costs a still fleet's link little.
fn respond(request: &HeaderMap, kind: &'static str, body: Bytes) -> Response {
    let tag = format!("\"{}\"", Digest::of(&body).hex());
    let is_known = request.get(IF_NONE_MATCH).is_some_and(|known| *known == *tag);
    let headers = [
        (CONTENT_TYPE, kind),
        (ETAG, &tag),
        (CACHE_CONTROL, "private, no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    if is_known {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, body).into_response()
    }
}

impl From<api::Error> for Refusal {
    fn from(error: api::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(X_CONTENT_TYPE_OPTIONS, "nosniff")], self.0.error + "\n").into_response()
    }
}
