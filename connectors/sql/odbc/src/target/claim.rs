//! Waits for a destination, and takes the next turn on it.

use std::time::{Duration, Instant};

use engine_contract::fault::{self, Point};
use engine_contract::{Claim, Error, ErrorKind, Found, Notes, Result, names};
use engine_sql::LockFile;

use super::state::{State, create_schema};
use super::tidy;
use crate::catalog::{self, Table};
use crate::db::Db;
use crate::dialect::{Lock, fill};

const POLL: Duration = Duration::from_millis(40);
/// Two first claims that meet both insert the same row, and one is refused.
const REFUSALS: usize = 5;
const TAKES_OVER: &str = "another run held the target for longer than `claim_timeout`, so this one takes over";

pub fn busy(link: &str) -> Error {
    Error::of(ErrorKind::Passing, "another run or program has held the target for longer than `claim_timeout`")
        .help(format!("let it finish or end its connection, or raise `claim_timeout` on link `{link}`"))
}

pub struct Turn {
    pub state: State,
    pub table: Table,
    pub found: Found,
    pub file: Option<LockFile>,
}

fn lock_session(db: &Db, state: &State, statements: [&str; 2], notes: &Notes) -> Result<()> {
    let (hash, since) = (names::stable_hash(&[&state.address(db)]), Instant::now());
    let (number, text) = ((hash >> 33).to_string(), db.speech.text(&format!("_engine_odbc_{hash:016x}")));
    let [lock, evict] = statements.map(|sql| fill(sql, &[("number", &number), ("text", &text)]));
    let mut deadline = db.place.spec.claim_timeout;
    while db.value(&lock)?.is_none_or(|granted| granted.trim() != "1") {
        if let Some(statement) = if since.elapsed() > deadline { db.value(&evict)? } else { None } {
            // It may have ended by itself.
            if db.attempt(|| db.run(&statement))?.is_err() && db.value(&evict)?.as_ref() == Some(&statement) {
                return Err(busy(&db.place.spec.name));
            }
            notes.warn(TAKES_OVER);
            deadline = since.elapsed() + db.place.spec.claim_timeout;
        }
        db.rollback()?;
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Without it the run goes on, since the turn gives the safety.
fn lock_file(db: &Db, state: &State, path: &str, notes: &Notes) -> Result<Option<LockFile>> {
    let since = Instant::now();
    while since.elapsed() <= db.place.spec.claim_timeout {
        match LockFile::attempt(path.as_ref(), &state.table.name) {
            Ok(None) => db.check(db.connection.interrupt.check()).map(|()| std::thread::sleep(POLL))?,
            taken => return Ok(taken.ok().flatten()),
        }
    }
    notes.warn(TAKES_OVER);
    Ok(None)
}

/// `None` if another claim came in between.
fn take_turn(db: &Db, state: &mut State) -> Result<Option<(Table, Found)>> {
    let (dialect, by_row) = (db.dialect(), db.dialect().writing.lock == Lock::Row);
    state.create(db)?;
    state.raise(db)?;
    if dialect.ddl_commits() {
        tidy::rename(db, state)?;
        tidy::sweep(db, state, state.turn - 1)?;
    }
    if !state.claim.nominal && !dialect.changes.schema.is_empty() && !catalog::exactly(db, &state.table)?.exists() {
        create_schema(db, state.claim.destination.table()?.schema.as_ref().and(state.table.schema.as_deref()))?;
    }
    if by_row && !state.hold(db)? {
        return Ok(None);
    }
    let table = catalog::exactly(db, &state.table)?;
    let (found, void) = state.look(db, &table)?;
    if !by_row {
        db.rollback()?;
    }
    if !void.is_empty() && !state.hold(db)? {
        return Ok(None);
    }
    state.void(db, &void)?;
    if !by_row {
        db.commit()?;
    }
    Ok(Some((table, found)))
}

pub fn claim(db: &Db, claim: &Claim, notes: &Notes) -> Result<Turn> {
    db.run_all(db.dialect().writing.session)?;
    let mut state = State::new(db, claim, &super::find(db, claim)?.name);
    db.commit()?;
    let file = match db.dialect().writing.lock {
        Lock::Row => None,
        Lock::Session(lock, evict) => lock_session(db, &state, [lock, evict], notes).map(|()| None)?,
        Lock::File(query) => {
            let path = db.value(query)?.unwrap_or_default();
            db.rollback()?;
            lock_file(db, &state, &path, notes)?
        }
    };
    db.commit()?;
    fault::hit(Point::ClaimLocked)?;
    let mut refusals = 0;
    loop {
        match take_turn(db, &mut state) {
            Ok(Some((table, found))) => return Ok(Turn { state, table, found, file }),
            Err(error) if error.kind() == ErrorKind::Refused && refusals < REFUSALS => refusals += 1,
            Err(error) if error.kind() != ErrorKind::Passing => return Err(error),
            _ => {}
        }
        db.rollback()?;
        std::thread::sleep(POLL);
    }
}
