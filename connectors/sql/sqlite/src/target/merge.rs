//! Moves the staged rows into the table, in the transaction that `publish` commits.

use engine_contract::{Error, Mode};
use engine_sql::{joined, quoted};
use rusqlite::Connection;

use super::existing::Existing;
use super::foreign;
use super::keys::{first_row, refuse_respelling};
use super::plan::{Key, Plan};
use super::stage::STAGE;
use super::state::Run;
use crate::catalog;
use crate::dialect::ident;
use crate::failure::{self, Failure, Outcome};

/// Leaves the transaction open. The stage holds `rows` rows.
pub fn merge(db: &Connection, plan: &Plan, run: &Run, rows: u64) -> Outcome<()> {
    match (Merge { db, plan, rows, singly: false }).attempt(run) {
        Err(Failure::Sqlite(error)) if failure::is_refusal(&error) => {
            // SQLite does not say which row it refused, so a second attempt writes them one by one.
            if !db.is_autocommit() {
                db.execute_batch("ROLLBACK")?;
            }
            Merge { db, plan, rows, singly: true }.attempt(run)?;
            Err(error.into())
        }
        outcome => outcome,
    }
}

/// Opens the publishing transaction. Foreign keys are `checked` or not, and then `deferred` to the commit or not.
pub fn begin(db: &Connection, run: &Run, checked: bool, deferred: bool) -> Outcome<()> {
    db.execute_batch(&format!(
        "PRAGMA main.synchronous = EXTRA; PRAGMA foreign_keys = {checked};
         BEGIN IMMEDIATE; PRAGMA defer_foreign_keys = {deferred}"
    ))?;
    run.require_epoch(db)
}

struct Merge<'a> {
    db: &'a Connection,
    plan: &'a Plan,
    rows: u64,
    singly: bool,
}

