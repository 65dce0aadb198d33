//! The `_engine_state` and `_engine_runs` tables: epochs, marks and past runs.
//!
//! A table with a mark carries an index that holds no rows. It survives DELETE, VACUUM and a copy of the file, and goes
//! with DROP TABLE, so it tells a table that was emptied from one that was made again.

use engine_contract::{Claim, Error, Found, Notes, Outline, PastRun, Publish, RUNS_KEPT, Result, RunOutcome, names};
use engine_sql::{STATE_FORMAT, check_format, history};
use rusqlite::{Connection, params};

use crate::catalog::{self, Form, Table};
use crate::dialect::{SqliteDialect, ident};
use crate::failure::Outcome;

const TABLES: &str = "
CREATE TABLE IF NOT EXISTS main._engine_state (
  table_name TEXT NOT NULL COLLATE NOCASE,
  state_id TEXT NOT NULL,
  epoch INTEGER NOT NULL,
  run_id TEXT NOT NULL,
  format INTEGER NOT NULL,
  mark TEXT,
  table_identity TEXT,
  source_columns TEXT,
  PRIMARY KEY (table_name, state_id)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS main._engine_runs (
  table_name TEXT NOT NULL COLLATE NOCASE,
  state_id TEXT NOT NULL,
  epoch INTEGER NOT NULL,
  run_id TEXT NOT NULL,
  outcome TEXT NOT NULL,
  seconds REAL NOT NULL,
  rows_read INTEGER NOT NULL,
  rows_written INTEGER NOT NULL,
  error TEXT,
  ended_at TIMESTAMPTZ NOT NULL,
  PRIMARY KEY (table_name, state_id, epoch)
) WITHOUT ROWID";

const REJECTS: &str = "
CREATE TABLE IF NOT EXISTS main._engine_rejects (
  table_name TEXT NOT NULL,
  state_id TEXT NOT NULL,
  run_id TEXT NOT NULL,
  rejected_at TIMESTAMPTZ NOT NULL,
  reason TEXT NOT NULL,
  row_data TEXT NOT NULL
)";
const NOW: &str = "strftime('%Y-%m-%d %H:%M:%f+00:00')";

/// The row of one run, in either table.
const MINE: &str = "table_name = ?1 AND state_id = ?2 AND epoch = ?3 AND run_id = ?4";

/// One run of a job on a table. Its methods run inside the caller's transaction.
#[derive(Clone)]
pub struct Run {
    pub table: String,
    pub state_id: String,
    pub run_id: String,
    pub epoch: i64,
}

impl Run {
    pub fn new(claim: &Claim) -> Result<Self> {
        let table = super::table_name(&claim.destination)?;
        Ok(Self { table, state_id: claim.state_id.clone(), run_id: claim.run_id.clone(), epoch: 0 })
    }

    /// Raises the epoch, and voids the marks that no longer vouch for rows.
    pub fn claim(&mut self, db: &Connection, claim: &Claim, table: Option<&Table>, notes: &Notes) -> Outcome<Found> {
        db.execute_batch(TABLES)?;
        if claim.rejects {
            db.execute_batch(REJECTS)?;
        }
        let sql = "INSERT INTO main._engine_state (table_name, state_id, epoch, run_id, format)
                   VALUES (?1, ?2, 1, ?3, ?4)
                   ON CONFLICT DO UPDATE SET epoch = epoch + 1, run_id = ?3 RETURNING epoch";
        self.epoch =
            db.query_one(sql, params![self.table, self.state_id, self.run_id, STATE_FORMAT], |row| row.get(0))?;
        let (found, void) = self.look(db, claim, table, notes)?;
        if void {
            self.void_marks(db)?;
        }
        Ok(found)
    }

    /// What is known without the state tables.
    pub fn unmarked(&self, table: Option<&Table>) -> Found {
        let outline = table.map(|table| Outline {
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
            primary_key: table.primary_key_names(),
            required: table.columns.iter().filter(|column| column.required).map(|column| column.name.clone()).collect(),
        });
        let (address, exists) = (self.table.to_ascii_lowercase(), table.is_some());
        Found { address, exists, typed: exists, table: outline, epoch: self.epoch, ..Found::default() }
    }

    /// Also returns whether there are marks that no longer vouch for rows.
    pub fn look(&self, db: &Connection, claim: &Claim, table: Option<&Table>, notes: &Notes) -> Outcome<(Found, bool)> {
        let sql = "SELECT state_id, format, mark, source_columns FROM main._engine_state WHERE table_name = ?1";
        let states =
            catalog::all(db, sql, [&self.table], |row| <(String, i64, Option<String>, Option<String>)>::try_from(row))?;
        let marked = states.iter().any(|(_, _, mark, _)| mark.is_some());
        let void = marked && !claim.nominal && !self.keeps_marks(db, table, notes)?;
        let mut found = self.unmarked(table);
        for (state_id, format, mark, columns) in states {
            let mark = mark.filter(|_| !void);
            check_format(format)?;
            if state_id == self.state_id {
                (found.mark, found.columns) = (mark, columns.filter(|_| table.is_some()));
            } else if mark.is_some() {
                found.neighbours.push(state_id);
            }
        }
        let runs = if claim.once { self.history(db)? } else { Vec::new() };
        let succeeded = runs.iter().find(|run| run.run_id == self.run_id && run.outcome == RunOutcome::Succeeded);
        Ok((Found { succeeded_at: succeeded.map(|run| run.ended_at), ..found }, void))
    }

    pub fn history(&self, db: &Connection) -> rusqlite::Result<Vec<PastRun>> {
        let sql = format!(
            "SELECT {}, unixepoch(ended_at, 'subsec') * 1000000 FROM main._engine_runs
             WHERE table_name = ?1 AND state_id = ?2 ORDER BY epoch",
            history::COLUMNS
        );
        catalog::all(db, &sql, [&self.table, &self.state_id], |row| Ok(history::read(&catalog::texts(row)?)))
    }

    /// `on_conflict` is what becomes of a run of the same epoch.
    pub fn add_to_history(&self, db: &Connection, run: &PastRun, on_conflict: &str) -> rusqlite::Result<()> {
        let Self { table, state_id, epoch, .. } = self;
        let (columns, values) = (history::COLUMNS, history::values(&SqliteDialect, run));
        let sql = format!(
            "INSERT OR {on_conflict} INTO main._engine_runs (table_name, state_id, epoch, {columns}, ended_at)
             VALUES (?1, ?2, ?3, {values}, {NOW})"
        );
        db.execute(&sql, params![table, state_id, epoch])?;
        let prune = "DELETE FROM main._engine_runs WHERE table_name = ?1 AND state_id = ?2 AND epoch <= ?3";
        db.execute(prune, params![table, state_id, epoch - RUNS_KEPT]).map(drop)
    }

    /// A table that was made again and has rows is taken for a rebuild, which is how SQLite's tables are altered.
    fn keeps_marks(&self, db: &Connection, table: Option<&Table>, notes: &Notes) -> Outcome<bool> {
        let Some(table) = table else { return Ok(false) };
        if self.has_identity(db)? {
            return Ok(true);
        }
        let has_rows = catalog::exists(db, &format!("SELECT 1 FROM {}", table.sql_name()), [])?;
        if has_rows && table.form != Form::Virtual {
            notes.warn(format!(
                "`{}` was made again and has rows, so its mark is kept; use `--full-refresh` if rows are missing",
                table.name
            ));
        }
        Ok(has_rows)
    }

    fn identity(&self) -> String {
        format!("_engine_mark_{:016x}", names::stable_hash(&[&self.table.to_ascii_lowercase()]))
    }

    fn has_identity(&self, db: &Connection) -> rusqlite::Result<bool> {
        let sql = "SELECT 1 FROM main.sqlite_schema WHERE name = ?1 AND tbl_name = ?2 COLLATE NOCASE";
        catalog::exists(db, sql, [&self.identity(), &self.table])
    }

    pub fn void_marks(&self, db: &Connection) -> rusqlite::Result<()> {
        let sql = "UPDATE main._engine_state SET mark = NULL, table_identity = NULL WHERE table_name = ?1";
        db.execute(sql, [&self.table]).map(drop)
    }

    fn is_in(&self, db: &Connection, table: &str) -> rusqlite::Result<bool> {
        let sql = format!("SELECT 1 FROM main.{table} WHERE {MINE}");
        catalog::exists(db, &sql, params![self.table, self.state_id, self.epoch, self.run_id])
    }

    /// Under the file's write lock, the answer holds until the commit.
    pub fn require_epoch(&self, db: &Connection) -> Outcome<()> {
        #[cfg(debug_assertions)]
        if engine_contract::fault::has_flaw("NoFence") {
            let sql = "UPDATE main._engine_state SET epoch = ?3, run_id = ?4 WHERE table_name = ?1 AND state_id = ?2";
            db.execute(sql, params![self.table, self.state_id, self.epoch, self.run_id])?;
        }
        if self.is_in(db, "_engine_state")? { Ok(()) } else { Err(Error::fenced().into()) }
    }

    pub fn published(&self, db: &Connection) -> rusqlite::Result<bool> {
        self.is_in(db, "_engine_runs")
    }

    /// `indexable` is false for a virtual table, and where there is no table.
    pub fn record(&self, db: &Connection, publish: &Publish, indexable: bool) -> Outcome<()> {
        let Self { table, state_id, run_id, epoch } = self;
        let identity = (publish.mark.is_some() && indexable).then(|| self.identity());
        let sql = format!(
            "UPDATE main._engine_state SET mark = ?5, table_identity = ?6, format = ?7, source_columns = ?8 WHERE {MINE}"
        );
        if db.execute(
            &sql,
            params![table, state_id, epoch, run_id, publish.mark, identity, STATE_FORMAT, publish.columns],
        )? != 1
        {
            return Err(Error::fenced().into());
        }
        if let Some(index) = identity
            && !self.has_identity(db)?
        {
            // An index of this name has followed a table that was renamed.
            let on = ident(table);
            db.execute_batch(&format!(
                "DROP INDEX IF EXISTS main.{index}; CREATE INDEX main.{index} ON {on} (0 + 0) WHERE 0"
            ))?;
        }
        for reject in &publish.rejects {
            let sql = format!("INSERT INTO main._engine_rejects VALUES (?1, ?2, ?3, {NOW}, ?4, ?5)");
            db.execute(&sql, [table, state_id, run_id, &reject.reason, &reject.row])?;
        }
        Ok(self.add_to_history(db, &publish.run, "REPLACE")?)
    }
}
