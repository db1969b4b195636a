//! A large bundle over a thin link that keeps dropping.

use std::time::{Duration, Instant};

use crate::{Chart, HubOptions, Proxy, World};

/// What it took to deliver a bundle.
#[derive(Debug)]
pub struct Transfer {
    /// From the apply until the deployment was Ready.
    pub time: Duration,
    /// Over the link, both ways, with all overhead and repetition.
    pub bytes: usize,
    /// How often the link dropped.
    pub drops: usize,
}

/// Delivers `size` bytes that cannot be compressed. Panics if the cluster is ever taken for offline, or if
/// it takes three times as long as the link's rate allows.
pub async fn transfer(
    size: usize,
    bytes_per_second: usize,
    between_drops: Duration,
    heartbeat: &str,
) -> Transfer {
    let world = World::with_hub(HubOptions { heartbeat, ..Default::default() }).await;
    let link = Proxy::to(world.hub.url().replace("nats://", "")).await;
    let edge = world.add_cluster(&format!("edge --advertise={}", link.url())).await;
    edge.agent.wait_for_log("connected to the broker").await;
    link.throttle(bytes_per_second);

    let (mut chart, mut rng) = (Chart::greeter("web", "1.0.0"), fastrand::Rng::with_seed(1));
    for number in 0..size / 1_000_000 {
        chart = chart.file(
            &format!("ballast/{number}.bin"),
            std::iter::repeat_with(|| rng.u8(..)).take(1_000_000).collect::<Vec<_>>(),
        );
    }
    world.repo.write_chart(".", &chart);
    world.apply("shop", &[]).await;

    let (began, limit) = (Instant::now(), 3 * size / bytes_per_second + 60);
    let (wait, mut drops) =
        (world.atoll(&format!("apply . --name shop --wait --timeout {limit}s")).spawn(), 0);
    while wait.is_running() {
        tokio::time::sleep(Duration::from_millis(100)).await;
        if began.elapsed() > between_drops * (drops + 1) {
            [true, false].into_iter().for_each(|cut| link.set_cut(cut));
            drops += 1;
        }
    }
    wait.wait().await.ok();
    let time = began.elapsed();
    assert_eq!(
        world.atoll("events --type cluster.offline -o json").await.ok().json()["events"],
        serde_json::json!([])
    );
    Transfer { time, bytes: link.carried(), drops: drops as usize }
}
