//! How names and values are written in SQLite's SQL.

use engine_contract::value::calendar::{FIRST_DAY, FIRST_MICROS, LAST_DAY, LAST_MICROS};
use engine_contract::{Literal, TableName, Value};
use engine_sql::{Dialect, Syntax, quoted};

use crate::order::{AFTER_ALL, BEFORE_ALL, TIME};

pub struct SqliteDialect;

/// In backticks, because SQLite takes a name in double quotes for a string when there is no such column.
pub fn ident(name: &str) -> String {
    quoted(name, '`')
}

/// SQLite has no schemas, so one other than `main` becomes part of the name.
pub fn flat_name(table: &TableName) -> String {
    match &table.schema {
        Some(schema) if schema.eq_ignore_ascii_case("main") => table.name.clone(),
        _ => table.to_string(),
    }
}

impl Dialect for SqliteDialect {
    fn syntax(&self) -> Syntax {
        Syntax { backticks: true, brackets: true, ..Syntax::default() }
    }

    fn identifier(&self, name: &str) -> String {
        ident(name)
    }

    fn text_as_number(&self, column: &str) -> String {
        format!("CAST({column} AS NUMERIC)")
    }

    fn literal(&self, value: &Literal) -> String {
        let time = match *value {
            Literal::Null => return "NULL".into(),
            Literal::Bool(flag) => return u8::from(flag).to_string(),
            Literal::Number(ref digits) => return digits.clone(),
            Literal::Text(ref text) => return quoted(text, '\''),
            Literal::Date(days) if days < FIRST_DAY => BEFORE_ALL.into(),
            Literal::Date(days) if days > LAST_DAY => AFTER_ALL.into(),
            Literal::Date(days) => Value::Date(days).to_string(),
            Literal::Timestamp(micros) | Literal::Instant(micros) => match micros {
                ..FIRST_MICROS => BEFORE_ALL.into(),
                FIRST_MICROS..=LAST_MICROS => Value::Timestamp(micros).to_string(),
                _ => AFTER_ALL.into(),
            },
        };
        format!("'{time}' COLLATE {TIME}")
    }

    fn table(&self, table: &TableName) -> String {
        ident(&flat_name(table))
    }
}
