//! The `_engine` tables, the destination's lock and the job's epoch.
//!
//! Safety rests on one conditional UPDATE of the epoch, inside the transaction that holds the rows.

use std::time::{Duration, Instant};

use engine_contract::fault::{self, Point};
use engine_contract::{Claim, Error, Publish, Result, TableName, names};
use engine_sql::{RUNS_KEPT, STATE_FORMAT, check_format, reject_lists};

use crate::catalog::{self, Table};
use crate::dialect::{Pg, name, text};
use crate::session::{Row, Session, code, error, tagged};

/// Serialises `CREATE … IF NOT EXISTS`, which fails when two sessions run it at once.
pub(super) const CREATION_LOCK: &str = "SELECT WHERE pg_advisory_xact_lock(hashtextextended('_engine', 0)) IS NULL";
const LONGEST_NAME: usize = 63;
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn refuse_long(identifier: &str, fix: &str) -> Result<()> {
    if identifier.len() <= LONGEST_NAME {
        return Ok(());
    }
    Err(Error::new(format!("PostgreSQL would cut the name `{identifier}` to {LONGEST_NAME} bytes"))
        .help(format!("choose a shorter one with `{fix}`")))
}

/// A job's claim on a table.
pub(super) struct State {
    /// These four are quoted, and the last is qualified.
    pub schema: String,
    pub name: String,
    home: String,
    pub table: String,
    /// The destination as the state tables name it, and the job, as literals.
    target: String,
    job: String,
    run_id: String,
    epoch: i64,
    /// The server's process for the connection that holds the lock.
    process: u32,
    /// Of every table and index that a run on this destination makes for a while.
    prefix: String,
    nominal: bool,
    keeps_rejects: bool,
    pub may_create: bool,
    pub may_create_temporary: bool,
}

pub(super) struct Found {
    pub table: Option<Table>,
    pub mark: Option<String>,
    pub neighbours: Vec<String>,
    pub columns: Option<String>,
    /// The table is missing, or was made again and is empty, so no older mark on it holds.
    pub fresh: bool,
}

fn lock_key(target: &str) -> String {
    format!("hashtextextended('_engine ' || {target}, 0)")
}

/// The sessions that hold the destination's lock.
fn holders(target: &str) -> String {
    format!(
        "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND pid <> pg_backend_pid()
           AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
           AND (classid::int8 << 32 | objid::int8) = {}",
        lock_key(target)
    )
}

impl State {
    /// Takes the lock, and makes the schema and the state tables if they are missing.
    pub async fn lock(session: &mut Session, claim: &Claim, table: &TableName) -> Result<Self> {
        table.schema.iter().chain([&table.name]).try_for_each(|part| refuse_long(part, "to.table"))?;
        let schema = table.schema.as_deref().map_or_else(
            || {
                let found = format!("SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = to_regclass({})", text(&name(&table.name)));
                format!("coalesce(({found}), current_schema(), 'public')::text")
            },
            |schema| format!("{}::text", text(schema)),
        );
        let home = session.server.spec.state_schema.as_deref().map_or("schema".into(), text);
        let tables = 2 + u8::from(claim.rejects);
        let row = session
            .one(&format!(
                "SELECT schema, {home}::text, pg_try_advisory_lock({}), to_regnamespace(quote_ident(schema)) IS NOT NULL,
                   to_regnamespace(quote_ident({home})) IS NOT NULL,
                   (SELECT count(*) = {tables} FROM pg_class WHERE relname = ANY (('{{_engine_state,_engine_runs,_engine_rejects}}'::name[])[:{tables}]) AND relnamespace = to_regnamespace(quote_ident({home}))),
                   has_schema_privilege(to_regnamespace(quote_ident(schema)), 'CREATE') IS NOT FALSE,
                   has_database_privilege(current_database(), 'TEMP'), pg_backend_pid()
                 FROM (SELECT {schema} AS schema OFFSET 0) resolved",
                lock_key(&format!("schema || '.' || {}", text(&table.name)))
            ))
            .await?;
        let target = format!("{}.{}", row.text(0), table.name);
        let state = Self {
            schema: name(row.text(0)),
            name: name(&table.name),
            home: name(row.text(1)),
            table: format!("{}.{}", name(row.text(0)), name(&table.name)),
            prefix: format!("_engine_{:016x}_", names::stable_hash(&[&target])),
            target: text(&target),
            job: text(&claim.state_id),
            run_id: text(&claim.run_id),
            epoch: 0,
            process: row.number(8),
            nominal: claim.nominal,
            keeps_rejects: claim.rejects,
            may_create: row.flag(6),
            may_create_temporary: row.flag(7),
        };
        if !row.flag(2) {
            state.await_lock(session).await?;
        }
        fault::hit(Point::ClaimLocked)?;
        let schemas = [(&state.schema, row.flag(3)), (&state.home, row.flag(4))];
        let missing = schemas
            .into_iter()
            .filter(|(_, exists)| !exists)
            .map(|(schema, _)| format!("CREATE SCHEMA IF NOT EXISTS {schema};"));
        let statements: String = missing.chain((!row.flag(5)).then(|| state.definition())).collect();
        if !statements.is_empty() {
            // Reading the catalog makes this session notice what the last holder of the lock has created.
            let created = session
                .attempt(&format!("BEGIN; {CREATION_LOCK}; SELECT FROM pg_am LIMIT 0; {statements} COMMIT"))
                .await;
            if let Err(cause) = created {
                return Err(state.explain(session, cause).await);
            }
        }
        Ok(state)
    }

