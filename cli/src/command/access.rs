//! `atoll token` and `atoll user`.

use std::path::PathBuf;
use std::time::Duration;

use atoll_protocol::api::{self, Role};
use atoll_protocol::{PublicKey, SigningKey};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::private_file::PrivateFile;
use super::{Session, argument};
use crate::error::Error;
use crate::{output, view};

/// Make and end tokens, with which agents add their own clusters
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  atoll token create --label env=store --uses 200 --ttl 7d > stores.token")]
pub(super) enum Token {
    /// Print a new token. Its clusters get these labels and no others
    #[command(
        after_help = "Example:\n  atoll token create --label env=store --uses 200 --ttl 7d > stores.token"
    )]
    Create {
        /// A label for its clusters. Repeat it for more
        #[arg(long = "label", value_name = "KEY=VALUE", value_parser = argument::label, value_delimiter = ',')]
        labels: Vec<(String, String)>,
        /// How many clusters it admits
        #[arg(long, value_name = "COUNT", default_value = "1")]
        uses: std::num::NonZeroUsize,
        /// For how long
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = argument::duration)]
        ttl: Duration,
        /// The brokers as the clusters reach them [default: as this command does]
        #[arg(long, value_name = "URL", value_delimiter = ',', value_parser = argument::broker_url)]
        advertise: Vec<String>,
    },
    /// List the tokens that have not expired
    #[command(alias = "ls", after_help = "Example:\n  atoll token list")]
    List,
    /// End a token early. The clusters that it admitted stay
    #[command(
        alias = "rm",
        after_help = "Example:\n  atoll token remove UDXU4RCSJNZOIQHZNWXHXORDPRTGNJAHAHFRGZNEEJCPQTT2M7NLCNF4"
    )]
    Remove {
        /// As `atoll token list` shows it
        id: PublicKey,
    },
}

/// Give people and programs their own NATS credentials
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:\n  atoll user add on-call --role viewer")]
pub(super) enum User {
    /// Write a credentials file. Its key is made here, and never sent to the hub
    #[command(after_help = "Example:\n  atoll user add on-call --role viewer --out on-call.creds")]
    Add {
        /// Unique on the hub
        name: String,
        /// A viewer reads status and events, and a subscriber events. Neither sees values
        #[arg(long, value_parser = PossibleValuesParser::new(["admin", "viewer", "subscriber"]).try_map(|it| serde_json::from_value::<Role>(it.into())))]
        role: Role,
        /// Where to write the credentials [default: NAME.creds]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// List users
    #[command(alias = "ls", after_help = "Example:\n  atoll user list")]
    List,
    /// Cut a user off at once
    #[command(alias = "rm", after_help = "Example:\n  atoll user remove on-call")]
    Remove {
        /// The user
        name: String,
    },
}

impl Token {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        match self {
            Self::Create { labels, uses, ttl, advertise } => {
                let (hub, key) = (session.connect().await?, SigningKey::generate());
                let (id, workspace, labels) =
                    (key.public().clone(), session.workspace.clone(), labels.into_iter().collect());
                let request = api::CreateToken {
                    key: id.clone(),
                    workspace,
                    labels,
                    uses: uses.get(),
                    ttl_seconds: ttl.as_secs(),
                };
                let api::Login { jwt, tls, hub_key } = hub.call(&request).await?;
                let servers = if advertise.is_empty() { hub.servers } else { advertise };
                let token = atoll_protocol::Token { servers, tls, hub_key, jwt, key }.to_string();
                session.output.show(&json!({"id": id, "token": token}), || token.clone())?;
                output::note(output::hint(
                    "keep it in a file, and start each agent with `atoll agent --token FILE --name NAME`",
                ));
                Ok(())
            }
            Self::List => {
                let tokens = session.connect().await?.list(api::ListTokens::default()).await?;
                Ok(session.output.show(&json!({"tokens": tokens}), || {
                    view::access::tokens(&tokens, session.output.width())
                })?)
            }
            Self::Remove { id } => session.order(api::DeleteToken { id }).await,
        }
    }
}

impl User {
    pub(super) async fn run(self, session: &Session) -> Result<(), Error> {
        match self {
            Self::Add { name, role, out } => {
                let path = out.unwrap_or_else(|| format!("{name}.creds").into());
                let (file, key) = (PrivateFile::new(&path)?, SigningKey::generate());
                let request = api::AddUser { name: name.clone(), role, key: key.public().clone() };
                let login = session.connect().await?.call(&request).await?;
                file.write(key.credentials(&login.jwt).as_bytes())?;
                let added = json!({"name": name, "role": role, "credentials": path});
                Ok(session.output.show(&added, || {
                    format!("Added user {name}. {} holds its private key.", path.display())
                })?)
            }
            Self::List => {
                let users = session.connect().await?.list(api::ListUsers::default()).await?;
                Ok(session
                    .output
                    .show(&json!({"users": users}), || view::access::users(&users, session.output.width()))?)
            }
            Self::Remove { name } => session.order(api::RemoveUser { name }).await,
        }
    }
}
