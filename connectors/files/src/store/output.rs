//! A file that is being written, where no reader sees it yet.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// One file is recognised by this much of its beginning, so that a copy or a restored backup keeps its mark.
pub const HEAD_BYTES: usize = 4096;

/// A store's own way to take a file's bytes. Its calls may wait. Dropped unfinished, it leaves only garbage.
pub trait Upload: Write + Send {
    /// Makes the bytes durable. Returns what a publish needs to find them.
    fn finish(self: Box<Self>) -> io::Result<String>;
}

/// What [`Upload::finish`] returns for a file that lies in a stage.
pub fn name(path: &std::path::Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

/// Only a later claim takes a file away while it is being written.
fn blame(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::NotFound { io::Error::other(engine_contract::Error::fenced()) } else { error }
}

pub struct Output {
    upload: Box<dyn Upload>,
    head: Vec<u8>,
    written: Arc<AtomicU64>,
}

impl Output {
    pub fn new(upload: Box<dyn Upload>) -> Self {
        Self { upload, head: Vec::new(), written: Arc::default() }
    }

    /// Counts its bytes, also after a format's writer has taken it.
    pub fn meter(&self) -> Arc<AtomicU64> {
        self.written.clone()
    }

    /// As [`Upload::finish`], and the file's first bytes.
    pub fn finish(self) -> io::Result<(String, Vec<u8>)> {
        Ok((self.upload.finish().map_err(blame)?, self.head))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = self.upload.write(bytes).map_err(blame)?;
        self.head.extend_from_slice(&bytes[..taken.min(HEAD_BYTES - self.head.len())]);
        self.written.fetch_add(taken as u64, Ordering::Relaxed);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
