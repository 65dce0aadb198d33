//! Writes a table: rows gather in a temporary database, and one transaction moves them in, with the mark.
//!
//! Why it is safe: the table is touched only between `seal` and `publish`, under the file's write lock, and the epoch is
//! checked once that lock is held. The temporary database has no name, so a killed run leaves none behind.

mod evolve;
mod existing;
mod foreign;
mod keys;
mod lock;
mod merge;
mod plan;
mod reconciled;
pub mod script;
mod sketch;
mod stage;
mod state;
mod store;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use engine_contract::fault::{self, Point};
use engine_contract::handoff::Receiver;
use engine_contract::{
    Claim, Claimed, Destination, Error, Layout, Load, Loader, Notes, PastRun, Prepared, Publish, Receipt, Result,
    Sealed, Sql, Target,
};
use engine_sql::{LockFile, statements};
use rusqlite::{Connection, ErrorCode};

use self::existing::Existing;
use self::plan::Plan;
pub use self::sketch::{inspect, sketch};
use self::state::Run;
use crate::catalog::Form;
use crate::dialect::{SqliteDialect, flat_name};
use crate::failure::{self, Outcome};
use crate::file::{Database, WriteTurn};
use crate::session::Session;

pub fn table_name(destination: &Destination) -> Result<String> {
    let table = destination.table()?;
    let name = flat_name(table);
    let folded = name.to_ascii_lowercase();
    if folded.starts_with("sqlite_") || matches!(folded.as_str(), "_engine_state" | "_engine_runs" | "_engine_rejects")
    {
        return Err(Error::new(format!("the name `{name}` is reserved")).help("choose another `to.table`"));
    }
    Ok(name)
}

pub async fn claim(database: Arc<Database>, claim: &Claim, notes: Notes) -> Result<Claimed> {
    let mut run = Run::new(claim)?;
    database.create_folder()?;
    let lock = lock::wait(&database.real_path(), &run.table, database.claim_timeout, &notes).await;
    fault::hit(Point::ClaimLocked)?;

    let _turn = database.write_turn().await;
    let session = database.session(true).await?;
    let (claim, warnings) = (claim.clone(), notes.clone());
    let claiming = session.run(move |db| {
        log_new_file(db)?;
        // An epoch need not survive a power cut, since no run that it fences does.
        db.execute_batch("PRAGMA main.synchronous = NORMAL; BEGIN IMMEDIATE")?;
        let existing = Existing::read(db, &run.table)?;
        let found = run.claim(db, &claim, existing.as_ref().map(|existing| &existing.table), &warnings)?;
        db.execute_batch("COMMIT")?;
        stage::attach(db)?;
        Ok((run, existing, found))
    });
    let (run, existing, found) = claiming.await?;
    let target = SqliteTarget {
        database,
        session,
        run,
        existing,
        plan: None,
        keys: 0,
        committed: false,
        notes,
        turn: None,
        lock,
    };
    Ok(Claimed { target: Box::new(target), found })
}

pub async fn record_failure(database: &Database, claim: &Claim, epoch: i64, past: &PastRun) -> Result<()> {
    let (run, past) = (Run { epoch, ..Run::new(claim)? }, past.clone());
    let _turn = database.write_turn().await;
    database.peek(move |db| Ok(run.add_to_history(db, &past, "IGNORE")?)).await
}

/// Gives a file that has no page yet a write-ahead log, so that no load ever blocks its readers.
fn log_new_file(db: &Connection) -> Outcome<()> {
    // SQLite does not wait for a lock here, and another run may be making the file too.
    for _ in 0..100 {
        if db.query_row("PRAGMA main.page_count", [], |row| row.get::<_, i64>(0))? > 0 {
            break;
        }
        match db.query_row("PRAGMA main.journal_mode = WAL", [], |_| Ok(())) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(5));
            }
            outcome => return Ok(outcome?),
        }
    }
    Ok(())
}

struct SqliteTarget {
    database: Arc<Database>,
    session: Session,
    run: Run,
    /// Read by the claim, because `prepare` must not wait for the file while the source holds one.
    existing: Option<Existing>,
    plan: Option<Arc<Plan>>,
    /// The rows that `load_keys` took.
    keys: u64,
    committed: bool,
    notes: Notes,
    turn: Option<WriteTurn>,
    lock: Option<LockFile>,
}

