//! The route for all that a plain load or merge cannot do: shared statements take the rows from a temporary table.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{Error, Literal, Load, Notes, Result, Sealed, Type};
use engine_sql::reconcile::{Child, Desk, Grammar, NEW, Reconcile, Slot};
use engine_sql::{Dialect, Syntax, joined};

use super::merge::lookup;
use super::sink::Sink;
use crate::dialect::{MySqlDialect, name};
use crate::session::Session;

pub struct Reconciled {
    pub load: Load,
    /// For each column that is written, its position among the incoming ones.
    pub written: Vec<usize>,
    pub children: Vec<Child>,
    /// The table has an index on the key.
    pub indexed: bool,
    /// DDL commits, so it runs once the rows are staged, just before the transaction.
    pub alter: Option<String>,
    /// The table of all the source's keys, and its rows.
    pub keys: Option<(Arc<Sink>, u64)>,
    /// The quoted name that scratch tables begin with, and those that were made.
    pub prefix: String,
    pub scratch: Vec<String>,
}

/// A quoted name that begins as `table` does.
fn suffixed(table: &str, label: &str) -> String {
    format!("{}_{label}`", table.trim_end_matches('`'))
}

/// Creates the table for all the source's keys, if the load reads those apart from its rows.
pub async fn key_table(session: &mut Session, stage: &Sink, load: &Load) -> Result<Option<Arc<Sink>>> {
    if !load.deletes.as_ref().is_some_and(|deletes| deletes.own_keys) {
        return Ok(None);
    }
    let only = Sink { columns: stage.keys().cloned().collect(), key: (0..stage.key.len()).collect(), ..stage.clone() };
    let unique = load.key_is_unique && !load.key.is_empty() && !only.keys().any(|slot| slot.is_lenient());
    let keys = only.twin(suffixed(&stage.table, "keys"), unique);
    keys.create_temporary(session).await?;
    Ok(Some(Arc::new(keys)))
}

impl Reconciled {
    /// `checks` sets `foreign_key_checks` for the writes.
    pub async fn run(
        &mut self,
        session: &mut Session,
        target: &Sink,
        (stage, staged): (&Sink, u64),
        checks: String,
        notes: &Notes,
    ) -> Result<Sealed> {
        if let Some(alter) = &self.alter {
            let altered =
                session.run(&format!("SET lock_wait_timeout = 30; {alter}; SET lock_wait_timeout = DEFAULT")).await;
            let help = "grant this account ALTER on the table, alter it by hand, or set `to.on_new_column: ignore`";
            altered.map_err(|failure| Error::from(failure).context("cannot follow the source's columns").help(help))?;
        }
        session.run(&format!("START TRANSACTION; {checks}")).await?;
        let slots = target.columns.iter().zip(&self.written).map(|(column, incoming)| Slot {
            incoming: *incoming,
            name: column.name.clone(),
            sql: name(&column.name),
            ty: column.ty.logical(),
            collate: String::new(),
            lenient: column.is_lenient(),
        });
        let slots: Vec<Slot> = slots.collect();
        let stamped = slots.iter().filter(|slot| matches!(slot.ty, Type::Timestamp { .. } | Type::Instant { .. }));
        let grammar = MySqlGrammar {
            dialect: target.dialect(),
            stamped: stamped.map(|slot| slot.sql.clone()).collect(),
            checks,
            indexed: self.indexed,
        };
        let keys = self.keys.as_ref().map(|(keys, rows)| (keys.table.as_str(), *rows));
        let Self { load, children, .. } = &*self;
        let reconcile = Reconcile {
            grammar: &grammar,
            load,
            table: &target.table,
            slots,
            stage: &stage.table,
            staged,
            keys,
            children,
            notes,
        };
        let mut desk = MySqlDesk { session, target, prefix: &self.prefix, made: Vec::new() };
        let sealed = reconcile.run(&mut desk).await?;
        self.scratch = desk.made;
        Ok(sealed)
    }
}

struct MySqlDesk<'a> {
    session: &'a mut Session,
    target: &'a Sink,
    prefix: &'a str,
    made: Vec<String>,
}

