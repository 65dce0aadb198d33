//! `engine verify`.

use serde_json::{Value, json};

use super::engine;
use crate::support::{Kind, Pair, assert_mentions, days_ago, warns};

#[track_caller]
pub fn equal(pair: &Pair) -> Value {
    let verdict = engine(&pair.project, "verify", &[]).succeeded();
    assert_eq!(verdict["equal"], true);
    verdict
}

/// Each difference as its kind, its key and its columns.
#[track_caller]
pub fn differences(pair: &Pair) -> Vec<String> {
    let verdict = engine(&pair.project, "verify", &[]).expect(1).json()["jobs"][0].clone();
    assert_eq!(verdict["error"], Value::Null);
    let each = verdict["differences"].as_array().unwrap().iter().map(|found| {
        let columns =
            found["columns"].as_array().unwrap().iter().map(|column| format!(" {}", column["name"].as_str().unwrap()));
        format!("{} {}{}", found["kind"].as_str().unwrap(), found["key"].as_str().unwrap(), String::from_iter(columns))
    });
    each.collect()
}

fn it_names_keys_and_columns_from_every_kind(kind: Kind) {
    for from in [Kind::Postgres, Kind::Mysql, Kind::Sqlite] {
        let pair = Pair::between(from, kind, "create table t (id int primary key, name varchar(9), total decimal(12,4), f double precision, at STAMP);
            insert into t values (1, 'a', 1.5, 0.1, '2024-01-01 10:00:00.000001'), (2, '', null, null, null), (3, 'c', 3, 3, null), (4, 'd', 4, 4, null), (5, 'é', 5, 5, null)");
        pair.project.job("table: t", "table: t, mode: replace, rename: { name: who }");
        engine(&pair.project, "verify", &[]).failed(&["does not exist"]);
        pair.project.apply().succeeded();
        assert_eq!(equal(&pair)["source_rows"], 5);
        pair.prepare("update t set total = '1.5001', at = '2024-01-01 10:00:00' where id = 1; update t set who = null where id = 2;
            update t set who = 'C' where id = 3; update t set id = 6 where id = 4; update t set who = 'é ' where id = 5");
        let expected = [
            "missing id = 4",
            "extra id = 6",
            "changed id = 1 total at",
            "changed id = 2 who",
            "changed id = 3 who",
            "changed id = 5 who",
        ];
        assert_eq!(differences(&pair), expected, "{from:?}");
    }
}

fn rows_with_no_key_are_counted(kind: Kind) {
    let pair = Pair::between(
        Kind::Postgres,
        kind,
        "create table t (a text, b text); insert into t values ('x', 'y'), ('x', 'y'), ('X', 'y'), ('ab', 'c'), (null, null)",
    );
    pair.project.job("table: t", "table: t, mode: replace").apply().succeeded();
    equal(&pair);
    pair.write("insert into t values ('x', 'y'); update t set a = 'a', b = 'bc' where a = 'ab'");
    assert_eq!(
        differences(&pair),
        [r#"missing a = "x", b = "y""#, r#"missing a = "a", b = "bc""#, r#"extra a = "ab", b = "c""#]
    );
}

fn it_honours_where_hash_and_scope(kind: Kind) {
    let pair = Pair::new(
        kind,
        "create table t (id int primary key, ssn varchar(20), shard int); insert into t values (1, 'hidden-1', 1), (2, 'hidden-2', 2), (3, 'hidden-3', 3)",
    );
    let from = "table: t, where: shard = << item >>, exclude_columns: shard, hash: { columns: ssn, key: k }";
    pair.project
        .job_with(
            "for_each: [1, 2]",
            from,
            "table: t, mode: replace, scope: { part: << item >> }, add_columns: { run: << run_id >> }",
        )
        .apply()
        .expect(0);
    equal(&pair);
    pair.write("update t set ssn = 'hidden-9' where id <> 2");
    assert_eq!(differences(&pair), ["changed part = 1, id = 1 ssn"]);
    let outcome = pair.project.run(&["verify", "."]);
    assert!(outcome.stdout.contains("copy.2: equal") && !(outcome.stdout + &outcome.stderr).contains("hidden"));
}

fn rows_past_the_mark_are_no_difference(kind: Kind) {
    for (from, to) in [
        ("cursor: at", "upsert, deletes: soft"),
        ("cursor: at", "scd2, deletes: delete"),
        ("cursor: at, start: 2024-01-01", "upsert, deletes: delete"),
        ("where: at > << last_run >>", "upsert, deletes: delete"),
    ] {
        let pair = Pair::new(kind, "create table t (id int primary key, v int, at STAMP);
            insert into t values (1, 1, '2024-01-01 00:00:00'), (2, 2, '2024-01-02 00:00:00'), (3, 3, '2024-01-03 00:00:00'), (4, 4, '2020-01-01 00:00:00'), (5, 5, '2024-01-01 00:00:00')");
        pair.project.job(&format!("table: t, {from}"), &format!("table: t, mode: {to}")).apply().succeeded();
        pair.write("delete from t where id = 5; update t set v = 0, at = '2024-01-04 00:00:00' where id = 3");
        if from.starts_with("where") {
            pair.write("update t set at = NOW where id = 3");
        }
        pair.project.apply().succeeded();
        pair.write("update t set v = 9, at = NOW where id = 1; insert into t values (6, 6, NOW)");
        if from.starts_with("cursor") {
            pair.write("insert into t values (7, 7, '2024-01-04 00:00:00')");
        }
        assert!(equal(&pair)["pending"].as_u64() >= Some(2), "{from} {to}");
        pair.write("update t set v = 9 where id = 2");
        assert_eq!(differences(&pair), ["changed id = 2 v"], "{from} {to}");
    }
}

fn only_the_done_windows_count(kind: Kind) {
    let rows = Vec::from_iter((0..4).map(|ago| format!("({ago}, '{} 12:00:00')", days_ago(ago)))).join(", ");
    let pair = Pair::new(kind, &format!("create table t (id int primary key, at STAMP); insert into t values {rows}"));
    let window = format!("window: {{ column: at, every: 1d, first: {} }}", days_ago(2));
    pair.project.job_with(&window, "table: t", "table: t, mode: replace").apply().succeeded();
    pair.prepare("insert into t values (9, '2020-01-01 00:00:00')");
    assert_eq!(equal(&pair)["target_rows"], 2);
    pair.write("delete from t");
    assert_eq!(differences(&pair), ["extra id = 1", "extra id = 2"]);
}

fn the_latest_of_a_repeated_key_counts(kind: Kind) {
    let pair = Pair::new(kind, "create table t (id int, v int, n int); insert into t values (1, 1, 1), (1, 2, 2)");
    pair.project.job("table: t, cursor: n", "table: t, mode: upsert, key: id").apply().succeeded();
    equal(&pair);
    pair.prepare("update t set v = 1, n = 1");
    assert_eq!(differences(&pair), ["changed id = 1 v n"]);
}

fn every_type_equals_its_copy(kind: Kind) {
    let pair = Pair::between(
        Kind::Postgres,
        kind,
        r#"create table t (id int primary key, b bool, r real, n numeric, c char(5), y bytea, d date, t time,
            z timestamptz, i interval, u uuid, j json, k jsonb, a int[]);
        insert into t values (1, true, 0.1, 1.50, 'ab', '\x00ff', '2024-02-29', '10:00:00.5', '2024-01-01 00:00+08', '1 mon 2 days', gen_random_uuid(), '{"b": 1,  "a": [1.0]}', '{"b":1}', '{1,NULL}');
        insert into t (id) values (2)"#,
    );
    pair.project
        .job(
            "table: t",
            &format!(
                "table: t, mode: replace, types: {{ j: {} }}",
                if kind == Kind::Sqlite { "text" } else { "jsonb" }
            ),
        )
        .apply()
        .succeeded();
    equal(&pair);
    pair.write(r#"update t set j = '{"b": 1, "a": [1.1]}', y = '\x00fe', z = z + '1 microsecond' where id = 1"#);
    assert_eq!(differences(&pair), ["changed id = 1 y z j"]);
}

on!(
    it_names_keys_and_columns_from_every_kind,
    rows_with_no_key_are_counted,
    it_honours_where_hash_and_scope,
    rows_past_the_mark_are_no_difference,
    only_the_done_windows_count,
    the_latest_of_a_repeated_key_counts,
    every_type_equals_its_copy
);

#[test]
fn files_are_compared_on_either_side() {
    for path in ["t.csv", "t.parquet", "t, format: parquet", "t, format: csv, csv: { header: false, delimiter: ';' }"] {
        let pair = Pair::new(
            Kind::Postgres,
            r"create table t (id int primary key, v text, n numeric(6,2), y bytea, z timestamptz, b bool, i interval);
            insert into t values (1, '', 1.5, '\x00ff', now(), true, '1 day'), (2, null, null, null, null, null, null), (3, '007', 3, '', now(), false, '1 mon')",
        );
        let [source, target] = [&pair.source, &pair.target].map(|db| format!("url: {:?}", db.url()));
        pair.project
            .links(&source, "url: file:lake")
            .job("table: t", &format!("path: {path}, mode: replace"))
            .apply()
            .succeeded();
        equal(&pair);
        pair.write("update t set v = null where id = 1; delete from t where id = 2");
        assert_eq!(differences(&pair), ["extra id = 2", "changed id = 1 v"], "{path}");
        if !path.contains("header") {
            pair.project
                .links("url: file:lake", &target)
                .job(&format!("path: {path}"), "table: t, mode: replace, key: id")
                .apply()
                .succeeded();
            equal(&pair);
            pair.prepare("update t set n = 4 where id = 3");
            assert_eq!(differences(&pair), ["changed id = 3 n"], "{path}");
        }
    }
}

#[test]
fn many_differences_are_counted_and_few_are_named() {
    let pair = Pair::new(
        Kind::Postgres,
        "create table t (id int primary key, v int); insert into t select n, n from generate_series(1, 150000) n",
    );
    pair.project.job("table: t", "table: t, mode: replace").apply().succeeded();
    pair.prepare("update t set v = 0 where id % 3 = 0; delete from t where id % 3 = 1");
    let verdict = engine(&pair.project, "verify", &["--limit", "7"]).expect(1).job("copy");
    assert_eq!([&verdict["missing"], &verdict["changed"], &verdict["extra"]], [50_000, 50_000, 0]);
    assert_eq!(verdict["differences"].as_array().unwrap().len(), 7);
}

#[test]
fn what_a_job_does_not_own_or_cannot_load_is_told() {
    let pair =
        Pair::new(Kind::Postgres, "create table t (id int primary key, v int); insert into t values (1, 1), (2, 2)");
    pair.prepare("create table t (id int primary key, v smallint); insert into t values (1, 0), (9, 9)");
    pair.project.job("table: t", "table: t, mode: update").apply().succeeded();
    warns(&equal(&pair), &["1 row(s) that only the target has"]);
    pair.write("update t set v = 99999 where id = 1; alter table t add w int");
    assert_mentions(&differences(&pair)[0], &["unfit", "99999", "id = 1"]);
    assert_eq!(engine(&pair.project, "verify", &[]).job("copy")["missing_columns"], json!(["w"]));
}
