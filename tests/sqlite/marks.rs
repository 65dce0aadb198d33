//! Marks on times that are text or numbers, and the identity of the target table.

use super::Pair;
use crate::support::assert_mentions;

#[test]
fn a_cursor_orders_every_spelling_as_a_time() {
    for declared in ["text", "datetime"] {
        let pair = Pair::of_files();
        pair.source.sql(&format!("create table t (id int primary key, at {declared})"));
        pair.project.job("table: t, cursor: at", "table: t, mode: append");
        for (id, at) in [
            "2024-01-01",
            "2024-01-01T09:00:00+08:00",
            "2024-01-01T02:00:00Z",
            "2024-01-01 02:00:00.5",
            "2024-01-01 02:00:00.500001999",
            "2024-01-01T02:00:00.500001Z",
            "2023-12-31 23:00:00-05:00",
            "2024-01-01 04:01",
        ]
        .into_iter()
        .enumerate()
        {
            pair.source.sql(&format!("insert into t values ({id}, '{at}')"));
            assert_eq!(pair.project.apply().written(), 1, "{at} in {declared}");
        }
        assert_eq!(pair.target.rows("t", &["id", "at"]), pair.source.rows("t", &["id", "at"]));
    }
}

#[test]
fn other_cursors_keep_their_own_order() {
    for (declared, values) in [
        ("text", ["'A-9'", "'B-1'", "'a-0'"]),
        ("datetime", ["999999999", "1700000000", "1700000000.5"]),
        ("decimal_text(30,2)", ["'9.50'", "'10.25'", "'100000000000000000000000.01'"]),
        ("", ["9", "10", "10.5"]),
    ] {
        for filter in ["", ", where: at > << last_run >>"] {
            // SQLite itself compares the digits of a decimal as text.
            if declared.starts_with("decimal") && !filter.is_empty() {
                continue;
            }
            let pair = Pair::of_files();
            pair.source.sql(&format!("create table t (at {declared})"));
            pair.project.job(&format!("table: t, cursor: at{filter}"), "table: t, mode: append");
            for value in values {
                pair.source.sql(&format!("insert into t values ({value})"));
                assert_eq!(pair.project.apply().written(), 1, "{value} in {declared}{filter}");
            }
        }
    }
}

#[test]
fn text_in_a_cursor_of_numbers_is_an_error() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (n integer); insert into t values (1)");
    pair.apply("table: t, cursor: n", "table: t, mode: append").succeeded();
    pair.source.sql("insert into t values ('n/a')");
    pair.project.apply().failed(&["n/a", "from.cursor"]);
}

#[test]
fn last_run_works_inside_date_functions() {
    let pair = Pair::of_files();
    pair.source.sql(
        "create table t (id integer primary key, at text, epoch integer);
         insert into t values (1, '2020-01-01T00:00:00Z', 1577836800), (2, '0001-01-01 00:00:00', 0)",
    );
    for (number, filter) in [
        "t.at > '<< last_run >>'",
        "<< last_run >> < at",
        "at between << last_run >> and << this_run >>",
        "datetime(at) > datetime(<< last_run >>)",
        "julianday(at) > julianday('<< last_run >>')",
        "epoch > unixepoch(<< last_run >>)",
        "datetime(epoch, 'unixepoch') > << last_run >>",
    ]
    .into_iter()
    .enumerate()
    {
        pair.project.job(&format!("table: t, where: {filter:?}"), &format!("table: t{number}, mode: upsert"));
        assert_eq!([(); 2].map(|()| pair.project.apply().written()), [2, 0], "{filter}");
    }
}

#[test]
fn a_clock_mark_against_numbers_is_an_error() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (id integer primary key, at integer, us text); insert into t values (1, 1700000000, '03/04/2024')");
    for from in [
        "table: t, where: at > << last_run >>",
        "table: t, where: us > << last_run >>",
        "query: \"select * from t where coalesce(t.at, 0) >= '<< last_run >>'\"",
    ] {
        pair.apply(from, "table: t, mode: upsert, key: [id]").failed(&["time", "from.cursor"]);
    }
}

#[test]
fn a_mark_follows_the_table_and_not_its_name() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (id integer primary key autoincrement); insert into t values (1), (2)");
    pair.apply("table: t, cursor: id", "table: t, mode: append").succeeded();
    for (by_hand, written) in [
        ("vacuum", 0),
        ("delete from t", 0),
        ("drop table t; create table t (id integer not null)", 2),
        ("alter table t rename to old; create table t (id integer not null)", 2),
        ("delete from t; vacuum", 0),
    ] {
        pair.target.sql(by_hand);
        assert_eq!(pair.project.apply().written(), written, "after {by_hand}");
    }
    pair.target.sql("drop table t; create table t as select * from old");
    let rebuilt = pair.project.apply();
    assert_eq!(rebuilt.written(), 0);
    assert_mentions(&rebuilt.stdout, &["made again"]);
}
