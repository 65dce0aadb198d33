//! Gives the rows of a chunk, checked against the header.

use engine_contract::{Error, Result};

use super::Input;
use super::records::{Cell, Flaw, Records, is_empty_row};
use crate::formats::text::{Body, Faults, Rows};

impl Rows for Input {
    fn body(&self) -> &Body {
        &self.body
    }

    fn whole(&self, bytes: &[u8]) -> usize {
        self.syntax.whole_records(bytes)
    }

    fn endless(&self) -> Error {
        Flaw::Unclosed.into()
    }
}

impl Input {
    /// Whether it is NULL unless its column is text.
    #[inline(always)]
    pub(super) fn is_blank(&self, cell: &Cell<'_>) -> bool {
        self.blank_is_null && cell.text.trim_ascii().is_empty()
    }

    /// Gives `take` each row and its offset, with `None` for one with no value at all, and `faults` the malformed ones.
    #[inline(always)]
    pub(super) fn rows<'a>(
        &self,
        text: &'a str,
        faults: &mut Faults<'_>,
        mut take: impl FnMut(Option<&[Cell<'a>]>, usize, &mut Faults<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut records, mut cells) = (Records::new(text, self.syntax), Vec::with_capacity(self.width));
        loop {
            let start = records.at;
            let error = match records.next(&mut cells) {
                Ok(false) => return Ok(()),
                Ok(true) if faults.is_invalid(records.at) => self.body.packing.invalid(),
                Ok(true) => {
                    let row = (!is_empty_row(&cells, self.width)).then_some(cells.as_slice());
                    let fits = cells.len() == self.width && cells[self.names.len()..].iter().all(Cell::is_void);
                    if fits || row.is_none() {
                        take(row, start, faults)?;
                        continue;
                    }
                    self.ragged(cells.len())
                }
                Err(flaw) => {
                    records.at = self.end_of_flawed(text, start).ok_or_else(|| faults.locate(flaw.into(), start))?;
                    flaw.into()
                }
            };
            faults.malformed(error, start..records.at)?;
        }
    }

    /// `None` if a quote is still open where its line ends. The lines that follow could then be rows, or part of it.
    #[cold]
    fn end_of_flawed(&self, text: &str, start: usize) -> Option<usize> {
        let end = text[start..].find(char::from(self.syntax.newline)).map_or(text.len(), |at| start + at + 1);
        (self.whole(&text.as_bytes()[start..end]) > 0 || text[end..].trim_ascii().is_empty()).then_some(end)
    }

    #[cold]
    fn ragged(&self, fields: usize) -> Error {
        let message = match fields == self.width {
            true => "a row has a value in a column that the header does not name".into(),
            false => format!("a row has {fields} field(s), where the first row has {}", self.width),
        };
        Error::new(message).help(format!(
            "correct the row, and quote any field that holds the delimiter; or set `csv.delimiter` (read as {:?}), \
             or `csv.skip_rows` for lines above the header",
            char::from(self.syntax.delimiter)
        ))
    }
}
