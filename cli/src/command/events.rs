//! `atoll events`.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use atoll_protocol::api::ListEvents;
use atoll_protocol::event::{Event, Filter, KindPattern};
use atoll_protocol::{BundleName, ClusterName, Selector, causes};
use futures::StreamExt;
use jiff::Timestamp;
use serde_json::json;

use super::wait::Poll;
use super::{Session, argument};
use crate::client::Client;
use crate::error::Error;
use crate::view;

const RECONNECT_CHECK: Duration = Duration::from_secs(1);
/// More than a subscription can queue, so that what a list and the subscription both bring is known.
const REMEMBERED: usize = 100_000;

/// List what has happened, oldest first
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll events --since 2d --bundle shop-web
  atoll events --follow --type rollout --type deployment.failed
  atoll events --follow -l env=prod -o json")]
pub(super) struct Events {
    /// Go on printing events as they happen. JSON then takes a line for each
    #[arg(short, long)]
    pub(super) follow: bool,
    /// How far back to go: a duration, or a time such as 2030-01-31T08:00:00Z
    #[arg(long, value_name = "WHEN", default_value = "1h", value_parser = argument::past)]
    since: Timestamp,
    #[command(flatten)]
    criteria: Criteria,
}

/// The flags that pick events.
#[derive(Debug, clap::Args)]
pub(super) struct Criteria {
    /// Only a noun such as rollout, or one type such as deployment.failed. Repeat it for more
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<KindPattern>,
    /// Only about this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<ClusterName>,
    /// Only about this bundle
    #[arg(long, value_name = "NAME")]
    bundle: Option<BundleName>,
    /// Only about clusters with these labels
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
}

/// The latest events that were printed. Delivery is at least once, and a person wants each once.
#[derive(Default)]
struct Seen(BTreeSet<(Timestamp, String, String)>);

impl Criteria {
    pub(super) fn filter(self, session: &Session) -> Filter {
        let Self { types, cluster, bundle, selector } = self;
        Filter { types, workspace: session.workspace.clone(), bundle, cluster, selector }
    }
}

impl Events {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let hub = session.connect().await?;
        let request =
            ListEvents { filter: self.criteria.filter(session), since: Some(self.since), after: None };
        if self.follow {
            return follow(session, &hub, request).await;
        }
        let mut seen = Seen::default();
        let mut events = hub.list(request).await?;
        events.retain(|event| seen.is_new(event));
        Ok(session.output.show(&json!({"events": events}), || view::event::list(&events, self.since))?)
    }
}

/// Subscribes and then lists, at the start and after each reconnection, so that there is no gap.
async fn follow(session: &Session, hub: &Client, mut request: ListEvents) -> Result<(), Error> {
    let subscription = hub.nats.subscribe(request.filter.subject()).await;
    let mut live = subscription.map_err(|error| Error::failed(causes(&error)))?;
    let (mut seen, mut poll, mut listed_on) = (Seen::default(), Poll::default(), None);
    while !session.output.is_closed() {
        let connection = Some(hub.nats.statistics().connects.load(Ordering::Relaxed));
        let events = if listed_on == connection {
            match tokio::time::timeout(RECONNECT_CHECK, live.next()).await {
                Ok(Some(message)) => serde_json::from_slice(&message.payload).into_iter().collect(),
                Ok(None) => return Err(Error::failed("the broker closed the connection")),
                Err(_) => continue,
            }
        } else {
            listed_on = connection;
            poll.next(async || hub.list(request.clone()).await).await?
        };
        for event in events.iter().filter(|event| request.filter.matches(event) && seen.is_new(event)) {
            request.since = request.since.max(Some(event.time));
            session.output.show_next(event, || view::event::line(event))?;
        }
    }
    Ok(())
}

impl Seen {
    fn is_new(&mut self, event: &Event) -> bool {
        if self.0.len() >= REMEMBERED {
            self.0.pop_first();
        }
        self.0.insert((event.time, event.source.clone(), event.id.clone()))
    }
}
