//! The `atoll` micro service: where requests arrive, and how they are answered.

use std::time::Duration;

use async_nats::service::endpoint::Endpoint;
use async_nats::service::{self, NATS_SERVICE_ERROR, NATS_SERVICE_ERROR_CODE, ServiceExt};
use async_nats::{Client, HeaderMap, HeaderValue};
use atoll_protocol::api;
use futures::StreamExt;
use futures::stream::SelectAll;
use serde::de::DeserializeOwned;

use futures::future::OptionFuture;

use crate::fleet::invalid;
use crate::store::StoreError;

/// What comes before a token's key in the subject on which it enrols.
pub(super) const ENROL: &str = "atoll.enrol.";

const REPLY_TIME: Duration = Duration::from_secs(5);
const HEADER_CHARS: usize = 1024;

pub(super) struct Service {
    endpoints: SelectAll<Endpoint>,
    largest_reply: usize,
    service: Option<service::Service>,
}

/// A request that waits for its reply.
pub(super) struct Call {
    request: service::Request,
    largest_reply: usize,
}

/// A reply's JSON, or why there is none.
pub(super) type Reply = Result<Vec<u8>, api::Error>;

impl Service {
    /// Each term has a queue group of its own, or a leader that is frozen would swallow half the requests.
    pub(super) async fn start(client: &Client, term: u64) -> Result<Self, StoreError> {
        Self::subscribe(client, term).await.map_err(|error| StoreError::failed("offering the API", &*error))
    }

    async fn subscribe(client: &Client, term: u64) -> Result<Self, async_nats::Error> {
        let builder =
            client.service_builder().description("Operates an Atoll hub. Bodies are JSON.").queue_group(term);
        let service = builder.start(api::SERVICE, env!("CARGO_PKG_VERSION")).await?;
        let mut endpoints = SelectAll::new();
        for subject in api::SUBJECTS {
            let name = subject.trim_start_matches("atoll.api.").replace('.', "-");
            endpoints.push(service.endpoint_builder().name(name).add(subject).await?);
        }
        endpoints.push(service.endpoint_builder().name("enrol").add(format!("{ENROL}*")).await?);
        Ok(Self { endpoints, largest_reply: client.max_payload(), service: Some(service) })
    }

    /// Cancel-safe.
    pub(super) async fn next(&mut self) -> Call {
        match self.endpoints.next().await {
            Some(request) => Call { request, largest_reply: self.largest_reply },
            None => std::future::pending().await,
        }
    }
}

impl Drop for Service {
    /// The library would go on answering `nats micro` for it.
    fn drop(&mut self) {
        tokio::spawn(OptionFuture::from(self.service.take().map(service::Service::stop)));
    }
}

impl Call {
    pub(super) fn subject(&self) -> &str {
        &self.request.message.subject
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.request.message.payload.trim_ascii()
    }

    pub(super) fn body<T: DeserializeOwned>(&self) -> Result<T, api::Error> {
        let json = if self.bytes().is_empty() { b"{}" } else { self.bytes() };
        serde_json::from_slice(json)
            .map_err(|why| invalid(format!("the body is not the JSON that {} takes: {why}", self.subject())))
    }

    pub(super) async fn reply(self, reply: Reply) {
        let too_large =
            || invalid(format!("the reply is over the broker's limit of {} KiB", self.largest_reply >> 10));
        let mut headers = HeaderMap::new();
        let body =
            reply.and_then(|json| if json.len() > self.largest_reply { Err(too_large()) } else { Ok(json) });
        let body = body.unwrap_or_else(|error| {
            let line: String = error.error.chars().filter(|c| !c.is_control()).take(HEADER_CHARS).collect();
            headers.insert(NATS_SERVICE_ERROR, HeaderValue::from_lossy(&line));
            headers.insert(NATS_SERVICE_ERROR_CODE, error.code.to_string());
            json(&error)
        });
        // The library's own way to fail sends no body.
        let sent =
            tokio::time::timeout(REPLY_TIME, self.request.respond_with_headers(Ok(body.into()), headers))
                .await;
        if !matches!(sent, Ok(Ok(()))) {
            tracing::debug!(subject = self.subject(), "cannot answer a request");
        }
    }
}

pub(super) fn json<T: serde::Serialize>(value: &T) -> Vec<u8> {
    serde_json::to_vec(value).expect("plain data always encodes into memory")
}
