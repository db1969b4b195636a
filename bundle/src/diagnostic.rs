//! Errors and warnings that point at a place in a user's files.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::yaml;

/// Whether a [`Diagnostic`] stops anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// What it is about cannot be used.
    Error,
    /// It can be used, though probably not as its author meant.
    Warning,
}

/// One finding. Its `Display` form is one line, without the excerpt, and fit for a log or a status.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Diagnostic {
    /// Whether it stops anything.
    pub severity: Severity,
    /// Names the kind of finding, such as `unknown-key`.
    pub code: String,
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
    /// From the source's root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The text of that line. It may hold a secret, so only [`crate::lint`] fills it in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<String>,
}

/// Kept behind a pointer where it is the error of a `Result`.
pub(crate) type Fault = Box<Diagnostic>;

impl Diagnostic {
    pub(crate) fn error(code: &str, message: impl Into<String>) -> Self {
        let (code, message) = (code.to_owned(), message.into());
        Self { severity: Severity::Error, code, message, help: None, file: None, line: None, excerpt: None }
    }

    pub(crate) fn warning(code: &str, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub(crate) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn file(self, file: &str) -> Self {
        Self { file: Some(crate::path::shown(file).to_owned()), ..self }
    }

    /// Line 0 stands for none.
    pub(crate) fn line(self, line: usize) -> Self {
        Self { line: (line > 0).then_some(line), ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl From<yaml::Error> for Diagnostic {
    fn from(error: yaml::Error) -> Self {
        Self::error("invalid-yaml", error.message).line(error.line)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// The findings about one bundle or object. Those that name no file are about `file`.
#[derive(Debug, Default)]
pub(crate) struct Report {
    pub(crate) file: Option<String>,
    pub(crate) findings: Vec<Diagnostic>,
}

impl Report {
    pub(crate) fn push(&mut self, mut finding: Diagnostic) {
        finding.file = finding.file.or_else(|| self.file.clone());
        self.findings.push(finding);
    }

    pub(crate) fn error(
        &mut self,
        code: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.push(Diagnostic::error(code, message).line(line).help(help));
    }

    pub(crate) fn warn(
        &mut self,
        code: &str,
        line: usize,
        message: impl Into<String>,
        help: impl Into<String>,
    ) {
        self.push(Diagnostic::warning(code, message).line(line).help(help));
    }

    /// The value, or nothing once its fault is recorded.
    pub(crate) fn ok<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.push(*fault)).ok()
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.findings.iter().any(Diagnostic::is_error)
    }

    /// What was built, unless there is an error, of which the first is given; and the warnings.
    pub(crate) fn conclude<T>(self, built: Option<T>) -> (Result<T, Diagnostic>, Vec<Diagnostic>) {
        let (errors, mut warnings): (Vec<_>, Vec<_>) =
            self.findings.into_iter().partition(Diagnostic::is_error);
        warnings.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        let outcome = match errors.into_iter().next() {
            Some(error) => Err(error),
            None => Ok(built.expect("whatever gives up reports an error first")),
        };
        (outcome, warnings)
    }
}
