//! Chooses by the catalog how rows get into a table, and sets that up.

use std::sync::Arc;

use engine_contract::{Error, Load, Mode, Prepared, Result};
use engine_sql::{joined, missing_key};

use super::BEGIN;
use super::copy::{Copy, Statements};
use super::fields::{self, Fields};
use super::merge::{Inbound, Merge};
use super::state::{CREATION_LOCK, State, refuse_long};
use super::twin::Twin;
use crate::catalog::{self, Attribute, Table};
use crate::dialect::text;
use crate::session::{Session, tagged};
use crate::types::PgType;
use crate::user_types;

/// Below this, deleting the rows costs less than a twin, and keeps the table itself.
const TWIN_BYTES: u64 = 8 << 20;

pub(super) enum Route {
    /// A new table, made in the transaction or renamed into place. It has a `merge` if it gets a key.
    Create {
        merge: Option<Merge>,
    },
    /// Straight into the table, which under `replace` is emptied by DELETE.
    Direct,
    Twin(Twin),
    /// Without a `stage`, each batch is merged as it comes.
    Merge {
        merge: Merge,
        stage: Option<String>,
    },
}

pub(super) struct Plan {
    pub route: Route,
    pub copy: Arc<Copy>,
    /// Loaded columns that may draw on a sequence.
    pub counted: Vec<String>,
}

fn plan(route: Route, into: &str, fields: Fields, counted: Vec<String>, staged: bool) -> Result<(Plan, Prepared)> {
    let copy = Copy { into: format!("{into} ({})", fields.names()), ..fields.copy };
    let staging = staged.then(|| serde_json::to_value(&copy)).transpose()?;
    Ok((
        Plan { route, copy: Arc::new(copy), counted },
        Prepared { fields: fields.each, native: fields.native, staging },
    ))
}

/// A transaction is open. With `staging`, it is committed, so that other loaders can see that table.
pub(super) async fn into_new(
    session: &mut Session,
    state: &State,
    staging: Option<&str>,
    mode: Mode,
    load: &Load,
) -> Result<(Plan, Prepared)> {
    if mode == Mode::Upsert && load.key.is_empty() {
        return Err(missing_key());
    }
    load.refuse_collisions(|name| name[..name.floor_char_boundary(63)].into())?;
    load.columns.iter().try_for_each(|column| refuse_long(&column.name, "to.rename"))?;
    let definitions =
        load.columns.iter().enumerate().map(|(index, column)| fields::definition(column, load.key.contains(&index)));
    let (columns, checks): (Vec<String>, String) = definitions.collect::<Result<_>>()?;
    let mut types = Vec::new();
    for column in load.columns.iter().filter(|column| column.declared.is_none()) {
        types.extend(PgType::of(&column.source)?.into_iter().flat_map(|ty| ty.parts));
    }
    if !types.is_empty() {
        user_types::create_missing(session, &types, CREATION_LOCK).await?;
        session.queue(BEGIN);
    }
    if !checks.is_empty() {
        session
            .run(&checks)
            .await
            .map_err(|error| error.context("in `to.types`").help("write a PostgreSQL type, such as `numeric(12,2)`"))?;
    }
    let table = staging.unwrap_or(&state.table);
    let describe =
        catalog::attributes_of(&format!("pg_attribute WHERE attrelid = {}::regclass AND attnum > 0", text(table)));
    let rows = session.run(&format!("CREATE TABLE {table} ({}); {describe}", columns.join(", "))).await?;
    let attributes = catalog::attributes(session, &rows).await?;
    if staging.is_some() {
        session.run("COMMIT").await?;
    }
    let matched: Vec<&Attribute> = attributes.iter().collect();
    let mut fields = fields::choose(load, &matched, &load.key, false)?;
    fields.copy.freeze = staging.is_none();
    let merge = (!load.key.is_empty()).then(|| Merge::new(&state.table, load, &matched, &load.key, fields.native));
    plan(Route::Create { merge }, table, fields, Vec::new(), staging.is_some())
}

