//! Finds out whether an open transaction has written a row that a mark is about to pass. It needs only SELECT.
//!
//! A locking read that does not wait fails on such a row. It also fails on a neighbour, and its locks do not reach into
//! every view, so the second opinion is whether a dirty read and a clean one find the same rows.

use std::time::{Duration, Instant};

use engine_contract::{Relation, Result, Shape, TableName, Watch, Writer, Writers};
use engine_sql::{WRITERS_GRACE, joined};

use super::{Reading, statement};
use crate::dialect::{name, string};
use crate::session::Record;

/// A statement has its stamp or id a moment before its row exists.
const MARGIN: Duration = Duration::from_millis(50);

/// The statements that are writing to the table, as far as the account may see them. One that is blocked has no row yet.
async fn in_flight(reading: &mut Reading, table: &TableName) -> Result<Vec<Writer>> {
    let schema = table.schema.as_deref().map_or("DATABASE()".into(), string);
    let sql = format!(
        "SELECT id, CRC32(info), LEFT(info, 300), EXISTS (SELECT 1 FROM information_schema.triggers \
         WHERE event_object_schema = {schema} AND event_object_table = {}) \
         FROM information_schema.processlist WHERE db = {schema} AND info IS NOT NULL AND id <> CONNECTION_ID()",
        string(&table.name)
    );
    let writes = |row: &Record| {
        let text = row.text(2);
        let words: Vec<&str> = text
            .split(|letter: char| letter.is_whitespace() || "`(.".contains(letter))
            .filter(|word| !word.is_empty())
            .collect();
        let names_it = words.iter().take(5).any(|word| *word == table.name);
        // While a trigger runs, the list shows the trigger's own statement.
        let may_be_trigger = row.number(3) == 1 && !text.contains("_engine");
        match words.first().map(|verb| verb.to_lowercase()).unwrap_or_default().as_str() {
            "insert" | "update" | "replace" => names_it || may_be_trigger,
            "set" | "do" | "if" | "call" | "delete" => may_be_trigger,
            "select" => may_be_trigger && words.iter().any(|word| word.eq_ignore_ascii_case("into")),
            _ => false,
        }
    };
    let running = reading.results(sql).await?.into_iter().flatten().filter(writes);
    let writer = |id: &str, text: &str| Writer {
        id: format!("{id} {text}"),
        shown: format!("a statement of connection {id}"),
        ..Writer::default()
    };
    Ok(running.map(|row| writer(row.text(0), row.text(1))).collect())
}

pub async fn look(reading: &mut Reading, shape: &Shape, watch: Watch<'_>) -> Result<Writers> {
    let table = watch
        .selection
        .and_then(|selection| if let Relation::Table(table) = &selection.relation { Some(table) } else { None });
    let is_stored = table.map_or("0".into(), |table| {
        let schema = table.schema.as_deref().map_or("DATABASE()".into(), string);
        let row = format!("table_schema = {schema} AND table_name = {}", string(&table.name));
        format!("EXISTS (SELECT 1 FROM information_schema.tables WHERE {row} AND engine = 'InnoDB')")
    });
    let facts = reading.record(format!("SELECT @@read_only, @@version LIKE '%MariaDB%', {is_stored}")).await?;
    let blind = (!matches!(facts.text(0), "0" | "OFF")).then(|| "the source is read-only, as a replica is".into());
    // Statements that write lock the rows that they read, and so wait for an open transaction by themselves.
    let Some(selection) = watch.selection else { return Ok(Writers::default()) };
    let selection =
        &watch.marks.map_or_else(|| selection.clone(), |(last, this)| statement::bounded(selection, last, this));

    // No row passes, so under READ COMMITTED each lock is freed at once and the application never waits.
    let lock = if facts.number(1) == 1 { "LOCK IN SHARE MODE" } else { "FOR SHARE" };
    let probe = format!("{} {lock} NOWAIT", statement::select(&reading.dialect, "1", selection, Some("RAND() < 0"))?);
    let telling = shape.columns.iter().filter(|column| {
        watch.cursor.is_none_or(|cursor| cursor.name == column.name || shape.key.contains(&column.name))
    });
    let row = joined(telling, ", ", |column| format!("IFNULL(CRC32({}), 0)", name(&column.name)));
    let digest =
        statement::select(&reading.dialect, &format!("COUNT(*), SUM(CRC32(CONCAT_WS(',', {row})))"), selection, None)?;
    let level = |level: &str| format!("SET TRANSACTION ISOLATION LEVEL READ {level}");
    // A fixed clock keeps `now()` in a query the same for both reads.
    let compare = format!(
        "SET timestamp = UNIX_TIMESTAMP(); {}; {digest}; {}; {digest}; SET timestamp = DEFAULT",
        level("UNCOMMITTED"),
        level("COMMITTED")
    );

    let (since, mut running) = (Instant::now(), watch.among.map(<[String]>::to_vec));
    loop {
        let mut open = match table {
            Some(table) => in_flight(reading, table).await?,
            None => Vec::new(),
        };
        open.retain(|writer| running.as_ref().is_none_or(|ids| ids.contains(&writer.id)));
        let first = running.replace(open.iter().map(|writer| writer.id.clone()).collect()).is_none();
        if !first && open.is_empty() {
            let unlocked =
                facts.number(2) == 1 && reading.results(format!("{}; {probe}", level("COMMITTED"))).await.is_ok();
            if !unlocked
                && !matches!(&reading.results(compare.clone()).await?[..], [_, _, dirty, _, clean, _] if dirty == clean)
            {
                open.push(Writer { shown: "a transaction that has written new rows".into(), ..Writer::default() });
            }
        }
        if !first && (open.is_empty() || watch.among.is_some() || since.elapsed() > WRITERS_GRACE) {
            return Ok(Writers { open, blind, ..Writers::default() });
        }
        tokio::time::sleep(MARGIN).await;
    }
}
