//! Reads a table, a view or a query in one read transaction.
//!
//! SQLite cannot share a snapshot between connections, so all splits are served by the coordinator's, in turn.

mod compared;
mod cursor;
mod describe;
mod extract;
mod statement;
mod widen;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use async_trait::async_trait;
use engine_contract::handoff::Sender;
use engine_contract::value::calendar;
use engine_contract::{
    Clock, Column, Error, Incremental, Literal, Notes, Read, Reader, Result, Selection, Shape, Source, Splits, Token,
    Wanted, Watch, Writers,
};
use engine_sql::key_ranges;
use rusqlite::Connection;

pub use self::compared::check_times;
use self::statement::Described;
use crate::failure::Outcome;
use crate::file::{Database, ReadTurn};
use crate::order::HASH;
use crate::session::Session;

struct Snapshot {
    session: Session,
    relation: Arc<Described>,
    /// Without a write-ahead log, no job can write the file while this one reads it.
    turn: Option<ReadTurn>,
}

/// The snapshots that readers may join. A token is a position.
#[derive(Default)]
pub struct Snapshots(Mutex<Vec<Weak<Snapshot>>>);

pub struct SqliteSource {
    database: Arc<Database>,
    snapshots: Arc<Snapshots>,
    snapshot: Option<Arc<Snapshot>>,
    notes: Notes,
}

impl SqliteSource {
    pub fn new(database: Arc<Database>, snapshots: Arc<Snapshots>, notes: Notes) -> Self {
        Self { database, snapshots, snapshot: None, notes }
    }

    pub fn join(database: Arc<Database>, snapshots: Arc<Snapshots>, token: &Token, notes: Notes) -> Result<Self> {
        let at: usize = serde_json::from_value(token.clone())?;
        let snapshot = snapshots.0.lock().unwrap_or_else(PoisonError::into_inner).get(at).and_then(Weak::upgrade);
        let source = Self { database, snapshots, snapshot, notes };
        source.snapshot()?;
        Ok(source)
    }

    fn snapshot(&self) -> Result<&Arc<Snapshot>> {
        self.snapshot.as_ref().ok_or_else(|| Error::new("the SQLite source has no open snapshot"))
    }

    async fn leave_snapshot(&mut self) {
        if let Some(Snapshot { session, turn, .. }) = self.snapshot.take().and_then(Arc::into_inner) {
            self.database.release(session, "ROLLBACK").await;
            drop(turn);
        }
    }

    async fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &Described) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let snapshot = self.snapshot()?;
        let relation = snapshot.relation.clone();
        snapshot.session.run(move |db| work(db, &relation)).await
    }
}

#[async_trait]
impl Reader for SqliteSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        let (batches, mut ready) = tokio::sync::mpsc::channel(1);
        let read = read.clone();
        let reading = self.ask(move |db, relation| extract::extract(db, relation, &read, &batches));
        let forwarding = async move {
            while let Some(batch) = ready.recv().await {
                out.send(batch).await?;
            }
            Ok(())
        };
        tokio::try_join!(biased; forwarding, reading).map(drop)
    }

    async fn close(mut self: Box<Self>) {
        self.leave_snapshot().await;
    }
}

#[async_trait]
impl Source for SqliteSource {
    async fn begin(&mut self, selection: &Selection, typed: bool) -> Result<Shape> {
        self.leave_snapshot().await;
        self.database.require_file()?;
        let turn = self.database.read_turn().await;
        let session = self.database.session(false).await?;
        let logged = session.run(fix_snapshot).await?;
        let turn = (!logged).then_some(turn);
        let (selection, notes) = (selection.clone(), self.notes.clone());
        let describing = session.run(move |db| {
            describe::warn_of_text_order(db, &selection, &notes)?;
            describe::describe(db, &selection, typed)
        });
        let (relation, shape) = describing.await?;
        self.snapshot = Some(Arc::new(Snapshot { session, relation: Arc::new(relation), turn }));
        Ok(shape)
    }

    async fn split(&mut self, _selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        if !wanted.explicit {
            return Ok(Splits::default());
        }
        let wanted = wanted.clone();
        let conditions = self.ask(move |db, relation| conditions(db, relation, &wanted)).await?;
        let mut snapshots = self.snapshots.0.lock().unwrap_or_else(PoisonError::into_inner);
        snapshots.push(Arc::downgrade(self.snapshot()?));
        Ok(Splits { splits: conditions.into_iter().map(Token::from).collect(), snapshot: (snapshots.len() - 1).into() })
    }

    fn incremental(&mut self) -> Option<&mut dyn Incremental> {
        Some(self)
    }
}

#[async_trait]
impl Incremental for SqliteSource {
    async fn clock(&mut self) -> Result<Clock> {
        Ok(Clock { now: calendar::now(), offset: 0 })
    }

    async fn wall_clock(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        Ok(instants.to_vec())
    }

    async fn writers(&mut self, watch: Watch<'_>) -> Result<Writers> {
        self.leave_snapshot().await;
        // A job's own statements run under the write lock.
        if watch.selection.is_none() { Ok(Writers::default()) } else { self.database.writers().await }
    }

    fn has_one_writer(&self) -> bool {
        true
    }

    async fn top(&mut self, selection: &Selection, column: &Column) -> Result<Literal> {
        let (selection, column) = (selection.clone(), column.clone());
        self.ask(move |db, relation| cursor::top(db, relation, &selection, &column)).await
    }

    async fn count(&mut self, selection: &Selection) -> Result<u64> {
        let selection = selection.clone();
        self.ask(move |db, relation| {
            let sql = relation.select("count(*)", &selection, None)?;
            Ok(db.query_row(&sql, [], |row| row.get::<_, i64>(0))? as u64)
        })
        .await
    }
}

/// Returns whether the file has a write-ahead log.
fn fix_snapshot(db: &Connection) -> Outcome<bool> {
    db.execute_batch("BEGIN")?;
    db.query_row("SELECT count(*) FROM main.sqlite_schema", [], |_| Ok(()))?;
    Ok(db.query_row("PRAGMA main.journal_mode", [], |row| row.get::<_, String>(0))? == "wal")
}

/// Ranges of the rowid, or else classes of a column's hash, which need no order among its types and collations.
fn conditions(db: &Connection, relation: &Described, wanted: &Wanted) -> Outcome<Vec<String>> {
    let count = wanted.count;
    let key = relation.table.as_ref().and_then(|table| Some(&table.columns[*table.primary_key.first()?].name));
    let alias = relation.table.as_ref().is_some_and(|table| table.rowid_alias);
    if (wanted.by.is_none() || (alias && wanted.by.as_ref() == key))
        && let Some((rowid, first, last)) = relation.rowids(db)?
    {
        let cut = |part: usize| (first + (last - first + 1) * part as i128 / count as i128).to_string();
        let mut cuts: Vec<String> = (1..count).map(cut).collect();
        cuts.dedup();
        return Ok(key_ranges(rowid, &cuts));
    }
    let Some(column) = wanted.by.as_ref().or(key) else { return Ok(Vec::new()) };
    Ok((0..count).map(|part| format!("{HASH}({}) % {count} = {part}", relation.column(column))).collect())
}
