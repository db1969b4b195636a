//! A server that is stopped and started again, with one log over all its runs.

use std::sync::Mutex;

use crate::{Command, Process, lock};

/// How much of each run's log a failed test prints.
const LOG_LINES: usize = 60;
const RUNS: usize = 4;

pub(crate) struct Service {
    name: String,
    runs: Mutex<Vec<Process>>,
}

impl Service {
    pub(crate) fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), runs: Mutex::default() }
    }

    pub(crate) fn start(&self, command: Command) -> Process {
        let mut runs = lock(&self.runs);
        assert!(!runs.iter().any(Process::is_running), "{} is already running", self.name);
        let process = command.spawn();
        runs.push(process.clone());
        process
    }

    /// Starts it, unless it runs.
    pub(crate) fn revive(&self, command: Command) {
        if !lock(&self.runs).iter().any(Process::is_running) {
            self.start(command);
        }
    }

    /// The latest run, which may have ended.
    pub(crate) fn process(&self) -> Process {
        lock(&self.runs).last().cloned().unwrap_or_else(|| panic!("{} was never started", self.name))
    }

    /// Kills the latest run, and whatever earlier ones left behind.
    pub(crate) async fn kill(&self) {
        let runs = lock(&self.runs).clone();
        for run in runs {
            run.kill().await;
        }
    }

    pub(crate) fn log(&self) -> String {
        lock(&self.runs).iter().map(Process::log).collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            return;
        }
        let runs = lock(&self.runs);
        for (number, run) in (1..).zip(runs.iter()).skip(runs.len().saturating_sub(RUNS)) {
            let log = run.log();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(LOG_LINES)..].join("\n");
            let state = if run.is_running() { "running" } else { "ended" };
            eprintln!("--- {}, run {number} ({state})\n{tail}", self.name);
        }
    }
}
