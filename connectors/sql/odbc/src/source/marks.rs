//! The source's clock, the highest value of a cursor, and the transactions that a mark has to wait for.

use std::time::{Duration, Instant};

use engine_contract::value::calendar::{self, SECOND};
use engine_contract::{
    Clock, Column, Error, ErrorKind, Literal, Notes, Order, Relation, Result, Selection, Type, Value, Watch, Writer,
    Writers,
};
use engine_sql::{Dialect as _, WRITERS_GRACE, joined, select};

use super::columns::Columns;
use super::{cell, describe};
use crate::db::{Db, Row, number, text};
use crate::dialect::{self, fill};
use crate::types::{Rule, SqlType};

/// A statement has its stamp or id a moment before its row exists.
const MARGIN: Duration = Duration::from_millis(50);

fn micros(row: &Row, at: usize) -> Result<i64> {
    Value::Text(text(row, at))
        .micros()
        .ok_or_else(|| Error::new(format!("the server gave `{}` for a time", text(row, at))))
}

/// Where the dialect knows no clock, this host's counts, and zone-less times are UTC.
pub fn clock(db: &Db) -> Result<Clock> {
    let Some(row) = db.rows(db.dialect().reading.clock)?.pop() else {
        return Ok(Clock { now: calendar::now(), offset: 0 });
    };
    let now = micros(&row, 0)?;
    // The two may have been read a moment apart.
    let minutes = (micros(&row, 1)? - now + 30 * SECOND).div_euclid(60 * SECOND);
    Ok(Clock { now, offset: minutes as i32 * 60 })
}

pub fn wall_clock(db: &Db, instants: &[i64]) -> Result<Vec<i64>> {
    let (dialect, offset) = (db.dialect(), i64::from(clock(db)?.offset) * SECOND);
    if dialect.reading.wall_clock.is_empty() || instants.is_empty() {
        return Ok(instants.iter().map(|instant| instant.saturating_add(offset)).collect());
    }
    let each = |instant: &i64| {
        fill(dialect.reading.wall_clock, &[("instant", &db.speech.literal(&Literal::Instant(*instant)))])
    };
    let row = db.rows(&format!("SELECT {}{}", joined(instants, ", ", each), dialect.no_table))?.concat();
    (0..instants.len()).map(|at| micros(&row, at)).collect()
}

pub fn top(db: &Db, selection: &Selection, column: &Column) -> Result<Literal> {
    let (ty, mut name) = (SqlType::of_column(db.dialect(), column), db.speech.name(&column.name));
    let unfit = |why: String| {
        Error::new(format!("column `{}` ({}) cannot be a cursor: {why}", column.name, ty.declared))
            .help("set `from.cursor` to another column, or cast this one in `from.query`")
    };
    if !ty.is_ordered() || ty.known.rule == Rule::Spelled {
        return Err(unfit("the database does not sort it by its values".into()));
    }
    if matches!(ty.ty, Type::Timestamp { .. } | Type::Instant { .. }) {
        let compared = db.speech.ordered(&name, ty.ty, Order::Time);
        // Such a row would pass no bound, and so never be read.
        let unreadable = format!("{name} IS NOT NULL AND {compared} IS NULL");
        let unbounded = Selection { bounds: Vec::new(), ..selection.clone() };
        if compared != name && db.count(&select(&db.speech, "COUNT(*)", &unbounded, Some(&unreadable))?)? > 0 {
            return Err(unfit("it holds a value that is not a time".into()));
        }
        name = compared;
    }
    let (mut columns, mut top) = (Columns::default(), Literal::Null);
    columns.add(db, &ty, "x_engine_top");
    let highest = select(&db.speech, &format!("MAX({name}) AS x_engine_top"), selection, None)?;
    columns.scan(db, &format!("SELECT {} FROM ({highest}) x_engine_rows", columns.list()), |_, value| {
        top = cell::literal(value, ty.ty)
            .ok_or_else(|| unfit(format!("no mark can hold its value {}", value.shown())))?;
        Ok(())
    })?;
    Ok(top)
}

/// A [`Watch`] that can go to the connection's thread.
pub struct Look {
    selection: Option<Selection>,
    cursor: Option<Column>,
    among: Option<Vec<String>>,
    notes: Notes,
}

impl Look {
    pub fn new(watch: Watch<'_>, notes: &Notes) -> Self {
        let (selection, cursor) = (watch.selection.cloned(), watch.cursor.cloned());
        Self { selection, cursor, among: watch.among.map(Vec::from), notes: notes.clone() }
    }

