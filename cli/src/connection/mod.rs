//! Reaching the broker as the NATS CLI does: a flag, else its variable, else the context.

mod context;

use std::io;
use std::path::PathBuf;

use async_nats::{ConnectErrorKind, ConnectOptions};
use atoll_protocol::redact_url;
use tokio::sync::watch;

use self::context::{Context, ContextError, Folders};

const DEFAULT_SERVER: &str = "nats://127.0.0.1:4222";

/// The flags that say where the hub is and who asks.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = Self::HEADING)]
pub(crate) struct Connection {
    /// The hub's brokers, separated by commas [env: NATS_URL] [default: nats://127.0.0.1:4222]
    #[arg(short, long, global = true, value_name = "URL")]
    server: Option<String>,
    /// Credentials, such as admin.creds in the hub's folder [env: NATS_CREDS]
    #[arg(long, global = true, value_name = "FILE")]
    creds: Option<PathBuf>,
    /// A context of the NATS CLI, in place of the selected one [env: NATS_CONTEXT]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The authority that signed the broker's certificate [env: NATS_CA]
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    tlsca: Option<PathBuf>,
    /// A client certificate [env: NATS_CERT]
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    tlscert: Option<PathBuf>,
    /// The client certificate's key [env: NATS_KEY]
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    tlskey: Option<PathBuf>,
}

/// An open connection.
pub(crate) struct Connected {
    pub(crate) client: async_nats::Client,
    /// The URLs that were given, without credentials.
    pub(crate) servers: Vec<String>,
    /// The last error that the broker sent.
    pub(crate) complaints: watch::Receiver<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConnectError {
    #[error(transparent)]
    Context(#[from] ContextError),
    #[error("cannot use {} as credentials", crate::redact::path(path))]
    Credentials { path: PathBuf, source: io::Error },
    #[error("the broker at {servers} needs credentials")]
    Anonymous { servers: String },
    #[error("the broker at {servers} refused the credentials in {}", path.display())]
    Refused { servers: String, path: PathBuf },
    #[error("cannot connect to {servers}")]
    Unreachable { servers: String, source: async_nats::ConnectError },
}

impl ConnectError {
    pub(crate) fn advice(&self) -> Option<&'static str> {
        match self {
            Self::Context(_) => None,
            Self::Credentials { .. } | Self::Anonymous { .. } | Self::Refused { .. } => {
                Some("give admin.creds from this hub's folder, with --creds or NATS_CREDS")
            }
            Self::Unreachable { source, .. } if atoll_protocol::causes(source).contains("certificate") => {
                Some(
                    "give ca.pem from the hub's folder, with --tlsca or NATS_CA, and a name that the hub has with --host",
                )
            }
            Self::Unreachable { .. } => {
                Some("check that `atoll hub` runs there, or give its address with --server or NATS_URL")
            }
        }
    }
}

impl Connection {
    pub(crate) const HEADING: &str = "Connection";

    pub(crate) async fn open(&self) -> Result<Connected, ConnectError> {
        connect(self.settings()?).await
    }

    /// Whether any flag, variable or context points at a hub.
    pub(crate) fn is_set_up(&self) -> bool {
        self.settings().map_or(true, |settings| settings.url.is_some() || settings.creds.is_some())
    }

    /// The brokers that this command line itself names.
    pub(crate) fn named_brokers(&self) -> Option<Vec<String>> {
        self.server.as_deref().map(broker_urls)
    }

    fn settings(&self) -> Result<Context, ContextError> {
        let given = self.clone().or_variables(|name| std::env::var(name).ok());
        let saved = Folders::of_user().context(given.context.as_deref())?;
        Ok(given.over(saved))
    }

    /// Clap could read the variables, but would hand NATS_URL to `atoll hub --server` too, and take
    /// an empty one for a value.
    fn or_variables(self, lookup: impl Fn(&str) -> Option<String>) -> Self {
        let text = |name| lookup(name).filter(|value| !value.is_empty());
        let path = |name| text(name).map(PathBuf::from);
        Self {
            server: self.server.or(text("NATS_URL")),
            creds: self.creds.or(path("NATS_CREDS")),
            context: self.context.or(text("NATS_CONTEXT")),
            tlsca: self.tlsca.or(path("NATS_CA")),
            tlscert: self.tlscert.or(path("NATS_CERT")),
            tlskey: self.tlskey.or(path("NATS_KEY")),
        }
    }

    fn over(self, saved: Context) -> Context {
        Context {
            url: self.server.or(saved.url),
            creds: self.creds.or(saved.creds),
            ca: self.tlsca.or(saved.ca),
            cert: self.tlscert.or(saved.cert),
            key: self.tlskey.or(saved.key),
            ..saved
        }
    }
}

async fn connect(settings: Context) -> Result<Connected, ConnectError> {
    let (complain, complaints) = watch::channel(String::new());
    let mut options =
        ConnectOptions::new().name("atoll").request_timeout(None).event_callback(move |event| {
            if let async_nats::Event::ServerError(error) = event {
                complain.send_replace(error.to_string());
            }
            std::future::ready(())
        });
    if let Some(path) = &settings.creds {
        let unusable = |source| ConnectError::Credentials { path: path.clone(), source };
        // The library's own way to read the file quotes the path in its error.
        let text = tokio::fs::read_to_string(path).await.map_err(unusable)?;
        options = options.credentials(&text).map_err(unusable)?;
    }
    if let Some(ca) = settings.ca {
        options = options.add_root_certificates(ca);
    }
    if let Some((certificate, key)) = settings.cert.zip(settings.key) {
        options = options.add_client_certificate(certificate, key);
    }
    if let Some(prefix) = settings.inbox_prefix {
        options = options.custom_inbox_prefix(prefix);
    }
    if settings.tls_first {
        options = options.tls_first();
    }

    let urls = broker_urls(settings.url.as_deref().unwrap_or(DEFAULT_SERVER));
    let servers: Vec<_> = urls.iter().map(|url| without_credentials(url)).collect();
    let source = match options.connect(urls).await {
        Ok(client) => return Ok(Connected { client, servers, complaints }),
        Err(source) => source,
    };
    let servers = servers.join(", ");
    Err(match (source.kind(), settings.creds) {
        (ConnectErrorKind::AuthorizationViolation, None) => ConnectError::Anonymous { servers },
        (ConnectErrorKind::AuthorizationViolation, Some(path)) => ConnectError::Refused { servers, path },
        _ => ConnectError::Unreachable { servers, source },
    })
}

/// The URLs in a list that is separated by commas.
pub(crate) fn broker_urls(list: &str) -> Vec<String> {
    list.split(',').map(|url| url.trim().to_owned()).collect()
}

fn without_credentials(url: &str) -> String {
    redact_url(&if url.contains("://") { url.to_owned() } else { format!("nats://{url}") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_beats_its_variable_which_beats_the_context_unless_it_is_empty() {
        let flags = Connection { server: Some("flag".into()), ..Connection::default() };
        let variables = |name: &str| Some(if name == "NATS_CA" { "" } else { "variable" }.to_owned());
        let (url, creds, ca) = (Some("saved".into()), Some("saved".into()), Some("saved".into()));
        let chosen = flags.or_variables(variables).over(Context { url, creds, ca, ..Context::default() });
        assert_eq!(chosen.url.as_deref(), Some("flag"));
        assert_eq!(chosen.creds, Some("variable".into()));
        assert_eq!(chosen.ca, Some("saved".into()));
    }

    #[test]
    fn a_password_in_an_address_is_never_repeated() {
        assert_eq!(without_credentials("me:secret@hub.example:4222"), "nats://hub.example:4222");
    }
}
