//! What is particular to MySQL and MariaDB. Each case runs on both, which covers LOAD DATA and its fallback.

mod links;
mod reading;
mod types;
mod writing;

use crate::support::{Db, Kind, Project};

/// A source and a target of one kind, and a project between them.
fn pair(kind: Kind) -> (Db, Db, Project) {
    let (source, target) = (Db::new(kind), Db::new(kind));
    let project = Project::between(&source.url(), &target.url());
    (source, target, project)
}

fn other(kind: Kind) -> Kind {
    if kind == Kind::Mysql { Kind::Mariadb } else { Kind::Mysql }
}

macro_rules! on_both {
    ($($case:ident),* $(,)?) => {
        mod on_mariadb {
            $(#[test] fn $case() { super::$case(crate::support::Kind::Mariadb) })*
        }
        mod on_mysql {
            $(#[test] fn $case() { super::$case(crate::support::Kind::Mysql) })*
        }
    };
}
use on_both;