impl Merge<'_> {
    fn attempt(&self, run: &Run) -> Outcome<()> {
        let Self { db, plan, .. } = *self;
        // When all rows are new and nothing else depends on them, one check at the end is far cheaper than one a row.
        let checks_after = plan.mode == Mode::Replace
            && plan.existing.as_ref().is_some_and(|existing| !existing.has_children() && !existing.has_triggers);
        begin(db, run, !checks_after, true)?;
        plan.evolution.apply(db, &plan.name)?;
        refuse_respelling(db, plan)?;
        match (&plan.existing, plan.mode, &plan.merge_by) {
            (None, ..) => self.create(),
            (Some(existing), Mode::Replace, _) => self.replace(existing),
            (_, _, Some(key)) => self.upsert(key),
            (_, _, None) => self.insert(),
        }?;
        if checks_after { foreign::require_own_parents(db, plan) } else { Ok(()) }
    }

    fn create(&self) -> Outcome<()> {
        let Self { db, plan, .. } = *self;
        let definition = plan.definition(|at| quoted(&plan.columns[at].name, '"'));
        // A lone INTEGER key would become the rowid, which holds nothing but integers.
        let odd =
            |at: usize| catalog::exists(db, &format!("SELECT 1 FROM {STAGE} WHERE typeof(c{at}) <> 'integer'"), []);
        let form = match plan.key.parts[..] {
            [(at, _)]
                if !plan.has_twin()
                    && plan.load.history.is_none()
                    && plan.columns[at].declared.eq_ignore_ascii_case("INTEGER")
                    && odd(at)? =>
            {
                " WITHOUT ROWID"
            }
            _ => "",
        };
        db.execute_batch(&format!("CREATE TABLE main.{} {definition}{form}", quoted(&plan.name, '"')))?;
        if !plan.has_twin() {
            return self.insert();
        }
        Ok(db.execute_batch(&format!("INSERT INTO {} SELECT * FROM {STAGE}", plan.sql_name()))?)
    }

    fn replace(&self, existing: &Existing) -> Outcome<()> {
        let Self { db, plan, .. } = *self;
        let table = plan.sql_name();
        let (own, others): (Vec<_>, Vec<_>) = existing.inbound.iter().partition(|key| key.is_own());
        others.iter().try_for_each(|key| foreign::refuse_removal(db, plan, key))?;
        let Some(key) = &plan.merge_by else {
            db.execute(&format!("DELETE FROM {table}"), [])?;
            return self.insert();
        };
        let stays = format!("SELECT 1 FROM {STAGE} AS s WHERE {}", key.matches(plan, "t"));
        let delete = || db.execute(&format!("DELETE FROM {table} AS t WHERE NOT EXISTS ({stays})"), []).map(drop);
        if own.is_empty() {
            // Deleting first frees unique values for the new rows.
            delete()?;
            return self.upsert(key);
        }
        // A row that stays must get its new parent before the delete of its old one can cascade to it.
        self.upsert(key)?;
        own.iter().try_for_each(|key| foreign::refuse_removal(db, plan, key))?;
        Ok(delete()?)
    }

    fn insert_sql(&self) -> String {
        let plan = self.plan;
        let names = joined(&plan.columns, ", ", |column| ident(&column.name));
        format!(
            "INSERT {} INTO {} AS t ({names}) SELECT * FROM {STAGE} AS s WHERE",
            plan.on_conflict(),
            plan.sql_name()
        )
    }

    fn insert(&self) -> Outcome<()> {
        let inserted = self.write(&format!("{} true", self.insert_sql()), "")?;
        if inserted == self.rows {
            return Ok(());
        }
        let error = Error::new(format!("`{}` took {inserted} of {} rows", self.plan.name, self.rows));
        Err(error.help("a trigger skips rows with RAISE(IGNORE); leave them out with `from.where`").into())
    }

    fn upsert(&self, key: &Key) -> Outcome<()> {
        let Self { db, plan, .. } = *self;
        let (table, insert) = (plan.sql_name(), self.insert_sql());
        let name = |at: usize| ident(&plan.columns[at].name);
        // A key that matches in another collation may still be spelled differently.
        let is_same = |at: usize| key.parts.iter().any(|(part, how)| *part == at && how.eq_ignore_ascii_case("BINARY"));
        let changed: Vec<usize> = (0..plan.columns.len()).filter(|at| !is_same(*at)).collect();
        if key.indexed {
            let index = joined(&key.parts, ", ", |(at, collation)| match is_same(*at) && key.parts.len() == 1 {
                true => name(*at),
                false => format!("{} COLLATE {}", name(*at), ident(collation)),
            });
            let set = joined(&changed, ", ", |at| format!("{0} = excluded.{0}", name(*at)));
            let action = if changed.is_empty() { "NOTHING".into() } else { format!("UPDATE SET {set}") };
            return self.write(&format!("{insert} true"), &format!("ON CONFLICT ({index}) DO {action}")).map(drop);
        }
        // With no index on the table, one pass over it finds the rows to update through the stage's index.
        let matches = key.matches(plan, "t");
        db.execute_batch(&format!(
            "CREATE TABLE _engine_side._engine_met (id INTEGER PRIMARY KEY);
             INSERT OR IGNORE INTO _engine_side._engine_met
             SELECT s.rowid FROM {table} AS t CROSS JOIN {STAGE} AS s WHERE {matches}"
        ))?;
        let met = "EXISTS (SELECT 1 FROM _engine_side._engine_met WHERE id = s.rowid)";
        if !changed.is_empty() {
            let set = joined(&changed, ", ", |at| format!("{} = s.c{at}", name(*at)));
            let update = format!("UPDATE {} {table} AS t SET {set} FROM {STAGE} AS s", plan.on_conflict());
            self.write(&format!("{update} WHERE {matches} AND {met}"), "")?;
        }
        self.write(&format!("{insert} NOT {met}"), "").map(drop)
    }

    /// Runs a statement over the stage `s`, whose `head` ends in a condition. Returns the rows that it wrote.
    fn write(&self, head: &str, tail: &str) -> Outcome<u64> {
        let Self { db, plan, .. } = *self;
        if !self.singly {
            return Ok(db.execute(&format!("{head} {tail}"), [])? as u64);
        }
        let mut statement = db.prepare(&format!("{head} AND s.rowid = ?1 {tail}"))?;
        let mut written = 0;
        for id in db.prepare(&format!("SELECT rowid FROM {STAGE}"))?.query_map([], |row| row.get::<_, i64>(0))? {
            let id = id?;
            match statement.execute([id]) {
                Ok(rows) => written += rows as u64,
                Err(error) if failure::is_refusal(&error) => {
                    return Err(failure::refused_row(&plan.name, &error, self.name_row(id, &error)?).into());
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(written)
    }

    /// By its key or else its first columns, and then the columns that the error mentions.
    fn name_row(&self, id: i64, error: &rusqlite::Error) -> Outcome<String> {
        let columns = &self.plan.columns;
        let mut shown: Vec<usize> = self.plan.key.parts.iter().map(|(at, _)| *at).collect();
        if shown.is_empty() {
            shown.extend(0..columns.len().min(3));
        }
        let message = failure::message(error);
        let words: Vec<&str> = message.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        for (at, column) in columns.iter().enumerate() {
            if !shown.contains(&at) && words.contains(&column.name.as_str()) {
                shown.push(at);
            }
        }
        let sql = format!("SELECT {} FROM {STAGE} WHERE rowid = {id}", joined(&shown, ", ", |at| format!("c{at}")));
        Ok(first_row(self.db, &sql, shown.iter().map(|at| &columns[*at].name))?.unwrap_or_default())
    }
}
