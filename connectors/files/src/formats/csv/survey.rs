//! Reads a whole file to find each column's type, and how it writes its numbers.

use std::sync::Arc;

use engine_contract::{Error, Result, Type};

use super::numbers::{self, Spelling};
use super::{Input, Settings, dates};
use crate::formats::Section;
use crate::formats::text::types::{self, Extent, MOMENT, TIME};
use crate::formats::text::{Chunk, Faults, Rows, Surveyed};
use crate::pipeline::Pipeline;

/// These stand beside the flags of [`types`].
const BOOL: u8 = 16;
const POINT: u8 = 32;
const COMMA: u8 = 64;
/// A date in a format that was not given.
const LOCAL_DATE: u8 = 128;

#[derive(Debug, Clone)]
pub struct Evidence {
    /// What every value so far could be.
    possible: u8,
    /// The numbers, read with a decimal point, and with a decimal comma.
    point: Extent,
    comma: Extent,
    not_finite: bool,
    first: Option<String>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { possible: u8::MAX, point: Extent::default(), comma: Extent::default(), not_finite: false, first: None }
    }
}

impl Evidence {
    #[inline(always)]
    fn observe(&mut self, text: &str, settings: &Settings, scratch: &mut String) {
        let text = text.trim_ascii();
        if self.first.is_none() {
            self.first = Some(text.chars().take(40).collect());
        }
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
        self.first = self.first.take().or_else(|| other.first.clone());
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
        let possible = if self.first.is_some() { self.possible } else { 0 };
        match types::timed(possible) {
            Some(ty) => ty,
            None if possible & POINT != 0 => self.point.ty(self.not_finite),
            None if possible & BOOL != 0 => Type::Bool,
            None => Type::TEXT,
        }
    }

    /// An example, if every value is a date in a local format.
    pub fn local_date(&self) -> Option<&str> {
        self.first.as_deref().filter(|_| self.possible & LOCAL_DATE != 0)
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
    input.rows(&text, &mut faults, |row, _, _| {
        for (column, cell) in columns.iter_mut().zip(row.unwrap_or_default()) {
            if column.possible != 0 && !settings.is_null(cell) {
                column.observe(cell.text, settings, &mut scratch);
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
