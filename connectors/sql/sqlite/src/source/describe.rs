//! Finds a relation's columns, their types and its key.

use engine_contract::{Column, Error, Native, Notes, Relation, Selection, Shape, Token, Type, Value, names};
use engine_sql::{joined, render};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension};

use super::compared::orders_by;
use super::statement::{Described, Output};
use super::widen::widen;
use crate::catalog::{self, Form, Table};
use crate::dialect::{SqliteDialect, flat_name, ident};
use crate::failure::Outcome;
use crate::{KIND, order, types};

/// A rough size of a stored value, for the size of a table.
const VALUE_BYTES: i128 = 10;

pub fn describe(db: &Connection, selection: &Selection, typed: bool) -> Outcome<(Described, Shape)> {
    let relation = outputs(db, selection)?;
    let mut shape = Shape::default();
    for (output, ty) in relation.columns.iter().zip(column_types(db, &relation, selection, typed)?) {
        // An expression has no declared type to hand on, but one that holds a single kind of value can be given one.
        let name = match ty.uniform && relation.table.is_none() && output.declared.is_empty() {
            true => types::created(ty.ty),
            false => output.declared.clone(),
        };
        let native = Native { kind: KIND.name.into(), name, detail: Token::Null };
        shape.columns.push(Column { name: output.name.clone(), ty: ty.ty, nullable: true, native });
    }
    if let Some(table) = &relation.table {
        for (column, declared) in shape.columns.iter_mut().zip(&table.columns) {
            (column.nullable, column.native.detail) = (!declared.not_null, declared.collation.as_str().into());
        }
        shape.key = key(db, table)?;
        shape.reused_id = shape.key.first().filter(|_| table.rowid_alias && !table.autoincrement).cloned();
    }
    if let Some((_, first, last)) = relation.rowids(db)? {
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let file: i64 = db.query_row(sql, [], |row| row.get(0))?;
        shape.rows = u64::try_from(last - first + 1).ok();
        shape.bytes = Some(((last - first + 1) * shape.columns.len() as i128 * VALUE_BYTES).min(file.into()) as u64);
    }
    Ok((relation, shape))
}

/// The job's SQL means what it means in any client, where `'9.50' > '10.00'`.
pub fn warn_of_text_order(db: &Connection, selection: &Selection, notes: &Notes) -> Outcome<()> {
    if selection.filter.is_none() && !matches!(selection.relation, Relation::Query(_)) {
        return Ok(());
    }
    let sql = engine_sql::select(&SqliteDialect, "*", selection, None)?;
    let decimals = "SELECT c.name FROM main.sqlite_schema AS t, pragma_table_info(t.name, 'main') AS c
                    WHERE t.type = 'table' AND instr(t.sql, ?1) AND instr(lower(?2), lower(t.name)) AND instr(c.type, ?1)";
    for column in catalog::all(db, decimals, [types::DECIMAL, &sql], |row| row.get::<_, String>(0))? {
        if orders_by(&sql, &column) {
            notes.warn(format!(
                "SQLite compares `{column}` as text, since it holds exact decimals; write `CAST({column} AS NUMERIC)`"
            ));
        }
    }
    Ok(())
}

fn outputs(db: &Connection, selection: &Selection) -> Outcome<Described> {
    let mut relation = Described { table: None, columns: Vec::new() };
    if let Relation::Table(name) = &selection.relation {
        let Some(table) = Table::read(db, &flat_name(name))? else {
            let known = catalog::tables(db)?;
            let help = match known.is_empty() {
                true => "the file has no tables; check the link's `url`".into(),
                false => names::suggest(&flat_name(name), known.iter().map(|table| table.name.as_str())),
            };
            return Err(Error::new(format!("there is no table or view `{name}`")).help(help).into());
        };
        if table.form != Form::View {
            let columns = table.columns.iter().map(|column| Output {
                name: column.name.clone(),
                outer_name: column.name.clone(),
                declared: column.declared.clone(),
            });
            return Ok(Described { columns: columns.collect(), table: Some(table) });
        }
    }
    let whole = Selection { relation: selection.relation.clone(), filter: None, bounds: Vec::new() };
    for column in db.prepare(&relation.select("*", &whole, None)?)?.columns() {
        let declared = column.decl_type().filter(|name| !name.eq_ignore_ascii_case("ANY")).unwrap_or_default().into();
        relation.columns.push(Output { name: column.name().into(), outer_name: column.name().into(), declared });
    }
    if let Relation::Query(query) = &selection.relation {
        let statement = db.prepare(&render(&SqliteDialect, query)?)?;
        let names: Vec<&str> = statement.column_names().collect();
        for (at, (column, name)) in relation.columns.iter_mut().zip(&names).enumerate() {
            if names[..at].contains(name) {
                let error = Error::new(format!("the query has two columns named `{name}`"));
                return Err(error.help("give one of them another name with `AS`").into());
            }
            column.name = name.to_string();
        }
    }
    Ok(relation)
}

