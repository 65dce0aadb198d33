//! Builds the statements that read a described relation.

use engine_contract::{Bound, Literal, Result, Selection};
use engine_sql::{Dialect, select};
use rusqlite::Connection;

use super::compared::check_times;
use crate::catalog::Table;
use crate::dialect::{SqliteDialect, ident};
use crate::order::NUMBER;
use crate::types::holds_digits;

pub struct Described {
    /// `None` for a view or a query.
    pub table: Option<Table>,
    pub columns: Vec<Output>,
}

pub struct Output {
    pub name: String,
    /// Its name from outside the query, where SQLite renames columns that differ only in case.
    pub outer_name: String,
    pub declared: String,
}

impl Described {
    fn output(&self, name: &str) -> Option<&Output> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The column in SQL.
    pub fn column(&self, name: &str) -> String {
        ident(self.output(name).map_or(name, |column| &column.outer_name))
    }

    /// The column in SQL, in the order of its numbers, if it holds them as text.
    pub fn digits(&self, name: &str) -> Option<String> {
        let column = self.output(name).filter(|column| holds_digits(&column.declared))?;
        Some(format!("CAST({} AS TEXT) COLLATE {NUMBER}", ident(&column.outer_name)))
    }

    pub fn select(&self, expressions: &str, selection: &Selection, split: Option<&str>) -> Result<String> {
        let bounds = selection.bounds.iter().map(|bound| self.condition(bound));
        let conditions = bounds.chain(split.map(String::from)).collect::<Vec<_>>().join(") AND (");
        let unbounded = Selection { bounds: Vec::new(), ..selection.clone() };
        let conditions = (!conditions.is_empty()).then(|| format!("({conditions})"));
        Ok(check_times(&select(&SqliteDialect, expressions, &unbounded, conditions.as_deref())?))
    }

    fn condition(&self, bound: &Bound) -> String {
        let operator = bound.compare.operator();
        let column = self.column(&bound.column);
        let comparison = match (&bound.value, self.digits(&bound.column)) {
            (Literal::Number(number), Some(digits)) => format!("{digits} {operator} '{number}'"),
            (value, _) => format!("{column} {operator} {}", SqliteDialect.literal(value)),
        };
        if bound.or_null { format!("{comparison} OR {column} IS NULL") } else { comparison }
    }

    /// The rowid's name, and its least and greatest value, for a table that has rows and a rowid.
    pub fn rowids(&self, db: &Connection) -> rusqlite::Result<Option<(&'static str, i128, i128)>> {
        let Some((table, rowid)) = self.table.as_ref().and_then(|table| Some((table.sql_name(), table.rowid()?)))
        else {
            return Ok(None);
        };
        let sql = format!("SELECT (SELECT min({rowid}) FROM {table}), (SELECT max({rowid}) FROM {table})");
        let (first, last): (Option<i64>, Option<i64>) = db.query_row(&sql, [], |row| row.try_into())?;
        Ok(first.zip(last).map(|(first, last)| (rowid, first.into(), last.into())))
    }
}
