//! Simulated agents, each added to the hub as an operator would add it.

use std::time::{Duration, Instant};

use atoll_edge_agent::simulation::Simulated;
use atoll_protocol::api::{self, Request};
use atoll_protocol::{ClusterName, JoinFile, Labels, SigningKey};
use futures::{StreamExt, stream};

use crate::Hub;

const ADDED_AT_ONCE: usize = 8;
const PATIENCE: Duration = Duration::from_mins(10);

pub(super) struct Crowd {
    pub(super) joins: Vec<JoinFile>,
    agents: Vec<Simulated>,
}

pub(super) fn name(number: usize) -> ClusterName {
    format!("site-{number:05}").parse().expect("it is a name")
}

/// `None` if the hub does not answer, or refuses.
pub(super) async fn call<R: Request>(client: &async_nats::Client, request: &R) -> Option<R::Reply> {
    let reply = client.request(R::SUBJECT, serde_json::to_vec(request).ok()?.into()).await.ok()?;
    serde_json::from_slice(&reply.payload).ok()
}

impl Crowd {
    pub(super) async fn join(hub: &Hub, size: usize) -> Self {
        let client = hub.connect().await;
        let add = async |number: usize| {
            let (name, key) = (name(number), SigningKey::generate());
            let env = if number.is_multiple_of(10) { "staging" } else { "prod" };
            let labels =
                Labels::from([("env".into(), env.into()), ("region".into(), format!("r{:02}", number % 23))]);
            let request = api::AddCluster {
                name: name.clone(),
                workspace: None,
                labels,
                key: key.public().clone(),
                air_gapped: false,
            };
            let enrolment = call(&client, &request).await.expect("the hub does not add the cluster");
            let join =
                JoinFile::new(name, key, vec![hub.url()], enrolment).expect("the hub signs its records");
            (join.clone(), Simulated::start(join))
        };
        let (joins, agents) = stream::iter(0..size).map(add).buffered(ADDED_AT_ONCE).unzip().await;
        let crowd = Self { joins, agents };
        crowd.wait_until_connected(size).await;
        crowd
    }

    /// Waits until just so many are.
    pub(super) async fn wait_until_connected(&self, count: usize) {
        let began = Instant::now();
        while self.agents.iter().filter(|agent| agent.is_connected()).count() != count {
            assert!(began.elapsed() < PATIENCE, "{count} agents were to be connected");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// How many specs they have fetched in all.
    pub(super) fn fetched(&self) -> usize {
        self.agents.iter().map(Simulated::fetched).sum()
    }
}
