//! Cuts a selection into ranges of one column, with about as many rows in each.

use engine_contract::{Error, Notes, Result, Selection, Shape, Splits, Token, Wanted};
use engine_sql::{joined, key_ranges, select};

use super::cell;
use super::columns::Columns;
use crate::db::Db;
use crate::types::SqlType;

pub fn split(db: &Db, selection: &Selection, shape: &Shape, wanted: &Wanted, notes: &Notes) -> Result<Splits> {
    let (speech, share) = (&db.speech, db.dialect().reading.share[0]);
    let by = wanted.by.as_ref().or(shape.key.first());
    let Some(column) = shape.columns.iter().find(|column| Some(&column.name) == by).filter(|_| wanted.explicit) else {
        return Ok(Splits::default());
    };
    let (ty, key) = (SqlType::of_column(db.dialect(), column), speech.name(&column.name));
    match (ty.is_ordered(), &wanted.by) {
        (true, _) => {}
        (false, None) => return Ok(Splits::default()),
        (false, Some(name)) => {
            return Err(Error::new(format!("column `{name}` ({}) has no order to split by", ty.declared))
                .help("set `from.split_by` to a number, a date or a text"));
        }
    }
    let filled = format!("{key} IS NOT NULL");
    let rows = db.count(&select(speech, "COUNT(*)", selection, Some(&filled))?)?;
    // The cuts come in the server's own order, so ranges cannot overlap in any collation.
    let numbered = select(
        speech,
        &format!("{key}, ROW_NUMBER() OVER (ORDER BY {key}) AS x_engine_row"),
        selection,
        Some(&filled),
    )?;
    let places = joined(1..wanted.count as u64, ", ", |part| (rows * part / wanted.count as u64 + 1).to_string());
    let (mut columns, mut cuts) = (Columns::default(), Vec::new());
    columns.add(db, &ty, &key);
    let sql = format!(
        "SELECT {} FROM ({numbered}) x_engine_rows WHERE x_engine_row IN ({places}) ORDER BY x_engine_row",
        columns.list()
    );
    columns.scan(db, &sql, |_, value| {
        // What is no value of its type, such as a zero date, would not compare as one.
        cuts.extend(cell::spelled(speech, value).filter(|_| db.dialect().is_loose() || cell::is_whole(value, ty.ty)));
        Ok(())
    })?;
    cuts.dedup();
    let (splits, snapshot) = (key_ranges(&key, &cuts), db.value(share)?);
    if snapshot.is_none() && !splits.is_empty() {
        notes.warn("the readers of this source cannot share a snapshot, so they see different moments; for one moment, set `parallelism: 1`");
    }
    Ok(Splits { splits: splits.into_iter().map(Token::from).collect(), snapshot: snapshot.into() })
}
