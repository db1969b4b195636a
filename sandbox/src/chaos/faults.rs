//! The fleet that is tried, and what can be done to it.

use std::time::Duration;

use fastrand::Rng;
use futures::future::join_all;

use crate::{Brokers, Cluster, Command, Hub, HubOptions, Proxy, Registry, Signal, World};

pub(super) const CLUSTERS: [&str; 3] = ["a", "b", "c"];

pub(super) struct Rig {
    pub(super) world: World,
    pub(super) registry: Registry,
    pub(super) clusters: Vec<Cluster>,
    standby: Hub,
    /// For each cluster, one to each broker.
    links: Vec<Vec<Proxy>>,
    brokers: Brokers,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    Kill(Part),
    Freeze(Part),
    Cut(usize),
    Throttle(usize),
    Registry(crate::Fault),
    Wipe,
    /// To how it was before the last wipe or rewind, or at the start.
    Rewind,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Hub(usize),
    Broker(usize),
    Agent(usize),
    ApiServer(usize),
}

pub(super) fn pick(rng: &mut Rng) -> Fault {
    let index = rng.usize(..3);
    let part = match rng.u8(..10) {
        0..3 => Part::Hub(rng.usize(..2)),
        3..6 => Part::Broker(index),
        6..9 => Part::Agent(index),
        _ => Part::ApiServer(index),
    };
    match rng.u8(..100) {
        0..35 => Fault::Kill(part),
        35..65 => Fault::Freeze(part),
        65..77 => Fault::Cut(index),
        77..87 => Fault::Throttle(index),
        87..97 => {
            Fault::Registry([crate::Fault::Refuse, crate::Fault::Status(500), crate::Fault::Hang][index])
        }
        97 => Fault::Wipe,
        _ => Fault::Rewind,
    }
}

impl Fault {
    pub(super) fn kind(self) -> String {
        match self {
            Self::Registry(_) => "Registry".to_owned(),
            other => format!("{other:?}")
                .split(|c: char| !c.is_alphabetic())
                .collect::<Vec<_>>()
                .join(" ")
                .trim()
                .to_owned(),
        }
    }

    pub(super) fn loses_store(self) -> bool {
        matches!(self, Self::Wipe | Self::Rewind)
    }
}

impl Rig {
    pub(super) async fn start() -> Self {
        let brokers = Brokers::start().await;
        let [first, standby] =
            [(); 2].map(|()| Hub::on(&brokers, HubOptions { heartbeat: "3s", ..Default::default() }));
        let world = World::around(first).await;
        standby.start().await;
        let links = join_all(CLUSTERS.map(|_| join_all(brokers.addresses().map(Proxy::to)))).await;
        let clusters = join_all(CLUSTERS.iter().zip(&links).map(async |(name, links)| {
            let urls: Vec<_> = links.iter().map(Proxy::url).collect();
            world.add_cluster(&format!("{name} --advertise={}", urls.join(","))).await
        }))
        .await;
        let rig = Self { world, registry: Registry::start(), clusters, standby, links, brokers };
        rig.on_stores(r#"cp -a "$1" "$1.old""#).await;
        rig
    }

    pub(super) async fn inflict(&self, fault: Fault) {
        match fault {
            Fault::Kill(Part::ApiServer(index)) => self.clusters[index].stop().await,
            Fault::Kill(part) => self.signal(part, Signal::KILL),
            Fault::Freeze(part) => self.signal(part, Signal::STOP),
            Fault::Cut(index) => self.links[index].iter().for_each(|link| link.set_cut(true)),
            Fault::Throttle(index) => self.links[index].iter().for_each(|link| link.throttle(2_000)),
            Fault::Registry(fault) => self.registry.fail(fault).await,
            Fault::Wipe => self.on_stores(r#"rm -r "$1.old"; mv "$1" "$1.old"; mkdir "$1""#).await,
            Fault::Rewind => {
                self.on_stores(r#"mv "$1" "$1.new"; mv "$1.old" "$1"; mv "$1.new" "$1.old""#).await
            }
        }
    }

    pub(super) async fn mend(&self, fault: Fault) {
        match fault {
            Fault::Kill(Part::Hub(index)) => self.hubs()[index].revive(),
            Fault::Kill(Part::Broker(index)) => self.brokers.revive(index),
            Fault::Kill(Part::Agent(index)) => self.clusters[index].agent.revive(),
            Fault::Kill(Part::ApiServer(index)) => {
                self.clusters[index].signal(Signal::CONT);
                self.clusters[index].start().await;
            }
            Fault::Freeze(part) => self.signal(part, Signal::CONT),
            Fault::Cut(index) => self.links[index].iter().for_each(|link| link.set_cut(false)),
            Fault::Throttle(index) => self.links[index].iter().for_each(|link| link.throttle(0)),
            Fault::Registry(_) => self.registry.mend().await,
            Fault::Wipe | Fault::Rewind => {}
        }
    }

    /// Does what systemd would, for ever: a hub that is started while no broker runs exits.
    pub(super) async fn supervise(&self) {
        loop {
            self.hubs().iter().for_each(|hub| hub.revive());
            (0..3).for_each(|index| self.brokers.revive(index));
            self.clusters.iter().for_each(|cluster| cluster.agent.revive());
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn hubs(&self) -> [&Hub; 2] {
        [&self.world.hub, &self.standby]
    }

    fn signal(&self, part: Part, signal: Signal) {
        match part {
            Part::Hub(index) => self.hubs()[index].process().signal(signal),
            Part::Broker(index) => self.brokers.process(index).signal(signal),
            Part::Agent(index) => self.clusters[index].agent.process().signal(signal),
            Part::ApiServer(index) => self.clusters[index].signal(signal),
        }
    }

    /// Runs a script on each broker's folder, while all are down.
    async fn on_stores(&self, script: &str) {
        self.brokers.kill().await;
        for store in self.brokers.stores() {
            Command::new("sh", "-ec").args([script, "sh"]).arg(store).await.ok();
        }
        (0..3).for_each(|index| self.brokers.revive(index));
    }
}
