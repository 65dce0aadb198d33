//! Declared types: what each means, what SQLite does to a value under it, and which the engine creates.

use engine_contract::{Type, Value};
use rusqlite::types::ValueRef;

/// Created types that keep every digit. `TEXT` or `BLOB` in a name stops SQLite from making floats of the values.
pub const DECIMAL: &str = "DECIMAL_TEXT";
const UNSIGNED: &str = "UNSIGNED_BLOB";

const UINT64: Type = Type::Int { bits: 64, signed: false };

/// The form that a column gives the values stored in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Affinity {
    Text,
    /// SQLite's INTEGER and NUMERIC, which store alike.
    Numeric,
    Real,
    None,
}

impl Affinity {
    /// SQLite's own rules, in their order.
    pub fn of(declared: &str) -> Self {
        let declared = declared.to_ascii_uppercase();
        let has = |parts: &[&str]| parts.iter().any(|part| declared.contains(part));
        match () {
            () if has(&["INT"]) => Self::Numeric,
            () if has(&["CHAR", "CLOB", "TEXT"]) => Self::Text,
            () if has(&["BLOB"]) || declared.is_empty() => Self::None,
            () if has(&["REAL", "FLOA", "DOUB"]) => Self::Real,
            () => Self::Numeric,
        }
    }

    /// A declared type that has this affinity.
    pub fn declared(self) -> &'static str {
        match self {
            Self::Text => "TEXT",
            Self::Numeric => "NUMERIC",
            Self::Real => "REAL",
            Self::None => "BLOB",
        }
    }
}

/// The name in capitals with single spaces, and the numbers in its parentheses.
fn parts(declared: &str) -> (String, Vec<u16>) {
    let (before, rest) = declared.split_once('(').unwrap_or((declared, ""));
    let (numbers, after) = rest.split_once(')').unwrap_or((rest, ""));
    let words: Vec<&str> = before.split_whitespace().chain(after.split_whitespace()).collect();
    let numbers: Result<_, _> = numbers.split(',').map(|number| number.trim().parse()).collect();
    (words.join(" ").to_ascii_uppercase(), numbers.unwrap_or_default())
}

/// `None` where only the values can tell. Widths and lengths are left out, since SQLite enforces none.
pub fn logical(declared: &str) -> Option<Type> {
    let (name, numbers) = parts(declared);
    Some(match name.as_str() {
        "BOOL" | "BOOLEAN" => Type::Bool,
        "DATE" => Type::Date,
        "TIME" | "TIME WITHOUT TIME ZONE" => Type::Time { digits: 6 },
        "DATETIME" | "DATETIME2" | "TIMESTAMP" | "TIMESTAMP WITHOUT TIME ZONE" => Type::Timestamp { digits: 6 },
        "TIMESTAMPTZ" | "TIMESTAMP WITH TIME ZONE" | "DATETIMEOFFSET" => Type::Instant { digits: 6 },
        "INTERVAL" => Type::Interval { digits: 6 },
        "UUID" => Type::Uuid,
        "JSON" | "JSON_TEXT" => Type::Json,
        UNSIGNED => UINT64,
        "DECIMAL" | "DEC" | "NUMERIC" | "NUMBER" | DECIMAL => match numbers[..] {
            [precision @ 1..=u16::MAX] => Type::Decimal { precision, scale: 0 },
            [precision @ 1..=u16::MAX, scale] if scale <= precision => Type::Decimal { precision, scale },
            _ => Type::Numeric,
        },
        "BINARY" | "VARBINARY" | "BYTEA" => Type::Bytes,
        _ => match Affinity::of(&name) {
            Affinity::Text => Type::TEXT,
            Affinity::Real => Type::Float64,
            Affinity::None if !name.is_empty() => Type::Bytes,
            Affinity::Numeric if name.contains("INT") && !name.contains("POINT") => Type::INT64,
            _ => return None,
        },
    })
}

/// The declared type of a column that the engine creates. [`logical`] gives the type back.
pub fn created(ty: Type) -> String {
    String::from(match ty {
        Type::Bool => "BOOLEAN",
        UINT64 => UNSIGNED,
        Type::Int { .. } => "INTEGER",
        Type::Float32 | Type::Float64 => "REAL",
        Type::Decimal { precision, scale } => return format!("{DECIMAL}({precision},{scale})"),
        Type::Numeric => DECIMAL,
        Type::Text { .. } | Type::Other => "TEXT",
        Type::Bytes => "BLOB",
        Type::Date => "DATE",
        Type::Time { .. } => "TIME",
        Type::Timestamp { .. } => "TIMESTAMP",
        Type::Instant { .. } => "TIMESTAMPTZ",
        Type::Interval { .. } => "INTERVAL",
        Type::Uuid => "UUID",
        Type::Json => "JSON_TEXT",
        Type::Any => "",
    })
}

pub fn is_number(ty: Type) -> bool {
    matches!(ty, Type::Int { .. } | Type::Float32 | Type::Float64 | Type::Decimal { .. } | Type::Numeric)
}

/// Whether the column holds numbers as text, which SQLite would sort as text.
pub fn holds_digits(declared: &str) -> bool {
    matches!(parts(declared).0.as_str(), DECIMAL | UNSIGNED)
}

/// Whether `declared` is words with one or two numbers after them, and so a type with no constraint or other SQL.
pub fn is_plain(declared: &str) -> bool {
    const CONSTRAINTS: &str =
        "AS CHECK COLLATE CONSTRAINT DEFAULT DEFERRABLE GENERATED NOT NULL PRIMARY REFERENCES UNIQUE";
    let (name, numbers) = declared.trim().split_once('(').unwrap_or((declared, "0)"));
    let is_word = |word: &str| {
        word.starts_with(|first: char| first.is_ascii_alphabetic())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !CONSTRAINTS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
    };
    let are_numbers = |list: &str| list.splitn(2, ',').all(|number| number.trim_ascii().parse::<u32>().is_ok());
    !name.trim_ascii().is_empty()
        && name.split_ascii_whitespace().all(is_word)
        && numbers.strip_suffix(')').is_some_and(are_numbers)
}

/// Text that is not UTF-8 becomes bytes.
#[inline]
pub fn value(cell: ValueRef<'_>) -> Value<'_> {
    match cell {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Int(number),
        ValueRef::Real(number) => Value::Float64(number),
        ValueRef::Text(bytes) => str::from_utf8(bytes).map_or(Value::Bytes(bytes), Value::Text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes),
    }
}
