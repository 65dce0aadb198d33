//! Writes batches with array binds.

use engine_contract::{Batch, Cells, Error, ErrorKind, Layout, Result, Type, Value};
use engine_sql::{Dialect as _, SeenKeys, joined};

use super::plan::{Placed, Plan};
use crate::db::Db;
use crate::driver::{Form, Parameters};
use crate::types::Rule;

/// A column of the stage that tells rows apart, whatever their types.
pub const DIGEST: &str = "x_engine_digest";

pub struct Sink {
    /// One for each field of the layout.
    columns: Vec<Placed>,
    /// Each with the fields of its parameters. One past the last field is the digest.
    statements: Vec<(String, Vec<usize>)>,
    /// Where there is no stage to settle repeated keys.
    pub seen: Option<SeenKeys>,
    pub rows: u64,
}

impl Sink {
    /// `overriding` follows the list of columns.
    pub fn inserting(table: &str, columns: Vec<Placed>, overriding: &str, with_digest: bool) -> Self {
        let mut order = Vec::from_iter((0..columns.len()).chain(with_digest.then_some(columns.len())));
        // Oracle takes no other parameter after a large one.
        order.sort_by_key(|at| columns.get(*at).is_some_and(|column| column.ty.known.rule == Rule::Large));
        let names = joined(&order, ", ", |at| columns.get(*at).map_or(DIGEST, |column| &column.sql).into());
        let values = joined(&order, ", ", |at| columns.get(*at).map_or("?", |column| column.ty.known.write).into());
        let statements = vec![(format!("INSERT INTO {table} ({names}) {overriding} VALUES ({values})"), order)];
        Self { columns, statements, seen: None, rows: 0 }
    }

    /// Updates and inserts as rows come, for an account that may create no stage.
    pub fn upserting(db: &Db, plan: &Plan) -> Self {
        let (columns, table, speech) = (plan.columns.clone(), &plan.sql, &db.speech);
        let field = |incoming: &usize| columns.iter().position(|column| column.incoming == *incoming);
        let key = Vec::from_iter(plan.load.key.iter().filter_map(field));
        let is_time = |at: &usize| matches!(columns[*at].ty.ty, Type::Timestamp { .. } | Type::Instant { .. });
        let is_set = |at: &usize| !key.contains(at) || (db.dialect().writing.stamps && is_time(at));
        let rest = Vec::from_iter((0..columns.len()).filter(is_set));
        let equal = |at: &usize| format!("{} = {}", columns[*at].sql, columns[*at].ty.known.write);
        // A key that only the collation takes for another's is inserted, and so meets the table's own index.
        let is_text = |at: &usize| matches!(columns[*at].ty.ty, Type::Text { .. }) && plan.load.has_exact_key();
        let exact = Vec::from_iter(key.iter().copied().filter(is_text));
        let found = joined(&key, " AND ", equal)
            + &joined(&exact, "", |at| format!(" AND {} = {}", speech.exact(&columns[*at].sql), speech.exact("?")));
        let update = format!("UPDATE {table} SET {} WHERE {found}", joined(&rest, ", ", equal));
        let insert = format!(
            "INSERT INTO {table} ({}) {} SELECT {}{} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {found})",
            joined(&columns, ", ", |column| column.sql.clone()),
            plan.overriding(db),
            joined(&columns, ", ", |column| column.ty.known.write.into()),
            db.dialect().no_table
        );
        let with_key = |first: Vec<usize>| [first, key.clone(), exact.clone()].concat();
        let update = (!rest.is_empty()).then(|| (update, with_key(rest)));
        let statements = update.into_iter().chain([(insert, with_key((0..columns.len()).collect()))]).collect();
        let seen = SeenKeys::new(key, plan.load.cursor.as_ref().and_then(field)).in_order(plan.load.order);
        Self { columns, statements, seen: Some(seen), rows: 0 }
    }

    fn check(&self, db: &Db, layout: &Layout, cells: &[Cells<'_>], rows: &[usize]) -> Result<()> {
        for (at, column) in self.columns.iter().enumerate() {
            let objection = |row: &usize| Some((*row, column.ty.objection(db.dialect(), cells[at].get(*row))?));
            if let Some((row, refusal)) = rows.iter().find_map(objection) {
                let shown = |at: usize| cells[at].get(row).shown();
                return Err(Error::of(ErrorKind::Refused, format!("cannot store {} in column {}: {refusal}", shown(at), layout.fields[at]))
                    .detail("row", layout.name_row(shown))
                    .help("alter the column to a type that holds the value, or correct the value with `from.query`; `to.types` sets the type where the engine creates the target"));
            }
        }
        Ok(())
    }

    pub fn write(&mut self, db: &Db, layout: &Layout, batch: &Batch) -> Result<()> {
        let (cells, is_loose, mut scratch) = (batch.cells(layout)?, db.dialect().is_loose(), Vec::new());
        let rows = match &mut self.seen {
            Some(seen) => seen.winners(batch, layout)?,
            None => (0..batch.rows).collect(),
        };
        self.check(db, layout, &cells, &rows)?;
        for (sql, fields) in &self.statements {
            let form = |at: &usize| match self.columns.get(*at).map(|column| column.ty.ty) {
                Some(Type::Bytes) => Form::Bytes,
                _ => Form::Text,
            };
            let mut parameters = Parameters::new(&db.connection, fields.iter().map(form));
            parameters.even_bytes = db.dialect().writing.even_bytes;
            if self.seen.is_some() && sql.starts_with("INSERT") && !db.dialect().writing.selects_arrays {
                parameters.most = 1;
            }
            for (parameter, at) in fields.iter().enumerate() {
                for row in &rows {
                    let value =
                        cells.get(*at).map_or_else(|| digest(&cells, *row, &mut scratch), |cells| cells.get(*row));
                    push(&mut parameters, parameter, value, is_loose, &mut scratch);
                }
            }
            db.check(db.connection.run_with(sql, &parameters))?;
        }
        self.rows += batch.rows as u64;
        Ok(())
    }
}

fn digest(cells: &[Cells<'_>], row: usize, scratch: &mut Vec<u8>) -> Value<'static> {
    scratch.clear();
    cells.iter().for_each(|cells| cells.write_identity(row, scratch));
    Value::Int((xxhash_rust::xxh3::xxh3_64(scratch) >> 1) as i64)
}

/// Numbers and times go as text, which the server reads exactly. Not every driver has a 64-bit integer.
fn push(parameters: &mut Parameters, at: usize, value: Value<'_>, is_loose: bool, scratch: &mut Vec<u8>) {
    match value {
        Value::Null => parameters.null(at),
        Value::Text(text) | Value::Number(text) => parameters.text(at, text),
        Value::Bytes(bytes) => parameters.raw(at, Form::Bytes, bytes),
        Value::Float32(number) => parameters.raw(at, Form::Double, &f64::from(number).to_ne_bytes()),
        Value::Float64(number) => parameters.raw(at, Form::Double, &number.to_ne_bytes()),
        Value::Int(number) if is_loose => parameters.raw(at, Form::Integer, &number.to_ne_bytes()),
        Value::Bool(flag) => push(parameters, at, Value::Int(flag.into()), is_loose, scratch),
        Value::Instant(micros) => push(parameters, at, Value::Timestamp(micros), is_loose, scratch),
        other => {
            scratch.clear();
            other.write_text(scratch);
            parameters.text(at, &String::from_utf8_lossy(scratch));
        }
    }
}
