//! Child processes that cannot outlive the hub, even if it is killed with no warning.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, ChildStdin, Command};

/// Leaves a watcher behind and becomes the program. The watcher reads a pipe whose other end only the
/// hub holds, and kills the process group when the kernel closes it.
const WATCH_AND_EXEC: &str = r#"
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
exec "$@" 3<&-
"#;

/// A running program. It and all that it started are killed when this is dropped.
pub(super) struct Tethered {
    pub(super) child: Child,
    _tether: Option<ChildStdin>,
}

impl Tethered {
    /// A command for [`Tethered::spawn`]. Arguments reach the program as they are; it has no input.
    pub(super) fn command(program: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCH_AND_EXEC, "atoll", program]);
        command
    }

    pub(super) fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).process_group(0).spawn()?;
        Ok(Self { _tether: child.stdin.take(), child })
    }
}
