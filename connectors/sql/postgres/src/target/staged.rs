//! The route for all that a plain load or merge cannot do: rows go to a stage, and shared statements take them from there.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::handoff::Receiver;
use engine_contract::{Error, Layout, Literal, Load, Notes, Receipt, Result, Sealed};
use engine_sql::reconcile::{Child, Desk, Grammar, NEW, Reconcile, Slot, no_stage};
use engine_sql::{Dialect, joined};

use super::copy::Copy;
use super::evolve::Alterations;
use super::fields::{self, Fields};
use super::merge::Merge;
use super::state::State;
use crate::catalog::{self, Attribute};
use crate::dialect::{Pg, name};
use crate::session::{Row, Session, error};

const GRANT: &str = "TEMPORARY on the database";

pub(super) struct Staged {
    pub table: String,
    load: Load,
    slots: Vec<Slot>,
    children: Vec<Child>,
    merge: Merge,
    alter: Option<String>,
    pub keys: Option<Keys>,
}

pub(super) struct Keys {
    table: String,
    copy: Arc<Copy>,
    rows: u64,
}

impl Staged {
    /// `matched` holds the table's column for each incoming one that it has.
    pub async fn create(
        session: &mut Session,
        state: &State,
        load: Load,
        matched: &[Option<&Attribute>],
        alterations: Alterations,
        children: Vec<Child>,
    ) -> Result<(Self, Fields)> {
        let (kind, table) = state.workspace("").ok_or_else(|| no_stage(GRANT))?;
        let stored = joined(matched.iter().flatten().filter(|old| !old.generated), ", ", |old| name(&old.name));
        session.queue(&format!("CREATE {kind} TABLE {table} AS SELECT {stored} FROM {} WITH NO DATA", state.table));
        let mut altered = Vec::new();
        if !alterations.typed.is_empty() {
            let describe = catalog::attributes_of_new(&table);
            let rows =
                session.run(&format!("ALTER TABLE {table} {}; {describe}", alterations.typed.join(", "))).await?;
            altered = catalog::attributes(session, &rows).await?;
        }
        let mut attributes = Vec::new();
        for (column, old) in load.columns.iter().zip(matched) {
            let staged = altered.iter().find(|staged| staged.name == *old.map_or(&column.name, |old| &old.name));
            let mut attribute = staged
                .or(*old)
                .cloned()
                .ok_or_else(|| Error::new(format!("column `{}` was not added", column.name)))?;
            attribute.not_null = old.is_some_and(|old| old.not_null && !alterations.loosened.contains(&old.name));
            attributes.push(attribute);
        }
        let matched: Vec<&Attribute> = attributes.iter().collect();
        let fields = fields::choose(&load, &matched, &load.key, true)?;
        let slots =
            attributes.iter().enumerate().filter(|(_, attribute)| !attribute.generated).map(|(incoming, attribute)| {
                Slot {
                    incoming,
                    name: attribute.name.clone(),
                    sql: name(&attribute.name),
                    ty: attribute.ty.logical(),
                    collate: String::new(),
                    lenient: false,
                }
            });
        let mut keys = None;
        if let Some((kind, keyed)) =
            state.workspace("_k").filter(|_| load.deletes.as_ref().is_some_and(|deletes| deletes.own_keys))
        {
            let columns = joined(&load.key, ", ", |at| name(&matched[*at].name));
            session.queue(&format!("CREATE {kind} TABLE {keyed} AS SELECT {columns} FROM {table} WITH NO DATA"));
            let oids = load.key.iter().map(|at| matched[*at].ty.oid).collect();
            let copy = Copy { into: keyed.clone(), oids, text: fields.copy.text, ..Copy::default() };
            keys = Some(Keys { table: keyed, copy: Arc::new(copy), rows: 0 });
        }
        let merge = Merge::new(&state.table, &load, &matched, &load.key, &fields);
        let alter = alterations.statement(&state.table);
        Ok((Self { table, slots: slots.collect(), load, children, merge, alter, keys }, fields))
    }

