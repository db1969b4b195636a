//! Aligned columns.

use super::{Line, Text, Tone};

const GAP: usize = 2;
/// With less room than this, the last column goes on lines of its own below its row.
const NARROWEST_WRAP: usize = 40;
const BELOW_INDENT: usize = 4;

/// Rows of `N` cells. A column with nothing in it is left out.
pub(crate) struct Table<const N: usize> {
    heading: Option<[Line; N]>,
    rows: Vec<[Line; N]>,
}

impl<const N: usize> Table<N> {
    pub(crate) fn new(heading: [&str; N]) -> Self {
        Self { heading: Some(heading.map(|title| Tone::Faint.line(title))), rows: Vec::new() }
    }

    pub(crate) fn without_heading() -> Self {
        Self { heading: None, rows: Vec::new() }
    }

    pub(crate) fn row(&mut self, cells: [Line; N]) {
        self.rows.push(cells);
    }

    /// Wraps the last column to fit `width`. Without one each row is one line, as `grep` wants it.
    pub(crate) fn layout(self, width: Option<usize>) -> Text {
        let used = |column: &usize| self.rows.iter().any(|row| !row[*column].is_empty());
        let columns: Vec<_> = (0..N).filter(used).collect();
        let Some((&last, leading)) = columns.split_last() else { return Text::default() };
        let rows = || self.heading.iter().chain(&self.rows);
        let widest = |column: usize| rows().map(|row| row[column].width()).max().unwrap_or(0);
        let widths: Vec<_> = leading.iter().map(|&column| widest(column) + GAP).collect();
        let indent: usize = widths.iter().sum();
        let room = width.map_or(usize::MAX, |width| width.saturating_sub(indent));

        let mut text = Text::default();
        for row in rows() {
            let start = leading.iter().zip(&widths).fold(Line::default(), |line, (&column, width)| {
                line.append(row[column].clone()).plain(" ".repeat(width - row[column].width()))
            });
            match width {
                Some(width) if room < NARROWEST_WRAP && row[last].width() > room => {
                    text.push(start);
                    let below = row[last].wrap(width.saturating_sub(BELOW_INDENT));
                    text.extend(below.into_iter().map(|line| line.indented(BELOW_INDENT)));
                }
                _ => {
                    let mut wrapped = row[last].wrap(room).into_iter();
                    text.push(start.append(wrapped.next().unwrap_or_default()));
                    text.extend(wrapped.map(|line| line.indented(indent)));
                }
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laid_out(width: Option<usize>) -> Vec<String> {
        let mut table = Table::new(["NAME", "UNUSED", "NOTE"]);
        let note = "the registry refused the connection and the agent tries again";
        table.row(["東京".into(), "".into(), note.into()]);
        table.row([Tone::Good.line("oslo-1"), "".into(), "".into()]);
        table.layout(width).into_iter().map(|line| line.to_string()).collect()
    }

    #[test]
    fn columns_align_by_display_width_and_an_empty_one_is_dropped() {
        let row = "東京    the registry refused the connection and the agent tries again";
        assert_eq!(laid_out(None), ["NAME    NOTE", row, "oslo-1"]);
    }

    #[test]
    fn the_last_column_wraps_under_itself() {
        let row = ["東京    the registry refused the connection and", "        the agent tries again"];
        assert_eq!(laid_out(Some(50))[1..3], row);
    }

    #[test]
    fn on_a_narrow_terminal_the_last_column_goes_below_its_row() {
        let row = ["東京", "    the registry refused the connection", "    and the agent tries again"];
        assert_eq!(laid_out(Some(40))[1..4], row);
    }
}
