//! Turns a file into UTF-8 text, cut into chunks of whole records that can be parsed side by side.

use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use engine_contract::batch::BATCH_BYTES;
use engine_contract::file_options::Compression;
use engine_contract::{Error, Result};
use serde::{Deserialize, Serialize};

use super::records::{Cell, Flaw, Records, is_empty_row};
use super::{Input, at_line};
use crate::formats::Section;
use crate::formats::compression::decompress;
use crate::store::{Stored, failed};

/// Parsed values take more room than their text.
const CHUNK_BYTES: usize = BATCH_BYTES * 3 / 4;
/// Without a limit, one unclosed quote would pull the rest of a file into memory.
pub const LONGEST_ROW: usize = 128 << 20;

/// What lies between a file's bytes and its text.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Packing {
    pub compression: Compression,
    encoding: String,
}

impl Packing {
    pub fn new(compression: Compression, encoding: Option<&'static Encoding>) -> Self {
        Self { compression, encoding: encoding.unwrap_or(UTF_8).name().into() }
    }

    /// A byte-order mark wins over the setting.
    pub fn of(file: &Stored, compression: Compression, encoding: Option<&'static Encoding>) -> Result<Self> {
        let mut start = Vec::new();
        let read = Self::new(compression, None).open(file, 0)?.take(3).read_to_end(&mut start);
        read.map_err(|error| at_line(unreadable(error), file, 1))?;
        Ok(Self::new(compression, Encoding::for_bom(&start).map(|(marked, _)| marked).or(encoding)))
    }

    pub fn encoding(&self) -> &'static Encoding {
        Encoding::for_label(self.encoding.as_bytes()).unwrap_or(UTF_8)
    }

    pub fn is_seekable(&self) -> bool {
        self.compression == Compression::None && self.encoding() == UTF_8
    }

    /// The text from `offset` on.
    pub fn open(&self, stored: &Stored, offset: u64) -> Result<Box<dyn Read>> {
        let (mut file, failed) = (stored.open()?, failed("read", &stored.path));
        if self.is_seekable() {
            file.seek(SeekFrom::Start(offset)).map_err(failed)?;
            return Ok(Box::new(file));
        }
        let mut text = decompress(self.compression, file).map_err(&failed)?;
        if self.encoding() != UTF_8 {
            text = Box::new(DecodeReaderBytesBuilder::new().encoding(Some(self.encoding())).build(text));
        }
        io::copy(&mut text.by_ref().take(offset), &mut io::sink()).map_err(failed)?;
        Ok(text)
    }

    /// The text, or the offset of the first fault and its error.
    pub fn check<'a>(&self, bytes: &'a [u8]) -> Result<&'a str, (usize, Error)> {
        let fault = |offset| {
            let fix = "set `csv.encoding` to the file's encoding, such as `windows-1252`; \
                       or `from.compression`, if it is compressed";
            (offset, Error::new(format!("the text is not valid {}", self.encoding)).help(fix))
        };
        let text = simdutf8::compat::from_utf8(bytes).map_err(|error| fault(error.valid_up_to()))?;
        // The decoder puts this character in place of bytes that it cannot decode.
        let replaced = (self.encoding() != UTF_8).then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten();
        replaced.map_or(Ok(text), |offset| Err(fault(offset)))
    }
}

pub fn unreadable(error: io::Error) -> Error {
    Error::new(format!("cannot read the file to its end: {error}"))
        .help("it may be truncated or damaged, or not compressed as its name or `compression` says")
}

pub struct Chunk {
    pub bytes: Vec<u8>,
    pub line: u64,
}

/// Rows with no value at all.
#[derive(Debug, Default, Clone, Copy)]
pub struct Skipped {
    pub rows: u64,
    pub first_line: Option<u64>,
}

