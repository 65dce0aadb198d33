//! The `_engine_state` and `_engine_runs` tables: epochs, marks and past runs.

use engine_contract::{Claim, Error, Found, Outline, PastRun, Publish, RUNS_KEPT, Result, RunOutcome};
use engine_sql::{STATE_FORMAT, check_format, history, joined, reject_lists};

use super::place::Place;
use crate::dialect::{MySqlDialect, name, string};
use crate::error::{Failure, Outcome, code};
use crate::pool::Pool;
use crate::session::{Record, Reply, Session};

const CLAIM_TRIES: usize = 5;
const KEY_COLUMNS: &str = "table_name varchar(130) NOT NULL, state_id varchar(512) NOT NULL, epoch bigint NOT NULL";
pub const TABLE_OPTIONS: &str = "ENGINE=InnoDB ROW_FORMAT=DYNAMIC DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_bin";

/// One job's state for one destination.
pub struct State {
    pub schema: String,
    /// The destination, as a literal. It has no database if the state is beside it, so a restored copy keeps its marks.
    table: String,
    pub state_id: String,
    run_id: String,
    keeps_rejects: bool,
    once: bool,
    pub epoch: i64,
}

/// A mark on the destination, of this job or another.
pub struct Mark {
    pub state_id: String,
    /// Only for this job's own.
    pub document: Option<String>,
    pub identity: Option<String>,
}

/// What the state tables and the catalog say.
#[derive(Default)]
pub struct Seen {
    /// Without those that wait for a staging table.
    pub marks: Vec<Mark>,
    /// The destination's type and engine, and whether that engine has transactions.
    pub table: Option<Record>,
    /// Its marks are not filled in.
    pub found: Found,
    pub runs: Vec<PastRun>,
    /// The staging tables of earlier runs.
    pub leftovers: Vec<String>,
}

/// What a publish writes beside its mark.
pub struct Entry<'a> {
    pub identity: Option<String>,
    /// While a table of this name exists, neither the mark nor the run counts.
    pub staged_as: Option<&'a str>,
    /// The other jobs whose marks become void.
    pub voided: &'a [String],
}

