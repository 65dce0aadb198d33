//! Rows in bulk: built by a source in the target's types, and read back by the target.

mod builder;
mod cells;
mod column;
#[cfg(test)]
mod tests;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{ArrowError, Schema};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub use builder::BatchBuilder;
pub use cells::{Cells, digest};

use crate::{Column, Error, Field, Policy, Result};

/// The size at which a source should send a batch: large enough to amortise a hop between threads, small enough to stay
/// in the cache.
pub const BATCH_BYTES: usize = 512 << 10;

/// The columns that a job moves. `columns[i]` of the source goes to `fields[i]` of the target.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<Column>,
    pub fields: Vec<Field>,
    /// The columns that name a row in an error. Empty if there is no key.
    pub key: Vec<usize>,
    /// The source may send its native form instead.
    pub native: bool,
    pub policy: Policy,
}

#[derive(Debug, Clone)]
pub struct Batch {
    pub rows: usize,
    pub payload: Payload,
    /// Rows that were left out, under [`Policy::set_aside`].
    pub rejects: Vec<Reject>,
}

/// A row that is not loaded.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reject {
    pub reason: String,
    /// A JSON object, with each value as text.
    pub row: String,
}

impl Reject {
    pub fn new<'a>(cause: &Error, cells: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Self {
        let row: serde_json::Value = cells.into_iter().collect();
        Self { reason: cause.reason().replace('\0', "\\0"), row: row.to_string() }
    }
}

#[derive(Debug, Clone)]
pub enum Payload {
    /// One array a field, as [`crate::Type::arrow`] says, with every value checked against the field.
    Arrow(RecordBatch),
    /// Whole rows in a form that both links know, where [`Layout::native`] allows it.
    Native(Bytes),
}

impl Batch {
    pub fn native(rows: usize, bytes: impl Into<Bytes>) -> Self {
        Self { rows, payload: Payload::Native(bytes.into()), rejects: Vec::new() }
    }

    /// From one array for each of the layout's fields.
    pub fn of_arrays(layout: &Layout, arrays: Vec<ArrayRef>) -> Result<Self> {
        let schema =
            layout.fields.iter().map(|field| arrow_schema::Field::new(&field.name, field.ty.arrow(), field.nullable));
        RecordBatch::try_new(Schema::new(schema.collect::<Vec<_>>()).into(), arrays).map(Self::from).map_err(unbuilt)
    }

    pub fn slice(&self, rows: std::ops::Range<usize>) -> Result<Self> {
        Ok(self.arrow()?.slice(rows.start, rows.len()).into())
    }

    pub fn bytes(&self) -> usize {
        match &self.payload {
            Payload::Arrow(batch) => batch.get_array_memory_size(),
            Payload::Native(bytes) => bytes.len(),
        }
    }

    /// Without the room that its buffers have to spare.
    pub fn content_bytes(&self) -> usize {
        match &self.payload {
            Payload::Arrow(batch) => {
                batch.columns().iter().filter_map(|array| array.to_data().get_slice_memory_size().ok()).sum()
            }
            Payload::Native(bytes) => bytes.len(),
        }
    }

    pub fn arrow(&self) -> Result<&RecordBatch> {
        match &self.payload {
            Payload::Arrow(batch) => Ok(batch),
            Payload::Native(_) => Err(Error::new("a source sent native rows to a target that did not ask for them")),
        }
    }

    /// A reader for each column.
    pub fn cells(&self, layout: &Layout) -> Result<Vec<Cells<'_>>> {
        self.arrow()?.columns().iter().zip(&layout.fields).map(|(array, field)| Cells::new(array, field.ty)).collect()
    }
}

impl From<RecordBatch> for Batch {
    fn from(batch: RecordBatch) -> Self {
        Self { rows: batch.num_rows(), payload: Payload::Arrow(batch), rejects: Vec::new() }
    }
}

/// For an error of an Arrow kernel.
pub fn unbuilt(error: ArrowError) -> Error {
    Error::new(format!("cannot build a batch: {error}"))
}

impl Layout {
    /// With no key, and no policy.
    pub fn of(columns: Vec<Column>, fields: Vec<Field>) -> Self {
        Self { columns, fields, key: Vec::new(), native: false, policy: Policy::default() }
    }

    /// Just these columns, with as much of the key as they hold.
    pub fn narrowed(&self, columns: &[usize]) -> Self {
        let key = self.key.iter().filter_map(|at| columns.iter().position(|kept| kept == at)).collect();
        Self { key, ..self.only(columns) }
    }

    /// Just these columns, with no key.
    pub fn only(&self, columns: &[usize]) -> Self {
        Self {
            columns: columns.iter().map(|at| self.columns[*at].clone()).collect(),
            fields: columns.iter().map(|at| self.fields[*at].clone()).collect(),
            key: Vec::new(),
            native: self.native,
            policy: self.policy.clone(),
        }
    }

    pub fn hides(&self, column: usize) -> bool {
        self.policy.hidden.contains(&self.columns[column].name)
    }

    /// Names a row as `id = 4711`: by its key, or else by its first columns. `shown` prints one of its cells.
    pub fn name_row(&self, shown: impl Fn(usize) -> String) -> String {
        let first: Vec<usize> = (0..self.columns.len().min(3)).collect();
        let naming = if self.key.is_empty() { &first } else { &self.key };
        let pairs: Vec<String> =
            naming.iter().map(|at| format!("{} = {}", self.columns[*at].name, shown(*at))).collect();
        pairs.join(", ")
    }
}
