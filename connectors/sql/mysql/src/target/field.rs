//! Says what a column can hold, so that nothing reaches the server that it would round, cut, pad or trim.

use engine_contract::value::calendar::{FIRST_DAY, FIRST_MICROS, LAST_DAY, LAST_MICROS, SECOND};
use engine_contract::{Column, Error, Field, JsonStorage, Limits, Result, Type, Value};

use crate::KIND;
use crate::dialect::TIMESTAMP_RANGE;
use crate::sql_type::SqlType;

const LONGEST_TIME: i64 = 839 * 3600 * SECOND - 1;

/// MySQL's `latin1` is Windows-1252, which has these in place of most C1 controls.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

pub fn field(name: &str, ty: &SqlType, source: &Column) -> Result<Field> {
    let mut limits = Limits { no_nan: true, no_infinity: true, ..Limits::default() };
    let (base, logical) = (ty.base.as_str(), ty.logical());
    limits.range = match (base, logical) {
        ("mediumint", _) if ty.unsigned => Some((0, (1 << 24) - 1)),
        ("mediumint", _) => Some((-(1 << 23), (1 << 23) - 1)),
        ("year", _) => Some((0, 2155)),
        ("bit", _) => ty.size(0).filter(|bits| *bits < 64).map(|bits| (0, ((1u64 << bits) - 1) as i64)),
        (_, Type::Date) => Some((FIRST_DAY.into(), LAST_DAY.into())),
        (_, Type::Timestamp { .. }) => Some((FIRST_MICROS, LAST_MICROS)),
        (_, Type::Instant { .. }) => Some(TIMESTAMP_RANGE),
        (_, Type::Interval { .. }) => Some((-LONGEST_TIME, LONGEST_TIME)),
        _ => None,
    };
    // PostgreSQL's `character(n)` pads too, so its trailing spaces mean nothing.
    let padded = source.native.kind == "postgres"
        && ["character(", "bpchar"].iter().any(|name| source.native.name.starts_with(name));
    match base {
        "char" => limits.no_trailing_space = !padded,
        "enum" => limits.labels = ty.has_exact_labels().then(|| ty.labels.clone()),
        "binary" => limits.min_bytes = Some(ty.size(0).unwrap_or(1).into()),
        "tinyint" => limits.truth = ty.size(0) == Some(1),
        "json" => limits.json = JsonStorage::ParsedToDoubles,
        "bit" if logical != Type::Bool && source.ty == Type::Other => {
            return Err(Error::new(format!("cannot tell whether `{name}` holds binary or decimal digits"))
                .help("cast it to an integer with `from.query`"));
        }
        _ => {}
    }
    limits.max_bytes = match (base, ty.encoding()) {
        ("binary" | "varbinary", _) => Some(ty.size(0).unwrap_or(1).into()),
        (_, "utf8mb4" | "utf8mb3" | "utf8" | "ascii") => ty.capacity(),
        _ => None,
    };
    limits.max_char = match ty.encoding() {
        "ascii" => Some('\x7f'),
        "utf8mb3" | "utf8" | "ucs2" => Some('\u{ffff}'),
        _ => None,
    };
    let carried = match (logical, source.ty) {
        _ if keeps_zero_dates(logical, source) => Type::Other,
        (Type::Int { .. }, Type::Bool) => Type::Bool,
        (Type::Timestamp { digits }, Type::Instant { .. }) => Type::Instant { digits },
        (Type::Text { max_chars: None }, _) if ty.char_bytes() == 1 => {
            Type::Text { max_chars: ty.capacity().map(|bytes| bytes as u32) }
        }
        _ => logical,
    };
    Ok(Field { limits, ..Field::new(name, carried, ty.bare()) })
}

/// Whether the column holds every date of a source of this kind. They then travel as text, zero dates among them.
fn keeps_zero_dates(target: Type, source: &Column) -> bool {
    source.native.kind == KIND.name
        && match (source.ty, target) {
            (Type::Date, Type::Date | Type::Timestamp { .. }) => true,
            (Type::Timestamp { digits: from } | Type::Instant { digits: from }, Type::Timestamp { digits })
            | (Type::Instant { digits: from }, Type::Instant { digits }) => from <= digits,
            _ => false,
        }
}

/// Whether the type has a limit that [`Limits`] cannot express, so that its values must pass [`objection`].
pub fn is_quirky(ty: &SqlType) -> bool {
    match ty.base.as_str() {
        "year" | "set" => true,
        "float" | "double" => ty.unsigned || ty.sizes.len() == 2,
        "decimal" => ty.unsigned,
        _ => ty.encoding() == "latin1",
    }
}

/// Why the column would not keep the value.
pub fn objection(ty: &SqlType, value: Value<'_>) -> Option<&'static str> {
    let rounded = |number: f64| format!("{number:.*}", ty.size(1).unwrap_or(0) as usize);
    let fixed = ty.sizes.len() == 2;
    let (out_of_range, lost) = ("it is out of that type's range", "digits would be lost");
    match value {
        Value::Int(1..=1900) if ty.base == "year" => Some(out_of_range),
        Value::Decimal { units: ..0, .. } if ty.unsigned => Some(out_of_range),
        Value::Number(digits) if ty.unsigned && digits.starts_with('-') => Some(out_of_range),
        Value::Float32(number) if ty.unsigned && number < 0.0 => Some(out_of_range),
        Value::Float64(number) if ty.unsigned && number < 0.0 => Some(out_of_range),
        Value::Float32(number) if fixed && rounded(number.into()).parse() != Ok(number) => Some(lost),
        Value::Float64(number) if fixed && rounded(number).parse() != Ok(number) => Some(lost),
        Value::Text(text) if ty.base == "set" && ty.has_exact_labels() && !text.is_empty() => {
            let mut labels = ty.labels.iter();
            let in_order = text.split(',').all(|member| labels.any(|label| label == member));
            (!in_order).then_some("it is not a list of that type's labels, each once and in their order")
        }
        Value::Text(text) if ty.encoding() == "latin1" && !text.is_ascii() => {
            let known = |letter| matches!(letter, '\0'..='\x7f' | '\u{a0}'..='\u{ff}') || WINDOWS_1252.contains(letter);
            (!text.chars().all(known)).then_some("the column's character set lacks one of its characters")
        }
        _ => None,
    }
}
