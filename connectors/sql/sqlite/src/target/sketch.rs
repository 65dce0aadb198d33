//! Looks at a table and at what a load would do to it. It writes nothing, and creates no file.

use engine_contract::{Claim, Inspected, Load, Notes, Result, Sketch, Type};
use engine_sql::quoted;

use super::existing::Existing;
use super::plan::Plan;
use super::state::Run;
use crate::catalog;
use crate::file::Database;
use crate::types::Affinity;

pub async fn inspect(database: &Database, claim: &Claim, notes: Notes) -> Result<Inspected> {
    let (run, claim) = (Run::new(claim)?, claim.clone());
    if database.require_file().is_err() {
        return Ok(Inspected { found: run.unmarked(None), ..Inspected::default() });
    }
    let looking = database.peek(move |db| {
        let _snapshot = db.unchecked_transaction()?;
        let table = Existing::read(db, &run.table)?.map(|existing| existing.table);
        if !catalog::exists(db, "SELECT 1 FROM main.sqlite_schema WHERE name = '_engine_runs'", [])? {
            return Ok(Inspected { found: run.unmarked(table.as_ref()), ..Inspected::default() });
        }
        let (found, _) = run.look(db, &claim, table.as_ref(), &notes)?;
        Ok(Inspected { found, runs: run.history(db)?, unreadable: None })
    });
    looking.await
}

pub async fn sketch(database: &Database, claim: &Claim, load: &Load, notes: &Notes) -> Result<Sketch> {
    let name = Run::new(claim)?.table;
    let (table, (mut existing, mut closed)) = (name.clone(), (None, false));
    if database.require_file().is_ok() {
        (existing, closed) =
            database.peek(move |db| Ok((Existing::read(db, &table)?, db.is_readonly("main")?))).await?;
    }
    let (plan, prepared) = Plan::new(&name, existing, load, notes)?;
    let mut sketch = Sketch::new(prepared);
    sketch.ddl = match plan.existing {
        Some(_) => plan.evolution.ddl(&plan.sql_name()),
        None => vec![format!(
            "CREATE TABLE {} {}",
            quoted(&name, '"'),
            plan.definition(|at| quoted(&plan.columns[at].name, '"'))
        )],
    };
    sketch.lacking.extend(closed.then(|| format!("permission to write `{}`", database.path.display())));
    for column in
        plan.columns.iter().filter(|column| matches!(column.slot.affinity, Affinity::Numeric | Affinity::Real))
    {
        if matches!(column.source, Type::Decimal { precision: 16.., .. } | Type::Numeric) && !column.slot.keeps_text {
            notes.warn(format!(
                "SQLite keeps `{}` ({}) as a float, so a decimal of over 15 digits can fail",
                column.name, column.declared
            ));
        }
    }
    Ok(sketch)
}
