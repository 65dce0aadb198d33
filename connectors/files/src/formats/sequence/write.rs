//! Writes rows as the values of a file, in records or in blocks.

use std::io;

use engine_contract::file_options::{Compress, Compression};
use engine_contract::{Batch, Error, Field, Layout, Load, Notes, Result, Type};
use serde::{Deserialize, Serialize};

use super::container::{BYTES, Container, Header, LONG, TEXT};
use super::sqoop;
use super::wire::{write_short_length, write_sized};
use crate::formats::compression::Compressor;
use crate::formats::hive_text::Encoder;
use crate::formats::hive_type::Planned;
use crate::formats::records::{self, Records, inexpressible};
use crate::formats::text::WRITE_BYTES;
use crate::formats::{Writer, unwritable};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::{Output, Stored};

/// The rows between two markers. A reader can start at any of those.
const BLOCK_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Serialize, Deserialize)]
enum Content {
    Text(Encoder),
    Sqoop(Vec<Type>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    header: Header,
    content: Content,
    existing: Option<Container>,
}

impl Blueprint {
    pub async fn new(codec: &Codec, load: &Load, existing: Option<Stored>) -> Result<(Self, Vec<Field>)> {
        let (settings, compression) = (&codec.hadoop.sequence, codec.compression);
        let class = settings.record_class.as_deref();
        let header = Header {
            key_class: if class.is_some() { LONG } else { BYTES }.into(),
            value_class: class.unwrap_or(TEXT).into(),
            compression,
            in_blocks: compression != Compression::None && settings.compress != Some(Compress::Record),
            marker: Default::default(),
        };
        let existing = blocking(move || existing.map(Container::open).transpose()).await?;
        if let Some(Container { file, header: own, .. }) = &existing
            && own.value_class != header.value_class
        {
            let (shown, has, brings) = (file.path.display(), &own.value_class, &header.value_class);
            return Err(Error::new(format!(
                "`{shown}` holds values of the class {has:?}, and the job brings {brings:?}"
            ))
            .help("make `to.sequence.record_class` agree with it, or use `mode: replace`"));
        }
        if class.is_none() {
            let (encoder, fields) =
                Encoder::new(codec, load, false, existing.as_ref().map(|own| (own, &own.file))).await?;
            return Ok((Self { header, content: Content::Text(encoder), existing }, fields));
        }
        let columns = Planned::new(codec, load)?.columns;
        let types = Vec::from_iter(columns.iter().map(|(_, ty)| ty.ty()));
        if let Some(container) = existing.clone() {
            let types = types.clone();
            blocking(move || check_records(&container, &types)).await?;
        }
        let fields = columns.iter().map(|(name, ty)| sqoop::field(name, ty.ty())).collect();
        Ok((Self { header, content: Content::Sqoop(types), existing }, fields))
    }

