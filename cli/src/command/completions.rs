//! `atoll completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, Session};
use crate::error::Error;

/// Print a script that completes commands and flags in a shell
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll completions bash > ~/.local/share/bash-completion/completions/atoll
  atoll completions zsh > \"${fpath[1]}/_atoll\"
  atoll completions fish > ~/.config/fish/completions/atoll.fish")]
pub(super) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self, session: &Session) -> Result<(), Error> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "atoll", &mut script);
        Ok(session.output.data(&String::from_utf8_lossy(&script))?)
    }
}
