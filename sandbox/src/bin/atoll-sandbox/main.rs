//! `atoll-sandbox demo EXAMPLES` plays Atoll's main stories on real local servers, and
//! `atoll-sandbox up EXAMPLES` leaves the same fleet running until Ctrl-C. `chaos` and `thin-link` are the
//! long trials of `docs/reliability.md`, and `bench` takes the figures of `docs/performance.md`.
//! `fixtures FOLDER` writes a release's stored formats, for `tests/fixtures`.

mod fixtures;
mod fleet;
mod tour;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use atoll_sandbox::{ControlPlane, bench};
use tokio::signal::unix::{SignalKind, signal};

use self::fleet::Fleet;

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (is_demo, examples) = match &arguments[..] {
        [command, seed, faults]
            if command == "chaos"
                && let (Ok(seed), Ok(faults)) = (seed.parse(), faults.parse()) =>
        {
            println!("{:#?}", atoll_sandbox::chaos(seed, faults).await);
            return ExitCode::SUCCESS;
        }
        [command, parts @ ..]
            if command == "bench"
                && let Some(parts) = bench::Part::list(parts) =>
        {
            return if bench::run(&parts).await { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
        [command, folder] if command == "fixtures" => {
            fixtures::write(Path::new(folder)).await;
            return ExitCode::SUCCESS;
        }
        [command] if command == "thin-link" => {
            println!(
                "{:#?}",
                atoll_sandbox::transfer(20_000_000, 256_000 / 8, Duration::from_secs(30), "60s").await
            );
            return ExitCode::SUCCESS;
        }
        [command, examples] if command == "demo" || command == "up" => {
            (command == "demo", Path::new(examples))
        }
        _ => {
            eprintln!(
                "usage: atoll-sandbox (demo EXAMPLES | up EXAMPLES | chaos SEED FAULTS | thin-link | fixtures FOLDER | bench [hub[=CLUSTERS,...]] [agent] [link])"
            );
            return ExitCode::from(2);
        }
    };
    let [mut interrupt, mut terminate] = [SignalKind::interrupt(), SignalKind::terminate()]
        .map(|kind| signal(kind).expect("cannot listen for signals"));
    let work = async {
        println!(
            "Starting a hub, three Kubernetes control planes with their agents, and three chart registries."
        );
        let fleet = Fleet::start(examples).await;
        if is_demo { tour::play(&fleet).await } else { fleet.stay_up().await }
    };
    let finished = tokio::select! {
        () = work => true,
        _ = interrupt.recv() => false,
        _ = terminate.recv() => false,
    };
    ControlPlane::stop_idle();
    println!("\nEverything has been stopped.");
    if finished || !is_demo { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
