//! What the formats that hold one row after another share: chunks of rows, malformed rows and sync markers.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, BatchBuilder, Error, Layout, Policy, Reject, Result, Value};

use super::text::LONGEST_ROW;
use super::{Outlet, Section, unwritable};
use crate::pipeline::Pipeline;
use crate::store::{self, Opened, Output, Stored, failed};

/// Parsed values take more room than their bytes.
pub const CHUNK_BYTES: usize = BATCH_BYTES * 3 / 4;
/// Rows of few bytes still take room for each of their columns.
pub const CHUNK_ROWS: usize = 8192;
/// The longest row, and the largest block of rows.
pub const LONGEST: usize = 256 << 20;

/// Where a run of rows stands in its file.
#[derive(Debug, Clone)]
pub struct Place {
    file: Arc<str>,
    unit: &'static str,
    /// The offset from which rows are counted, if that is not the file's start.
    after: Option<u64>,
    pub first: u64,
}

impl Place {
    /// A section whose first row is 0 does not know how many come before it.
    pub fn new(file: &Stored, unit: &'static str, section: &Section) -> Self {
        let after = (section.first == 0).then_some(section.range.start);
        Self { file: file.path.to_string_lossy().into(), unit, after, first: section.first.max(1) }
    }

    /// The first row of something that is no file.
    pub fn named(name: &str) -> Self {
        Self { file: name.into(), unit: "row", after: None, first: 1 }
    }

    pub fn at(&self, first: u64) -> Self {
        Self { first, ..self.clone() }
    }

    fn number(&self, row: usize) -> String {
        let after = self.after.map(|offset| format!(" after byte {offset}")).unwrap_or_default();
        format!("{}{after}", self.first + row as u64)
    }

    fn name(&self, row: usize) -> String {
        format!("{}, {} {}", self.file, self.unit, self.number(row))
    }

    pub fn locate(&self, error: Error, row: usize) -> Error {
        error.detail("file", self.name(row))
    }
}

pub struct Chunk {
    pub bytes: Vec<u8>,
    pub rows: Vec<Range<usize>>,
    pub place: Place,
}

impl Chunk {
    pub fn new(place: Place) -> Self {
        Self { bytes: Vec::new(), rows: Vec::new(), place }
    }

    pub fn rows(&self) -> impl Iterator<Item = &[u8]> {
        self.rows.iter().map(|row| &self.bytes[row.clone()])
    }

    /// Leaves an empty chunk for the rows that follow.
    pub fn take(&mut self) -> Self {
        let next = self.place.at(self.place.first + self.rows.len() as u64);
        std::mem::replace(self, Self::new(next))
    }
}

/// A file whose rows can be told apart before they are parsed.
pub trait Records: Clone + Send + Sync + 'static {
    /// Gives `take` the rows of a section, or all rows, until it says false. No chunk is empty. It may wait.
    fn chunks(&self, section: Option<Section>, take: &mut dyn FnMut(Chunk) -> Result<bool>) -> Result<()>;

    /// Does `work` on the chunks side by side.
    fn work<T: Send + 'static>(
        &self,
        section: Option<Section>,
        work: impl Fn(&Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> Pipeline<T> {
        let (records, work) = (self.clone(), Arc::new(work));
        Pipeline::start(move |feed| {
            records.chunks(section, &mut |chunk| {
                let work = work.clone();
                feed.submit(chunk.bytes.len(), move || work(&chunk)).map(|()| true)
            })
        })
    }
}

/// Reads text into chunks of about `size`. `find` notes the whole rows of a chunk, and returns where they end.
pub fn cut_rows(
    text: &mut impl Read,
    mut chunk: Chunk,
    size: usize,
    find: impl Fn(&mut Chunk, bool) -> usize,
    take: &mut dyn FnMut(Chunk) -> Result<bool>,
    unreadable: impl Fn(io::Error) -> Error,
) -> Result<()> {
    loop {
        // Doubling keeps the rescanning of a long line linear.
        let wanted = size.max(chunk.bytes.len());
        chunk.bytes.reserve_exact(wanted);
        let ended = text.take(wanted as u64).read_to_end(&mut chunk.bytes).map_err(&unreadable)? < wanted;
        while let whole @ 1.. = find(&mut chunk, ended) {
            let rest = chunk.bytes.split_off(whole);
            if !take(chunk.take())? {
                return Ok(());
            }
            chunk.bytes = rest;
        }
        if chunk.bytes.len() >= LONGEST_ROW {
            let error = Error::new(format!("a line is over {} MiB", LONGEST_ROW >> 20));
            return Err(chunk.place.locate(error.help("check `from.format` and `from.compression`"), 0));
        }
        if ended {
            return Ok(());
        }
    }
}

pub async fn send_all(mut batches: Pipeline<Batch>, out: &mut dyn Outlet) -> Result<()> {
    while let Some(batch) = batches.next().await? {
        out.send(batch).await?;
    }
    Ok(())
}

/// Gives back the error of a malformed row if that may be a reject, and otherwise fails with it.
pub fn tolerate(error: Error, policy: &Policy) -> Result<Error> {
    if !policy.set_aside {
        return Err(error);
    }
    if policy.every_key {
        return Err(error.detail("note", "it cannot be a reject, since `to.deletes` would take its key for gone"));
    }
    Ok(error)
}

