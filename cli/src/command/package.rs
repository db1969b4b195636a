//! `atoll package`, `atoll import` and `atoll receipt`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use atoll_protocol::api::{self, FleetStatus};
use atoll_protocol::status::{Stage, State};
use atoll_protocol::{
    Assignment, JoinFile, Package, PublicKey, Report, Signed, Status, Waybill, seal, unseal,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::agent::Place;
use super::private_file::PrivateFile;
use super::{Session, argument};
use crate::client::CallError;
use crate::error::Error;
use crate::view::status::Detail;
use crate::{output, view};

const RECEIPT: &str = "receipt";
const LOOK: Duration = Duration::from_millis(250);

/// Look into what `atoll export` wrote
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  atoll package inspect rigs.atoll")]
pub(super) enum Command {
    /// Check that a package is whole, and show what is inside
    #[command(after_help = "\
Examples:
  atoll package inspect rigs.atoll --join rig-7.join
  atoll package inspect rigs.atoll --images | xargs -I{} crane copy {} registry.rig.example/{}")]
    Inspect {
        /// The package
        file: PathBuf,
        /// Print only the container images, one to a line
        #[arg(long)]
        images: bool,
        /// Also check that the hub of this join file signed it
        #[arg(long, value_name = "JOIN_FILE")]
        join: Option<PathBuf>,
    },
}

/// Hand a package to a cluster's running agent, and wait for the result
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll import rigs.atoll --kubeconfig ~/.kube/rig-7")]
pub(super) struct Import {
    /// What `atoll export` wrote
    file: PathBuf,
    #[command(flatten)]
    place: Place,
    /// How long to wait for its bundles to be Ready
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = argument::duration)]
    timeout: Duration,
}

/// Write a cluster's signed status, to carry back to the hub
#[derive(Debug, clap::Args)]
#[command(
    subcommand_negates_reqs = true,
    after_help = "\
Examples:
  atoll receipt --kubeconfig ~/.kube/rig-7 --out rig-7.receipt
  atoll receipt apply rig-7.receipt"
)]
pub(super) struct Receipt {
    #[command(subcommand)]
    apply: Option<Apply>,
    #[command(flatten)]
    place: Place,
    /// Where to write it
    #[arg(long, value_name = "FILE", required = true)]
    out: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Apply {
    /// At the hub: take a receipt in, unless the hub has a newer status
    #[command(after_help = "Example:\n  atoll receipt apply rig-7.receipt")]
    Apply {
        /// What `atoll receipt` wrote
        file: PathBuf,
    },
}

impl Command {
    pub(super) fn run(self, session: &Session) -> Result<(), Error> {
        let Self::Inspect { file, images: only_images, join } = self;
        let package = read(&file)?;
        if let Some(JoinFile { hub_key, .. }) = join.map(argument::join_file).transpose()?
            && signers(&package).iter().any(|key| **key != hub_key)
        {
            return Err(Error::failed(format!("{} is not from that cluster's hub", file.display())));
        }
        if !only_images {
            return show(session, &package);
        }
        view::package::gaps(&package).into_iter().for_each(|gap| output::note(output::warning(gap)));
        Ok(session.output.data(
            &view::package::images(&package)
                .iter()
                .map(|image| format!("{image}\n"))
                .collect::<Vec<_>>()
                .concat(),
        )?)
    }
}

impl Import {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let (package, visit) = (read(&self.file)?, self.place.visit().await?);
        let waybill = visit.import(&package).await?;
        let assignment = waybill.assignment.inspect().map_err(CallError::unreadable)?;
        let began = Instant::now();
        let (status, is_settled) = loop {
            let (_, status) = visit.status().await?;
            let is_settled = is_settled(&status, &assignment, waybill);
            if is_settled || began.elapsed() > self.timeout {
                break (status, is_settled);
            }
            sleep(LOOK).await;
        };
        let shown = FleetStatus::of_cluster(&waybill.cluster, &status);
        session.output.show(&shown, || {
            view::status::fleet(
                &shown.clone().into(),
                Detail::Full,
                view::status::NONE_DEPLOYED,
                session.output.width(),
            )
        })?;
        let has_failed = status.bundles.values().any(|it| it.error.is_some());
        if is_settled && !has_failed {
            return Ok(());
        }
        Err(Error::advised(
            "the package is imported, but not all of it is Ready",
            "the agent keeps trying; watch it with `atoll status --kubeconfig FILE`",
        ))
    }
}

impl Receipt {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        if let Some(Apply::Apply { file }) = self.apply {
            let report =
                unseal(RECEIPT, &argument::bytes(&file)?).map_err(|error| Error::unusable(&file, error))?;
            return session.order(api::ApplyReceipt { report }).await;
        }
        let out = self.out.unwrap_or_default();
        let file = PrivateFile::replacing(&out, |old| unseal::<Signed<Report>>(RECEIPT, old).is_ok())?;
        file.write(&seal(RECEIPT, &self.place.visit().await?.receipt().await?))?;
        Ok(session.output.show(&json!({"file": out}), || {
            format!("Wrote {0}. At the hub, run `atoll receipt apply {0}`.", out.display())
        })?)
    }
}

pub(super) fn show(session: &Session, package: &Package) -> Result<(), Error> {
    let clusters = package.waybills().iter().map(|(waybill, _)| {
        json!({"name": waybill.cluster, "issued": waybill.issued, "entries": waybill.assignment.inspect().ok().map(|it| it.entries), "bundles": waybill.bundles})
    });
    let described = json!({"signedBy": signers(package), "clusters": clusters.collect::<Vec<_>>(), "images": view::package::images(package)});
    Ok(session
        .output
        .show(&described, || view::package::contents(package, &signers(package), session.output.width()))?)
}

fn read(path: &Path) -> Result<Package, Error> {
    Package::parse(&argument::bytes(path)?).map_err(|error| Error::unusable(path, error))
}

fn signers(package: &Package) -> BTreeSet<&PublicKey> {
    package.waybills().iter().map(|(_, signed)| signed.key_id()).collect()
}

/// Whether every order has been carried out, or has failed for a cause that this package does not mend.
fn is_settled(status: &Status, assignment: &Assignment, waybill: &Waybill) -> bool {
    status.generation >= assignment.generation
        && assignment.entries.iter().all(|(bundle, entry)| {
            let Some(status) = status.bundles.get(bundle) else { return true };
            let is_packed = waybill.bundles.get(bundle).is_some_and(|freight| freight.chart.is_some());
            status.since >= entry.since
                && match status.error.as_ref().map(|error| error.stage) {
                    Some(Stage::Spec) => false,
                    Some(Stage::Fetch) => !is_packed,
                    Some(_) => true,
                    None => matches!(status.state(), State::Ready | State::Modified),
                }
        })
}
