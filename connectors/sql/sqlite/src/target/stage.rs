//! The stage: a table in a temporary database, which takes the rows without any lock on the target's file.

use std::sync::Arc;

use engine_contract::{Batch, BatchBuilder, Cells, Error, ErrorKind, Layout, Notes, Payload, Refusal, Value};
use engine_sql::{joined, repeated_key};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode};

use super::plan::Plan;
use super::store::Cell;
use crate::failure::{self, Outcome};
use crate::raw::Insert;
use crate::{native, types};

pub const STAGE: &str = "_engine_side._engine_stage";
/// Every key of the source, in columns named like the stage's.
pub const KEYS: &str = "_engine_side._engine_keys";
pub const DETACH: &str = "DETACH _engine_side; PRAGMA main.cache_size = -2000; PRAGMA shrink_memory";

/// The values of one INSERT. More would cost more to compile than they save in calls.
const VALUES: usize = 256;

pub fn attach(db: &Connection) -> rusqlite::Result<()> {
    db.execute_batch(
        "ATTACH '' AS _engine_side; PRAGMA _engine_side.cache_size = -8000; PRAGMA main.cache_size = -8000",
    )
}

pub fn create(db: &Connection, plan: &Plan) -> Outcome<()> {
    let columns = match plan.has_twin() {
        true => plan.definition(|at| format!("c{at}")),
        false => {
            let column = |at: usize| format!("c{at} {}", plan.columns[at].slot.affinity.declared());
            format!("({})", joined(0..plan.columns.len(), ", ", column))
        }
    };
    db.execute_batch(&format!("CREATE TABLE {STAGE} {columns}"))?;
    if plan.wants_keys() {
        let key = joined(key_columns(plan), ", ", |at| format!("c{at}"));
        db.execute_batch(&format!("CREATE TABLE {KEYS} AS SELECT {key} FROM {STAGE}"))?;
    }
    Ok(())
}

fn key_columns(plan: &Plan) -> impl Iterator<Item = usize> {
    plan.load.key.iter().filter_map(|incoming| plan.place_of(*incoming))
}

enum Input<'a> {
    Columns(Vec<Cells<'a>>),
    /// Row after row.
    Native(Vec<ValueRef<'a>>, usize),
}

impl<'a> Input<'a> {
    fn value(&self, row: usize, column: usize) -> Value<'a> {
        match self {
            Self::Columns(columns) => columns[column].get(row),
            Self::Native(cells, width) => types::value(cells[row * width + column]),
        }
    }
}

/// Writes the whole batch into [`STAGE`] or [`KEYS`], or none of it. Returns the rows that SQLite counted.
pub fn insert(
    db: &Connection,
    into: &str,
    plan: &Plan,
    layout: &Arc<Layout>,
    batch: &Batch,
    notes: &Notes,
) -> Outcome<u64> {
    db.execute_batch("BEGIN")?;
    let inserted = insert_rows(db, into, plan, layout, batch, notes);
    let ended = db.execute_batch(if inserted.is_ok() { "COMMIT" } else { "ROLLBACK" });
    inserted.and_then(|rows| Ok(ended.map(|()| rows)?))
}

fn insert_rows(
    db: &Connection,
    into: &str,
    plan: &Plan,
    layout: &Arc<Layout>,
    batch: &Batch,
    notes: &Notes,
) -> Outcome<u64> {
    let loaded: Vec<_> = if into == KEYS {
        key_columns(plan).map(|at| &plan.columns[at]).collect()
    } else {
        plan.columns.iter().collect()
    };
    let width = loaded.len();
    let input = match &batch.payload {
        Payload::Arrow(_) => Input::Columns(batch.cells(layout)?),
        Payload::Native(bytes) => Input::Native(native::read(bytes, batch.rows * width)?, width),
    };
    let group = (VALUES / width).max(1);
    let grouped = batch.rows - batch.rows % group;
    let (mut cells, mut scratch, mut inserted) = (Vec::<Cell>::with_capacity(group * width), Vec::new(), 0);
    for (rows, step) in [(0..grouped, group), (grouped..batch.rows, 1)] {
        if rows.is_empty() {
            continue;
        }
        let row = format!("({})", vec!["?"; width].join(","));
        // `OR FAIL` spares a statement journal, and leaves the count of the rows before the one that failed.
        let sql = format!("INSERT OR FAIL INTO {into} VALUES {}", vec![row; step].join(","));
        let mut statement = Insert::prepare(db, &sql)?;
        for first in rows.step_by(step) {
            cells.clear();
            scratch.clear();
            for row in first..first + step {
                for (at, column) in loaded.iter().enumerate() {
                    let cell = match &input {
                        Input::Columns(columns) => column.slot.store(columns[at].get(row), &mut scratch),
                        Input::Native(cells, _) => column.slot.store_native(cells[row * width + at], &mut scratch),
                    };
                    let cell = cell.map_err(|refusal| refused(layout, &input, row, at, refusal))?;
                    if column.slot.drops_sign(cell) {
                        notes.warn(format!(
                            "SQLite stores -0.0 as 0.0 in `{}`; type `text` keeps the sign",
                            column.name
                        ));
                    }
                    cells.push(cell);
                }
            }
            match statement.run(cells.iter().map(|cell| cell.get(&scratch))) {
                Ok(()) => inserted += db.changes(),
                Err(error) if failure::is_refusal(&error) => {
                    let row = first + (db.changes() as usize).min(step - 1);
                    return Err(bad_key(plan, layout, &input, first..first + step, row, &error).into());
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    Ok(inserted)
}

/// The builder words the error, so that it reads like any other refused value.
#[cold]
fn refused(layout: &Arc<Layout>, input: &Input<'_>, row: usize, column: usize, refusal: Refusal) -> Error {
    let mut builder = BatchBuilder::new(layout, 1);
    builder.refuse(column, input.value(row, column), refusal);
    for other in (0..layout.fields.len()).filter(|other| *other != column) {
        builder.push_rare(other, input.value(row, other));
    }
    builder.end_row().err().unwrap_or_else(|| Error::new(refusal.to_string())).as_kind(ErrorKind::Refused)
}

/// A twin refuses a repeated key, which stopped it at `row`, and anything but an integer among `rows` as its rowid.
#[cold]
fn bad_key(
    plan: &Plan,
    layout: &Arc<Layout>,
    input: &Input<'_>,
    mut rows: std::ops::Range<usize>,
    row: usize,
    error: &rusqlite::Error,
) -> Error {
    if let (Some(ErrorCode::TypeMismatch), [(at, _)]) = (error.sqlite_error_code(), &plan.key.parts[..]) {
        let odd = rows.find(|row| !matches!(input.value(*row, *at), Value::Int(_)));
        return refused(layout, input, odd.unwrap_or(row), *at, Refusal::Mismatch);
    }
    let pair = |(at, _): &(usize, String)| format!("{} = {}", plan.columns[*at].name, input.value(row, *at).shown());
    repeated_key(&joined(&plan.key.parts, ", ", pair), false)
}
