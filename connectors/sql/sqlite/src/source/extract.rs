//! Steps through a selection and sends its rows in batches.

use std::sync::Arc;

use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, BatchBuilder, Error, ErrorKind, Layout, Read, Refusal, Type, Value};
use engine_sql::joined;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Rows};
use tokio::sync::mpsc::Sender;

use super::statement::Described;
use crate::failure::Outcome;
use crate::native;

pub fn extract(db: &Connection, relation: &Described, read: &Read, out: &Sender<Batch>) -> Outcome<()> {
    let layout = &read.layout;
    let split: Option<String> = read.split.clone().map(serde_json::from_value).transpose().map_err(Error::from)?;
    let columns = joined(&layout.columns, ", ", |column| relation.column(&column.name));
    let mut statement = db.prepare(&relation.select(&columns, &read.selection, split.as_deref())?)?;
    let mut rows = statement.query([])?;
    let mut expected = 0;
    loop {
        let batch = if layout.native { stored(&mut rows, layout)? } else { converted(&mut rows, layout, expected)? };
        if batch.rows == 0 && batch.rejects.is_empty() {
            return Ok(());
        }
        expected = batch.rows + batch.rows / 16;
        out.blocking_send(batch).map_err(|_| Error::of(ErrorKind::Stopped, "the read was cancelled"))?;
    }
}

fn stored(rows: &mut Rows<'_>, layout: &Layout) -> Outcome<Batch> {
    let (mut bytes, mut count) = (Vec::new(), 0);
    while bytes.len() < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        if count == 0 {
            bytes.reserve(BATCH_BYTES + BATCH_BYTES / 16);
        }
        for column in 0..layout.columns.len() {
            native::write(row.get_ref(column)?, &mut bytes);
        }
        count += 1;
    }
    Ok(Batch::native(count, bytes))
}

fn converted(rows: &mut Rows<'_>, layout: &Arc<Layout>, expected: usize) -> Outcome<Batch> {
    let mut builder = BatchBuilder::new(layout, expected);
    let mut size = 0;
    while size < BATCH_BYTES
        && let Some(row) = rows.next()?
    {
        for (column, field) in layout.fields.iter().enumerate() {
            size += 8;
            match row.get_ref(column)? {
                ValueRef::Null => builder.push(column, Value::Null),
                ValueRef::Integer(number) => builder.push(column, Value::Int(number)),
                ValueRef::Real(number) => builder.push(column, Value::Float64(number)),
                ValueRef::Text(bytes) => {
                    size += bytes.len();
                    match field.ty {
                        // Here it would turn into a blob.
                        Type::Any if str::from_utf8(bytes).is_err() => {
                            builder.refuse(column, Value::Bytes(bytes), Refusal::NotUtf8)
                        }
                        _ => builder.push_text(column, bytes),
                    }
                }
                ValueRef::Blob(bytes) => {
                    size += bytes.len();
                    builder.push_rare(column, Value::Bytes(bytes));
                }
            }
        }
        builder.end_row()?;
    }
    Ok(builder.finish()?)
}
