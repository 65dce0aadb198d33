//! `orc-rust` trusts its input: it panics on damaged bytes, and allocates whatever a length asks for.

use std::cell::Cell;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use bytes::Bytes;
use engine_contract::{Error, Result};
use orc_rust::reader::ChunkReader;

use crate::formats::records;
use crate::store::{Opened, Stored};

thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });

pub type Fault = Box<dyn std::error::Error>;

pub fn damaged(file: &Stored, error: impl std::fmt::Display) -> Error {
    records::damaged(file, "ORC", error)
}

/// Runs `decode`. A panic in it is not printed, and is an error of the file like any other.
pub fn guarded<T>(file: &Stored, decode: impl FnOnce() -> Result<T, Fault>) -> Result<T> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    EXPECTED.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    EXPECTED.set(false);
    outcome.unwrap_or_else(|_| Err("its bytes cannot be decoded".into())).map_err(|error| damaged(file, error))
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
