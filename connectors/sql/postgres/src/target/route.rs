//! Chooses by the catalog how rows get into a table, and sets that up.

use std::sync::Arc;

use engine_contract::depot::Need;
use engine_contract::{Error, Incoming, Load, Mode, Notes, Prepared, Result};
use engine_sql::{joined, missing_key, region};

use super::copy::{Copy, Statements};
use super::depot::Depot;
use super::evolve::Alterations;
use super::fields::{self, Fields};
use super::inbound::Inbound;
use super::merge::Merge;
use super::staged::Staged;
use super::state::State;
use super::twin::Twin;
use crate::catalog::{self, Attribute, Table};
use crate::dialect::{Pg, name};
use crate::session::{Row, Session, tagged};

/// Below this, deleting the rows costs less than a twin, and keeps the table itself.
const TWIN_BYTES: u64 = 8 << 20;
const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

pub(super) enum Route {
    /// A new table, made in the transaction or renamed into place. It has a `merge` if it gets a key.
    Create {
        merge: Option<Merge>,
    },
    /// Straight into the table, which under `replace` is emptied by DELETE: at once, or by `delete` if rows wait in a depot.
    Direct {
        delete: Option<String>,
    },
    Twin(Twin),
    /// Without a `stage`, each batch is merged as it comes.
    Merge {
        merge: Merge,
        stage: Option<String>,
    },
    Staged(Box<Staged>),
}

pub(super) struct Plan {
    pub route: Route,
    pub copy: Arc<Copy>,
    /// Loaded columns that may draw on a sequence.
    pub counted: Vec<String>,
    /// Takes the rows from a depot to where the route expects them.
    pub gather: Option<String>,
}

impl Plan {
    pub fn has_depot(&self) -> bool {
        self.copy.ledger.is_some()
    }
}

/// The route's own table is the depot's.
fn in_depot(route: Route, depot: &Depot, mut fields: Fields, counted: Vec<String>) -> Result<(Plan, Prepared)> {
    (fields.copy.ledger, fields.copy.freeze) = (Some(depot.ledger.clone()), false);
    plan(route, &depot.table, fields, counted, true)
}

/// The rows go on from the depot to `into` when they are sealed.
fn through_depot(
    session: &mut Session,
    (route, into): (Route, &str),
    depot: &Depot,
    fields: Fields,
    counted: Vec<String>,
) -> Result<(Plan, Prepared)> {
    let columns = fields.names();
    depot.create_like(session, into, &columns);
    let gather =
        format!("INSERT INTO {into} ({columns}) OVERRIDING SYSTEM VALUE SELECT {columns} FROM {}", depot.table);
    let (plan, prepared) = in_depot(route, depot, fields, counted)?;
    Ok((Plan { gather: Some(gather), ..plan }, prepared))
}

/// The rows wait for the merge in the depot or in a stage, if the account may create one.
fn through_merge(
    session: &mut Session,
    state: &State,
    merge: Merge,
    depot: Option<&Depot>,
    mut fields: Fields,
    counted: Vec<String>,
) -> Result<(Plan, Prepared)> {
    let (table, columns) = (&state.table, fields.names());
    if let Some(depot) = depot {
        depot.create_like(session, table, &columns);
        return in_depot(Route::Merge { merge, stage: Some(depot.table.clone()) }, depot, fields, counted);
    }
    let Some((kind, stage)) = state.workspace("") else {
        fields.native = false;
        return plan(Route::Merge { merge, stage: None }, "", fields, counted, false);
    };
    session.queue(&format!("CREATE {kind} TABLE {stage} AS SELECT {columns} FROM {table} WITH NO DATA"));
    plan(Route::Merge { merge, stage: Some(stage.clone()) }, &stage, fields, counted, false)
}

fn plan(route: Route, into: &str, fields: Fields, counted: Vec<String>, staged: bool) -> Result<(Plan, Prepared)> {
    let copy = Copy { into: format!("{into} ({})", fields.names()), ..fields.copy };
    let staging = staged.then(|| serde_json::to_value(&copy)).transpose()?;
    let wants_keys = matches!(&route, Route::Staged(staged) if staged.keys.is_some());
    Ok((
        Plan { route, copy: Arc::new(copy), counted, gather: None },
        Prepared { fields: fields.each, native: fields.native, staging, wants_keys },
    ))
}

