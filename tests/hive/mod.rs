//! Hive tables, through a real metastore. Spark SQL reads what the engine wrote, and writes what it reads.

mod reading;
mod writing;

use crate::support::{Db, Hive, Kind, Outcome, Project};

/// A database, a Hive database, and a project that goes either way.
struct Both {
    db: Db,
    hive: Hive,
    project: Project,
}

impl Both {
    fn new(kind: Kind, hive: Hive) -> Self {
        Self { db: Db::new(kind), hive, project: Project::default() }
    }

    fn postgres(sql: &str) -> Self {
        let both = Self::new(Kind::Postgres, Hive::on_disk());
        both.db.sql(sql);
        both
    }

    fn between(&self, from: &str, to: &str) -> &Project {
        self.project.links(&format!("url: {from:?}"), &format!("url: {to:?}"))
    }

    fn write(&self, from: &str, to: &str) -> Outcome {
        self.between(&self.db.url(), &self.hive.url()).job(from, to).apply()
    }

    /// Into the database's table `back`.
    fn read(&self, from: &str) -> Outcome {
        self.db.sql("drop table if exists back");
        self.between(&self.hive.url(), &self.db.url()).job(from, "table: back, mode: replace").apply()
    }
}
