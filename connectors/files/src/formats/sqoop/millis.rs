//! Sqoop's Avro and Parquet hold each date and time as a count of milliseconds.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::Int64Array;
use engine_contract::{Batch, Layout, Notes, Result, Type, Value};

use crate::formats::Writer;
use crate::store::Output;

pub fn is_millis(ty: Type) -> bool {
    matches!(ty, Type::Date | Type::Time { .. } | Type::Timestamp { .. } | Type::Instant { .. })
}

pub struct Millis {
    writer: Box<dyn Writer>,
    /// The writer takes numbers, and knows nothing of what they count.
    takes_numbers: bool,
    cut: BTreeSet<String>,
}

impl Millis {
    pub fn new(writer: Box<dyn Writer>, takes_numbers: bool) -> Self {
        Self { writer, takes_numbers, cut: BTreeSet::new() }
    }
}

fn micros(value: Value<'_>) -> Option<i64> {
    if let Value::Time(micros) = value { Some(micros) } else { value.micros() }
}

impl Writer for Millis {
    fn encode(&mut self, batch: &Batch, layout: &Layout) -> Result<bool> {
        let (mut arrays, mut plain) = (batch.arrow()?.columns().to_vec(), layout.clone());
        for ((cells, field), array) in batch.cells(layout)?.iter().zip(&mut plain.fields).zip(&mut arrays) {
            if is_millis(field.ty) {
                let values = (0..batch.rows).map(|row| micros(cells.get(row)));
                if values.clone().flatten().any(|micros| micros % 1000 != 0) {
                    self.cut.insert(field.name.clone());
                }
                if self.takes_numbers {
                    *array = Arc::new(Int64Array::from_iter(values.map(|micros| Some(micros?.div_euclid(1000)))));
                    field.ty = Type::INT64;
                }
            } else if field.ty == Type::Numeric && self.takes_numbers {
                field.ty = Type::TEXT;
            }
        }
        self.writer.encode(&Batch::of_arrays(&plain, arrays)?, &plain)
    }

    fn share(&mut self, writers: usize) {
        self.writer.share(writers);
    }

    fn end(&mut self) -> Result<()> {
        self.writer.end()
    }

    fn write(&mut self) -> Result<()> {
        self.writer.write()
    }

    fn close(self: Box<Self>, notes: &Notes) -> Result<(Output, u64)> {
        for name in &self.cut {
            notes.warn(format!(
                "column `{name}` has times finer than a millisecond, which Sqoop's files drop; to keep them, make \
                 it text with `to.types`"
            ));
        }
        self.writer.close(notes)
    }
}
