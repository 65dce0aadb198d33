//! Rows between two SQLite files: each cell as it is stored, text that is not UTF-8 included.

use engine_contract::{Error, Result};
use rusqlite::types::ValueRef;

#[inline]
pub fn write(cell: ValueRef<'_>, out: &mut Vec<u8>) {
    let (tag, word, body): (u8, u64, &[u8]) = match cell {
        ValueRef::Null => (0, 0, &[]),
        ValueRef::Integer(number) => (1, number as u64, &[]),
        ValueRef::Real(number) => (2, number.to_bits(), &[]),
        ValueRef::Text(bytes) => (3, bytes.len() as u64, bytes),
        ValueRef::Blob(bytes) => (4, bytes.len() as u64, bytes),
    };
    out.push(tag);
    out.extend_from_slice(&word.to_le_bytes());
    out.extend_from_slice(body);
}

/// The `count` cells of a batch, row after row.
pub fn read(mut bytes: &[u8], count: usize) -> Result<Vec<ValueRef<'_>>> {
    let mut cells = Vec::with_capacity(count);
    cells.extend(std::iter::from_fn(|| next(&mut bytes)));
    if cells.len() == count { Ok(cells) } else { Err(Error::new("a batch of SQLite rows is damaged")) }
}

#[inline]
fn next<'a>(bytes: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    let tag = *bytes.split_off_first()?;
    let word = u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?);
    match tag {
        0 => Some(ValueRef::Null),
        1 => Some(ValueRef::Integer(word as i64)),
        2 => Some(ValueRef::Real(f64::from_bits(word))),
        3 => bytes.split_off(..word as usize).map(ValueRef::Text),
        4 => bytes.split_off(..word as usize).map(ValueRef::Blob),
        _ => None,
    }
}
