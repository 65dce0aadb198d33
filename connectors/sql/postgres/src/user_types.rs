//! Enums, domains, composites, ranges and extensions' types: what they are made of, and how to make them again.

use engine_contract::{Error, Result};
use engine_sql::joined;
use serde::{Deserialize, Serialize};

use crate::dialect::text;
use crate::session::{Row, Session};
use crate::types::{PgType, oid};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct UserType {
    pub name: String,
    pub schema: String,
    /// `None` for a type that comes with another, as an array does, or that SQL alone cannot make.
    pub definition: Option<String>,
    /// Some field has a length or a scale.
    pub has_modifiers: bool,
}

/// Each root with every user's type inside it, innermost first. With an empty search path all names come qualified.
fn closure(roots: &str) -> String {
    let first_user = oid::FIRST_USER;
    format!(
        "SAVEPOINT _engine_types; SET LOCAL search_path = pg_catalog;
         WITH RECURSIVE inside (root, modifier, type, depth) AS (
           SELECT root::oid, modifier, root::oid, 0 FROM (VALUES {roots}) roots (root, modifier)
           UNION SELECT root, modifier, part, depth + 1 FROM inside JOIN pg_type t ON t.oid = type, LATERAL (
             SELECT typelem UNION SELECT typbasetype
             UNION SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
             UNION SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid
             UNION SELECT refobjid FROM pg_depend WHERE typtype = 'm' AND objid = t.oid AND refclassid = classid AND classid = t.tableoid
           ) parts (part) WHERE part >= {first_user})
         SELECT root::int8, modifier, t.oid::int8, format_type(root, modifier), format_type(t.oid, -1), typnamespace::regnamespace::text,
           typtype::text, typbasetype::int8, typtypmod,
           (SELECT json_agg(enumlabel ORDER BY enumsortorder)::text FROM pg_enum WHERE enumtypid = t.oid),
           EXISTS (SELECT FROM pg_attribute WHERE attrelid = typrelid AND atttypmod >= 0),
           coalesce(
             (SELECT format('CREATE EXTENSION IF NOT EXISTS %I SCHEMA %s CASCADE', extname, extnamespace::regnamespace)
              FROM pg_depend JOIN pg_extension e ON e.oid = refobjid WHERE classid = t.tableoid AND objid = t.oid AND deptype = 'e'),
             CASE typtype
               WHEN 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
                 (SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
               WHEN 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype,
                 (SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)
                  FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped))
               WHEN 'r' THEN format('CREATE TYPE %s AS RANGE (subtype = %s)', t.oid::regtype,
                 (SELECT rngsubtype::regtype FROM pg_range WHERE rngtypid = t.oid))
               WHEN 'd' THEN format('CREATE DOMAIN %s AS %s%s%s', t.oid::regtype, format_type(typbasetype, typtypmod),
                 CASE WHEN typnotnull THEN ' NOT NULL' END,
                 (SELECT string_agg(format(' CONSTRAINT %I %s', conname, pg_get_constraintdef(c.oid)), '' ORDER BY conname)
                  FROM pg_constraint c WHERE contypid = t.oid AND contype = 'c' AND convalidated
                    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND refclassid = 'pg_proc'::regclass)))
             END)
         FROM (SELECT root, modifier, type, max(depth) AS depth FROM inside GROUP BY 1, 2, 3) inside JOIN pg_type t ON t.oid = type
         ORDER BY depth DESC, 5;
         ROLLBACK TO _engine_types; RELEASE _engine_types"
    )
}

/// Fills in what the types are made of. It needs a transaction.
pub(crate) async fn resolve(session: &mut Session, types: Vec<&mut PgType>) -> Result<()> {
    let rows = session.run(&closure(&joined(&types, ", ", |ty| format!("({}, {})", ty.oid, ty.modifier)))).await?;
    for ty in types {
        let parts: Vec<&Row> =
            rows.iter().filter(|row| (row.number(0), row.number(1)) == (ty.oid, ty.modifier)).collect();
        let Some(root) = parts.last() else { continue };
        (ty.name, ty.plain) = (root.text(3).into(), root.text(4).into());
        let part = |row: &&Row| UserType {
            name: row.text(4).into(),
            schema: row.text(5).into(),
            definition: row.optional(11).map(String::from),
            has_modifiers: row.flag(10) || row.number::<i32>(8) >= 0,
        };
        ty.parts = parts.iter().map(part).collect();
        while let Some(row) = parts.iter().find(|row| row.number::<u32>(2) == ty.oid) {
            match row.text(6) {
                "d" => (ty.oid, ty.modifier) = (row.number(7), row.number(8)),
                kind => {
                    ty.labels = (kind == "e").then(|| row.json(9)).transpose()?;
                    break;
                }
            }
        }
        // The binary form of anything else may hold this server's OIDs.
        ty.portable = ty.has_codec();
    }
    Ok(())
}

/// Creates those that the target lacks, in a transaction of its own, since other jobs may need them at the same time.
pub(crate) async fn create_missing(session: &mut Session, wanted: &[UserType], lock: &str) -> Result<()> {
    session.queue(&format!("BEGIN; {lock}"));
    for ty in wanted {
        let Some(definition) = &ty.definition else { continue };
        // Reading the catalog first makes this session notice what the last holder of the lock has created.
        let found = format!(
            "SELECT to_regtype({}) IS NOT NULL, to_regnamespace({}) IS NOT NULL FROM pg_am LIMIT 1",
            text(&ty.name),
            text(&ty.schema)
        );
        let found = session.one(&found).await?;
        if !found.flag(0) {
            let schema = if found.flag(1) { String::new() } else { format!("CREATE SCHEMA {};", ty.schema) };
            let help =
                format!("create it in the target with `{definition}`, or give the column another type with `to.types`");
            let explain = |error: Error| error.context(format!("cannot create type {}", ty.name)).help(help);
            session.run(&format!("{schema} {definition}")).await.map_err(explain)?;
        }
    }
    session.queue("COMMIT");
    Ok(())
}

impl UserType {
    /// Whether the server may refuse a value that fits the base type.
    pub fn is_checked(&self) -> bool {
        self.definition.as_ref().is_some_and(|definition| definition.starts_with("CREATE DOMAIN"))
    }
}
