//! Turns the cells of the binary protocol into values.

use std::fmt::Write;
use std::sync::Arc;

use engine_contract::value::calendar::{self, DAY, SECOND};
use engine_contract::value::parse;
use engine_contract::{Batch, BatchBuilder, Column, Error, Interval, Layout, Result, Type, Value};
use sqlx::mysql::MySqlRow;
use sqlx::{Column as _, Decode, Row, TypeInfo};

/// Not through `Option`, for which `sqlx` takes a zero date as NULL.
#[inline(always)]
pub fn cell(row: &MySqlRow, column: usize) -> Option<&[u8]> {
    <&[u8] as Decode<sqlx::MySql>>::decode(row.try_get_raw(column).ok()?).ok()
}

/// How a column's cells are laid out.
#[derive(Clone, Copy)]
pub enum Wire {
    Signed,
    Unsigned,
    /// Microseconds since 1970, as [`super::statement::expression`] asks for a TIMESTAMP.
    Instant,
    Float,
    Digits,
    /// These three are as [`super::statement::transported`] asks for them. The first is `YYYYMMDD` as a number.
    DateNumber,
    DateTimeText,
    TimeText,
    Date,
    DateTime,
    Time,
    Uuid,
    Text,
    Bytes,
}

impl Wire {
    /// By the type that the result really has, which for an expression need not be the described one.
    pub fn of(row: &MySqlRow, at: usize, column: &Column) -> Result<Self> {
        let sent = row.columns().get(at).map(|sent| sent.type_info().name()).ok_or_else(malformed)?;
        Ok(match (sent, column.ty) {
            ("BIGINT", Type::Instant { .. }) => Self::Instant,
            (_, Type::Date) if sent.ends_with("INT") => Self::DateNumber,
            (_, Type::Timestamp { .. }) if sent.ends_with("CHAR") => Self::DateTimeText,
            (_, Type::Interval { .. }) if sent.ends_with("CHAR") => Self::TimeText,
            ("BOOLEAN", Type::Int { signed: false, .. }) | ("YEAR", _) => Self::Unsigned,
            _ if sent.ends_with("UNSIGNED") => Self::Unsigned,
            _ if sent.ends_with("INT") || sent == "BOOLEAN" => Self::Signed,
            ("FLOAT" | "DOUBLE", _) => Self::Float,
            ("DECIMAL", _) => Self::Digits,
            ("DATE", _) => Self::Date,
            ("DATETIME" | "TIMESTAMP", _) => Self::DateTime,
            ("TIME", _) => Self::Time,
            (_, Type::Uuid) => Self::Uuid,
            (_, Type::Bytes) => Self::Bytes,
            _ => Self::Text,
        })
    }

    /// A date that no calendar has is given as text, which is written into `spare`.
    #[inline(always)]
    pub fn value<'a>(self, cell: Option<&'a [u8]>, spare: &'a mut String) -> Result<Value<'a>> {
        let Some(bytes) = cell else { return Ok(Value::Null) };
        let text = || str::from_utf8(bytes).ok();
        let value = match self {
            Self::Signed => signed(bytes).map(Value::Int),
            Self::Unsigned => signed(bytes).map(|bits| Value::UInt(bits as u64 & u64::MAX >> (64 - 8 * bytes.len()))),
            Self::Instant => signed(bytes)
                .map(|micros| if micros == 0 { Value::Text("0000-00-00 00:00:00") } else { Value::Instant(micros) }),
            Self::Float => match bytes.try_into() {
                Ok(four) => Some(Value::Float32(f32::from_le_bytes(four))),
                Err(_) => bytes.try_into().ok().map(|eight| Value::Float64(f64::from_le_bytes(eight))),
            },
            Self::Digits => text().map(Value::Number),
            Self::DateNumber => signed(bytes).map(|number| {
                let (year, month, day) = ((number / 10_000) as u16, (number / 100 % 100) as u8, (number % 100) as u8);
                moment(year, month, day, None, spare)
            }),
            Self::DateTimeText => text().map(|text| parse::moment(text).unwrap_or(Value::Text(text))),
            Self::TimeText => text().and_then(|text| parse::interval(text).ok()).map(Value::Interval),
            Self::Date => padded(bytes).map(|parts| packed(parts, false, spare)),
            Self::DateTime => padded(bytes).map(|parts| packed(parts, true, spare)),
            Self::Time => padded(bytes).map(span),
            Self::Uuid => text().and_then(|text| parse::uuid(text).ok()).map(Value::Uuid),
            Self::Text => Some(text().map_or(Value::Bytes(bytes), Value::Text)),
            Self::Bytes => Some(Value::Bytes(bytes)),
        };
        value.ok_or_else(malformed)
    }
}

