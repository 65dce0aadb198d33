//! Queries, splits and marks on a source.

use super::{on_both, pair};
use crate::support::{Kind, Project};

on_both!(
    a_query_means_what_it_does_in_the_client,
    any_ordered_column_splits,
    a_first_run_loads_zero_dates,
    a_timestamp_is_a_cursor,
);

fn a_query_means_what_it_does_in_the_client(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key); insert into t values (1), (2), (3)");
    let query = "query: 'with c as (select id from t) select 0 || 1 as a, sum(id) / 4 as b from c; -- end'";
    project.job(query, "table: t, mode: replace").apply().succeeded();
    assert_eq!(target.sql("select * from t"), "1\t1.5000");
    project.job("query: 'select id, id from t'", "table: u, mode: replace").apply().failed(&["id", "AS"]);

    let files = Project::between(&source.url(), "file:.");
    files.job("query: 'select id from t order by id desc'", "path: t.csv, mode: replace").apply().succeeded();
    let text = std::fs::read_to_string(files.path().join("t.csv")).unwrap();
    assert_eq!(Vec::from_iter(text.lines()), ["id", "3", "2", "1"]);
}

fn any_ordered_column_splits(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql(&format!(
        "set sql_mode = '';
         create table t (id int, e enum('z','m','a','q'), f float, d date not null, s timestamp(6) null, b bit(8),
         x varbinary(9), c varchar(9), h time);
         insert into t select n, nullif(n % 5, 0), n / 7, if(n % 2, 0, date '2024-01-01' + interval n day),
         if(n % 3, from_unixtime(1e9 + n / 3), 0), n % 200, unhex(hex(n * 77)), elt(n % 6, 'a', 'A', 'b ', 'B', '\\\\'),
         sec_to_time(n * 999 - 99999) from {}",
        source.numbers(1, 300)
    ));
    for column in ["e", "f", "d", "s", "b", "x", "c", "h"] {
        project.job_with("parallelism: 4", &format!("table: t, split_by: {column}"), "table: t, mode: replace");
        assert!(project.apply().succeeded()["splits"].as_u64() > Some(1), "{column}");
        assert_eq!(target.sql("select count(*), count(distinct id) from t"), "300\t300", "{column}");
    }
}

fn a_first_run_loads_zero_dates(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql(
        "set sql_mode = ''; create table t (id int primary key, d datetime not null, s timestamp null);
         insert into t values (1, 0, 0), (2, '2020-01-01', '2020-01-01')",
    );
    let reads = ["where: d > << last_run >>", "where: \"s >= '<< last_run >>'\"", "cursor: d", "cursor: s"];
    for (at, read) in reads.iter().enumerate() {
        project.job(&format!("table: t, {read}"), &format!("table: t{at}, mode: upsert"));
        assert_eq!(project.apply().written(), 2, "{read}");
        assert_eq!(project.apply().written(), 0, "{read}");
        assert_eq!(target.sql(&format!("select d from t{at} where id = 1")), "0000-00-00 00:00:00");
    }
}

fn a_timestamp_is_a_cursor(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key, s timestamp(6) null, key (s))");
    project.job("table: t, cursor: s", "table: t, mode: append");
    for id in 1..=3 {
        source.sql(&format!("insert into t values ({id}, from_unixtime(1700000000.00000{id}))"));
        assert_eq!(project.apply().written(), 1);
    }
    assert_eq!(target.sql("select * from t order by id"), source.sql("select * from t order by id"));
}
