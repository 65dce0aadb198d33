//! Binary COPY rows into values.

use std::fmt::Write;
use std::sync::Arc;

use engine_contract::value::decimal::POWERS;
use engine_contract::{Batch, BatchBuilder, Error, Interval, Layout, Refusal, Result, Value};

use crate::types::{EPOCH_DAYS, EPOCH_MICROS, PgType, oid};

/// How a column's cells are encoded.
#[derive(Debug, Clone, Copy)]
pub(super) enum Wire {
    Bool,
    Int2,
    Int4,
    Int8,
    Float4,
    Float8,
    Numeric,
    Text,
    Jsonb,
    Bytes,
    Date,
    Time,
    Timestamp,
    Instant,
    Interval,
    Uuid,
}

impl Wire {
    pub fn of(ty: &PgType) -> Self {
        match ty.oid {
            oid::BOOL => Self::Bool,
            oid::INT2 => Self::Int2,
            oid::INT4 => Self::Int4,
            oid::INT8 => Self::Int8,
            oid::FLOAT4 => Self::Float4,
            oid::FLOAT8 => Self::Float8,
            oid::NUMERIC => Self::Numeric,
            oid::JSONB => Self::Jsonb,
            oid::BYTEA => Self::Bytes,
            oid::DATE => Self::Date,
            oid::TIME => Self::Time,
            oid::TIMESTAMP => Self::Timestamp,
            oid::TIMESTAMPTZ => Self::Instant,
            oid::INTERVAL => Self::Interval,
            oid::UUID => Self::Uuid,
            _ => Self::Text,
        }
    }
}

#[inline(always)]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

pub(crate) fn row_length(row: &[u8]) -> Option<usize> {
    let mut rest = row;
    for _ in 0..u16::from_be_bytes(take(&mut rest)?) {
        let length = i32::from_be_bytes(take(&mut rest)?);
        rest = rest.get(length.max(0) as usize..)?;
    }
    Some(row.len() - rest.len())
}

pub(super) fn decode(mut bytes: &[u8], rows: usize, wires: &[Wire], layout: &Arc<Layout>) -> Result<Batch> {
    let mut builder = BatchBuilder::new(layout, rows);
    while !bytes.is_empty() {
        row(&mut bytes, wires, &mut builder)
            .ok_or_else(|| Error::new("the server sent a row that does not match its columns' types"))?;
        builder.end_row()?;
    }
    builder.finish()
}

#[inline(always)]
fn row(bytes: &mut &[u8], wires: &[Wire], out: &mut BatchBuilder) -> Option<()> {
    (usize::from(u16::from_be_bytes(take(bytes)?)) == wires.len()).then_some(())?;
    for (column, wire) in wires.iter().enumerate() {
        let Ok(length) = usize::try_from(i32::from_be_bytes(take(bytes)?)) else {
            out.push(column, Value::Null);
            continue;
        };
        let mut cell = bytes.split_off(..length)?;
        let long = || cell.try_into().ok().map(i64::from_be_bytes);
        let word = || cell.try_into().ok().map(i32::from_be_bytes);
        match wire {
            Wire::Int4 => out.push(column, Value::Int(word()?.into())),
            Wire::Int8 => out.push(column, Value::Int(long()?)),
            Wire::Text => out.push_text(column, cell),
            Wire::Numeric => numeric(cell, column, out)?,
            Wire::Float8 => out.push(column, Value::Float64(f64::from_bits(long()? as u64))),
            Wire::Date => out.push(
                column,
                Value::Date(word().map(|days| if days == i32::MIN { days } else { days.saturating_add(EPOCH_DAYS) })?),
            ),
            Wire::Timestamp | Wire::Instant => {
                let micros = long()?;
                match if micros == i64::MIN || micros == i64::MAX {
                    Some(micros)
                } else {
                    micros.checked_add(EPOCH_MICROS)
                } {
                    Some(micros) if matches!(wire, Wire::Instant) => out.push(column, Value::Instant(micros)),
                    Some(micros) => out.push(column, Value::Timestamp(micros)),
                    None => out.refuse(column, Value::Number("a time after the year 294247"), Refusal::OutOfRange),
                }
            }
            Wire::Bool => out.push_rare(column, Value::Bool(*cell.first()? != 0)),
            Wire::Int2 => out.push_rare(column, Value::Int(i16::from_be_bytes(cell.try_into().ok()?).into())),
            Wire::Float4 => out.push_rare(column, Value::Float32(f32::from_bits(word()? as u32))),
            // The first byte is the version of the format.
            Wire::Jsonb => out.push_rare(column, Value::Text(str::from_utf8(cell.get(1..)?).ok()?)),
            Wire::Bytes => out.push_rare(column, Value::Bytes(cell)),
            Wire::Time => out.push_rare(column, Value::Time(long()?)),
            Wire::Uuid => out.push_rare(column, Value::Uuid(cell.try_into().ok()?)),
            Wire::Interval => {
                let micros = i64::from_be_bytes(take(&mut cell)?);
                let (days, months) = (i32::from_be_bytes(take(&mut cell)?), i32::from_be_bytes(take(&mut cell)?));
                let value = match (months, micros) {
                    (i32::MAX, i64::MAX) => Value::Text("infinity"),
                    (i32::MIN, i64::MIN) => Value::Text("-infinity"),
                    _ => Value::Interval(Interval { months, days, micros }),
                };
                out.push_rare(column, value);
            }
        }
    }
    Some(())
}

/// A count of digits in base 10,000, the power of the first, a sign, the decimal scale, and the digits.
#[inline(always)]
fn numeric(mut cell: &[u8], column: usize, out: &mut BatchBuilder) -> Option<()> {
    let mut next = || take(&mut cell).map(u16::from_be_bytes);
    let (_, weight, sign, scale) = (next()?, i32::from(next()? as i16), next()?, next()?);
    let (digits, _) = cell.as_chunks::<2>();
    // How many decimal places lie between the last digit and the scale.
    let shift = i32::from(scale) + 4 * (weight + 1 - digits.len() as i32);
    if sign > 0x4000 || digits.len() > 4 || scale > 38 || !(-3..=20).contains(&shift) {
        out.push_rare(column, Value::Number(&long_numeric(digits, weight, sign, scale)));
        return Some(());
    }
    let whole = digits.iter().fold(0u64, |whole, digit| whole * 10_000 + u64::from(u16::from_be_bytes(*digit)));
    let units = match shift {
        -3 => (whole / 1000).into(),
        -2 => (whole / 100).into(),
        -1 => (whole / 10).into(),
        _ => i128::from(whole) * POWERS[shift as usize],
    };
    out.push(column, Value::Decimal { units: if sign == 0 { units } else { -units }, scale: scale as u8 });
    Some(())
}

#[cold]
fn long_numeric(digits: &[[u8; 2]], weight: i32, sign: u16, scale: u16) -> String {
    let mut text = String::from(match sign {
        0 => "",
        0x4000 => "-",
        0xd000 => return "Infinity".into(),
        0xf000 => return "-Infinity".into(),
        _ => return "NaN".into(),
    });
    let at = |power: i32| {
        usize::try_from(weight - power)
            .ok()
            .and_then(|index| digits.get(index))
            .map_or(0, |digit| u16::from_be_bytes(*digit))
    };
    let first = weight.max(0);
    for power in (-i32::from(scale.div_ceil(4))..=first).rev() {
        let point = if power == -1 { "." } else { "" };
        let _ = write!(text, "{point}{:0width$}", at(power), width = if power == first { 1 } else { 4 });
    }
    text.truncate(text.len() - usize::from(scale.next_multiple_of(4) - scale));
    text
}
