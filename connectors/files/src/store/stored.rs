//! One version of a file, and reading it as it was when it was listed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{failed, if_present};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stored {
    /// As messages show it: on a remote store, a URL without credentials.
    pub path: PathBuf,
    pub bytes: u64,
    /// Microseconds since 1970.
    pub modified: i64,
    /// What else the store knows that changes with the file.
    pub version: String,
}

impl Stored {
    pub(super) fn described(path: &Path, metadata: &Metadata) -> Self {
        let modified = metadata.mtime().saturating_mul(1_000_000) + metadata.mtime_nsec() / 1000;
        let version = format!("{}.{}", metadata.ino(), metadata.mtime_nsec());
        Self { path: path.into(), bytes: metadata.len(), modified, version }
    }

    pub fn open(&self) -> Result<Opened> {
        let file = if_present(File::open(&self.path)).map_err(failed("read", &self.path))?;
        let file = file.ok_or_else(|| self.changed())?;
        let metadata = file.metadata().map_err(failed("read", &self.path))?;
        if Self::described(&self.path, &metadata) != *self {
            return Err(self.changed());
        }
        Ok(Opened { file: file.into(), at: 0, bytes: self.bytes })
    }

    pub fn check_unchanged(&self) -> Result<()> {
        self.open().map(drop)
    }

    /// A fingerprint of its content, which a new time stamp does not change.
    pub fn digest(&self) -> Result<String> {
        let (mut file, mut hash, mut buffer) = (self.open()?, xxhash_rust::xxh3::Xxh3::new(), vec![0; 1 << 18]);
        while let length @ 1.. = file.read(&mut buffer).map_err(failed("read", &self.path))? {
            hash.update(&buffer[..length]);
        }
        self.check_unchanged().map(|()| format!("{:032x}", hash.digest128()))
    }

    fn changed(&self) -> Error {
        Error::new(format!("`{}` changed while it was being read", self.path.display()))
            .help("run the job again once the file is complete")
    }
}

/// Its calls may wait. A clone has a position of its own.
#[derive(Clone)]
pub struct Opened {
    file: Arc<File>,
    at: u64,
    bytes: u64,
}

impl Opened {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn from(&self, start: u64) -> Self {
        Self { at: start, ..self.clone() }
    }

    /// Fails before it allocates if the file is shorter.
    pub fn range(&self, start: u64, length: usize) -> io::Result<Bytes> {
        if start.saturating_add(length as u64) > self.bytes {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, start).map(|()| bytes.into())
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.at).inspect(|read| self.at += *read as u64)
    }
}

impl Seek for Opened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.bytes.checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        self.at = at.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.at)
    }
}
