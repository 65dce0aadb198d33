//! The one text form of each value: ISO 8601 with a space, and PostgreSQL's words where ISO has none.

use std::fmt;

use super::calendar::{self, DAY, SECOND};
use super::{Interval, Value};

impl Value<'_> {
    /// Appends the text that [`super::parse`] and the databases read back to the same value. Bytes become `\x` and hex.
    #[inline]
    pub fn write_text(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Null => out.extend_from_slice(b"NULL"),
            Self::Bool(flag) => out.extend_from_slice(if flag { b"true" } else { b"false" }),
            Self::Int(number) => integer(number, out),
            Self::UInt(number) => integer(number, out),
            Self::Float32(number) if number.is_finite() => float(number, out),
            Self::Float64(number) if number.is_finite() => float(number, out),
            Self::Float32(number) => out.extend_from_slice(not_finite(number.into()).as_bytes()),
            Self::Float64(number) => out.extend_from_slice(not_finite(number).as_bytes()),
            Self::Decimal { units, scale } => decimal(units, scale.into(), out),
            Self::Number(text) | Self::Text(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) => {
                out.extend_from_slice(b"\\x");
                hex(bytes, out);
            }
            Self::Date(i32::MAX) | Self::Timestamp(i64::MAX) | Self::Instant(i64::MAX) => out.extend(b"infinity"),
            Self::Date(i32::MIN) | Self::Timestamp(i64::MIN) | Self::Instant(i64::MIN) => out.extend(b"-infinity"),
            Self::Date(days) => moment(days, None, "", out),
            Self::Time(micros) => clock(micros.unsigned_abs(), out),
            Self::Timestamp(micros) => moment(micros.div_euclid(DAY) as i32, Some(micros.rem_euclid(DAY)), "", out),
            Self::Instant(micros) => moment(micros.div_euclid(DAY) as i32, Some(micros.rem_euclid(DAY)), "+00:00", out),
            Self::Interval(span) => interval(span, out),
            Self::Uuid(bytes) => {
                for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                    if group.start > 0 {
                        out.push(b'-');
                    }
                    hex(&bytes[group], out);
                }
            }
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}

pub(super) fn not_finite(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}

#[inline]
fn integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

fn float(number: impl zmij::Float, out: &mut Vec<u8>) {
    out.extend_from_slice(zmij::Buffer::new().format_finite(number).as_bytes());
}

fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    out.extend(bytes.iter().flat_map(|byte| [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]));
}

#[inline]
fn decimal(units: i128, scale: usize, out: &mut Vec<u8>) {
    if units < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(units.unsigned_abs()) {
        Ok(small) => buffer.format(small),
        Err(_) => buffer.format(units.unsigned_abs()),
    };
    let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

#[inline]
fn pair(number: u32) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

#[inline]
fn moment(days: i32, time: Option<i64>, zone: &str, out: &mut Vec<u8>) {
    let (year, month, day) = calendar::civil(days);
    let shown = if year > 0 { year } else { 1 - year }.unsigned_abs();
    if shown > 9999 {
        integer(shown / 10_000, out);
    }
    let ([c1, c2], [y1, y2], [m1, m2], [d1, d2]) = (pair(shown / 100), pair(shown), pair(month), pair(day));
    out.extend_from_slice(&[c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2]);
    if let Some(micros) = time {
        out.push(b' ');
        clock(micros.unsigned_abs(), out);
        out.extend_from_slice(zone.as_bytes());
    }
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / SECOND as u64, (micros % SECOND as u64) as u32);
    let hours = seconds / 3600;
    if hours < 10 {
        out.push(b'0');
    }
    integer(hours, out);
    let ([m1, m2], [s1, s2]) = (pair((seconds / 60 % 60) as u32), pair((seconds % 60) as u32));
    out.extend_from_slice(&[b':', m1, m2, b':', s1, s2]);
    if fraction != 0 {
        out.push(b'.');
        out.extend([fraction / 10_000, fraction / 100, fraction].into_iter().flat_map(pair));
    }
}

fn interval(span: Interval, out: &mut Vec<u8>) {
    let start = out.len();
    let mut after_negative = false;
    for (count, unit) in [(span.months / 12, "year"), (span.months % 12, "mon"), (span.days, "day")] {
        if count != 0 {
            let sign = if after_negative && count > 0 { "+" } else { "" };
            out.extend(format!("{sign}{count} {unit}{} ", if count == 1 { "" } else { "s" }).bytes());
            after_negative = count < 0;
        }
    }
    if span.micros == 0 && out.len() > start {
        out.pop();
        return;
    }
    if span.micros < 0 {
        out.push(b'-');
    } else if after_negative {
        out.push(b'+');
    }
    clock(span.micros.unsigned_abs(), out);
}
