//! What the file's schema says about a table.

use engine_contract::{ForeignKey, Listed, Value};
use rusqlite::{Connection, OptionalExtension, Params, Result, Row};

use crate::dialect::ident;
use crate::types;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Rowid,
    WithoutRowid,
    Virtual,
    View,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Table {
    /// As the schema spells it.
    pub name: String,
    pub form: Form,
    pub columns: Vec<TableColumn>,
    /// Positions in `columns`.
    pub primary_key: Vec<usize>,
    /// The primary key is the rowid under another name.
    pub rowid_alias: bool,
    pub autoincrement: bool,
    /// Each unique index that covers all rows, as its columns and their collations.
    pub unique: Vec<Vec<(usize, String)>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TableColumn {
    pub name: String,
    /// Empty for `ANY` in a STRICT table too, which means the same as no type elsewhere.
    pub declared: String,
    pub collation: String,
    pub not_null: bool,
    pub generated: bool,
    /// An INSERT has to give it a value.
    pub required: bool,
}

pub fn all<T>(db: &Connection, sql: &str, params: impl Params, each: impl FnMut(&Row) -> Result<T>) -> Result<Vec<T>> {
    db.prepare(sql)?.query_map(params, each)?.collect()
}

/// Each cell as text.
pub fn texts(row: &Row) -> Result<Vec<Option<String>>> {
    let cell = |at| {
        Ok(Some(types::value(row.get_ref(at)?)).filter(|value| *value != Value::Null).map(|value| value.to_string()))
    };
    (0..row.as_ref().column_count()).map(cell).collect()
}

pub fn exists(db: &Connection, sql: &str, params: impl Params) -> Result<bool> {
    db.prepare(sql)?.exists(params)
}

/// The tables and views that a user would name.
pub fn tables(db: &Connection) -> Result<Vec<Listed>> {
    let sql = "SELECT s.name, l.type <> 'table' FROM main.sqlite_schema AS s JOIN pragma_table_list AS l ON l.name = s.name
               WHERE s.type IN ('table', 'view') AND l.schema = 'main' AND s.name NOT GLOB 'sqlite_*' AND s.name NOT GLOB '_engine*'";
    all(db, sql, [], |row| {
        Ok(Listed { schema: "main".into(), name: row.get(0)?, in_default_schema: true, derived: row.get(1)? })
    })
}

pub fn foreign_keys(db: &Connection, among: &[String]) -> Result<Vec<ForeignKey>> {
    let sql =
        "SELECT t.name, k.`table`, k.`from` FROM main.sqlite_schema AS t, pragma_foreign_key_list(t.name, 'main') AS k
               WHERE t.type = 'table'";
    let find = |name: String| among.iter().position(|table| table.eq_ignore_ascii_case(&name));
    let keys = all(db, sql, [], |row| <(String, String, String)>::try_from(row))?.into_iter();
    Ok(keys
        .filter_map(|(child, parent, column)| Some(ForeignKey { child: find(child)?, parent: find(parent)?, column }))
        .collect())
}

impl Table {
    pub fn read(db: &Connection, name: &str) -> Result<Option<Self>> {
        // `pragma_table_list` alone would answer from a schema that another connection has changed since.
        let sql = "SELECT name FROM main.sqlite_schema WHERE type IN ('table', 'view') AND name = ?1 COLLATE NOCASE";
        let Some(name) = db.query_row(sql, [name], |row| row.get::<_, String>(0)).optional()? else { return Ok(None) };
        let sql = "SELECT type, wr, strict FROM pragma_table_list(?1) WHERE schema = 'main'";
        let (kind, without_rowid, strict): (String, bool, bool) = db.query_row(sql, [&name], |row| row.try_into())?;
        let form = match kind.as_str() {
            "view" => Form::View,
            "virtual" => Form::Virtual,
            _ if without_rowid => Form::WithoutRowid,
            _ => Form::Rowid,
        };
        let (mut columns, mut key, mut autoincrement) = (Vec::new(), Vec::new(), false);
        let sql = "SELECT name, type, `notnull`, pk, hidden > 1, dflt_value IS NULL
                   FROM pragma_table_xinfo(?1, 'main') WHERE hidden <> 1";
        for (column, declared, not_null, place, generated, no_default) in
            all(db, sql, [&name], |row| <(String, String, bool, i64, bool, bool)>::try_from(row))?
        {
            let mut collation = String::from("BINARY");
            if matches!(form, Form::Rowid | Form::WithoutRowid) {
                let (_, named, _, _, counts) = db.column_metadata(Some("main"), name.as_str(), column.as_str())?;
                collation = named.map_or(collation, |named| named.to_string_lossy().into());
                autoincrement |= counts;
            }
            if place > 0 {
                key.push((place, columns.len()));
            }
            let declared = if strict && declared.eq_ignore_ascii_case("ANY") { String::new() } else { declared };
            let required = not_null && no_default && !generated;
            columns.push(TableColumn { name: column, declared, collation, not_null, generated, required });
        }
        key.sort_unstable();
        let primary_key: Vec<usize> = key.into_iter().map(|(_, at)| at).collect();
        let indexed = exists(db, "SELECT 1 FROM pragma_index_list(?1, 'main') WHERE origin = 'pk'", [&name])?;
        let rowid_alias = form == Form::Rowid && primary_key.len() == 1 && !indexed;
        let mut unique = unique_indexes(db, &name)?;
        if rowid_alias {
            (columns[primary_key[0]].not_null, columns[primary_key[0]].required) = (true, false);
            unique.push(vec![(primary_key[0], "BINARY".into())]);
        }
        Ok(Some(Self { name, form, columns, primary_key, rowid_alias, autoincrement, unique }))
    }

    pub fn primary_key_names(&self) -> Vec<String> {
        self.primary_key.iter().map(|at| self.columns[*at].name.clone()).collect()
    }

    pub fn sql_name(&self) -> String {
        format!("main.{}", ident(&self.name))
    }

    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|each| each.name.eq_ignore_ascii_case(column))
    }

    /// A name of the rowid that no column has taken.
    pub fn rowid(&self) -> Option<&'static str> {
        ["rowid", "_rowid_", "oid"].into_iter().find(|name| self.form == Form::Rowid && self.position(name).is_none())
    }
}

fn unique_indexes(db: &Connection, table: &str) -> Result<Vec<Vec<(usize, String)>>> {
    let mut indexes = Vec::new();
    let sql = "SELECT name FROM pragma_index_list(?1, 'main') WHERE `unique` AND NOT partial";
    for index in all(db, sql, [table], |row| row.get::<_, String>(0))? {
        let sql = "SELECT cid, coll FROM pragma_index_xinfo(?1, 'main') WHERE key ORDER BY seqno";
        let parts = all(db, sql, [index], |row| <(i64, String)>::try_from(row))?;
        // An expression has a negative position.
        let columns = parts.into_iter().map(|(at, collation)| Some((usize::try_from(at).ok()?, collation)));
        indexes.extend(columns.collect::<Option<Vec<_>>>());
    }
    Ok(indexes)
}