#[async_trait]
impl Desk for MySqlDesk<'_> {
    async fn change(&mut self, sql: &str) -> Result<u64> {
        // The stage has each key once, so a clash on it is with a row that the job does not own.
        let explain = |failure| Sink { key_index: None, ..self.target.clone() }.explain(failure);
        Ok(self.session.replies(sql.as_bytes()).await.map_err(explain)?.iter().map(|reply| reply.affected).sum())
    }

    async fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.session.records(sql).await?.into_iter().map(|record| record.0).collect())
    }

    async fn scratch(&mut self, label: &str, query: &str, index: Option<&str>) -> Result<String> {
        let table = suffixed(self.prefix, label);
        // A later CREATE INDEX would commit.
        let spare = self.session.server.spare_key().map(String::from);
        let key = index.map(|column| format!("PRIMARY KEY ({column})")).or(spare);
        let index = key.map(|key| format!("({key})")).unwrap_or_default();
        self.session.run(&format!("CREATE TEMPORARY TABLE {table} {index} ENGINE=InnoDB AS {query}")).await?;
        self.made.push(table.clone());
        Ok(table)
    }

    async fn twin(&mut self, label: &str, stage: &str) -> Result<String> {
        let table = suffixed(self.prefix, label);
        self.session.run(&format!("CREATE TEMPORARY TABLE {table} LIKE {stage}")).await?;
        self.made.push(table.clone());
        Ok(table)
    }
}

struct MySqlGrammar {
    dialect: MySqlDialect,
    /// The loaded columns that may have ON UPDATE CURRENT_TIMESTAMP.
    stamped: Vec<String>,
    checks: String,
    indexed: bool,
}

impl Dialect for MySqlGrammar {
    fn syntax(&self) -> Syntax {
        self.dialect.syntax()
    }

    fn identifier(&self, text: &str) -> String {
        name(text)
    }

    fn exact(&self, text: &str) -> String {
        self.dialect.exact(text)
    }

    fn text_as_time(&self, column: &str) -> String {
        self.dialect.text_as_time(column)
    }

    fn literal(&self, value: &Literal) -> String {
        self.dialect.literal(value)
    }
}

impl Grammar for MySqlGrammar {
    fn lookup(&self, table: &str) -> String {
        lookup(table, "*", self.indexed)
    }

    fn update(&self, table: &str, rows: Option<&str>, set: &[(&Slot, String)], condition: &str) -> String {
        let kept = self.stamped.iter().filter(|column| set.iter().all(|(slot, _)| slot.sql != **column));
        let kept = kept.map(|column| format!("{table}.{column} = {table}.{column}"));
        let set: Vec<String> =
            set.iter().map(|(slot, value)| format!("{table}.{} = {value}", slot.sql)).chain(kept).collect();
        let joins = rows.map(|rows| format!(" JOIN {rows} AS {NEW}")).unwrap_or_default();
        format!("UPDATE {table}{joins} SET {} WHERE {condition}", set.join(", "))
    }

    /// With the checks on, it would cascade into the children, even those that this account cannot see.
    fn delete(&self, table: &str, condition: &str) -> String {
        format!("SET foreign_key_checks = 0; DELETE FROM {table} WHERE {condition}; {}", self.checks)
    }

    fn differs(&self, table: &str, slots: &[&Slot]) -> String {
        joined(slots, " OR ", |slot| {
            let [old, new] = [table, NEW].map(|side| match slot.ty {
                Type::Text { .. } | Type::Json => format!("CAST({side}.{} AS BINARY)", slot.sql),
                _ => format!("{side}.{}", slot.sql),
            });
            format!("NOT ({old} <=> {new})")
        })
    }

    fn just_after(&self, slot: &Slot, time: &str) -> String {
        format!("{time} + INTERVAL {} MICROSECOND", slot.ty.tick())
    }

    fn shown(&self, slot: &Slot, value: &str) -> String {
        match slot.ty {
            Type::Bytes => format!("CONCAT('\\\\x', LOWER(HEX({value})))"),
            Type::Bool | Type::Int { .. } | Type::Float32 => format!("{value} + 0"),
            _ => value.into(),
        }
    }
}
