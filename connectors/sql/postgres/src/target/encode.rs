//! Batches into COPY's binary and text forms.

use engine_contract::value::decimal::{Digits, POWERS};
use engine_contract::{Batch, Error, Layout, Result, Value};

use crate::types::{EPOCH_DAYS, EPOCH_MICROS, oid};

/// `oids` holds the base type of each field.
pub(super) fn binary(batch: &Batch, layout: &Layout, oids: &[u32]) -> Result<Vec<u8>> {
    let columns = batch.cells(layout)?;
    let mut out = Vec::with_capacity(batch.bytes() + batch.rows * (2 + 6 * columns.len()));
    for row in 0..batch.rows {
        out.extend_from_slice(&(columns.len() as u16).to_be_bytes());
        for (cells, oid) in columns.iter().zip(oids) {
            cell(cells.get(row), *oid, &mut out)?;
        }
    }
    Ok(out)
}

#[inline(always)]
fn word(bits: u32, out: &mut Vec<u8>) {
    out.extend_from_slice(&(4 << 32 | u64::from(bits)).to_be_bytes());
}

#[inline(always)]
fn sized(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(bytes.len() as u32).to_be_bytes());
    out.extend_from_slice(bytes);
}

#[inline(always)]
fn cell(value: Value<'_>, oid: u32, out: &mut Vec<u8>) -> Result<()> {
    match value {
        Value::Null => out.extend_from_slice(&(-1i32).to_be_bytes()),
        Value::Bool(flag) => sized(&[flag.into()], out),
        Value::Int(number) if oid == oid::INT4 => word(number as u32, out),
        Value::Int(number) if oid == oid::INT2 => sized(&(number as i16).to_be_bytes(), out),
        Value::Int(number) | Value::Time(number) => sized(&number.to_be_bytes(), out),
        Value::Float32(number) => word(number.to_bits(), out),
        Value::Float64(number) => sized(&number.to_be_bytes(), out),
        Value::Decimal { units, scale } => match u64::try_from(units.unsigned_abs()) {
            Ok(magnitude) if magnitude < u64::MAX / 1000 => short_numeric(magnitude, units < 0, scale, out),
            _ => long_numeric(&value.to_string(), out)?,
        },
        Value::UInt(_) => long_numeric(&value.to_string(), out)?,
        Value::Number(text) => long_numeric(text, out)?,
        Value::Text(text) if oid == oid::JSONB => {
            out.extend_from_slice(&(text.len() as u32 + 1).to_be_bytes());
            out.push(1);
            out.extend_from_slice(text.as_bytes());
        }
        Value::Text(text) => sized(text.as_bytes(), out),
        Value::Bytes(bytes) => sized(bytes, out),
        Value::Date(days @ (i32::MIN | i32::MAX)) => word(days as u32, out),
        Value::Date(days) => word((days - EPOCH_DAYS) as u32, out),
        Value::Timestamp(micros) | Value::Instant(micros) => {
            sized(
                &if micros == i64::MIN || micros == i64::MAX { micros } else { micros - EPOCH_MICROS }.to_be_bytes(),
                out,
            );
        }
        Value::Interval(span) => {
            let bits = u128::from(span.micros as u64) << 64
                | u128::from(span.days as u32) << 32
                | u128::from(span.months as u32);
            sized(&bits.to_be_bytes(), out);
        }
        Value::Uuid(bytes) => sized(&bytes, out),
    }
    Ok(())
}

#[inline(always)]
fn numeric_header(digits: usize, weight: i64, sign: u16, scale: u16, out: &mut Vec<u8>) {
    out.extend_from_slice(&(8 + 2 * digits as u32).to_be_bytes());
    let header = (digits as u64) << 48 | u64::from(weight as u16) << 32 | u64::from(sign) << 16 | u64::from(scale);
    out.extend_from_slice(&header.to_be_bytes());
}

#[inline(always)]
fn short_numeric(magnitude: u64, negative: bool, scale: u8, out: &mut Vec<u8>) {
    // Digits are in base 10,000, so the fraction is padded to a multiple of four places.
    let mut rest = magnitude * POWERS[usize::from(scale.next_multiple_of(4) - scale)] as u64;
    let (mut digits, mut first) = ([[0; 2]; 5], 5);
    while rest > 0 {
        first -= 1;
        digits[first] = ((rest % 10_000) as u16).to_be_bytes();
        rest /= 10_000;
    }
    let weight = 4 - first as i64 - i64::from(scale.div_ceil(4));
    numeric_header(5 - first, weight, if negative { 0x4000 } else { 0 }, scale.into(), out);
    digits[first..].iter().for_each(|digit| out.extend_from_slice(digit));
}

#[inline(never)]
fn long_numeric(text: &str, out: &mut Vec<u8>) -> Result<()> {
    if let Some((_, sign)) =
        [("NaN", 0xc000), ("Infinity", 0xd000), ("-Infinity", 0xf000)].into_iter().find(|(word, _)| *word == text)
    {
        numeric_header(0, 0, sign, 0, out);
        return Ok(());
    }
    let number = Digits::parse(text).ok().filter(|number| number.scale < 1 << 14);
    let number = number
        .ok_or_else(|| Error::new(format!("{} has more digits than `numeric` holds", Value::Number(text).shown())))?;
    let (weight, last) = ((number.whole_digits() - 1).div_euclid(4), (-number.fraction_digits()).div_euclid(4));
    numeric_header(
        (weight - last + 1).max(0) as usize,
        weight,
        if number.negative { 0x4000 } else { 0 },
        number.scale as u16,
        out,
    );
    for power in (last..=weight).rev() {
        let digit = (0..4).rev().fold(0, |digit, place| digit * 10 + u16::from(number.at(power * 4 + place)));
        out.extend_from_slice(&digit.to_be_bytes());
    }
    Ok(())
}

pub(super) fn text(batch: &Batch, layout: &Layout) -> Result<Vec<u8>> {
    let columns = batch.cells(layout)?;
    let mut out = Vec::with_capacity(batch.bytes() * 2);
    for row in 0..batch.rows {
        for (index, cells) in columns.iter().enumerate() {
            match cells.get(row) {
                Value::Null => out.extend_from_slice(b"\\N"),
                Value::Text(text) => escape(text.as_bytes(), &mut out),
                bytes @ Value::Bytes(_) => {
                    out.push(b'\\');
                    bytes.write_text(&mut out);
                }
                other => other.write_text(&mut out),
            }
            out.push(if index + 1 == columns.len() { b'\n' } else { b'\t' });
        }
    }
    Ok(out)
}

fn escape(text: &[u8], out: &mut Vec<u8>) {
    for byte in text {
        match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => out.push(*byte),
        }
    }
}
