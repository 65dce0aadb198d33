//! Writes a table. Rows, mark and history share one transaction, which commits only if the run still has its turn.
//!
//! Why it is safe: a claim raises the destination's turn and commits. A publish updates that row on condition that the
//! turn is still its own, so it waits for a later claim or keeps that waiting, and never passes one.

mod claim;
mod grammar;
mod plan;
mod sink;
mod stage;
mod state;
mod tidy;
mod work;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::fault::{self, Point};
use engine_contract::handoff::Receiver;
use engine_contract::{
    Claim, Claimed, Error, Inspected, Layout, Load, Loader, Notes, PastRun, Prepared, Publish, Receipt, Result,
    RunOutcome, Sealed, Sketch, Sql, Target,
};
use engine_sql::LockFile;
use tokio::sync::OwnedMutexGuard;

use crate::Place;
use crate::catalog::{self, Table};
use crate::db::Db;
use crate::dialect::{Dialect, Lock};
use crate::session::Session;
use claim::Turn;
use plan::Plan;
use state::State;
use work::Work;
pub use work::check_scripts;

/// What a claim may take beside its wait.
const CLAIM_WORK: Duration = Duration::from_secs(30);

/// Keeps the jobs of one process from claiming a destination at once.
pub type Turns = Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>;

fn find(db: &Db, claim: &Claim) -> Result<Table> {
    catalog::find(db, claim.destination.table()?)
}

pub fn inspect(db: &Db, claim: &Claim) -> Result<Inspected> {
    let table = find(db, claim)?;
    // What it would find under this run's id counts whether or not that is new.
    let mut state = State::new(db, &Claim { once: true, ..claim.clone() }, &table.name);
    let unmarked = Inspected { found: state.unmarked(db, &table), ..Inspected::default() };
    if !state.exists(db)? {
        return Ok(unmarked);
    }
    Ok(match db.attempt(|| Ok((state.look(db, &table)?.0, state.history(db)?)))? {
        Ok((found, runs)) => Inspected { found, runs, unreadable: None },
        Err(error) => Inspected { unreadable: Some(error), ..unmarked },
    })
}

pub fn sketch(db: &Db, claim: &Claim, load: &Load, notes: &Notes) -> Result<Sketch> {
    let table = find(db, claim)?;
    let plan = Plan::new(db, &table, load, &table.name)?;
    plan.warnings.iter().for_each(|warning| notes.warn(warning));
    let commits = !plan.creates && !plan.ddl.is_empty() && db.dialect().ddl_commits();
    let caveats =
        Vec::from_iter(commits.then(|| "the table is altered before the load, and stays so if that fails".into()));
    Ok(Sketch { caveats, ddl: plan.ddl.clone(), ..Sketch::new(plan.prepared()) })
}

pub fn record_failure(db: &Db, claim: &Claim, epoch: i64, run: &PastRun) -> Result<()> {
    let mut state = State::new(db, claim, &find(db, claim)?.name);
    state.epoch = epoch;
    if state.outcome(db)?.is_none() {
        db.rollback()?;
        state.add_to_history(db, run)?;
    }
    db.commit()
}

pub async fn claim(place: &Arc<Place>, claim: &Claim, notes: Notes) -> Result<Claimed> {
    let session = Session::open(place).await?;
    // On one file, a commit would wait for another job's reader, and that job for the commit.
    let is_file = place.dialect().is_some_and(Dialect::is_file);
    let name = if is_file { String::new() } else { claim.destination.table()?.name.to_lowercase() };
    let turn = place.turns.lock().unwrap_or_else(PoisonError::into_inner).entry(name).or_default().clone();
    let turn = turn.lock_owned().await;
    let (own, shared) = (claim.clone(), notes.clone());
    let claiming = session.run(move |db| claim::claim(db, &own, &shared));
    // A driver may wait for a row for ever.
    let evicts = place
        .dialect()
        .is_some_and(|dialect| matches!(dialect.writing.lock, Lock::Session(_, evict) if !evict.is_empty()));
    let patience = if evicts { Duration::MAX } else { place.spec.claim_timeout + CLAIM_WORK };
    let Turn { state, table, found, file } =
        tokio::time::timeout(patience, claiming).await.map_err(|_| claim::busy(&place.spec.name))??;
    let work = Arc::new(Mutex::new(Work::new(state.clone(), table, notes)));
    let target = OdbcTarget {
        place: place.clone(),
        session: Some(session),
        state,
        work,
        committed: Arc::default(),
        _turn: turn,
        _file: file,
    };
    Ok(Claimed { target: Box::new(target), found })
}

