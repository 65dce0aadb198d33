//! Turns a value into the same value of another type, or refuses. Nothing here rounds, cuts or guesses.

use std::fmt::LowerExp;
use std::str::FromStr;

use super::calendar::DAY;
use super::decimal::{self, Digits};
use super::{Interval, Refusal, Value, json, parse, text};
use crate::{Field, Limits, Type};

type Result<T> = std::result::Result<T, Refusal>;

fn digits(value: Value<'_>) -> Result<Digits> {
    if not_finite(value).is_some() {
        return Err(Refusal::NotFinite);
    }
    match value {
        Value::Number(text) | Value::Text(text) => Digits::parse(text.trim_ascii()),
        Value::Bool(flag) => Digits::parse(if flag { "1" } else { "0" }),
        // Past 2^53 the shortest text of a float pads with zeros, where the whole number that it holds has digits.
        Value::Float64(number) if number.fract() == 0.0 && number.abs() < 2f64.powi(64) => {
            Digits::parse(&(number as i128).to_string())
        }
        Value::Int(_) | Value::UInt(_) | Value::Float32(_) | Value::Float64(_) | Value::Decimal { .. } => {
            Digits::parse(&value.to_string())
        }
        _ => Err(Refusal::Mismatch),
    }
}

/// NaN or an infinity, if that is what the value is.
pub(crate) fn not_finite(value: Value<'_>) -> Option<f64> {
    let number = match value {
        Value::Float32(number) => number.into(),
        Value::Float64(number) => number,
        Value::Number(text) | Value::Text(text) if text.ends_with(|last: char| last.is_alphabetic()) => {
            text.parse().ok()?
        }
        _ => return None,
    };
    (!f64::is_finite(number)).then_some(number)
}

#[inline]
pub(crate) fn allow_special(number: f64, limits: &Limits) -> Result<()> {
    let refused = (limits.no_nan && number.is_nan()) || (limits.no_infinity && number.is_infinite());
    if refused { Err(Refusal::NotFinite) } else { Ok(()) }
}

/// Whether a type would take a text that is more likely a code than one of its values: `007`, `+49`, `12E3`, `no`.
pub(crate) fn respells(text: &str, ty: Type) -> bool {
    let text = text.trim_ascii();
    match ty {
        Type::Bool => {
            parse::boolean(text).is_ok() && !["true", "false"].iter().any(|word| word.eq_ignore_ascii_case(text))
        }
        Type::Int { .. } | Type::Decimal { .. } | Type::Numeric if text == "-0" => true,
        Type::Int { .. } | Type::Decimal { .. } | Type::Numeric | Type::Float32 | Type::Float64 => {
            let bytes = text.strip_prefix('-').unwrap_or(text).as_bytes();
            let is_code = matches!(
                bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()),
                ([], [b'+', ..])
                    | ([b'0', _, ..], _)
                    | ([_, _, ..], [b'e' | b'E', ..])
                    | ([_], [b'E', b'0'..=b'9', ..])
            );
            is_code && Digits::parse(text).is_ok()
        }
        _ => false,
    }
}

pub(crate) fn boolean(value: Value<'_>) -> Result<bool> {
    match value {
        Value::Bool(flag) => Ok(flag),
        Value::Text(text) => parse::boolean(text.trim_ascii()),
        _ => match units(value, 0)? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(Refusal::OutOfRange),
        },
    }
}

/// The value times 10 to the power of `scale`.
#[inline(always)]
pub(crate) fn units(value: Value<'_>, scale: u8) -> Result<i128> {
    let (units, from) = match value {
        Value::Int(number) => (number.into(), 0),
        Value::UInt(number) => (number.into(), 0),
        Value::Decimal { units, scale } => (units, scale),
        Value::Number(text) | Value::Text(text) => match decimal::short(text.as_bytes()) {
            Some((units, scale)) => (units.into(), scale),
            None => return long_units(value, scale),
        },
        _ => return long_units(value, scale),
    };
    decimal::rescale(units, from, scale)
}

