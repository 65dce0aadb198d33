//! Marks, windows, deletes, history and the rest of a load that needs no repair, on every kind of database.

/// Runs each function once for each kind.
macro_rules! on {
    ([$($kind:ident: $variant:ident),*] $cases:tt) => {
        $(on!(@one $kind $variant $cases);)*
    };
    (@one $kind:ident $variant:ident {$($case:ident),* $(,)?}) => {
        mod $kind {
            $(#[test]
            fn $case() {
                super::$case(crate::support::Kind::$variant);
            })*
        }
    };
    (servers $cases:tt) => {
        on!([on_postgres: Postgres, on_mariadb: Mariadb, on_mysql: Mysql] $cases);
    };
    ($($case:ident),* $(,)?) => {
        on!([postgres: Postgres, mariadb: Mariadb, mysql: Mysql, sqlite: Sqlite] {$($case),*});
    };
}

mod backfill;
mod columns;
mod examples;
mod history;
mod keys;
mod late;
mod many;
mod model;
mod patience;
mod refresh;
mod refusals;
mod rejects;
mod removal;
mod scripts;
mod windows;
mod zones;

use serde_json::Value;

use crate::support::{Db, Kind, Project, Rows, assert_mentions};

/// Two databases of one kind, and a project between them.
struct Pair {
    source: Db,
    target: Db,
    project: Project,
}

/// `STAMP`, `SERIAL` and `NOW` stand for each database's own words.
fn dialect(db: &Db, sql: &str) -> String {
    let (serial, now) = match db.kind {
        Kind::Postgres => ("serial primary key", "localtimestamp"),
        Kind::Sqlite => ("integer primary key autoincrement", "strftime('%Y-%m-%d %H:%M:%f')"),
        _ => ("int auto_increment primary key", "now(6)"),
    };
    sql.replace("STAMP", &db.timestamp(6)).replace("SERIAL", serial).replace("NOW", now)
}

impl Pair {
    fn new(kind: Kind, source_sql: &str) -> Self {
        Self::between(kind, kind, source_sql)
    }

    fn between(from: Kind, to: Kind, source_sql: &str) -> Self {
        let (source, target) = (Db::new(from), Db::new(to));
        if from == Kind::Sqlite {
            source.sql("pragma journal_mode = wal");
        }
        let pair = Self { project: Project::between(&source.url(), &target.url()), source, target };
        pair.write(source_sql);
        pair
    }

    /// Runs statements on the source.
    #[track_caller]
    fn write(&self, sql: &str) {
        self.source.sql(&dialect(&self.source, sql));
    }

    #[track_caller]
    fn prepare(&self, sql: &str) {
        self.target.sql(&dialect(&self.target, sql));
    }

    fn source_link(&self, keys: &str) {
        self.project.links(&format!("url: {:?}, {keys}", self.source.url()), &format!("url: {:?}", self.target.url()));
    }

    /// `rows` are the lines of [`Rows::of`], and `columns` are separated by spaces.
    #[track_caller]
    fn holds(&self, table: &str, columns: &str, rows: &[&str]) {
        assert_eq!(self.target.rows(table, &Vec::from_iter(columns.split(' '))), Rows::of(rows));
    }

    #[track_caller]
    fn mirrors(&self, table: &str, columns: &str) {
        let columns = Vec::from_iter(columns.split(' '));
        assert_eq!(self.target.rows(table, &columns), self.source.rows(table, &columns));
    }
}

#[track_caller]
fn warns(report: &Value, words: &[&str]) {
    assert_mentions(&report["warnings"].to_string(), words);
}

/// Midnight in UTC, this many days before today's.
fn days_ago(days: i64) -> String {
    let today = engine_contract::value::calendar::now() / engine_contract::value::calendar::DAY;
    engine_contract::Value::Date((today - days) as i32).to_string()
}
