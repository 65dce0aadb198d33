//! Runs the statements of a `sql` job.

use engine_contract::{Error, Notes};
use engine_sql::Statement;
use rusqlite::Connection;

use super::merge;
use super::state::Run;
use crate::failure::{self, Failure, Outcome};
use crate::source::check_times;

pub fn commits_each(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| statement.word(0) == "vacuum")
}

/// Leaves the publishing transaction open.
pub fn run(db: &Connection, run: &Run, statements: &[Statement], notes: &Notes) -> Outcome<u64> {
    let alone = commits_each(statements);
    if alone {
        notes.warn("VACUUM cannot run in a transaction, so each statement commits by itself");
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
