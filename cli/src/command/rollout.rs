//! `atoll rollout` and `atoll history`.

use std::time::Duration;

use atoll_protocol::BundleName;
use atoll_protocol::api::{self, RolloutPhase};
use jiff::Timestamp;
use serde_json::json;

use super::wait::Poll;
use super::{Session, argument};
use crate::error::Error;
use crate::output::{Format, Screen, phrase};
use crate::view;

/// Show how far a bundle's latest release has got, by partition
///
/// On a terminal it stays live while the rollout moves. Elsewhere it prints once, unless it waits.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  atoll rollout shop-web
  atoll rollout shop-web --wait --timeout 2h")]
pub(super) struct Rollout {
    /// The bundle
    bundle: BundleName,
    /// Follow it to its end, and fail unless it completes
    #[arg(short, long, visible_alias = "watch")]
    wait: bool,
    /// How long to wait [default: for ever]
    #[arg(long, value_name = "DURATION", value_parser = argument::duration, requires = "wait")]
    timeout: Option<Duration>,
}

/// List a bundle's releases, newest first
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  atoll history shop-web")]
pub(super) struct History {
    /// The bundle
    bundle: BundleName,
}

impl Rollout {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let Some(limit) = self.timeout else { return self.follow(session).await };
        tokio::time::timeout(limit, self.follow(session)).await.unwrap_or_else(|_| {
            let message =
                format!("the rollout has not completed after {}", phrase::duration(limit.as_secs()));
            Err(Error::advised(
                message,
                format!("it carries on; `atoll why {}` says what holds it", self.bundle),
            ))
        })
    }

    async fn follow(&self, session: &Session) -> Result<(), Error> {
        let (hub, output) = (session.connect().await?, &session.output);
        let request = api::GetRollout { workspace: session.workspace.clone(), name: self.bundle.clone() };
        let view = |rollout: &api::Rollout| view::rollout::progress(rollout, output.width());
        let watched = output.format == Format::Text && output.width().is_some();
        if !self.wait && !watched {
            let rollout = hub.call(&request).await?;
            return Ok(output.show(&rollout, || view(&rollout))?);
        }
        let (mut screen, mut poll) = (Screen::new(output), Poll::default());
        loop {
            let rollout = poll.next(async || hub.call(&request).await).await?;
            screen.show(&rollout, view(&rollout))?;
            match rollout.phase {
                RolloutPhase::Progressing => {}
                RolloutPhase::Completed => return Ok(()),
                _ if !self.wait => return Ok(()),
                RolloutPhase::Paused | RolloutPhase::AwaitingApproval => {}
                RolloutPhase::Halted | RolloutPhase::RolledBack => {
                    let message =
                        format!("release {} did not complete: {}", rollout.release, rollout.message);
                    return Err(Error::advised(message, format!("run `atoll why {}`", self.bundle)));
                }
            }
        }
    }
}

impl History {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        let request = api::History { workspace: session.workspace.clone(), name: self.bundle, after: None };
        let releases = session.connect().await?.list(request).await?;
        let view = || view::rollout::history(&releases, Timestamp::now(), session.output.width());
        Ok(session.output.show(&json!({"releases": releases}), view)?)
    }
}
