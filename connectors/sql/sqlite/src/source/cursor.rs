//! Finds the top of a cursor column, as a literal that makes the bounds use the same order.

use engine_contract::{Bound, Column, Error, Literal, Selection, Type, Value};
use rusqlite::Connection;
use rusqlite::types::Value as Stored;

use super::statement::Described;
use crate::failure::Outcome;
use crate::order::{self, TIME};
use crate::types::{is_number, value};

pub fn top(db: &Connection, relation: &Described, selection: &Selection, column: &Column) -> Outcome<Literal> {
    let name = relation.column(&column.name);
    let unusable = |found: Value<'_>, why: &str| {
        Error::new(format!("the cursor `{}` holds {}, {why}", column.name, found.shown()))
            .help("correct the value, leave its row out with `from.where`, or choose another `from.cursor`")
    };
    let literal = |found: Value<'_>| {
        let is_sql = !matches!(found, Value::Text(text) if text.contains('\0'));
        Literal::from_value(found).filter(|_| is_sql).ok_or_else(|| unusable(found, "which cannot be a mark"))
    };
    let digits = relation.digits(&column.name);
    let sql = relation.select(&format!("max({})", digits.as_ref().unwrap_or(&name)), selection, None)?;
    let highest = db.query_row(&sql, [], |row| {
        Ok(literal(match value(row.get_ref(0)?) {
            Value::Text(text) if digits.is_some() && text.parse::<f64>().is_ok() => Value::Number(text),
            other => other,
        }))
    })??;
    // Text sorts above numbers, so a number here means that all are numbers.
    let Literal::Text(text) = &highest else { return Ok(highest) };

    let sql = relation.select(&format!("min({name}), max({name} COLLATE {TIME})"), selection, None)?;
    let (lowest, latest): (Stored, String) = db.query_row(&sql, [], |row| row.try_into())?;
    let numbered = |bound: &Bound| bound.column == column.name && matches!(bound.value, Literal::Number(_));
    let was_number = !matches!(column.ty, Type::Text { .. }) && selection.bounds.iter().any(numbered);
    if is_number(column.ty) || was_number || !matches!(lowest, Stored::Text(_)) {
        return Err(unusable(Value::Text(text), "which is above every number, so later rows would be missed").into());
    }
    match (order::moment(&latest), order::micros(&latest)) {
        (_, None) => Ok(highest),
        (Ok(Value::Date(days)), _) if column.ty == Type::Date => Ok(Literal::Date(days)),
        (_, Some(micros)) if matches!(column.ty, Type::Instant { .. }) => Ok(Literal::Instant(micros)),
        (_, Some(micros)) => Ok(Literal::Timestamp(micros)),
    }
}
