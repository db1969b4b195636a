//! The bytes between a real agent and its broker, with TLS.

use std::time::Duration;

use tokio::time::sleep;

use super::sheet::Unit::Kilobytes;
use super::{Sheet, median, timed, workload};
use crate::{HubOptions, Proxy, World};

const IDLE: Duration = Duration::from_mins(15);
const DAY: Duration = Duration::from_hours(24);
const CHANGES: usize = 5;
/// Long enough for the last report of a change.
const AFTERMATH: Duration = Duration::from_secs(3);

pub(super) async fn measure() -> Sheet {
    let world =
        World::with_hub(HubOptions { heartbeat: "60s", args: &["--tls"], ..Default::default() }).await;
    let link = Proxy::to(world.hub.url().replace("nats://", "")).await;
    world.add_cluster(&format!("store-0114 --advertise={}", link.url())).await;
    workload::write(&world.repo, workload::BUNDLES);
    timed(workload::apply(&world)).await;
    sleep(AFTERMATH).await;

    let cost = async |work: &dyn Fn() -> Option<crate::Command>, rest| {
        let before = [link.carried(), link.on_the_wire()];
        if let Some(command) = work() {
            timed(command).await;
        }
        sleep(rest).await;
        [(link.carried() - before[0]) as f64, (link.on_the_wire() - before[1]) as f64]
    };
    let mut changes = Vec::new();
    for bundle in 0..CHANGES {
        workload::set_value(&world.repo, bundle, "second");
        changes.push(cost(&|| Some(workload::apply(&world)), AFTERMATH).await);
    }
    let idle = cost(&|| None, IDLE).await.map(|bytes| bytes * DAY.div_duration_f64(IDLE));

    let mut sheet = Sheet::new(["TCP payload", "With TCP and IP headers"]);
    sheet.row("An idle day", Kilobytes, &idle, Some(1e6));
    sheet.row(
        "A change of one bundle's values",
        Kilobytes,
        &[0, 1].map(|at| median(changes.iter().map(|it| it[at]))),
        Some(1e4),
    );
    sheet
}