impl Input {
    /// Gives `take` the rows of a section, or all rows, in chunks of about `size` bytes.
    fn cut(&self, section: Option<Section>, size: usize, mut take: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        let Section { range, first: mut line } =
            section.unwrap_or(Section { range: self.start.0..u64::MAX, first: self.start.1 });
        let mut text = self.packing.open(&self.file, range.start)?.take(range.end - range.start);
        let mut bytes = Vec::new();
        loop {
            // Doubling keeps the rescanning of a long row linear.
            let wanted = size.max(bytes.len());
            bytes.reserve_exact(wanted);
            let read = text.by_ref().take(wanted as u64).read_to_end(&mut bytes);
            let read =
                read.map_err(|error| at_line(unreadable(error), &self.file, line + self.syntax.lines(&bytes)))?;
            let ended = read < wanted;
            let whole = if ended { bytes.len() } else { self.syntax.whole_records(&bytes) };
            if whole > 0 {
                let rest = bytes.split_off(whole);
                let lines = self.syntax.lines(&bytes);
                take(Chunk { bytes, line })?;
                (bytes, line) = (rest, line + lines);
            } else if bytes.len() >= LONGEST_ROW {
                let error = Error::from(Flaw::Unclosed).context(format!("a row is over {} MiB", LONGEST_ROW >> 20));
                return Err(at_line(error, &self.file, line));
            }
            if ended {
                return Ok(());
            }
        }
    }

    pub(super) fn chunks(&self, section: Option<Section>, take: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        self.cut(section, CHUNK_BYTES, take)
    }

    /// Sections of about `bytes` or less, each with its size. None for a file that must be read from its start.
    pub fn sections(&self, bytes: u64) -> Result<Vec<(Section, u64)>> {
        let (mut sections, mut start) = (Vec::new(), self.start.0);
        if self.packing.is_seekable() {
            self.cut(None, (bytes as usize).clamp(1, CHUNK_BYTES), |chunk| {
                let length = chunk.bytes.len() as u64;
                sections.push((Section { range: start..start + length, first: chunk.line }, length));
                start += length;
                Ok(())
            })?;
        }
        Ok(sections)
    }

    /// Gives `take` each row of a chunk, checked for its width; `None` for one with no value at all.
    /// Returns those for which `take` said false.
    #[inline(always)]
    pub(super) fn rows<'a>(
        &self,
        chunk: &'a Chunk,
        mut take: impl FnMut(Option<&[Cell<'a>]>) -> Result<bool>,
    ) -> Result<Skipped> {
        let line = |offset: usize| chunk.line + self.syntax.lines(&chunk.bytes[..offset]);
        let text = self.packing.check(&chunk.bytes).map_err(|(at, error)| at_line(error, &self.file, line(at)))?;
        let (mut records, mut cells) = (Records::new(text, self.syntax), Vec::with_capacity(self.width));
        let mut skipped = Skipped::default();
        loop {
            let start = records.at;
            let located = |error| at_line(error, &self.file, line(start));
            if !records.next(&mut cells).map_err(|flaw| located(flaw.into()))? {
                return Ok(skipped);
            }
            let row = (!is_empty_row(&cells, self.width)).then_some(cells.as_slice());
            if row.is_some() && (cells.len() != self.width || !cells[self.names.len()..].iter().all(Cell::is_void)) {
                return Err(located(self.ragged(cells.len())));
            }
            if !take(row).map_err(located)? {
                skipped.rows += 1;
                skipped.first_line.get_or_insert_with(|| line(start));
            }
        }
    }

    #[cold]
    fn ragged(&self, fields: usize) -> Error {
        let message = match fields == self.width {
            true => "a row has a value in a column that the header does not name".into(),
            false => format!("a row has {fields} field(s), where the first row has {}", self.width),
        };
        Error::new(message).help(format!(
            "correct the row, and quote any field that holds the delimiter; or set `csv.delimiter` (read as {:?}), \
             or `csv.skip_rows` for lines above the header",
            char::from(self.syntax.delimiter)
        ))
    }
}