#[cold]
fn long_units(value: Value<'_>, scale: u8) -> Result<i128> {
    digits(value)?.units(scale)
}

/// Appends a decimal that is too wide to travel as an integer.
pub(crate) fn wide_decimal(value: Value<'_>, field: &Field, out: &mut Vec<u8>) -> Result<()> {
    if let Some(special) = not_finite(value) {
        allow_special(special, &field.limits)?;
        if special.is_infinite() && field.ty != Type::Numeric {
            return Err(Refusal::NotFinite);
        }
        out.extend_from_slice(text::not_finite(special).as_bytes());
        return Ok(());
    }
    if field.ty == Type::Numeric && matches!(value, Value::Int(_) | Value::UInt(_) | Value::Decimal { .. }) {
        value.write_text(out);
        return Ok(());
    }
    let number = digits(value)?;
    let Type::Decimal { precision, scale } = field.ty else {
        number.write(number.scale, out);
        return Ok(());
    };
    if number.fraction_digits() > scale.into() {
        return Err(Refusal::Rounded);
    }
    if number.whole_digits() > precision.saturating_sub(scale).into() {
        return Err(Refusal::OutOfRange);
    }
    number.write(scale.into(), out);
    Ok(())
}

/// A number becomes a float only if that float, printed to as many digits, gives the number back.
fn nearest_float<F: FromStr + LowerExp + Into<f64> + Copy>(value: Value<'_>) -> Result<F> {
    if let Some(special) = not_finite(value) {
        return text::not_finite(special).parse().map_err(|_| Refusal::Mismatch);
    }
    let wanted = digits(value)?;
    let written = if let Value::Bool(flag) = value { u8::from(flag).to_string() } else { value.to_string() };
    let float: F = written.trim_ascii().parse().map_err(|_| Refusal::Mismatch)?;
    if float.into().is_infinite() {
        return Err(Refusal::OutOfRange);
    }
    let significant = match value {
        Value::Int(_) | Value::UInt(_) => wanted.whole_digits() as usize,
        _ => wanted.digits.len(),
    };
    let same = |printed: String| Digits::parse(&printed).is_ok_and(|printed| printed == wanted);
    let precision = significant.saturating_sub(1).min(800);
    let shortest = !matches!(value, Value::Int(_) | Value::UInt(_)) && same(format!("{float:e}"));
    if shortest || same(format!("{float:.precision$e}")) { Ok(float) } else { Err(Refusal::Rounded) }
}

#[inline]
pub(crate) fn float64(value: Value<'_>) -> Result<f64> {
    match value {
        Value::Float64(number) => Ok(number),
        Value::Float32(number) => Ok(number.into()),
        Value::Int(number) if number.unsigned_abs() <= 1 << 53 => Ok(number as f64),
        // Any 15 digits survive a double.
        Value::Number(text) | Value::Text(text) if text.len() <= 15 && decimal::short(text.as_bytes()).is_some() => {
            text.parse().map_err(|_| Refusal::Mismatch)
        }
        _ => nearest_float(value),
    }
}

#[inline]
pub(crate) fn float32(value: Value<'_>) -> Result<f32> {
    match value {
        Value::Float32(number) => Ok(number),
        Value::Float64(number) if f64::from(number as f32) == number => Ok(number as f32),
        _ => nearest_float(value),
    }
}

#[inline]
pub(crate) fn date(value: Value<'_>) -> Result<i32> {
    let value = if let Value::Text(text) = value { parse::moment(text.trim_ascii())? } else { value };
    match value {
        Value::Date(days) => Ok(days),
        Value::Timestamp(i64::MAX) | Value::Instant(i64::MAX) => Ok(i32::MAX),
        Value::Timestamp(i64::MIN) | Value::Instant(i64::MIN) => Ok(i32::MIN),
        Value::Timestamp(micros) | Value::Instant(micros) if micros % DAY == 0 => Ok((micros / DAY) as i32),
        Value::Timestamp(_) | Value::Instant(_) => Err(Refusal::Altered("its time of day would be lost")),
        _ => Err(Refusal::Mismatch),
    }
}

