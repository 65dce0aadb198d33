//! `orc-rust` trusts its input: it panics on damaged bytes, and allocates whatever a length asks for.

use std::io;

use bytes::Bytes;
use engine_contract::{Error, Result};
use orc_rust::reader::ChunkReader;

pub use crate::formats::panics::Fault;
use crate::formats::{panics, records};
use crate::store::{Opened, Stored};

pub fn damaged(file: &Stored, error: impl std::fmt::Display) -> Error {
    records::damaged(file, "ORC", error)
}

pub fn guarded<T>(file: &Stored, decode: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    panics::catch(decode).map_err(|error| damaged(file, error))
}

/// A file that checks each range before it allocates.
pub struct Checked {
    pub file: Opened,
    /// An offset, and the bytes that stand in for the range which starts there.
    pub replaced: Option<(u64, Bytes)>,
}

impl ChunkReader for Checked {
    type T = Opened;

    fn len(&self) -> u64 {
        self.file.bytes()
    }

    fn get_read(&self, start: u64) -> io::Result<Opened> {
        Ok(self.file.from(start))
    }

    fn get_bytes(&self, start: u64, length: u64) -> io::Result<Bytes> {
        match &self.replaced {
            Some((offset, bytes)) if *offset == start && length > 0 => Ok(bytes.clone()),
            _ => self.file.range(start, length as usize),
        }
    }
}
