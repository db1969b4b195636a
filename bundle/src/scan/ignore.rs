//! `.fleetignore`, which looks like `.gitignore` and matches nothing but base names.

use super::glob::Glob;
use crate::diagnostic::{Diagnostic, Report};
use crate::path;

pub(super) const FILE_NAME: &str = ".fleetignore";

/// The patterns of the files that a walk has met so far.
#[derive(Default)]
pub(super) struct Ignores(Vec<Rule>);

struct Rule {
    /// The folder of the file that it came from.
    folder: String,
    line: usize,
    pattern: Pattern,
}

enum Pattern {
    Name(Glob),
    /// `name/*`.
    Folder(String),
}

impl Ignores {
    pub(super) fn add(&mut self, folder: &str, bytes: &[u8], report: &mut Report) {
        let text = String::from_utf8_lossy(bytes);
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            match parse(text) {
                Ok(Some(pattern)) => self.0.push(Rule { folder: folder.to_owned(), line, pattern }),
                Ok(None) => {}
                Err(finding) => report.push(finding.file(&path::join(folder, FILE_NAME)).line(line)),
            }
        }
    }

    /// As in Fleet, the file in `foo/` also acts on `foobar/`.
    pub(super) fn hide(&self, path: &str, is_folder: bool, report: &mut Report) -> bool {
        let name = path::split(path).1;
        let Some(rule) = self.0.iter().find(|rule| {
            path.starts_with(&rule.folder)
                && match &rule.pattern {
                    Pattern::Name(glob) => glob.matches(name),
                    Pattern::Folder(folder) => is_folder && folder == name,
                }
        }) else {
            return false;
        };
        if path::below(&rule.folder, path).is_none() {
            let message =
                format!("this pattern also hides {path}, because that path starts with {}", rule.folder);
            let warning =
                Diagnostic::warning("ignore-reaches-sibling", message).help("rename one of the two");
            report.push(warning.file(&path::join(&rule.folder, FILE_NAME)).line(rule.line));
        }
        true
    }
}

fn parse(line: &str) -> Result<Option<Pattern>, Box<Diagnostic>> {
    let trimmed = line.trim_end_matches([' ', '\t']);
    let keeps_a_blank = trimmed.ends_with('\\') && trimmed.len() < line.len();
    let text = &line[..trimmed.len() + usize::from(keeps_a_blank)];
    let useless = |why: &str| {
        Err(Diagnostic::warning("ignore-matches-nothing", format!("`{text}` has no effect")).help(why).into())
    };
    match text.strip_suffix("/*") {
        _ if text.is_empty() || text.starts_with('#') => Ok(None),
        _ if text.starts_with('!') => useless("a pattern cannot be negated"),
        Some(folder) if !folder.contains('/') && Glob::is_literal(folder) => {
            Ok(Some(Pattern::Folder(folder.to_owned())))
        }
        _ if text.contains('/') => useless("patterns match base names only, so write `name` or `name/*`"),
        _ => Glob::parse(text).map(|glob| Some(Pattern::Name(glob))).ok_or_else(|| {
            let error = Diagnostic::error("invalid-glob", format!("`{text}` is a malformed pattern"));
            error.help("close each [ with ], or put \\ before it").into()
        }),
    }
}
