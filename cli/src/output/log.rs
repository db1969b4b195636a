//! The log of the commands that run for ever.

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use super::text::printable;

/// Libraries retry quietly, and Atoll says once what came of it.
const DEFAULT_FILTER: &str = "off,atoll=info";

/// The flags that shape the log.
#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Log {
    /// The form of the log. RUST_LOG says how much goes into it
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Log {
    /// Logs to stderr.
    pub(crate) fn start(self) {
        let fields = debug_fn(|writer, field, value| {
            let value = printable(&format!("{value:?}"));
            match field.name() {
                "message" => writer.write_str(&value),
                name => write!(writer, "{name}={value}"),
            }
        });
        let log = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into()))
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => {
                log.with_ansi(console::colors_enabled_stderr()).fmt_fields(fields.delimited(" ")).init()
            }
            Format::Json => log.json().flatten_event(true).init(),
        }
    }
}
