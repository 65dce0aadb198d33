//! What is particular to PostgreSQL.

mod reading;
mod replacing;
mod values;

use crate::support::{Db, Kind, Project};

fn pair() -> (Db, Db, Project) {
    let (source, target) = (Db::new(Kind::Postgres), Db::new(Kind::Postgres));
    let project = Project::between(&source.url(), &target.url());
    (source, target, project)
}

/// Every row of a table, as the server prints it.
fn dump(db: &Db, table: &str) -> String {
    db.sql(&format!("select whole::text from {table} whole order by 1"))
}
