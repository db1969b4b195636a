//! Everything that the program prints. Results go to stdout; progress, advice and logs to stderr.

pub(crate) mod data;
mod live;
pub(crate) mod log;
pub(crate) mod phrase;
mod table;
mod text;

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, Write};

use console::Term;
use serde::Serialize;

pub(crate) use self::live::{Progress, Screen};
pub(crate) use self::table::Table;
pub(crate) use self::text::{Line, Text, Tone};

/// The form that results take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

/// Stdout cannot be written, for another reason than that its reader has left.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the output")]
pub(crate) struct WriteError(#[source] io::Error);

/// Where results go.
///
/// A reader may leave early, as `head` does. That is no failure: the command finishes its work and
/// keeps its exit status, and one that would go on for ever asks [`Output::is_closed`].
pub(crate) struct Output {
    pub(crate) format: Format,
    closed: Cell<bool>,
}

impl Output {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, closed: Cell::new(false) }
    }

    /// Prints `value` for a program, or `view` of it for a person.
    pub(crate) fn show<T: Into<Text>>(
        &self,
        value: &impl Serialize,
        view: impl FnOnce() -> T,
    ) -> Result<(), WriteError> {
        match self.format {
            Format::Text => self.text(view()),
            Format::Json => self.data(&data::json(value)),
            Format::Yaml => self.data(&data::yaml(value)),
        }
    }

    /// As [`Output::show`], for one of a series: JSON takes one line.
    pub(crate) fn show_next<T: Into<Text>>(
        &self,
        value: &impl Serialize,
        view: impl FnOnce() -> T,
    ) -> Result<(), WriteError> {
        match self.format {
            Format::Text => self.text(view()),
            Format::Json => self.data(&data::json_line(value)),
            Format::Yaml => self.data(&format!("---\n{}", data::yaml(value))),
        }
    }

    pub(crate) fn text(&self, text: impl Into<Text>) -> Result<(), WriteError> {
        self.data(&text.into().paint(console::colors_enabled()))
    }

    /// Prints what [`data`] made, as it is.
    pub(crate) fn data(&self, data: &str) -> Result<(), WriteError> {
        let mut stdout = io::stdout().lock();
        match stdout.write_all(data.as_bytes()).and_then(|()| stdout.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => self.closed.set(true),
            written => written.map_err(WriteError)?,
        }
        Ok(())
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.get()
    }

    /// The terminal's width, if stdout is one.
    pub(crate) fn width(&self) -> Option<usize> {
        Term::stdout().size_checked().map(|(_, columns)| columns.into())
    }
}

/// Says something on stderr.
pub(crate) fn note(text: impl Into<Text>) {
    let text = text.into().paint(console::colors_enabled_stderr());
    // There is nowhere to report that stderr is gone.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// "warning: …".
pub(crate) fn warning(message: impl Display) -> Text {
    labelled(Tone::Warning, "warning", message)
}

/// "error: …".
pub(crate) fn error(message: impl Display) -> Text {
    labelled(Tone::Bad, "error", message)
}

/// "hint: …".
pub(crate) fn hint(message: impl Display) -> Text {
    labelled(Tone::Busy, "hint", message)
}

/// The later lines of a message are indented, so that none can pass for a message of its own.
fn labelled(tone: Tone, label: &str, message: impl Display) -> Text {
    let message = message.to_string();
    let mut lines = message.lines();
    let mut text = Text::from(tone.line(format!("{label}: ")).plain(lines.next().unwrap_or_default()));
    text.extend(lines.map(|line| Line::from(line).indented(2)));
    text
}
