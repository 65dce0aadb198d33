//! The `_engine_state` and `_engine_runs` tables: epochs, marks and past runs.
//!
//! A table with a mark carries an index that holds no rows. It survives DELETE, VACUUM and a copy of the file, and goes
//! with DROP TABLE, so it tells a table that was emptied from one that was made again.

use engine_contract::{Claim, Error, Notes, Publish, names};
use engine_sql::{RUNS_KEPT, STATE_FORMAT, check_format};
use rusqlite::{Connection, params};

use crate::catalog::{self, Form, Table};
use crate::dialect::ident;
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
  rows_read INTEGER NOT NULL,
  rows_written INTEGER NOT NULL,
  published_at TIMESTAMPTZ NOT NULL,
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

pub struct Marks {
    pub own: Option<String>,
    pub neighbours: Vec<String>,
    pub columns: Option<String>,
}

impl Run {
    /// Raises the epoch, and reads the marks that still vouch for rows.
    pub fn claim(&mut self, db: &Connection, claim: &Claim, table: Option<&Table>, notes: &Notes) -> Outcome<Marks> {
        db.execute_batch(TABLES)?;
        if claim.rejects {
            db.execute_batch(REJECTS)?;
        }
        let sql = "INSERT INTO main._engine_state (table_name, state_id, epoch, run_id, format)
                   VALUES (?1, ?2, 1, ?3, ?4)
                   ON CONFLICT DO UPDATE SET epoch = epoch + 1, run_id = ?3 RETURNING epoch, format, source_columns";
        let values = params![self.table, self.state_id, self.run_id, STATE_FORMAT];
        let (epoch, format, columns): (_, _, Option<String>) = db.query_one(sql, values, |row| row.try_into())?;
        check_format(format)?;
        self.epoch = epoch;

        let sql = "SELECT state_id, mark FROM main._engine_state WHERE table_name = ?1 AND mark IS NOT NULL";
        let mut marks = catalog::all(db, sql, [&self.table], |row| <(String, String)>::try_from(row))?;
        if !marks.is_empty() && !claim.nominal && !self.keeps_marks(db, table, notes)? {
            self.void_marks(db)?;
            marks.clear();
        }
        let own = marks.iter().position(|(state_id, _)| *state_id == self.state_id).map(|at| marks.remove(at).1);
        Ok(Marks {
            own,
            neighbours: marks.into_iter().map(|(state_id, _)| state_id).collect(),
            columns: columns.filter(|_| table.is_some()),
        })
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
        db.execute(
            &format!(
                "INSERT OR REPLACE INTO main._engine_runs
               (table_name, state_id, epoch, run_id, rows_read, rows_written, published_at)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, {NOW})"
            ),
            params![table, state_id, epoch, run_id, publish.rows_read as i64, publish.rows_written as i64],
        )?;
        db.execute(
            "DELETE FROM main._engine_runs WHERE table_name = ?1 AND state_id = ?2 AND epoch <= (
               SELECT epoch FROM main._engine_runs WHERE table_name = ?1 AND state_id = ?2
               ORDER BY epoch DESC LIMIT 1 OFFSET ?3)",
            params![table, state_id, RUNS_KEPT],
        )?;
        Ok(())
    }
}
