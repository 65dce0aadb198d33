//! What the catalog says of a table and its columns.

use engine_contract::{ForeignKey, Listed, Result, TableName};
use engine_sql::{Dialect, joined};

use crate::dialect::{Pg, text};
use crate::session::{Row, Session, tagged};
use crate::types::{PgType, oid};
use crate::user_types;

#[derive(Debug, Clone)]
pub(crate) struct Attribute {
    pub name: String,
    pub number: i16,
    pub ty: PgType,
    pub not_null: bool,
    /// Its NOT NULL is NOT VALID, and so holds only for new rows.
    pub unproven: bool,
    pub generated: bool,
    /// A default or an identity, which may draw on a sequence.
    pub has_default: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub oid: u32,
    /// `pg_class.relkind`.
    pub kind: String,
    pub has_children: bool,
    pub bytes: u64,
    /// As of its last ANALYZE.
    pub rows: Option<u64>,
    pub attributes: Vec<Attribute>,
    pub primary_key: Vec<String>,
}

impl Table {
    /// Its keys and indexes do not reach into the tables that inherit from it.
    pub fn is_inherited(&self) -> bool {
        self.kind == "r" && self.has_children
    }
}

/// Queries whose rows [`attributes`] reads. `source` has the columns of `pg_attribute`.
pub(crate) fn attributes_of(source: &str) -> String {
    format!(
        "SELECT 'column', attname::text, attnum, atttypid::int8, atttypmod, format_type(atttypid, atttypmod), format_type(atttypid, -1),
                attnotnull, attgenerated <> '', atthasdef OR attidentity <> ''
         FROM {source} ORDER BY attnum;"
    )
}

/// The same for a table that this run has made, which has no dropped column. `table` is quoted.
pub(crate) fn attributes_of_new(table: &str) -> String {
    attributes_of(&format!("pg_attribute WHERE attrelid = {}::regclass AND attnum > 0", text(table)))
}

/// Queries whose rows [`table`] reads. `relation` is an expression that gives its OID, or NULL.
pub(crate) fn describe(relation: &str) -> String {
    format!(
        "SELECT 'table', oid::int8, relkind::text, relhassubclass, pg_relation_size(oid), reltuples::int8 FROM pg_class WHERE oid = {relation};
         SELECT 'key', array_to_json(conkey)::text FROM pg_constraint WHERE conrelid = {relation} AND contype = 'p';
         SELECT 'unproven', conkey[1] FROM pg_constraint WHERE conrelid = {relation} AND contype = 'n' AND NOT convalidated; {}",
        attributes_of(&format!("pg_attribute WHERE attrelid = {relation} AND attnum > 0 AND NOT attisdropped"))
    )
}

/// Must be called inside a transaction if any column has a user's type.
pub(crate) async fn attributes(session: &mut Session, rows: &[Row]) -> Result<Vec<Attribute>> {
    let attribute = |row: &Row| {
        let plain = row.text(6);
        let ty = PgType {
            name: row.text(5).into(),
            plain: plain.into(),
            oid: row.number(3),
            modifier: row.number(4),
            // These hold one server's OIDs, or have no binary form.
            portable: !["reg", "aclitem", "pg_", "gtsvector", "refcursor"]
                .iter()
                .any(|prefix| plain.starts_with(prefix))
                || plain.starts_with("pg_lsn"),
            ..PgType::default()
        };
        Attribute {
            name: row.text(1).into(),
            number: row.number(2),
            ty,
            not_null: row.flag(7),
            unproven: tagged(rows, "unproven").any(|unproven| unproven.text(1) == row.text(2)),
            generated: row.flag(8),
            has_default: row.flag(9),
        }
    };
    let mut attributes: Vec<Attribute> = tagged(rows, "column").map(attribute).collect();
    let custom: Vec<&mut PgType> =
        attributes.iter_mut().map(|attribute| &mut attribute.ty).filter(|ty| ty.oid >= oid::FIRST_USER).collect();
    if !custom.is_empty() {
        user_types::resolve(session, custom).await?;
    }
    Ok(attributes)
}

pub(crate) async fn table(session: &mut Session, rows: &[Row]) -> Result<Option<Table>> {
    let Some(row) = tagged(rows, "table").next() else { return Ok(None) };
    let attributes = attributes(session, rows).await?;
    let key: Vec<i16> = tagged(rows, "key").next().map(|row| row.json(1)).transpose()?.unwrap_or_default();
    let key = key.iter().filter_map(|number| attributes.iter().find(|attribute| attribute.number == *number));
    let primary_key = key.map(|attribute| attribute.name.clone()).collect();
    Ok(Some(Table {
        oid: row.number(1),
        kind: row.text(2).into(),
        has_children: row.flag(3),
        bytes: row.number(4),
        rows: row.text(5).parse().ok().filter(|rows| *rows > 0),
        attributes,
        primary_key,
    }))
}

pub(crate) async fn tables(mut session: Session) -> Result<Vec<Listed>> {
    let query =
        "SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), relkind NOT IN ('r', 'p') OR relispartition
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'";
    let rows = session.run(query).await?;
    session.release("").await?;
    let listed = |row: &Row| Listed {
        schema: row.text(0).into(),
        name: row.text(1).into(),
        in_default_schema: row.flag(2),
        derived: row.flag(3),
    };
    Ok(rows.iter().map(listed).collect())
}

pub(crate) async fn foreign_keys(mut session: Session, among: &[TableName]) -> Result<Vec<ForeignKey>> {
    let query = format!(
        "WITH asked AS (SELECT to_regclass(name) AS id, place - 1 AS place FROM unnest(ARRAY[{}]::text[]) WITH ORDINALITY names (name, place))
         SELECT child.place, parent.place, attname::text FROM pg_constraint JOIN asked child ON child.id = conrelid JOIN asked parent ON parent.id = confrelid
         JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey) WHERE contype = 'f'",
        joined(among, ", ", |table| text(&Pg.table(table)))
    );
    let rows = session.run(&query).await?;
    session.release("").await?;
    Ok(rows
        .iter()
        .map(|row| ForeignKey { child: row.number(0), parent: row.number(1), column: row.text(2).into() })
        .collect())
}
