//! Gives a value the form in which its column keeps it, or refuses it where the column's affinity would change it.

use engine_contract::value::decimal::{self, Digits, POWERS};
use engine_contract::{Refusal, Type, Value};
use rusqlite::types::ValueRef;

use crate::types::Affinity;

type Result<T> = std::result::Result<T, Refusal>;

const BECOMES_NUMBER: Refusal = Refusal::Altered("SQLite would store this text as a number, which reads differently");

/// What one column does with values.
pub struct Slot {
    pub affinity: Affinity,
    /// The declared type, if that is a number's.
    pub number: Option<Type>,
    /// Text may stay text in a column of numbers, as it did in the source.
    pub keeps_text: bool,
    pub nullable: bool,
}

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Borrowed(ValueRef<'a>),
    /// Text between these positions of the scratch buffer.
    Written(usize, usize),
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn get(self, scratch: &'a [u8]) -> ValueRef<'a> {
        match self {
            Self::Borrowed(value) => value,
            Self::Written(start, end) => ValueRef::Text(&scratch[start..end]),
        }
    }
}

#[inline]
fn written(value: Value<'_>, scratch: &mut Vec<u8>) -> Cell<'static> {
    let start = scratch.len();
    value.write_text(scratch);
    Cell::Written(start, scratch.len())
}

impl Slot {
    #[inline(always)]
    pub fn store<'a>(&self, value: Value<'a>, scratch: &mut Vec<u8>) -> Result<Cell<'a>> {
        let numeric = matches!(self.affinity, Affinity::Numeric | Affinity::Real);
        Ok(Cell::Borrowed(match value {
            Value::Null if self.nullable => ValueRef::Null,
            Value::Null => return Err(Refusal::Null),
            Value::Text(text) => self.text(text.as_bytes())?,
            Value::Bytes(bytes) => ValueRef::Blob(bytes),
            _ if self.affinity == Affinity::Text => return Ok(written(value, scratch)),
            Value::Bool(flag) => ValueRef::Integer(flag.into()),
            Value::Int(number) => self.integer(number)?,
            Value::UInt(number) if number <= i64::MAX as u64 => self.integer(number as i64)?,
            Value::Float32(number) => real(number.into())?,
            Value::Float64(number) => real(number)?,
            Value::Decimal { units, scale } if numeric => match self.short(units, scale) {
                Some(number) => number?,
                None => self.long(&value.to_string())?,
            },
            Value::UInt(number) if numeric => self.long(&number.to_string())?,
            Value::Number(text) if numeric && looks_numeric(text.as_bytes()).is_some() => self.decimal(text)?,
            // No date, time, interval or UUID looks like a number.
            _ => return Ok(written(value, scratch)),
        }))
    }

    /// The same for a cell of another SQLite file.
    #[inline(always)]
    pub fn store_native<'a>(&self, cell: ValueRef<'a>, scratch: &mut Vec<u8>) -> Result<Cell<'a>> {
        match cell {
            ValueRef::Text(bytes) => self.text(bytes).map(Cell::Borrowed),
            other => self.store(crate::types::value(other), scratch),
        }
    }

    /// SQLite stores a whole float as an integer where it can, and the integer zero has no sign.
    #[inline(always)]
    pub fn drops_sign(&self, cell: Cell<'_>) -> bool {
        matches!(cell, Cell::Borrowed(ValueRef::Real(number)) if number.to_bits() == (-0f64).to_bits())
            && self.affinity != Affinity::None
    }

    #[inline(always)]
    fn integer(&self, number: i64) -> Result<ValueRef<'static>> {
        let rounded = self.affinity == Affinity::Real && number as f64 as i128 != i128::from(number);
        if rounded { Err(Refusal::Rounded) } else { Ok(ValueRef::Integer(number)) }
    }

    #[inline(always)]
    fn text<'a>(&self, bytes: &'a [u8]) -> Result<ValueRef<'a>> {
        match self.affinity {
            Affinity::Text | Affinity::None => Ok(ValueRef::Text(bytes)),
            Affinity::Numeric | Affinity::Real => self.text_among_numbers(bytes),
        }
    }

    fn text_among_numbers<'a>(&self, bytes: &'a [u8]) -> Result<ValueRef<'a>> {
        let Some(text) = looks_numeric(bytes) else {
            return match (self.number, bytes) {
                (None | Some(Type::Numeric), _) => Ok(ValueRef::Text(bytes)),
                _ if self.keeps_text => Ok(ValueRef::Text(bytes)),
                (Some(Type::Float64), b"Infinity" | b"inf") => real(f64::INFINITY),
                (Some(Type::Float64), b"-Infinity" | b"-inf") => real(f64::NEG_INFINITY),
                _ => Err(Refusal::Mismatch),
            };
        };
        // Padding, a plus and leading zeros mark a code, not a quantity.
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        if text.len() < bytes.len() || matches!(unsigned, [b'+', ..] | [b'0', b'0'..=b'9', ..]) {
            return Err(BECOMES_NUMBER);
        }
        let number = self.decimal(text)?;
        let reads_the_same = || crate::types::value(number).to_string() == text;
        match self.number {
            Some(Type::Int { .. }) if text.contains(['e', 'E']) => Err(BECOMES_NUMBER),
            None if !reads_the_same() => Err(BECOMES_NUMBER),
            _ => Ok(number),
        }
    }

    fn decimal(&self, text: &str) -> Result<ValueRef<'static>> {
        let short = decimal::short(text.as_bytes()).and_then(|(units, scale)| self.short(units.into(), scale));
        short.unwrap_or_else(|| self.long(text))
    }

    /// Any 15 digits survive a float, and the quotient of two exact floats is the nearest one.
    #[inline]
    fn short(&self, units: i128, scale: u8) -> Option<Result<ValueRef<'static>>> {
        let (units, power) = (i64::try_from(units).ok()?, i64::try_from(*POWERS.get(usize::from(scale))?).ok()?);
        if units % power == 0 {
            return Some(self.integer(units / power));
        }
        (units.unsigned_abs() < 10u64.pow(15)).then(|| Ok(ValueRef::Real(units as f64 / power as f64)))
    }

    /// A decimal becomes a float only if that float, printed, gives the decimal back.
    #[cold]
    fn long(&self, text: &str) -> Result<ValueRef<'static>> {
        let wanted = Digits::parse(text)?;
        let whole = wanted.units(0).ok();
        if let Some(number) = whole.and_then(|units| i64::try_from(units).ok()) {
            return self.integer(number);
        }
        let float: f64 = text.parse().map_err(|_| Refusal::Mismatch)?;
        let precision = wanted.digits.len().saturating_sub(1).min(800);
        let same = |printed: String| Digits::parse(&printed).is_ok_and(|printed| printed == wanted);
        let exact = match whole {
            Some(units) if !text.contains(['e', 'E']) => float as i128 == units,
            _ => same(format!("{float:e}")) || same(format!("{float:.precision$e}")),
        };
        if exact { Ok(ValueRef::Real(float)) } else { Err(Refusal::Rounded) }
    }
}

#[inline(always)]
fn real(number: f64) -> Result<ValueRef<'static>> {
    if number.is_nan() { Err(Refusal::Altered("SQLite would store NULL")) } else { Ok(ValueRef::Real(number)) }
}

/// The number that SQLite would see in this text.
#[inline]
fn looks_numeric(bytes: &[u8]) -> Option<&str> {
    // The commonest text here is a date.
    if matches!(bytes, [_, _, _, b'0'..=b'9', b'-', ..]) {
        return None;
    }
    let text = str::from_utf8(bytes.split(|byte| *byte == 0).next()?).ok()?;
    let text = text.trim_matches(|space| matches!(space, ' ' | '\t'..='\r'));
    (text.ends_with(|last: char| last.is_ascii_digit() || last == '.') && text.parse::<f64>().is_ok()).then_some(text)
}
