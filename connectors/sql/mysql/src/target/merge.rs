//! The statements that settle repeated keys in a staging table, and move its rows into the destination.

use engine_contract::{Error, Order, Result, Type};
use engine_sql::{Dialect, equated_keys, joined, repeated_key};

use super::sink::{Sink, Slot};
use crate::dialect::{name, spelling};
use crate::error::Outcome;
use crate::session::{Record, Session};

fn name_key(sink: &Sink, values: &Record) -> String {
    joined(sink.keys().enumerate(), ", ", |(at, slot)| format!("{} = {}", slot.name, values.text(at)))
}

/// An expression that is equal for two rows exactly when these columns are.
fn digest<'a>(columns: impl Iterator<Item = &'a Slot>) -> String {
    let parts = joined(columns, ", ", |slot| {
        // As text, a FLOAT has only six digits.
        let widen = if slot.ty.logical() == Type::Float32 { " + 0e0" } else { "" };
        format!("IFNULL(SHA2({}{widen}, 256), '')", name(&slot.name))
    });
    format!("SHA2(CONCAT_WS(',', {parts}), 256)")
}

/// The expression that sorts a column of the sink as the source's cursor.
pub fn ranking(sink: &Sink, cursor: usize, order: Order) -> String {
    let Slot { name: column, ty, .. } = &sink.columns[cursor];
    sink.dialect().ordered(&name(column), ty.logical(), order)
}

/// Whether any key comes twice. Fails unless `cursor` picks one row for each such key.
pub async fn has_repeats(session: &mut Session, stage: &Sink, cursor: Option<&str>) -> Result<bool> {
    let (table, key) = (&stage.table, stage.key_list());
    let sql = format!("SELECT {key} FROM {table} GROUP BY {key} HAVING COUNT(*) > 1 LIMIT 1");
    let Some(repeated) = session.record(&sql).await? else { return Ok(false) };
    let Some(cursor) = cursor else { return Err(repeated_key(&name_key(stage, &repeated), false)) };
    let sql = format!(
        "SELECT {key}, COUNT(DISTINCT _engine_key) FROM (SELECT {key}, {} AS _engine_key, {} AS _engine_row, \
         RANK() OVER (PARTITION BY {key} ORDER BY {cursor} DESC) AS _engine_rank FROM {table}) ranked GROUP BY {key} \
         HAVING COUNT(DISTINCT _engine_key) > 1 OR COUNT(DISTINCT IF(_engine_rank = 1, _engine_row, NULL)) > 1 LIMIT 1",
        digest(stage.keys()),
        digest(stage.columns.iter()),
    );
    match session.record(&sql).await? {
        None => Ok(true),
        Some(clash) if clash.number(stage.key.len()) > 1 => Err(equated(&name_key(stage, &clash))),
        Some(clash) => Err(repeated_key(&name_key(stage, &clash), true)),
    }
}

fn equated(key: &str) -> Error {
    equated_keys(key, "a binary NO PAD collation")
}

/// Copies the row with the highest cursor for each key, and counts them.
pub async fn copy_winners(session: &mut Session, from: &Sink, into: &Sink, cursor: &str) -> Result<u64> {
    let (list, key) = (from.list(), from.key_list());
    let sql = format!(
        "INSERT INTO {} ({list}) SELECT {list} FROM (SELECT {list}, \
         ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {cursor} DESC) AS _engine_rank FROM {}) ranked \
         WHERE _engine_rank = 1",
        into.table, from.table
    );
    let [copied] = session.last(&sql).await.map_err(|failure| into.explain(failure))?;
    Ok(copied.affected)
}

/// A table with no index on the key would be scanned for each row. A subquery with a LIMIT is copied once, and indexed.
pub fn lookup(table: &str, columns: &str, indexed: bool) -> String {
    if indexed { table.into() } else { format!("(SELECT {columns} FROM {table} LIMIT {})", u64::MAX) }
}

/// A staging table `s` with each key once, and the destination.
pub struct Merge<'a> {
    pub stage: &'a Sink,
    pub target: &'a Sink,
}

impl Merge<'_> {
    fn same_key(&self, target: &str) -> String {
        joined(self.stage.keys(), " AND ", |slot| format!("{target}.{0} = s.{0}", name(&slot.name)))
    }

    /// Refuses to take over a row whose key only the collation makes the same.
    pub async fn refuse_respelling(&self, session: &mut Session) -> Result<()> {
        let differs = joined(self.stage.keys().filter(|slot| slot.is_lenient()), " OR ", |slot| {
            let [old, new] = ["t", "s"].map(|side| spelling(&format!("{side}.{}", name(&slot.name))));
            format!("{old} <> {new}")
        });
        if differs.is_empty() {
            return Ok(());
        }
        let key = joined(self.stage.keys(), ", ", |slot| format!("s.{}", name(&slot.name)));
        let (stage, target, same) = (&self.stage.table, &self.target.table, self.same_key("t"));
        let sql = format!("SELECT {key} FROM {stage} s JOIN {target} t ON {same} WHERE {differs} LIMIT 1");
        session.record(&sql).await?.map_or(Ok(()), |clash| Err(equated(&name_key(self.stage, &clash))))
    }

    /// The condition for the destination's rows that the stage lacks.
    pub fn vanished(&self) -> String {
        format!("NOT EXISTS (SELECT 1 FROM {} s WHERE {})", self.stage.table, self.same_key(&self.target.table))
    }

    /// Not ON DUPLICATE KEY UPDATE, which would overwrite a row that matches on another unique index.
    pub async fn update(&self, session: &mut Session) -> Outcome<()> {
        let set = joined(self.stage.updated(), ", ", |at| format!("t.{0} = s.{0}", name(&self.stage.columns[at].name)));
        if set.is_empty() {
            return Ok(());
        }
        let (stage, target, same) = (&self.stage.table, &self.target.table, self.same_key("t"));
        session.run(&format!("UPDATE {stage} s JOIN {target} t ON {same} SET {set}")).await
    }

    pub async fn insert_missing(&self, session: &mut Session, indexed: bool) -> Outcome<()> {
        let (target, same) = (lookup(&self.target.table, &self.stage.key_list(), indexed), self.same_key("t"));
        let missing = format!("WHERE NOT EXISTS (SELECT 1 FROM {target} t WHERE {same})");
        session.run(&format!("{} {missing}", self.insert_all())).await
    }

    pub fn insert_all(&self) -> String {
        format!(
            "INSERT INTO {} ({list}) SELECT {list} FROM {} s",
            self.target.table,
            self.stage.table,
            list = self.stage.list()
        )
    }
}