struct OdbcTarget {
    place: Arc<Place>,
    /// Gone once a commit is in doubt.
    session: Option<Session>,
    state: State,
    /// Only the connection's thread locks it.
    work: Arc<Mutex<Work>>,
    committed: Arc<AtomicBool>,
    _turn: OwnedMutexGuard<()>,
    _file: Option<LockFile>,
}

impl OdbcTarget {
    async fn run<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Db, &mut Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (work, session) =
            (self.work.clone(), self.session.as_ref().ok_or_else(|| Error::new("the connection is closed"))?);
        session.run(move |db| step(db, &mut work.lock().unwrap_or_else(PoisonError::into_inner))).await
    }

    async fn take(&mut self, layout: &Arc<Layout>, input: &mut Receiver, of_keys: bool) -> Result<Receipt> {
        let mut receipt = Receipt::default();
        while let Some(parcel) = input.next().await? {
            let layout = layout.clone();
            receipt.rows += parcel.batch.rows as u64;
            self.run(move |db, work| work.write(db, &layout, &parcel.batch, of_keys)).await?;
        }
        Ok(receipt)
    }

    async fn disconnect(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }

    /// Disconnects, which rolls back and frees the lock, and drops the tables that outlive a connection.
    async fn leave(&mut self, published: bool) -> Result<()> {
        self.disconnect().await;
        let Some(dialect) = self.place.dialect() else { return Ok(()) };
        if !dialect.ddl_commits() || (published && dialect.writing.temporary.is_some()) {
            return Ok(());
        }
        let state = self.state.clone();
        Session::once(&self.place, move |db| tidy::sweep(db, &state, state.turn)).await
    }
}

#[async_trait]
impl Loader for OdbcTarget {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.take(layout, input, false).await
    }
}

#[async_trait]
impl Target for OdbcTarget {
    async fn prepare(&mut self, load: &Load) -> Result<Prepared> {
        let load = load.clone();
        self.run(move |db, work| work.prepare(db, &load)).await
    }

    async fn load_keys(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.take(layout, input, true).await
    }

    async fn seal(&mut self, _receipts: &[Receipt]) -> Result<Sealed> {
        self.run(|db, work| work.seal(db)).await
    }

    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64> {
        let (scripts, committed) = (scripts.to_vec(), self.committed.clone());
        self.run(move |db, work| work.execute(db, &scripts, || committed.store(true, Ordering::SeqCst))).await
    }

    fn has_committed(&self) -> bool {
        self.committed.load(Ordering::SeqCst)
    }

    async fn publish(&mut self, publish: &Publish) -> Result<()> {
        let publish = publish.clone();
        self.run(move |db, work| work.publish(db, &publish)).await
    }

    async fn published(&mut self) -> Result<bool> {
        self.disconnect().await;
        let state = self.state.clone();
        let look = move |db: &Db| {
            if state.outcome(db)?.is_none() {
                // This waits for the old transaction, which has the row if it can still commit.
                db.rollback()?;
                state.hold(db)?;
                db.rollback()?;
            }
            if db.dialect().ddl_commits() && state.outcome(db)?.is_some() {
                tidy::rename(db, &state)?;
            }
            Ok(state.outcome(db)?.is_some_and(|outcome| outcome != RunOutcome::Failed))
        };
        Session::once(&self.place, look).await
    }

    async fn sweep(mut self: Box<Self>) -> Result<()> {
        self.leave(true).await?;
        fault::hit(Point::SweepDone)
    }

    async fn abort(mut self: Box<Self>) -> Result<()> {
        self.leave(false).await
    }
}
