//! Notices how the source's columns have changed since the job's last publish.
//!
//! A table grows only after its source has. A column that somebody made narrower than the source on purpose stays so.

use engine_contract::file_options::Format;
use engine_contract::{Column, Error, FILE_COLUMN, Found, Incoming, Mode, Notes, Outline, Result, Type, names};
use engine_manifest::{Job, Origin};
use serde::{Deserialize, Serialize};

use crate::columns::{Columns, made};
use crate::retyping::Retyped;

/// As the target keeps it. Later versions must read this format.
#[derive(Serialize, Deserialize)]
struct Remembered {
    name: String,
    ty: Type,
    native: String,
    /// A hash of what else the source says of its type, such as an enum's labels.
    detail: u64,
    nullable: bool,
    /// The engine made the column, with a type that it chose from the job's files.
    #[serde(default)]
    inferred: bool,
    /// It did not come, and is listed only for being `inferred`, or else for being the cursor or hashed.
    #[serde(default)]
    gone: bool,
}

fn recall(stored: Option<&str>) -> Result<Vec<Remembered>> {
    Ok(stored.map(serde_json::from_str).transpose()?.unwrap_or_default())
}

/// The names of the source's columns, in the target, at the job's last publish.
pub(crate) fn loaded(found: &Found) -> Result<Vec<String>> {
    Ok(recall(found.columns.as_deref())?.into_iter().filter(|old| !old.gone).map(|old| old.name).collect())
}

fn infers(origin: &Origin) -> bool {
    matches!(origin, Origin::Files(_)) || matches!(origin, Origin::Topic(topic) if topic.format == Format::Jsonl)
}

/// The names of the target's columns whose types come from the job's files, or will after this pass.
pub(crate) fn inferred(job: &Job, columns: &[Incoming], found: &Found) -> Result<Vec<String>> {
    if !infers(&job.from.origin) {
        return Ok(Vec::new());
    }
    let is_there = |name: &str| match &found.table {
        Some(table) => names::position(name, table.columns.iter().map(String::as_str)).is_some(),
        None => found.typed,
    };
    let old = recall(found.columns.as_deref())?.into_iter().filter(|old| old.inferred && is_there(&old.name));
    let new = columns.iter().filter(|new| !new.supplied && new.declared.is_none() && !is_there(&new.name));
    Ok(old.map(|old| old.name).chain(new.map(|new| new.name.clone())).collect())
}

fn detail(column: &Column) -> u64 {
    names::stable_hash(&[&column.native.detail.to_string()])
}

pub(crate) fn remember(all: &Columns) -> Result<String> {
    let columns = &all.incoming;
    let of = |name: &str, column: &Column| Remembered {
        name: name.into(),
        ty: column.ty,
        native: column.native.name.clone(),
        detail: detail(column),
        nullable: column.nullable,
        inferred: false,
        gone: false,
    };
    let loaded = columns.iter().filter(|column| !column.supplied);
    let remembered =
        loaded.map(|Incoming { name, source, .. }| Remembered { inferred: all.is_inferred(name), ..of(name, source) });
    let is_gone = |name: &&String| names::position(name, columns.iter().map(|column| &*column.name)).is_none();
    let gone = all.inferred.iter().filter(is_gone).map(|name| Remembered {
        name: name.clone(),
        ty: Type::TEXT,
        native: String::new(),
        detail: 0,
        nullable: true,
        inferred: true,
        gone: true,
    });
    let unloaded = unloaded(all).map(|(column, _)| Remembered { gone: true, ..of(&column.name, column) });
    Ok(serde_json::to_string(&remembered.chain(gone).chain(unloaded).collect::<Vec<_>>())?)
}

/// The source's columns that matter and do not come as they are, and whether they are hashed.
fn unloaded(all: &Columns) -> impl Iterator<Item = (&Column, bool)> {
    let hashed = all.origins.iter().filter_map(|origin| match origin {
        crate::columns::Origin::Hashed(column) => Some((column, true)),
        _ => None,
    });
    hashed.chain(all.cursor.iter().filter(|_| all.cursor_position().is_none()).map(|cursor| (cursor, false)))
}

