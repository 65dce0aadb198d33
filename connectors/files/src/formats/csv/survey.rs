//! Reads a whole file to find each column's type, and how it writes its numbers.

use std::sync::Arc;

use engine_contract::value::parse;
use engine_contract::{Error, Result, Type};

use super::numbers::{self, Spelling};
use super::{Input, Settings, dates};
use crate::formats::Section;
use crate::formats::text::types::{self, DATE, Extent, MOMENT, TIME, TIMESTAMP};
use crate::formats::text::{Chunk, Faults, Rows, Surveyed, place};
use crate::pipeline::Pipeline;

/// These stand beside the flags of [`types`].
const BOOL: u8 = 16;
const POINT: u8 = 32;
const COMMA: u8 = 64;
const NUMBER: u8 = POINT | COMMA;
/// A date in a format that was not given.
const LOCAL_DATE: u8 = 128;

/// Of each chunk. They decide only whether to warn.
const COUNTED_ROWS: usize = 20;

#[derive(Debug, Clone)]
pub struct Evidence {
    /// What every value so far could be.
    possible: u8,
    /// The numbers, read with a decimal point, and with a decimal comma.
    point: Extent,
    comma: Extent,
    not_finite: bool,
    has_value: bool,
    /// Among the first values of each chunk: the numbers and times, less the others.
    lead: i64,
    /// The file and line of a value that ruled out the last type.
    odd: Option<String>,
}

impl Default for Evidence {
    fn default() -> Self {
        let (point, comma) = Default::default();
        Self { possible: u8::MAX, point, comma, not_finite: false, has_value: false, lead: 0, odd: None }
    }
}

impl Evidence {
    /// Whether a value is like some before it, so that it can change nothing. Nearly every value is.
    #[inline(always)]
    fn covers(&self, text: &[u8], settings: &Settings) -> bool {
        if self.possible == DATE | TIMESTAMP {
            return settings.dates.is_none() && parse::plain_date(text).is_some();
        }
        let digits = |bytes: &[u8]| bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (whole, room) = (digits(text), |extent: &Extent| extent.whole.min(extent.digits).min(18) as usize);
        match (self.possible, text.get(whole)) {
            (POINT, Some(b'.')) => {
                let scale = digits(&text[whole + 1..]);
                let whole_digits = whole - usize::from(whole == 1 && text[0] == b'0');
                (whole == 1 || text[0] != b'0')
                    && whole + 1 + scale == text.len()
                    && (1..=self.point.scale as usize).contains(&scale)
                    && self.point.marked
                    && whole_digits <= self.point.whole.min(18) as usize
                    && whole_digits + scale <= self.point.digits as usize
            }
            (NUMBER, None) => (1..=room(&self.point).min(room(&self.comma))).contains(&whole) && text[0] != b'0',
            _ => false,
        }
    }

    #[inline(never)]
    fn observe(&mut self, text: &str, settings: &Settings, scratch: &mut String) {
        let text = text.trim_ascii();
        self.has_value = true;
        let (possible, mut fits) = (self.possible, 0);
        if possible & (POINT | COMMA) != 0 {
            fits |= self.number(text);
        }
        if possible & MOMENT != 0 {
            fits |= moment(text, settings, scratch);
        }
        if possible & (BOOL | TIME | LOCAL_DATE) != 0 {
            fits |= rarer(text);
        }
        self.possible &= fits;
    }

    #[inline(always)]
    fn number(&mut self, text: &str) -> u8 {
        let mut fits = 0;
        if let Some(extent) = numbers::measure(text, b'.') {
            self.point.merge(extent);
            if !extent.marked && !extent.grouped {
                self.comma.merge(extent);
                return POINT | COMMA;
            }
            fits = POINT;
        } else if numbers::is_not_finite(text) {
            self.not_finite = true;
            return POINT | COMMA;
        }
        if self.possible & COMMA != 0
            && let Some(extent) = numbers::measure(text, b',')
        {
            self.comma.merge(extent);
            fits |= COMMA;
        }
        fits
    }

    pub fn merge(&mut self, other: &Self) {
        self.possible &= other.possible;
        self.point.merge(other.point);
        self.comma.merge(other.comma);
        self.not_finite |= other.not_finite;
        self.has_value |= other.has_value;
        self.lead += other.lead;
        self.odd = self.odd.take().or_else(|| other.odd.clone());
    }

    /// The decimal mark that this column proves.
    fn proves(&self) -> Option<u8> {
        match self.possible & (POINT | COMMA) {
            _ if self.possible & MOMENT != 0 => None,
            POINT if self.point.marked => Some(b'.'),
            COMMA if self.comma.marked => Some(b','),
            _ => None,
        }
    }

    /// Chooses the spelling, and leaves the numbers so read in `point`, where other files' can be merged with them.
    fn settle(&mut self, input: &Input, given: Option<u8>, proven: &[u8]) -> Spelling {
        let only = |mark: u8| !proven.is_empty() && proven.iter().all(|other| *other == mark);
        let commas_delimit = input.syntax.delimiter == b',';
        let both = self.possible & (POINT | COMMA) == POINT | COMMA;
        let point = if self.point.grouped { Spelling::Marked(b'.') } else { Spelling::Plain };
        let spelling = match (given, self.proves()) {
            (Some(mark), _) => Spelling::Marked(mark),
            // Between commas, "1,2" may as well be a list.
            (_, Some(b',')) if commas_delimit => Spelling::Unclear,
            (_, Some(b'.')) => point,
            (_, Some(mark)) => Spelling::Marked(mark),
            _ if !both || (self.point.grouped && !self.point.marked && !self.comma.marked) => {
                // Groups alone, as in 192.168.100.200 or 601 234 567, do not make a number.
                self.possible &= !(POINT | COMMA);
                Spelling::Plain
            }
            _ => match (self.point.marked, self.comma.marked) {
                (false, false) => Spelling::Plain,
                (true, false) if commas_delimit || !proven.contains(&b',') => point,
                (false, true) if !commas_delimit && only(b',') => Spelling::Marked(b','),
                _ => Spelling::Unclear,
            },
        };
        let by_comma = spelling == Spelling::Marked(b',') || (spelling == Spelling::Unclear && self.comma.marked);
        let (flag, extent) = if by_comma { (COMMA, self.comma) } else { (POINT, self.point) };
        let numeric = if self.possible & flag != 0 { POINT } else { 0 };
        (self.possible, self.point) = (self.possible & !(POINT | COMMA) | numeric, extent);
        spelling
    }

