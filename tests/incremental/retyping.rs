//! Keys and cursors whose type changes in the source between two runs.

use super::Pair;
use crate::support::{Kind, warns};

#[test]
fn a_cursor_that_sorts_otherwise_is_not_followed() {
    for columns in ["", ", columns: [note]"] {
        let pair = Pair::new(
            Kind::Postgres,
            "create table t (id text, note text); insert into t values ('9', 'a'), ('10', 'b')",
        );
        let project = pair.project.job(&format!("table: t, cursor: id{columns}"), "table: t, mode: append");
        project.apply().succeeded();
        pair.write("alter table t alter id type int using id::int; insert into t values (11, 'c')");
        project.apply().failed(&["cursor `id`", "from text to integer", "--full-refresh", "--set"]);
        project
            .run(&["backfill", ".", "--json", "--select", "copy", "--from", "1", "--to", "5"])
            .failed(&["cursor `id`"]);
        project.run(&["state", ".", "--select", "copy", "--set", "10"]).expect(0);
        project.apply().succeeded();
        pair.mirrors("t", "note");
    }
}

#[test]
fn an_upsert_reads_everything_again() {
    let pair = Pair::new(Kind::Postgres, "create table t (id int primary key, v int); insert into t values (1, 9)");
    pair.project.job("table: t, cursor: v", "table: t, mode: upsert").apply().succeeded();
    pair.write("alter table t alter v type text; insert into t values (2, '10')");
    warns(&pair.project.apply().succeeded(), &["cursor `v`", "every row"]);
    pair.mirrors("t", "id v");
    assert_eq!(pair.project.apply().written(), 0);
}

#[test]
fn the_rows_at_the_mark_are_not_appended_again() {
    for (column, value, ty, warning) in [
        ("timestamp", "2024-01-01 10:00", "timestamptz", "mix local times"),
        ("json", "{\"a\":1}", "jsonb", "not appended again"),
        ("char(3) primary key", "a", "char(6)", "not appended again"),
        ("int primary key", "1", "text", "not appended again"),
    ] {
        let pair = Pair::new(
            Kind::Postgres,
            &format!("create table t (x {column}, v int); insert into t values ('{value}', 1)"),
        );
        pair.project.job("table: t, cursor: v", "table: t, mode: append").apply().succeeded();
        pair.write(&format!("alter table t alter x type {ty}"));
        warns(&pair.project.apply().succeeded(), &[warning]);
        pair.project.apply().succeeded();
        pair.holds("t", "v", &["1"]);
    }
}

#[test]
fn a_key_that_reads_otherwise_is_refused() {
    for (target, old, value, new) in [
        (Kind::Sqlite, "timestamp", "2024-01-01 10:00", "timestamptz"),
        (Kind::Sqlite, "text", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "uuid"),
        (Kind::Postgres, "varchar(10)", "a", "char(10)"),
        (Kind::Sqlite, "text", "10.0.0.1/32", "inet"),
        (Kind::Mariadb, "char(5)", "a", "char(10)"),
        (Kind::Postgres, "timestamp", "2024-01-01 10:00", "date"),
        (Kind::Postgres, "numeric(4,2)", "1.25", "numeric(4,1)"),
    ] {
        let pair = Pair::between(
            Kind::Postgres,
            target,
            &format!("create table t (k {old} primary key, v int); insert into t values ('{value}', 1)"),
        );
        pair.project.job("table: t, cursor: v", "table: t, mode: upsert").apply().succeeded();
        pair.write(&format!("alter table t alter k type {new} using k::{new}; update t set v = 2"));
        pair.project.apply().failed(&["key `k`", "stored twice", "--full-refresh"]);
        pair.project.apply_with(&["--full-refresh"]).succeeded();
        pair.write("update t set v = 3");
        pair.project.apply().succeeded();
        pair.holds("t", "v", &["3"]);
    }
}

#[test]
fn a_key_that_still_matches_goes_on() {
    for (old, value, new, types) in [
        ("char(5)", "a", "char(10)", ""),
        ("text", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "uuid", ", types: { k: text }"),
    ] {
        let pair = Pair::new(
            Kind::Postgres,
            &format!("create table t (k {old} primary key, v int); insert into t values ('{value}', 1)"),
        );
        pair.project.job("table: t, cursor: v", "table: t, mode: upsert").apply().succeeded();
        pair.write(&format!("alter table t alter k type {new} using k::{new}; update t set v = 2"));
        pair.project.job("table: t, cursor: v", &format!("table: t, mode: upsert{types}")).apply().succeeded();
        pair.holds("t", "v", &["2"]);
    }
}

#[test]
fn a_sqlite_key_of_unknown_spelling_is_refused() {
    for (old, value, new) in [("DATE", "2024-01-01", "TIMESTAMP"), ("DECIMAL_TEXT(10,2)", "1.50", "DECIMAL_TEXT(12,4)")]
    {
        let table =
            |ty, v| format!("create table t (k {ty} primary key, v int); insert into t values ('{value}', {v})");
        let pair = Pair::new(Kind::Sqlite, &table(old, 1));
        pair.project.job("table: t, cursor: v", "table: t, mode: upsert").apply().succeeded();
        pair.write(&format!("drop table t; {}", table(new, 2)));
        pair.project.apply().failed(&["key `k`", "--full-refresh"]);
        pair.project.apply_with(&["--full-refresh"]).succeeded();
        pair.mirrors("t", "k v");
    }
}

#[test]
fn a_hashed_key_and_a_history_are_guarded() {
    for (from, mode, flags) in
        [(", hash: { columns: [k], key: pepper }", "upsert", &[][..]), ("", "scd2", &["--full-refresh"])]
    {
        let pair = Pair::new(
            Kind::Postgres,
            "create table t (k numeric(4,2) primary key, v int); insert into t values (1.25, 1)",
        );
        pair.project.job(&format!("table: t{from}"), &format!("table: t, mode: {mode}")).apply().succeeded();
        pair.write(&format!("alter table t alter k type numeric(6,{})", if from.is_empty() { 1 } else { 3 }));
        pair.project.apply_with(flags).failed(&["key `k`", "stored twice"]);
        pair.holds("t", "v", &["1"]);
    }
}

#[test]
fn a_cursor_in_another_collation_is_not_followed() {
    let pair = Pair::new(
        Kind::Mariadb,
        "create table t (id varchar(5) collate utf8mb4_bin); insert into t values ('B'), ('a')",
    );
    pair.project.job("table: t, cursor: id", "table: t, mode: append").apply().succeeded();
    pair.write("alter table t modify id varchar(5) collate utf8mb4_general_ci");
    pair.project.apply().failed(&["cursor `id`", "collation"]);
}

#[test]
fn an_expression_of_sqlite_has_not_changed_by_being_read_again() {
    let pair = Pair::new(Kind::Sqlite, "create table t (id integer); insert into t values (1)");
    for mode in ["append", "upsert, key: [id]"] {
        pair.project
            .job("query: select id + 0 as id from t, cursor: id", &format!("table: {}, mode: {mode}", &mode[..6]));
        assert_eq!([(); 2].map(|()| pair.project.apply().written()), [1, 0]);
    }
}
