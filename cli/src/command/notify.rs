//! `atoll notify`.
//!
//! The broker holds the position, in a durable consumer with one event in flight. An event is
//! acknowledged only after the webhook has taken it, so order is kept and a crash loses nothing.

use std::time::Duration;

use async_nats::jetstream::consumer::{DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::{self, AckKind, Message};
use atoll_protocol::event::{self, Event, Filter};
use atoll_protocol::{Digest, causes};
use futures::TryStreamExt;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{StatusCode, Url, redirect};
use serde_json::json;
use tracing::{info, warn};

use super::Session;
use super::events::Criteria;
use crate::error::Error;
use crate::output::log::Log;
use crate::output::phrase;

const REQUEST_TIME: Duration = Duration::from_secs(15);
/// After this, the broker takes a notifier for dead and gives its event to another.
const ACK_TIME: Duration = Duration::from_secs(20);
const PULL_TIME: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const BROKER_PAUSE: Duration = Duration::from_secs(1);
/// As long as events are retained: a consumer that nobody has used for so long has nothing to offer.
const ABANDONED_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// Forward events to a webhook, in order and at least once
///
/// The first run begins with the next event. A later run under the same name begins where that one
/// stopped. A webhook that fails is tried again, for as long as the hub retains the event.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll notify --webhook https://events.example.com/atoll
  atoll notify --webhook https://chat.example.com/hook --format slack --type rollout --name chat")]
pub(super) struct Notify {
    /// Where to post each event
    #[arg(long, value_name = "URL", env = "ATOLL_WEBHOOK", hide_env_values = true, value_parser = http_url)]
    webhook: Url,
    #[command(flatten)]
    log: Log,
    /// What to post
    #[arg(long, default_value = "cloudevents")]
    format: Format,
    /// The name under which its position is kept [default: one made from the URL and the filters]
    #[arg(long, value_parser = consumer_name)]
    name: Option<String>,
    #[command(flatten)]
    criteria: Criteria,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    /// The event as it is, in the structured mode of CloudEvents
    Cloudevents,
    /// Its summary, as a message for an incoming webhook
    Slack,
}

struct Forwarder {
    http: reqwest::Client,
    webhook: Url,
    format: Format,
    filter: Filter,
    name: String,
    jetstream: jetstream::Context,
}

/// What to do about a post that failed.
#[derive(Debug, PartialEq)]
enum Setback {
    Retry(Duration),
    /// The webhook will never take this event, which must not hold up the rest.
    Drop,
}

impl Notify {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { log, webhook, format, name, criteria } = self;
        let filter = criteria.filter(session);
        let derived = || format!("notify-{}", &Digest::of_document(&(webhook.as_str(), &filter)).hex()[..12]);
        let name = name.unwrap_or_else(derived);
        let http = reqwest::Client::builder().timeout(REQUEST_TIME).redirect(redirect::Policy::none());
        let http = http.build().map_err(|error| Error::failed(causes(&error)))?;
        let jetstream = jetstream::new(session.connect().await?.nats);
        let forwarder = Forwarder { http, webhook, format, filter, name, jetstream };

        let consumer = forwarder.attach(DeliverPolicy::New).await.map_err(|error| {
            let message = format!("cannot make the consumer {}: {}", forwarder.name, causes(&*error));
            Error::advised(
                message,
                "check that the hub has started, and that the credentials are its admin.creds",
            )
        })?;
        log.start();
        // The path of a chat webhook is its password.
        info!(
            "forwarding events to {} as {}",
            forwarder.webhook.origin().ascii_serialization(),
            forwarder.name
        );
        forwarder.run(consumer, session).await;
        Ok(())
    }
}

impl Forwarder {
    /// Takes up the consumer, with these filters. `start` counts only if there is none yet.
    async fn attach(&self, start: DeliverPolicy) -> Result<PullConsumer, async_nats::Error> {
        let stream = self.jetstream.get_stream(event::STREAM).await?;
        let mut config = pull::Config {
            durable_name: Some(self.name.clone()),
            deliver_policy: start,
            filter_subject: self.filter.subject(),
            ack_wait: ACK_TIME,
            max_ack_pending: 1,
            inactive_threshold: ABANDONED_AFTER,
            ..Default::default()
        };
        let consumer = stream.get_or_create_consumer(&self.name, config.clone()).await?;
        let existing = &consumer.cached_info().config;
        if existing.filter_subject == config.filter_subject {
            return Ok(consumer);
        }
        config.deliver_policy = existing.deliver_policy;
        Ok(stream.create_consumer(config).await?)
    }

