//! A table of figures and their targets, in Markdown.

use std::fmt;

pub(super) struct Sheet {
    heading: Vec<String>,
    rows: Vec<Vec<String>>,
    missed: usize,
}

/// How a figure is written.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Seconds,
    Megabytes,
    Kilobytes,
    Percent,
    Times,
    Count,
}

impl Unit {
    fn show(self, figure: f64) -> String {
        match self {
            Self::Seconds if figure < 1.0 => format!("{:.0} ms", figure * 1e3),
            Self::Seconds => format!("{figure:.1} s"),
            Self::Megabytes => format!("{:.0} MB", figure / 1e6),
            Self::Kilobytes => format!("{:.1} KB", figure / 1e3),
            Self::Percent => format!("{:.1}%", figure * 100.0),
            Self::Times => format!("{figure:.2}x"),
            Self::Count => format!("{figure:.0}"),
        }
    }
}

impl Sheet {
    pub(super) fn new(columns: impl IntoIterator<Item = impl ToString>) -> Self {
        let columns = columns.into_iter().map(|column| column.to_string());
        let heading =
            ["Measure".to_owned()].into_iter().chain(columns).chain(["Target".to_owned()]).collect();
        Self { heading, rows: Vec::new(), missed: 0 }
    }

    /// The figures fill the last columns. The last of them is to be `at_most` so much.
    pub(super) fn row(&mut self, measure: &str, unit: Unit, figures: &[f64], at_most: Option<f64>) {
        let is_missed = figures.last().zip(at_most).is_some_and(|(figure, limit)| *figure > limit);
        self.missed += usize::from(is_missed);
        let target = at_most
            .map(|limit| format!("{}{}", unit.show(limit), if is_missed { ", **missed**" } else { "" }));
        let blanks = std::iter::repeat_n(String::new(), self.heading.len() - 2 - figures.len());
        let cells = blanks.chain(figures.iter().map(|figure| unit.show(*figure)));
        self.rows.push(
            [measure.to_owned()].into_iter().chain(cells).chain([target.unwrap_or_default()]).collect(),
        );
    }

    pub(super) fn is_met(&self) -> bool {
        self.missed == 0
    }
}

impl fmt::Display for Sheet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {} |\n|---|{}", self.heading.join(" | "), "---:|".repeat(self.heading.len() - 1))?;
        self.rows.iter().try_for_each(|row| writeln!(f, "| {} |", row.join(" | ")))
    }
}
