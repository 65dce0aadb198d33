//! Looks at a destination and at what a load would do to it, in a transaction that cannot write.

use engine_contract::{Claim, Error, Incoming, Inspected, Load, Notes, Prepared, Result, Sketch, Token};
use engine_sql::{check_format, history, joined};

use super::evolve::{self, Alterations};
use super::state::State;
use super::{fields, route};
use crate::catalog::{self, Attribute, Table};
use crate::dialect::{name, text};
use crate::session::{SNAPSHOT, Session, code, error, tagged};
use crate::types::PgType;

pub(crate) async fn inspect(mut session: Session, claim: &Claim) -> Result<Inspected> {
    let (state, _) = State::resolve(&mut session, &Claim { rejects: false, ..claim.clone() }, false).await?;
    let queries = if state.has_tables { state.queries() + &state.history() } else { String::new() };
    let (rows, unreadable) = match session.attempt(&format!("{SNAPSHOT}; {queries} {}", state.describe())).await {
        Err(cause) if code(&cause) == "42501" => {
            (session.run(&format!("ROLLBACK; {SNAPSHOT}; {}", state.describe())).await?, Some(error(cause)))
        }
        rows => (rows.map_err(error)?, None),
    };
    tagged(&rows, "state").try_for_each(|row| check_format(row.number(4)))?;
    let found = state.interpret(&mut session, &rows).await?.found;
    session.release("ROLLBACK").await?;
    Ok(Inspected {
        found,
        runs: tagged(&rows, "run").map(|row| history::read(&row.cells()[1..])).collect(),
        unreadable,
    })
}

pub(crate) async fn sketch(mut session: Session, claim: &Claim, load: &Load, notes: &Notes) -> Result<Sketch> {
    let (state, _) = State::resolve(&mut session, claim, false).await?;
    let rows = session.run(&format!("{SNAPSHOT}; {}", state.describe())).await?;
    let mut table = catalog::table(&mut session, &rows).await?;
    let mut sketch = match &mut table {
        Some(table) => of_existing(&mut session, &state, table, load, notes).await?,
        None => of_new(&mut session, &state, load).await?,
    };
    sketch.lacking = lacking(&mut session, &state, table.as_ref(), load, !sketch.ddl.is_empty()).await?;
    session.release("ROLLBACK").await.map(|()| sketch)
}

async fn of_new(session: &mut Session, state: &State, load: &Load) -> Result<Sketch> {
    let (mut lines, key, columns) = (route::new_columns(load)?, load.primary_key(), Vec::from_iter(&load.columns));
    if !load.key.is_empty() {
        lines.push(format!("PRIMARY KEY ({})", joined(&key, ", ", |at| name(&load.columns[*at].name))));
    }
    let mut ddl =
        Vec::from_iter(state.missing_schemas.get(&state.schema).map(|schema| format!("CREATE SCHEMA {schema}")));
    ddl.extend(missing_types(session, &columns).await?);
    ddl.push(format!("CREATE TABLE {} (\n  {}\n)", state.table, lines.join(",\n  ")));
    let mut attributes = new_attributes(session, &columns).await?;
    attributes.iter_mut().zip(columns).for_each(|(attribute, column)| attribute.not_null = !column.source.nullable);
    let fields = fields::choose(load, &Vec::from_iter(&attributes), &key, false)?;
    let staging = (load.loaders > 1).then_some(Token::Null);
    Ok(Sketch { ddl, ..Sketch::new(Prepared { native: fields.native, staging, ..Prepared::of(fields.each) }) })
}

async fn of_existing(
    session: &mut Session,
    state: &State,
    table: &mut Table,
    load: &Load,
    notes: &Notes,
) -> Result<Sketch> {
    let closed = format!("SELECT WHERE pg_relation_is_updatable({}, true) = 0", table.oid);
    if table.kind == "v" && session.first(&closed).await?.is_some() {
        return Err(Error::new("the target is a view that cannot be written").help("name a table in `to.table`"));
    }
    let mut ddl = evolve::new_labels(session, table, load, notes).await?;
    let (found, added) = route::meet(table, load)?;
    let alterations = Alterations::plan(session, table, load, &found, notes).await?;
    ddl.extend(missing_types(session, &added).await?.into_iter().chain(alterations.statement(&state.table)));
    let mut new = new_attributes(session, &added).await?.into_iter();
    let mut attributes: Vec<Attribute> = found.iter().filter_map(|old| old.cloned().or_else(|| new.next())).collect();
    for grown in describe(session, &alterations.widened).await? {
        attributes.iter_mut().filter(|old| old.name == grown.name).for_each(|old| old.ty = grown.ty.clone());
    }
    attributes.iter_mut().for_each(|attribute| attribute.not_null &= !alterations.loosened.contains(&attribute.name));
    let key = if load.mode.is_keyed() { &load.key[..] } else { &[] };
    let fields = fields::choose(load, &Vec::from_iter(&attributes), key, true)?;
    Ok(Sketch { ddl, ..Sketch::new(Prepared { native: fields.native, ..Prepared::of(fields.each) }) })
}

