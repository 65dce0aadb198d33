//! Types in Hive's syntax, which nests, and the columns that a `Codec`'s schema lists.

use engine_contract::value::calendar::{FIRST_DAY, FIRST_MICROS, LAST_DAY, LAST_MICROS};
use engine_contract::{Error, Field, Incoming, Load, Result, Type};
use serde::{Deserialize, Serialize};

use super::declared::{self, USUAL_DECIMAL, declared, in_source_file};
use super::invert;
use crate::spec::Codec;

const DEEPEST: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum HiveType {
    /// Times may have 9 digits.
    Plain(Type),
    Array(Box<Self>),
    Map(Box<[Self; 2]>),
    Struct(Vec<(String, Self)>),
    Union(Vec<Self>),
}

impl HiveType {
    /// Takes the spellings of `to.types` too, but `float` has 32 bits.
    pub fn parse(written: &str) -> Option<Self> {
        Self::parse_below(written, 0)
    }

    fn parse_below(written: &str, depth: usize) -> Option<Self> {
        let Some((name, inner)) = written.trim().split_once('<') else {
            return Some(Self::Plain(match written.trim().to_lowercase().as_str() {
                "float" => Type::Float32,
                "void" => Type::TEXT,
                "timestamp with local time zone" | "timestamp_ltz" => Type::Instant { digits: 6 },
                other => declared::parse(other)?,
            }));
        };
        let parts = parts(inner.strip_suffix('>').filter(|_| depth < DEEPEST)?);
        let below = |part: &str| Self::parse_below(part, depth + 1);
        Some(match (name.trim().to_lowercase().as_str(), parts.as_slice()) {
            ("array", [item]) => Self::Array(below(item)?.into()),
            ("map", [key, value]) => Self::Map([below(key)?, below(value)?].into()),
            ("uniontype", _) => Self::Union(parts.into_iter().map(below).collect::<Option<_>>()?),
            ("struct", _) => {
                let member = |part: &str| {
                    let (name, ty) = match part.trim().strip_prefix('`') {
                        Some(quoted) => quoted.split_once("`:")?,
                        None => part.split_once(':')?,
                    };
                    Some((name.trim().into(), below(ty)?))
                };
                Self::Struct(parts.into_iter().map(member).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Nested values are read as JSON.
    pub fn ty(&self) -> Type {
        if let Self::Plain(ty) = self { *ty } else { Type::Json }
    }
}

/// What stands between the commas that no brackets or backticks enclose.
fn parts(list: &str) -> Vec<&str> {
    let (mut depth, mut quoted) = (0, false);
    let parts = list.split(|next| {
        quoted ^= next == '`';
        depth += i32::from(!quoted) * (i32::from("<(".contains(next)) - i32::from(">)".contains(next)));
        next == ',' && depth == 0 && !quoted
    });
    parts.collect()
}

/// The columns of `schema`, in their order.
pub fn listed(schema: &[(String, String)]) -> Result<Vec<(String, HiveType)>> {
    let column = |(name, written): &(String, String)| {
        let ty = HiveType::parse(written).ok_or_else(|| {
            Error::new(format!("column `{name}` has the type `{written}`, which is not known")).help(
                "use string, boolean, tinyint, smallint, int, bigint, float, double, decimal(p,s), date, timestamp, \
                 binary, array<…>, map<…,…> or struct<name:…>, and put quotes around a type with a comma",
            )
        })?;
        Ok((name.clone(), ty))
    };
    schema.iter().map(column).collect()
}

/// The nearest type that every version of Hive has.
pub fn in_hive(ty: Type) -> Type {
    match ty {
        Type::Int { bits: 64, signed: false } => Type::Decimal { precision: 20, scale: 0 },
        Type::Int { bits, signed } => {
            Type::Int { bits: (bits + u8::from(!signed)).max(8).next_power_of_two(), signed: true }
        }
        Type::Numeric => USUAL_DECIMAL,
        Type::Decimal { precision, scale } if precision.max(scale) <= Type::PACKED_DIGITS => {
            Type::Decimal { precision: precision.max(scale), scale }
        }
        Type::Timestamp { digits } => Type::Timestamp { digits: digits.max(6) },
        Type::Instant { digits } => Type::Instant { digits: digits.max(6) },
        Type::Bool | Type::Float32 | Type::Float64 | Type::Text { .. } | Type::Bytes | Type::Date => ty,
        _ => Type::TEXT,
    }
}

/// The columns of a file that Hive is to read.
pub struct Planned {
    /// For each column of the file, the incoming column that fills it.
    pub order: Vec<Option<usize>>,
    pub columns: Vec<(String, HiveType)>,
    /// For each incoming column.
    pub fields: Vec<Field>,
}

impl Planned {
    /// They are those of the codec's schema, or else the job's.
    pub fn new(codec: &Codec, load: &Load) -> Result<Self> {
        let own = |column: &Incoming| {
            let of_hive = column.declared.as_deref().filter(|_| codec.for_hive).and_then(HiveType::parse);
            let ty = match of_hive {
                Some(HiveType::Plain(ty)) => ty,
                _ => declared(column)?.or(in_source_file(column)).unwrap_or(match column.source.ty {
                    Type::Text { .. } | Type::Json | Type::Interval { .. } | Type::Other | Type::Any => Type::TEXT,
                    ty => ty,
                }),
            };
            Ok((column.name.clone(), HiveType::Plain(if codec.for_hive { in_hive(ty) } else { ty })))
        };
        let (columns, positions) = if codec.schema.is_empty() {
            (load.columns.iter().map(own).collect::<Result<_>>()?, Vec::from_iter(0..load.columns.len()))
        } else {
            let names = Vec::from_iter(codec.schema.iter().map(|(name, _)| name.as_str()));
            (listed(&codec.schema)?, load.match_columns("the table", &names)?)
        };
        let field = |(position, column): (&usize, &Incoming)| match &columns[*position] {
            (name, HiveType::Plain(ty)) => {
                // An instant goes into Hive's timestamp as its time in UTC, so it crosses no zone.
                let ty = match (*ty, column.source.ty) {
                    (Type::Timestamp { digits }, Type::Instant { .. }) if codec.for_hive => Type::Instant { digits },
                    (ty, _) => ty,
                };
                Ok(Field { exists: !codec.schema.is_empty(), ..field(name, ty) })
            }
            (name, _) => Err(Error::new(format!("column `{name}` is nested, and the engine only reads such types"))
                .help("leave the column out with `from.exclude_columns`, or load its JSON into a column of text")),
        };
        let fields = positions.iter().zip(&load.columns).map(field).collect::<Result<_>>()?;
        Ok(Self { order: invert(&positions, columns.len()), columns, fields })
    }
}

/// Hive reads NULL for a year outside 1 to 9999.
pub fn field(name: &str, ty: Type) -> Field {
    let mut field = declared::finite_field(name, ty);
    field.limits.range = match field.ty {
        Type::Date => Some((FIRST_DAY.into(), LAST_DAY.into())),
        Type::Timestamp { .. } | Type::Instant { .. } => Some((FIRST_MICROS, LAST_MICROS)),
        _ => None,
    };
    field
}
