//! What the server knows of an existing destination: its columns, keys, foreign keys and identity.

use engine_contract::{Error, ErrorKind, Result};
use engine_sql::joined;
use engine_sql::reconcile::Child;

use super::place::Place;
use crate::dialect::{ZONE, Zone, name, string};
use crate::error::Outcome;
use crate::session::{Record, Session};
use crate::sql_type::TableColumn;

const REFERENCES: &str = "SELECT constraint_name, table_schema, table_name, referenced_table_schema, \
    referenced_table_name, column_name, referenced_column_name FROM information_schema.key_column_usage";
const IN_ORDER: &str = "ORDER BY table_schema, table_name, constraint_name, ordinal_position";

pub struct Table {
    pub columns: Vec<TableColumn>,
    pub uniques: Vec<Unique>,
    /// The columns with which an index begins.
    pub indexed: Vec<String>,
    /// The table's own foreign keys.
    pub references: Vec<Reference>,
    pub zone: Zone,
}

pub struct Unique {
    pub name: String,
    /// A prefix or an expression stands as an empty name, since it is not the column.
    pub columns: Vec<String>,
}

impl Table {
    pub fn primary_key(&self) -> &[String] {
        self.uniques.iter().find(|unique| unique.name == "PRIMARY").map_or(&[], |unique| &unique.columns)
    }

    /// It points to itself.
    pub fn is_looped(&self) -> bool {
        self.references.iter().any(Reference::is_loop)
    }

    pub async fn read(session: &mut Session, place: &Place) -> Outcome<Self> {
        let sql = format!(
            "SHOW FULL COLUMNS FROM {}; \
             SELECT index_name, IF(sub_part IS NULL, column_name, NULL) FROM information_schema.statistics \
             WHERE {row} AND non_unique = 0 ORDER BY index_name, seq_in_index; \
             {REFERENCES} WHERE {row} AND referenced_table_name IS NOT NULL {IN_ORDER}; SELECT {ZONE}",
            place.quoted(),
            row = place.catalog_row(&place.table)
        );
        let [columns, uniques, references, zone] = session.last(&sql).await?;
        let unique = |parts: &[Record]| Unique {
            name: parts[0].text(0).into(),
            columns: parts.iter().map(|part| part.text(1).into()).collect(),
        };
        Ok(Self {
            columns: columns.records.iter().map(TableColumn::new).collect(),
            uniques: uniques.records.chunk_by(|a, b| a.text(0) == b.text(0)).map(unique).collect(),
            indexed: columns
                .records
                .iter()
                .filter(|row| !row.text(4).is_empty())
                .map(|row| row.text(0).into())
                .collect(),
            references: Reference::all(&references.records),
            zone: zone.records.first().map(|zone| Zone::new(zone.number(0), zone.text(1))).unwrap_or_default(),
        })
    }
}

/// A foreign key.
#[derive(Clone)]
pub struct Reference {
    name: String,
    child: String,
    parent: String,
    /// The child's column and the parent's, quoted.
    pairs: Vec<(String, String)>,
}

impl Reference {
    fn all(records: &[Record]) -> Vec<Self> {
        let table = |row: &Record, at| format!("{}.{}", name(row.text(at)), name(row.text(at + 1)));
        let reference = |parts: &[Record]| Self {
            name: parts[0].text(0).into(),
            child: table(&parts[0], 1),
            parent: table(&parts[0], 3),
            pairs: parts.iter().map(|part| (name(part.text(5)), name(part.text(6)))).collect(),
        };
        records.chunk_by(|a, b| (0..3).all(|at| a.get(at) == b.get(at))).map(reference).collect()
    }

    /// The foreign keys that point at the destination, from the tables that this account can see.
    pub async fn inbound(session: &mut Session, place: &Place) -> Outcome<Vec<Self>> {
        // MariaDB opens every table on the server for the query below. InnoDB's own list is quick, given PROCESS.
        if let Some(table) = place.innodb_name().filter(|_| session.server.mariadb) {
            let any = format!("SELECT 1 FROM information_schema.innodb_sys_foreign WHERE ref_name = {table} LIMIT 1");
            if let Ok(None) = session.record(&any).await {
                return Ok(Vec::new());
            }
        }
        let (schema, table) = (string(&place.schema), string(&place.table));
        let sql = format!("{REFERENCES} WHERE referenced_table_schema = {schema} AND referenced_table_name = {table}");
        let mut found = Self::all(&session.records(&format!("{sql} {IN_ORDER}")).await?);
        found.retain(|reference| session.server.folds_names || reference.parent == place.quoted());
        Ok(found)
    }

    pub fn is_loop(&self) -> bool {
        self.child == self.parent
    }

    pub fn as_child(&self) -> Child {
        Child {
            constraint: self.name.clone(),
            table: self.child.clone(),
            is_itself: self.is_loop(),
            pairs: self.pairs.clone(),
        }
    }

    /// Does the server's check, after statements that ran without it.
    pub async fn verify(&self, session: &mut Session, table: &str) -> Result<()> {
        let Self { name, child, parent, pairs } = self;
        let sql = format!(
            "SELECT {} FROM {child} c WHERE {} AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE {}) LIMIT 1",
            joined(pairs, ", ", |(own, _)| format!("c.{own}")),
            joined(pairs, " AND ", |(own, _)| format!("c.{own} IS NOT NULL")),
            joined(pairs, " AND ", |(own, other)| format!("p.{other} = c.{own}")),
        );
        let kind = if child == table { ErrorKind::Refused } else { ErrorKind::Referenced };
        let checking = |failure| Error::from(failure).context(format!("cannot check constraint `{name}`"));
        let Some(orphan) = session.record(&sql).await.map_err(checking)? else { return Ok(()) };
        let key = joined(pairs.iter().enumerate(), ", ", |(at, (_, column))| {
            format!("{} = {}", column.trim_matches('`'), orphan.text(at))
        });
        Err(Error::of(
            kind,
            format!("constraint `{name}` would break: a row of {child} points to a key that {parent} would lack"),
        )
        .detail("key", key)
        .help("keep that row in the source, or first delete the rows that point to it"))
    }
}

/// What tells the destination from another table that later takes its name. `None` if nothing does.
pub async fn identity(session: &mut Session, place: &Place) -> Outcome<Option<String>> {
    if let Some(table) = place.innodb_name() {
        let list = if session.server.mariadb { "innodb_sys_tables" } else { "innodb_tables" };
        let sql = format!("SELECT table_id FROM information_schema.{list} WHERE name = CAST({table} AS BINARY)");
        // This needs PROCESS.
        if let Ok(Some(id)) = session.record(&sql).await {
            return Ok(Some(format!("id {}", id.text(0))));
        }
    }
    // A table could be dropped and made again within the second in which it was created.
    let sql = format!(
        "SELECT UNIX_TIMESTAMP(create_time) FROM information_schema.tables WHERE {} AND create_time < NOW()",
        place.catalog_row(&place.table)
    );
    Ok(session.record(&sql).await?.map(|created| format!("created {}", created.text(0))))
}
