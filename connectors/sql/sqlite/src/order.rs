//! Collations and functions for what SQLite keeps as text: times in any spelling, and exact decimals.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use engine_contract::value::decimal::Digits;
use engine_contract::value::parse;
use engine_contract::{Refusal, Value};
use rusqlite::Connection;
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;

use crate::types::value;

/// The collation of times, and the function that passes a value on only if it can be compared with a time.
pub const TIME: &str = "_engine_time";
/// The collation of decimals.
pub const NUMBER: &str = "_engine_number";
/// The function that gives any value a number which is not negative.
pub const HASH: &str = "_engine_hash";

/// The function that gives the time one microsecond later.
pub const AFTER: &str = "_engine_after";

/// Below and above every row under [`TIME`], and still times to SQLite's date functions.
pub const BEFORE_ALL: &str = "0000-01-01 00:00:00";
pub const AFTER_ALL: &str = "9999-12-31 23:59:59.9990000000";

/// How the error of the [`TIME`] function begins.
pub const NO_TIME: &str = "a time is compared with";

/// How it begins for a time with an offset, on a link whose marks are wall-clock times.
pub const ZONED: &str = "the link has a `timezone`, and there is a time with an offset";

pub fn register(db: &Connection, zoned: bool) -> rusqlite::Result<()> {
    db.create_collation(TIME, |left, right| Rank::of(left).cmp(&Rank::of(right)))?;
    db.create_collation(NUMBER, compare_numbers)?;
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    db.create_scalar_function(TIME, 2, flags, move |call| require_time(call, zoned).map(|()| call.get_arg(0)))?;
    db.create_scalar_function(AFTER, 1, flags, |call| {
        Ok(call.get_raw(0).as_str().ok().and_then(|text| match moment(text).ok()? {
            Value::Instant(micros) => Some(Value::Instant(micros.saturating_add(1)).to_string()),
            other => Some(Value::Timestamp(other.micros()?.saturating_add(1)).to_string()),
        }))
    })?;
    db.create_scalar_function(HASH, 1, flags, |call| Ok(hash(call.get_raw(0))))
}

/// The time that `text` spells, with digits past the microsecond cut off.
pub fn moment(text: &str) -> Result<Value<'static>, Refusal> {
    let text = text.trim_ascii();
    match (parse::moment(text), text.split_once('.')) {
        (Err(Refusal::Rounded), Some((seconds, rest))) => {
            let zone = rest.trim_start_matches(|digit: char| digit.is_ascii_digit());
            parse::moment(&format!("{seconds}.{}{zone}", rest.get(..6).ok_or(Refusal::Mismatch)?))
        }
        (parsed, _) => parsed,
    }
}

/// Microseconds since 1970. Like SQLite's date functions, it takes a time with no zone as UTC.
pub fn micros(text: &str) -> Option<i64> {
    moment(text).ok()?.micros()
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'a> {
    BeforeAll,
    NoTime(&'a str),
    Time(i64),
    AfterAll,
}

impl<'a> Rank<'a> {
    fn of(text: &'a str) -> Self {
        match text {
            BEFORE_ALL => Self::BeforeAll,
            AFTER_ALL => Self::AfterAll,
            _ => micros(text).map_or(Self::NoTime(text), Self::Time),
        }
    }
}

/// Empty text and zero dates stand for "never", and sort before all times.
fn require_time(call: &Context<'_>, zoned: bool) -> rusqlite::Result<()> {
    match value(call.get_raw(0)) {
        Value::Null | Value::Text("") => Ok(()),
        Value::Text(text) if zoned && matches!(moment(text), Ok(Value::Instant(_))) => {
            Err(rusqlite::Error::UserFunctionError(format!("{ZONED} in {}: {text}", call.get::<String>(1)?).into()))
        }
        Value::Text(text) if matches!(moment(text), Ok(_) | Err(Refusal::ZeroDate)) => Ok(()),
        other => {
            let message = format!("{NO_TIME} {} in {}, which is no time", other.shown(), call.get::<String>(1)?);
            Err(rusqlite::Error::UserFunctionError(message.into()))
        }
    }
}

/// Text that is no number, such as `NaN`, sorts last.
fn compare_numbers(left: &str, right: &str) -> Ordering {
    let sign = |number: &Digits| if number.negative { -1 } else { i8::from(!number.digits.is_empty()) };
    let places = |number: &Digits| number.digits.len() as i64 + number.exponent;
    match (Digits::parse(left), Digits::parse(right)) {
        (Ok(left), Ok(right)) => {
            let size = (places(&left), &left.digits).cmp(&(places(&right), &right.digits));
            sign(&left).cmp(&sign(&right)).then(if left.negative { size.reverse() } else { size })
        }
        (first, second) => first.is_err().cmp(&second.is_err()).then(left.cmp(right)),
    }
}

fn hash(cell: ValueRef<'_>) -> i64 {
    let mut hasher = DefaultHasher::new();
    match cell {
        ValueRef::Null => {}
        ValueRef::Integer(number) => number.hash(&mut hasher),
        ValueRef::Real(number) => number.to_bits().hash(&mut hasher),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => bytes.hash(&mut hasher),
    }
    (hasher.finish() >> 1) as i64
}
