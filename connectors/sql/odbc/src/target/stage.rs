//! The route for all but a plain insert: rows gather in a scratch table, and the shared statements take them from there.
//!
//! Every scratch table is made before the first row is written, since on some databases that commits.

use async_trait::async_trait;
use engine_contract::{Error, Notes, Result, Sealed, TableName, Type};
use engine_sql::reconcile::{Desk, NEW, NUMBER, Reconcile, Slot};
use engine_sql::{Dialect as _, equated_keys, joined, repeated_key};
use futures_util::FutureExt;

use super::grammar::OdbcGrammar;
use super::plan::{Placed, Plan};
use super::sink::{DIGEST, Sink};
use crate::db::{Db, Row, text};
use crate::dialect::fill;
use crate::types::Rule;

/// Gives a column of 64-bit integers on any database.
const INTEGER: i64 = i64::MAX;

pub struct Stage {
    /// The schema of its tables, and what their names begin with.
    prefix: TableName,
    /// The labels and the names in SQL of those that were made.
    tables: Vec<(&'static str, String)>,
}

fn names<'a>(columns: impl IntoIterator<Item = &'a Placed>) -> String {
    joined(columns, ", ", |column| column.sql.clone())
}

fn has_digest(plan: &Plan) -> bool {
    plan.is_keyed() && plan.load.cursor.is_some()
}

impl Stage {
    /// The inner error is the database's refusal to create a table.
    pub fn create(db: &Db, plan: &Plan, prefix: &TableName) -> Result<Result<Self>> {
        let (writing, load) = (&db.dialect().writing, &plan.load);
        let is_large = |column: &&Placed| column.ty.known.rule == Rule::Large && writing.differs[1].is_empty();
        if let Some(column) = plan.columns.iter().find(is_large).filter(|_| load.history.is_some()) {
            return Err(Error::new(format!(
                "`scd2` has to compare `{}`, and this database compares no {}",
                column.name, column.ty.declared
            ))
            .help("give the column a shorter type, with `to.types` where the engine creates the table"));
        }
        let prefix = match writing.temporary {
            Some(sign) => TableName { schema: None, name: format!("{sign}{}", prefix.name) },
            None => prefix.clone(),
        };
        // Each column as a SELECT has it, and as a CREATE TABLE does.
        let own = |column: &Placed| [column.sql.clone(), format!("{} {}", column.sql, column.ty.declared)];
        let integer = |name| vec![[format!("{INTEGER} AS {name}"), format!("{name} INTEGER")]];
        let all = Vec::from_iter(plan.columns.iter().map(own));
        let wanted = [
            ("rows", Some(if has_digest(plan) { [all.clone(), integer(DIGEST)].concat() } else { all.clone() })),
            ("latest", has_digest(plan).then(|| all.clone())),
            ("keys", plan.wants_keys().then(|| plan.key().map(own).collect())),
            ("changes", load.history.map(|_| all.clone())),
            ("numbered", load.careful.map(|_| [integer(NUMBER), all.clone()].concat())),
        ];
        let mut stage = Self { prefix, tables: Vec::new() };
        for (label, columns) in wanted.into_iter().filter_map(|(label, columns)| Some((label, columns?))) {
            let (table, [columns, definitions]) =
                (stage.named(db, label), [0, 1].map(|form| joined(&columns, ", ", |column| column[form].clone())));
            let values =
                [("table", &*table), ("columns", &columns), ("definitions", &definitions), ("source", &plan.sql)];
            if let Err(refusal) = db.try_ddl(&fill(writing.scratch, &values))? {
                return Ok(Err(refusal));
            }
            stage.tables.push((label, table));
        }
        if writing.temporary.is_none() {
            stage.tune(db, plan)?;
        }
        Ok(Ok(stage))
    }

    fn named(&self, db: &Db, label: &str) -> String {
        db.speech.table(&TableName { name: format!("{}{label}", self.prefix.name), ..self.prefix.clone() })
    }

