//! What a column's texts show of its type, whichever format they stand in.
//!
//! Each value rules types out, and evidence merges in any order, so the result cannot depend on the chunks.

use engine_contract::value::{calendar, parse};
use engine_contract::{Type, Value};

pub const TIME: u8 = 1;
pub const DATE: u8 = 2;
pub const TIMESTAMP: u8 = 4;
pub const INSTANT: u8 = 8;
pub const MOMENT: u8 = DATE | TIMESTAMP | INSTANT;

/// The most digits that a double gives back.
const DOUBLE_DIGITS: u32 = 17;

/// What a text in ISO 8601 with a date could be.
#[inline(always)]
pub fn iso_moment(text: &str) -> u8 {
    match text.as_bytes() {
        bytes if parse::plain_date(bytes).is_some() => DATE | TIMESTAMP,
        b"infinity" | b"-infinity" => MOMENT,
        bytes if bytes.len() > 10 => parse::moment(text).map_or(0, moment),
        _ => 0,
    }
}

pub fn moment(value: Value<'_>) -> u8 {
    match value {
        Value::Date(i32::MIN | i32::MAX) => 0,
        Value::Date(_) => DATE | TIMESTAMP,
        Value::Timestamp(_) => TIMESTAMP,
        Value::Instant(_) => INSTANT,
        _ => 0,
    }
}

pub fn is_time(text: &str) -> bool {
    matches!(text.as_bytes(), [b'0'..=b'2', _, b':', _, _, b':', ..])
        && parse::interval(text).is_ok_and(|span| (0..calendar::DAY).contains(&span.micros))
}

/// The narrowest of the types that are still possible.
pub fn timed(possible: u8) -> Option<Type> {
    let choices = [
        (DATE, Type::Date),
        (TIMESTAMP, Type::Timestamp { digits: 6 }),
        (INSTANT, Type::Instant { digits: 6 }),
        (TIME, Type::Time { digits: 6 }),
    ];
    choices.into_iter().find(|(flag, _)| possible & flag != 0).map(|(_, ty)| ty)
}

/// What a set of numbers needs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Extent {
    pub whole: u32,
    pub scale: u32,
    /// The most digits that one of them has, without its leading zeros.
    pub digits: u32,
    pub marked: bool,
    pub grouped: bool,
    pub exponent: bool,
    pub beyond_int64: bool,
}

impl Extent {
    #[inline(always)]
    pub fn merge(&mut self, other: Self) {
        self.whole = self.whole.max(other.whole);
        self.scale = self.scale.max(other.scale);
        self.digits = self.digits.max(other.digits);
        self.marked |= other.marked;
        self.grouped |= other.grouped;
        self.exponent |= other.exponent;
        self.beyond_int64 |= other.beyond_int64;
    }

    /// The type that holds them all exactly, beside NaN and the infinities if they are `not_finite`.
    pub fn ty(self, not_finite: bool) -> Type {
        let Self { whole, scale, digits, marked, exponent, beyond_int64, .. } = self;
        let needed = whole.saturating_add(scale);
        let too_wide = needed > Type::PACKED_DIGITS.into();
        if not_finite || (exponent && too_wide) {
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
}
