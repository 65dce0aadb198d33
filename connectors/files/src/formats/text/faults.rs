//! Places a chunk's rows in their file, and decides what becomes of those that cannot be read or do not fit.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::Range;

use engine_contract::{Batch, BatchBuilder, Error, Policy, Reject, Result};

use super::{Body, Chunk, at_line, place};
use crate::formats::records::tolerate;

pub struct Faults<'a> {
    body: &'a Body,
    chunk: &'a Chunk,
    /// `None` in a survey, which passes over malformed rows: only the read knows whether the job allows them.
    policy: Option<&'a Policy>,
    /// The offsets of the bytes that are not text, last first.
    invalid: Vec<usize>,
    /// An offset, and its line.
    counted: (usize, u64),
    /// In a survey: the first malformed row.
    pub first: Option<Error>,
    /// Each with its line.
    rejects: Vec<(u64, Reject)>,
    /// The lines of the rows that the builder has refused, and how many values those were.
    refused: (Vec<u64>, usize),
}

impl<'a> Faults<'a> {
    /// Also returns the chunk's text, with the same offsets.
    pub fn new(body: &'a Body, chunk: &'a Chunk, policy: Option<&'a Policy>) -> (Self, Cow<'a, str>) {
        let (text, mut invalid) = body.packing.text(&chunk.bytes);
        invalid.reverse();
        let (counted, rejects, refused) = ((0, chunk.line), Vec::new(), (Vec::new(), 0));
        (Self { body, chunk, policy, invalid, counted, first: None, rejects, refused }, text)
    }

    /// Offsets have to come in their order.
    pub fn line(&mut self, offset: usize) -> u64 {
        let (from, line) = self.counted;
        self.counted = (offset, line + self.body.lines(&self.chunk.bytes[from..offset]));
        self.counted.1
    }

    #[cold]
    pub fn locate(&mut self, error: Error, offset: usize) -> Error {
        at_line(error, &self.body.file, self.line(offset))
    }

    /// Whether the row that ends here, as the one before it did not, holds bytes that are not text.
    #[inline(always)]
    pub fn is_invalid(&self, end: usize) -> bool {
        self.invalid.last().is_some_and(|offset| *offset < end)
    }

    /// Sets a row aside, or fails.
    #[cold]
    pub fn malformed(&mut self, error: Error, row: Range<usize>) -> Result<()> {
        while self.invalid.pop_if(|offset| *offset < row.end).is_some() {}
        let error = self.locate(error, row.start);
        let Some(policy) = self.policy else {
            self.first.get_or_insert(error);
            return Ok(());
        };
        let error = tolerate(error, policy)?;
        let text = if policy.hidden.is_empty() { escaped(&self.chunk.bytes[row]) } else { "***".into() };
        let line = self.counted.1;
        let cells = [("file", self.body.file.path.display().to_string()), ("line", line.to_string()), ("text", text)];
        self.rejects.push((line, Reject::new(&error, cells.map(|(name, value)| (name, Some(value))))));
        Ok(())
    }

    /// After the builder has ended the row that starts here.
    #[inline(always)]
    pub fn ended(&mut self, builder: &BatchBuilder, start: usize) {
        if builder.refusals() > self.refused.1 {
            let line = self.line(start);
            self.refused.0.push(line);
            self.refused.1 = builder.refusals();
        }
    }

    pub fn finish(mut self, builder: BatchBuilder) -> Result<Batch> {
        let mut batch = builder.finish()?;
        for (line, mut reject) in self.refused.0.into_iter().zip(batch.rejects) {
            reject.reason += &format!("; file: {}", place(&self.body.file, line));
            self.rejects.push((line, reject));
        }
        self.rejects.sort_by_key(|(line, _)| *line);
        batch.rejects = self.rejects.into_iter().map(|(_, reject)| reject).collect();
        Ok(batch)
    }
}

/// A row without its line end, and with `\xE9` for each byte that is not text.
fn escaped(row: &[u8]) -> String {
    let mut text = String::new();
    for part in row.utf8_chunks() {
        text += part.valid();
        part.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02X}"));
    }
    text.truncate(text.trim_end_matches(['\r', '\n']).len());
    text
}
