//! The programs that Atoll runs.

use std::io::ErrorKind;
use std::time::Duration;

use tokio::process::Command;

use super::{Finding, Verdict};

const ANSWER_TIME: Duration = Duration::from_secs(20);

struct Tool {
    name: &'static str,
    /// What makes it print its version, and do nothing else.
    arguments: &'static [&'static str],
    oldest: &'static [u32],
    needed_by: &'static str,
}

const TOOLS: [Tool; 6] = [
    Tool {
        name: "helm",
        arguments: &["version", "--short"],
        oldest: &[4],
        needed_by: "every agent, `atoll render` and `atoll plan`",
    },
    Tool {
        name: "nats-server",
        arguments: &["--version"],
        oldest: &[2, 10],
        needed_by: "a hub without --server",
    },
    Tool {
        name: "kustomize",
        arguments: &["version"],
        oldest: &[],
        needed_by: "bundles with a kustomization",
    },
    Tool { name: "git", arguments: &["--version"], oldest: &[], needed_by: "GitRepos, and charts in Git" },
    Tool { name: "ssh", arguments: &["-V"], oldest: &[], needed_by: "Git over SSH" },
    Tool {
        name: "sops",
        arguments: &["--version", "--disable-version-check"],
        oldest: &[],
        needed_by: "encrypted files",
    },
];

/// A lack of Helm gets the verdict `helm`. The others are needed only by some.
pub(crate) async fn check(helm: Verdict) -> Vec<Finding> {
    let look = async |tool: &Tool| {
        let output = Command::new(tool.name).args(tool.arguments).kill_on_drop(true).output();
        let said =
            match tokio::time::timeout(ANSWER_TIME, output).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(output) if output.status.success() => {
                    Ok(String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
                }
                Ok(output) => Err(format!("fails when asked for its version, with {}", output.status)),
                Err(error) if error.kind() == ErrorKind::NotFound => Err("is not on PATH".to_owned()),
                Err(error) => Err(format!("cannot be run: {error}")),
            };
        tool.judge(said, if tool.name == "helm" { helm } else { Verdict::Warning })
    };
    futures::future::join_all(TOOLS.iter().map(look)).await
}

impl Tool {
    fn judge(&self, said: Result<String, String>, lack: Verdict) -> Finding {
        let trouble = match said.as_deref().map(version) {
            Ok(found) if found.as_slice() >= self.oldest => return Finding::ok(self.name, dotted(&found)),
            Ok(found) => format!("{} is too old", dotted(&found)),
            Err(trouble) => trouble.clone(),
        };
        let what = if self.oldest.is_empty() {
            "it".to_owned()
        } else {
            format!("version {} or later", dotted(self.oldest))
        };
        Finding::new(lack, self.name, trouble, format!("install {what}, for {}", self.needed_by))
    }
}

/// The first run of numbers and dots.
fn version(said: &str) -> Vec<u32> {
    let run = said.split(|c: char| !c.is_ascii_digit() && c != '.').find(|run| run.contains('.'));
    run.unwrap_or_default().split('.').map_while(|number| number.parse().ok()).collect()
}

fn dotted(version: &[u32]) -> String {
    let numbers: Vec<_> = version.iter().map(u32::to_string).collect();
    if numbers.is_empty() { "an unknown version".to_owned() } else { numbers.join(".") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for (tool, said, result, message) in [
            (0, "v4.2.0+g0646808", Verdict::Ok, "4.2.0"),
            (0, "v3.19.0+g3d8990f", Verdict::Failed, "3.19.0 is too old"),
            (1, "nats-server: v2.9.25\n", Verdict::Failed, "2.9.25 is too old"),
            (1, "nats-server: v2.10.0\n", Verdict::Ok, "2.10.0"),
            (2, "(devel)", Verdict::Ok, "an unknown version"),
            (4, "OpenSSH_10.0p2, OpenSSL 3.5.1", Verdict::Ok, "10.0"),
        ] {
            let finding = TOOLS[tool].judge(Ok(said.to_owned()), Verdict::Failed);
            assert_eq!((finding.result, finding.message.as_str()), (result, message));
        }
    }
}
