//! `atoll`: the hub, the agent and the operator's commands, in one program.
//!
//! A [`command`] reads its arguments and does the I/O. What it prints is made by a pure function in
//! [`view`], and leaves through [`output`].

mod checkup;
mod client;
mod command;
mod connection;
mod error;
mod output;
mod plan;
mod redact;
mod shutdown;
mod view;

use std::process::ExitCode;
use std::time::Duration;

use crate::command::Arguments;
use crate::error::Error;

/// How long a thread that still blocks, on stdin or in a scan, may hold up the exit.
const LAST_WAIT: Duration = Duration::from_millis(500);

fn main() -> ExitCode {
    match run(Arguments::from_command_line()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(error.report());
            ExitCode::FAILURE
        }
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, and is the provider that builds without CMake"
)]
fn run(arguments: Arguments) -> Result<(), Error> {
    rustls::crypto::ring::default_provider().install_default().expect("nothing has used TLS yet");
    let runtime = tokio::runtime::Runtime::new().map_err(Error::Start)?;
    let result =
        runtime.block_on(async { arguments.run(shutdown::on_signal().map_err(Error::Start)?).await });
    runtime.shutdown_timeout(LAST_WAIT);
    result
}