    pub fn writers(self, db: &Db) -> Result<Writers> {
        let reading = &db.dialect().reading;
        if self.cursor.is_none()
            && reading.wall_clock.is_empty()
            && db.place.spec.timezone.is_none()
            && (reading.clock.is_empty() || clock(db)?.offset != 0)
        {
            self.notes.warn(format!(
                "the marks are in UTC, so rows can be missed if they meet a zone-less column in another zone; set `timezone` on link `{}`",
                db.place.spec.name
            ));
        }
        let selection = self.selection.clone().map(|selection| describe::resolve(db, selection)).transpose()?;
        db.rollback()?;
        let mut writers = Writers::default();
        let table = match selection.as_ref().map(|selection| &selection.relation) {
            Some(Relation::Table(table)) => db.speech.text(&db.speech.table(table)),
            _ => "NULL".into(),
        };
        match (reading.writers, &selection) {
            (dialect::Writers::Listed(list, unordered), _) => {
                let column = self.cursor.as_ref().map_or("NULL".into(), |cursor| db.speech.text(&cursor.name));
                writers.unordered = db.value(&fill(unordered, &[("table", &table), ("column", &column)]))?;
                writers.open = self.await_listed(db, list, &table)?;
            }
            (dialect::Writers::Dirty(dirty, clean, digest), Some(selection)) => {
                writers.open = self.await_dirty(db, [dirty, clean], digest, selection)?;
                let is_query = matches!(selection.relation, Relation::Query(_));
                writers.blind =
                    is_query.then(|| "a query may hide a row until its transaction is about to commit".into());
            }
            // The job's own statements wait for the one writer.
            (dialect::Writers::Single(..), None) => {}
            (dialect::Writers::Single(options, probe), _) => {
                // A new snapshot has read nothing, and so does not keep the writer from committing.
                super::open_snapshot(db, None)?;
                match db.another(options)?.run(probe) {
                    Ok(_) => {}
                    Err(error) if error.kind() == ErrorKind::Passing => {
                        writers.open.push(Writer {
                            shown: "a transaction that writes to the file".into(),
                            ..Writer::default()
                        });
                    }
                    Err(_) => writers.blind = Some("this account may not write the file".into()),
                }
            }
            _ => writers.blind = Some("this database is reached through ODBC".into()),
        }
        if !reading.remote.is_empty() {
            writers.blind = db.value(&fill(reading.remote, &[("table", &table)]))?.or(writers.blind);
        }
        db.rollback().map(|()| writers)
    }

    fn await_listed(&self, db: &Db, list: &str, table: &str) -> Result<Vec<Writer>> {
        let is_time = |cursor: &Column| matches!(cursor.ty, Type::Date | Type::Timestamp { .. } | Type::Instant { .. });
        let is_time = db.speech.literal(&Literal::Bool(self.cursor.as_ref().is_none_or(is_time)));
        let (query, since, mut among) =
            (fill(list, &[("table", table), ("is_time", &is_time)]), Instant::now(), self.among.clone());
        loop {
            db.rollback()?;
            let writer = |row: Row| Writer {
                id: text(&row, 0).into(),
                shown: text(&row, 1).into(),
                began: micros(&row, 2).ok(),
                writing: number(&row, 3) == 1,
            };
            let mut open: Vec<Writer> = db.rows(&query)?.into_iter().map(writer).collect();
            open.retain(|writer| among.as_ref().is_none_or(|ids| ids.contains(&writer.id)));
            if open.is_empty() || self.among.is_some() || since.elapsed() > WRITERS_GRACE {
                return Ok(open);
            }
            among = Some(open.into_iter().map(|writer| writer.id).collect());
            std::thread::sleep(MARGIN / 3);
        }
    }

    /// A transaction is open on these rows if a dirty read and a clean one find others.
    fn await_dirty(&self, db: &Db, levels: [&str; 2], digest: &str, selection: &Selection) -> Result<Vec<Writer>> {
        let mut selection = selection.clone();
        let columns = match &self.cursor {
            Some(cursor) => vec![cursor.clone()],
            None => describe::shape(db, &selection)?.columns,
        };
        // A row that the filter does not admit yet may be admitted before its transaction commits.
        if self.cursor.is_some() {
            selection.filter = None;
        }
        let digest = fill(digest, &[("values", &joined(columns, ", ", |column| db.speech.name(&column.name)))]);
        let (query, since) = (select(&db.speech, &format!("COUNT(*), {digest}"), &selection, None)?, Instant::now());
        loop {
            std::thread::sleep(MARGIN);
            let [dirty, clean] =
                levels.map(|level| db.rollback().and_then(|()| db.run(level)).and_then(|_| db.rows(&query)));
            if dirty? == clean? {
                return Ok(Vec::new());
            } else if self.among.is_some() || since.elapsed() > WRITERS_GRACE {
                return Ok(vec![Writer {
                    shown: "a transaction that has written new rows".into(),
                    ..Writer::default()
                }]);
            }
        }
    }
}
