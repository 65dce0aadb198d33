//! The columns of a SELECT, each with the expression that reads it exactly.

use engine_contract::{Result, Type, Value};

use super::cell;
use crate::db::Db;
use crate::driver::Wanted;
use crate::types::SqlType;

#[derive(Default)]
pub struct Columns {
    expressions: Vec<String>,
    wanted: Vec<Wanted>,
    types: Vec<Type>,
}

impl Columns {
    pub fn add(&mut self, db: &Db, ty: &SqlType, value: &str) {
        let (expression, wanted) = ty.read(db.dialect(), value);
        // With a name of its own, an expression cannot take the column's place in an ORDER BY.
        self.expressions.push(format!("{expression} AS x_engine_{}", self.types.len()));
        self.wanted.push(wanted);
        self.types.push(ty.ty);
    }

    pub fn list(&self) -> String {
        self.expressions.join(", ")
    }

    pub fn has_long_values(&self) -> bool {
        self.wanted.iter().any(|column| column.size.is_none())
    }

    /// Gives `each` the position and value of every cell of the result. Returns how many rows it has.
    pub fn scan(&self, db: &Db, sql: &str, mut each: impl FnMut(usize, Value<'_>) -> Result<()>) -> Result<usize> {
        let (dialect, mut scratch, mut count) = (db.dialect(), Vec::new(), 0);
        let rereads = dialect.reading.rereads && db.connection.rereads();
        let mut rows = db.check(db.connection.run(sql).and_then(|statement| statement.rows(&self.wanted, rereads)))?;
        while db.check(rows.advance())? {
            for (at, ty) in self.types.iter().enumerate() {
                each(at, cell::value(db.check(rows.cell(at))?, *ty, dialect.is_loose(), &mut scratch))?;
            }
            count += 1;
        }
        Ok(count)
    }
}