    fn table(&self, label: &str) -> Option<&str> {
        self.tables.iter().find(|(own, _)| *own == label).map(|(_, table)| table.as_str())
    }

    /// It only saves time, so a key that takes no index does no harm.
    fn tune(&self, db: &Db, plan: &Plan) -> Result<()> {
        for (label, table) in self.tables.iter().filter(|(label, _)| plan.is_keyed() && *label != "numbered") {
            let index = db.speech.name(&format!("{}{label}_key", self.prefix.name));
            let _declined = db.try_ddl(&fill(
                db.dialect().writing.tune,
                &[("table", table), ("index", &index), ("key", &names(plan.key()))],
            ))?;
        }
        Ok(())
    }

    pub fn sink(&self, plan: &Plan) -> Sink {
        Sink::inserting(self.table("rows").unwrap_or_default(), plan.columns.clone(), "", has_digest(plan))
    }

    pub fn key_sink(&self, plan: &Plan) -> Option<Sink> {
        Some(Sink::inserting(self.table("keys")?, plan.key().cloned().collect(), "", false))
    }

    /// Returns a table that has each key once.
    fn settle_keys(&self, db: &Db, plan: &Plan, rows: &str) -> Result<String> {
        let (speech, load, key) = (&db.speech, &plan.load, names(plan.key()));
        let first = |query: String| {
            let named = |row: Row| {
                joined(plan.key().enumerate(), ", ", |(at, column)| format!("{} = {}", column.name, text(&row, at)))
            };
            db.rows(&speech.first(&query, 1)).map(|mut rows| rows.pop().map(named))
        };
        let repeats =
            |from: &str, having: &str| first(format!("SELECT {key} FROM {from} GROUP BY {key} HAVING {having}"));
        let texts = Vec::from_iter(
            plan.key().filter(|column| matches!(column.ty.ty, Type::Text { .. }) && load.has_exact_key()),
        );
        let repeated = if load.key_is_unique && texts.is_empty() { None } else { repeats(rows, "COUNT(*) > 1")? };
        if !texts.is_empty() {
            let respelled = joined(&texts, " OR ", |column| format!("MIN({0}) <> MAX({0})", speech.exact(&column.sql)));
            let mut equated = if repeated.is_some() { repeats(rows, &respelled)? } else { None };
            if equated.is_none() && !plan.creates {
                let same =
                    joined(plan.key(), " AND ", |Placed { sql, .. }| format!("x_engine_old.{sql} = {NEW}.{sql}"));
                let other = joined(&texts, " OR ", |column| {
                    ["x_engine_old", NEW].map(|side| speech.exact(&format!("{side}.{}", column.sql))).join(" <> ")
                });
                let shown = joined(plan.key(), ", ", |column| format!("{NEW}.{}", column.sql));
                equated = first(format!(
                    "SELECT {shown} FROM {rows} {NEW}, {} x_engine_old WHERE {same} AND ({other})",
                    plan.sql
                ))?;
            }
            equated.map_or(Ok(()), |key| Err(equated_keys(&key, "a binary collation")))?;
        }
        let Some(repeated) = repeated else { return Ok(rows.into()) };
        let cursor = plan.columns.iter().find(|column| Some(column.incoming) == load.cursor);
        let Some((cursor, latest)) = cursor.zip(self.table("latest")) else {
            return Err(repeated_key(&repeated, false));
        };
        let value = speech.ordered(&cursor.sql, cursor.ty.ty, load.order);
        let order =
            format!("OVER (PARTITION BY {key} ORDER BY CASE WHEN {value} IS NULL THEN 1 ELSE 0 END, {value} DESC)");
        let best = |columns: &str, rank: &str| {
            format!(
                "(SELECT {columns}, {rank}() {order} AS x_engine_rank FROM {rows}) x_engine_rows WHERE x_engine_rank = 1"
            )
        };
        if let Some(tied) =
            repeats(&best(&format!("{key}, {DIGEST}"), "RANK"), &format!("MIN({DIGEST}) <> MAX({DIGEST})"))?
        {
            return Err(repeated_key(&tied, true));
        }
        let all = names(&plan.columns);
        db.run(&format!("INSERT INTO {latest} ({all}) SELECT {all} FROM {}", best(&all, "ROW_NUMBER")))?;
        Ok(latest.into())
    }

