//! The commands, a module to each. A doc comment on an argument is its help.

mod access;
mod adopt;
mod agent;
mod apply;
mod argument;
mod backup;
mod cluster;
mod completions;
mod decode;
mod delete;
mod directory;
mod doctor;
mod events;
mod explain;
mod export;
mod get;
mod hub;
mod lint;
mod manifest;
mod notify;
mod package;
mod plan;
mod private_file;
#[cfg(test)]
mod reference;
mod render;
mod rollout;
mod status;
mod steer;
mod wait;
mod why;

use atoll_protocol::Workspace;
use atoll_protocol::api::{Done, Request};
use clap::{CommandFactory, FromArgMatches};
use tokio_util::sync::CancellationToken;

use crate::client::Client;
use crate::connection::Connection;
use crate::error::Error;
use crate::output::{Format, Output, Tone};

/// The commands that ask no hub. Their help leaves out the flags for reaching one.
const WITHOUT_HUB: [&str; 10] =
    ["completions", "import", "package", "hub", "init", "restore", "agent", "render", "lint", "decode"];

/// Delivers Helm charts, kustomizations and manifests to fleets of Kubernetes clusters over NATS
#[derive(Debug, clap::Parser)]
#[command(
    name = "atoll",
    version,
    after_help = "\
Examples:
  atoll hub --dir ./hub
  export NATS_CREDS=$PWD/hub/admin.creds
  atoll cluster add oslo --label env=prod --out oslo.join
  atoll agent --join oslo.join --kubeconfig ~/.kube/oslo
  atoll apply . --name shop --wait

Exit status: 0 done, 1 failed or not ready in time, 2 wrong usage."
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The form of the result
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text", display_order = 100)]
    output: Format,
    /// Fleet's namespace. Without it, lists cover all and new things go to fleet-default
    #[arg(long, global = true, value_name = "NAME", display_order = 101)]
    workspace: Option<Workspace>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Apply(apply::Apply),
    Plan(plan::Plan),
    Lint(lint::Lint),
    Render(render::Render),
    Status(status::Status),
    Why(why::Why),
    Explain(explain::Explain),
    Events(events::Events),
    Get(get::Get),
    Rollout(rollout::Rollout),
    History(rollout::History),
    Approve(steer::Approve),
    Pause(steer::Pause),
    Resume(steer::Resume),
    Rollback(steer::Rollback),
    Resync(steer::Resync),
    #[command(subcommand)]
    Delete(delete::Delete),
    #[command(subcommand)]
    Cluster(cluster::Cluster),
    #[command(subcommand)]
    Token(access::Token),
    #[command(subcommand)]
    User(access::User),
    Export(export::Export),
    #[command(subcommand)]
    Package(package::Command),
    Import(package::Import),
    Receipt(package::Receipt),
    Adopt(adopt::Adopt),
    Hub(hub::Hub),
    Init(hub::Init),
    Backup(backup::Backup),
    Restore(backup::Restore),
    Agent(agent::Agent),
    Notify(notify::Notify),
    Decode(decode::Decode),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
}

/// What every command is given.
struct Session {
    output: Output,
    workspace: Option<Workspace>,
    connection: Connection,
    shutdown: CancellationToken,
}

impl Arguments {
    /// Exits with status 2 on wrong usage.
    pub(crate) fn from_command_line() -> Self {
        Self::from_arg_matches(&Self::definition().get_matches()).unwrap_or_else(|error| error.exit())
    }

    fn definition() -> clap::Command {
        let mut definition = Self::command();
        // Building copies the global flags into each command, where they can be hidden.
        definition.build();
        definition.mut_subcommands(|command| {
            let without_hub = WITHOUT_HUB.contains(&command.get_name());
            command.mut_args(|flag| match flag.get_help_heading() {
                Some(Connection::HEADING) if without_hub => flag.hide(true),
                _ => flag,
            })
        })
    }

