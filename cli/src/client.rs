//! Calls to a hub's API.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::RequestErrorKind;
use async_nats::service::NATS_SERVICE_ERROR_CODE;
use atoll_protocol::api::{self, FleetStatus, GetStatus, GetSummary, Listing, Request, Summary};
use atoll_protocol::{Blob, BlobRef};
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::connection::Connected;

const ANSWER_TIME: Duration = Duration::from_secs(60);
/// How long a hub may be away, as it is while it starts or another takes over, before a call fails.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const CHUNKS_IN_FLIGHT: usize = 4;
const BLOBS_PER_CHECK: usize = 2_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    #[error(transparent)]
    Refused(api::Error),
    #[error("the broker at {0} is up, but no hub answers there")]
    NoHub(String),
    #[error("the hub at {0} did not answer within {seconds} s", seconds = ANSWER_TIME.as_secs())]
    Silent(String),
    #[error("these credentials may not use {0}")]
    Forbidden(&'static str),
    #[error("the request is larger than the broker's limit of {} KiB", .0 / 1024)]
    TooLarge(usize),
    #[error("cannot send the request")]
    Send(#[source] async_nats::RequestError),
    #[error("cannot read the hub's answer")]
    Unreadable(#[source] Box<dyn std::error::Error + Send + Sync>),
}

impl CallError {
    pub(crate) fn unreadable(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Unreadable(Box::new(cause))
    }

    pub(crate) fn advice(&self) -> Option<&'static str> {
        match self {
            Self::Refused(_) | Self::Send(_) => None,
            Self::NoHub(_) => {
                Some("check that `atoll hub` runs, and that the credentials are its admin.creds")
            }
            Self::Silent(_) => Some("look at the hub's log; the request may still take effect"),
            Self::Forbidden(_) => Some("give an administrator's, with --creds or NATS_CREDS"),
            Self::TooLarge(_) => Some("apply it in smaller parts"),
            Self::Unreadable(_) => Some("use the same version of atoll as the hub"),
        }
    }

    /// Whether a command that waits should go on waiting.
    pub(crate) fn is_transient(&self) -> bool {
        self.was_not_served() || matches!(self, Self::Silent(_))
    }

    fn was_not_served(&self) -> bool {
        matches!(self, Self::NoHub(_) | Self::Refused(api::Error { code: api::Error::UNAVAILABLE, .. }))
    }
}

/// A hub, through its broker.
pub(crate) struct Client {
    pub(crate) nats: async_nats::Client,
    pub(crate) servers: Vec<String>,
    complaints: watch::Receiver<String>,
}

impl From<Connected> for Client {
    fn from(Connected { client, servers, complaints }: Connected) -> Self {
        Self { nats: client, servers, complaints }
    }
}

impl Client {
    /// Sends a request, and again only if it is certain that the hub did not act on it.
    pub(crate) async fn call<R: Request>(&self, request: &R) -> Result<R::Reply, CallError> {
        let body = serde_json::to_vec(request).expect("plain data always encodes into memory");
        let message = self.exchange(R::SUBJECT, body).await?;
        serde_json::from_slice(&message.payload).map_err(CallError::unreadable)
    }

    /// Every page of a list.
    pub(crate) async fn list<R: Listing>(&self, mut request: R) -> Result<Vec<R::Item>, CallError> {
        let mut items = Vec::new();
        loop {
            let page = self.call(&request).await?;
            items.extend(page.items);
            match page.next {
                Some(next) => request.continue_after(next),
                None => return Ok(items),
            }
        }
    }

    /// Every page of the status.
    pub(crate) async fn status(&self, mut request: GetStatus) -> Result<FleetStatus, CallError> {
        let mut pages = Vec::new();
        loop {
            let page = self.call(&request).await?;
            request.after.clone_from(&page.next);
            pages.push(page);
            if request.after.is_none() {
                return Ok(FleetStatus::join(pages));
            }
        }
    }

    /// Every page of the status in short.
    pub(crate) async fn summary(&self, request: GetStatus) -> Result<Summary, CallError> {
        let (mut request, mut summary) = (GetSummary(request), Summary::default());
        loop {
            summary.append(self.call(&request).await?);
            request.0.after.clone_from(&summary.next);
            if summary.next.is_none() {
                return Ok(summary);
            }
        }
    }

    /// Sends those of the blobs that the hub lacks.
    pub(crate) async fn upload(&self, blobs: impl IntoIterator<Item = &Blob>) -> Result<(), CallError> {
        let blobs: BTreeMap<_, _> = blobs.into_iter().map(|blob| (blob.reference(), blob)).collect();
        for batch in blobs.keys().copied().collect::<Vec<_>>().chunks(BLOBS_PER_CHECK) {
            let missing = self.call(&api::CheckBlobs { blobs: batch.to_vec() }).await?.missing;
            let chunks =
                missing.iter().filter_map(|blob| blobs.get_key_value(blob)).flat_map(|(&blob, whole)| {
                    (0..).zip(whole.chunks()).map(move |(chunk, data)| api::PutChunk { blob, chunk, data })
                });
            let put = async |chunk| self.call(&chunk).await.map(drop);
            stream::iter(chunks).map(put).buffer_unordered(CHUNKS_IN_FLIGHT).try_collect::<()>().await?;
        }
        Ok(())
    }

    /// Fetches a blob, checks it and unpacks it.
    pub(crate) async fn download<T: DeserializeOwned>(&self, blob: BlobRef) -> Result<T, CallError> {
        self.blob(blob).await?.unpack().map_err(CallError::unreadable)
    }

    pub(crate) async fn blob(&self, blob: BlobRef) -> Result<Blob, CallError> {
        let get = async |chunk| self.call(&api::GetChunk { blob, chunk }).await.map(|it| it.data.to_vec());
        let bytes =
            stream::iter(0..blob.chunk_count()).map(get).buffered(CHUNKS_IN_FLIGHT).try_concat().await?;
        Blob::verify(blob.digest, bytes.into()).map_err(CallError::unreadable)
    }

    async fn exchange(&self, subject: &'static str, body: Vec<u8>) -> Result<async_nats::Message, CallError> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.exchange_once(subject, body.clone()).await {
                Err(error) if error.was_not_served() && Instant::now() < deadline => sleep(RETRY_PAUSE).await,
                result => return result,
            }
        }
    }

    async fn exchange_once(
        &self,
        subject: &'static str,
        body: Vec<u8>,
    ) -> Result<async_nats::Message, CallError> {
        let place = || self.servers.join(", ");
        let mut complaints = self.complaints.clone();
        let answer = tokio::select! {
        answer = timeout(ANSWER_TIME, self.nats.request(subject, body.into())) => answer,
        // A broker drops a request that is not permitted, and only says so beside it.
        Ok(_) = complaints.wait_for(|complaint| complaint.contains(subject)) => return Err(CallError::Forbidden(subject)),
        };
        let message = match answer {
            Ok(Ok(message)) => message,
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {
                Err(CallError::NoHub(place()))?
            }
            Ok(Err(error)) if error.kind() == RequestErrorKind::MaxPayloadExceeded => {
                Err(CallError::TooLarge(self.nats.server_info().max_payload))?
            }
            Ok(Err(error)) => Err(CallError::Send(error))?,
            Err(_) => Err(CallError::Silent(place()))?,
        };
        match message.headers.as_ref().and_then(|headers| headers.get(NATS_SERVICE_ERROR_CODE)) {
            Some(_) => Err(serde_json::from_slice(&message.payload)
                .map_or_else(CallError::unreadable, CallError::Refused)),
            None => Ok(message),
        }
    }
}
