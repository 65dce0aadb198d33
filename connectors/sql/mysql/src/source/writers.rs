//! Finds out whether an open transaction has written a row that a mark is about to pass. It needs only SELECT.
//!
//! A locking read that does not wait fails on such a row. It also fails on a neighbour, and its locks do not reach into
//! every view, so the second opinion is whether a dirty read and a clean one find the same rows.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use engine_contract::{Bound, Compare, Relation, Result, Selection, Shape, TableName, Watch, Writer, Writers};
use engine_sql::{WRITERS_GRACE, joined};

use super::describe::Origins;
use super::{Reading, statement};
use crate::dialect::{database_of, name, string};
use crate::session::Record;

/// A statement has its stamp or id a moment before its row exists.
const MARGIN: Duration = Duration::from_millis(50);

/// The statements that are writing to the table, as far as the account may see them. One that is blocked has no row yet.
async fn in_flight(reading: &mut Reading, table: &TableName) -> Result<Vec<Writer>> {
    let schema = database_of(table);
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

/// Rows to watch, and the columns that tell one from another.
struct Probe {
    selection: Selection,
    columns: Vec<String>,
}

fn whole_table(table: &TableName, bounds: Vec<Bound>) -> Selection {
    Selection { relation: Relation::Table(table.clone()), filter: None, bounds }
}

/// A row that a filter or a join does not admit yet may be admitted before its transaction commits. So the bounds are
/// also watched by themselves, on the table that their column comes from.
fn of_selection(selection: &Selection, shape: &Shape, origins: &Origins, watch: Watch<'_>) -> Vec<Probe> {
    let selection =
        watch.marks.map_or_else(|| selection.clone(), |(last, this)| statement::bounded(selection, last, this));
    let telling = shape.columns.iter().filter(|column| {
        watch.cursor.is_none_or(|cursor| cursor.name == column.name || shape.key.contains(&column.name))
    });
    let mut probes = vec![Probe { columns: telling.map(|column| column.name.clone()).collect(), selection }];
    let Selection { relation, bounds, .. } = probes[0].selection.clone();
    match (relation, bounds.first().map(|bound| origins.get(&bound.column))) {
        (Relation::Table(_), Some(_)) => probes[0].selection.filter = None,
        (_, Some(Some((table, column)))) => {
            let bounds = bounds.into_iter().map(|bound| Bound { column: column.clone(), ..bound }).collect();
            probes.push(Probe { selection: whole_table(table, bounds), columns: vec![column.clone()] });
        }
        _ => {}
    }
    probes
}

/// Statements may read anything, so each timestamp that they name is watched, in each table that they name.
async fn of_script(reading: &mut Reading, watch: Watch<'_>) -> Result<Vec<Probe>> {
    let Some((last, this)) = watch.marks else { return Ok(Vec::new()) };
    let words = watch.script.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    let quoted = watch.script.split('`').skip(1).step_by(2);
    let words = joined(words.chain(quoted).collect::<BTreeSet<_>>(), ", ", string);
    let sql = format!(
        "SELECT table_schema, table_name, column_name FROM information_schema.columns \
         WHERE (table_schema = DATABASE() OR table_schema IN ({words})) AND table_name IN ({words}) \
         AND LOWER(column_name) IN ({}) AND data_type IN ('datetime', 'timestamp')",
        words.to_lowercase()
    );
    let probe = |row: Record| {
        let (table, column) = (TableName { schema: Some(row.text(0).into()), name: row.text(1).into() }, row.text(2));
        let bounds = vec![Bound::new(column, Compare::AtLeast, last), Bound::new(column, Compare::AtMost, this)];
        Probe { selection: whole_table(&table, bounds), columns: vec![column.into()] }
    };
    Ok(reading.results(sql).await?.into_iter().flatten().map(probe).collect())
}

impl Probe {
    fn table(&self) -> Option<&TableName> {
        if let Relation::Table(table) = &self.selection.relation { Some(table) } else { None }
    }

    /// An expression that is 1 for a table whose rows a locking read reaches.
    fn is_stored(&self) -> String {
        self.table().map_or("0".into(), |table| {
            let schema = database_of(table);
            let row = format!("table_schema = {schema} AND table_name = {}", string(&table.name));
            format!("EXISTS (SELECT 1 FROM information_schema.tables WHERE {row} AND engine = 'InnoDB')")
        })
    }

    async fn is_written(&self, reading: &mut Reading, lock: Option<&str>) -> Result<bool> {
        let dialect = reading.dialect;
        let select = |what: &str, condition| statement::select(&dialect, what, &self.selection, condition);
        let level = |level: &str| format!("SET TRANSACTION ISOLATION LEVEL READ {level}");
        let (clean, dirty) = (level("COMMITTED"), level("UNCOMMITTED"));
        // No row passes, so under READ COMMITTED each lock is freed at once and the application never waits.
        if let Some(lock) = lock
            && reading.results(format!("{clean}; {} {lock} NOWAIT", select("1", Some("RAND() < 0"))?)).await.is_ok()
        {
            return Ok(false);
        }
        let row = joined(&self.columns, ", ", |column| format!("IFNULL(CRC32({}), 0)", name(column)));
        let digest = select(&format!("COUNT(*), SUM(CRC32(CONCAT_WS(',', {row})))"), None)?;
        // A fixed clock keeps `now()` in a query the same for both reads.
        let compare =
            format!("SET timestamp = UNIX_TIMESTAMP(); {dirty}; {digest}; {clean}; {digest}; SET timestamp = DEFAULT");
        Ok(!matches!(&reading.results(compare).await?[..], [_, _, dirty, _, clean, _] if dirty == clean))
    }
}

pub async fn look(reading: &mut Reading, shape: &Shape, origins: &Origins, watch: Watch<'_>) -> Result<Writers> {
    let probes = match watch.selection {
        Some(selection) => of_selection(selection, shape, origins, watch),
        None => of_script(reading, watch).await?,
    };
    let stored = joined(&probes, "", |probe| format!(", {}", probe.is_stored()));
    // Aurora's readers set only InnoDB's flag.
    let facts = reading
        .record(format!("SELECT IF(@@innodb_read_only, 'ON', @@read_only), @@version LIKE '%MariaDB%'{stored}"))
        .await?;
    let blind = (!matches!(facts.text(0), "0" | "OFF")).then(|| "the source is read-only, as a replica is".into());
    let lock = if facts.number(1) == 1 { "LOCK IN SHARE MODE" } else { "FOR SHARE" };

    let (since, mut running) = (Instant::now(), watch.among.map(<[String]>::to_vec));
    loop {
        let mut open = Vec::new();
        for table in probes.iter().filter_map(Probe::table) {
            open.extend(in_flight(reading, table).await?);
        }
        open.retain(|writer| running.as_ref().is_none_or(|ids| ids.contains(&writer.id)));
        let first = running.replace(open.iter().map(|writer| writer.id.clone()).collect()).is_none();
        for (at, probe) in probes.iter().enumerate().filter(|_| !first) {
            if open.is_empty() && probe.is_written(reading, (facts.number(2 + at) == 1).then_some(lock)).await? {
                open.push(Writer { shown: "a transaction that has written new rows".into(), ..Writer::default() });
            }
        }
        if !first && (open.is_empty() || watch.among.is_some() || since.elapsed() > WRITERS_GRACE) {
            return Ok(Writers { open, blind, ..Writers::default() });
        }
        tokio::time::sleep(MARGIN).await;
    }
}
