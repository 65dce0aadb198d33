//! A key or a cursor means in the target what it means in the source, however the target spells it.

use super::Pair;
use crate::support::Kind;

fn the_latest_row_wins_in_a_column_of_text(kind: Kind) {
    for (ty, early, late, types) in [
        ("text", "'2024-01-01T09:00:00'", "'2024-01-01 10:00:00'", ""),
        ("text", "'2024-01-01T12:00:00+08:00'", "'2024-01-01T05:00:00Z'", ""),
        ("int", "9", "10", "types: { u: text }"),
    ] {
        let rows = format!("insert into t values (1, 'early', {early}), (1, 'late', {late})");
        let pair = Pair::between(Kind::Sqlite, kind, &format!("create table t (id int, v text, u {ty}); {rows}"));
        pair.project.job("table: t, cursor: u", &format!("table: t, mode: upsert, key: id, {types}"));
        for flags in [&[][..], &["--full-refresh"]] {
            pair.project.apply_with(flags).succeeded();
            pair.holds("t", "v", &["late"]);
        }
    }
}

fn a_backfill_finds_times_with_offsets_in_a_column_of_text(kind: Kind) {
    let pair = Pair::between(Kind::Sqlite, kind, "create table t (id int, at text);
        insert into t values (1, '2024-01-23T23:00:00-05:00'), (2, '2024-01-24T01:00:00+08:00'), (3, '2024-01-24T12:00:00Z'), (4, '2024-02-01 00:00:00')");
    pair.project.job("table: t, cursor: at", "table: t, mode: append").apply().succeeded();
    assert_eq!(pair.project.run(&["backfill", ".", "--json", "--window", "2024-01-23"]).written(), 1);
    pair.mirrors("t", "id at");
}

fn widening_doubles_no_row(kind: Kind) {
    let pair = Pair::between(
        Kind::Postgres,
        kind,
        "create table t (n numeric(19,1), d date, u int); insert into t values (1.5, '2024-01-01', 1), (2, '2024-01-02', 1)",
    );
    let jobs = ["append", "upsert", "scd2"].map(|mode| {
        let cursor = if mode == "append" { "cursor: u" } else { "" };
        format!("  {mode}: {{ from: {{ link: src, table: t, {cursor} }}, to: {{ link: dst, table: t_{mode}, mode: {mode}, key: [n, d] }} }}\n")
    });
    pair.project.write("jobs.yaml", &format!("jobs:\n{}", jobs.concat())).apply().expect(0);
    pair.write("alter table t alter n type numeric(24,3), alter d type timestamp");
    pair.project.apply().expect(0);
    let counts = "select count(*) from t_append; select count(*) from t_upsert; select count(*) from t_scd2";
    assert_eq!(pair.target.sql(counts), "2\n2\n2");
}

fn a_key_of_text_is_widened(kind: Kind) {
    let pair =
        Pair::between(Kind::Postgres, kind, "create table t (id varchar(2) primary key); insert into t values ('a')");
    pair.project.job("table: t", "table: t, mode: upsert").apply().succeeded();
    pair.write("alter table t alter id type text; insert into t values ('a longer one')");
    pair.project.apply().succeeded();
    pair.mirrors("t", "id");
}

on!(
    the_latest_row_wins_in_a_column_of_text,
    a_backfill_finds_times_with_offsets_in_a_column_of_text,
    widening_doubles_no_row,
    a_key_of_text_is_widened
);

#[test]
fn a_key_in_another_case_overwrites_no_row() {
    for (kind, table) in [
        (Kind::Postgres, "create extension citext; create table t (k citext primary key, id int)"),
        (Kind::Sqlite, "create table t (k text collate nocase primary key, id int)"),
    ] {
        for deletes in ["ignore", "soft"] {
            let pair = Pair::between(
                Kind::Postgres,
                kind,
                "create table t (k text primary key, id int); insert into t values ('a', 1)",
            );
            pair.prepare(table);
            pair.project
                .job("table: t, cursor: id", &format!("table: t, mode: upsert, deletes: {deletes}"))
                .apply()
                .succeeded();
            pair.write("insert into t values ('A', 2)");
            pair.project.apply().failed(&["one key in the target's collation"]);
            pair.holds("t", "k id", &["a|1"]);
        }
    }
}

#[test]
fn sqlite_knows_a_key_in_another_spelling() {
    let pair = Pair::between(
        Kind::Postgres,
        Kind::Sqlite,
        "create table n (k numeric primary key); insert into n values (1.0);
        create table t (k timestamp primary key); insert into t values ('2024-01-01')",
    );
    pair.prepare("create table t (k datetime primary key); insert into t values ('2024-01-01T00:00:00')");
    pair.project.job("tables: [n, t]", "table: << table >>, mode: upsert").apply().expect(0);
    pair.write("update n set k = 1.00");
    pair.project.apply().expect(0);
    assert_eq!(pair.target.sql("select * from n; select count(*) from t"), "1.00\n1");
}
