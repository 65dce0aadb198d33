//! `--full-refresh` while something holds rows back.

use super::windows::{daily, since};
use super::{Pair, days_ago};
use crate::support::Kind;

fn it_replaces_every_window(kind: Kind) {
    let pair = daily(kind, 4);
    pair.project.job_with(&since(4, ""), "table: t", "table: t, mode: append").apply().succeeded();
    pair.project.job_with(&since(3, "delay: 1d"), "table: t", "table: t, mode: append");
    pair.project.apply_with(&["--full-refresh"]).succeeded();
    pair.holds("t", "id", &["2", "3"]);
    pair.project.job_with(&since(3, "delay: 9d"), "table: t", "table: t, mode: append");
    pair.project.apply_with(&["--full-refresh"]).failed(&["no window"]);
    pair.project.job_with(&since(3, ""), "table: t", "table: t, mode: append").apply().succeeded();
    pair.holds("t", "id", &["1", "2", "3"]);
}

fn it_keeps_the_guard_against_an_empty_source(kind: Kind) {
    let pair = daily(kind, 1);
    pair.project.job("table: t, cursor: at", "table: t, mode: upsert, deletes: delete").apply().succeeded();
    pair.write("delete from t");
    pair.project.apply_with(&["--full-refresh"]).failed(&["allow_empty"]);
    pair.holds("t", "id", &["0", "1"]);
}

on!(it_replaces_every_window, it_keeps_the_guard_against_an_empty_source);

fn it_loads_what_the_old_mark_had_passed(kind: Kind) {
    for (keys, from) in [(since(3, ""), "table: t"), (String::new(), "table: t, cursor: id")] {
        let pair = daily(kind, 3);
        pair.write("delete from t where id = 0");
        pair.project.job_with(&keys, from, "table: t, mode: append").apply().succeeded();
        let mut late = pair.source.session();
        late.sql(&format!("begin; insert into t values (7, '{} 01:00:00', 'late')", days_ago(0)));
        pair.write("insert into t (id) values (8)");
        pair.project.apply_with(&["--full-refresh"]).succeeded();
        pair.holds("t", "id", &["1", "2", "3"]);
        late.sql("commit");
        assert_eq!(pair.project.apply().written(), if keys.is_empty() { 2 } else { 0 });
    }
}

on!(servers { it_loads_what_the_old_mark_had_passed });

#[test]
fn it_does_not_trust_a_mark_that_the_source_no_longer_reaches() {
    let pair = Pair::new(Kind::Postgres, "create table t (id int primary key); insert into t values (100)");
    pair.project.job("table: t, cursor: id", "table: t, mode: append").apply().succeeded();
    pair.write("delete from t; insert into t values (2)");
    let mut late = pair.source.session();
    late.sql("begin; insert into t values (1)");
    pair.project.apply_with(&["--full-refresh"]).succeeded();
    late.sql("commit");
    pair.project.apply().succeeded();
    pair.mirrors("t", "id");
}