    /// A post that is under way when a signal comes is finished, so that it is not made twice.
    async fn run(&self, mut consumer: PullConsumer, session: &Session) {
        let mut is_cut_off = false;
        while let Some(pulled) = session.shutdown.run_until_cancelled(self.pull(&mut consumer)).await {
            match pulled {
                Ok(message) => {
                    is_cut_off = false;
                    self.forward_if_any(message).await;
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_cut_off, true) {
                        warn!("cannot read events, and will keep trying: {}", causes(&*error));
                    }
                    session.shutdown.run_until_cancelled(tokio::time::sleep(BROKER_PAUSE)).await;
                }
            }
        }
    }

    async fn pull(&self, consumer: &mut PullConsumer) -> Result<Option<Message>, async_nats::Error> {
        let batch =
            async { consumer.batch().max_messages(1).expires(PULL_TIME).messages().await?.try_next().await };
        if let Ok(Ok(Some(message))) = tokio::time::timeout(PULL_TIME * 2, batch).await {
            return Ok(Some(message));
        }
        // A wiped broker is as silent as a quiet fleet. Its new stream holds only events that are new to us.
        let stream = self.jetstream.get_stream(event::STREAM).await?;
        let is_new = stream.cached_info().created > consumer.cached_info().created;
        *consumer = self.attach(if is_new { DeliverPolicy::All } else { DeliverPolicy::New }).await?;
        Ok(None)
    }

    async fn forward_if_any(&self, message: Option<Message>) {
        let Some(message) = message else { return };
        let answer = match serde_json::from_slice(&message.payload) {
            Ok(event) if self.filter.matches(&event) => self.post(&event, &message).await,
            Ok(_) => AckKind::Ack,
            Err(error) => {
                warn!("skipped a message on {} that is not an event: {error}", message.subject);
                AckKind::Term
            }
        };
        let acknowledged = tokio::time::timeout(PULL_TIME, message.double_ack_with(answer)).await;
        if !matches!(acknowledged, Ok(Ok(()))) {
            warn!("the broker missed an acknowledgement, so an event may be posted twice");
        }
    }

    async fn post(&self, event: &Event, message: &Message) -> AckKind {
        let request = self.http.post(self.webhook.clone());
        let request = match self.format {
            Format::Cloudevents => {
                request.header(CONTENT_TYPE, "application/cloudevents+json").body(message.payload.clone())
            }
            Format::Slack => request.json(&slack(&event.summary)),
        };
        let attempt = message.info().map_or(1, |info| info.delivered);
        let (cause, setback) = match request.send().await {
            Ok(response) if response.status().is_success() => {
                info!("forwarded {}: {}", event.kind, event.summary);
                return AckKind::Ack;
            }
            Ok(response) => {
                let asked = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                let status = response.status();
                (format!("the webhook answered {status}"), setback(Some(status), asked, attempt))
            }
            Err(error) => (causes(&error.without_url()), setback(None, None, attempt)),
        };
        match setback {
            Setback::Retry(pause) => {
                warn!("{cause}; trying {} again in {}", event.kind, phrase::duration(pause.as_secs()));
                AckKind::Nak(Some(pause))
            }
            Setback::Drop => {
                warn!("{cause}; dropped {} {}: {}", event.kind, event.id, event.summary);
                AckKind::Term
            }
        }
    }
}

/// Only a complaint about the event itself drops it. A wrong address or password can be mended.
fn setback(status: Option<StatusCode>, retry_after: Option<u64>, attempt: i64) -> Setback {
    const ATTEMPTS_AT_A_REFUSED_EVENT: i64 = 5;
    let refused = status.is_some_and(|status| matches!(status.as_u16(), 400 | 413 | 422));
    if refused && attempt >= ATTEMPTS_AT_A_REFUSED_EVENT {
        return Setback::Drop;
    }
    let backoff = Duration::from_secs(1 << (attempt - 1).clamp(0, 16)).min(LONGEST_PAUSE);
    Setback::Retry(retry_after.map_or(backoff, |seconds| Duration::from_secs(seconds.clamp(1, 3600))))
}

/// A summary quotes clusters and charts, which must not be able to mention a channel or forge a link.
fn slack(summary: &str) -> serde_json::Value {
    json!({"text": summary.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
}

fn http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("write a URL that begins with https:// or http://")
}

fn consumer_name(text: &str) -> Result<String, &'static str> {
    let fits =
        (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if fits { Ok(text.to_owned()) } else { Err("use up to 64 letters, digits, '-' and '_'") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_minute_unless_the_webhook_names_one() {
        let retry = |seconds| Setback::Retry(Duration::from_secs(seconds));
        assert_eq!([1, 2, 3, 9_999].map(|attempt| setback(None, None, attempt)), [1, 2, 4, 60].map(retry));
        assert_eq!(setback(Some(StatusCode::TOO_MANY_REQUESTS), Some(30), 1), retry(30));
    }

    #[test]
    fn only_an_event_that_is_refused_again_and_again_is_dropped() {
        let dropped =
            |status, attempt| setback(StatusCode::from_u16(status).ok(), None, attempt) == Setback::Drop;
        assert!(dropped(400, 5) && !dropped(400, 4));
        assert!([301, 401, 404, 500].iter().all(|status| !dropped(*status, 9_999)));
    }

    #[test]
    fn a_summary_cannot_mention_a_channel() {
        assert_eq!(slack("a <!channel> & b")["text"], "a &lt;!channel&gt; &amp; b");
    }
}
