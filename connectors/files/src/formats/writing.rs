//! What every format's writer offers, and the choice among them.

use engine_contract::file_options::Format;
use engine_contract::{Batch, Error, Field, Layout, Load, Notes, Result};
use serde::{Deserialize, Serialize};

use super::{avro, csv, hive_text, jsonl, mainframe, orc, parquet, sequence, sqoop};
use crate::pipeline::blocking;
use crate::spec::Codec;
use crate::store::{Output, Stored};

/// Writes one file. Its calls alternate between rayon, which must not wait, and a thread that may.
pub trait Writer: Send {
    /// No I/O. True if [`Writer::write`] is due.
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool>;

    /// So many writers share the memory that one may hold.
    fn share(&mut self, _writers: usize) {}

    /// No I/O. Encodes what is left.
    fn end(&mut self) -> Result<()>;

    fn write(&mut self) -> Result<()>;

    /// After `end` and `write`: writes the file's end. Also returns the rows left out on request.
    fn close(self: Box<Self>, notes: &Notes) -> Result<(Output, u64)>;
}

/// All that is needed to write the files of one run, as plain data.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Blueprint {
    Csv(Box<csv::Blueprint>),
    Jsonl(Box<jsonl::Blueprint>),
    Parquet(parquet::Blueprint),
    Avro(Box<avro::Blueprint>),
    HiveText(Box<hive_text::Blueprint>),
    Sequence(Box<sequence::Blueprint>),
    SqoopText(Box<sqoop::Blueprint>),
    /// Avro or Parquet whose times are Java's milliseconds.
    Millis(Box<Self>),
}

impl Blueprint {
    /// Chooses each column's representation: as in `existing`, if rows are added to that.
    pub async fn new(codec: &Codec, load: &Load, existing: Option<(Stored, Codec)>) -> Result<(Self, Vec<Field>)> {
        if let Some(options) = &codec.hadoop.sqoop
            && matches!(codec.format, Format::Avro | Format::Parquet)
        {
            let record = sqoop::Record::new(options, &load.columns)?;
            let plain = match codec.format {
                Format::Avro => Self::Avro(avro::Blueprint::of_sqoop(codec, &record).into()),
                _ => Self::Parquet(parquet::Blueprint::of_sqoop(codec, &record)),
            };
            return Ok((Self::Millis(plain.into()), record.fields));
        }
        match codec.format {
            Format::SqoopText => {
                let (blueprint, fields) = sqoop::Blueprint::new(codec, load)?;
                Ok((Self::SqoopText(blueprint.into()), fields))
            }
            Format::Csv => {
                let (blueprint, fields) = csv::Blueprint::new(codec, load, existing).await?;
                Ok((Self::Csv(blueprint.into()), fields))
            }
            Format::Jsonl => {
                let (blueprint, fields) = jsonl::Blueprint::new(codec, load, existing).await?;
                Ok((Self::Jsonl(blueprint.into()), fields))
            }
            Format::Parquet => {
                let (codec, load) = (codec.clone(), load.clone());
                let existing = existing.map(|(file, _)| file);
                let (blueprint, fields) = blocking(move || parquet::Blueprint::new(&codec, &load, existing)).await?;
                Ok((Self::Parquet(blueprint), fields))
            }
            Format::Avro => {
                let (codec, load, existing) = (codec.clone(), load.clone(), existing.map(|(file, _)| file));
                let (blueprint, fields) = blocking(move || avro::Blueprint::new(&codec, &load, existing)).await?;
                Ok((Self::Avro(blueprint.into()), fields))
            }
            Format::Orc => Err(orc::read_only()),
            Format::Records => Err(mainframe::read_only()),
            Format::HiveText => {
                let (blueprint, fields) = hive_text::Blueprint::new(codec, load, existing).await?;
                Ok((Self::HiveText(blueprint.into()), fields))
            }
            Format::Sequence => {
                let load = &sqoop::with_flags(codec.hadoop.sqoop.as_deref(), load)?;
                let (blueprint, fields) = sequence::Blueprint::new(codec, load, existing.map(|(file, _)| file)).await?;
                Ok((Self::Sequence(blueprint.into()), fields))
            }
        }
    }

    /// With `rewrite`, the file begins with the rows of the existing one.
    pub fn create(&self, file: Output, rewrite: bool) -> Result<Box<dyn Writer>> {
        Ok(match self {
            Self::Csv(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::Jsonl(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::Parquet(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::Avro(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::HiveText(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::Sequence(blueprint) => Box::new(blueprint.create(file, rewrite)?),
            Self::SqoopText(blueprint) => Box::new(blueprint.create(file)?),
            Self::Millis(plain) => {
                Box::new(sqoop::Millis::new(plain.create(file, rewrite)?, matches!(**plain, Self::Parquet(_))))
            }
        })
    }
}

/// For each column of a file, the incoming column that fills it.
pub(super) fn invert(positions: &[usize], width: usize) -> Vec<Option<usize>> {
    (0..width).map(|column| positions.iter().position(|position| *position == column)).collect()
}

pub(super) fn unfilled(file: &str, column: &str) -> Error {
    Error::new(format!("`{file}` needs a value in `{column}`, and the job has no such column"))
        .help("add the column with `from.query`, or map one to it with `to.rename`")
}

pub(super) fn unappendable(file: &str, column: &str) -> Error {
    Error::new(format!("cannot append to `{file}`: the engine does not write the type of `{column}`"))
        .help("append to another path, or use `mode: replace`")
}

pub fn unwritable(error: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot write the output file: {error}"))
}
