//! The log of the commands that run for ever.

use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use super::text::printable;

/// Libraries retry quietly, and Atoll says once what came of it.
const DEFAULT_FILTER: &str = "off,atoll=info";

/// Logs to stderr. `RUST_LOG` says how much.
pub(crate) fn start() {
    let fields = debug_fn(|writer, field, value| {
        let value = printable(&format!("{value:?}"));
        match field.name() {
            "message" => writer.write_str(&value),
            name => write!(writer, "{name}={value}"),
        }
    });
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| DEFAULT_FILTER.into()))
        .with_writer(std::io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        .with_target(false)
        .log_internal_errors(false)
        .fmt_fields(fields.delimited(" "))
        .init();
}
