//! What processes use, as the kernel counts it. One that has ended uses nothing.

use std::time::{Duration, Instant};

const SAMPLING: Duration = Duration::from_millis(20);
const TICKS_PER_SECOND: f64 = 100.0;

fn read(path: String) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

fn bytes(process: u32, field: &str) -> f64 {
    let status = read(format!("/proc/{process}/status"));
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix(field)?.trim().strip_suffix(" kB")?.parse().ok());
    kibibytes.unwrap_or(0.0) * 1024.0
}

/// The most that was ever resident.
pub(super) fn peak_memory(process: u32) -> f64 {
    bytes(process, "VmHWM:")
}

/// Resident now, the program's own pages and all its descendants included.
pub(super) fn memory(process: u32) -> f64 {
    let threads = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    let children: Vec<_> =
        threads.map(|thread| read(format!("{}/children", thread.path().display()))).collect();
    let children = children.iter().flat_map(|ids| ids.split_whitespace()).filter_map(|id| id.parse().ok());
    bytes(process, "VmRSS:") + children.map(memory).sum::<f64>()
}

/// The highest [`memory`] while the work goes on.
pub(super) async fn with_peak<T>(process: u32, work: impl Future<Output = T>) -> (T, f64) {
    let (mut work, mut peak) = (std::pin::pin!(work), 0.0);
    loop {
        peak = memory(process).max(peak);
        if let Ok(done) = tokio::time::timeout(SAMPLING, &mut work).await {
            return (done, peak);
        }
    }
}

/// The share of one core that it takes over a while.
pub(super) async fn load(process: u32, over: Duration) -> f64 {
    let seconds = || {
        let stat = read(format!("/proc/{process}/stat"));
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / TICKS_PER_SECOND
    };
    let (began, before) = (Instant::now(), seconds());
    tokio::time::sleep(over).await;
    (seconds() - before) / began.elapsed().as_secs_f64()
}
