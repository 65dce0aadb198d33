//! `engine verify`, where a difference is easy to miss or to imagine.

use serde_json::json;

use super::engine;
use super::verify::{differences, equal};
use crate::support::{Kind, Pair, assert_mentions, warns};

fn a_log_keeps_older_versions_once(kind: Kind) {
    let pair = Pair::new(kind, "create table t (id int primary key, n int); insert into t values (1, 1), (2, 2)");
    pair.project.job("table: t, cursor: n", "table: t, mode: append").apply().succeeded();
    pair.write("update t set n = 3 where id = 1");
    pair.project.apply().succeeded();
    equal(&pair);
    pair.prepare("insert into t values (1, 1)");
    assert_eq!(differences(&pair).len(), 1);
    pair.prepare("delete from t where id = 1; insert into t values (1, 1)");
    assert_mentions(&differences(&pair)[0], &["missing id = 1"]);
}

fn booleans_from_a_file_load_twice_and_are_equal(kind: Kind) {
    let pair = Pair::new(kind, "select 1");
    pair.project.write("in/t.csv", "id,v\n0,true\n1,false\n");
    pair.project.links("url: file:in", &format!("url: {:?}", pair.target.url()));
    for _ in 0..2 {
        pair.project.job("path: t.csv", "table: t, mode: replace").apply().succeeded();
        equal(&pair);
    }
    assert_eq!(pair.target.sql("select id from t where v"), "0");
}

on!(a_log_keeps_older_versions_once, booleans_from_a_file_load_twice_and_are_equal);

#[test]
fn a_renamed_job_still_owns_its_table() {
    let pair = Pair::new(Kind::Sqlite, "create table t (id int primary key); insert into t values (1)");
    pair.project.job_with("state_id: old", "table: t, cursor: id", "table: t, mode: upsert").apply().succeeded();
    pair.project.job("table: t, cursor: id", "table: t, mode: upsert").apply().succeeded();
    pair.prepare("insert into t values (0)");
    assert_eq!(differences(&pair), ["extra id = 0"]);
}

#[test]
fn an_untyped_value_keeps_its_class() {
    let pair = Pair::new(
        Kind::Sqlite,
        "create table t (id int primary key, v); insert into t values (1, 1), (2, 2.5), (3, 'x')",
    );
    pair.project.job("table: t", "table: t, mode: replace").apply().succeeded();
    equal(&pair);
    pair.prepare("update t set v = iif(id = 2, cast(v as blob), cast(v as text))");
    assert_eq!(differences(&pair), ["changed id = 1 v", "changed id = 2 v"]);
}

#[test]
fn a_zero_date_in_the_target_is_no_null() {
    let pair = Pair::between(
        Kind::Postgres,
        Kind::Mariadb,
        "create table t (id int primary key, d date); insert into t values (1, null)",
    );
    let [source, target] = [&pair.source, &pair.target].map(|db| format!("url: {:?}", db.url()));
    pair.project.links(&source, &format!("{target}, zero_dates: to_null"));
    pair.project.job("table: t", "table: t, mode: replace").apply().succeeded();
    pair.prepare("set sql_mode = ''; update t set d = '0000-00-00'");
    assert_mentions(&differences(&pair).join(" "), &["in the target: ", "0000-00-00"]);
}

#[test]
fn a_row_of_nulls_in_a_file_counts() {
    let pair = Pair::new(Kind::Sqlite, "create table t (a int, b int); insert into t values (1, 1), (null, null)");
    pair.project.links(&format!("url: {:?}", pair.source.url()), "url: file:lake");
    for from in ["table: t", "table: t, columns: a"] {
        pair.project.job(from, "path: t.csv, mode: replace").apply().succeeded();
        assert_eq!(equal(&pair)["target_rows"], 2);
    }
}

#[test]
fn added_columns_and_parsed_text_are_accounted_for() {
    let pair =
        Pair::new(Kind::Postgres, "create table t (id int primary key, ip text); insert into t values (1, '::1')");
    let to =
        "table: t, mode: upsert, key: [id, run], add_columns: { run: << run_id >>, zone: eu }, types: { ip: inet }";
    pair.project.job("table: t", to).apply().succeeded();
    equal(&pair);
    pair.write("update t set ip = '::0001'");
    pair.prepare("alter table t drop column zone");
    let verdict = engine(&pair.project, "verify", &[]).expect(1).job("copy");
    assert_eq!(verdict["missing_columns"], json!(["zone"]));
    warns(&verdict, &["may spell the same value differently"]);
}
