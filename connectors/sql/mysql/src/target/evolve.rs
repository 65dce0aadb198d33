//! Plans the ALTER TABLE with which a table follows its source's columns.

use engine_contract::{Error, Incoming, Load, Notes, Result, Type, names};

use super::catalog::Table;
use super::create;
use super::place::Place;
use crate::dialect::name;
use crate::session::Session;
use crate::sql_type::{SqlType, TableColumn};

/// Changes `table` to what it will be, and returns the statement.
pub async fn plan(
    session: &mut Session,
    place: &Place,
    table: &mut Table,
    load: &Load,
    notes: &Notes,
) -> Result<Option<String>> {
    let own: Vec<&str> = table.columns.iter().map(|column| column.name.as_str()).collect();
    let places = load.place_columns(&own)?;
    let dropped = load.dropped.iter().filter_map(|name| names::position(name, own.iter().copied()));
    let mut changes: Vec<(usize, Option<SqlType>, bool)> =
        dropped.filter(|at| table.columns[*at].required).map(|at| (at, None, true)).collect();
    let mut added = Load { columns: Vec::new(), key: Vec::new(), history: None, ..load.clone() };
    for (column, place) in load.columns.iter().zip(places) {
        let Some(at) = place else {
            added.columns.push(column.clone());
            continue;
        };
        let old = &table.columns[at];
        let plain = old.ty.labels.is_empty() && !matches!(old.ty.base.as_str(), "bit" | "year") && !old.generated;
        let wider = column.widens(old.ty.logical()).filter(|_| plain);
        let wider = wider
            .map(|ty| create::grown(&column.source, ty, session.server.mariadb))
            .or_else(|| followed(column, &old.ty));
        let wider = wider.map(|ty| match table.uniques.iter().find(|unique| unique.columns.contains(&old.name)) {
            Some(unique) => indexable(ty, &old.ty, unique.columns.len()),
            None => ty,
        });
        changes.push((at, wider.filter(|ty| ty.bare() != old.ty.bare() && !old.generated), column.loosened));
    }
    let (mut clauses, mut definition) = (Vec::new(), None);
    for (at, wider, loosened) in changes {
        let loosens = loosened && !table.columns[at].nullable && !table.primary_key().contains(&table.columns[at].name);
        if wider.is_some() || loosens {
            if definition.is_none() {
                definition = session.record(&format!("SHOW CREATE TABLE {}", place.quoted())).await?;
            }
            let definition = definition.as_ref().map_or("", |row| row.text(1));
            clauses.push(modify(definition, &mut table.columns[at], wider, loosens, notes)?);
        }
    }
    for (column, ty) in added.columns.iter().zip(create::types(session, &added).await?) {
        clauses.push(format!("ADD {} {} NULL", name(&column.name), with_unicode(&ty)));
        table.columns.push(TableColumn {
            name: column.name.clone(),
            ty: with_unicode(&ty),
            nullable: true,
            generated: false,
            required: false,
        });
    }
    Ok((!clauses.is_empty()).then(|| format!("ALTER TABLE {} {}", place.quoted(), clauses.join(", "))))
}

/// The source's own type, where the column had its old one and the new one holds all of that.
fn followed(column: &Incoming, old: &SqlType) -> Option<SqlType> {
    let new = SqlType::of_column(&column.source).filter(|_| column.was.as_ref() == Some(&old.bare()))?;
    let room = |ty: &SqlType| ty.capacity().or(ty.size(0).map(u64::from));
    let holds = match (old.base.as_str(), old.logical()) {
        ("enum" | "set", _) => {
            new.base == old.base && new.has_exact_labels() && old.labels.iter().all(|label| new.labels.contains(label))
        }
        ("bit", _) => new.base == "bit" && room(&new) > room(old),
        // BINARY would pad the stored values.
        (_, ty @ (Type::Text { max_chars: None } | Type::Bytes)) => {
            new.logical() == ty && new.base != "binary" && room(&new) > room(old)
        }
        _ => false,
    };
    holds.then_some(new)
}

/// `ty`, cut to its share of an index of `parts` columns.
fn indexable(ty: SqlType, old: &SqlType, parts: usize) -> SqlType {
    let most = (create::KEY_BYTES / parts as u32 / create::unit(old)).max(old.size(0).unwrap_or(0));
    match ty.capacity().is_some() || (ty.base.starts_with("var") && ty.size(0) > Some(most)) {
        true => SqlType::new(if ty.is_text() { "varchar" } else { "varbinary" }, &[most]),
        false => ty,
    }
}

/// The table's own character set may be narrower.
fn with_unicode(ty: &SqlType) -> SqlType {
    let unset = ty.is_text() && ty.charset.is_none() && ty.collation.is_none();
    SqlType { charset: if unset { Some("utf8mb4".into()) } else { ty.charset.clone() }, ..ty.clone() }
}

/// MODIFY forgets all that it is not told, so it starts from the column's line in the table's definition.
fn modify(
    definition: &str,
    column: &mut TableColumn,
    wider: Option<SqlType>,
    loosens: bool,
    notes: &Notes,
) -> Result<String> {
    let (quoted, old) = (name(&column.name), column.ty.bare());
    let rest = definition.lines().find_map(|line| line.strip_prefix(&format!("  {quoted} {old}")));
    let rest = rest.ok_or_else(|| {
        Error::new(format!("cannot alter column `{}` to follow the source", column.name)).help("alter it by hand")
    })?;
    let mut rest = rest.strip_suffix(',').unwrap_or(rest).to_owned();
    if loosens {
        rest = rest.replacen(" NOT NULL", " NULL", 1);
        (column.nullable, column.required) = (true, false);
    }
    if let Some(wider) = wider {
        notes.warn(format!("column `{}` is widened from {old} to {}", column.name, wider.bare()));
        column.ty = SqlType { charset: column.ty.charset.take(), collation: column.ty.collation.take(), ..wider };
    }
    Ok(format!("MODIFY {quoted} {}{rest}", column.ty.bare()))
}
