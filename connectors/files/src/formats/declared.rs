//! Reads the types of `to.types`, in the spellings of SQL and of Arrow.

use engine_contract::value::calendar::DAY;
use engine_contract::{Error, Field, Incoming, Limits, Result, Type, Value};

use super::hive_type::HiveType;

/// The digits of a Parquet decimal.
pub const MOST_DIGITS: u16 = 76;

/// For a decimal with no declared size: what Spark and Hive use.
pub const USUAL_DECIMAL: Type = Type::Decimal { precision: 38, scale: 18 };

/// A type as Hive spells it. A nested one is JSON.
pub fn hive_type(written: &str) -> Option<Type> {
    HiveType::parse(written).map(|ty| ty.ty())
}

/// The type declared for a column, if any. Times may have 9 digits here.
pub fn declared(column: &Incoming) -> Result<Option<Type>> {
    let parsed = |written: &String| {
        parse(written).ok_or_else(|| {
            Error::new(format!("`to.types` gives `{}` the type `{written}`, which files do not have", column.name)).help(
                "use text, varchar(n), boolean, smallint, integer, bigint, uint64, real, double, decimal(p,s) with up \
                 to 76 digits, date, time, timestamp, timestamptz, uuid, json or binary",
            )
        })
    };
    column.declared.as_ref().map(parsed).transpose()
}

pub(super) fn parse(written: &str) -> Option<Type> {
    let written = written.to_lowercase();
    let (name, arguments) = match written.split_once(['(', '[']) {
        Some((head, rest)) => {
            let (inner, tail) = rest.split_once([')', ']']).filter(|(inner, _)| !inner.is_empty())?;
            (format!("{head} {tail}"), inner.split(',').map(str::trim).collect())
        }
        None => (written.clone(), Vec::new()),
    };
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    let digits = || match arguments.first().copied() {
        None | Some("us") => Some(6),
        Some("s") => Some(0),
        Some("ms") => Some(3),
        Some("ns") => Some(9),
        Some(number) => number.parse().ok().filter(|digits| *digits <= 6 || *digits == 9),
    };
    let int = |bits, signed| Type::Int { bits, signed };
    Some(match (name.as_str(), arguments.as_slice()) {
        ("text" | "string" | "utf8" | "large_string" | "varchar" | "character varying", []) => Type::TEXT,
        ("varchar" | "character varying" | "char" | "character", [most]) => {
            Type::Text { max_chars: Some(most.parse().ok()?) }
        }
        ("bool" | "boolean", []) => Type::Bool,
        ("tinyint", []) => int(8, true),
        ("smallint" | "int16" | "int2", []) => int(16, true),
        ("int" | "integer" | "int32" | "int4", []) => int(32, true),
        // `int8` is 8 bits to Arrow and 8 bytes to SQL; the wider one holds both.
        ("bigint" | "int64" | "long" | "int8", []) => Type::INT64,
        ("uint8" | "utinyint" | "tinyint unsigned", []) => int(8, false),
        ("uint16" | "usmallint" | "smallint unsigned", []) => int(16, false),
        ("uint32" | "uinteger" | "int unsigned", []) => int(32, false),
        ("uint64" | "ubigint" | "bigint unsigned", []) => int(64, false),
        ("real" | "float32" | "float4", []) => Type::Float32,
        ("double" | "double precision" | "float" | "float64" | "float8", []) => Type::Float64,
        ("decimal" | "numeric", []) => Type::Numeric,
        ("decimal" | "numeric" | "decimal128" | "decimal256", [precision, scale @ ..]) if scale.len() < 2 => {
            let (precision, scale) = (precision.parse().ok()?, scale.first().unwrap_or(&"0").parse().ok()?);
            ((1..=MOST_DIGITS).contains(&precision) && scale <= precision)
                .then_some(Type::Decimal { precision, scale })?
        }
        ("binary" | "bytes" | "bytea" | "blob" | "varbinary" | "large_binary", []) => Type::Bytes,
        ("date" | "date32", []) => Type::Date,
        ("time" | "time32" | "time64" | "time without time zone", [] | [_]) => Type::Time { digits: digits()? },
        ("timestamp" | "datetime" | "timestamp_ntz" | "timestamp without time zone", [] | [_]) => {
            Type::Timestamp { digits: digits()? }
        }
        ("timestamptz" | "timestamp with time zone", [] | [_]) | ("timestamp", [_, "utc" | "tz=utc"]) => {
            Type::Instant { digits: digits()? }
        }
        ("interval", []) => Type::Interval { digits: 6 },
        ("uuid", []) => Type::Uuid,
        ("json" | "jsonb", []) => Type::Json,
        _ => return None,
    })
}

