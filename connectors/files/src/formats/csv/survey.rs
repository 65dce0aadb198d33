//! Reads a whole file to find each column's type, and how it writes its numbers.
//!
//! Each value rules types out, and evidence merges in any order, so the result cannot depend on the chunks.

use std::sync::Arc;

use engine_contract::value::{calendar, parse};
use engine_contract::{Result, Type, Value};

use super::chunks::Chunk;
use super::numbers::{self, Extent, Spelling};
use super::{Input, Settings, dates};
use crate::pipeline::Pipeline;

const BOOL: u8 = 1;
const POINT: u8 = 2;
const COMMA: u8 = 4;
const TIME: u8 = 8;
const DATE: u8 = 16;
const TIMESTAMP: u8 = 32;
const INSTANT: u8 = 64;
/// A date in a format that was not given.
const LOCAL_DATE: u8 = 128;
const MOMENT: u8 = DATE | TIMESTAMP | INSTANT;

/// The most digits that a double gives back.
const DOUBLE_DIGITS: u32 = 17;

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
        let could_be = |flag: u8| self.first.is_some() && self.possible & flag != 0;
        let choices = [
            (DATE, Type::Date),
            (TIMESTAMP, Type::Timestamp { digits: 6 }),
            (INSTANT, Type::Instant { digits: 6 }),
            (POINT, self.number_type()),
            (TIME, Type::Time { digits: 6 }),
            (BOOL, Type::Bool),
        ];
        choices.into_iter().find(|(flag, _)| could_be(*flag)).map_or(Type::TEXT, |(_, ty)| ty)
    }

    fn number_type(&self) -> Type {
        let Extent { whole, scale, digits, marked, exponent, beyond_int64, .. } = self.point;
        let needed = whole.saturating_add(scale);
        let too_wide = needed > Type::PACKED_DIGITS.into();
        if self.not_finite || (exponent && too_wide) {
            // A column of only `nan` may be of names.
            return if (1..=DOUBLE_DIGITS).contains(&digits) { Type::Float64 } else { Type::TEXT };
        }
        match (marked || exponent, beyond_int64) {
            (false, false) => Type::INT64,
            (true, _) if !too_wide => {
                // Wider than needed, so that the next file fits too.
                Type::Decimal { precision: if needed <= 15 { 18 } else { Type::PACKED_DIGITS }, scale: scale as u16 }
            }
            _ => Type::TEXT,
        }
    }

    /// An example, if every value is a date in a local format.
    pub fn local_date(&self) -> Option<&str> {
        self.first.as_deref().filter(|_| self.possible & LOCAL_DATE != 0)
    }
}

#[inline(always)]
fn moment(text: &str, settings: &Settings, scratch: &mut String) -> u8 {
    let local = settings.dates.as_ref().and_then(|format| format.read(text, scratch));
    if local.is_none() && parse::plain_date(text.as_bytes()).is_some() {
        return DATE | TIMESTAMP;
    }
    let iso = || parse::moment(text).ok().filter(|_| text.len() > 10 || text.ends_with('y'));
    match local.or_else(iso) {
        Some(Value::Date(i32::MIN | i32::MAX)) if text.ends_with("infinity") => MOMENT,
        Some(Value::Date(i32::MIN | i32::MAX)) => 0,
        Some(Value::Date(_)) => DATE | TIMESTAMP,
        Some(Value::Timestamp(_)) => TIMESTAMP,
        Some(Value::Instant(_)) => INSTANT,
        _ => 0,
    }
}

fn rarer(text: &str) -> u8 {
    let is_time = || parse::interval(text).is_ok_and(|span| (0..calendar::DAY).contains(&span.micros));
    match text.as_bytes() {
        [b'0'..=b'2', _, b':', _, _, b':', ..] if is_time() => TIME,
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => BOOL,
        _ if dates::looks_local(text) => LOCAL_DATE,
        _ => 0,
    }
}

fn survey_chunk(input: &Input, settings: &Settings, chunk: &Chunk) -> Result<Vec<Evidence>> {
    let (mut columns, mut scratch) = (vec![Evidence::default(); input.names.len()], String::new());
    input.rows(chunk, |row| {
        for (column, cell) in columns.iter_mut().zip(row.unwrap_or_default()) {
            if column.possible != 0 && !settings.is_null(cell) {
                column.observe(cell.text, settings, &mut scratch);
            }
        }
        Ok(true)
    })?;
    Ok(columns)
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
    let mut columns = vec![Evidence::default(); input.names.len()];
    while let Some(found) = chunks.next().await? {
        columns.iter_mut().zip(&found).for_each(|(all, found)| all.merge(found));
    }
    let proven: Vec<u8> = columns.iter().filter_map(Evidence::proves).collect();
    input.spellings = columns.iter_mut().map(|column| column.settle(input, given, &proven)).collect();
    Ok(columns)
}
