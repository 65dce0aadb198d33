//! Numbers and strings as Hadoop's `Writable`s hold them.

use std::io::{self, Read};

use crate::formats::compression::{invalid, read_exactly};
use crate::formats::records::LONGEST;

#[inline]
pub fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

#[inline]
pub fn bounded(length: i64) -> io::Result<usize> {
    let length = usize::try_from(length).ok().filter(|length| *length <= LONGEST);
    length.ok_or_else(|| invalid(format!("a length is negative, or over {} MiB", LONGEST >> 20)))
}

/// A length in four bytes.
#[inline]
pub fn length(input: &mut impl Read) -> io::Result<usize> {
    bounded(i32::from_be_bytes(array(input)?).into())
}

/// A length in one byte, or in as many more as that one says.
#[inline]
pub fn short_length(input: &mut impl Read) -> io::Result<usize> {
    match i8::from_be_bytes(array(input)?) {
        first @ -116..=-113 => {
            let more =
                (0..-112 - first).try_fold(0, |length, _| array(input).map(|[byte]| length << 8 | i64::from(byte)));
            bounded(more?)
        }
        first => bounded(first.into()),
    }
}

pub fn read_sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let (length, mut bytes) = (short_length(input)?, Vec::new());
    read_exactly(input, length, &mut bytes).map(|()| bytes)
}

#[inline]
pub fn write_short_length(length: usize, out: &mut Vec<u8>) {
    if length < 128 {
        return out.push(length as u8);
    }
    let bytes = &(length as u64).to_be_bytes()[(length as u64).leading_zeros() as usize / 8..];
    out.push((-112 - bytes.len() as i8) as u8);
    out.extend_from_slice(bytes);
}

#[inline]
pub fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    write_short_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}
