//! `nats-server` as the hub's child: started before the hub connects, and again whenever it dies.

use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use atoll_protocol::causes;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader, Split};
use tokio::net::TcpListener;
use tokio::process::{ChildStderr, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{BrokerError, Folder, Tethered};

const PROGRAM: &str = "nats-server";
const OLDEST_VERSION: (u32, u32) = (2, 10);
/// After a crash the broker checks its whole store before it listens.
const START_TIME: Duration = Duration::from_mins(10);
const STOP_TIME: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Keeps one `nats-server` running until it is stopped or dropped.
pub(super) struct Supervisor {
    stop: CancellationToken,
    task: AbortOnDropHandle<()>,
}

struct Launcher {
    config: PathBuf,
    pid_file: PathBuf,
    lock: File,
}

struct Server {
    process: Tethered,
    log: Split<BufReader<ChildStderr>>,
}

impl Supervisor {
    /// Returns once the broker accepts connections.
    pub(super) async fn start(folder: &Folder, listen: &str) -> Result<Self, BrokerError> {
        check_version().await?;
        check_address(listen).await?;
        let lock = folder.share_lock().map_err(BrokerError::Spawn)?;
        let launcher = Launcher {
            config: folder.path("nats-server.conf"),
            pid_file: folder.path("nats-server.pid"),
            lock,
        };
        let server = launcher.launch().await?;
        let stop = CancellationToken::new();
        let task = AbortOnDropHandle::new(tokio::spawn(supervise(launcher, server, stop.clone())));
        Ok(Self { stop, task })
    }

    pub(super) async fn stop(self) {
        self.stop.cancel();
        if timeout(STOP_TIME, self.task).await.is_err() {
            tracing::warn!("nats-server did not stop in time and was killed");
        }
    }
}

async fn supervise(launcher: Launcher, mut server: Server, stop: CancellationToken) {
    loop {
        if stop.run_until_cancelled(server.relay_log()).await.is_none() {
            return server.terminate().await;
        }
        tracing::warn!("nats-server has died ({}); starting it again", server.exit_status().await);
        match stop.run_until_cancelled(launcher.relaunch()).await {
            Some(next) => server = next,
            None => return,
        }
    }
}

impl Launcher {
    async fn launch(&self) -> Result<Server, BrokerError> {
        // The broker logs to standard error and writes nothing to standard output. Having the lock
        // there keeps the next hub out until this broker is gone as well.
        let lock = self.lock.try_clone().map_err(BrokerError::Spawn)?;
        let mut command = Tethered::command(PROGRAM);
        command.arg("--config").arg(&self.config).arg("--pid").arg(&self.pid_file);
        command.stdout(lock).stderr(Stdio::piped());
        let mut process = Tethered::spawn(&mut command).map_err(BrokerError::Spawn)?;
        let log = BufReader::new(process.child.stderr.take().expect("it is piped")).split(b'\n');
        let too_slow = |_| BrokerError::DidNotStart(format!("not ready after {} s", START_TIME.as_secs()));
        timeout(START_TIME, Server { process, log }.ready()).await.map_err(too_slow)?
    }

    async fn relaunch(&self) -> Server {
        let mut pause = FIRST_PAUSE;
        loop {
            sleep(pause).await;
            match self.launch().await {
                Ok(server) => return server,
                Err(error) => tracing::error!("{}", causes(&error)),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

impl Server {
    async fn ready(mut self) -> Result<Self, BrokerError> {
        let mut last_words = None;
        while let Some(line) = self.next_line().await {
            if line == "Server is ready" {
                return Ok(self);
            }
            last_words = Some(line);
        }
        let status = self.exit_status().await;
        Err(BrokerError::DidNotStart(last_words.unwrap_or(status)))
    }

    /// Returns when the broker has exited.
    async fn relay_log(&mut self) {
        while self.next_line().await.is_some() {}
    }

    /// The text of the broker's next log line, which also goes to the hub's log.
    async fn next_line(&mut self) -> Option<String> {
        let line = self.log.next_segment().await.ok()??;
        let line = String::from_utf8_lossy(&line);
        // [pid] date time [LEVEL] text
        let parts = line.split_once(" [").and_then(|(_, rest)| rest.split_once("] "));
        let (level, text) = parts.unwrap_or(("", &line));
        match level {
            "WRN" | "ERR" => tracing::warn!("nats-server: {text}"),
            _ => tracing::debug!("nats-server: {text}"),
        }
        Some(text.to_owned())
    }

    async fn exit_status(mut self) -> String {
        self.process.child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    async fn terminate(mut self) {
        if let Some(pid) = self.process.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _already_dead = kill_process(pid, Signal::TERM);
        }
        self.relay_log().await;
        tracing::debug!("nats-server has stopped ({})", self.exit_status().await);
    }
}

async fn check_version() -> Result<(), BrokerError> {
    let output = Command::new(PROGRAM).arg("--version").kill_on_drop(true).output();
    match timeout(START_TIME, output).await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(output) => match too_old(&String::from_utf8_lossy(&output.stdout)) {
            Some(version) => Err(BrokerError::TooOld(version.to_owned())),
            None => Ok(()),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => Err(BrokerError::NotInstalled),
        Err(error) => Err(BrokerError::Spawn(error)),
    }
}

/// The version in the output of `--version`, if it is known not to work.
fn too_old(output: &str) -> Option<&str> {
    let version = output.trim().strip_prefix("nats-server: v")?;
    let mut numbers = version.split('.').map(|number| number.parse().ok());
    ((numbers.next()??, numbers.next()??) < OLDEST_VERSION).then_some(version)
}

async fn check_address(listen: &str) -> Result<(), BrokerError> {
    match TcpListener::bind(listen).await {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            Err(BrokerError::AddressInUse(listen.to_owned()))
        }
        Err(source) => Err(BrokerError::Listen { address: listen.to_owned(), source }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        assert_eq!(too_old("nats-server: v2.9.25\n"), Some("2.9.25"));
        for fine in ["nats-server: v2.10.0\n", "nats-server: v3.0.0-RC.1\n", "a wrapper"] {
            assert_eq!(too_old(fine), None);
        }
    }
}
