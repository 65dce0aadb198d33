//! Reads tables, views and queries, within one transaction for each reader.

mod cell;
mod columns;
mod describe;
mod extract;
mod marks;
mod split;

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Sender;
use engine_contract::{
    Clock, Column, Incremental, Literal, Notes, Read, Reader, Result, RowSecurity, Selection, Shape, Source, Splits,
    Wanted, Watch, Writers,
};
use engine_sql::postgres::{ATTEMPTS, always_overtaken};
use engine_sql::select;

use crate::Place;
use crate::db::Db;
use crate::dialect::{self, fill};
use crate::session::Session;

pub struct OdbcSource {
    place: Arc<Place>,
    /// It connects when it is first used, so that a job which waits for its target holds no snapshot.
    session: Option<Session>,
    /// The snapshot to join.
    shared: Option<String>,
    has_snapshot: bool,
    shape: Shape,
    notes: Notes,
}

fn open_snapshot(db: &Db, shared: Option<&str>) -> Result<()> {
    let reading = &db.dialect().reading;
    db.rollback()?;
    if reading.by_hand {
        db.check(db.connection.hold_commits(false))?;
    }
    db.run_all(reading.snapshot)?;
    if let Some(shared) = shared {
        db.run(&fill(reading.share[1], &[("snapshot", &db.speech.text(shared))]))?;
    }
    if db.place.spec.row_security == RowSecurity::Error {
        db.run(reading.unfiltered)?;
    }
    Ok(())
}

/// Opens a snapshot in which the selection's tables are locked, and hold their rows.
fn open_own_snapshot(db: &Db, selection: Selection) -> Result<Selection> {
    let overtaken = db.dialect().reading.overtaken;
    for _ in 0..ATTEMPTS {
        open_snapshot(db, None)?;
        let selection = describe::resolve(db, selection.clone())?;
        if overtaken.is_empty() {
            return Ok(selection);
        }
        db.rows(&db.speech.first(&select(&db.speech, "1", &selection, None)?, 0))?;
        if db.value(overtaken)?.is_none() {
            return Ok(selection);
        }
    }
    Err(always_overtaken())
}

impl OdbcSource {
    pub fn new(place: &Arc<Place>, shared: Option<&str>, notes: Notes) -> Self {
        let (place, shared) = (place.clone(), shared.map(String::from));
        Self { place, session: None, shared, has_snapshot: false, shape: Shape::default(), notes }
    }

    async fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&Db) -> Result<T> + Send + 'static) -> Result<T> {
        let session = match &mut self.session {
            Some(session) => session,
            none => none.insert(Session::open(&self.place).await?),
        };
        session.run(work).await
    }

    /// Runs `work` in the snapshot, on the selection with its table named as the database spells it.
    async fn read<T: Send + 'static>(
        &mut self,
        selection: &Selection,
        work: impl FnOnce(&Db, Selection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (is_open, shared, selection) =
            (std::mem::replace(&mut self.has_snapshot, true), self.shared.clone(), selection.clone());
        self.run(move |db| {
            if !is_open && shared.is_none() {
                return work(db, open_own_snapshot(db, selection)?);
            } else if !is_open {
                open_snapshot(db, shared.as_deref())?;
            }
            work(db, describe::resolve(db, selection)?)
        })
        .await
    }
}

#[async_trait]
impl Reader for OdbcSource {
    async fn extract(&mut self, read: &Read, out: &mut Sender) -> Result<()> {
        let ((send, passing), own, notes) = (out.bridge(), read.clone(), self.notes.clone());
        let fetching = self.read(&read.selection, move |db, selection| {
            extract::extract(db, &Read { selection, ..own }, &send, &notes)
        });
        tokio::try_join!(fetching, passing).map(drop)
    }

    async fn close(self: Box<Self>) {
        if let Some(session) = self.session {
            session.close().await;
        }
    }
}

#[async_trait]
impl Source for OdbcSource {
    async fn begin(&mut self, selection: &Selection, _typed: bool) -> Result<Shape> {
        self.has_snapshot = false;
        self.shape = self.read(selection, |db, selection| describe::shape(db, &selection)).await?;
        Ok(self.shape.clone())
    }

    async fn split(&mut self, selection: &Selection, wanted: &Wanted) -> Result<Splits> {
        let (shape, wanted, notes) = (self.shape.clone(), wanted.clone(), self.notes.clone());
        self.read(selection, move |db, selection| split::split(db, &selection, &shape, &wanted, &notes)).await
    }

    fn incremental(&mut self) -> Option<&mut dyn Incremental> {
        Some(self)
    }
}

#[async_trait]
impl Incremental for OdbcSource {
    async fn clock(&mut self) -> Result<Clock> {
        self.run(marks::clock).await
    }

    async fn wall_clock(&mut self, instants: &[i64]) -> Result<Vec<i64>> {
        let instants = instants.to_vec();
        self.run(move |db| marks::wall_clock(db, &instants)).await
    }

    async fn writers(&mut self, watch: Watch<'_>) -> Result<Writers> {
        let look = marks::Look::new(watch, &self.notes);
        self.has_snapshot = false;
        self.run(move |db| look.writers(db)).await
    }

    fn has_one_writer(&self) -> bool {
        self.place.dialect().is_some_and(|own| matches!(own.reading.writers, dialect::Writers::Single(..)))
    }

    async fn top(&mut self, selection: &Selection, column: &Column) -> Result<Literal> {
        let column = column.clone();
        self.read(selection, move |db, selection| marks::top(db, &selection, &column)).await
    }

    async fn count(&mut self, selection: &Selection) -> Result<u64> {
        self.read(selection, |db, selection| db.count(&select(&db.speech, "COUNT(*)", &selection, None)?)).await
    }
}
