//! Parquet, read and written through Arrow arrays.

mod arrays;
mod footer;
mod nanos;
mod read;
mod schema;
mod values;
mod write;

use std::io::BufReader;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use engine_contract::file_options::Compression;
use engine_contract::{Column, Error, Layout, Notes, Result, Type};
use parquet::basic::CompressionCodec;
use parquet::file::reader::{ChunkReader, Length};
use serde::{Deserialize, Serialize};

use super::columns::match_set;
use super::declared::spell;
use super::{Outlet, Reading, Section};
use crate::spec::Codec;
use crate::store::{Opened, Stored};
use footer::Footer;
pub use write::{Blueprint, ROW_GROUP_MEMORY};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Input(Stored);

/// The columns of a set of files, each with a type that holds the values of all.
pub fn describe(files: Vec<(Stored, Codec)>, typed: bool, notes: &Notes) -> Result<(Vec<Column>, Vec<Input>)> {
    let mut columns: Vec<footer::Described> = Vec::new();
    for (file, Codec { compression, compression_is_given, .. }) in &files {
        let footer = Footer::read(file)?;
        if *compression_is_given && !footer.uses(codec(*compression)) {
            notes.warn("a Parquet file is not compressed as `from.compression` says, and is read as its footer says");
        }
        let own = footer.columns();
        if columns.is_empty() {
            columns = own.clone();
        }
        let [own_names, set] = [&own, &columns].map(|all| all.iter().map(|column| &*column.name).collect::<Vec<_>>());
        let positions = match_set(file, &own_names, &set)?;
        for (column, other) in columns.iter_mut().zip(positions.into_iter().map(|position| &own[position])) {
            column.nullable |= other.nullable;
            column.ty = match (column.ty, other.ty) {
                (Some(one), Some(another)) => {
                    Some(widest(one, another).or(typed.then_some(Type::TEXT)).ok_or_else(|| {
                        let (name, shown, [one, another]) =
                            (&column.name, file.path.display(), [one, another].map(spell));
                        Error::new(format!("`{name}` is {another} in `{shown}`, and {one} in other files"))
                            .help("read files of different types in jobs of their own, or into a table that exists")
                    })?)
                }
                (one, another) => one.or(another),
            };
        }
    }
    let column = |footer::Described { name, ty, nullable, .. }| {
        let own = ty.unwrap_or(Type::TEXT);
        let native = super::native(spell(own), serde_json::to_value(own)?);
        Ok(Column { name, ty: nanos::in_microseconds(own), nullable, native })
    };
    Ok((
        columns.into_iter().map(column).collect::<Result<_>>()?,
        files.into_iter().map(|(file, _)| Input(file)).collect(),
    ))
}

fn codec(compression: Compression) -> CompressionCodec {
    match compression {
        Compression::None | Compression::Bzip2 | Compression::Deflate => CompressionCodec::UNCOMPRESSED,
        Compression::Gzip => CompressionCodec::GZIP,
        Compression::Zstd => CompressionCodec::ZSTD,
        Compression::Snappy => CompressionCodec::SNAPPY,
    }
}

fn widest(one: Type, other: Type) -> Option<Type> {
    let digits = |ty| match ty {
        Type::Int { .. } => Some((20, 0)),
        Type::Decimal { precision, scale } => Some((precision.saturating_sub(scale), scale)),
        _ => None,
    };
    Some(match (one, other) {
        _ if one == other => one,
        (Type::Int { bits, signed }, Type::Int { bits: more, signed: also }) if signed == also => {
            Type::Int { bits: bits.max(more), signed }
        }
        (Type::Float32 | Type::Float64, Type::Float32 | Type::Float64) => Type::Float64,
        (Type::Time { digits }, Type::Time { digits: more }) => Type::Time { digits: digits.max(more) },
        (Type::Timestamp { digits }, Type::Timestamp { digits: more }) => Type::Timestamp { digits: digits.max(more) },
        (Type::Instant { digits }, Type::Instant { digits: more }) => Type::Instant { digits: digits.max(more) },
        _ => {
            let (one, other) = (digits(one)?, digits(other)?);
            let scale = one.1.max(other.1);
            Type::Decimal { precision: one.0.max(other.0) + scale, scale }
        }
    })
}

#[async_trait]
impl Reading for Input {
    fn file(&self) -> &Stored {
        &self.0
    }

    fn rough_rows(&self) -> Option<u64> {
        Some(Footer::read(&self.0).ok()?.metadata.file_metadata().num_rows().unsigned_abs())
    }

    fn sections(&self, _: u64) -> Result<Vec<(Section, u64)>> {
        let (footer, mut row) = (Footer::read(&self.0)?, 1);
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
        _: &Notes,
    ) -> Result<()> {
        read::read(&self.0, section, layout, out).await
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