/// A type as `to.types` spells it.
pub fn spell(ty: Type) -> String {
    let timed = |name: &str, digits| if digits == 6 { name.into() } else { format!("{name}({digits})") };
    match ty {
        Type::Bool => "boolean".into(),
        Type::Int { bits: 8, signed: true } => "tinyint".into(),
        Type::Int { bits, signed } => format!("{}int{bits}", if signed { "" } else { "u" }),
        Type::Float32 => "real".into(),
        Type::Float64 => "double".into(),
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})"),
        Type::Numeric => "numeric".into(),
        Type::Text { max_chars: Some(most) } => format!("varchar({most})"),
        Type::Text { .. } | Type::Other | Type::Any => "text".into(),
        Type::Bytes => "binary".into(),
        Type::Date => "date".into(),
        Type::Time { digits } => timed("time", digits),
        Type::Timestamp { digits } => timed("timestamp", digits),
        Type::Instant { digits } => timed("timestamptz", digits),
        Type::Interval { .. } => "interval".into(),
        Type::Uuid => "uuid".into(),
        Type::Json => "json".into(),
    }
}

/// The type that a column has in its own file, which may be finer than a batch can say.
pub fn in_source_file(column: &Incoming) -> Option<Type> {
    let native = &column.source.native;
    (native.kind == crate::KIND.name).then(|| serde_json::from_value(native.detail.clone()).ok())?
}

/// Batches hold microseconds, so these types travel as text.
pub fn has_nanoseconds(ty: Type) -> bool {
    matches!(ty, Type::Time { digits: 9 } | Type::Timestamp { digits: 9 } | Type::Instant { digits: 9 })
}

/// The type of a new column in a file with types of its own, and whether it admits NULL. Times have 3, 6 or 9 digits.
pub fn in_typed_file(column: &Incoming) -> Result<(Type, bool)> {
    let chosen = declared(column)?.or(in_source_file(column));
    let unit = |digits: u8| if chosen.is_some() { digits.max(3).next_multiple_of(3) } else { 6 };
    let ty = match chosen.unwrap_or(column.source.ty) {
        Type::Int { bits, signed } => Type::Int { bits: bits.max(8).next_power_of_two(), signed },
        Type::Numeric => USUAL_DECIMAL,
        Type::Decimal { precision, scale } if precision.max(scale) <= MOST_DIGITS => {
            Type::Decimal { precision: precision.max(scale), scale }
        }
        limited @ Type::Text { .. } if chosen.is_some() => limited,
        Type::Decimal { .. } | Type::Text { .. } | Type::Interval { .. } | Type::Other | Type::Any => Type::TEXT,
        Type::Time { digits } => Type::Time { digits: unit(digits) },
        Type::Timestamp { digits } => Type::Timestamp { digits: unit(digits) },
        Type::Instant { digits } => Type::Instant { digits: unit(digits) },
        other => other,
    };
    // Readers expect optional columns, and a later append may bring a NULL; but a file's own schema is kept.
    Ok((ty, column.source.nullable || in_source_file(column).is_none()))
}

/// A column whose only values that are not finite are floats.
pub fn finite_field(name: &str, ty: Type) -> Field {
    let limits = match ty {
        Type::Float32 | Type::Float64 => Limits::default(),
        Type::Time { .. } => Limits { range: Some((0, DAY - 1)), ..Limits::default() },
        Type::Decimal { .. } | Type::Numeric | Type::Date | Type::Timestamp { .. } | Type::Instant { .. } => {
            Limits { no_nan: true, no_infinity: true, ..Limits::default() }
        }
        _ => Limits::default(),
    };
    Field { limits, ..Field::new(name, if has_nanoseconds(ty) { Type::TEXT } else { ty }, spell(ty)) }
}

/// Keeps a date or a timestamp from lying before `day`, where its file's calendar would make another of it.
pub fn start_at(day: i32, field: &mut Field) {
    field.limits.range = match field.ty {
        Type::Date => Some((day.into(), i32::MAX.into())),
        Type::Timestamp { .. } | Type::Instant { .. } => Some((i64::from(day) * DAY, i64::MAX)),
        _ => return,
    };
    field.native += &format!(" from {} on, in a file with the Julian calendar", Value::Date(day));
}