fn nullable(text: Option<&str>) -> String {
    text.map_or("NULL".into(), |text| format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''")))
}

impl State {
    pub fn new(pool: &Pool, place: &Place, claim: &Claim) -> Self {
        let schema = pool.spec.state_schema.clone().unwrap_or_else(|| place.schema.clone());
        let table = string(&if schema == place.schema { place.table.clone() } else { place.to_string() });
        Self {
            schema,
            table,
            state_id: claim.state_id.clone(),
            run_id: claim.run_id.clone(),
            keeps_rejects: claim.rejects,
            once: claim.once,
            epoch: 0,
        }
    }

    pub fn states(&self) -> String {
        format!("{}._engine_state", name(&self.schema))
    }

    pub fn runs(&self) -> String {
        format!("{}._engine_runs", name(&self.schema))
    }

    fn rejects(&self) -> String {
        format!("{}._engine_rejects", name(&self.schema))
    }

    fn tables(&self) -> Vec<String> {
        [self.states(), self.runs()].into_iter().chain(self.keeps_rejects.then(|| self.rejects())).collect()
    }

    fn of_job(&self, state_id: &str) -> String {
        format!("table_name = {} AND state_id = {}", self.table, string(state_id))
    }

    fn mine(&self) -> String {
        format!("{} AND epoch = {}", self.of_job(&self.state_id), self.epoch)
    }

    fn definitions(&self, session: &Session) -> String {
        let rejects = self.keeps_rejects.then(|| {
            format!(
                "\nCREATE TABLE IF NOT EXISTS {} ({}table_name varchar(130) NOT NULL, state_id varchar(512) NOT NULL, \
                 run_id text NOT NULL, rejected_at datetime(6) NOT NULL, staged_as varchar(64), reason longtext NOT NULL, \
                 row_data longtext NOT NULL) {TABLE_OPTIONS};",
                self.rejects(),
                session.server.spare_key().map(|column| format!("{column}, ")).unwrap_or_default()
            )
        });
        format!(
            "CREATE TABLE IF NOT EXISTS {} ({KEY_COLUMNS}, format int NOT NULL, mark longtext, identity varchar(64), \
             staged_as varchar(64), source_columns longtext, PRIMARY KEY (table_name, state_id)) {TABLE_OPTIONS};\n\
             CREATE TABLE IF NOT EXISTS {} ({KEY_COLUMNS}, run_id text NOT NULL, outcome varchar(16) NOT NULL, \
             seconds double NOT NULL, rows_read bigint NOT NULL, rows_written bigint NOT NULL, error longtext, \
             ended_at datetime(6) NOT NULL, staged_as varchar(64), \
             PRIMARY KEY (table_name, state_id, epoch)) {TABLE_OPTIONS};{}",
            self.states(),
            self.runs(),
            rejects.unwrap_or_default()
        )
    }

    fn explain(&self, failure: Failure, session: &Session) -> Error {
        if !failure.is_denied() {
            return failure.into();
        }
        let account =
            joined(session.account.rsplit_once('@'), "", |(user, host)| format!("{}@{}", string(user), string(host)));
        let grant = |table| format!("GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO {account};");
        Error::from(failure).context("cannot keep the job's state").help(format!(
            "have an administrator run this, or set `state_schema` to a database where this account may create \
             tables:\n{}\n{}",
            self.definitions(session),
            joined(self.tables(), "\n", grant)
        ))
    }

    /// Two queries: the marks, and the runs that `picked` admits.
    fn queries(&self, picked: &str) -> String {
        let (states, table, id) = (self.states(), &self.table, string(&self.state_id));
        format!(
            "SELECT state_id, state_id = {id}, epoch, format, mark IS NOT NULL, IF(state_id = {id}, mark, NULL), \
             identity, staged_as, IF(state_id = {id}, source_columns, NULL) FROM {states} WHERE table_name = {table}; \
             SELECT {}, TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ended_at), staged_as FROM {} WHERE {} AND {picked} \
             ORDER BY epoch",
            history::COLUMNS,
            self.runs(),
            self.of_job(&self.state_id)
        )
    }

    /// Reads without a claim. The error says why the state is closed to this account.
    pub async fn look(&mut self, session: &mut Session, place: &Place) -> Result<(Seen, Option<Error>)> {
        let (replies, unreadable) =
            match session.last(&format!("{}; {}", self.queries("TRUE"), of_catalog(place))).await {
                Err(failure) if failure.is_missing() || failure.is_denied() => {
                    let there =
                        format!("SELECT 1 FROM information_schema.tables WHERE {}", place.catalog_row(&place.table));
                    let closed = failure.is_denied() && session.record(&there).await?.is_some();
                    (session.last(&of_catalog(place)).await?, closed.then(|| failure.into()))
                }
                replies => (replies?, None),
            };
        Ok((self.interpret(place, replies)?, unreadable))
    }

    /// Raises the epoch, creating the state tables if need be.
    pub async fn claim(&mut self, session: &mut Session, place: &Place) -> Result<Seen> {
        let (states, table, id) = (self.states(), &self.table, string(&self.state_id));
        let sql = format!(
            "SELECT 1 FROM {tables} LIMIT 0; \
             INSERT INTO {states} (table_name, state_id, epoch, format) VALUES ({table}, {id}, 1, {STATE_FORMAT}) \
             ON DUPLICATE KEY UPDATE epoch = epoch + (format <= {STATE_FORMAT}); {}; {}",
            self.queries(&format!("{} AND run_id = {}", self.once, string(&self.run_id))),
            of_catalog(place),
            tables = self.tables().join(", "),
        );
        let mut outcome = session.last(&sql).await;
        // Jobs that create the state tables at once can deadlock on their names.
        for _ in 0..CLAIM_TRIES {
            match &outcome {
                Err(failure) if failure.is_missing() || failure.is_denied() || failure.code == code::DEADLOCK => {}
                _ => break,
            }
            outcome = match create_in(session, &self.schema, self.definitions(session).trim_end_matches(';')).await {
                Ok(()) => session.last(&sql).await,
                Err(failure) => Err(failure),
            };
        }
        self.interpret(place, outcome.map_err(|failure| self.explain(failure, session))?)
    }

    fn interpret(&mut self, place: &Place, [states, runs, names, table, leftovers]: [Reply; 5]) -> Result<Seen> {
        let leftovers: Vec<String> = leftovers.records.iter().map(|row| row.text(0).into()).collect();
        let counts = |row: &Record| !leftovers.iter().any(|stage| row.get(7) == Some(stage));
        let (mut marks, mut columns) = (Vec::new(), None);
        for row in states.records {
            check_format(row.number(3))?;
            if row.number(1) == 1 {
                (self.epoch, columns) = (row.number(2), row.get(8).map(String::from));
            }
            if row.number(4) == 1 && counts(&row) {
                let [document, identity] = [5, 6].map(|at| row.get(at).map(String::from));
                marks.push(Mark { state_id: row.text(0).into(), document, identity });
            }
        }
        let runs: Vec<PastRun> =
            runs.records.iter().filter(|row| counts(row)).map(|row| history::read(&row.0)).collect();
        let succeeded = runs.iter().find(|run| run.run_id == self.run_id && run.outcome == RunOutcome::Succeeded);
        let named = |admits: fn(&Record) -> bool| {
            names.records.iter().filter(|row| admits(row)).map(|row| row.text(0).into()).collect()
        };
        let table = table.records.into_iter().next();
        let exists = table.is_some();
        let found = Found {
            address: place.to_string(),
            exists,
            typed: exists,
            table: exists.then(|| Outline {
                columns: named(|_| true),
                primary_key: named(|row| row.text(1) == "PRI"),
                required: named(|row| row.text(2) == "1"),
            }),
            columns: columns.filter(|_| exists),
            epoch: self.epoch,
            succeeded_at: succeeded.map(|run| run.ended_at),
            ..Found::default()
        };
        Ok(Seen { marks, table, found, runs, leftovers })
    }

    /// What follows INSERT or REPLACE.
    pub fn run_row(&self, run: &PastRun, staged_as: Option<&str>) -> String {
        format!(
            "INTO {} (table_name, state_id, epoch, {}, ended_at, staged_as) VALUES ({}, {}, {}, {}, UTC_TIMESTAMP(6), {})",
            self.runs(),
            history::COLUMNS,
            self.table,
            string(&self.state_id),
            self.epoch,
            history::values(&MySqlDialect::default(), run),
            nullable(staged_as)
        )
    }

    /// Writes the mark and the run into the open transaction, if the epoch still stands.
    pub async fn record(&self, session: &mut Session, publish: &Publish, entry: Entry<'_>) -> Result<()> {
        let (states, staged_as) = (self.states(), nullable(entry.staged_as));
        let head = format!(
            "{}, {}, {}, UTC_TIMESTAMP(6), {staged_as}",
            self.table,
            string(&self.state_id),
            string(&self.run_id)
        );
        for values in reject_lists(&MySqlDialect::default(), &head, &publish.rejects) {
            session.run(&format!("INSERT INTO {} VALUES {values}", self.rejects())).await?;
        }
        // Rows are named by their whole key, since the gap locks of a range would catch other jobs.
        let voids =
            joined(entry.voided, "", |other| format!("UPDATE {states} SET mark = NULL WHERE {}; ", self.of_job(other)));
        let sql = format!(
            "{voids}REPLACE {run}; UPDATE {states} SET format = {STATE_FORMAT}, mark = {mark}, identity = {identity}, \
             source_columns = {columns}, staged_as = {staged_as} WHERE {mine}",
            run = self.run_row(&publish.run, entry.staged_as),
            columns = nullable(publish.columns.as_deref()),
            mark = nullable(publish.mark.as_deref()),
            identity = nullable(entry.identity.as_deref()),
            mine = self.mine(),
        );
        let [update] = session.last(&sql).await?;
        if update.affected == 1 { Ok(()) } else { Err(Error::fenced()) }
    }

    pub async fn epoch_stands(&self, session: &mut Session) -> Outcome<bool> {
        Ok(session.record(&format!("SELECT 1 FROM {} WHERE {}", self.states(), self.mine())).await?.is_some())
    }

    pub async fn has_run(&self, session: &mut Session) -> Outcome<bool> {
        let sql = format!("SELECT 1 FROM {} WHERE {} AND run_id = {}", self.runs(), self.mine(), string(&self.run_id));
        Ok(session.record(&sql).await?.is_some())
    }

    /// Takes back what was written for a staging table that was never renamed. It must come before the DROP.
    pub async fn withdraw(&self, session: &mut Session, stage: &str) -> Outcome<()> {
        let rows = format!("WHERE table_name = {} AND staged_as = {}", self.table, string(stage));
        match session.run(&format!("DELETE FROM {} {rows}", self.rejects())).await {
            Err(failure) if !failure.is_missing() && !failure.is_denied() => return Err(failure),
            _ => {}
        }
        session
            .run(&format!("UPDATE {} SET mark = NULL {rows}; DELETE FROM {} {rows}", self.states(), self.runs()))
            .await
    }

    /// A statement that gives this run's mark the identity of the table that it created.
    pub fn identify(&self, identity: Option<&str>) -> String {
        format!("UPDATE {} SET identity = {} WHERE {}", self.states(), nullable(identity), self.mine())
    }

    /// A statement that deletes the oldest runs, if there are too many.
    pub fn prune(&self) -> Option<String> {
        let last = self.epoch - RUNS_KEPT;
        (last > 0)
            .then(|| format!("DELETE FROM {} WHERE {} AND epoch <= {last}", self.runs(), self.of_job(&self.state_id)))
    }
}

/// Three queries: the destination's columns, its kind, and the staging tables beside it.
fn of_catalog(place: &Place) -> String {
    format!(
        "SELECT column_name, column_key, is_nullable = 'NO' AND column_default IS NULL AND extra = '' \
         FROM information_schema.columns WHERE {destination} ORDER BY ordinal_position; \
         SELECT table_type, engine, (SELECT transactions FROM information_schema.engines e \
         WHERE e.engine = t.engine) FROM information_schema.tables t WHERE {destination}; {}",
        place.leftovers(),
        destination = place.catalog_row(&place.table),
    )
}

/// Runs DDL, and creates its database first if that is missing.
pub async fn create_in(session: &mut Session, schema: &str, ddl: &str) -> Outcome<()> {
    match session.run(ddl).await {
        Err(Failure { code: code::NO_SUCH_DATABASE, .. }) => {
            session.run(&format!("CREATE DATABASE IF NOT EXISTS {} CHARACTER SET utf8mb4; {ddl}", name(schema))).await
        }
        outcome => outcome,
    }
}
