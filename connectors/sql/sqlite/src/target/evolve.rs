//! Plans and makes the changes with which a table follows its source's columns.

use engine_contract::{Error, Load, Notes, Result, Type};
use engine_sql::quoted;
use rusqlite::Connection;

use super::existing::Existing;
use super::plan::{declared, spelled};
use crate::catalog::TableColumn;
use crate::dialect::ident;
use crate::failure::Outcome;
use crate::types::{self, Affinity};

#[derive(Default)]
pub struct Evolution {
    /// The table as the claim found it.
    pub before: Option<Existing>,
    statements: Vec<String>,
    /// A column, its declared type, and the wider one.
    retyped: Vec<(String, String, String)>,
}

impl Evolution {
    /// Changes `existing` to what it will be.
    pub fn plan(existing: Option<&mut Existing>, load: &Load, notes: &Notes) -> Result<Self> {
        let mut plan = Self { before: existing.as_deref().cloned(), ..Self::default() };
        let Some(Existing { table, .. }) = existing else { return Ok(plan) };
        let places = load.place_columns(&Vec::from_iter(table.columns.iter().map(|column| column.name.as_str())))?;
        let table_name = table.sql_name();
        let mut loosened: Vec<usize> = load.dropped.iter().filter_map(|name| table.position(name)).collect();
        for ((position, column), place) in load.columns.iter().enumerate().zip(places) {
            let created = declared(column)?;
            let Some(at) = place else {
                plan.statements.push(format!(
                    "ALTER TABLE {table_name} ADD {} {}",
                    quoted(&column.name, '"'),
                    spelled(&created)
                ));
                let (name, collation) = (column.name.clone(), "BINARY".into());
                table.columns.push(TableColumn {
                    name,
                    declared: created,
                    collation,
                    not_null: false,
                    generated: false,
                    required: false,
                });
                continue;
            };
            loosened.extend(column.loosened.then_some(at));
            let old = &mut table.columns[at];
            let wider = types::logical(&old.declared).and_then(|ty| column.widens(ty));
            let wider = wider.map(|ty| if ty == column.source.ty { created } else { types::created(ty) });
            // The stored values stay as they are, so they have to mean the same under the new type.
            if let Some(wider) =
                wider.filter(|wider| Affinity::of(wider) == Affinity::of(&old.declared) && types::is_plain(wider))
            {
                notes.warn(format!("column `{}` is widened from {} to {wider}", old.name, old.declared));
                let respelling = respell(&table_name, old, &wider);
                // Values of another SQLite file come as they are spelled there, which may be either way.
                let is_matched = load.mode.is_keyed() && load.key.contains(&position) && load.deletes.is_none();
                if respelling.is_some() && is_matched && column.source.native.kind == crate::KIND.name {
                    let message = format!(
                        "key `{}` has changed to {wider}, so a value may read otherwise and be stored twice",
                        old.name
                    );
                    return Err(Error::new(message).help("run it once with `--full-refresh`"));
                }
                plan.statements.extend(respelling);
                plan.retyped.push((old.name.clone(), std::mem::replace(&mut old.declared, wider.clone()), wider));
            }
        }
        for at in loosened {
            if !table.primary_key.contains(&at) && std::mem::take(&mut table.columns[at].not_null) {
                plan.statements
                    .push(format!("ALTER TABLE {table_name} ALTER {} DROP NOT NULL", ident(&table.columns[at].name)));
            }
        }
        Ok(plan)
    }

    /// A change of type is shown as other databases write it.
    pub fn ddl(&self, table: &str) -> Vec<String> {
        let retyped = self
            .retyped
            .iter()
            .map(|(column, _, new)| format!("ALTER TABLE {table} ALTER {} TYPE {new}", ident(column)));
        self.statements.iter().cloned().chain(retyped).collect()
    }

    /// Inside the publishing transaction.
    pub fn apply(&self, db: &Connection, table: &str) -> Outcome<()> {
        if Existing::read(db, table)? != self.before {
            let error = Error::new(format!("`{table}` was created, altered or dropped during the load"));
            return Err(error.help("run the job again").into());
        }
        self.statements.iter().try_for_each(|statement| db.execute_batch(statement))?;
        self.retyped.iter().try_for_each(|(column, old, new)| retype(db, table, column, old, new))
    }
}

/// Stored text takes the spelling that the wider type gives it, or the same value would count as another.
///
/// Only text in the old type's own spelling is touched: zeros after `15` or `1e5` would make another number of it.
fn respell(table: &str, column: &TableColumn, wider: &str) -> Option<String> {
    let name = ident(&column.name);
    let (tail, spelled) = match (types::logical(&column.declared)?, types::logical(wider)?) {
        (Type::Date, Type::Timestamp { .. }) => (" 00:00:00".into(), format!("{name} GLOB '????-??-??'")),
        (Type::Decimal { scale: old, .. }, Type::Decimal { scale, .. }) if scale > old => {
            let (old_point, new_point) = if old == 0 { ("", ".") } else { (".", "") };
            let fraction = format!("{old_point}{}", "[0-9]".repeat(old.into()));
            let spelled = format!("{name} GLOB '*[0-9]{fraction}' AND ltrim({name}, '-0123456789') GLOB '{fraction}'");
            (format!("{new_point}{}", "0".repeat((scale - old).into())), spelled)
        }
        _ => return None,
    };
    Some(format!("UPDATE {table} SET {name} = {name} || '{tail}' WHERE typeof({name}) = 'text' AND {spelled}"))
}

/// ALTER TABLE cannot change a type. SQLite's manual allows editing the schema where the stored rows are not affected.
fn retype(db: &Connection, table: &str, column: &str, old: &str, new: &str) -> Outcome<()> {
    let row = "type = 'table' AND name = ?1 COLLATE NOCASE";
    let mut sql: String =
        db.query_row(&format!("SELECT sql FROM main.sqlite_schema WHERE {row}"), [table], |row| row.get(0))?;
    let spellings = [quoted(column, '"'), ident(column), format!("[{column}]"), column.into()];
    let opens = |before: &str| before.trim_end().ends_with(['(', ',']);
    let lower = sql.to_ascii_lowercase();
    let start = lower
        .match_indices(&old.to_ascii_lowercase())
        .map(|(at, _)| at)
        .find(|at| spellings.iter().any(|name| sql[..*at].trim_end().strip_suffix(name.as_str()).is_some_and(opens)));
    let start = start.ok_or_else(|| {
        Error::new(format!("cannot widen column `{column}` to {new}")).help("rebuild the table by hand")
    })?;
    sql.replace_range(start..start + old.len(), new);
    let version: i64 = db.query_row("PRAGMA main.schema_version", [], |row| row.get(0))?;
    db.execute_batch("PRAGMA writable_schema = ON")?;
    db.execute(&format!("UPDATE main.sqlite_schema SET sql = ?2 WHERE {row}"), [table, &sql])?;
    Ok(db.execute_batch(&format!("PRAGMA main.schema_version = {}; PRAGMA writable_schema = RESET", version + 1))?)
}
