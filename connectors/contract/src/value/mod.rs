//! One value on its way between systems, and its exact conversions.

pub mod calendar;
pub(crate) mod convert;
pub mod decimal;
mod json;
pub mod parse;
pub(crate) mod tagged;
mod text;

use std::fmt;

/// A cell, borrowed from wherever it was read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float32(f32),
    Float64(f64),
    /// `units` divided by 10 to the power of `scale`.
    Decimal {
        units: i128,
        scale: u8,
    },
    /// A decimal of any size as text, or `NaN`, `Infinity` or `-Infinity`.
    Number(&'a str),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Days since 1970. `i32::MIN` and `MAX` are the infinities.
    Date(i32),
    /// Microseconds since midnight, up to 24:00:00.
    Time(i64),
    /// Zone-less microseconds since 1970. `i64::MIN` and `MAX` are the infinities.
    Timestamp(i64),
    /// Microseconds since 1970 in UTC, with the same infinities.
    Instant(i64),
    Interval(Interval),
    Uuid([u8; 16]),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// Why a column cannot hold a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Refusal {
    Null,
    /// Not a value of this type at all.
    Mismatch,
    OutOfRange,
    /// Digits would be rounded away.
    Rounded,
    TooLong,
    NotFinite,
    ZeroDate,
    NulByte,
    NotUtf8,
    /// See [`crate::Limits::as_written`].
    Respelled,
    /// The target would store something else, for the reason given.
    Altered(&'static str),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Null => "the column needs a value",
            Self::Mismatch => "it is not a value of that type",
            Self::OutOfRange => "it is out of that type's range",
            Self::Rounded => "digits would be lost",
            Self::TooLong => "it is too long",
            Self::NotFinite => "that type has only finite values",
            Self::ZeroDate => "the target has no such date",
            Self::NulByte => "it holds a NUL byte",
            Self::NotUtf8 => "it is not valid UTF-8",
            Self::Respelled => "it would not stay as it is written, and the column's type was only inferred",
            Self::Altered(reason) => reason,
        })
    }
}

impl Value<'_> {
    /// Microseconds since 1970, for a date, a time, or a text that spells one.
    pub fn micros(self) -> Option<i64> {
        match self {
            Self::Date(days) => Some(i64::from(days).saturating_mul(calendar::DAY)),
            Self::Timestamp(micros) | Self::Instant(micros) => Some(micros),
            Self::Text(text) => parse::moment(text).ok()?.micros(),
            _ => None,
        }
    }

    /// For a message: text in quotes, and nothing very long.
    pub fn shown(&self) -> String {
        const CHARS: usize = 120;
        let text = match self {
            Self::Text(text) => text.chars().take(CHARS + 1).collect(),
            Self::Bytes(bytes) => Value::Bytes(&bytes[..bytes.len().min(CHARS)]).to_string(),
            other => other.to_string(),
        };
        let head: String = text.chars().take(CHARS).collect();
        let more = if head.len() < text.len() { "…" } else { "" };
        if matches!(self, Self::Text(_)) { format!("{head:?}{more}") } else { format!("{head}{more}") }
    }
}
