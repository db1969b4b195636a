//! The real `sops`, with age keys and nothing else of this machine's.

use std::time::Duration;

use atoll_protocol::Files;
use bytes::Bytes;
use tokio::process::Command;

use super::RenderError;
use super::workshop::Workshop;

const TIME: Duration = Duration::from_secs(30);

/// `format` is sops's name for it. `keys` is the text of a key file.
pub(crate) async fn decrypt(file: &[u8], format: &str, keys: &[u8]) -> Result<Vec<u8>, RenderError> {
    let workshop = Workshop::new()?;
    let inputs = [("file", file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file)), ("keys", keys)];
    workshop
        .write(
            "in",
            Files::from(inputs.map(|(name, bytes)| (name.to_owned(), Bytes::copy_from_slice(bytes)))),
        )
        .await?;
    let mut sops = Command::new("sops");
    sops.env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", workshop.path("home"));
    sops.env("SOPS_AGE_KEY_FILE", workshop.path("in/keys"))
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .current_dir(workshop.path("in"));
    sops.args(["decrypt", "--input-type", format, "--output-type", format, "file"]);
    Ok(tokio::time::timeout(TIME, workshop.run("sops", sops))
        .await
        .map_err(|_| RenderError::Killed { tool: "sops" })??
        .stdout)
}
