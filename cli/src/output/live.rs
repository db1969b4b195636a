//! Output that changes while a command waits. A terminal is redrawn; a pipe gets a line per change.

use std::time::Duration;

use console::Term;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::{Format, Line, Output, Text, Tone, WriteError, data, note};

/// A progress bar on stderr, gone when it is dropped.
pub(crate) struct Progress {
    bar: ProgressBar,
    headline: Line,
}

impl Progress {
    pub(crate) fn start() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {bar:20.green/dim} {elapsed:.dim} {msg}")
            .expect("the template is valid")
            .progress_chars("━╸─");
        let bar = ProgressBar::new(1).with_style(style).with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(120));
        }
        Self { bar, headline: Line::default() }
    }

    /// `details` go below the bar, and are left out of a log.
    pub(crate) fn update(&mut self, done: usize, total: usize, headline: Line, details: Text) {
        if self.bar.is_hidden() && headline != self.headline {
            note(headline.clone());
        }
        let mut message = Text::from(headline.clone());
        message.extend(details.indented(2));
        self.bar.set_length(total.max(1) as u64);
        self.bar.set_position(done as u64);
        self.bar.set_message(message.paint(console::colors_enabled_stderr()).trim_end().to_owned());
        self.headline = headline;
    }
}

/// A result on stdout that is shown again whenever it changes.
pub(crate) struct Screen<'a> {
    output: &'a Output,
    last: Option<String>,
    rows_drawn: usize,
}

impl<'a> Screen<'a> {
    pub(crate) fn new(output: &'a Output) -> Self {
        Self { output, last: None, rows_drawn: 0 }
    }

    pub(crate) fn show(&mut self, value: &impl Serialize, view: Text) -> Result<(), WriteError> {
        let for_people = self.output.format == Format::Text;
        let content = Some(if for_people { view.to_string() } else { data::json_line(value) });
        let previous = std::mem::replace(&mut self.last, content);
        if previous == self.last {
            return Ok(());
        }
        match Term::stdout().size_checked().filter(|_| for_people && !console::is_dumb()) {
            Some((rows, columns)) => self.redraw(view, rows.into(), columns.into()),
            None if for_people && previous.is_some() => {
                self.output.text([Line::default()].into_iter().chain(view).collect::<Text>())
            }
            None => self.output.show_next(value, || view),
        }
    }

    fn redraw(&mut self, view: Text, rows: usize, columns: usize) -> Result<(), WriteError> {
        let (view, height) = fit(view, rows, columns);
        // Up over the last frame, then erase to the end of the screen.
        let erase =
            if self.rows_drawn > 0 { format!("\x1b[{}F\x1b[J", self.rows_drawn) } else { String::new() };
        self.rows_drawn = height;
        self.output.data(&(erase + &view.paint(console::colors_enabled())))
    }
}

/// The top of the text, and its height. What scrolled off the screen could not be erased again.
fn fit(text: Text, rows: usize, columns: usize) -> (Text, usize) {
    let (mut fitted, mut height) = (Text::default(), 0);
    let mut lines = text.into_iter();
    while let Some(line) = lines.next() {
        let needed = console::measure_text_width(&line.to_string()).div_ceil(columns.max(1)).max(1);
        if height + needed + 2 > rows {
            fitted.push(Tone::Faint.line(format!("… {} more", lines.len() + 1)));
            return (fitted, height + 1);
        }
        fitted.push(line);
        height += needed;
    }
    (fitted, height)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_counts_wrapped_lines_and_never_outgrows_the_screen() {
        let text: Text = ["twelve chars", "", "b", "c", "d"].map(Line::from).into_iter().collect();
        assert_eq!(fit(text.clone(), 24, 10), (text.clone(), 6));
        let (cut, height) = fit(text, 6, 10);
        assert_eq!((cut.to_string().as_str(), height), ("twelve chars\n\nb\n… 2 more\n", 5));
    }
}