    /// A stalled holder also blocks the row that holds the epoch, so after the time-out its connection is ended.
    async fn await_lock(&self, session: &mut Session) -> Result<()> {
        let (mut since, mut pause) = (Instant::now(), Duration::from_millis(5));
        while !session.one(&format!("SELECT pg_try_advisory_lock({})", lock_key(&self.target))).await?.flag(0) {
            if since.elapsed() > session.server.spec.claim_timeout {
                let help = "end that run, or let this account end its connection (`pg_signal_backend`), or raise the link's `claim_timeout`";
                let ended = session.run(&format!("SELECT pg_terminate_backend(pid) {}", holders(&self.target))).await;
                ended.map_err(|error| error.context(format!("another run holds {}", self.table)).help(help))?;
                since = Instant::now();
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
        Ok(())
    }

    fn definition(&self) -> String {
        let home = &self.home;
        let rejects = self.keeps_rejects.then(|| {
            format!(
                "CREATE TABLE IF NOT EXISTS {home}._engine_rejects (target text NOT NULL, job text NOT NULL, run_id text NOT NULL, \
                 rejected_at timestamptz NOT NULL, reason text NOT NULL, row_data text NOT NULL);\n"
            )
        });
        format!(
            "CREATE TABLE IF NOT EXISTS {home}._engine_state (target text, job text, epoch bigint NOT NULL, format int NOT NULL, \
             mark text, table_id bigint, source_columns text, PRIMARY KEY (target, job));\n\
             CREATE TABLE IF NOT EXISTS {home}._engine_runs (target text, job text, epoch bigint, run_id text NOT NULL, \
             rows_read bigint NOT NULL, rows_written bigint NOT NULL, published_at timestamptz NOT NULL, PRIMARY KEY (target, job, epoch));\n{}",
            rejects.unwrap_or_default()
        )
    }

    async fn explain(&self, session: &mut Session, cause: sqlx::Error) -> Error {
        if code(&cause) != "42501" {
            return error(cause);
        }
        let account = session.one("ROLLBACK; SELECT quote_ident(current_user)").await;
        let (home, account) = (&self.home, account.as_ref().map_or("the_account", |row| row.text(0)));
        error(cause).context("cannot keep the job's state in the target").help(format!(
            "set the link's `state_schema` to a schema where the account may create tables, or have an administrator run\n\
             {}GRANT USAGE ON SCHEMA {home} TO {account};\n\
             GRANT SELECT, INSERT, UPDATE, DELETE ON {home}._engine_state, {home}._engine_runs{} TO {account};",
            self.definition(),
            if self.keeps_rejects { format!(", {home}._engine_rejects") } else { String::new() }
        ))
    }

    /// Raises the epoch and reads the marks and the table. It leaves a transaction open.
    ///
    /// The commit need not be durable: a crash that loses it also ends every run that it could have fenced.
    pub async fn claim(&mut self, session: &mut Session) -> Result<Found> {
        let Self { home, target, job, schema, prefix, table, .. } = &*self;
        let statements = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = off;
             INSERT INTO {home}._engine_state AS state VALUES ({target}, {job}, 1, {STATE_FORMAT})
               ON CONFLICT (target, job) DO UPDATE SET epoch = state.epoch + 1 WHERE state.format <= {STATE_FORMAT};
             SELECT 'state', job = {job}, job, epoch, format, mark, table_id, source_columns FROM {home}._engine_state WHERE target = {target};
             COMMIT; BEGIN ISOLATION LEVEL READ COMMITTED;
             SELECT 'stale', relname::text FROM pg_class WHERE relname > '{prefix}' AND relname < '{prefix}z' AND relkind = 'r' AND relnamespace = {}::regnamespace; {}",
            text(schema),
            catalog::describe(&format!("to_regclass({})", text(table)))
        );
        let rows = match session.attempt(&statements).await {
            Ok(rows) => rows,
            Err(cause) => return Err(self.explain(session, cause).await),
        };
        tagged(&rows, "state").try_for_each(|row| check_format(row.number(4)))?;
        self.epoch = tagged(&rows, "state").find(|row| row.flag(1)).map_or(0, |row| row.number(3));
        for stale in tagged(&rows, "stale") {
            self.drop_staging(session, &format!("{}.{}", self.schema, name(stale.text(1)))).await?;
            session.queue("COMMIT; BEGIN ISOLATION LEVEL READ COMMITTED");
        }
        let table = catalog::table(session, &rows).await?;
        let mut marks: Vec<&Row> = tagged(&rows, "state").filter(|row| row.optional(5).is_some()).collect();
        // A restore gives a table a new OID too, so only an empty one counts as made again.
        let fresh = match &table {
            Some(table) if marks.iter().all(|row| row.number::<u32>(6) == table.oid) => false,
            Some(_) => session.first(&format!("SELECT FROM {} LIMIT 1", self.table)).await?.is_none(),
            None => !self.nominal,
        };
        marks.retain(|row| !fresh || table.as_ref().is_some_and(|table| row.number::<u32>(6) == table.oid));
        let mark = marks.iter().find(|row| row.flag(1)).map(|row| row.text(5).into());
        let neighbours = marks.iter().filter(|row| !row.flag(1)).map(|row| row.text(2).into()).collect();
        let columns =
            tagged(&rows, "state").find(|row| row.flag(1) && !fresh).and_then(|row| row.optional(7).map(String::from));
        Ok(Found { table, mark, neighbours, columns, fresh })
    }

    /// The kind and the name of a table for use within the transaction, if the account may create one.
    pub fn workspace(&self, suffix: &str) -> Option<(&'static str, String)> {
        match (self.may_create_temporary, self.may_create) {
            (true, _) => Some(("TEMP", format!("pg_temp.{}", self.scratch(suffix)))),
            (_, true) => Some(("UNLOGGED", format!("{}.{}", self.schema, self.scratch(suffix)))),
            _ => None,
        }
    }

    /// Frees the lock, and no other.
    pub fn unlock(&self) -> String {
        format!("SELECT pg_advisory_unlock({})", lock_key(&self.target))
    }

    /// A name, quoted but not qualified, that no other run uses.
    pub fn scratch(&self, suffix: &str) -> String {
        name(&format!("{}{:08x}_{}{suffix}", self.prefix, names::stable_hash(&[&self.job]) as u32, self.epoch))
    }

    /// A stalled loader of the table would block the DROP for good.
    pub async fn drop_staging(&self, session: &mut Session, staging: &str) -> Result<()> {
        let statements = format!(
            "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
             WHERE relation = to_regclass({}) AND datname = current_database() AND usename = current_user AND pid <> pg_backend_pid();
             DROP TABLE IF EXISTS {staging}",
            text(staging)
        );
        session.run(&statements).await.map(drop)
    }

    /// Writes the mark and the history, if the epoch still stands. `void` says which marks of other jobs no longer hold.
    pub async fn write(&self, session: &mut Session, publish: &Publish, void: Void) -> Result<()> {
        let Self { home, target, job, run_id, epoch, .. } = self;
        let Publish { rows_read, rows_written, .. } = publish;
        let [mark, columns] =
            [&publish.mark, &publish.columns].map(|given| given.as_deref().map_or("NULL".into(), text));
        let table_id = format!("to_regclass({})::oid::int8", text(&self.table));
        for values in reject_lists(&Pg, &format!("{target}, {job}, {run_id}, now()"), &publish.rejects) {
            session.run(&format!("INSERT INTO {home}._engine_rejects VALUES {values}")).await?;
        }
        let others = format!(
            "UPDATE {home}._engine_state SET mark = NULL, epoch = epoch + 1 WHERE target = {target} AND job <> {job}"
        );
        let void = match void {
            Void::None => String::new(),
            Void::OfOlderTables => format!("{others} AND table_id <> {table_id};"),
            Void::All => format!("{others};"),
        };
        let prune = match *epoch > RUNS_KEPT {
            true => format!(
                "DELETE FROM {home}._engine_runs WHERE target = {target} AND job = {job} AND epoch <= {};",
                epoch - RUNS_KEPT
            ),
            false => String::new(),
        };
        let statements = format!(
            "{void} {prune}
             WITH fence AS (UPDATE {home}._engine_state SET mark = {mark}, source_columns = {columns}, table_id = {table_id}, format = {STATE_FORMAT}
                            WHERE target = {target} AND job = {job} AND epoch = {epoch} RETURNING epoch)
             INSERT INTO {home}._engine_runs SELECT {target}, {job}, epoch, {run_id}, {rows_read}, {rows_written}, clock_timestamp() FROM fence
             RETURNING epoch"
        );
        session.first(&statements).await?.map(drop).ok_or_else(Error::fenced)
    }

    /// The old connection holds the state row until its transaction has ended, one way or the other.
    pub async fn was_published(&self, session: &mut Session) -> Result<bool> {
        let Self { home, target, job, run_id, epoch, process, .. } = self;
        let statements = format!(
            "SELECT 'ended', pg_terminate_backend(pid) {} AND pid = {process};
             BEGIN ISOLATION LEVEL READ COMMITTED;
             UPDATE {home}._engine_state SET epoch = epoch + 1 WHERE target = {target} AND job = {job} AND epoch = {epoch};
             SELECT 'run' FROM {home}._engine_runs WHERE target = {target} AND job = {job} AND epoch = {epoch} AND run_id = {run_id};
             COMMIT",
            holders(target)
        );
        Ok(tagged(&session.run(&statements).await?, "run").next().is_some())
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Void {
    None,
    OfOlderTables,
    All,
}