/// SQLite lets most primary keys hold NULL, and then in any number of rows.
fn key(db: &Connection, table: &Table) -> Outcome<Vec<String>> {
    let columns = || table.primary_key.iter().map(|at| &table.columns[*at]);
    let nulls = joined(columns().filter(|column| !column.not_null), " OR ", |column| {
        format!("{} IS NULL", ident(&column.name))
    });
    if !nulls.is_empty() && catalog::exists(db, &format!("SELECT 1 FROM {} WHERE {nulls}", table.sql_name()), [])? {
        return Ok(Vec::new());
    }
    Ok(columns().map(|column| column.name.clone()).collect())
}

struct Found {
    ty: Type,
    /// All values are stored alike.
    uniform: bool,
}

/// Reads all values of the columns whose declared type does not settle theirs. A timestamp is among those, since it may
/// be a number or have a zone.
fn column_types(db: &Connection, relation: &Described, selection: &Selection, typed: bool) -> Outcome<Vec<Found>> {
    let declared: Vec<Option<Type>> = relation.columns.iter().map(|column| types::logical(&column.declared)).collect();
    let mut found: Vec<Found> =
        declared.iter().map(|ty| Found { ty: ty.unwrap_or(Type::Any), uniform: false }).collect();
    let is_open = |at: &usize| matches!(declared[*at], None | Some(Type::Timestamp { .. }));
    let open: Vec<usize> = (0..declared.len()).filter(is_open).collect();
    let wide = widen(selection);
    if typed {
        // The marks in the job's SQL still take their type from the cursor's, which one value is enough to tell.
        let wide = wide.as_ref().or(relation.table.as_ref().map(|_| selection));
        for (at, wide) in open.into_iter().filter(|at| declared[*at].is_some()).zip(wide.into_iter().cycle()) {
            let column = ident(&relation.columns[at].outer_name);
            let sql = relation.select(&column, wide, Some(&format!("{column} IS NOT NULL")))?;
            let mut seen = Seen::default();
            db.query_row(&sql, [], |row| row.get_ref(0).map(|cell| seen.add(cell, true))).optional()?;
            found[at].ty = seen.settle(declared[at]).ty;
        }
        return Ok(found);
    }
    if open.is_empty() {
        return Ok(found);
    }
    let selection = wide.as_ref().unwrap_or(selection);
    let expressions = joined(&open, ", ", |at| ident(&relation.columns[*at].outer_name));
    let mut statement = db.prepare(&relation.select(&expressions, selection, None)?)?;
    let mut seen = vec![Seen::default(); open.len()];
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        for (place, (seen, at)) in seen.iter_mut().zip(&open).enumerate() {
            seen.add(row.get_ref(place)?, declared[*at].is_some());
        }
    }
    for (seen, at) in seen.iter().zip(open) {
        found[at] = seen.settle(declared[at]);
    }
    Ok(found)
}

#[derive(Clone, Default)]
struct Seen {
    integer: bool,
    /// An integer that a float may not hold.
    large: bool,
    real: bool,
    text: bool,
    zoned: bool,
    blob: bool,
}

impl Seen {
    fn add(&mut self, cell: ValueRef<'_>, timestamp: bool) {
        match cell {
            ValueRef::Null => {}
            ValueRef::Integer(number) => {
                self.integer = true;
                self.large |= number.unsigned_abs() > 1 << 53;
            }
            ValueRef::Real(_) => self.real = true,
            ValueRef::Text(bytes) => {
                self.text = true;
                let moment = || order::moment(str::from_utf8(bytes).ok()?).ok();
                self.zoned = self.zoned || (timestamp && matches!(moment(), Some(Value::Instant(_))));
            }
            ValueRef::Blob(_) => self.blob = true,
        }
    }

    fn settle(&self, timestamp: Option<Type>) -> Found {
        let number = self.integer || self.real;
        let ty = match timestamp {
            Some(_) if self.zoned => Type::Instant { digits: 6 },
            Some(declared) if self.text || !number => declared,
            _ if self.blob && number => Type::Any,
            _ if self.blob => Type::Bytes,
            _ if self.text || !number => Type::TEXT,
            _ if !self.real => Type::INT64,
            _ if self.large => Type::Numeric,
            _ => Type::Float64,
        };
        let kinds = [self.integer, self.real, self.text, self.blob].into_iter().filter(|seen| *seen).count();
        Found { ty, uniform: kinds == 1 }
    }
}
