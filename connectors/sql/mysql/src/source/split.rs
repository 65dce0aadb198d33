//! Cuts a selection into ranges of one column, with about as many rows in each.

use engine_contract::{Column, Error, Result, Selection, Type, Value};
use engine_sql::key_ranges;

use super::{Reading, statement};
use crate::dialect::{bytes, name, string};
use crate::sql_type::SqlType;

/// Conditions that together admit every row once. None if the column has too few values.
pub async fn ranges(
    reading: &mut Reading,
    selection: &Selection,
    column: &Column,
    count: usize,
) -> Result<Vec<String>> {
    let ty = SqlType::of_column(column).unwrap_or_default();
    if ty.is_shape() || matches!(ty.base.as_str(), "json" | "vector") {
        return Err(Error::new(format!("column `{}` ({}) has no order to split by", column.name, column.native.name))
            .help("set `from.split_by` to a number, a date or a text"));
    }
    let key = match ty.base.as_str() {
        // These sort by position and compare by label, unless they are made text.
        "enum" | "set" => format!("CONCAT({})", name(&column.name)),
        _ => statement::expression(column),
    };
    let step = (reading.count(selection).await? / count as u64).max(1);
    let mut cuts: Vec<String> = Vec::new();
    // Zero dates stay below the first cut: `IS NULL` finds them too, and a strict server refuses their literals.
    let mut beyond = match column.ty {
        Type::Date | Type::Timestamp { .. } => format!("{key} >= DATE'0001-01-01'"),
        Type::Instant { .. } => format!("{key} > 0"),
        _ => format!("{key} IS NOT NULL"),
    };
    while cuts.len() + 1 < count {
        // Each cut is above the last by the server's own comparison, so ranges cannot overlap in any collation.
        let rest = statement::select(&reading.dialect, &key, selection, Some(&beyond))?;
        let sql = format!("{rest} ORDER BY {key} LIMIT 1 OFFSET {}", step - u64::from(!cuts.is_empty()));
        let Some(cut) = reading.scalar(sql, column, |value| literal(value, column.ty)).await? else { break };
        beyond = format!("{key} > {cut}");
        cuts.push(cut);
    }
    Ok(key_ranges(&key, &cuts))
}

fn literal(value: Value<'_>, ty: Type) -> Option<String> {
    Some(match value {
        Value::Null => return None,
        Value::Text(_) if matches!(ty, Type::Date | Type::Timestamp { .. }) => return None,
        Value::Int(_) | Value::UInt(_) | Value::Number(_) => value.to_string(),
        Value::Float32(number) => format!("{:e}", f64::from(number)),
        Value::Float64(number) => format!("{number:e}"),
        Value::Instant(micros) => micros.to_string(),
        Value::Bytes(data) => bytes(data),
        Value::Interval(_) => format!("TIME'{value}'"),
        _ => string(&value.to_string()),
    })
}
