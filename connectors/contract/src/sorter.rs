//! Sorts any number of small entries in flat memory: runs in a temporary file, which are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use tempfile::SpooledTempFile;

use crate::Error;

const RUN_BYTES: usize = 6 << 20;
/// For all the runs together, while they are merged.
const MERGE_BYTES: usize = 8 << 20;

pub fn no_scratch(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot use a temporary file: {error}")).help("set `TMPDIR` to a folder with more room")
}

/// Nothing is sorted before [`Sorter::sorted`], so entries that are never read cost little.
pub struct Sorter<const WORDS: usize>(BufWriter<SpooledTempFile>);

impl<const WORDS: usize> Default for Sorter<WORDS> {
    fn default() -> Self {
        Self(BufWriter::with_capacity(64 << 10, SpooledTempFile::new(RUN_BYTES)))
    }
}

fn write<const WORDS: usize>(out: &mut impl Write, entry: [u64; WORDS]) -> io::Result<()> {
    out.write_all(entry.map(u64::to_ne_bytes).as_flattened())
}

fn read<const WORDS: usize>(file: &mut SpooledTempFile, range: Range<u64>) -> io::Result<Vec<[u64; WORDS]>> {
    let mut raw = vec![[[0; 8]; WORDS]; (range.end - range.start) as usize / (WORDS * 8)];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(raw.as_flattened_mut().as_flattened_mut())?;
    Ok(raw.into_iter().map(|entry| entry.map(u64::from_ne_bytes)).collect())
}

impl<const WORDS: usize> Sorter<WORDS> {
    const ENTRY: usize = WORDS * 8;

    pub fn add(&mut self, entry: [u64; WORDS]) -> io::Result<()> {
        write(&mut self.0, entry)
    }

    pub fn sorted(mut self) -> io::Result<Sorted<WORDS>> {
        let (length, step) = (self.0.seek(SeekFrom::End(0))?, RUN_BYTES / Self::ENTRY * Self::ENTRY);
        let mut runs = Vec::new();
        for start in (0..length).step_by(step) {
            let unread = start..length.min(start + step as u64);
            self.0.flush()?;
            let mut entries = read::<WORDS>(self.0.get_mut(), unread.clone())?;
            entries.sort_unstable();
            self.0.seek(SeekFrom::Start(start))?;
            entries.into_iter().try_for_each(|entry| write(&mut self.0, entry))?;
            runs.push(Run { unread, buffer: Vec::new() });
        }
        let share = ((MERGE_BYTES / Self::ENTRY / runs.len().max(1)).max(16) * Self::ENTRY) as u64;
        let mut sorted = Sorted { file: self.0.into_inner()?, runs, share, heads: BinaryHeap::new() };
        (0..sorted.runs.len()).try_for_each(|run| sorted.advance(run))?;
        Ok(sorted)
    }
}

/// A sorted run, and the part of it that is in memory, last entry first.
struct Run<const WORDS: usize> {
    unread: Range<u64>,
    buffer: Vec<[u64; WORDS]>,
}

pub struct Sorted<const WORDS: usize> {
    file: SpooledTempFile,
    runs: Vec<Run<WORDS>>,
    share: u64,
    heads: BinaryHeap<Reverse<([u64; WORDS], usize)>>,
}

impl<const WORDS: usize> Sorted<WORDS> {
    fn advance(&mut self, at: usize) -> io::Result<()> {
        let Run { unread, buffer } = &mut self.runs[at];
        if buffer.is_empty() && !unread.is_empty() {
            let end = unread.end.min(unread.start + self.share);
            *buffer = read(&mut self.file, unread.start..end)?;
            buffer.reverse();
            unread.start = end;
        }
        self.heads.extend(buffer.pop().map(|entry| Reverse((entry, at))));
        Ok(())
    }

    /// Takes the least entry, if it is wanted.
    pub fn take_if(&mut self, wanted: impl FnOnce(&[u64; WORDS]) -> bool) -> io::Result<Option<[u64; WORDS]>> {
        let Some(&Reverse((entry, at))) = self.heads.peek().filter(|head| wanted(&head.0.0)) else { return Ok(None) };
        self.heads.pop();
        self.advance(at).map(|()| Some(entry))
    }

    pub fn take(&mut self) -> io::Result<Option<[u64; WORDS]>> {
        self.take_if(|_| true)
    }
}