    pub async fn load_keys(
        &mut self,
        session: &mut Session,
        layout: &Arc<Layout>,
        input: &mut Receiver,
    ) -> Result<Receipt> {
        let keys = self.keys.as_mut().ok_or_else(super::out_of_order)?;
        keys.copy.load(session, layout, input).await.inspect(|receipt| keys.rows += receipt.rows)
    }

    pub async fn finish(&self, session: &mut Session, state: &State, mut staged: u64, notes: &Notes) -> Result<Sealed> {
        let Self { table: stage, load, .. } = self;
        let tables: Vec<String> =
            [stage].into_iter().chain(self.keys.as_ref().map(|keys| &keys.table)).cloned().collect();
        if !load.key.is_empty() {
            self.merge.refuse_respelling(session, stage).await?;
            staged -= self.merge.settle(session, stage).await?;
            let key = joined(self.slots.iter().filter(|slot| load.key.contains(&slot.incoming)), ", ", |slot| {
                slot.sql.clone()
            });
            tables.iter().for_each(|table| session.queue(&format!("ANALYZE {table} ({key})")));
        }
        if let Some(alter) = &self.alter {
            let help = "have the table's owner alter it, or set `to.on_new_column: ignore`";
            session
                .run(&format!("SET LOCAL lock_timeout = '30s'; {alter}; SET LOCAL lock_timeout = DEFAULT"))
                .await
                .map_err(|error| error.context("cannot follow the source's columns").help(help))?;
        }
        if load.careful.is_some() {
            session.queue("SET CONSTRAINTS ALL IMMEDIATE");
        }
        // Compiling a join that runs once costs more than it saves.
        session.queue("SET LOCAL jit = off");
        let keys = self.keys.as_ref().map(|keys| (keys.table.as_str(), keys.rows));
        let reconcile = Reconcile {
            grammar: &Pg,
            load,
            table: &state.table,
            slots: self.slots.clone(),
            stage,
            staged,
            keys,
            children: &self.children,
            notes,
        };
        let mut desk = PgDesk { session, state, tables };
        let sealed = reconcile.run(&mut desk).await?;
        desk.session.queue(&format!("DROP TABLE {}", desk.tables.join(", ")));
        Ok(sealed)
    }
}

struct PgDesk<'a> {
    session: &'a mut Session,
    state: &'a State,
    /// To drop afterwards.
    tables: Vec<String>,
}

#[async_trait]
impl Desk for PgDesk<'_> {
    async fn change(&mut self, sql: &str) -> Result<u64> {
        self.session.change(sql).await.map_err(error)
    }

    async fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        Ok(self.session.run(sql).await?.iter().map(Row::cells).collect())
    }

    async fn scratch(&mut self, label: &str, query: &str, index: Option<&str>) -> Result<String> {
        let (kind, table) = self.state.workspace(&format!("_{label}")).ok_or_else(|| no_stage(GRANT))?;
        let index =
            index.map(|column| format!("CREATE INDEX ON {table} ({column}); ANALYZE {table}")).unwrap_or_default();
        self.session.run(&format!("CREATE {kind} TABLE {table} AS {query}; {index}")).await?;
        self.tables.push(table.clone());
        Ok(table)
    }
}

impl Grammar for Pg {
    fn insert(&self, table: &str, columns: &str, query: &str) -> String {
        format!("INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE {query}")
    }

    /// `*<>` compares stored bytes, so it works on every type.
    fn differs(&self, table: &str, slots: &[&Slot]) -> String {
        let [old, new] = [table, NEW].map(|side| joined(slots, ", ", |slot| format!("{side}.{}", slot.sql)));
        format!("ROW({old})::record *<> ROW({new})::record")
    }

    fn just_after(&self, slot: &Slot, time: &str) -> String {
        format!("{time} + {}::interval", self.literal(&Literal::Text(format!("{} microseconds", slot.ty.tick()))))
    }
}