    pub(crate) async fn run(self, shutdown: CancellationToken) -> Result<(), Error> {
        let Self { command, output, workspace, connection } = self;
        let session = Session { output: Output::new(output), workspace, connection, shutdown };
        match command {
            // These have work to finish when they are asked to stop.
            Command::Hub(hub) => hub.run(&session).await,
            Command::Agent(agent) => agent.run(&session).await,
            Command::Notify(notify) => notify.run(&session).await,
            // For these, a signal is the usual way to end.
            Command::Status(status) if status.watch => session.until_stopped(status.run(&session)).await,
            Command::Events(events) if events.follow => session.until_stopped(events.run(&session)).await,

            Command::Apply(apply) => session.unless_stopped(apply.run(&session)).await,
            Command::Plan(plan) => session.unless_stopped(plan.run(&session)).await,
            Command::Lint(lint) => session.unless_stopped(lint.run(&session)).await,
            Command::Render(render) => session.unless_stopped(render.run(&session)).await,
            Command::Status(status) => session.unless_stopped(status.run(&session)).await,
            Command::Why(why) => session.unless_stopped(why.run(&session)).await,
            Command::Explain(explain) => session.unless_stopped(explain.run(&session)).await,
            Command::Events(events) => session.unless_stopped(events.run(&session)).await,
            Command::Get(get) => session.unless_stopped(get.run(&session)).await,
            Command::Rollout(rollout) => session.unless_stopped(rollout.run(&session)).await,
            Command::History(history) => session.unless_stopped(history.run(&session)).await,
            Command::Approve(approve) => session.unless_stopped(approve.run(&session)).await,
            Command::Pause(pause) => session.unless_stopped(pause.run(&session)).await,
            Command::Resume(resume) => session.unless_stopped(resume.run(&session)).await,
            Command::Rollback(rollback) => session.unless_stopped(rollback.run(&session)).await,
            Command::Resync(resync) => session.unless_stopped(resync.run(&session)).await,
            Command::Delete(delete) => session.unless_stopped(delete.run(&session)).await,
            Command::Cluster(cluster) => session.unless_stopped(cluster.run(&session)).await,
            Command::Decode(decode) => session.unless_stopped(decode.run(&session)).await,
            Command::Token(token) => session.unless_stopped(token.run(&session)).await,
            Command::User(user) => session.unless_stopped(user.run(&session)).await,
            Command::Backup(backup) => session.unless_stopped(backup.run(&session)).await,
            Command::Export(export) => session.unless_stopped(export.run(&session)).await,
            Command::Import(import) => session.unless_stopped(import.run(&session)).await,
            Command::Receipt(receipt) => session.unless_stopped(receipt.run(&session)).await,
            Command::Adopt(adopt) => session.unless_stopped(adopt.run(&session)).await,
            Command::Doctor(doctor) => session.unless_stopped(doctor.run(&session)).await,
            Command::Completions(completions) => completions.run(&session),
            Command::Package(package) => package.run(&session),
            Command::Restore(restore) => restore.run(&session),
            Command::Init(init) => init.run(&session),
        }
    }
}

impl Session {
    async fn connect(&self) -> Result<Client, Error> {
        Ok(self.connection.open().await?.into())
    }

    /// Gives the hub one order, and prints what came of it.
    async fn order(&self, request: impl Request<Reply = Done>) -> Result<(), Error> {
        let done = self.connect().await?.call(&request).await?;
        let tone = if done.changed { Tone::Plain } else { Tone::Faint };
        Ok(self.output.show(&done, || tone.line(&done.message))?)
    }

    /// Where something new goes.
    fn home(&self) -> Workspace {
        self.workspace.clone().unwrap_or_default()
    }

    async fn until_stopped(&self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        self.shutdown.run_until_cancelled(Box::pin(work)).await.unwrap_or(Ok(()))
    }

    async fn unless_stopped(&self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        self.shutdown.run_until_cancelled(Box::pin(work)).await.unwrap_or(Err(Error::Interrupted))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn examples(command: &clap::Command) -> Vec<String> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines =
            help.lines().filter_map(|line| line.split(" | ").find(|it| it.trim().starts_with("atoll ")));
        lines.map(|line| line.split(['#', '>']).next().unwrap().trim().to_owned()).collect()
    }

    fn check(command: &clap::Command) {
        let own = examples(command);
        assert!(!own.is_empty(), "{} has no example", command.get_name());
        for example in own {
            let parsed = Arguments::definition().try_get_matches_from(example.split_whitespace());
            let parsed = parsed.and_then(|matches| Arguments::from_arg_matches(&matches));
            assert!(parsed.is_ok(), "{example}: {}", parsed.unwrap_err());
        }
        command.get_subcommands().filter(|inner| inner.get_name() != "help").for_each(check);
    }

    #[test]
    fn every_command_has_an_example_and_every_example_is_valid() {
        check(&Arguments::definition());
    }

    #[test]
    fn connection_flags_go_before_or_after_the_command() {
        for line in ["atoll -s nats://a.example cluster list", "atoll cluster list -s nats://a.example"] {
            let matches = Arguments::definition().get_matches_from(line.split(' '));
            assert_eq!(matches.get_one::<String>("server").unwrap(), "nats://a.example");
        }
    }
}
