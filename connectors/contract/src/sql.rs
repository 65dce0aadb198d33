//! A user's SQL with its values kept apart from its text, so that only a dialect ever joins the two.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Type;
use crate::value::{Value, calendar};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sql(pub Vec<SqlPart>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum SqlPart {
    /// As the user wrote it. It may open a quote that a later part closes.
    Text(String),
    Value(Literal),
    List(Vec<Literal>),
    Identifier(String),
}

/// A typed value in SQL, and the value of a mark.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Literal {
    Null,
    Bool(bool),
    /// Digits with an optional sign, point and exponent, and nothing else.
    Number(String),
    Text(String),
    /// Days since 1970. `i32::MIN` and `MAX` stand below and above every row.
    Date(i32),
    /// Zone-less microseconds since 1970. `i64::MIN` and `MAX` stand below and above every row.
    Timestamp(i64),
    /// Microseconds since 1970 in UTC, with the same two extremes.
    Instant(i64),
}

impl Literal {
    /// `None` for a value that has no place in an order that SQL can express.
    pub fn from_value(value: Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(flag),
            Value::Text(text) => Self::Text(text.into()),
            Value::Date(days) => Self::Date(days),
            Value::Timestamp(micros) => Self::Timestamp(micros),
            Value::Instant(micros) => Self::Instant(micros),
            Value::Int(_) | Value::UInt(_) | Value::Float64(_) | Value::Decimal { .. } | Value::Number(_) => {
                let digits = value.to_string();
                return digits.ends_with(|last: char| last.is_ascii_digit()).then_some(Self::Number(digits));
            }
            _ => return None,
        })
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(flag) => Value::Bool(*flag),
            Self::Number(digits) => digits.parse().map_or(Value::Number(digits), Value::Int),
            Self::Text(text) => Value::Text(text),
            Self::Date(days) => Value::Date(*days),
            Self::Timestamp(micros) => Value::Timestamp(*micros),
            Self::Instant(micros) => Value::Instant(*micros),
        }
    }

    /// Microseconds since 1970, for a date or a time.
    pub fn micros(&self) -> Option<i64> {
        self.value().micros()
    }

    /// The value as a column of this type holds it once it is loaded.
    pub fn stored_in(&self, ty: Type) -> Self {
        match (self, ty) {
            (Self::Instant(micros), Type::Timestamp { .. }) => Self::Timestamp(*micros),
            (Self::Timestamp(_) | Self::Date(_), Type::Instant { .. }) => {
                self.micros().map_or(Self::Null, Self::Instant)
            }
            (Self::Number(_) | Self::Bool(_), Type::Text { .. }) => Self::Text(self.to_string()),
            _ => self.clone(),
        }
    }

    /// A time, without the digits that a column of this type lacks.
    pub fn cut_to(&self, ty: Type) -> Self {
        let cut = |micros: i64| micros.saturating_sub(micros.rem_euclid(ty.tick()));
        match *self {
            Self::Timestamp(micros) => Self::Timestamp(cut(micros)),
            Self::Instant(micros) => Self::Instant(cut(micros)),
            _ => self.clone(),
        }
    }

    /// The same value moved into years 1 to 9999, for a database that has no infinite dates.
    pub fn finite(&self) -> Self {
        let (first, last) = (calendar::FIRST_MICROS, calendar::LAST_MICROS);
        match *self {
            Self::Date(days) => Self::Date(days.clamp(calendar::FIRST_DAY, calendar::LAST_DAY)),
            Self::Timestamp(micros) => Self::Timestamp(micros.clamp(first, last)),
            Self::Instant(micros) => Self::Instant(micros.clamp(first, last)),
            _ => self.clone(),
        }
    }
}

/// The bare text, with no quotes.
impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Value::Null.fmt(f),
            Self::Bool(flag) => flag.fmt(f),
            Self::Number(text) | Self::Text(text) => f.write_str(text),
            Self::Date(days) => Value::Date(*days).fmt(f),
            Self::Timestamp(micros) => Value::Timestamp(*micros).fmt(f),
            Self::Instant(micros) => Value::Instant(*micros).fmt(f),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
