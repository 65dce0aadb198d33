//! Turns a row into hashes that are equal exactly when its values are, whichever system holds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use engine_contract::value::decimal::Digits;
use engine_contract::{Batch, Cells, Column, Field, JsonStorage, Layout, Range, Result, Type, Value};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

/// A deeper part of a document is compared as it is written.
const DEEPEST_JSON: usize = 64;

/// What of a column's text does not count, since the target does not keep it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Form {
    Exact,
    /// Trailing spaces.
    Padded,
    /// Spacing, and the order of keys.
    Json,
    /// The type: each value counts by its text.
    Untyped,
}

impl Form {
    pub fn of(source: &Column, field: &Field, stored: &Column) -> Self {
        match field.ty {
            // Between columns of one declared type, a value keeps its own.
            Type::Any if (&source.native.kind, &source.native.name) == (&stored.native.kind, &stored.native.name) => {
                Self::Exact
            }
            Type::Any => Self::Untyped,
            Type::Json if field.limits.json != JsonStorage::Verbatim => Self::Json,
            Type::Text { max_chars: Some(_) }
                if ["char(", "character("].iter().any(|name| field.native.starts_with(name)) =>
            {
                Self::Padded
            }
            _ => Self::Exact,
        }
    }

    #[inline(always)]
    pub fn write(self, value: Value<'_>, out: &mut Vec<u8>) {
        match (self, value) {
            (Self::Exact, Value::Int(number) | Value::Timestamp(number) | Value::Instant(number)) => {
                put(1, number.to_le_bytes(), out)
            }
            (Self::Exact, Value::Date(days)) => put(1, days.to_le_bytes(), out),
            (Self::Exact, Value::Decimal { units, .. }) => put(1, units.to_le_bytes(), out),
            (Self::Exact, Value::Text(text)) => {
                put(2, (text.len() as u32).to_le_bytes(), out);
                out.extend_from_slice(text.as_bytes());
            }
            (_, Value::Null) => out.push(0),
            _ => self.write_text(value, out),
        }
    }

    #[inline(never)]
    fn write_text(self, value: Value<'_>, out: &mut Vec<u8>) {
        put(3, [0; 4], out);
        let start = out.len();
        match (self, value) {
            (Self::Padded, Value::Text(text)) => out.extend_from_slice(text.trim_end_matches(' ').as_bytes()),
            (Self::Json, Value::Text(text)) => json(text, DEEPEST_JSON, out),
            (Self::Exact, Value::Bytes(bytes)) => {
                out[start - 5] = 4;
                out.extend_from_slice(bytes)
            }
            (_, Value::Bool(flag)) => out.push(b'0' + u8::from(flag)),
            (_, Value::Date(_) | Value::Instant(_)) => {
                Value::Timestamp(value.micros().unwrap_or_default()).write_text(out)
            }
            // Adding zero takes the sign from a zero.
            (_, Value::Float32(number)) => Value::Float32(number + 0.0).write_text(out),
            (_, Value::Float64(number)) => Value::Float64(number + 0.0).write_text(out),
            _ => value.write_text(out),
        }
        let is_number =
            matches!(value, Value::Number(_) | Value::Decimal { .. } | Value::Float32(_) | Value::Float64(_));
        if is_number && out[start..].contains(&b'.') && !out[start..].contains(&b'e') {
            while out.pop_if(|last| *last == b'0').is_some() {}
            out.pop_if(|last| *last == b'.');
        }
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_le_bytes());
    }
}

#[inline(always)]
fn put<const N: usize>(tag: u8, bytes: [u8; N], out: &mut Vec<u8>) {
    out.push(tag);
    out.extend_from_slice(&bytes);
}

fn json(text: &str, depth: usize, out: &mut Vec<u8>) {
    let text = text.trim();
    let inner = depth.checked_sub(1);
    if let Some((members, depth)) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok().zip(inner) {
        out.push(b'{');
        for (key, value) in members {
            out.extend_from_slice(format!("{key:?}").as_bytes());
            json(value.get(), depth, out);
        }
        out.push(b'}');
    } else if let Some((items, depth)) = serde_json::from_str::<Vec<&RawValue>>(text).ok().zip(inner) {
        out.push(b'[');
        items.iter().for_each(|item| json(item.get(), depth, out));
        out.push(b']');
    } else if let Ok(string) = serde_json::from_str::<String>(text) {
        out.extend_from_slice(format!("{string:?}").as_bytes());
    } else if let Ok(Digits { negative, digits, exponent, .. }) = Digits::parse(text) {
        out.extend_from_slice(format!("{negative}{digits:?}{exponent}").as_bytes());
    } else {
        out.extend_from_slice(text.as_bytes());
    }
    out.push(b',');
}

/// The same for both sides. Positions are among the compared columns, of which the key comes first.
pub(super) struct Digester {
    pub forms: Vec<Form>,
    /// With none, a row is its own key.
    pub key_width: usize,
    /// Among the source's rows of one key, the highest value of this column is the one that the target has.
    /// Under `append`, a lower one in the target is an older version.
    pub cursor: Option<usize>,
    /// A column, and the ranges outside which a row of the target is passed over.
    pub within: Option<(usize, Vec<Range>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Digest {
    pub key: u64,
    pub row: u64,
    pub rank: u64,
}

/// A number that sorts as the value does, if that is a time or a number.
fn rank(value: Value<'_>) -> u64 {
    let digits = || value.to_string().parse().ok().filter(|_| !matches!(value, Value::Text(_)));
    let number = value.micros().map(|micros| micros as f64).or_else(digits);
    number.map_or(0, |number| if number < 0.0 { !number.to_bits() } else { number.to_bits() | 1 << 63 })
}

impl Digester {
    /// Calls `each` with the cells, the position and the digest of each row.
    pub fn rows(
        &self,
        batch: &Batch,
        layout: &Arc<Layout>,
        is_target: bool,
        mut each: impl FnMut(&[Cells<'_>], usize, Digest),
    ) -> Result<()> {
        let (cells, mut bytes) = (batch.cells(layout)?, Vec::new());
        let within = self.within.as_ref().filter(|_| is_target);
        for row in 0..batch.rows {
            if within.is_some_and(|(column, ranges)| !ranges.iter().any(|range| range.holds(cells[*column].get(row)))) {
                continue;
            }
            bytes.clear();
            let mut key_end = None;
            for (at, (cells, form)) in cells.iter().zip(&self.forms).enumerate() {
                form.write(cells.get(row), &mut bytes);
                if at + 1 == self.key_width {
                    key_end = Some(bytes.len());
                }
            }
            let hash = xxh3_64(&bytes);
            let (key, rank) = (
                key_end.map_or(hash, |end| xxh3_64(&bytes[..end])),
                self.cursor.map_or(0, |at| rank(cells[at].get(row))),
            );
            each(&cells, row, Digest { key, row: hash, rank });
        }
        Ok(())
    }
}
