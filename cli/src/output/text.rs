//! Text for people: lines of spans, each with a tone.
//!
//! Messages come from clusters, charts and repositories, so none is trusted. A [`Line`] makes control
//! characters harmless as it takes text in, and nothing reaches the terminal except through one.

use std::fmt::{self, Display};

use console::{Style, measure_text_width};

/// What a piece of text means to its reader. It decides the colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Warning,
    Bad,
}

/// One line, free of control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line(Vec<(Tone, String)>);

/// Lines, in order. Its `Display` form has no colour.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(Vec<Line>);

/// Whether a terminal would act on this character, or reorder what is around it, in place of showing it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line: breaks and tabs become spaces, and other control characters are spelt out.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => shown.push(' '),
            c if is_unprintable(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown
}

impl Tone {
    /// A line of this one tone.
    pub(crate) fn line(self, text: impl Display) -> Line {
        Line::default().then(self, text)
    }

    fn style(self) -> Style {
        let style = Style::new().force_styling(true);
        match self {
            Self::Plain => style,
            Self::Strong => style.bold(),
            Self::Faint => style.dim(),
            Self::Good => style.green(),
            Self::Busy => style.cyan(),
            Self::Warning => style.yellow(),
            Self::Bad => style.red(),
        }
    }
}

impl Line {
    /// Adds a span at the end.
    pub(crate) fn then(mut self, tone: Tone, text: impl Display) -> Self {
        let text = printable(&text.to_string());
        match self.0.last_mut() {
            _ if text.is_empty() => {}
            Some((last, span)) if *last == tone => span.push_str(&text),
            _ => self.0.push((tone, text)),
        }
        self
    }

    /// Adds a span without colour.
    pub(crate) fn plain(self, text: impl Display) -> Self {
        self.then(Tone::Plain, text)
    }

    /// Adds another line's spans.
    pub(crate) fn append(self, other: Self) -> Self {
        other.0.into_iter().fold(self, |line, (tone, text)| line.then(tone, text))
    }

    /// The lines on one, with `separator` between them.
    pub(crate) fn join(lines: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        lines.into_iter().reduce(|joined, line| joined.plain(separator).append(line)).unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// How many columns it takes.
    pub(crate) fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| measure_text_width(text)).sum()
    }

    pub(crate) fn indented(self, columns: usize) -> Self {
        if self.is_empty() { self } else { Self::default().plain(" ".repeat(columns)).append(self) }
    }

    /// Breaks it at spaces. A longer word, such as a URL, stays whole so that it can be copied.
    pub(crate) fn wrap(&self, width: usize) -> Vec<Self> {
        let (mut lines, mut line) = (Vec::new(), Self::default());
        for (tone, text) in &self.0 {
            for word in text.split_inclusive(' ') {
                if !line.is_empty() && line.width() + measure_text_width(word.trim_end()) > width {
                    lines.push(std::mem::take(&mut line));
                }
                line = line.then(*tone, word);
            }
        }
        lines.push(line);
        lines
    }

    pub(crate) fn paint(&self, colour: bool) -> String {
        let spans = self.0.iter().enumerate().map(|(index, (tone, text))| {
            let text = if index + 1 == self.0.len() { text.trim_end() } else { text };
            if colour { tone.style().apply_to(text).to_string() } else { text.to_owned() }
        });
        spans.collect()
    }
}

impl Text {
    pub(crate) fn push(&mut self, line: impl Into<Line>) {
        self.0.push(line.into());
    }

    /// Adds a block, with an empty line before it unless it is the first.
    pub(crate) fn paragraph(&mut self, block: impl Into<Self>) {
        let block = block.into();
        if !self.is_empty() && !block.is_empty() {
            self.push(Line::default());
        }
        self.extend(block);
    }

    pub(crate) fn indented(self, columns: usize) -> Self {
        self.into_iter().map(|line| line.indented(columns)).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn paint(&self, colour: bool) -> String {
        self.0.iter().map(|line| line.paint(colour) + "\n").collect()
    }
}

impl From<&str> for Line {
    fn from(text: &str) -> Self {
        Tone::Plain.line(text)
    }
}

impl From<String> for Line {
    fn from(text: String) -> Self {
        Tone::Plain.line(text)
    }
}

impl<L: Into<Line>> From<L> for Text {
    fn from(line: L) -> Self {
        Self(vec![line.into()])
    }
}

impl FromIterator<Line> for Text {
    fn from_iter<I: IntoIterator<Item = Line>>(lines: I) -> Self {
        Self(lines.into_iter().collect())
    }
}

impl Extend<Line> for Text {
    fn extend<I: IntoIterator<Item = Line>>(&mut self, lines: I) {
        self.0.extend(lines);
    }
}

impl IntoIterator for Text {
    type Item = Line;
    type IntoIter = std::vec::IntoIter<Line>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paint(false))
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paint(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_cannot_move_the_cursor_forge_a_line_or_reverse_the_text() {
        let line = Line::from("ok\x1b[2J\rReady\nnext\u{9b}1m\u{202e}é");
        assert_eq!(line.paint(true), r"ok\u{1b}[2J\rReady next\u{9b}1m\u{202e}é");
    }

    #[test]
    fn colour_is_added_only_when_asked_for() {
        let line = Tone::Bad.line("no").plain(" and ").then(Tone::Good, "yes");
        assert_eq!(line.paint(true), "\x1b[31mno\x1b[0m and \x1b[32myes\x1b[0m");
        assert_eq!(line.paint(false), "no and yes");
    }

    #[test]
    fn wrapping_keeps_a_long_url_whole() {
        let line = Line::from("cannot fetch https://charts.example.com/a.tgz: it is down");
        let wrapped: Text = line.wrap(12).into_iter().collect();
        assert_eq!(wrapped.to_string(), "cannot fetch\nhttps://charts.example.com/a.tgz:\nit is down\n");
    }
}
