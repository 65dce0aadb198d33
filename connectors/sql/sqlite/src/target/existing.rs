//! A table that exists, and what hangs on it.

use engine_contract::{Error, Type};
use rusqlite::Connection;

use super::foreign::{self, ForeignKey};
use crate::catalog::{self, Form, Table, TableColumn};
use crate::dialect::ident;
use crate::failure::Outcome;
use crate::types;

#[derive(Clone, PartialEq)]
pub struct Existing {
    pub table: Table,
    /// The foreign keys that point to it, its own among them.
    pub inbound: Vec<ForeignKey>,
    pub has_triggers: bool,
    /// It may have an `ON CONFLICT` clause.
    pub resolves_conflicts: bool,
    /// The timestamps under a unique index whose first value has a `T` or a `Z`, unlike those that the engine writes.
    pub odd_times: Vec<String>,
}

impl Existing {
    pub fn read(db: &Connection, name: &str) -> Outcome<Option<Self>> {
        let Some(table) = Table::read(db, name)? else { return Ok(None) };
        if table.form == Form::View {
            return Err(Error::new(format!("`{name}` is a view")).help("name a table in `to.table`").into());
        }
        let has = |condition: &str| {
            let sql = format!("SELECT 1 FROM main.sqlite_schema WHERE tbl_name = ?1 COLLATE NOCASE AND {condition}");
            catalog::exists(db, &sql, [name])
        };
        let mut odd_times = Vec::new();
        for TableColumn { name, declared, .. } in table.unique.iter().flatten().map(|(at, _)| &table.columns[*at]) {
            let first = format!(
                "SELECT 1 FROM (SELECT {} AS time FROM {} LIMIT 1) WHERE time GLOB '*[TZ]*'",
                ident(name),
                table.sql_name()
            );
            if matches!(types::logical(declared), Some(Type::Timestamp { .. } | Type::Instant { .. }))
                && catalog::exists(db, &first, [])?
            {
                odd_times.push(name.clone());
            }
        }
        Ok(Some(Self {
            odd_times,
            inbound: foreign::inbound(db, &table.name)?,
            has_triggers: has("type = 'trigger'")?,
            resolves_conflicts: has("type = 'table' AND sql LIKE '%on%conflict%'")?,
            table,
        }))
    }

    /// Whether another table points to it.
    pub fn has_children(&self) -> bool {
        self.inbound.iter().any(|key| !key.is_own())
    }
}