    pub fn ty(&self) -> Type {
        let possible = if self.has_value { self.possible } else { 0 };
        match types::timed(possible) {
            Some(ty) => ty,
            None if possible & POINT != 0 => self.point.ty(self.not_finite),
            None if possible & BOOL != 0 => Type::Bool,
            None => Type::TEXT,
        }
    }

    /// Whether every value is a date in a local format.
    pub fn has_local_dates(&self) -> bool {
        self.has_value && self.possible & LOCAL_DATE != 0
    }

    /// Where a value stands that is unlike most, such as `n/a` or `Total` among numbers.
    pub fn odd_one(&self) -> Option<&str> {
        self.odd.as_deref().filter(|_| self.lead > 0)
    }
}

#[inline(always)]
fn moment(text: &str, settings: &Settings, scratch: &mut String) -> u8 {
    match settings.dates.as_ref().and_then(|format| format.read(text, scratch)) {
        Some(local) => types::moment(local),
        None => types::iso_moment(text),
    }
}

fn rarer(text: &str) -> u8 {
    match text {
        _ if types::is_time(text) => TIME,
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => BOOL,
        _ if dates::looks_local(text) => LOCAL_DATE,
        _ => 0,
    }
}

/// Also returns the chunk's first malformed row.
fn survey_chunk(input: &Input, settings: &Settings, chunk: &Chunk) -> Result<(Vec<Evidence>, Section, Option<Error>)> {
    let (mut columns, mut scratch) = (vec![Evidence::default(); input.names.len()], String::new());
    let (mut faults, text) = Faults::new(&input.body, chunk, None);
    let mut rows = 0;
    input.rows(&text, &mut faults, |row, start, faults| {
        let (cells, is_null) = (row.unwrap_or_default(), |cell| settings.is_null(cell) || input.is_blank(cell));
        for (column, cell) in columns.iter_mut().zip(cells) {
            if column.possible != 0 && !column.covers(cell.text.as_bytes(), settings) && !is_null(cell) {
                column.observe(cell.text, settings, &mut scratch);
                // A code such as `00123` is text for a good reason.
                if column.possible == 0 && !cell.text.bytes().all(|byte| b"0123456789+ ".contains(&byte)) {
                    column.odd = Some(place(&input.body.file, faults.line(start)));
                }
            }
        }
        rows += 1;
        if rows <= COUNTED_ROWS {
            for (column, cell) in columns.iter_mut().zip(cells).filter(|(_, cell)| !is_null(cell)) {
                let mut alone = Evidence::default();
                alone.observe(cell.text, settings, &mut scratch);
                column.lead += if alone.possible & (POINT | COMMA | MOMENT) != 0 { 1 } else { -1 };
            }
        }
        Ok(())
    })?;
    Ok((columns, chunk.section(), faults.first))
}

/// Sets the file's spellings, and returns the evidence on each of its columns.
pub async fn survey(input: &mut Input) -> Result<Vec<Evidence>> {
    let shared = Arc::new((input.clone(), Settings::new(&input.options)?));
    let given = shared.1.decimal;
    let mut chunks = Pipeline::start(move |feed| {
        shared.0.chunks(None, |chunk| {
            let shared = shared.clone();
            feed.submit(chunk.bytes.len(), move || survey_chunk(&shared.0, &shared.1, &chunk))
        })
    });
    let (mut columns, mut surveyed) = (vec![Evidence::default(); input.names.len()], Surveyed::default());
    while let Some((found, section, flaw)) = chunks.next().await? {
        columns.iter_mut().zip(&found).for_each(|(all, found)| all.merge(found));
        surveyed.sections.push(section);
        surveyed.flaw = surveyed.flaw.or(flaw);
    }
    input.body.surveyed = Arc::new(surveyed);
    let proven: Vec<u8> = columns.iter().filter_map(Evidence::proves).collect();
    input.spellings = columns.iter_mut().map(|column| column.settle(input, given, &proven)).collect();
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_covered_value_changes_no_evidence() {
        let (settings, mut scratch) = (Settings::new(&Default::default()).unwrap(), String::new());
        let texts = [
            "0", "7", "07", "70", "1234", "1,234", "1.234", "0.5", "0.05", "00.5", ".5", "5.", "12.5", "1.2.3", "1e3",
            "",
        ];
        let texts = [&texts[..], &["2024-02-29", "2023-02-29", "2024-01-01 09:00", "NaN"]].concat();
        let mut covered = 0;
        for number in 0..texts.len().pow(3) {
            let mut evidence = Evidence::default();
            for text in (0..3).map(|at| texts[number / texts.len().pow(at) % texts.len()]) {
                let before = evidence.covers(text.as_bytes(), &settings).then(|| format!("{evidence:?}"));
                evidence.observe(text, &settings, &mut scratch);
                covered += usize::from(before.is_some());
                assert!(before.is_none_or(|before| before == format!("{evidence:?}")), "{text} {evidence:?}");
            }
        }
        assert!(covered > 100);
    }
}
