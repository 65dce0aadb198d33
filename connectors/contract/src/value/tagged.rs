//! A value with its own type in front, for columns of [`crate::Type::Any`].
//!
//! Marks hold hashes of these bytes, so the encoding never changes.

use super::{Interval, Value};

pub(crate) fn write(value: Value<'_>, out: &mut Vec<u8>) {
    let mut put = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Null => put(0, &[]),
        Value::Bool(flag) => put(1, &[flag.into()]),
        Value::Int(number) => put(2, &number.to_le_bytes()),
        Value::UInt(number) => put(3, &number.to_le_bytes()),
        Value::Float32(number) => put(4, &number.to_le_bytes()),
        Value::Float64(number) => put(5, &number.to_le_bytes()),
        Value::Decimal { units, scale } => put(6, &[&[scale], &units.to_le_bytes()[..]].concat()),
        Value::Number(text) => put(7, text.as_bytes()),
        Value::Text(text) => put(8, text.as_bytes()),
        Value::Bytes(bytes) => put(9, bytes),
        Value::Date(days) => put(10, &days.to_le_bytes()),
        Value::Time(micros) => put(11, &micros.to_le_bytes()),
        Value::Timestamp(micros) => put(12, &micros.to_le_bytes()),
        Value::Instant(micros) => put(13, &micros.to_le_bytes()),
        Value::Interval(Interval { months, days, micros }) => {
            put(14, &[&months.to_le_bytes()[..], &days.to_le_bytes(), &micros.to_le_bytes()].concat());
        }
        Value::Uuid(bytes) => put(15, &bytes),
    }
}

/// `None` for bytes that [`write`] did not make.
pub(crate) fn read(bytes: &[u8]) -> Option<Value<'_>> {
    let (tag, body) = bytes.split_first()?;
    let long = || body.try_into().ok().map(i64::from_le_bytes);
    Some(match tag {
        0 => Value::Null,
        1 => Value::Bool(*body.first()? != 0),
        2 => Value::Int(long()?),
        3 => Value::UInt(long()? as u64),
        4 => Value::Float32(f32::from_le_bytes(body.try_into().ok()?)),
        5 => Value::Float64(f64::from_bits(long()? as u64)),
        6 => Value::Decimal { scale: *body.first()?, units: i128::from_le_bytes(*body.last_chunk()?) },
        7 => Value::Number(str::from_utf8(body).ok()?),
        8 => Value::Text(str::from_utf8(body).ok()?),
        9 => Value::Bytes(body),
        10 => Value::Date(i32::from_le_bytes(body.try_into().ok()?)),
        11 => Value::Time(long()?),
        12 => Value::Timestamp(long()?),
        13 => Value::Instant(long()?),
        14 => Value::Interval(Interval {
            months: i32::from_le_bytes(*body.first_chunk()?),
            days: i32::from_le_bytes(*body.get(4..)?.first_chunk()?),
            micros: i64::from_le_bytes(*body.last_chunk()?),
        }),
        15 => Value::Uuid(body.try_into().ok()?),
        _ => return None,
    })
}