/// The columns of a new table, as DDL.
pub(super) fn new_columns(load: &Load) -> Result<Vec<String>> {
    load.refuse_collisions(|name| name[..name.floor_char_boundary(63)].into())?;
    if let Some(Incoming { name, .. }) = load.columns.iter().find(|column| SYSTEM_COLUMNS.contains(&&*column.name)) {
        return Err(Error::new(format!("PostgreSQL keeps the column name `{name}` for itself"))
            .help("give the column another name with `to.rename`"));
    }
    let primary_key = load.primary_key();
    let required = load
        .columns
        .iter()
        .enumerate()
        .map(|(at, column)| (column, !column.source.nullable || primary_key.contains(&at)));
    fields::definitions(&Vec::from_iter(required))
}

/// The table's column for each incoming one that it has, and the incoming ones that it lacks.
pub(super) fn meet<'a>(table: &'a Table, load: &'a Load) -> Result<(Vec<Option<&'a Attribute>>, Vec<&'a Incoming>)> {
    if !matches!(table.kind.as_str(), "r" | "p" | "v" | "f") {
        return Err(Error::new("the target's name is that of a sequence, an index, a type or a materialized view")
            .help("name a table in `to.table`"));
    }
    let names = Vec::from_iter(table.attributes.iter().map(|attribute| attribute.name.as_str()));
    let found: Vec<_> = load.place_columns(&names)?.into_iter().map(|at| Some(&table.attributes[at?])).collect();
    let added =
        load.columns.iter().zip(&found).filter(|(_, found)| found.is_none()).map(|(column, _)| column).collect();
    Ok((found, added))
}

/// A transaction is open. With `staging`, it is committed, so that other loaders can see that table.
pub(super) async fn into_new(
    session: &mut Session,
    state: &State,
    staging: Option<&str>,
    depot: Option<&Depot>,
    load: &Load,
) -> Result<(Plan, Prepared)> {
    let (columns, primary_key) = (new_columns(load)?, load.primary_key());
    fields::provide_types(session, &Vec::from_iter(&load.columns)).await?;
    let table = depot.map(|depot| &*depot.table).or(staging).unwrap_or(&state.table);
    let create = format!("CREATE TABLE {table} ({})", columns.join(", "));
    match depot {
        Some(depot) => depot.create(session, "", &create),
        None => session.queue(&create),
    }
    let rows = session.run(&catalog::attributes_of_new(table)).await?;
    let attributes = catalog::attributes(session, &rows).await?;
    if staging.is_some() {
        session.run("COMMIT").await?;
    }
    let matched: Vec<&Attribute> = attributes.iter().collect();
    let mut fields = fields::choose(load, &matched, &primary_key, false)?;
    fields.copy.freeze = staging.is_none() && load.careful.is_none();
    let merge = (!load.key.is_empty()).then(|| Merge::new(&state.table, load, &matched, &load.key, &fields));
    match depot {
        Some(depot) => in_depot(Route::Create { merge }, depot, fields, Vec::new()),
        None => plan(Route::Create { merge }, table, fields, Vec::new(), staging.is_some()),
    }
}

