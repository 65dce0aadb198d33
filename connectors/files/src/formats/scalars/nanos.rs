//! Times with digits below the microsecond. A batch has no type for them, so they travel as text.

use engine_contract::value::parse;
use engine_contract::{Type, Value};

pub fn in_microseconds(ty: Type) -> Type {
    match ty {
        Type::Time { digits } => Type::Time { digits: digits.min(6) },
        Type::Timestamp { digits } => Type::Timestamp { digits: digits.min(6) },
        Type::Instant { digits } => Type::Instant { digits: digits.min(6) },
        other => other,
    }
}

/// Replaces `out` with the text of `value`, and `nanos` more in the last three of nine digits.
pub fn write(value: Value<'_>, nanos: u32, out: &mut Vec<u8>) {
    out.clear();
    value.write_text(out);
    let Some(colon) = memchr::memchr(b':', out) else { return };
    let seconds_end = colon + ":00:00".len();
    let digits = [100, 10, 1].map(|place| b'0' + (nanos / place % 10) as u8);
    match out.get(seconds_end) {
        Some(b'.') => drop(out.splice(seconds_end + 7..seconds_end + 7, digits)),
        _ => drop(out.splice(seconds_end..seconds_end, b".000000".iter().copied().chain(digits))),
    }
}

/// Nanoseconds since 1970, or for a time of day since midnight. `None` if an `i64` cannot hold them exactly.
pub fn read(text: &str, time_of_day: bool, scratch: &mut String) -> Option<i64> {
    let fraction = text.find('.').map_or(text.len(), |point| point + 1);
    let length = text[fraction..].bytes().take_while(u8::is_ascii_digit).count();
    let (cut, end) = (fraction + length.min(6), fraction + length);
    let finer = text[cut..end].trim_end_matches('0');
    let nanos = finer.parse::<i64>().unwrap_or(0) * 10i64.pow(3u32.checked_sub(finer.len() as u32)?);
    scratch.clear();
    scratch.extend([&text[..cut], &text[end..]]);
    let day = i128::from(engine_contract::value::calendar::DAY);
    let micros = if time_of_day {
        let span = parse::interval(scratch.trim_ascii()).ok().filter(|span| span.months == 0 && span.days == 0)?;
        Some(span.micros.into()).filter(|micros| (0..day).contains(micros))?
    } else {
        match parse::moment(scratch.trim_ascii()).ok()? {
            Value::Date(days) => i128::from(days) * day,
            Value::Timestamp(micros) | Value::Instant(micros) => micros.into(),
            _ => return None,
        }
    };
    (micros * 1000 + i128::from(nanos)).try_into().ok()
}