async fn missing_types(session: &mut Session, columns: &[&Incoming]) -> Result<Vec<String>> {
    let mut ddl = Vec::new();
    for ty in fields::user_types(columns)? {
        let Some(definition) = ty.definition.filter(|definition| !ddl.contains(definition)) else { continue };
        let missing = session.first(&format!("SELECT WHERE to_regtype({}) IS NULL", text(&ty.name))).await?;
        ddl.extend(missing.map(|_| definition));
    }
    Ok(ddl)
}

/// The columns as they would be once created. A source's own type may not exist here yet.
async fn new_attributes(session: &mut Session, columns: &[&Incoming]) -> Result<Vec<Attribute>> {
    fields::check_declared(session, columns).await?;
    let (mut own, mut named) = (Vec::new(), Vec::new());
    for column in columns {
        let name = fields::type_name(column)?;
        let ty = PgType::of(&column.source)?.filter(|ty| ty.name == name);
        named.extend(ty.is_none().then(|| (column.name.clone(), name)));
        own.push(ty.map(|ty| Attribute {
            name: column.name.clone(),
            number: 0,
            ty,
            not_null: false,
            unproven: false,
            generated: false,
            has_default: false,
        }));
    }
    let mut described = describe(session, &named).await?.into_iter();
    Ok(own.into_iter().filter_map(|own| own.or_else(|| described.next())).collect())
}

/// From each column's name and type.
async fn describe(session: &mut Session, columns: &[(String, String)]) -> Result<Vec<Attribute>> {
    if columns.is_empty() {
        return Ok(Vec::new());
    }
    let oids = session.run(&joined(columns, ";", |(_, ty)| format!("SELECT {}::regtype::oid::int8", text(ty)))).await?;
    let values = joined(columns.iter().zip(&oids).enumerate(), ", ", |(at, ((column, ty), oid))| {
        let (oid, column) = (oid.number(0), text(column));
        format!("({column}, {at}, {oid}::oid, {}, false, '', false, '')", PgType::modifier_of(oid, ty))
    });
    let source = format!(
        "(VALUES {values}) new (attname, attnum, atttypid, atttypmod, attnotnull, attgenerated, atthasdef, attidentity)"
    );
    let rows = session.run(&catalog::attributes_of(&source)).await?;
    catalog::attributes(session, &rows).await
}

async fn lacking(
    session: &mut Session,
    state: &State,
    table: Option<&Table>,
    load: &Load,
    alters: bool,
) -> Result<Vec<String>> {
    let create_in = |schema: &String| match state.missing_schemas.contains(schema) {
        true => ("CREATE on the database".into(), "has_database_privilege(current_database(), 'CREATE')".into()),
        false => (
            format!("CREATE on schema {schema}"),
            format!("has_schema_privilege({}::regnamespace, 'CREATE')", text(schema)),
        ),
    };
    let on = |table: &str, privilege: &str| {
        let test = if privilege == "DELETE" { "has_table_privilege" } else { "has_any_column_privilege" };
        (format!("{privilege} on {table}"), format!("{test}({}, '{privilege}')", text(table)))
    };
    let mut needs: Vec<(String, String)> = match table {
        Some(_) => load.privileges().into_iter().map(|privilege| on(&state.table, privilege)).collect(),
        None => vec![create_in(&state.schema)],
    };
    needs.extend(table.filter(|_| alters).map(|table| {
        let owns = format!("(SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = {})", table.oid);
        (format!("ownership of {}", state.table), owns)
    }));
    if table.is_some() && (alters || load.needs_stage()) && state.workspace("").is_none() {
        needs.push(("TEMPORARY on the database".into(), "false".into()));
    }
    let [states, runs] = ["state", "runs"].map(|table| format!("{}._engine_{table}", state.home));
    match state.has_tables {
        true => needs.extend([on(&states, "INSERT"), on(&states, "UPDATE"), on(&runs, "INSERT")]),
        false => needs.push(create_in(&state.home)),
    }
    needs.dedup();
    let row = session.one(&format!("SELECT {}", joined(&needs, ", ", |(_, test)| test.clone()))).await?;
    Ok(needs.into_iter().enumerate().filter(|(at, _)| !row.flag(*at)).map(|(_, (need, _))| need).collect())
}