pub(crate) fn retyped(job: &Job, all: &Columns, found: &Found) -> Result<Vec<Retyped>> {
    let old = recall(found.columns.as_deref().filter(|_| !infers(&job.from.origin)))?;
    let compare = |name: &str, gone: bool, new: &Column, hashed: bool| {
        let old = old.iter().find(|old| old.name == name && old.gone == gone && !old.inferred)?;
        let collation =
            new.native.detail.as_str().filter(|_| matches!(new.ty, Type::Text { .. }) && old.detail != detail(new));
        Retyped::of((old.ty, &old.native), new, hashed).or(collation.map(|collation| Retyped::collated(new, collation)))
    };
    let loaded = all.incoming.iter().filter(|column| !column.supplied);
    let loaded = loaded.filter_map(|column| compare(&column.name, false, &column.source, false));
    Ok(loaded.chain(unloaded(all).filter_map(|(column, hashed)| compare(&column.name, true, column, hashed))).collect())
}

/// Gives a sparse source the columns that it had at the job's last publish and that none of its rows has now, where
/// the job cannot do without them: those that its settings name, and all of them if there is no row.
///
/// A topic keeps them all, in their order, since a record's row must not depend on the others of its run.
pub(crate) fn complete(columns: &mut Vec<Column>, job: &Job, found: &Found, notes: &Notes) -> Result<()> {
    let is_empty = |columns: &[Column]| columns.iter().all(|column| column.name == FILE_COLUMN);
    if let Some(stored) = found.columns.as_deref().filter(|_| found.exists) {
        let (from, to) = (&job.from, &job.to);
        let named = from.columns.iter().chain(&to.key).flatten().chain(from.hash.iter().flat_map(|hash| &hash.columns));
        let named = Vec::from_iter(named.chain(to.rename.values()).chain(to.types.keys()).map(String::as_str));
        let mut loaded = recall(Some(stored))?;
        loaded.retain(|old| !old.gone);
        let keeps_all = matches!(from.origin, Origin::Topic(_)) && to.mode != Mode::Replace;
        let is_held = |name: &str| {
            found
                .table
                .as_ref()
                .is_none_or(|table| names::position(name, table.columns.iter().map(|own| &**own)).is_some())
        };
        let has_rows = !is_empty(columns);
        loaded.retain(|old| {
            !has_rows
                || (keeps_all && is_held(&old.name))
                || names::position(&old.name, named.iter().copied()).is_some()
        });
        let loaded = Vec::from_iter(loaded.into_iter().map(|Remembered { name, ty, .. }| {
            (to.rename.iter().find(|(_, new)| **new == name).map_or(name, |(own, _)| own.clone()), ty)
        }));
        let excluded = from.exclude_columns.iter().map(|name| (name.clone(), Type::TEXT));
        for (name, ty) in loaded.iter().cloned().chain(excluded) {
            if names::position(&name, columns.iter().map(|column| column.name.as_str())).is_none() {
                if keeps_all && has_rows && !from.exclude_columns.contains(&name) {
                    notes.warn(format!("no new record has the field `{name}`, so it is NULL in their rows"));
                }
                columns.push(made(&name, ty, true));
            }
        }
        if keeps_all {
            let place = |name: &str| names::position(name, loaded.iter().map(|(own, _)| &**own));
            columns.sort_by_cached_key(|column| place(&column.name).unwrap_or(usize::MAX));
        }
    }
    if is_empty(columns) {
        return Err(Error::new("the source holds no row, so it has no columns")
            .help("check `from.path` or `from.topic`; such a source can be loaded once the job has loaded a row"));
    }
    Ok(())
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
    for old in recall(stored)?.into_iter().filter(|old| !old.gone) {
        let Some(place) = in_table(&old.name) else { continue };
        match columns.iter_mut().find(|column| in_table(&column.name) == Some(place)) {
            // A file's types depend on its values, and on whether they had to be inferred at all.
            Some(column) if !infers(source) => {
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
