//! Cuts the text of a file into chunks of whole rows, which can be parsed side by side.

use std::io::Read;
use std::sync::Arc;

use engine_contract::file_options::Compression;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Packing, at_line, unreadable};
use crate::formats::Section;
use crate::formats::records::CHUNK_BYTES;
use crate::store::Stored;

/// Without a limit, one unclosed quote would pull the rest of a file into memory.
pub const LONGEST_ROW: usize = 128 << 20;

/// The rows of a file, as text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Body {
    pub file: Stored,
    pub packing: Packing,
    /// `\n`, with or without `\r` before it; or `\r` alone.
    pub newline: u8,
    /// Where the rows begin: the offset in the text, and the line.
    pub start: (u64, u64),
    #[serde(skip)]
    pub surveyed: Arc<Surveyed>,
}

/// What a pass over the whole file has left for the coordinator.
#[derive(Debug, Default)]
pub struct Surveyed {
    /// Its chunks, which spare another pass to split it.
    pub sections: Vec<Section>,
    /// Its first malformed row.
    pub flaw: Option<Error>,
}

pub struct Chunk {
    pub bytes: Vec<u8>,
    pub offset: u64,
    pub line: u64,
    /// The line ends in it.
    pub lines: u64,
}

impl Chunk {
    pub fn section(&self) -> Section {
        Section { range: self.offset..self.offset + self.bytes.len() as u64, first: self.line }
    }
}

impl Body {
    pub fn new(file: Stored, packing: Packing, newline: u8, start: (u64, u64)) -> Self {
        Self { file, packing, newline, start, surveyed: Arc::default() }
    }

    pub fn lines(&self, bytes: &[u8]) -> u64 {
        memchr::memchr_iter(self.newline, bytes).count() as u64
    }

    pub fn rough_rows(&self) -> Option<u64> {
        const SAMPLE: u64 = 256 << 10;
        let mut head = Vec::new();
        if self.packing.compression == Compression::None {
            self.file.open().ok()?.take(SAMPLE).read_to_end(&mut head).ok()?;
        }
        let lines = head.split(|byte| *byte == self.newline).filter(|line| !line.is_empty()).count() as u64;
        let rows = u128::from(lines.saturating_sub(self.start.1 - 1));
        Some((rows * u128::from(self.file.bytes)).checked_div(head.len() as u128)? as u64)
    }
}

/// A file of a format that tells where its rows end.
pub trait Rows {
    fn body(&self) -> &Body;

    /// The length of the whole rows at the start of `bytes`.
    fn whole(&self, bytes: &[u8]) -> usize;

    /// The likely cause of a row with no end.
    fn endless(&self) -> Error;

    /// Gives `take` the rows of a section, or all rows.
    fn chunks(&self, section: Option<Section>, take: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        cut(self, section, CHUNK_BYTES, take)
    }

    /// It reads the whole file, and so also shows that a compressed one is whole.
    fn last_chunk(&self) -> Result<Option<Chunk>> {
        let mut last = None;
        self.chunks(None, |chunk| {
            last = Some(chunk);
            Ok(())
        })?;
        Ok(last)
    }

    /// Sections of about `bytes` or less, each with its size. None for a file that must be read from its start.
    fn divide(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        let (body, mut sections) = (self.body(), Vec::new());
        if body.packing.is_seekable() {
            if bytes >= CHUNK_BYTES as u64 && !body.surveyed.sections.is_empty() {
                sections.clone_from(&body.surveyed.sections);
            } else {
                cut(self, None, (bytes as usize).clamp(1, CHUNK_BYTES), |chunk| {
                    sections.push(chunk.section());
                    Ok(())
                })?;
            }
        }
        let sized = |section: Section| (section.clone(), section.range.end - section.range.start);
        Ok(sections.into_iter().map(sized).collect())
    }
}

fn cut(
    rows: &(impl Rows + ?Sized),
    section: Option<Section>,
    size: usize,
    mut take: impl FnMut(Chunk) -> Result<()>,
) -> Result<()> {
    let body = rows.body();
    let Section { range, first: mut line } =
        section.unwrap_or(Section { range: body.start.0..u64::MAX, first: body.start.1 });
    let mut text = body.packing.open(&body.file, range.start)?.take(range.end - range.start);
    let (mut bytes, mut offset) = (Vec::new(), range.start);
    loop {
        // Doubling keeps the rescanning of a long row linear.
        let wanted = size.max(bytes.len());
        bytes.reserve_exact(wanted);
        let read = text.by_ref().take(wanted as u64).read_to_end(&mut bytes);
        let read = read.map_err(|error| at_line(unreadable(error), &body.file, line + body.lines(&bytes)))?;
        let ended = read < wanted;
        let whole = if ended { bytes.len() } else { rows.whole(&bytes) };
        if whole > 0 {
            let rest = bytes.split_off(whole);
            let lines = body.lines(&bytes);
            take(Chunk { bytes, offset, line, lines })?;
            (bytes, offset, line) = (rest, offset + whole as u64, line + lines);
        } else if bytes.len() >= LONGEST_ROW {
            let error = rows.endless().context(format!("a row is over {} MiB", LONGEST_ROW >> 20));
            return Err(at_line(error, &body.file, line));
        }
        if ended {
            return Ok(());
        }
    }
}
