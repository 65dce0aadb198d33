//! Rows in aligned columns, which on a terminal shrink to its width.

use console::{Alignment, Term, measure_text_width, pad_str};

use super::{coloured, markdown, one_line};

const GAP: &str = "  ";
const NARROWEST: usize = 8;

#[derive(Default)]
pub struct Table {
    /// The heads come first.
    rows: Vec<Vec<String>>,
    numbers: Vec<usize>,
    status: Option<usize>,
}

impl Table {
    pub fn new(heads: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = Self::default();
        table.add(heads);
        table
    }

    /// These columns align to the right, and are never cut.
    pub fn numbers(self, columns: impl IntoIterator<Item = usize>) -> Self {
        Self { numbers: columns.into_iter().collect(), ..self }
    }

    /// This column is coloured, and never cut.
    pub fn status(self, column: usize) -> Self {
        Self { status: Some(column), ..self }
    }

    pub fn add(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| one_line(cell.as_ref())).collect());
    }

    fn widths(&self, indent: usize) -> Vec<usize> {
        let widest = |at: usize| self.rows.iter().map(|row| measure_text_width(&row[at])).max().unwrap_or(0);
        let mut widths = Vec::from_iter((0..self.rows[0].len()).map(widest));
        let Some((_, room)) = Term::stdout().size_checked() else { return widths };
        widths.iter_mut().for_each(|width| *width = (*width).min(room.into()));
        let total = widths.iter().map(|width| width + GAP.len()).sum::<usize>() + indent;
        for _ in usize::from(room) + GAP.len()..total {
            let elastic = widths
                .iter_mut()
                .enumerate()
                .filter(|(at, width)| !self.numbers.contains(at) && self.status != Some(*at) && **width > NARROWEST);
            let Some((_, width)) = elastic.max_by_key(|(_, width)| **width) else { break };
            *width -= 1;
        }
        widths
    }

    pub fn text(&self) -> String {
        self.indented(0)
    }

    pub fn indented(&self, indent: usize) -> String {
        let widths = self.widths(indent);
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).enumerate().map(|(at, (cell, width))| {
                let side = if self.numbers.contains(&at) { Alignment::Right } else { Alignment::Left };
                let cell = pad_str(cell, *width, side, (measure_text_width(cell) > *width).then_some("…"));
                if self.status == Some(at) { coloured(&cell).to_string() } else { cell.into() }
            });
            format!("{:indent$}{}", "", Vec::from_iter(cells).join(GAP).trim_end())
        };
        Vec::from_iter(self.rows.iter().map(line)).join("\n")
    }

    pub fn markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let mut lines =
            Vec::from_iter(self.rows.iter().map(|row| line(row.iter().map(|cell| markdown::text(cell)).collect())));
        let rules = (0..self.rows[0].len()).map(|at| if self.numbers.contains(&at) { "--:" } else { "---" }.into());
        lines.insert(1, line(rules.collect()));
        lines.join("\n")
    }
}
