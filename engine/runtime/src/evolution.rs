//! Notices how the source's columns have changed since the job's last publish.
//!
//! A table grows only after its source has. A column that somebody made narrower than the source on purpose stays so.

use engine_contract::{Column, Incoming, Notes, Outline, Result, Type, names};
use engine_manifest::Origin;
use serde::{Deserialize, Serialize};

/// As the target keeps it. Later versions must read this format.
#[derive(Serialize, Deserialize)]
struct Remembered {
    name: String,
    ty: Type,
    native: String,
    /// A hash of what else the source says of its type, such as an enum's labels.
    detail: u64,
    nullable: bool,
}

fn detail(column: &Column) -> u64 {
    names::stable_hash(&[&column.native.detail.to_string()])
}

pub(crate) fn remember(columns: &[Incoming]) -> Result<String> {
    let remembered = columns.iter().filter(|column| !column.supplied).map(|Incoming { name, source, .. }| Remembered {
        name: name.clone(),
        ty: source.ty,
        native: source.native.name.clone(),
        detail: detail(source),
        nullable: source.nullable,
    });
    Ok(serde_json::to_string(&remembered.collect::<Vec<_>>())?)
}

/// Flags the columns that have grown, and returns those of the table that no longer come.
pub(crate) fn compare(
    stored: Option<&str>,
    columns: &mut [Incoming],
    table: &Outline,
    source: &Origin,
    notes: &Notes,
) -> Result<Vec<String>> {
    let in_table = |name: &str| names::position(name, table.columns.iter().map(String::as_str));
    for Incoming { name, .. } in columns.iter().filter(|column| in_table(&column.name).is_none()) {
        notes
            .warn(format!("column `{name}` is added to the target, and is NULL in the rows that are not loaded again"));
    }
    let mut dropped = Vec::new();
    for old in stored.map(serde_json::from_str::<Vec<Remembered>>).transpose()?.unwrap_or_default() {
        let Some(place) = in_table(&old.name) else { continue };
        match columns.iter_mut().find(|column| in_table(&column.name) == Some(place)) {
            // A file's types depend on its values, and on whether they had to be inferred at all.
            Some(column) if !matches!(source, Origin::Files(_)) => {
                let redeclared = (old.native != column.source.native.name || old.detail != detail(&column.source))
                    && column.declared.is_none();
                column.widened = redeclared && old.ty.widened_for(column.source.ty).is_some();
                // A server describes the result of a query only roughly.
                column.was = (redeclared && matches!(source, Origin::Table(_))).then_some(old.native);
                column.loosened = column.source.nullable && !old.nullable;
            }
            Some(_) => {}
            None => {
                notes.warn(format!("column `{}` no longer comes from the source; the target keeps it, and new rows have no value in it", old.name));
                dropped.push(table.columns[place].clone());
            }
        }
    }
    Ok(dropped)
}
