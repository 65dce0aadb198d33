//! Spells the shared statements for staged changes from a dialect's templates.

use engine_contract::{Literal, Order, Type};
use engine_sql::reconcile::{Grammar, NEW, Savepoint, Slot};
use engine_sql::{Dialect, Syntax, joined};

use super::plan::{Placed, Plan};
use crate::dialect::{Speech, fill};
use crate::types::Rule;

pub struct OdbcGrammar<'a> {
    pub speech: Speech,
    pub plan: &'a Plan,
    pub overriding: &'static str,
}

impl Dialect for OdbcGrammar<'_> {
    fn syntax(&self) -> Syntax {
        self.speech.syntax()
    }

    fn identifier(&self, name: &str) -> String {
        self.speech.name(name)
    }

    fn literal(&self, value: &Literal) -> String {
        self.speech.literal(value)
    }

    fn exact(&self, text: &str) -> String {
        self.speech.exact(text)
    }

    fn ordered(&self, column: &str, ty: Type, order: Order) -> String {
        self.speech.ordered(column, ty, order)
    }
}

impl Grammar for OdbcGrammar<'_> {
    fn lookup(&self, table: &str) -> String {
        if self.plan.indexed { table.into() } else { fill(self.speech.dialect.writing.lookup, &[("table", table)]) }
    }

    fn insert(&self, table: &str, columns: &str, query: &str) -> String {
        let overriding = if table == self.plan.sql { self.overriding } else { "" };
        format!("INSERT {} INTO {table} ({columns}) {overriding} {query}", self.speech.dialect.writing.insist)
    }

    fn update(&self, table: &str, rows: Option<&str>, set: &[(&Slot, String)], condition: &str) -> String {
        let mut pairs = Vec::from_iter(set.iter().map(|(slot, value)| (slot.sql.as_str(), value.clone())));
        // A loaded column must not stamp itself when only another is set.
        let is_kept = |column: &&Placed| {
            matches!(column.ty.ty, Type::Timestamp { .. } | Type::Instant { .. })
                && table == self.plan.sql
                && self.speech.dialect.writing.stamps
                && set.iter().all(|(slot, _)| slot.sql != column.sql)
        };
        pairs.extend(
            self.plan.columns.iter().filter(is_kept).map(|Placed { sql, .. }| (sql.as_str(), format!("{table}.{sql}"))),
        );
        let list = |each: &dyn Fn(&str, &str) -> String| joined(&pairs, ", ", |(column, value)| each(column, value));
        let plain = list(&|column, value| format!("{column} = {value}"));
        let Some(rows) = rows else { return format!("UPDATE {table} SET {plain} WHERE {condition}") };
        let values = [
            ("table", table),
            ("rows", &format!("{rows} {NEW}")),
            ("condition", condition),
            ("set", &plain),
            ("qualified", &list(&|column, value| format!("{table}.{column} = {value}"))),
            ("columns", &list(&|column, _| column.into())),
            ("values", &list(&|_, value| value.into())),
        ];
        fill(self.speech.dialect.writing.merge, &values)
    }

    fn differs(&self, table: &str, slots: &[&Slot]) -> String {
        joined(slots, " OR ", |slot| {
            let is_large =
                self.plan.columns.iter().any(|column| column.sql == slot.sql && column.ty.known.rule == Rule::Large);
            let [old, new] = [table, NEW].map(|side| format!("{side}.{}", slot.sql));
            match self.speech.dialect.writing.differs {
                [_, ""] if is_large => "1 = 1".into(),
                templates => fill(templates[usize::from(is_large)], &[("old", &old), ("new", &new)]),
            }
        })
    }

    fn just_after(&self, slot: &Slot, time: &str) -> String {
        fill(self.speech.dialect.writing.later, &[("value", time), ("micros", &slot.ty.tick().to_string())])
    }

    fn as_text(&self, value: &str) -> String {
        value.into()
    }

    fn first(&self, query: &str, count: usize) -> String {
        self.speech.first(query, count)
    }

    fn row_number(&self) -> &str {
        self.speech.dialect.writing.row_number
    }

    fn savepoint(&self, step: Savepoint) -> Option<&str> {
        Some(self.speech.dialect.savepoint[step as usize]).filter(|statement| !statement.is_empty())
    }
}
