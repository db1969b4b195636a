//! `atoll lint`.

use std::path::PathBuf;

use atoll_bundle::{Severity, Source};
use atoll_protocol::SourceName;

use super::Session;
use super::directory::{self, Paths};
use crate::error::Error;
use crate::output::phrase::count;
use crate::view;

/// Check a repository for mistakes, with no hub and no network
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll lint .
  atoll lint . --name shop --path 'apps/*' --strict")]
pub(super) struct Lint {
    /// The root of the repository
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// The source's name, which dependsOn uses in bundles' names [default: the name of DIR]
    #[arg(long, value_name = "SOURCE")]
    name: Option<SourceName>,
    #[command(flatten)]
    paths: Paths,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

impl Lint {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Self { dir, name, paths, strict } = self;
        let folder = || dir.canonicalize().ok()?.file_name()?.to_str()?.parse().ok();
        let name = name.or_else(folder).unwrap_or_else(|| "source".parse().expect("it is a valid name"));
        let mut source = Source::new(name, session.home());
        paths.impose(&mut source);
        let lint = directory::blocking(move || atoll_bundle::lint(&dir, &source)).await;
        session.output.show(&lint, || view::lint::report(&lint))?;

        let errors = lint.diagnostics.iter().filter(|it| it.severity == Severity::Error).count();
        match (errors, lint.diagnostics.len()) {
            (1.., _) => Err(Error::failed(format!("the check found {}", count(errors, "error")))),
            (0, warnings @ 1..) if strict => Err(Error::failed(format!(
                "the check found {}, and --strict allows none",
                count(warnings, "warning")
            ))),
            _ => Ok(()),
        }
    }
}
