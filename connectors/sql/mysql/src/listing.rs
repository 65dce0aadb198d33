//! The server's tables, and the foreign keys among some of them.

use std::collections::BTreeSet;

use engine_contract::{ForeignKey, Listed, Result, TableName};
use engine_sql::joined;

use crate::dialect::string;
use crate::pool::Pool;
use crate::session::Record;

async fn ask(pool: &Pool, sql: &str) -> Result<Vec<Record>> {
    let mut session = pool.session().await?;
    let records = session.records(sql).await?;
    pool.sessions.put(session);
    Ok(records)
}

pub async fn tables(pool: &Pool) -> Result<Vec<Listed>> {
    let sql = "SELECT table_schema, table_name, table_type FROM information_schema.tables \
               WHERE table_schema NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') \
               AND table_type NOT IN ('SEQUENCE', 'TEMPORARY')";
    let listed = |row: &Record| Listed {
        schema: row.text(0).into(),
        name: row.text(1).into(),
        in_default_schema: pool.options.database.as_deref() == row.get(0),
        derived: row.text(2) == "VIEW",
    };
    Ok(ask(pool, sql).await?.iter().map(listed).collect())
}

pub async fn foreign_keys(pool: &Pool, among: &[TableName]) -> Result<Vec<ForeignKey>> {
    let schemas: Vec<&str> = among
        .iter()
        .map(|table| table.schema.as_deref().or(pool.options.database.as_deref()).unwrap_or_default())
        .collect();
    // Only an equality keeps MariaDB from opening every table on the server.
    let sql = joined(BTreeSet::from_iter(&schemas), " UNION ALL ", |schema| {
        format!(
            "SELECT table_schema, table_name, referenced_table_schema, referenced_table_name, column_name \
             FROM information_schema.key_column_usage WHERE table_schema = {} AND referenced_table_name IS NOT NULL",
            string(schema)
        )
    });
    let key = |row: &Record| {
        let find = |at| {
            among
                .iter()
                .zip(&schemas)
                .position(|(table, schema)| *schema == row.text(at) && table.name == row.text(at + 1))
        };
        Some(ForeignKey { child: find(0)?, parent: find(2)?, column: row.text(4).into() })
    };
    Ok(ask(pool, &sql).await?.iter().filter_map(key).collect())
}
