//! The `_engine` tables and the job's epoch.

mod look;
mod record;

use std::collections::BTreeSet;

use engine_contract::fault::{self, Point};
use engine_contract::{Claim, Error, Result, names};
use engine_sql::{DepotName, STATE_FORMAT, check_format};

use super::lock::{self, Lock, evict};
use crate::dialect::{name, text};
use crate::session::{BEGIN, Session, code, error, tagged};
pub(super) use look::Seen;
pub(super) use record::Void;

/// Serialises `CREATE … IF NOT EXISTS`, which fails when two sessions run it at once.
pub(super) const CREATION_LOCK: &str = "SELECT WHERE pg_advisory_xact_lock(hashtextextended('_engine', 0)) IS NULL";
const LONGEST_NAME: usize = 63;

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
    pub home: String,
    pub table: String,
    /// The destination as the state tables name it, and the job, as literals.
    target: String,
    job: String,
    run_id: String,
    pub epoch: i64,
    pub lock: Lock,
    /// Of every table and index that a run on this destination makes for a while.
    pub prefix: String,
    pub state_id: String,
    /// The depot that an earlier run of the job has left.
    pub kept: Option<DepotName>,
    /// Quoted.
    pub missing_schemas: BTreeSet<String>,
    pub has_tables: bool,
    once: bool,
    nominal: bool,
    keeps_rejects: bool,
    pub may_create: bool,
    pub may_create_temporary: bool,
}