#[cold]
fn malformed() -> Error {
    Error::new("the server sent a value that does not fit its own type")
}

#[inline(always)]
fn signed(bytes: &[u8]) -> Option<i64> {
    Some(match *bytes {
        [a] => (a as i8).into(),
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(bytes.try_into().ok()?),
    })
}

/// A date or a time begins with its length, and leaves out the zeros at its end.
#[inline(always)]
fn padded(bytes: &[u8]) -> Option<[u8; 12]> {
    let mut parts = [0; 12];
    match *bytes {
        [_, a, b, c, d] => parts[..4].copy_from_slice(&[a, b, c, d]),
        [_, ref rest @ ..] => parts.get_mut(..rest.len())?.copy_from_slice(rest),
        [] => return None,
    }
    Some(parts)
}

#[inline(always)]
fn clock(hour: u8, minute: u8, second: u8, fraction: u32) -> i64 {
    (i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second)) * SECOND + i64::from(fraction)
}

fn packed(parts: [u8; 12], with_time: bool, spare: &mut String) -> Value<'_> {
    let [y0, y1, month, day, hour, minute, second, f0, f1, f2, f3, _] = parts;
    let time = clock(hour, minute, second, u32::from_le_bytes([f0, f1, f2, f3]));
    moment(u16::from_le_bytes([y0, y1]), month, day, with_time.then_some(time), spare)
}

#[inline(always)]
fn moment(year: u16, month: u8, day: u8, time: Option<i64>, spare: &mut String) -> Value<'_> {
    match (calendar::days(year.into(), month.into(), day.into()).filter(|_| year > 0), time) {
        (Some(days), Some(time)) => Value::Timestamp(i64::from(days) * DAY + time),
        (Some(days), None) => Value::Date(days),
        (None, _) => unreal_date(year, month, day, time, spare),
    }
}

#[cold]
fn unreal_date(year: u16, month: u8, day: u8, time: Option<i64>, spare: &mut String) -> Value<'_> {
    spare.clear();
    let _ = write!(spare, "{year:04}-{month:02}-{day:02}");
    if let Some(time) = time {
        let _ = write!(spare, " {}", Value::Time(time));
    }
    Value::Text(spare)
}

fn span(parts: [u8; 12]) -> Value<'static> {
    let [negative, d0, d1, _, _, hour, minute, second, f0, f1, f2, f3] = parts;
    let days = i64::from(u16::from_le_bytes([d0, d1]));
    let micros = days * DAY + clock(hour, minute, second, u32::from_le_bytes([f0, f1, f2, f3]));
    Value::Interval(Interval { micros: if negative == 0 { micros } else { -micros }, ..Interval::default() })
}

/// Gathers rows into batches.
pub struct Decoder {
    layout: Arc<Layout>,
    /// Known from the first row on.
    wires: Vec<Wire>,
    builder: BatchBuilder,
    bytes: usize,
    spare: String,
}

impl Decoder {
    pub fn new(layout: &Arc<Layout>) -> Self {
        Self {
            layout: layout.clone(),
            wires: Vec::new(),
            builder: BatchBuilder::new(layout, 0),
            bytes: 0,
            spare: String::new(),
        }
    }

    /// Returns the rough size of the batch so far.
    pub fn add(&mut self, row: MySqlRow) -> Result<usize> {
        let Self { layout, wires, builder, bytes, spare } = self;
        if wires.is_empty() {
            *wires = layout
                .columns
                .iter()
                .enumerate()
                .map(|(at, column)| Wire::of(&row, at, column))
                .collect::<Result<_>>()?;
        }
        for (at, wire) in wires.iter().enumerate() {
            let cell = cell(&row, at);
            *bytes += 4 + cell.map_or(0, <[u8]>::len);
            match (wire, cell) {
                (Wire::Text, Some(text)) => builder.push_text(at, text),
                (Wire::Digits, Some(digits)) => builder.push_digits(at, digits),
                (Wire::Signed, Some(number)) => builder.push(at, Value::Int(signed(number).ok_or_else(malformed)?)),
                _ => builder.push(at, wire.value(cell, spare)?),
            }
        }
        builder.end_row().map(|()| *bytes)
    }

    pub fn take(&mut self) -> Result<Batch> {
        let next = BatchBuilder::new(&self.layout, self.builder.rows() * 17 / 16);
        self.bytes = 0;
        std::mem::replace(&mut self.builder, next).finish()
    }
}
