//! Writes rows as the lines of a file.

use std::io;

use engine_contract::file_options::Compression;
use engine_contract::{Batch, Field, Layout, Load, Notes, Result};
use serde::{Deserialize, Serialize};

use super::Encoder;
use super::lines::{BYTE_ORDER_MARK, Lines};
use crate::formats::compression::Compressor;
use crate::formats::records::{self, CHUNK_BYTES};
use crate::formats::text::WRITE_BYTES;
use crate::formats::{Writer, unwritable};
use crate::spec::Codec;
use crate::store::{Output, Stored};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blueprint {
    encoder: Encoder,
    compression: Compression,
    /// A table's readers pass over this many lines of every file.
    header_lines: u32,
    existing: Option<Lines>,
}

impl Blueprint {
    pub async fn new(codec: &Codec, load: &Load, existing: Option<(Stored, Codec)>) -> Result<(Self, Vec<Field>)> {
        let existing = existing.map(|(file, codec)| Lines::new(file, &codec));
        let (encoder, fields) = Encoder::new(codec, load, true, existing.as_ref().map(|own| (own, &own.file))).await?;
        Ok((Self { encoder, compression: codec.compression, header_lines: codec.text.header_lines, existing }, fields))
    }

    pub fn create(&self, mut file: Output, rewrite: bool) -> Result<TextWriter> {
        let (mut text, mut at_start) = (vec![b'\n'; self.header_lines as usize], self.header_lines == 0);
        if let Some(existing) = self.existing.as_ref().filter(|_| rewrite) {
            // Reading it to its end also shows that a compressed stream is whole, so that another may follow it.
            let mut last = None;
            existing.cut(None, CHUNK_BYTES, |chunk| {
                last = chunk.bytes.last().copied();
                Ok(true)
            })?;
            io::copy(&mut existing.file.open()?, &mut file).map_err(unwritable)?;
            if let Some(last) = last {
                (text, at_start) = (if last == b'\n' { Vec::new() } else { vec![b'\n'] }, false);
            }
        }
        let mut compressor = Compressor::new(self.compression).map_err(unwritable)?;
        compressor.push(&text).map_err(unwritable)?;
        Ok(TextWriter { encoder: self.encoder.clone(), file, compressor, at_start })
    }
}

pub struct TextWriter {
    encoder: Encoder,
    file: Output,
    compressor: Compressor,
    at_start: bool,
}

impl Writer for TextWriter {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let mut text = Vec::with_capacity(batch.content_bytes());
        self.encoder.encode(batch, layout, &mut text, |text| {
            text.push(b'\n');
            Ok(())
        })?;
        // Readers drop one mark from the start of a file.
        if self.at_start && text.starts_with(BYTE_ORDER_MARK) {
            self.compressor.push(BYTE_ORDER_MARK).map_err(unwritable)?;
        }
        self.at_start &= text.is_empty();
        self.compressor.push(&text).map_err(unwritable)?;
        Ok(self.compressor.ready().len() >= WRITE_BYTES)
    }

    fn end(&mut self) -> Result<()> {
        self.compressor.end().map_err(unwritable)
    }

    fn write(&mut self) -> Result<()> {
        records::flush(self.compressor.ready(), &mut self.file)
    }

    fn close(self: Box<Self>, _: &Notes) -> Result<(Output, u64)> {
        Ok((self.file, 0))
    }
}