impl State {
    /// Finds the names, and with `locks` tries the lock. Returns whether it got it.
    pub async fn resolve(session: &mut Session, claim: &Claim, locks: bool) -> Result<(Self, bool)> {
        let table = claim.destination.table()?;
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
                "SELECT schema, {home}::text, {locks} AND pg_try_advisory_lock({}), to_regnamespace(quote_ident(schema)) IS NOT NULL,
                   to_regnamespace(quote_ident({home})) IS NOT NULL,
                   (SELECT count(*) = {tables} FROM pg_class WHERE relname = ANY (('{{_engine_state,_engine_runs,_engine_rejects}}'::name[])[:{tables}]) AND relnamespace = to_regnamespace(quote_ident({home}))),
                   has_schema_privilege(to_regnamespace(quote_ident(schema)), 'CREATE') IS NOT FALSE,
                   has_database_privilege(current_database(), 'TEMP'), pg_backend_pid()
                 FROM (SELECT {schema} AS schema OFFSET 0) resolved",
                lock::key(&format!("schema || '.' || {}", text(&table.name)))
            ))
            .await?;
        let target = format!("{}.{}", row.text(0), table.name);
        let schemas = [0, 1].into_iter().filter(|at| !row.flag(at + 3)).map(|at| name(row.text(at)));
        let state = Self {
            missing_schemas: schemas.collect(),
            has_tables: row.flag(5),
            once: claim.once,
            schema: name(row.text(0)),
            name: name(&table.name),
            home: name(row.text(1)),
            table: format!("{}.{}", name(row.text(0)), name(&table.name)),
            prefix: format!("_engine_{:016x}_", names::stable_hash(&[&target])),
            state_id: claim.state_id.clone(),
            kept: None,
            target: text(&target),
            job: text(&claim.state_id),
            run_id: text(&claim.run_id),
            epoch: 0,
            lock: Lock::new(session, &text(&target), row.number(8)),
            nominal: claim.nominal,
            keeps_rejects: claim.rejects,
            may_create: row.flag(6),
            may_create_temporary: row.flag(7),
        };
        Ok((state, row.flag(2)))
    }

    /// Takes the lock, and makes the schema and the state tables if they are missing.
    pub async fn lock(session: &mut Session, claim: &Claim) -> Result<Self> {
        let (state, locked) = Self::resolve(session, claim, !session.is_pooled()).await?;
        if !locked {
            state.lock.take(session, &state.table).await?;
        }
        fault::hit(Point::ClaimLocked)?;
        let missing = state.missing_schemas.iter().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {schema};"));
        let statements: String = missing.chain((!state.has_tables).then(|| state.definition())).collect();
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
             CREATE TABLE IF NOT EXISTS {home}._engine_runs (target text, job text, epoch bigint, run_id text NOT NULL, outcome text NOT NULL, \
             seconds float8 NOT NULL, rows_read bigint NOT NULL, rows_written bigint NOT NULL, error text, ended_at timestamptz NOT NULL, PRIMARY KEY (target, job, epoch));\n{}",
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
    pub async fn claim(&mut self, session: &mut Session) -> Result<Seen> {
        let Self { home, target, job, .. } = &*self;
        let statements = format!(
            "{BEGIN}; SET LOCAL synchronous_commit = off;
             INSERT INTO {home}._engine_state AS state VALUES ({target}, {job}, 1, {STATE_FORMAT})
               ON CONFLICT (target, job) DO UPDATE SET epoch = state.epoch + 1 WHERE state.format <= {STATE_FORMAT};
             {} COMMIT; {BEGIN}; {} {}",
            self.queries(),
            self.leftovers(),
            self.describe()
        );
        let rows = match session.attempt(&statements).await {
            Ok(rows) => rows,
            Err(cause) => return Err(self.explain(session, cause).await),
        };
        tagged(&rows, "state").try_for_each(|row| check_format(row.number(4)))?;
        self.epoch = tagged(&rows, "state").find(|row| row.flag(1)).map_or(0, |row| row.number(3));
        let leftovers = Vec::from_iter(tagged(&rows, "stale").map(|row| row.text(1).into()));
        let (kept, doomed) = DepotName::sort(&self.prefix, &self.state_id, &leftovers);
        self.kept = kept;
        for stale in doomed.iter().map(String::as_str).chain(tagged(&rows, "foreign").map(|row| row.text(1))) {
            self.drop_staging(session, &format!("{}.{}", self.schema, name(stale))).await?;
            session.queue(&format!("COMMIT; {BEGIN}"));
        }
        self.interpret(session, &rows).await
    }

    /// The tables that runs on this destination have made for a while: tagged `stale`, or `foreign` if this account can only drop them.
    pub fn leftovers(&self) -> String {
        let (prefix, schema) = (&self.prefix, text(&self.schema));
        format!(
            "SELECT CASE WHEN pg_has_role(relowner, 'USAGE') THEN 'stale' WHEN pg_has_role(nspowner, 'USAGE') THEN 'foreign' END, relname::text
             FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE relname > '{prefix}' AND relname < '{prefix}z' AND relkind = 'r' AND relnamespace = to_regnamespace({schema});"
        )
    }

    /// Whether the epoch stands. No run can then claim until the transaction ends.
    pub async fn hold_epoch(&self, session: &mut Session) -> Result<bool> {
        let Self { home, target, job, epoch, .. } = self;
        let row = format!("{home}._engine_state WHERE target = {target} AND job = {job} AND epoch = {epoch}");
        Ok(session.first(&format!("SELECT FROM {row} FOR UPDATE")).await?.is_some())
    }

    fn of_job(&self) -> String {
        format!("{}._engine_runs WHERE target = {} AND job = {}", self.home, self.target, self.job)
    }

    /// The kind and the name of a table for use within the transaction, if the account may create one.
    pub fn workspace(&self, suffix: &str) -> Option<(&'static str, String)> {
        match (self.may_create_temporary, self.may_create) {
            (true, _) => Some(("TEMP", format!("pg_temp.{}", self.scratch(suffix)))),
            (_, true) => Some(("UNLOGGED", format!("{}.{}", self.schema, self.scratch(suffix)))),
            _ => None,
        }
    }

    /// A name, quoted but not qualified, that no other run uses.
    pub fn scratch(&self, suffix: &str) -> String {
        name(&format!("{}{:08x}_{}{suffix}", self.prefix, names::stable_hash(&[&self.job]) as u32, self.epoch))
    }

    /// A stalled loader of the table would block the DROP for good.
    pub async fn drop_staging(&self, session: &mut Session, staging: &str) -> Result<()> {
        session.run(&format!("{}; DROP TABLE IF EXISTS {staging}", evict(session, staging))).await.map(drop)
    }
}