/// Between a zone-less time and an instant, the zone is UTC. The runtime warns of columns that cross this way.
#[inline]
pub(crate) fn moment(value: Value<'_>) -> Result<i64> {
    let value = if let Value::Text(text) = value { parse::moment(text.trim_ascii())? } else { value };
    match value {
        Value::Timestamp(micros) | Value::Instant(micros) => Ok(micros),
        Value::Date(i32::MAX) => Ok(i64::MAX),
        Value::Date(i32::MIN) => Ok(i64::MIN),
        Value::Date(days) => i64::from(days).checked_mul(DAY).ok_or(Refusal::OutOfRange),
        _ => Err(Refusal::Mismatch),
    }
}

pub(crate) fn interval(value: Value<'_>) -> Result<Interval> {
    match value {
        Value::Interval(span) => Ok(span),
        Value::Time(micros) => Ok(Interval { micros, ..Interval::default() }),
        Value::Text(text) => parse::interval(text.trim_ascii()),
        _ => Err(Refusal::Mismatch),
    }
}

pub(crate) fn time(value: Value<'_>) -> Result<i64> {
    match interval(value)? {
        Interval { months: 0, days: 0, micros } => parse::within_a_day(micros),
        _ => Err(Refusal::OutOfRange),
    }
}

pub(crate) fn uuid(value: Value<'_>) -> Result<[u8; 16]> {
    match value {
        Value::Uuid(bytes) => Ok(bytes),
        Value::Bytes(bytes) => bytes.try_into().map_err(|_| Refusal::Mismatch),
        Value::Text(text) => parse::uuid(text.trim_ascii()),
        _ => Err(Refusal::Mismatch),
    }
}

pub(crate) fn bytes<'a>(value: &'a Value<'_>, limits: &Limits) -> Result<&'a [u8]> {
    let bytes = match value {
        Value::Bytes(bytes) => *bytes,
        Value::Text(text) => text.as_bytes(),
        Value::Uuid(bytes) => bytes,
        _ => return Err(Refusal::Mismatch),
    };
    match bytes.len() as u64 {
        length if limits.max_bytes.is_some_and(|most| length > most) => Err(Refusal::TooLong),
        length if limits.min_bytes.is_some_and(|least| length < least) => Err(Refusal::Altered("it would be padded")),
        _ => Ok(bytes),
    }
}

pub(crate) fn check_text(text: &str, field: &Field) -> Result<()> {
    let limits = &field.limits;
    let too_many_chars =
        matches!(field.ty, Type::Text { max_chars: Some(most) } if text.chars().count() > most as usize);
    if limits.no_nul && memchr::memchr(0, text.as_bytes()).is_some() {
        Err(Refusal::NulByte)
    } else if too_many_chars || limits.max_bytes.is_some_and(|most| text.len() as u64 > most) {
        Err(Refusal::TooLong)
    } else if limits.no_trailing_space && text.ends_with(' ') {
        Err(Refusal::Altered("its trailing spaces would be dropped"))
    } else if limits.max_char.is_some_and(|highest| text.chars().any(|next| next > highest)) {
        Err(Refusal::Altered("the column's character set lacks one of its characters"))
    } else if limits.labels.as_ref().is_some_and(|labels| !labels.iter().any(|label| label == text)) {
        Err(Refusal::Altered("it is not one of that type's labels"))
    } else if limits.fraction_digits.is_some_and(|kept| has_more_digits(text, kept)) {
        Err(Refusal::Rounded)
    } else if field.ty == Type::Json {
        json::check(text, limits.json)
    } else {
        Ok(())
    }
}

fn has_more_digits(text: &str, kept: u16) -> bool {
    let mut fractions = text.split('.').skip(1).map(|rest| rest.bytes().take_while(u8::is_ascii_digit));
    fractions.any(|digits| digits.skip(kept.into()).any(|digit| digit != b'0'))
}