    /// `sent` and `keys` count the rows that the two sinks wrote.
    pub fn merge(&self, db: &Db, plan: &Plan, sent: u64, keys: u64, notes: &Notes) -> Result<Sealed> {
        let (writing, count) =
            (&db.dialect().writing, |table: &str| db.count(&format!("SELECT COUNT(*) FROM {table}")));
        for (table, sent) in
            [("rows", sent), ("keys", keys)].iter().filter_map(|(label, sent)| Some((self.table(label)?, *sent)))
        {
            let staged = count(table)?;
            if staged != sent {
                return Err(Error::new(format!("the ODBC driver took {sent} rows and wrote {staged}"))
                    .help("try another version of the driver"));
            }
        }
        if writing.temporary.is_some() {
            self.tune(db, plan)?;
        }
        let rows = self.table("rows").unwrap_or_default();
        let settled = if plan.is_keyed() { self.settle_keys(db, plan, rows)? } else { rows.into() };
        let slot = |column: &Placed| Slot {
            incoming: column.incoming,
            name: column.name.clone(),
            sql: column.sql.clone(),
            ty: column.ty.ty,
            collate: String::new(),
            lenient: matches!(column.ty.ty, Type::Text { .. }) && !plan.load.has_exact_key(),
        };
        let reconcile = Reconcile {
            grammar: &OdbcGrammar { speech: db.speech, plan, overriding: plan.overriding(db) },
            load: &plan.load,
            table: &plan.sql,
            slots: plan.columns.iter().map(slot).collect(),
            stage: &settled,
            staged: if settled == rows { sent } else { count(&settled)? },
            keys: self.table("keys").map(|table| (table, keys)),
            children: &plan.children,
            notes,
        };
        let sealed = reconcile.run(&mut OdbcDesk { db, stage: self }).now_or_never();
        let sealed = sealed.expect("this desk never waits")?;
        // Elsewhere they go with the connection, or after the commit.
        if writing.temporary.is_none() && !db.dialect().ddl_commits() {
            db.run_all(&Vec::from_iter(
                self.tables.iter().map(|(_, table)| fill(db.dialect().changes.drop, &[("table", table)])),
            ))?;
        }
        Ok(sealed)
    }
}

struct OdbcDesk<'a> {
    db: &'a Db,
    stage: &'a Stage,
}

#[async_trait]
impl Desk for OdbcDesk<'_> {
    async fn change(&mut self, sql: &str) -> Result<u64> {
        self.db.run(sql)
    }

    async fn rows(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.db.rows(sql)
    }

    async fn scratch(&mut self, label: &str, query: &str, _index: Option<&str>) -> Result<String> {
        let Self { db, stage } = *self;
        if let Some(table) = stage.table(label) {
            return db.run(&format!("INSERT INTO {table} {query}")).map(|_| table.into());
        } else if !db.dialect().ddl_commits() || db.dialect().writing.temporary.is_none() {
            return Ok(format!("({query})"));
        }
        // There a statement cannot name a temporary table twice.
        let (table, source) = (stage.named(db, label), format!("({query}) x_engine_rows"));
        db.run(&fill(db.dialect().writing.scratch, &[("table", &table), ("columns", "*"), ("source", &source)]))?;
        db.run(&format!("INSERT INTO {table} {query}")).map(|_| table)
    }

    async fn twin(&mut self, label: &str, _stage: &str) -> Result<String> {
        Ok(self.stage.named(self.db, label))
    }
}