/// A plan that takes the `depot` has changed no row yet, so its transaction may be committed.
pub(super) async fn into_existing(
    session: &mut Session,
    state: &State,
    table: &Table,
    depot: Option<&Depot>,
    load: &Load,
    notes: &Notes,
) -> Result<(Plan, Prepared)> {
    let (mode, (found, added)) = (load.mode, meet(table, load)?);
    let alterations = Alterations::plan(session, table, load, &found, notes).await?;
    fields::provide_types(session, &added).await?;
    let matched: Vec<&Attribute> = found.iter().copied().flatten().collect();
    let counted = matched
        .iter()
        .filter(|column| column.has_default && !column.generated)
        .map(|column| column.name.clone())
        .collect();
    let rows = session.run(&format!("{} {}", Inbound::query(table.oid), Merge::arbiters(table.oid))).await?;
    let inbound = Inbound::read(&rows)?;

    let partial = mode == Mode::Replace && !load.replaces_all();
    let picks_latest = mode == Mode::Replace && !load.key.is_empty() && !load.key_is_unique && load.cursor.is_some();
    if load.needs_stage()
        || (picks_latest && state.workspace("").is_some())
        || alterations.statement(&state.table).is_some()
        || (partial && (!inbound.is_empty() || (load.rows_move && state.workspace("").is_some())))
    {
        let load = if inbound.is_empty() { load.clone() } else { load.or_keyed_by(&table.primary_key) };
        let children = inbound.iter().map(Inbound::as_child).collect();
        let (staged, fields) = Staged::create(session, state, load, &found, alterations, children).await?;
        let into = staged.table.clone();
        return match depot.filter(|depot| depot.is_worth(Need::Worthwhile)) {
            Some(depot) => through_depot(session, (Route::Staged(staged.into()), &into), depot, fields, counted),
            None => plan(Route::Staged(staged.into()), &into, fields, counted, false),
        };
    }
    if partial && load.rows_move {
        notes.warn(engine_sql::unmoved_rows("TEMPORARY on the database"));
    }
    let (own, inbound): (Vec<Inbound>, Vec<Inbound>) = inbound.into_iter().partition(|key| key.from_itself);
    let merges = mode == Mode::Upsert || (mode == Mode::Replace && !inbound.is_empty());
    let key = if merges { merge_key(load, &matched, table, &inbound, mode)? } else { Vec::new() };
    let mut fields = fields::choose(load, &matched, &key, true)?;

    if merges {
        let mut merge = Merge::new(&state.table, load, &matched, &key, &fields);
        merge.on_conflict = mode == Mode::Upsert && suits_on_conflict(table, &matched, &key, &rows);
        (merge.prune, merge.refers_to_itself) = ((mode == Mode::Replace).then_some(inbound), !own.is_empty());
        return through_merge(session, state, merge, depot, fields, counted);
    }
    if load.replaces_all()
        && state.may_create
        && table.bytes.max(load.bytes.unwrap_or(0)) >= TWIN_BYTES
        && let Some(mut twin) = Twin::design(session, state, table, fields.names()).await?
    {
        // Only FREEZE shows the rows to a reader whose snapshot is older, and a standby's cannot be looked for.
        match depot {
            Some(depot) if !twin.has_standbys => {
                twin.load_in(depot, state, session);
                return in_depot(Route::Twin(twin), depot, fields, counted);
            }
            Some(depot) if depot.is_worth(Need::Required) => {}
            _ => {
                session.queue(&twin.definition(state));
                fields.copy.freeze = true;
                let into = twin.table.clone();
                return plan(Route::Twin(twin), &into, fields, counted, false);
            }
        }
    }
    let delete = (mode == Mode::Replace).then(|| {
        let region = region(&Pg, &load.region, |at| (name(&matched[at].name), matched[at].ty.logical()));
        format!("DELETE FROM {} WHERE {region}", state.table)
    });
    // An INSERT would follow a rule, which COPY does not.
    let rule = format!("SELECT FROM pg_rewrite WHERE ev_class = {} AND ev_type = '3'", table.oid);
    if let Some(depot) = depot.filter(|depot| depot.is_worth(Need::Worthwhile))
        && session.first(&rule).await?.is_none()
    {
        return through_depot(session, (Route::Direct { delete }, &state.table), depot, fields, counted);
    }
    delete.iter().for_each(|delete| session.queue(delete));
    if !own.is_empty() {
        (fields.native, fields.copy.statements) = (false, Statements::One);
    }
    plan(Route::Direct { delete: None }, &state.table, fields, counted, false)
}

/// ON CONFLICT needs a unique index on the key, and every column loaded: it works out the defaults even of a row that
/// exists, which burns sequence values and trips NOT NULL. `rows` holds those of [`Merge::arbiters`].
fn suits_on_conflict(table: &Table, matched: &[&Attribute], key: &[usize], rows: &[Row]) -> bool {
    let is_loaded = |column: &Attribute| matched.iter().any(|loaded| loaded.number == column.number);
    let mut numbers: Vec<i16> = key.iter().map(|at| matched[*at].number).collect();
    numbers.sort();
    !table.is_inherited()
        && table.attributes.iter().all(|column| column.generated || is_loaded(column))
        && tagged(rows, "arbiter").any(|row| row.json::<Vec<i16>>(1).is_ok_and(|index| index == numbers))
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
