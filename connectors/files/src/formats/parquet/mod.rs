//! Parquet, read and written through Arrow arrays.

mod arrays;
mod claims;
mod eras;
mod footer;
mod raw;
mod read;
mod schema;
mod write;

use std::io::BufReader;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use engine_contract::file_options::Compression;
use engine_contract::{Column, Layout, Notes, Result};
use parquet::basic::CompressionCodec;
use parquet::file::reader::{ChunkReader, Length};
use serde::{Deserialize, Serialize};

use super::columns::agree;
use super::{Outlet, Reading, Section};
use crate::spec::Codec;
use crate::store::{Opened, Stored};
use footer::Footer;
pub use write::{Blueprint, ROW_GROUP_MEMORY};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input {
    file: Stored,
    has_schema: bool,
    is_sqoops: bool,
}

pub fn describe(files: Vec<(Stored, Codec)>, typed: bool, notes: &Notes) -> Result<(Vec<Column>, Vec<Input>)> {
    let (columns, files) = agree(files, typed, |file, Codec { compression, compression_is_given, hadoop, .. }| {
        let footer = Footer::read(file)?.with_sqoops_times(hadoop.sqoop.is_some());
        if *compression_is_given && !footer.uses(codec(*compression)) {
            notes.warn("a Parquet file is not compressed as `from.compression` says, and is read as its footer says");
        }
        Ok(footer.columns().into_iter().map(|(column, _)| column).collect())
    })?;
    let input = |(file, codec): (_, Codec)| Input {
        file,
        has_schema: !codec.schema.is_empty(),
        is_sqoops: codec.hadoop.sqoop.is_some(),
    };
    Ok((columns, files.into_iter().map(input).collect()))
}

fn codec(compression: Compression) -> CompressionCodec {
    match compression {
        Compression::None | Compression::Bzip2 | Compression::Deflate => CompressionCodec::UNCOMPRESSED,
        Compression::Gzip => CompressionCodec::GZIP,
        Compression::Zstd => CompressionCodec::ZSTD,
        Compression::Snappy => CompressionCodec::SNAPPY,
    }
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.file
    }

    fn rough_rows(&self) -> Option<u64> {
        Some(Footer::read(&self.file).ok()?.metadata.file_metadata().num_rows().unsigned_abs())
    }

    fn sections(&self, _: u64) -> Result<Vec<(Section, u64)>> {
        let (footer, mut row) = (Footer::read(&self.file)?, 1);
        let sections = (0..).zip(footer.metadata.row_groups()).map(|(index, group)| {
            let section = Section { range: index..index + 1, first: row };
            row += group.num_rows().unsigned_abs();
            (section, group.compressed_size().unsigned_abs())
        });
        Ok(sections.collect())
    }

    async fn read(
        &self,
        section: Option<Section>,
        layout: &Arc<Layout>,
        out: &mut dyn Outlet,
        notes: &Notes,
    ) -> Result<()> {
        read::read(self, section, layout, out, notes).await
    }
}

impl Length for Opened {
    fn len(&self) -> u64 {
        self.bytes()
    }
}

impl ChunkReader for Opened {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::new(self.from(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.range(start, length)?)
    }
}
