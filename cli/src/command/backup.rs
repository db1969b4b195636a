//! `atoll backup` and `atoll restore`.

use std::path::PathBuf;

use atoll_protocol::{BlobRef, api};
use serde_json::json;

use super::Session;
use super::private_file::PrivateFile;
use crate::error::Error;
use crate::output;

/// Write a running hub's keys and state into one file
///
/// Whoever reads the file controls every cluster of the hub.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll backup --dir /var/lib/atoll --out monday.backup")]
pub(super) struct Backup {
    /// The hub's folder. Its keys never pass through the broker
    #[arg(long)]
    dir: PathBuf,
    /// Where to write the backup
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

/// Fill an empty folder from a backup, for `atoll hub` to start in
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll restore monday.backup --dir /var/lib/atoll")]
pub(super) struct Restore {
    /// What `atoll backup` wrote
    file: PathBuf,
    /// The new hub's folder
    #[arg(long)]
    dir: PathBuf,
}

impl Backup {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let file = PrivateFile::replacing(&self.out, |old| atoll_hub::Backup::parse(old).is_ok())?;
        let hub = session.connect().await?;
        let (key, snapshot) = (hub.call(&api::GetHub {}).await?.key, hub.call(&api::TakeSnapshot {}).await?);
        let mut files = Vec::new();
        for blob in hub.download::<Vec<BlobRef>>(snapshot.files).await? {
            files.push(hub.blob(blob).await?);
        }
        let bytes =
            atoll_hub::Backup::new(&self.dir, &key, &hub.blob(snapshot.records).await?, &files)?.to_bytes();
        file.write(&bytes)?;
        let said = || format!("Wrote {}. It holds the hub's private keys.", self.out.display());
        Ok(session.output.show(&json!({"file": self.out, "bytes": bytes.len()}), said)?)
    }
}

impl Restore {
    pub(super) fn run(self, session: &Session) -> Result<(), Error> {
        atoll_hub::Backup::parse(&super::argument::bytes(&self.file)?)?.restore(&self.dir)?;
        let dir = self.dir.display();
        session.output.show(&json!({"dir": self.dir}), || format!("Restored the hub into {dir}."))?;
        output::note(output::hint(format!(
            "start it with `atoll hub --dir {dir}`, at the address that its agents know"
        )));
        Ok(())
    }
}
