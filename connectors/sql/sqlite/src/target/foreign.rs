//! Foreign keys to and from the target, and the rows that break them. SQLite's own error names neither.

use std::fmt;

use engine_contract::{Error, ErrorKind};
use engine_sql::joined;
use engine_sql::reconcile::Child;
use rusqlite::Connection;

use super::keys::first_row;
use super::plan::Plan;
use super::stage::STAGE;
use crate::catalog;
use crate::dialect::ident;
use crate::failure::Outcome;

#[derive(Clone, PartialEq)]
pub struct ForeignKey {
    /// As declared after `CONSTRAINT`.
    name: Option<String>,
    child: String,
    child_columns: Vec<String>,
    parent: String,
    pub parent_columns: Vec<String>,
}

impl ForeignKey {
    pub fn as_child(&self) -> Child {
        let pairs = self
            .child_columns
            .iter()
            .zip(&self.parent_columns)
            .map(|(own, theirs)| (ident(own), ident(theirs)))
            .collect();
        let constraint =
            self.name.clone().unwrap_or_else(|| format!("{}({})", self.child, self.child_columns.join(", ")));
        Child { constraint, table: format!("main.{}", ident(&self.child)), is_itself: self.is_own(), pairs }
    }

    /// It points from a table to itself.
    pub fn is_own(&self) -> bool {
        self.child.eq_ignore_ascii_case(&self.parent)
    }
}

impl fmt::Display for ForeignKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_ref().map(|name| format!("`{name}` ")).unwrap_or_default();
        let (from, to) = (self.child_columns.join(", "), self.parent_columns.join(", "));
        write!(f, "foreign key {name}from `{}` ({from}) to `{}` ({to})", self.child, self.parent)
    }
}

pub fn inbound(db: &Connection, table: &str) -> rusqlite::Result<Vec<ForeignKey>> {
    read(db, "k.`table`", table)
}

/// The foreign keys that have `table` on the given `side`.
fn read(db: &Connection, side: &str, table: &str) -> rusqlite::Result<Vec<ForeignKey>> {
    let sql = format!(
        "SELECT t.name, t.sql, k.`table`, k.seq, k.`from`,
                coalesce(k.`to`, (SELECT name FROM pragma_table_info(k.`table`, 'main') WHERE pk = k.seq + 1), '')
         FROM main.sqlite_schema AS t, pragma_foreign_key_list(t.name, 'main') AS k
         WHERE t.type = 'table' AND t.sql LIKE '%references%' AND {side} = ?1 COLLATE NOCASE
         ORDER BY t.name, k.id, k.seq"
    );
    let mut keys: Vec<ForeignKey> = Vec::new();
    for (child, definition, parent, place, from, to) in
        catalog::all(db, &sql, [table], |row| <(String, String, String, i64, String, String)>::try_from(row))?
    {
        match keys.last_mut().filter(|_| place > 0) {
            Some(key) => {
                key.child_columns.push(from);
                key.parent_columns.push(to);
            }
            None => {
                let name = constraint_name(&definition, &from, &parent);
                keys.push(ForeignKey { name, child, child_columns: vec![from], parent, parent_columns: vec![to] });
            }
        }
    }
    Ok(keys)
}

/// SQLite keeps a constraint's name only in the table's SQL. This finds it where all names are single words.
fn constraint_name(definition: &str, column: &str, parent: &str) -> Option<String> {
    let words: Vec<&str> =
        definition.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|w| !w.is_empty()).collect();
    let is = |at: usize, word: &str| words.get(at).is_some_and(|found| found.eq_ignore_ascii_case(word));
    let at = (0..words.len()).find(|at| {
        let references = (*at..words.len()).find(|later| is(*later, "REFERENCES"));
        is(*at, "CONSTRAINT")
            && (is(at + 2, "REFERENCES") || (is(at + 2, "FOREIGN") && is(at + 4, column)))
            && references.is_some_and(|references| is(references + 1, parent))
    })?;
    words.get(at + 1).map(|name| name.to_string())
}

fn listed(table: &str, columns: &[String]) -> String {
    joined(columns, ", ", |column| format!("{table}.{}", ident(column)))
}

/// Before `replace` removes rows: fails if a child points to one. SQLite would cascade instead.
pub fn refuse_removal(db: &Connection, plan: &Plan, key: &ForeignKey) -> Outcome<()> {
    let stays = |table: &str, columns: &[String]| {
        let Some(merge_by) = &plan.merge_by else { return "0".into() };
        let same = columns
            .iter()
            .filter_map(|name| Some(format!(" AND {table}.{} = s.c{}", ident(name), plan.position(name)?)));
        format!(
            "EXISTS (SELECT 1 FROM {STAGE} AS s WHERE {}{})",
            merge_by.matches(plan, table),
            same.collect::<String>()
        )
    };
    let (pointed_to, pointing) = (listed("p", &key.parent_columns), listed("c", &key.child_columns));
    let children = if key.is_own() { stays("c", &[]) } else { "1".into() };
    let sql = format!(
        "SELECT {pointed_to} FROM {} AS p
         WHERE NOT {} AND ({}) IN (SELECT {pointing} FROM main.{} AS c WHERE {children})",
        plan.sql_name(),
        stays("p", &key.parent_columns),
        pointed_to,
        ident(&key.child),
    );
    let Some(row) = first_row(db, &sql, &key.parent_columns)? else { return Ok(()) };
    let error = Error::of(
        ErrorKind::Referenced,
        format!("`replace` would remove a row of `{}` that the {key} still points to", plan.name),
    );
    let help = format!("remove the rows of `{}` that point to it first, or use `mode: upsert`", key.child);
    Err(error.detail("row", row).help(help).into())
}

/// Fails if a row of the target points to a missing parent.
pub fn require_own_parents(db: &Connection, plan: &Plan) -> Outcome<()> {
    read(db, "t.name", &plan.name)?.iter().try_for_each(|key| require_parent(db, plan, key))
}

/// The same, and also for the rows that point to the target.
pub fn require_parents(db: &Connection, plan: &Plan) -> Outcome<()> {
    require_own_parents(db, plan)?;
    inbound(db, &plan.name)?.iter().try_for_each(|key| require_parent(db, plan, key))
}

fn require_parent(db: &Connection, plan: &Plan, key: &ForeignKey) -> Outcome<()> {
    let mut shown = Vec::new();
    if let Some(existing) = plan.existing.as_ref().filter(|_| key.child.eq_ignore_ascii_case(&plan.name)) {
        shown = existing.table.primary_key_names();
    }
    shown.retain(|name| !key.child_columns.contains(name));
    shown.extend(key.child_columns.iter().cloned());
    let pairs = key.parent_columns.iter().zip(&key.child_columns);
    // The plus leaves the parent's affinity and collation to decide, as they do for the constraint.
    let sql = format!(
        "SELECT {} FROM main.{} AS c WHERE {} AND NOT EXISTS (SELECT 1 FROM main.{} AS p WHERE {})",
        listed("c", &shown),
        ident(&key.child),
        joined(&key.child_columns, " AND ", |column| format!("c.{} IS NOT NULL", ident(column))),
        ident(&key.parent),
        joined(pairs, " AND ", |(parent, child)| format!("p.{} = +c.{}", ident(parent), ident(child))),
    );
    let Some(row) = first_row(db, &sql, &shown)? else { return Ok(()) };
    let help = format!("load `{}` first, with `depends_on`, or leave the row out with `from.where`", key.parent);
    Err(Error::of(ErrorKind::Refused, format!("a row breaks the {key}")).detail("row", row).help(help).into())
}
