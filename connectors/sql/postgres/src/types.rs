//! PostgreSQL's types beside the logical ones.

use engine_contract::value::calendar::DAY;
use engine_contract::{Column, Field, JsonStorage, Limits, Native, Result, Type};
use serde::{Deserialize, Serialize};

use crate::KIND;
use crate::user_types::UserType;

pub(crate) mod oid {
    pub const BOOL: u32 = 16;
    pub const BYTEA: u32 = 17;
    pub const CHAR: u32 = 18;
    pub const NAME: u32 = 19;
    pub const INT8: u32 = 20;
    pub const INT2: u32 = 21;
    pub const INT4: u32 = 23;
    pub const TEXT: u32 = 25;
    pub const OID: u32 = 26;
    pub const JSON: u32 = 114;
    pub const FLOAT4: u32 = 700;
    pub const FLOAT8: u32 = 701;
    pub const MONEY: u32 = 790;
    pub const BPCHAR: u32 = 1042;
    pub const VARCHAR: u32 = 1043;
    pub const DATE: u32 = 1082;
    pub const TIME: u32 = 1083;
    pub const TIMESTAMP: u32 = 1114;
    pub const TIMESTAMPTZ: u32 = 1184;
    pub const INTERVAL: u32 = 1186;
    pub const NUMERIC_ARRAY: u32 = 1231;
    pub const NUMERIC: u32 = 1700;
    pub const UUID: u32 = 2950;
    pub const JSONB: u32 = 3802;
    /// Types from here on are made by `initdb`, an extension or a user, and differ between servers.
    pub const FIRST_USER: u32 = 10_000;
}

/// 2000-01-01, from which PostgreSQL counts, in days and in microseconds since 1970.
pub(crate) const EPOCH_DAYS: i32 = 10_957;
pub(crate) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY;
/// 4714-11-24 BC and 5874897-12-31.
const DATES: (i64, i64) = (-2_440_588, 2_145_042_905);
const EVERY_INTERVAL_FIELD: i32 = 0x7fff;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PgType {
    /// As in DDL, with its modifier. The name of a user's type has its schema.
    pub name: String,
    /// Without the modifier, so that a cast to it cuts nothing.
    pub plain: String,
    /// Of the type under any domains.
    pub oid: u32,
    pub modifier: i32,
    /// Its binary form means the same on every server.
    pub portable: bool,
    pub labels: Option<Vec<String>>,
    /// The user's types that it is made of, itself last.
    pub parts: Vec<UserType>,
}

impl PgType {
    /// The type of a column that came from PostgreSQL.
    pub fn of(column: &Column) -> Result<Option<Self>> {
        Ok((column.native.kind == KIND.name).then(|| Self::deserialize(&column.native.detail)).transpose()?)
    }

    pub fn column(&self, name: &str, nullable: bool) -> Result<Column> {
        let native = Native { kind: KIND.name.into(), name: self.name.clone(), detail: serde_json::to_value(self)? };
        Ok(Column { name: name.into(), ty: self.logical(), nullable, native })
    }

    /// The modifier that the server gives a type of this OID and name.
    pub fn modifier_of(oid: u32, name: &str) -> i32 {
        let sizes =
            name.split(['(', ')']).nth(1).unwrap_or_default().split(',').filter_map(|size| size.trim().parse().ok());
        match (oid, &sizes.collect::<Vec<i32>>()[..]) {
            (oid::NUMERIC | oid::NUMERIC_ARRAY, [precision, rest @ ..]) => {
                (precision << 16 | rest.first().unwrap_or(&0) & 0x7ff) + 4
            }
            (oid::VARCHAR | oid::BPCHAR, [length]) => length + 4,
            (oid::BPCHAR, []) if !name.eq_ignore_ascii_case("bpchar") => 5,
            (oid::INTERVAL, [digits]) => EVERY_INTERVAL_FIELD << 16 | digits,
            (oid::TIME | oid::TIMESTAMP | oid::TIMESTAMPTZ, [digits]) => *digits,
            _ => -1,
        }
    }

    /// Precision and scale. The scale is 11 bits with a sign.
    fn digits(&self) -> Option<(u16, i32)> {
        let packed = Some(self.modifier - 4).filter(|packed| *packed >= 0)?;
        Some(((packed >> 16) as u16, ((packed & 0x7ff) ^ 1024) - 1024))
    }

