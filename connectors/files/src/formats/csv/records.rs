//! Cuts text into records and cells. The `csv` crate cannot serve: it hides whether a cell was quoted, which is all
//! that tells NULL from the empty string.

use engine_contract::Error;
use memchr::{memchr, memchr_iter, memrchr};
use serde::{Deserialize, Serialize};

use crate::formats::text::{MOST_FIELDS, too_many_fields};

/// A quote opens a cell only as its first character, and stands doubled inside it.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Syntax {
    pub delimiter: u8,
    pub quote: u8,
    /// `\n`, with or without `\r` before it; or `\r` alone.
    pub newline: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quoting {
    Bare,
    Quoted,
    /// It still holds doubled quotes.
    Doubled,
}

#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a str,
    quoting: Quoting,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn is_bare(&self) -> bool {
        self.quoting == Quoting::Bare
    }

    #[inline(always)]
    pub fn is_void(&self) -> bool {
        self.text.is_empty() && self.is_bare()
    }

    #[inline(always)]
    pub fn content<'s>(&self, quote: u8, scratch: &'s mut String) -> &'s str
    where
        'a: 's,
    {
        if self.quoting == Quoting::Doubled { undouble(self.text, quote, scratch) } else { self.text }
    }
}

fn undouble<'s>(text: &str, quote: u8, out: &'s mut String) -> &'s str {
    out.clear();
    out.extend(text.split_inclusive(char::from(quote)).enumerate().filter(|(at, _)| at % 2 == 0).map(|(_, part)| part));
    out
}

/// A row with no value at all: a blank line, or only delimiters.
#[inline]
pub fn is_empty_row(cells: &[Cell<'_>], width: usize) -> bool {
    match cells {
        [only] if width > 1 => only.is_bare() && only.text.trim_ascii().is_empty(),
        _ => cells.iter().all(Cell::is_void),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Unclosed,
    AfterQuote,
    Wide,
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        Error::new(match flaw {
            Flaw::Unclosed => "a quote is opened and never closed",
            Flaw::AfterQuote => "a quoted field goes on after its closing quote",
            Flaw::Wide => return too_many_fields(),
        })
        .help(
            "close each quoted field and double the quotes inside it; \
             or check `csv.delimiter` and `csv.quote`, which is \"\" where quotes mean nothing",
        )
    }
}

pub struct Records<'a> {
    text: &'a str,
    syntax: Syntax,
    /// Where the next record begins.
    pub at: usize,
    stops: Stops,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, syntax: Syntax) -> Self {
        Self { text, syntax, at: 0, stops: Stops::at(text.as_bytes(), 0, syntax) }
    }

    /// Replaces `cells` with the next record, or returns false at the end.
    #[inline(always)]
    pub fn next(&mut self, cells: &mut Vec<Cell<'a>>) -> Result<bool, Flaw> {
        let (text, bytes, mut at) = (self.text, self.text.as_bytes(), self.at);
        let Syntax { delimiter, quote, newline } = self.syntax;
        cells.clear();
        if at >= bytes.len() {
            return Ok(false);
        }
        loop {
            let mut end;
            if bytes.get(at) == Some(&quote) {
                let (close, doubled) = closing_quote(bytes, at + 1, quote).ok_or(Flaw::Unclosed)?;
                let quoting = if doubled { Quoting::Doubled } else { Quoting::Quoted };
                cells.push(Cell { text: &text[at + 1..close], quoting });
                end = close + 1;
                if bytes.get(end) != Some(&delimiter) {
                    end += bytes[end..].iter().take_while(|byte| **byte == b'\r' && newline == b'\n').count();
                    if bytes.get(end).is_some_and(|byte| *byte != newline) {
                        return Err(Flaw::AfterQuote);
                    }
                }
            } else {
                end = self.stops.next(bytes, at, self.syntax);
                let last = bytes.get(end) != Some(&delimiter);
                let text = if last { text[at..end].trim_end_matches('\r') } else { &text[at..end] };
                cells.push(Cell { text, quoting: Quoting::Bare });
            }
            at = end + 1;
            if bytes.get(end) != Some(&delimiter) {
                self.at = at.min(bytes.len());
                return Ok(true);
            }
            if cells.len() >= MOST_FIELDS {
                return Err(Flaw::Wide);
            }
        }
    }
}

