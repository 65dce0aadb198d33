//! Reads a selection into batches, in pages where the driver would otherwise hold the whole result.

use engine_contract::batch::BATCH_BYTES;
use engine_contract::{Batch, BatchBuilder, Error, Notes, Read, Relation, Result, Type, Value};
use engine_sql::{joined, select};

use super::cell;
use super::columns::Columns;
use crate::catalog::{self, TableColumn};
use crate::db::Db;
use crate::dialect::{Paging, fill};
use crate::types::SqlType;

const PAGE_BYTES: usize = 2 << 20;
/// A page of long values cannot be sized beforehand, so it has fewer rows.
const PAGE_ROWS: [usize; 2] = [16_384, 1024];
/// What a driver keeps beside each value.
const CELL_BYTES: usize = 16;
/// A result that the driver holds is worth a warning from here on.
const LARGE_BYTES: usize = 64 << 20;

struct Extraction<'a> {
    db: &'a Db,
    read: &'a Read,
    send: &'a dyn Fn(Batch) -> Result<()>,
    /// The layout's, and then those of the key by which it is paged.
    columns: Columns,
    builder: BatchBuilder,
    /// About how much has been read.
    bytes: usize,
}

impl Extraction<'_> {
    /// Returns how many rows there were, and the key of row number `last`.
    fn page(&mut self, sql: &str, last: usize) -> Result<(usize, Vec<Option<String>>)> {
        let Self { db, read, send, columns, builder, bytes } = self;
        let (width, mut row, mut sent, mut key) = (read.layout.columns.len(), 0, *bytes, Vec::new());
        let rows = columns.scan(db, sql, |at, value| {
            row += usize::from(at == 0);
            if at >= width {
                key.extend((row == last).then(|| cell::spelled(&db.speech, value)));
                return Ok(());
            }
            *bytes += CELL_BYTES
                + match value {
                    Value::Text(text) | Value::Number(text) => text.len(),
                    Value::Bytes(bytes) => bytes.len(),
                    _ => 0,
                };
            builder.push(at, value);
            if at + 1 == width {
                builder.end_row()?;
                if *bytes - sent >= BATCH_BYTES / 8 {
                    sent = *bytes;
                    if builder.bytes() >= BATCH_BYTES {
                        let next = BatchBuilder::new(&read.layout, builder.rows());
                        send(std::mem::replace(builder, next).finish()?)?;
                    }
                }
            }
            Ok(())
        })?;
        Ok((rows, key))
    }

    /// `statement` gives the next so many rows, after this key. Pages begin with one row, and grow while they are small.
    fn pages(&mut self, statement: impl Fn(usize, &[Option<String>]) -> Result<String>) -> Result<()> {
        let most = PAGE_ROWS[usize::from(self.columns.has_long_values())];
        let (mut count, mut key) = (1, Vec::new());
        loop {
            let before = self.bytes;
            let (rows, last) = self.page(&statement(count, &key)?, count)?;
            if rows < count {
                return Ok(());
            }
            (count, key) = ((count * PAGE_BYTES / (self.bytes - before).max(1)).clamp(1, most.min(count * 4)), last);
        }
    }
}

/// The rows whose key is above `values`, in a form for which an index is used.
fn after(key: &[String], values: &[Option<String>]) -> Result<String> {
    let values = values.iter().map(Option::as_deref).collect::<Option<Vec<_>>>();
    let values = values.ok_or_else(|| {
        Error::new("the primary key has a value that SQL cannot spell").help("read the table with `from.query`")
    })?;
    Ok(joined(0..values.len(), " OR ", |last| {
        joined(0..=last, " AND ", |at| format!("{} {} {}", key[at], if at == last { ">" } else { "=" }, values[at]))
    }))
}

/// The columns of the key by which the relation is read in pages. There are none if it is not.
fn paging_key(db: &Db, relation: &Relation) -> Result<Vec<TableColumn>> {
    let (Paging::ByKey, Relation::Table(name)) = (db.dialect().reading.paging, relation) else { return Ok(Vec::new()) };
    let table = catalog::find(db, name)?;
    let parts = table.key.iter().filter_map(|name| table.columns.iter().find(|column| column.name == *name));
    // The literal of a float is not the float, and that of an instant is ambiguous for an hour each year.
    let is_exact =
        |ty: &SqlType| ty.is_ordered() && !matches!(ty.ty, Type::Float32 | Type::Float64 | Type::Instant { .. });
    Ok(if parts.clone().all(|column| is_exact(&column.ty)) { parts.cloned().collect() } else { Vec::new() })
}

pub fn extract(db: &Db, read: &Read, send: &dyn Fn(Batch) -> Result<()>, notes: &Notes) -> Result<()> {
    let (speech, dialect, split) = (&db.speech, db.dialect(), read.split.as_ref().and_then(|split| split.as_str()));
    let (mut columns, mut key) = (Columns::default(), Vec::new());
    for column in &read.layout.columns {
        columns.add(db, &SqlType::of_column(dialect, column), &speech.name(&column.name));
    }
    for column in paging_key(db, &read.selection.relation)? {
        let name = speech.name(&column.name);
        columns.add(db, &column.ty, &name);
        key.push(name);
    }
    let list = columns.list();
    let mut extraction = Extraction { db, read, send, columns, builder: BatchBuilder::new(&read.layout, 0), bytes: 0 };
    let whole = select(speech, &list, &read.selection, split)?;
    if let Paging::Cursor([open, fetch, close]) = dialect.reading.paging {
        db.run(&fill(open, &[("query", &whole)]))?;
        extraction.pages(|count, _| Ok(fill(fetch, &[("count", &count.to_string())])))?;
        db.run(close)?;
    } else if !key.is_empty() {
        extraction.pages(|count, last| {
            let conditions = [split.map(String::from), Some(after(&key, last)?).filter(|after| !after.is_empty())];
            let condition = joined(conditions.into_iter().flatten(), ") AND (", |condition| condition);
            let rest = select(
                speech,
                &list,
                &read.selection,
                Some(condition.as_str()).filter(|condition| !condition.is_empty()),
            )?;
            Ok(speech.first(&format!("{rest} ORDER BY {}", key.join(", ")), count))
        })?;
    } else {
        extraction.page(&whole, 0)?;
        if dialect.reading.paging == Paging::ByKey && extraction.bytes > LARGE_BYTES {
            notes.warn("the ODBC driver held the whole result in memory, since it has no primary key by which it can be read in pages");
        }
    }
    send(extraction.builder.finish()?)
}