    pub fn create(&self, mut file: Output, rewrite: bool) -> Result<SequenceWriter> {
        let mut out = Values {
            header: self.header.clone(),
            rows: 0,
            block: Default::default(),
            held: 0,
            unsynced: 0,
            ready: Vec::new(),
        };
        if let Some(existing) = self.existing.as_ref().filter(|_| rewrite) {
            if ![BYTES, TEXT, LONG, NOTHING].contains(&existing.header.key_class.as_str()) {
                let (shown, class) = (existing.file.path.display(), &existing.header.key_class);
                return Err(Error::new(format!(
                    "cannot append to `{shown}`: the engine writes no keys of the class {class:?}"
                ))
                .help("append to a folder, or use `mode: replace`"));
            }
            // Rows that followed a cut one would be lost with it.
            existing.chunks(None, &mut |chunk| {
                out.rows += chunk.rows.len() as u64;
                Ok(true)
            })?;
            io::copy(&mut existing.file.open()?, &mut file).map_err(unwritable)?;
            out.header = existing.header.clone();
        } else {
            out.header.marker = records::new_marker();
            out.header.write(&mut out.ready);
        }
        Ok(SequenceWriter { file, content: self.content.clone(), out })
    }
}

const NOTHING: &str = "org.apache.hadoop.io.NullWritable";

/// The first records have to be of these types, since nothing else in a file tells its columns.
fn check_records(container: &Container, types: &[Type]) -> Result<()> {
    container.chunks(None, &mut |chunk| {
        if chunk.rows().all(|record| sqoop::fits(types, record)) {
            return Ok(false);
        }
        Err(Error::new(format!("the records of `{}` do not have the job's columns", container.file.path.display()))
            .help("choose the same columns, in the same order, with `from.columns`, and their types with `to.types`"))
    })
}

/// Frames values, in memory.
struct Values {
    header: Header,
    rows: u64,
    /// The lengths of the keys, the keys, the lengths of the values, and the values.
    block: [Vec<u8>; 4],
    /// The rows in the block.
    held: usize,
    /// The bytes of the records since the last marker.
    unsynced: usize,
    ready: Vec<u8>,
}

impl Values {
    fn push(&mut self, value: &[u8]) -> io::Result<()> {
        let number = self.rows.to_be_bytes();
        self.rows += 1;
        // Sqoop numbers its rows, and Hive leaves its keys empty.
        let key: &[u8] = match self.header.key_class.as_str() {
            LONG => &number,
            BYTES => &[0; 4],
            TEXT => &[0],
            _ => &[],
        };
        if self.header.in_blocks {
            for (pair, bytes) in self.block.chunks_mut(2).zip([key, value]) {
                write_short_length(bytes.len(), &mut pair[0]);
                pair[1].extend_from_slice(bytes);
            }
            self.held += 1;
            return if self.block[1].len() + self.block[3].len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) };
        }
        if self.unsynced >= BLOCK_BYTES {
            self.ready.extend(self.header.sync());
            self.unsynced = 0;
        }
        let compression = Some(self.header.compression).filter(|compression| *compression != Compression::None);
        let packed = compression.map(|compression| Compressor::pack(compression, value)).transpose()?;
        let value = packed.as_deref().unwrap_or(value);
        self.unsynced += 8 + key.len() + value.len();
        let lengths = [key.len() + value.len(), key.len()].map(|length| (length as u32).to_be_bytes());
        [lengths.as_flattened(), key, value].iter().for_each(|part| self.ready.extend_from_slice(part));
        Ok(())
    }

    fn end_block(&mut self) -> io::Result<()> {
        if self.held > 0 {
            self.ready.extend(self.header.sync());
            write_short_length(std::mem::take(&mut self.held), &mut self.ready);
            for part in &mut self.block {
                write_sized(&Compressor::pack(self.header.compression, part)?, &mut self.ready);
                part.clear();
            }
        }
        Ok(())
    }
}

pub struct SequenceWriter {
    file: Output,
    content: Content,
    out: Values,
}

impl Writer for SequenceWriter {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let mut value = Vec::new();
        match &self.content {
            Content::Text(encoder) => encoder.encode(batch, layout, &mut Vec::new(), |row| {
                value.clear();
                write_sized(row, &mut value);
                row.clear();
                self.out.push(&value).map_err(unwritable)
            })?,
            Content::Sqoop(types) => {
                let cells = batch.cells(layout)?;
                for row in 0..batch.rows {
                    value.clear();
                    for (column, (cells, ty)) in cells.iter().zip(types).enumerate() {
                        sqoop::write(*ty, cells.get(row), &mut value)
                            .map_err(|why| inexpressible(batch, layout, row, column, why))?;
                    }
                    self.out.push(&value).map_err(unwritable)?;
                }
            }
        }
        Ok(self.out.ready.len() >= WRITE_BYTES)
    }

    fn end(&mut self) -> Result<()> {
        self.out.end_block().map_err(unwritable)
    }

    fn write(&mut self) -> Result<()> {
        records::flush(&mut self.out.ready, &mut self.file)
    }

    fn close(self: Box<Self>, _: &Notes) -> Result<(Output, u64)> {
        Ok((self.file, 0))
    }
}
