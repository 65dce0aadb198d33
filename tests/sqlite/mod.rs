//! What is particular to SQLite: loose types, text timestamps and locks on whole files.

mod files;
mod marks;
mod tables;
mod values;

use crate::support::{Db, Kind, Outcome, Project};

/// A source, a target and a project between them.
struct Pair {
    source: Db,
    target: Db,
    project: Project,
}

impl Pair {
    fn new(source: Kind, target: Kind) -> Self {
        let (source, target) = (Db::new(source), Db::new(target));
        Self { project: Project::between(&source.url(), &target.url()), source, target }
    }

    fn of_files() -> Self {
        Self::new(Kind::Sqlite, Kind::Sqlite)
    }

    fn apply(&self, from: &str, to: &str) -> Outcome {
        self.project.job(from, to).apply()
    }
}
