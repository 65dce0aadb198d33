//! The route for all that a plain load or merge cannot do: shared statements take the rows from the stage.

use std::sync::Arc;

use async_trait::async_trait;
use engine_contract::{Literal, Notes, Result, Sealed, Type};
use engine_sql::reconcile::{Desk, Grammar, NEW, Reconcile, Slot};
use engine_sql::{Dialect, Syntax, joined, quoted};

use super::foreign::ForeignKey;
use super::merge;
use super::plan::Plan;
use super::stage::{KEYS, STAGE};
use super::state::Run;
use crate::dialect::{SqliteDialect, ident};
use crate::order::{AFTER, TIME};
use crate::session::Session;
use crate::{catalog, types};

/// Leaves the transaction open. `staged` and `keys` count the rows of the two staging tables.
pub async fn run(
    session: &Session,
    plan: &Arc<Plan>,
    run: &Run,
    staged: u64,
    keys: u64,
    notes: &Notes,
) -> Result<Sealed> {
    let (shared, run) = (plan.clone(), run.clone());
    let opening = session.run(move |db| {
        if shared.wants_keys() {
            db.execute_batch(&format!("CREATE INDEX {KEYS}_index ON _engine_keys ({})", shared.key.collated()))?;
        }
        merge::begin(db, &run, true, shared.load.careful.is_none())?;
        shared.evolution.apply(db, &shared.name)?;
        super::keys::refuse_respelling(db, &shared)
    });
    opening.await?;
    let load = &plan.load;
    let slots = plan.columns.iter().enumerate().map(|(at, column)| {
        let in_key = plan.key.parts.iter().find(|(part, _)| *part == at).map(|(_, collation)| collation.as_str());
        let is_version = load.history.is_some_and(|history| [history.from, history.to].contains(&column.incoming));
        Slot {
            incoming: column.incoming,
            name: column.name.clone(),
            sql: ident(&column.name),
            ty: types::logical(&column.declared).unwrap_or(Type::Any),
            collate: in_key
                .or(is_version.then_some(TIME))
                .map(|collation| format!(" COLLATE {}", ident(collation)))
                .unwrap_or_default(),
            lenient: in_key.is_some_and(|collation| !collation.eq_ignore_ascii_case("BINARY")),
        }
    });
    let named = |table: &str, columns: Vec<usize>| {
        format!(
            "(SELECT {} FROM {table})",
            joined(columns, ", ", |at| format!("c{at} AS {}", ident(&plan.columns[at].name)))
        )
    };
    let (stage, key_table) = (
        named(STAGE, (0..plan.columns.len()).collect()),
        named(KEYS, plan.key.parts.iter().map(|(at, _)| *at).collect()),
    );
    let children: Vec<_> =
        plan.existing.iter().flat_map(|existing| &existing.inbound).map(ForeignKey::as_child).collect();
    let reconcile = Reconcile {
        grammar: &SqliteGrammar { on_conflict: plan.on_conflict(), indexed: plan.has_key_index() },
        load,
        table: &plan.sql_name(),
        slots: slots.collect(),
        stage: &stage,
        staged,
        keys: plan.wants_keys().then_some((&key_table, keys)),
        children: &children,
        notes,
    };
    reconcile.run(&mut SqliteDesk(session)).await
}

struct SqliteDesk<'a>(&'a Session);

#[async_trait]
impl Desk for SqliteDesk<'_> {
    async fn change(&mut self, sql: &str) -> Result<u64> {
        let sql = sql.to_owned();
        self.0.run(move |db| Ok(db.execute(&sql, [])? as u64)).await
    }

    async fn rows(&mut self, sql: &str) -> Result<Vec<Vec<Option<String>>>> {
        let sql = sql.to_owned();
        self.0.run(move |db| Ok(catalog::all(db, &sql, [], catalog::texts)?)).await
    }

    async fn scratch(&mut self, label: &str, query: &str, index: Option<&str>) -> Result<String> {
        let table = format!("_engine_side._engine_{label}");
        self.change(&format!("CREATE TABLE {table} AS {query}")).await?;
        if let Some(column) = index {
            self.change(&format!("CREATE INDEX {table}_index ON _engine_{label} ({column})")).await?;
        }
        Ok(table)
    }
}

struct SqliteGrammar {
    /// An index of the table serves the key.
    indexed: bool,
    on_conflict: &'static str,
}

impl Dialect for SqliteGrammar {
    fn syntax(&self) -> Syntax {
        SqliteDialect.syntax()
    }

    fn identifier(&self, name: &str) -> String {
        ident(name)
    }

    fn text_as_number(&self, column: &str) -> String {
        SqliteDialect.text_as_number(column)
    }

    fn literal(&self, value: &Literal) -> String {
        SqliteDialect.literal(value)
    }
}

impl Grammar for SqliteGrammar {
    /// SQLite copies such a subquery once, and indexes the copy.
    fn lookup(&self, table: &str) -> String {
        if self.indexed { table.into() } else { format!("(SELECT * FROM {table} LIMIT -1 OFFSET 0)") }
    }

    fn on_conflict(&self) -> &str {
        self.on_conflict
    }

    fn differs(&self, table: &str, slots: &[&Slot]) -> String {
        joined(slots, " OR ", |Slot { sql, ty, .. }| {
            // Only a column with no affinity can hold both 1 and 1.0.
            let retyped = matches!(ty, Type::Any | Type::Bytes)
                .then(|| format!(" OR typeof({table}.{sql}) <> typeof({NEW}.{sql})"));
            format!("{table}.{sql} IS NOT {NEW}.{sql} COLLATE BINARY{}", retyped.unwrap_or_default())
        })
    }

    fn just_after(&self, _slot: &Slot, time: &str) -> String {
        format!("{AFTER}({time})")
    }

    /// Spelled as a loaded time is.
    fn stamp(&self, slot: &Slot, time: &Literal) -> String {
        format!("{} COLLATE {TIME}", quoted(&time.stored_in(slot.ty).to_string(), '\''))
    }
}
