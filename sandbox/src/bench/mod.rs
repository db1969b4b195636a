//! The benchmarks of `docs/performance.md`. They print its tables, and read `/proc`, so they need Linux.

mod agent;
mod crowd;
mod floor;
mod helm;
mod hub;
mod link;
mod sheet;
mod usage;
mod workload;

use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::sheet::Sheet;
use crate::{Command, ControlPlane};

/// What can be measured by itself.
#[derive(Clone, Debug)]
pub enum Part {
    /// The hub, with so many simulated clusters in turn.
    Hub(Vec<usize>),
    /// One agent on a real API server, beside Helm.
    Agent,
    /// The bytes between an agent and its broker.
    Link,
}

impl Part {
    /// The parts that these words name. No word is all of them.
    pub fn list(words: &[String]) -> Option<Vec<Self>> {
        let hub = || Self::Hub(vec![100, 1_000, 10_000]);
        let part = |word: &String| match word.as_str() {
            "hub" => Some(hub()),
            "agent" => Some(Self::Agent),
            "link" => Some(Self::Link),
            other => other
                .strip_prefix("hub=")?
                .split(',')
                .map(|size| size.parse().ok())
                .collect::<Option<_>>()
                .map(Self::Hub),
        };
        if words.is_empty() {
            Some(vec![hub(), Self::Agent, Self::Link])
        } else {
            words.iter().map(part).collect()
        }
    }
}

/// Prints a table for each part, and returns whether every target was met.
pub async fn run(parts: &[Part]) -> bool {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
        .expect("a soft limit may rise to the hard one");
    let mut all_met = true;
    for part in parts {
        let sheet = match part {
            Part::Hub(sizes) => hub::measure(sizes).await,
            Part::Agent => agent::measure().await,
            Part::Link => link::measure().await,
        };
        ControlPlane::stop_idle();
        println!("{sheet}");
        all_met &= sheet.is_met();
    }
    all_met
}

/// The seconds that a command takes, which must succeed.
async fn timed(command: Command) -> f64 {
    let (began, process) = (Instant::now(), command.spawn());
    while process.is_running() {
        tokio::time::sleep((began.elapsed() / 200).max(Duration::from_millis(1))).await;
    }
    let seconds = began.elapsed().as_secs_f64();
    process.wait().await.ok();
    seconds
}

/// Measures so many times.
async fn repeated(times: usize, mut measure: impl AsyncFnMut(usize) -> f64) -> f64 {
    let mut samples = Vec::new();
    for round in 0..times {
        samples.push(measure(round).await);
    }
    median(samples)
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    let mut samples: Vec<_> = samples.into_iter().collect();
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Says how far the run is, and passes a figure on.
fn progress(what: &str, figure: f64) -> f64 {
    eprintln!("{what}: {figure:.3}");
    figure
}
