//! What the formats of lines share: bytes to text and back, chunks, rows that are at fault, and evidence for types.

mod chunks;
pub mod ebcdic;
mod faults;
mod packing;
mod sink;
pub mod types;

use engine_contract::Error;

use crate::store::Stored;
pub use chunks::{Body, Chunk, LONGEST_ROW, Rows, Surveyed};
pub use faults::Faults;
pub use packing::{Packing, unreadable};
pub use sink::Sink;

/// A writer keeps this much before it goes to the store.
pub const WRITE_BYTES: usize = 1 << 20;

pub fn place(file: &Stored, line: u64) -> String {
    format!("{}, line {line}", file.path.display())
}

pub fn at_line(error: Error, file: &Stored, line: u64) -> Error {
    error.detail("file", place(file, line))
}

/// The bytes that hex digits spell.
pub fn unhex<'a>(digits: &str, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let (pairs, []) = digits.as_bytes().as_chunks::<2>() else { return None };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    out.clear();
    for [high, low] in pairs {
        out.push((digit(*high)? << 4 | digit(*low)?) as u8);
    }
    Some(out)
}

/// Of a row. Each takes more memory than its delimiter.
pub const MOST_FIELDS: usize = 100_000;

pub fn too_many_fields() -> engine_contract::Error {
    engine_contract::Error::new(format!("a row has more than {MOST_FIELDS} fields"))
        .help("check the file's format, its delimiter and its line ends")
}
