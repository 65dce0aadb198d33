//! Opens the snapshot, and finds the columns of a table or a query.
//!
//! TRUNCATE ignores snapshots: one that is taken before the table is locked may see it empty, with no error.

use engine_contract::{Error, Relation, Result, Selection};
use engine_sql::postgres::{ATTEMPTS, OVERTAKEN, always_overtaken};
use engine_sql::{Dialect, joined, select};
use sqlx::{AssertSqlSafe, Column, Executor, SqlSafeStr, Statement};

use crate::catalog::{self, Attribute, Table};
use crate::dialect::{Pg, text};
use crate::session::{Row, SNAPSHOT, Session, code, error, tagged};
use crate::types::oid;

pub(super) async fn begin(session: &mut Session, selection: &Selection) -> Result<(Option<Table>, Vec<Attribute>)> {
    let Relation::Table(name) = &selection.relation else {
        let query = select(&Pg, "*", &Selection { filter: None, ..selection.clone() }, None)?;
        let columns = query_columns(session, &query).await?;
        let rows = lock_by_reading(session, selection, &columns).await?;
        return Ok((None, catalog::attributes(session, &rows).await?));
    };
    let name = Pg.table(name);
    let describe = catalog::describe(&format!("{}::regclass", text(&name)));
    let locked = match selection.filter {
        // A filter may read other tables.
        Some(_) => None,
        None => match session.attempt(&format!("{SNAPSHOT}; LOCK {name} IN ACCESS SHARE MODE; {describe}")).await {
            Ok(rows) => Some(rows),
            // LOCK refuses materialised views, foreign tables, and accounts that may read only some columns.
            Err(cause) if matches!(code(&cause), "42809" | "42501") => session.run("ROLLBACK").await.map(|_| None)?,
            Err(cause) => return Err(error(cause)),
        },
    };
    let rows = match locked {
        Some(rows) => rows,
        None => lock_by_reading(session, selection, &describe).await?,
    };
    let mut table =
        catalog::table(session, &rows).await?.ok_or_else(|| Error::new(format!("{name} was dropped just now")))?;
    if table.kind == "p" {
        table.bytes = session
            .one(&format!("SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree({})", table.oid))
            .await?
            .number(0);
    }
    let attributes = std::mem::take(&mut table.attributes);
    Ok((Some(table), attributes))
}

/// Takes the locks by planning the read, and begins again if a table changed while they were awaited.
async fn lock_by_reading(session: &mut Session, selection: &Selection, describe: &str) -> Result<Vec<Row>> {
    let read = select(&Pg, "", selection, None)?;
    // The user's SQL goes in a later message than the setting that says how its strings are read.
    session.flush().await?;
    for _ in 0..ATTEMPTS {
        let rows = session.run(&format!("{SNAPSHOT}; {read} LIMIT 0; {OVERTAKEN}; {describe}")).await?;
        if tagged(&rows, "overtaken").next().is_none() {
            return Ok(rows);
        }
        session.queue("ROLLBACK");
    }
    Err(always_overtaken())
}

/// A query that describes the columns of `query`.
///
/// The driver does not pass on a column's modifier, so it is looked up where the column comes from. Only a view can tell
/// that of a cast, and one is made and rolled back if the account may.
async fn query_columns(session: &mut Session, query: &str) -> Result<String> {
    let prepared = session.connection().await?.prepare(AssertSqlSafe(query).into_sql_str()).await;
    let casts = ["numeric", "decimal"].iter().any(|word| query.to_lowercase().contains(word));
    let is_cast =
        |column: &sqlx::postgres::PgColumn| casts && column.relation_id().is_none() && type_of(column) == oid::NUMERIC;
    let through_view = match &prepared {
        Ok(statement) if !statement.columns().iter().any(is_cast) => None,
        Err(cause) if !code(cause).is_empty() => None,
        _ => columns_of_view(session, query).await?,
    };
    let columns = match through_view {
        Some(columns) => columns,
        None => joined(prepared.map_err(error)?.columns(), ", ", |column| {
            let (table, number) =
                (column.relation_id().map_or(0, |table| table.0), column.relation_attribute_no().unwrap_or(0));
            format!("({}, {}, {}, -1, {table}, {number})", text(column.name()), column.ordinal(), type_of(column))
        }),
    };
    if columns.is_empty() {
        return Ok(String::new());
    }
    Ok(catalog::attributes_of(&format!(
        "(SELECT name AS attname, position AS attnum, coalesce(atttypid, type::oid) AS atttypid, coalesce(atttypmod, modifier) AS atttypmod,
                 false AS attnotnull, '' AS attgenerated, false AS atthasdef, '' AS attidentity
          FROM (VALUES {columns}) result (name, position, type, modifier, origin, number)
          LEFT JOIN pg_attribute ON attrelid = origin::oid AND attnum = number) result"
    )))
}

fn type_of(column: &sqlx::postgres::PgColumn) -> u32 {
    column.type_info().oid().map_or(0, |oid| oid.0)
}

async fn columns_of_view(session: &mut Session, query: &str) -> Result<Option<String>> {
    let statements = format!(
        "BEGIN; CREATE TEMP VIEW _engine_query AS {query};
         SELECT string_agg(format('(%L, %s, %s, %s, 0, 0)', attname, attnum, atttypid, atttypmod), ', ')
         FROM pg_attribute WHERE attrelid = 'pg_temp._engine_query'::regclass AND attnum > 0"
    );
    let rows = session.attempt(&statements).await;
    session.run("ROLLBACK").await?;
    Ok(rows.ok().and_then(|rows| Some(rows.first()?.text(0).into())))
}
