//! Runs the statements of a `sql` job.

use engine_contract::{Error, Notes, Result, Sql};
use engine_sql::{Statement, statements};
use rusqlite::Connection;

use super::merge;
use super::state::Run;
use crate::dialect::SqliteDialect;
use crate::failure::{self, Failure, Outcome};
use crate::source::check_times;

const VACUUM: &str = "VACUUM cannot run in a transaction, so each statement commits by itself";

pub fn check(scripts: &[Sql]) -> Result<Vec<String>> {
    Ok(Vec::from_iter(commits_each(&statements(&SqliteDialect, scripts)?).then(|| VACUUM.into())))
}

pub fn commits_each(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| statement.word(0) == "vacuum")
}

/// Leaves the publishing transaction open.
pub fn run(db: &Connection, run: &Run, statements: &[Statement], notes: &Notes) -> Outcome<u64> {
    let alone = commits_each(statements);
    if alone {
        notes.warn(VACUUM);
    } else {
        merge::begin(db, run, true, false)?;
    }
    let before = db.total_changes();
    for (number, statement) in statements.iter().enumerate() {
        let step =
            || db.prepare(&check_times(&statement.text))?.query_map([], |_| Ok(()))?.collect::<rusqlite::Result<()>>();
        step().map_err(|error| Failure::from(statement.blame(number, Error::new(failure::message(&error)))))?;
    }
    if alone {
        merge::begin(db, run, true, false)?;
    }
    Ok(db.total_changes() - before)
}
