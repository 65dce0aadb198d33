//! File formats: how rows become bytes and back. Nothing here knows of the commit log.

mod columns;
pub mod csv;
mod declared;
pub mod parquet;

use std::fs::File;
use std::ops::Range;

use engine_contract::file_options::Format;
use engine_contract::{Batch, Field, Layout, Load, Native, Notes, Result, Token};
use serde::{Deserialize, Serialize};

use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::Stored;

/// A part of a file that holds whole rows.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Section {
    /// Bytes of text, or row groups.
    pub range: Range<u64>,
    /// The number of its first line or row, from 1.
    pub first: u64,
}

fn native(name: impl Into<String>, detail: Token) -> Native {
    Native { kind: crate::KIND.name.into(), name: name.into(), detail }
}

/// Writes one file. Its calls alternate between rayon, which must not wait, and a thread that may.
pub trait Writer: Send {
    /// No I/O. True if [`Writer::write`] is due.
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool>;

    /// No I/O. Encodes what is left.
    fn end(&mut self) -> Result<()>;

    fn write(&mut self) -> Result<()>;

    /// After `end` and `write`: makes the file complete and durable. Returns the rows left out on request.
    fn close(self: Box<Self>, notes: &Notes) -> Result<u64>;
}

/// All that is needed to write the files of one run, as plain data.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Blueprint {
    Csv(Box<csv::Blueprint>),
    Parquet(parquet::Blueprint),
}

impl Blueprint {
    /// Chooses each column's representation: as in `existing`, if rows are added to that.
    pub async fn new(codec: &Codec, load: &Load, existing: Option<(Stored, Codec)>) -> Result<(Self, Vec<Field>)> {
        match codec.format {
            Format::Csv => {
                let (blueprint, fields) = csv::Blueprint::new(codec, load, existing).await?;
                Ok((Self::Csv(blueprint.into()), fields))
            }
            Format::Parquet => {
                let (compression, load) = (codec.compression, load.clone());
                let existing = existing.map(|(file, _)| file);
                let (blueprint, fields) =
                    blocking(move || parquet::Blueprint::new(compression, &load, existing)).await?;
                Ok((Self::Parquet(blueprint), fields))
            }
        }
    }

    /// With `rewrite`, the file begins with the rows of the existing one.
    pub fn create(&self, file: File, rewrite: bool) -> Result<Box<dyn Writer>> {
        Ok(match self {
            Self::Csv(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::Parquet(blueprint) => Box::new(blueprint.create(file, rewrite)?),
        })
    }
}

/// For each column of a file, the incoming column that fills it.
fn invert(positions: &[usize], width: usize) -> Vec<Option<usize>> {
    (0..width).map(|column| positions.iter().position(|position| *position == column)).collect()
}

fn unwritable(error: impl std::fmt::Display) -> engine_contract::Error {
    engine_contract::Error::new(format!("cannot write the output file: {error}"))
}
