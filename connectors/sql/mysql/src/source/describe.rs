//! Finds the columns of a table in the catalog, and those of a query in its result's metadata.

use std::collections::HashMap;

use engine_contract::{Relation, Result, Selection, Shape, TableName};
use engine_sql::Dialect;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;

use super::reading::{Reading, SNAPSHOT};
use super::statement;
use crate::dialect::{MySqlDialect, database_of, name, string};
use crate::error::Failure;
use crate::pool::Pool;
use crate::sql_type::{SqlType, TableColumn};

const BINARY_CHARSET: u16 = 63;

/// For those of a query's columns that a table stores: the table, and their name there.
pub type Origins = HashMap<String, (TableName, String)>;

/// Fixes the snapshot too. Opening the table inside it holds off any DDL until the source is closed.
pub async fn table(reading: &mut Reading, table: &TableName) -> Result<Shape> {
    let quoted = reading.dialect.table(table);
    let schema = database_of(table);
    let sql = |probe: &str| {
        format!(
            "{SNAPSHOT}; SELECT {probe} FROM {quoted} LIMIT 0; SHOW FULL COLUMNS FROM {quoted}; \
         SELECT column_name FROM information_schema.statistics \
         WHERE {named} AND index_name = 'PRIMARY' ORDER BY seq_in_index; \
         SELECT data_length, table_rows FROM information_schema.tables WHERE {named}",
            named = format_args!("table_schema = {schema} AND table_name = {}", string(&table.name))
        )
    };
    reading.in_snapshot = true;
    // The catalog leaves out the columns that the account may not read, without a word.
    let (mut results, hides_columns) = match reading.results(sql("*")).await {
        Err(failure) if failure.is_denied() => (reading.results(sql("1")).await?, true),
        results => (results?, false),
    };
    let [size, key, columns] = std::array::from_fn(|_| results.pop().unwrap_or_default());
    let columns: Vec<_> =
        columns.iter().map(TableColumn::new).map(|column| column.ty.column(&column.name, column.nullable)).collect();
    let mut key: Vec<String> = key.iter().map(|part| part.text(0).into()).collect();
    // A system-versioned table's key ends in a column that is not shown.
    key.retain(|part| part != "row_end" || columns.iter().any(|column| column.name == *part));
    let [bytes, rows] = [0, 1].map(|at| size.first().and_then(|size| size.text(at).parse().ok()));
    Ok(Shape { columns, hides_columns, key, bytes, rows, ..Shape::default() })
}

pub async fn query(
    pool: &Pool,
    dialect: &MySqlDialect,
    sql_mode: &str,
    selection: &Selection,
) -> Result<(Shape, Origins)> {
    let sql = format!("{} LIMIT 0", statement::select(dialect, "*", selection, None)?);
    let mut session = pool.session().await?;
    let database = pool.options.database.as_ref().map(|database| format!("; USE {}", name(database)));
    session.run(&format!("SET sql_mode = {}{}", string(sql_mode), database.unwrap_or_default())).await?;
    let result = session.connection.query_iter(sql).await.map_err(Failure::from)?;
    // The server's word on NULLs is not to be trusted across outer joins and rollups.
    let columns = result.columns_ref().iter().map(|column| type_of(column).column(&column.name_str(), true)).collect();
    result.drop_result().await.map_err(Failure::from)?;
    let mut origins = Origins::new();
    // Around a subquery, the server no longer tells where a column comes from.
    if let Relation::Query(query) = &selection.relation
        && let Ok(prepared) = session.connection.prep(engine_sql::render(dialect, query)?).await
    {
        for column in prepared
            .columns()
            .iter()
            .filter(|column| !column.schema_ref().is_empty() && !column.org_table_ref().is_empty())
        {
            let table = TableName { schema: Some(column.schema_str().into()), name: column.org_table_str().into() };
            origins.insert(column.name_str().into(), (table, column.org_name_str().into()));
        }
        session.connection.close(prepared).await.map_err(Failure::from)?;
    }
    pool.sessions.put(session);
    Ok((Shape { columns, ..Shape::default() }, origins))
}

fn type_of(column: &mysql_async::Column) -> SqlType {
    use ColumnType::*;
    let (length, decimals) = (column.column_length(), u32::from(column.decimals()));
    let unsigned = column.flags().contains(ColumnFlags::UNSIGNED_FLAG);
    let int = |base| SqlType { unsigned, ..SqlType::new(base, &[]) };
    let timed = |base| if decimals == 0 { SqlType::new(base, &[]) } else { SqlType::new(base, &[decimals.min(6)]) };
    match column.column_type() {
        MYSQL_TYPE_TINY => int("tinyint"),
        MYSQL_TYPE_SHORT => int("smallint"),
        MYSQL_TYPE_INT24 => int("mediumint"),
        MYSQL_TYPE_LONG => int("int"),
        MYSQL_TYPE_LONGLONG => int("bigint"),
        MYSQL_TYPE_YEAR => SqlType::new("year", &[]),
        MYSQL_TYPE_BIT => SqlType::new("bit", &[length.clamp(1, 64)]),
        MYSQL_TYPE_FLOAT => SqlType::new("float", &[]),
        MYSQL_TYPE_DOUBLE => SqlType::new("double", &[]),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts a sign and a point.
            let digits = length.saturating_sub(u32::from(!unsigned) + u32::from(decimals > 0));
            SqlType::new("decimal", &[digits.max(decimals).clamp(1, 65), decimals])
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => SqlType::new("date", &[]),
        MYSQL_TYPE_TIME | MYSQL_TYPE_TIME2 => timed("time"),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_DATETIME2 => timed("datetime"),
        MYSQL_TYPE_TIMESTAMP | MYSQL_TYPE_TIMESTAMP2 => timed("timestamp"),
        MYSQL_TYPE_JSON => SqlType::new("json", &[]),
        MYSQL_TYPE_GEOMETRY => SqlType::new("geometry", &[]),
        MYSQL_TYPE_NULL => SqlType::new("longtext", &[]),
        other => {
            let short = matches!(other, MYSQL_TYPE_STRING | MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_VARCHAR);
            match (column.character_set() == BINARY_CHARSET, short && length < 65_535) {
                (true, true) => SqlType::new("varbinary", &[length.max(1)]),
                (true, false) => SqlType::new("longblob", &[]),
                (false, true) => SqlType::new("varchar", &[length.div_ceil(4).max(1)]),
                (false, false) => SqlType::new("longtext", &[]),
            }
        }
    }
}