impl SqliteTarget {
    fn plan(&self) -> Result<Arc<Plan>> {
        self.plan.clone().ok_or_else(|| Error::new("the SQLite target is not prepared"))
    }

    async fn fill(&mut self, table: &'static str, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        let mut receipt = Receipt::default();
        while let Some(parcel) = input.next().await? {
            let (plan, layout, notes) = (self.plan()?, layout.clone(), self.notes.clone());
            receipt.rows +=
                self.session.run(move |db| stage::insert(db, table, &plan, &layout, &parcel.batch, &notes)).await?;
        }
        Ok(receipt)
    }
}

#[async_trait]
impl Loader for SqliteTarget {
    async fn load(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.fill(stage::STAGE, layout, input).await
    }
}

#[async_trait]
impl Target for SqliteTarget {
    async fn prepare(&mut self, load: &Load) -> Result<Prepared> {
        let (plan, prepared) = Plan::new(&self.run.table, self.existing.clone(), load, &self.notes)?;
        let plan = self.plan.insert(Arc::new(plan)).clone();
        self.session.run(move |db| stage::create(db, &plan)).await?;
        Ok(prepared)
    }

    async fn load_keys(&mut self, layout: &Arc<Layout>, input: &mut Receiver) -> Result<Receipt> {
        self.fill(stage::KEYS, layout, input).await.inspect(|receipt| self.keys += receipt.rows)
    }

    async fn seal(&mut self, receipts: &[Receipt]) -> Result<Sealed> {
        let (plan, loaded) = (self.plan()?, receipts.iter().map(|receipt| receipt.rows).sum::<u64>());
        let rows = loaded - self.session.run(move |db| keys::settle(db, &plan)).await?;
        self.turn = Some(self.database.write_turn().await);
        let (plan, run) = (self.plan()?, self.run.clone());
        if plan.reconciles {
            return reconciled::run(&self.session, &plan, &run, rows, self.keys, &self.notes).await;
        }
        self.session.run(move |db| merge::merge(db, &plan, &run, rows)).await?;
        Ok(Sealed::of(rows))
    }

    async fn execute(&mut self, scripts: &[Sql]) -> Result<u64> {
        let (statements, run, notes) = (statements(&SqliteDialect, scripts)?, self.run.clone(), self.notes.clone());
        self.turn = Some(self.database.write_turn().await);
        self.committed = script::commits_each(&statements);
        self.session.run(move |db| script::run(db, &run, &statements, &notes)).await
    }

    fn has_committed(&self) -> bool {
        self.committed
    }

    async fn publish(&mut self, publish: &Publish) -> Result<()> {
        let (plan, run, publish) = (self.plan.clone(), self.run.clone(), publish.clone());
        let indexable = self.existing.as_ref().map_or(plan.is_some(), |old| old.table.form != Form::Virtual);
        let publishing = self.session.run(move |db| {
            if plan.as_ref().is_some_and(|plan| plan.existing.is_none() || plan.load.replaces_all()) {
                run.void_marks(db)?;
            }
            #[cfg(debug_assertions)]
            if fault::has_flaw("MarkApart") {
                db.execute_batch("COMMIT; BEGIN IMMEDIATE")?;
            }
            run.record(db, &publish, indexable)?;
            fault::hit(Point::PublishMarked)?;
            let committed = db.execute_batch("COMMIT");
            if let Some(plan) = plan.filter(|_| committed.as_ref().is_err_and(failure::is_foreign_key)) {
                foreign::require_parents(db, &plan)?;
            }
            Ok(committed?)
        });
        publishing.await?;
        self.turn = None;
        Ok(())
    }

    fn never_hangs(&self) -> bool {
        true
    }

    async fn published(&mut self) -> Result<bool> {
        let run = self.run.clone();
        let asking = self.session.run(move |db| {
            if !db.is_autocommit() {
                db.execute_batch("ROLLBACK")?;
            }
            Ok(run.published(db)?)
        });
        asking.await
    }

    async fn sweep(self: Box<Self>) -> Result<()> {
        match self.plan {
            Some(_) => self.database.release(self.session, stage::DETACH).await,
            // A job's own statements may have changed the session.
            None => self.session.close().await,
        }
        fault::hit(Point::SweepDone)?;
        drop(self.lock);
        Ok(())
    }

    async fn abort(self: Box<Self>) -> Result<()> {
        self.session.close().await;
        Ok(())
    }
}