/// Builds a batch, and says of each row that fails or is set aside where it stands.
pub struct Rows<'a> {
    pub builder: BatchBuilder,
    layout: &'a Layout,
    place: &'a Place,
    count: usize,
    /// The rows that the builder has refused, and how many values those were.
    refused: (Vec<usize>, usize),
    malformed: Vec<Reject>,
}

impl<'a> Rows<'a> {
    pub fn new(layout: &'a Arc<Layout>, place: &'a Place, rows: usize) -> Self {
        let builder = BatchBuilder::new(layout, rows.min(CHUNK_ROWS));
        Self { builder, layout, place, count: 0, refused: (Vec::new(), 0), malformed: Vec::new() }
    }

    #[inline]
    pub fn end_row(&mut self) -> Result<()> {
        self.builder.end_row().map_err(|error| self.place.locate(error, self.count))?;
        if self.builder.refusals() > self.refused.1 {
            self.refused.0.push(self.count);
            self.refused.1 = self.builder.refusals();
        }
        self.count += 1;
        Ok(())
    }

    /// Counts a row that the job leaves out, or a line that holds none.
    pub fn skip(&mut self) {
        self.count += 1;
    }

    /// Stands in for a row of which nothing was pushed.
    #[cold]
    pub fn malformed(&mut self, error: Error, row: &[u8]) -> Result<()> {
        let policy = &self.layout.policy;
        let error = tolerate(self.place.locate(error, self.count), policy)?;
        let text = str::from_utf8(row).ok().filter(|text| !text.contains('\0')).map_or(Value::Bytes(row), Value::Text);
        let text = if policy.hidden.is_empty() { text.to_string() } else { "***".into() };
        let Place { file, unit, .. } = self.place;
        let cells = [("file", file.to_string()), (unit, self.place.number(self.count)), ("text", text)];
        self.malformed.push(Reject::new(&error, cells.map(|(name, value)| (name, Some(value)))));
        self.count += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Batch> {
        let mut batch = self.builder.finish()?;
        for (reject, row) in batch.rejects.iter_mut().zip(self.refused.0) {
            reject.reason += &format!("; file: {}", self.place.name(row));
        }
        batch.rejects.append(&mut self.malformed);
        Ok(batch)
    }
}

pub fn damaged(file: &Stored, format: &str, error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read `{}` as {format}: {error}", file.path.display()))
        .help("it may be truncated or damaged, or in another format")
}

/// The bytes of a section. Those that are left are `limit()`.
pub fn open(file: &Stored, range: &Range<u64>) -> Result<io::Take<BufReader<Opened>>> {
    let buffered = BufReader::with_capacity(64 << 10, file.open()?.from(range.start));
    Ok(buffered.take(range.end.min(file.bytes).saturating_sub(range.start)))
}

/// The sixteen bytes that stand between the blocks of one file.
pub type Marker = [u8; 16];

pub fn new_marker() -> Marker {
    xxhash_rust::xxh3::xxh3_128(store::unique().as_bytes()).to_le_bytes()
}

/// Cuts the bytes from `start` on into sections, each ending `past` bytes after the start of a `pattern`.
pub fn sections(file: &Stored, mut start: u64, bytes: u64, pattern: &[u8], past: u64) -> Result<Vec<(Section, u64)>> {
    let (mut sections, mut first) = (Vec::new(), 1);
    while start < file.bytes {
        let from = start.saturating_add(bytes.max(1));
        let found = find(open(file, &(from..file.bytes))?, pattern).map_err(failed("read", &file.path))?;
        let end = found.map_or(file.bytes, |offset| from + offset + past);
        sections.push((Section { range: start..end, first }, end - start));
        (start, first) = (end, 0);
    }
    Ok(sections)
}

fn find(mut input: impl BufRead, pattern: &[u8]) -> io::Result<Option<u64>> {
    let (mut window, mut dropped) = (Vec::new(), 0);
    while input.by_ref().take(32 << 10).read_to_end(&mut window)? > 0 {
        if let Some(at) = memchr::memmem::find(&window, pattern) {
            return Ok(Some(dropped + at as u64));
        }
        dropped += window.drain(..window.len().saturating_sub(pattern.len())).len() as u64;
    }
    Ok(None)
}

/// Moves the bytes that are ready into the file.
pub fn flush(ready: &mut Vec<u8>, file: &mut Output) -> Result<()> {
    file.write_all(ready).map_err(unwritable)?;
    ready.clear();
    Ok(())
}

/// A value that its column took, and the format cannot express.
#[cold]
pub fn inexpressible(batch: &Batch, layout: &Layout, row: usize, column: usize, why: impl std::fmt::Display) -> Error {
    let cells = match batch.cells(layout) {
        Ok(cells) => cells,
        Err(error) => return error,
    };
    let field = &layout.fields[column];
    Error::new(format!("cannot store {} in column {field}: {why}", cells[column].get(row).shown()))
        .detail("row", layout.name_row(|column| cells[column].get(row).shown()))
        .help(format!("`to.types` sets the type of `{}` where the engine creates the target", field.name))
}