    pub fn logical(&self) -> Type {
        let digits = (self.modifier & 0xffff).min(6) as u8;
        match self.oid {
            oid::BOOL => Type::Bool,
            oid::INT2 => Type::Int { bits: 16, signed: true },
            oid::INT4 => Type::Int { bits: 32, signed: true },
            oid::INT8 => Type::INT64,
            oid::OID => Type::Int { bits: 32, signed: false },
            oid::FLOAT4 => Type::Float32,
            oid::FLOAT8 => Type::Float64,
            oid::NUMERIC => match self.digits() {
                Some((precision, scale @ 0..)) => Type::Decimal { precision, scale: scale as u16 },
                _ => Type::Numeric,
            },
            oid::MONEY => Type::Decimal { precision: 19, scale: 2 },
            oid::VARCHAR | oid::BPCHAR => Type::Text { max_chars: u32::try_from(self.modifier - 4).ok() },
            oid::TEXT | oid::NAME => Type::TEXT,
            oid::BYTEA => Type::Bytes,
            oid::DATE => Type::Date,
            oid::TIME => Type::Time { digits },
            oid::TIMESTAMP => Type::Timestamp { digits },
            oid::TIMESTAMPTZ => Type::Instant { digits },
            oid::INTERVAL => Type::Interval { digits },
            oid::UUID => Type::Uuid,
            oid::JSON | oid::JSONB => Type::Json,
            _ if self.labels.is_some() => Type::TEXT,
            _ => Type::Other,
        }
    }

    /// Whether this connector reads and writes its binary form.
    pub fn has_codec(&self) -> bool {
        self.logical() != Type::Other && !matches!(self.oid, oid::OID | oid::MONEY)
    }

    /// Whether every value of `source` is the same value of this type, in the same form.
    pub fn is_same(&self, source: &Self) -> bool {
        let wider =
            self.oid < oid::FIRST_USER && self.oid == source.oid && self.modifier == -1 && self.parts.is_empty();
        let labels_fit = self
            .labels
            .iter()
            .zip(&source.labels)
            .any(|(ours, theirs)| theirs.iter().all(|label| ours.contains(label)));
        wider || labels_fit || (self.name == source.name && self.parts == source.parts)
    }

    /// Whether it would round a value of another type in a way that no limit describes.
    pub fn rounds_unseen(&self, source: Option<&Self>) -> bool {
        let partial_interval =
            self.oid == oid::INTERVAL && self.modifier >= 0 && self.modifier >> 16 != EVERY_INTERVAL_FIELD;
        let tens = self.oid == oid::NUMERIC && self.digits().is_some_and(|(_, scale)| scale < 0);
        let lossy_array = matches!(self.name.as_str(), "real[]" | "double precision[]" | "date[]" | "money[]");
        let composite = self.logical() == Type::Other && self.parts.iter().any(|part| part.has_modifiers);
        partial_interval
            || tens
            || ((lossy_array || composite) && source.is_some_and(|source| source.logical() == Type::Other))
    }

    pub fn field(&self, name: &str) -> Field {
        let ty = self.logical();
        let limits = Limits {
            no_nul: true,
            no_nan: self.oid == oid::MONEY,
            range: match ty {
                Type::Date => Some(DATES),
                Type::Timestamp { .. } | Type::Instant { .. } => Some((DATES.0 * DAY, i64::MAX)),
                _ => None,
            },
            max_bytes: [(oid::NAME, 63), (oid::CHAR, 1)]
                .into_iter()
                .find(|(oid, _)| *oid == self.oid)
                .map(|(_, bytes)| bytes),
            labels: self.labels.clone(),
            fraction_digits: match self.oid {
                oid::NUMERIC_ARRAY => self.digits().map(|(_, scale)| scale.max(0) as u16),
                _ if ty == Type::Other
                    && self.modifier >= 0
                    && (self.name.starts_with("time") || self.name.starts_with("interval")) =>
                {
                    Some((self.modifier & 0xffff) as u16)
                }
                _ => None,
            },
            json: if self.oid == oid::JSONB { JsonStorage::Parsed } else { JsonStorage::Verbatim },
            ..Limits::default()
        };
        Field { limits, ..Field::new(name, ty, &self.name) }
    }
}

/// The type that holds every value of a column from another kind of source.
pub(crate) fn name_for(ty: Type) -> String {
    let timed = |name: &str, digits: u8| if digits < 6 { format!("{name}({digits})") } else { name.into() };
    match ty {
        Type::Bool => "boolean".into(),
        Type::Int { bits, signed } => match bits + u8::from(!signed) {
            ..=16 => "smallint".into(),
            17..=32 => "integer".into(),
            33..=64 => "bigint".into(),
            _ => "numeric(20,0)".into(),
        },
        Type::Float32 => "real".into(),
        Type::Float64 => "double precision".into(),
        Type::Decimal { precision: precision @ 1..=1000, scale } if scale <= precision => {
            format!("numeric({precision},{scale})")
        }
        Type::Decimal { .. } | Type::Numeric => "numeric".into(),
        Type::Text { max_chars: Some(chars @ 1..=10_485_760) } => format!("varchar({chars})"),
        Type::Text { .. } | Type::Other | Type::Any => "text".into(),
        Type::Bytes => "bytea".into(),
        Type::Date => "date".into(),
        Type::Time { digits } => timed("time", digits),
        Type::Timestamp { digits } => timed("timestamp", digits),
        Type::Instant { digits } => timed("timestamptz", digits),
        Type::Interval { .. } => "interval".into(),
        Type::Uuid => "uuid".into(),
        // jsonb would reorder keys and drop repeated ones.
        Type::Json => "json".into(),
    }
}