/// The delimiters and line ends among 64 bytes, as bits. Most cells are shorter than `memchr` takes to start.
#[derive(Clone, Copy)]
struct Stops {
    start: usize,
    bits: u64,
}

impl Stops {
    /// The end of the text counts as a line end.
    #[inline(never)]
    fn at(bytes: &[u8], start: usize, Syntax { delimiter, newline, .. }: Syntax) -> Self {
        let block: [u8; 64] = match bytes[start..].first_chunk() {
            Some(block) => *block,
            None => std::array::from_fn(|at| bytes.get(start + at).copied().unwrap_or(newline)),
        };
        let mut flags = [0; 64];
        for (flag, byte) in flags.iter_mut().zip(&block) {
            *flag = u8::from((*byte == delimiter) | (*byte == newline));
        }
        // The product gathers the low bit of each byte in its top byte.
        let gather = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        Self { start, bits: flags.as_chunks().0.iter().rev().fold(0, |bits, word| bits << 8 | gather(word)) }
    }

    /// The first from `at` on.
    #[inline(always)]
    fn next(&mut self, bytes: &[u8], mut at: usize, syntax: Syntax) -> usize {
        loop {
            let passed = at.wrapping_sub(self.start);
            if passed < 64 {
                match self.bits >> passed {
                    0 => at = self.start + 64,
                    bits => return at + bits.trailing_zeros() as usize,
                }
            }
            *self = Self::at(bytes, at, syntax);
        }
    }
}

/// Its position, and whether doubled quotes came before it.
#[inline]
fn closing_quote(bytes: &[u8], mut at: usize, quote: u8) -> Option<(usize, bool)> {
    let mut doubled = false;
    loop {
        at += memchr(quote, &bytes[at..])?;
        if bytes.get(at + 1) != Some(&quote) {
            return Some((at, doubled));
        }
        (at, doubled) = (at + 2, true);
    }
}

impl Syntax {
    /// The length of the whole records at the start of `bytes`. It looks only at quotes, so it outruns the parser.
    pub fn whole_records(self, bytes: &[u8]) -> usize {
        let mut quoted = Vec::new();
        let (mut at, mut end) = (0, bytes.len());
        while let Some(open) = memchr(self.quote, &bytes[at..]).map(|offset| at + offset) {
            at = open + 1;
            if open == 0 || bytes[open - 1] == self.delimiter || bytes[open - 1] == self.newline {
                let Some((close, _)) = closing_quote(bytes, at, self.quote) else {
                    end = open;
                    break;
                };
                quoted.push(open..close);
                at = close + 1;
            }
        }
        while let Some(newline) = memrchr(self.newline, &bytes[..end]) {
            match quoted.get(quoted.partition_point(|cell| cell.end < newline)) {
                Some(cell) if cell.start < newline => end = cell.start,
                _ => return newline + 1,
            }
        }
        0
    }

    pub fn lines(self, bytes: &[u8]) -> u64 {
        memchr_iter(self.newline, bytes).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SYNTAX: Syntax = Syntax { delimiter: b',', quote: b'"', newline: b'\n' };

    /// Chunks and splits rest on this.
    #[test]
    fn whole_records_end_where_the_parser_ends_them() {
        for number in 0..1 << 16 {
            let text: String = (0..8).map(|place| ['a', ',', '"', '\n'][number >> (place * 2) & 3]).collect();
            let (mut records, mut cells, mut end) = (Records::new(&text, SYNTAX), Vec::new(), 0);
            let outcome = loop {
                match records.next(&mut cells) {
                    Ok(true) if text[..records.at].ends_with('\n') => end = records.at,
                    other => break other,
                }
            };
            if outcome != Err(Flaw::AfterQuote) {
                assert_eq!(SYNTAX.whole_records(text.as_bytes()), end, "{text:?}");
            }
        }
    }

    #[test]
    fn cells_of_any_length_end_at_their_delimiter() {
        for length in 0..200 {
            let (cell, mut cells) = ("x".repeat(length), Vec::new());
            let text = format!("{cell},\"{cell}\",{cell}");
            assert_eq!(Records::new(&text, SYNTAX).next(&mut cells), Ok(true));
            assert_eq!(Vec::from_iter(cells.iter().map(|cell| cell.text)), [&cell; 3]);
        }
    }

    #[test]
    fn doubled_quotes_become_one() {
        assert_eq!(undouble(r#"""a""""b""c"#, b'"', &mut String::new()), r#""a""b"c"#);
    }
}
