//! Leaves one row for each key in the stage, before the target's file is locked.

use engine_sql::{equated_keys, joined, repeated_key};
use rusqlite::{Connection, OptionalExtension};

use super::plan::{Key, Plan};
use super::stage::STAGE;
use crate::dialect::ident;
use crate::failure::{self, Outcome};
use crate::order::{NUMBER, TIME};
use crate::types;

impl Key {
    /// The stage's columns, as they are.
    fn staged(&self) -> String {
        joined(&self.parts, ", ", |(at, _)| format!("c{at}"))
    }

    /// The stage's columns, as the table compares them.
    pub fn collated(&self) -> String {
        joined(&self.parts, ", ", |(at, collation)| format!("c{at} COLLATE {}", ident(collation)))
    }

    /// The condition that row `table` of the target and row `s` of the stage have the same key.
    pub fn matches(&self, plan: &Plan, table: &str) -> String {
        joined(&self.parts, " AND ", |(at, collation)| {
            format!("{table}.{} = s.c{at} COLLATE {}", ident(&plan.columns[*at].name), ident(collation))
        })
    }
}

/// The first row of `sql` as `id = 7`, with `names` for its columns.
pub fn first_row<'a>(
    db: &Connection,
    sql: &str,
    names: impl IntoIterator<Item = &'a String>,
) -> rusqlite::Result<Option<String>> {
    let pairs = |row: &rusqlite::Row| {
        let pair = |(at, name)| Ok(format!("{name} = {}", types::value(row.get_ref(at)?).shown()));
        names.into_iter().enumerate().map(pair).collect::<rusqlite::Result<Vec<_>>>()
    };
    Ok(db.query_row(sql, [], pairs).optional()?.map(|pairs| pairs.join(", ")))
}

/// Returns how many rows it removed.
pub fn settle(db: &Connection, plan: &Plan) -> Outcome<u64> {
    let merges_by_key = plan.merge_by.as_ref() == Some(&plan.key);
    // Where rows are only inserted, the table's own constraints find keys that become equal on the way.
    let trusted = plan.key.parts.is_empty() || (plan.key_is_unique && !merges_by_key);
    let mut removed = 0;
    if !trusted && !index(db, "_engine_key", &plan.key)? {
        removed = keep_latest(db, plan)?;
    }
    if let Some(key) = plan.merge_by.as_ref().filter(|_| !merges_by_key)
        && !index(db, "_engine_merge", key)?
    {
        refuse_repeats(db, plan, key, STAGE, false)?;
    }
    Ok(removed)
}

/// Refuses to take over a row whose key only the table's collation makes the same.
pub fn refuse_respelling(db: &Connection, plan: &Plan) -> Outcome<()> {
    let Some(key) = plan.merge_by.as_ref().filter(|_| plan.mode.is_keyed() && plan.load.has_exact_key()) else {
        return Ok(());
    };
    let lenient = key.parts.iter().filter(|(_, collation)| collation.eq_ignore_ascii_case("NOCASE"));
    let differs =
        joined(lenient, " OR ", |(at, _)| format!("t.{} <> s.c{at} COLLATE BINARY", ident(&plan.columns[*at].name)));
    if differs.is_empty() {
        return Ok(());
    }
    let (shown, same) = (joined(&key.parts, ", ", |(at, _)| format!("s.c{at}")), key.matches(plan, "t"));
    let sql = format!("SELECT {shown} FROM {STAGE} AS s JOIN {} AS t ON {same} WHERE {differs}", plan.sql_name());
    match first_row(db, &sql, key.parts.iter().map(|(at, _)| &plan.columns[*at].name))? {
        Some(key) => Err(equated_keys(&key, "the BINARY collation").into()),
        None => Ok(()),
    }
}

/// Indexes the stage. Returns whether the key is unique in it.
fn index(db: &Connection, name: &str, key: &Key) -> Outcome<bool> {
    let create = |kind: &str| {
        db.execute_batch(&format!("CREATE {kind} _engine_side.{name} ON _engine_stage ({})", key.collated()))
    };
    match create("UNIQUE INDEX") {
        Err(error) if failure::is_refusal(&error) => Ok(create("INDEX").map(|()| false)?),
        outcome => Ok(outcome.map(|()| true)?),
    }
}

fn refuse_repeats(db: &Connection, plan: &Plan, key: &Key, rows: &str, has_cursor: bool) -> Outcome<()> {
    let sql = format!("SELECT {} FROM {rows} GROUP BY {} HAVING count(*) > 1", key.staged(), key.collated());
    match first_row(db, &sql, key.parts.iter().map(|(at, _)| &plan.columns[*at].name))? {
        Some(key) => Err(repeated_key(&key, has_cursor).into()),
        None => Ok(()),
    }
}

fn keep_latest(db: &Connection, plan: &Plan) -> Outcome<u64> {
    let key = &plan.key;
    let Some(cursor) = plan.cursor.filter(|_| !plan.key_is_unique) else {
        return refuse_repeats(db, plan, key, STAGE, false).map(|()| 0);
    };
    // Keys that only the table's collation makes equal belong to different rows.
    refuse_repeats(db, plan, key, &format!("(SELECT DISTINCT {} FROM {STAGE})", key.staged()), false)?;

    let column = &plan.columns[cursor];
    let rank = match types::is_number(column.source) {
        true => format!("CAST(c{cursor} AS TEXT) COLLATE {NUMBER}"),
        false => format!("c{cursor} COLLATE {TIME}"),
    };
    let delete_after_first = |order: &str| {
        let places = format!("rank() OVER (PARTITION BY {} ORDER BY {order})", key.collated());
        let losers = format!("SELECT id FROM (SELECT rowid AS id, {places} AS place FROM {STAGE}) WHERE place > 1");
        db.execute(&format!("DELETE FROM {STAGE} WHERE rowid IN ({losers})"), [])
    };
    let older = delete_after_first(&format!("{rank} DESC"))?;
    let tied = format!("SELECT {0} FROM {STAGE} GROUP BY {0} HAVING count(*) > 1", key.staged());
    let versions = format!("(SELECT DISTINCT * FROM {STAGE} WHERE ({}) IN ({tied}))", key.staged());
    refuse_repeats(db, plan, key, &versions, true)?;
    Ok((older + delete_after_first("rowid")?) as u64)
}
