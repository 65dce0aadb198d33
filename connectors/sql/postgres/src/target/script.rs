//! Runs the statements of a `sql` job.

use engine_contract::{Notes, Result, Sql};
use engine_sql::{Statement, statements};

use super::BEGIN;
use crate::dialect::Pg;
use crate::session::{OWN_SESSION, Session, code, error};

/// A transaction is open, and is again afterwards.
pub(super) async fn run(session: &mut Session, scripts: &[Sql], committed: &mut bool, notes: &Notes) -> Result<u64> {
    let statements = statements(&Pg, scripts)?;
    // It may write anything, so another job's look for writers has to count it.
    session.queue(&format!("SELECT pg_advisory_unlock_shared({OWN_SESSION})"));
    let mut outcome = each(session, &statements).await;
    // VACUUM, CONCURRENTLY, or a procedure that commits.
    if let Err((number, cause)) = &outcome
        && matches!(code(cause), "25001" | "2D000")
    {
        notes
            .warn(format!("statement {} cannot run in a transaction, so each statement commits by itself", number + 1));
        session.run("ROLLBACK").await?;
        *committed = true;
        outcome = each(session, &statements).await;
        session.queue(BEGIN);
    }
    session.queue("RESET ROLE");
    outcome.map_err(|(number, cause)| statements[number].blame(number, error(cause)))
}

async fn each(session: &mut Session, statements: &[Statement]) -> Result<u64, (usize, sqlx::Error)> {
    let mut rows = 0;
    for (number, statement) in statements.iter().enumerate() {
        let counted = session.change(&statement.text).await.map_err(|cause| (number, cause))?;
        rows += if statement.writes_rows() { counted } else { 0 };
    }
    Ok(rows)
}

/// Only the server knows of every statement that cannot run in a transaction. These are the usual ones.
pub fn check(scripts: &[Sql]) -> Result<Vec<String>> {
    let alone = |statement: &Statement| {
        statement.word(0) == "vacuum"
            || (statement.word(0) != "refresh" && statement.words.iter().take(4).any(|word| word == "concurrently"))
    };
    let caveat = "VACUUM and CONCURRENTLY cannot run in a transaction, so each statement commits by itself";
    Ok(Vec::from_iter(statements(&Pg, scripts)?.iter().any(alone).then(|| caveat.into())))
}