pub(super) async fn into_existing(
    session: &mut Session,
    state: &State,
    table: &Table,
    mode: Mode,
    load: &Load,
) -> Result<(Plan, Prepared)> {
    let names: Vec<&str> = table.attributes.iter().map(|attribute| attribute.name.as_str()).collect();
    let matched: Vec<&Attribute> = load
        .match_columns(&state.table.replace('"', ""), &names)?
        .into_iter()
        .map(|at| &table.attributes[at])
        .collect();
    let rows = session.run(&format!("{} {}", Inbound::query(table.oid), Merge::arbiters(table.oid))).await?;
    let (own, inbound): (Vec<Inbound>, Vec<Inbound>) =
        Inbound::read(&rows)?.into_iter().partition(|key| key.from_itself);
    let merges = mode == Mode::Upsert || (mode == Mode::Replace && !inbound.is_empty());
    let key = if merges { merge_key(load, &matched, table, &inbound, mode)? } else { Vec::new() };
    let mut fields = fields::choose(load, &matched, &key, true)?;
    let counted = matched
        .iter()
        .filter(|column| column.has_default && !column.generated)
        .map(|column| column.name.clone())
        .collect();

    if merges {
        let mut merge = Merge::new(&state.table, load, &matched, &key, fields.native);
        // ON CONFLICT works out the defaults even of a row that exists, which burns sequence values and trips NOT NULL.
        let whole = table
            .attributes
            .iter()
            .all(|column| column.generated || matched.iter().any(|loaded| loaded.number == column.number));
        let mut numbers: Vec<i16> = key.iter().map(|at| matched[*at].number).collect();
        numbers.sort();
        merge.on_conflict = mode == Mode::Upsert
            && whole
            && tagged(&rows, "arbiter").any(|row| row.json::<Vec<i16>>(1).is_ok_and(|index| index == numbers));
        (merge.prune, merge.refers_to_itself) = ((mode == Mode::Replace).then_some(inbound), !own.is_empty());
        let stage = match (state.may_create_temporary, state.may_create) {
            (true, _) => Some(("TEMP", format!("pg_temp.{}", state.scratch("")))),
            (_, true) => Some(("UNLOGGED", format!("{}.{}", state.schema, state.scratch("")))),
            _ => None,
        };
        match &stage {
            Some((kind, stage)) => session.queue(&format!(
                "CREATE {kind} TABLE {stage} AS SELECT {} FROM {} WITH NO DATA",
                fields.names(),
                state.table
            )),
            None => fields.native = false,
        }
        let stage = stage.map(|(_, stage)| stage);
        return plan(Route::Merge { merge, stage: stage.clone() }, &stage.unwrap_or_default(), fields, counted, false);
    }
    if mode == Mode::Replace
        && state.may_create
        && table.bytes.max(load.bytes.unwrap_or(0)) >= TWIN_BYTES
        && let Some(twin) = Twin::create(session, state, table, fields.names()).await?
    {
        fields.copy.freeze = true;
        let into = twin.table.clone();
        return plan(Route::Twin(twin), &into, fields, counted, false);
    }
    if mode == Mode::Replace {
        session.queue(&format!("DELETE FROM {}", state.table));
    }
    if !own.is_empty() {
        (fields.native, fields.copy.statements) = (false, Statements::One);
    }
    plan(Route::Direct, &state.table, fields, counted, false)
}

fn merge_key(
    load: &Load,
    matched: &[&Attribute],
    table: &Table,
    inbound: &[Inbound],
    mode: Mode,
) -> Result<Vec<usize>> {
    let loaded = |names: &Vec<String>| {
        names.iter().map(|name| matched.iter().position(|column| column.name == *name)).collect::<Option<Vec<_>>>()
    };
    let others = [&table.primary_key]
        .into_iter()
        .chain(inbound.iter().filter(|_| mode == Mode::Replace).map(|key| &key.referenced));
    let mut keys = [load.key.clone()].into_iter().chain(others.filter_map(loaded));
    keys.find(|key| !key.is_empty() && key.iter().all(|at| !matched[*at].generated)).ok_or_else(|| match mode {
        Mode::Upsert => missing_key(),
        _ => Error::new(format!(
            "{} refers to this table, so its rows can be replaced only by key",
            joined(inbound, " and ", |key| key.child.clone())
        ))
        .help("name the columns that identify a row in `to.key`"),
    })
}
