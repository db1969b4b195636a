//! Children that cannot outlive this process.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, Mutex};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use crate::scratch::{self, executor, scratch};
use crate::wait::Patience;
use crate::{Command, Output, lock};

/// A running program. It and all that it started are killed when the last clone is dropped.
#[derive(Clone)]
pub struct Process(Arc<Group>);

/// A process group: the program, its descendants, and a guard that kills them if we die first.
struct Group {
    command: String,
    child: Mutex<Child>,
    /// Reaped only on drop, so until then its id names this group and no other.
    guard: Child,
    streams: TempDir,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> Self {
        let streams = scratch("streams");
        let path = |name| streams.path().join(name);
        scratch::write(&path("stdin"), &command.stdin);
        let guard = executor("kill -9 0").spawn().expect("cannot run sh");
        let mut spawn = || {
            let (stdout, stderr) = (File::create(path("stdout"))?, File::create(path("stderr"))?);
            let inner = command.inner.stdin(File::open(path("stdin"))?).stdout(stdout).stderr(stderr);
            inner.process_group(Pid::from_child(&guard).as_raw_pid()).spawn()
        };
        let child =
            spawn().unwrap_or_else(|error| panic!("cannot run `{command}`: {error}; try `make tools`"));
        Self(Arc::new(Group { command: command.to_string(), child: Mutex::new(child), guard, streams }))
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        lock(&self.0.child).id()
    }

    /// What it has written to its standard output so far.
    pub fn stdout(&self) -> String {
        scratch::read_text(&self.0.streams.path().join("stdout"))
    }

    /// What it has written to its standard error so far.
    pub fn stderr(&self) -> String {
        scratch::read_text(&self.0.streams.path().join("stderr"))
    }

    /// Whether it has not ended.
    pub fn is_running(&self) -> bool {
        self.exit_status().is_none()
    }

    /// Signals the program alone, if it is running.
    pub fn signal(&self, signal: Signal) {
        let mut child = lock(&self.0.child);
        if matches!(child.try_wait(), Ok(None)) {
            rustix::process::kill_process(Pid::from_child(&child), signal)
                .expect("cannot signal our own child");
        }
    }

    /// Kills it and all that it started, as a power cut would.
    pub async fn kill(&self) {
        self.0.kill();
        self.wait().await;
    }

    /// Asks it to stop, and waits until it has.
    pub async fn terminate(&self) -> Output {
        self.signal(Signal::TERM);
        self.wait().await
    }

    /// Waits until either of its streams holds `text`.
    pub async fn wait_for_output(&self, text: &str) {
        let patience = Patience::new();
        loop {
            let (running, log) = (self.is_running(), self.log());
            if log.contains(text) {
                return;
            }
            assert!(running, "`{}` ended without printing {text:?}:\n{log}", self.0.command);
            patience.pause(|| format!("`{}` to print {text:?}:\n{log}", self.0.command)).await;
        }
    }

    /// Waits until it has ended.
    pub async fn wait(&self) -> Output {
        let patience = Patience::new();
        while self.is_running() {
            patience.pause(|| format!("`{}` to end:\n{}", self.0.command, self.log())).await;
        }
        Output {
            command: self.0.command.clone(),
            code: self.exit_status().and_then(|status| status.code()),
            stdout: self.stdout(),
            stderr: self.stderr(),
            raw_stdout: scratch::read(&self.0.streams.path().join("stdout")),
        }
    }

    /// Panics if a server has ended, so that nobody waits for it in vain.
    pub(crate) fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("`{}` ended with {status}:\n{}", self.0.command, self.log());
        }
    }

    pub(crate) fn log(&self) -> String {
        self.stdout() + &self.stderr()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.0.child).try_wait().expect("cannot wait for our own child")
    }
}

impl Group {
    fn kill(&self) {
        let _already_dead = rustix::process::kill_process_group(Pid::from_child(&self.guard), Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
        let _already_reaped = (lock(&self.child).wait(), self.guard.wait());
    }
}
