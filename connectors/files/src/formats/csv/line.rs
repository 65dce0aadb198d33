//! Writes the cells of a row as delimited text.

use engine_contract::{Cells, Error, Layout, Result, Value};

use super::Settings;
use super::records::Syntax;
use super::settings::NO_QUOTE;

pub struct Line {
    pub(super) settings: Settings,
    syntax: Syntax,
    /// For each field of a row, the incoming column that fills it.
    order: Vec<Option<usize>>,
    /// The bytes that call for quotes.
    special: [bool; 256],
    pub text: Vec<u8>,
    scratch: (String, String),
}

#[cold]
pub(super) fn refused(cells: &[Cells<'_>], layout: &Layout, row: usize, column: usize, setting: &str) -> Error {
    let (value, field) = (cells[column].get(row).shown(), &layout.fields[column]);
    Error::new(format!("cannot store {value} in column {field}: `csv.{setting}` cannot express it"))
        .detail("row", layout.name_row(|column| cells[column].get(row).shown()))
        .help(format!("change or remove `to.csv.{setting}`"))
}

/// At the start of a file, a reader would take it for a byte-order mark or for Excel's `sep=` line.
pub(super) fn looks_like_preamble(text: &[u8]) -> bool {
    text.starts_with("\u{feff}".as_bytes()) || text.starts_with(b"sep=")
}

impl Line {
    pub(super) fn new(settings: Settings, syntax: Syntax, order: Vec<Option<usize>>) -> Self {
        let mut line =
            Self { settings, syntax, order, special: [false; 256], text: Vec::new(), scratch: Default::default() };
        line.quote_on(&[]);
        line
    }

    /// For rows that each stand by themselves.
    pub fn lone(settings: Settings, width: usize) -> Self {
        let syntax = settings.syntax();
        Self::new(settings, syntax, (0..width).map(Some).collect())
    }

    /// Appends a row without its line end, and returns whether it is all NULL.
    #[inline(always)]
    pub fn row(&mut self, cells: &[Cells<'_>], layout: &Layout, row: usize) -> Result<bool> {
        let mut empty = true;
        for at in 0..self.order.len() {
            self.delimit(at);
            let column = self.order[at];
            let value = column.map_or(Value::Null, |column| cells[column].get(row));
            empty &= matches!(value, Value::Null);
            self.cell(value).map_err(|setting| refused(cells, layout, row, column.unwrap_or_default(), setting))?;
        }
        Ok(empty)
    }

    pub(super) fn quote_on(&mut self, more: &[u8]) {
        let Syntax { delimiter, quote, .. } = self.syntax;
        let more = if quote == NO_QUOTE { &[] } else { more };
        self.special = [false; 256];
        for byte in [delimiter, quote, b'\n', b'\r'].iter().chain(more) {
            self.special[usize::from(*byte)] = true;
        }
    }

    #[inline(always)]
    pub(super) fn delimit(&mut self, at: usize) {
        if at > 0 {
            self.text.push(self.syntax.delimiter);
        }
    }

    #[inline(always)]
    pub(super) fn is_special(&self, start: usize) -> bool {
        self.text[start..].iter().fold(false, |found, byte| found | self.special[usize::from(*byte)])
    }

    /// Puts the text from `start` on in quotes, in place. `None` where there are no quotes.
    pub(super) fn quote(&mut self, start: usize) -> Option<()> {
        let quote = Some(self.syntax.quote).filter(|quote| *quote != NO_QUOTE)?;
        let (end, inner) = (self.text.len(), memchr::memchr_iter(quote, &self.text[start..]).count());
        self.text.resize(end + inner + 2, quote);
        let mut to = end + inner + 1;
        for from in (start..end).rev() {
            let byte = self.text[from];
            let width = 1 + usize::from(byte == quote);
            self.text[to - width..to].fill(byte);
            to -= width;
        }
        self.text[start] = quote;
        Some(())
    }

    /// On failure, the setting that stands in the way.
    #[inline(always)]
    fn cell(&mut self, value: Value<'_>) -> Result<(), &'static str> {
        let start = self.text.len();
        match (value, &self.settings.dates) {
            (Value::Null, _) => {
                self.text.extend_from_slice(self.settings.null_text.as_bytes());
                return Ok(());
            }
            (Value::Date(_) | Value::Timestamp(_) | Value::Instant(_), Some(format)) => {
                format.write(value, &mut self.scratch.0, &mut self.scratch.1).ok_or("date_format")?;
                self.text.extend_from_slice(self.scratch.0.as_bytes());
            }
            _ => value.write_text(&mut self.text),
        }
        if self.settings.decimal == Some(b',')
            && matches!(value, Value::Float32(_) | Value::Float64(_) | Value::Decimal { .. } | Value::Number(_))
            && let Some(point) = self.text[start..].iter_mut().find(|byte| **byte == b'.')
        {
            *point = b',';
        }
        let written = &self.text[start..];
        // Alone on a line, PostgreSQL takes `\.` for the end of the data, and our reader takes spaces for a blank.
        let fragile = written == b"\\."
            || (self.order.len() == 1 && written.trim_ascii().is_empty())
            || (start == 0 && looks_like_preamble(written));
        if written == self.settings.null_text.as_bytes() || self.is_special(start) {
            self.quote(start).ok_or("quote")?;
        } else if fragile || written.is_empty() {
            self.quote(start);
        }
        Ok(())
    }
}
