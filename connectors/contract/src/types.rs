//! Logical types, and what a target's column can hold.

use std::fmt;

use arrow_schema::{DataType, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

/// What a column's values are, whichever system holds them. `digits` counts the digits of a second, up to 6.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Type {
    Bool,
    Int {
        bits: u8,
        signed: bool,
    },
    Float32,
    Float64,
    Decimal {
        precision: u16,
        scale: u16,
    },
    /// A decimal with any number of digits.
    Numeric,
    Text {
        max_chars: Option<u32>,
    },
    Bytes,
    Date,
    Time {
        digits: u8,
    },
    /// A date and a time with no zone.
    Timestamp {
        digits: u8,
    },
    /// A moment, the same everywhere.
    Instant {
        digits: u8,
    },
    Interval {
        digits: u8,
    },
    Uuid,
    Json,
    /// A type that only its own system knows, such as an array or a range. It travels as that system's text.
    Other,
    /// Each value keeps a type of its own, as in SQLite.
    Any,
}

impl Type {
    pub const TEXT: Self = Self::Text { max_chars: None };
    pub const INT64: Self = Self::Int { bits: 64, signed: true };

    /// The most digits that travel as an integer. Wider decimals travel as text.
    pub const PACKED_DIGITS: u16 = 38;

    /// The microseconds that the last digit of a date or a time stands for.
    pub fn tick(self) -> i64 {
        match self {
            Self::Date => crate::value::calendar::DAY,
            Self::Time { digits }
            | Self::Timestamp { digits }
            | Self::Instant { digits }
            | Self::Interval { digits } => 10i64.pow(6u32.saturating_sub(digits.into())),
            _ => 1,
        }
    }

    /// The type of the same family that holds the values of both, if this one does not.
    pub fn widened_for(self, other: Self) -> Option<Self> {
        let digits = |ty| match ty {
            Self::Int { bits, .. } => Some((((1u128 << bits) - 1).ilog10() as u16 + 1, 0)),
            Self::Decimal { precision, scale } => Some((precision.saturating_sub(scale), scale)),
            _ => None,
        };
        let both = match (self, other) {
            (Self::Int { bits: ours, signed }, Self::Int { bits, signed: theirs }) if signed == theirs => {
                Self::Int { bits: ours.max(bits), signed }
            }
            (Self::Int { bits: ours, signed }, Self::Int { bits, .. }) if (if signed { bits } else { ours }) < 64 => {
                Self::Int { bits: if signed { ours.max(bits * 2) } else { bits.max(ours * 2) }, signed: true }
            }
            (Self::Int { .. } | Self::Decimal { .. }, Self::Int { .. } | Self::Decimal { .. }) => {
                let ((whole, scale), (other_whole, other_scale)) = digits(self).zip(digits(other))?;
                Self::Decimal {
                    precision: whole.max(other_whole) + scale.max(other_scale),
                    scale: scale.max(other_scale),
                }
            }
            (Self::Int { .. } | Self::Decimal { .. }, Self::Numeric) | (Self::Float32, Self::Float64) => other,
            (Self::Text { max_chars: Some(ours) }, Self::Text { max_chars }) => {
                Self::Text { max_chars: max_chars.map(|chars| chars.max(ours)) }
            }
            (Self::Date, Self::Timestamp { .. }) => other,
            (Self::Time { digits: ours }, Self::Time { digits })
            | (Self::Timestamp { digits: ours }, Self::Timestamp { digits })
            | (Self::Instant { digits: ours }, Self::Instant { digits })
            | (Self::Interval { digits: ours }, Self::Interval { digits })
                if digits > ours =>
            {
                other
            }
            (Self::Timestamp { digits: ours }, Self::Instant { digits }) => {
                Self::Timestamp { digits: digits.max(ours) }
            }
            _ => self,
        };
        (both != self).then_some(both)
    }

    /// How a batch holds this type.
    pub fn arrow(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int { bits, signed } => match bits + u8::from(!signed) {
                ..=16 => DataType::Int16,
                17..=32 => DataType::Int32,
                33..=64 => DataType::Int64,
                _ => DataType::UInt64,
            },
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal { precision, scale } if precision.max(scale) <= Self::PACKED_DIGITS => {
                DataType::Decimal128(precision.max(scale) as u8, scale as i8)
            }
            Self::Decimal { .. } | Self::Numeric | Self::Text { .. } | Self::Json | Self::Other => DataType::Utf8,
            Self::Bytes | Self::Any => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time { .. } => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp { .. } => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Instant { .. } => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::Interval { .. } => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Uuid => DataType::FixedSizeBinary(16),
        }
    }
}

/// A type in the words of the system that holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Native {
    /// [`crate::Kind::name`].
    pub kind: String,
    /// Such as `numeric(10,2)`.
    pub name: String,
    /// More, for a link of the same kind: a collation, or how to create the type.
    pub detail: crate::Token,
}

/// A column of a source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    pub nullable: bool,
    pub native: Native,
}

impl Column {
    /// Whether the source takes texts that differ in letter case as equal.
    pub fn ignores_case(&self) -> bool {
        let collation = self.native.detail.as_str().unwrap_or_default();
        collation.ends_with("_ci") || collation.eq_ignore_ascii_case("nocase") || self.native.name.ends_with("citext")
    }
}

/// A column of a target. A batch holds only values that it stores unchanged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Type,
    /// The type in the target's words, for messages.
    pub native: String,
    pub nullable: bool,
    pub limits: Limits,
    /// The column exists already, so the fix for a value that does not fit is to alter it.
    pub exists: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type, native: impl Into<String>) -> Self {
        Self { name: name.into(), ty, native: native.into(), nullable: true, limits: Limits::default(), exists: false }
    }
}

/// Where a target's column is narrower than its logical type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    /// No NaN, in a float or a decimal.
    pub no_nan: bool,
    /// No infinite number, date or timestamp.
    pub no_infinity: bool,
    /// The least and the greatest: integers as they are, dates in days, the other times in microseconds. An interval
    /// with a range has no months, and its days become 24 hours each.
    pub range: Option<(i64, i64)>,
    /// An integer that stands for a boolean too, so that `true` and `false` as text are 1 and 0.
    pub truth: bool,
    /// Nobody chose the column's type, so a text such as `00123`, which a number would not give back, does not fit.
    pub as_written: bool,
    pub no_nul: bool,
    /// The target would drop trailing spaces.
    pub no_trailing_space: bool,
    pub max_bytes: Option<u64>,
    /// The target would pad shorter bytes.
    pub min_bytes: Option<u64>,
    /// The highest character that the column's encoding has.
    pub max_char: Option<char>,
    /// The only texts allowed, as in an enum.
    pub labels: Option<Vec<String>>,
    /// In text that the target parses, as an array of decimals: the digits that it keeps after each point.
    pub fraction_digits: Option<u16>,
    pub json: JsonStorage,
}

/// What a target does to a JSON document.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonStorage {
    #[default]
    Verbatim,
    /// It keeps one of each repeated key.
    Parsed,
    /// It also turns numbers that are not 64-bit integers into doubles.
    ParsedToDoubles,
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` ({})", self.name, self.native)
    }
}
