//! `engine backfill`.

use super::windows::{daily, since};
use super::{Pair, days_ago};
use crate::support::{Kind, Outcome, assert_mentions};

fn backfill(pair: &Pair, flags: &[&str]) -> Outcome {
    pair.project.run(&[&["backfill", ".", "--json"], flags].concat())
}

fn it_replaces_just_its_range(kind: Kind) {
    let window = since(5, "");
    for (keys, from) in [(window.as_str(), "table: t"), ("", "table: t, cursor: at, where: id > 0")] {
        for mode in ["append", "upsert", "replace"].into_iter().filter(|mode| *mode != "replace" || !keys.is_empty()) {
            let pair = daily(kind, 5);
            pair.project.job_with(keys, from, &format!("table: t, mode: {mode}")).apply().succeeded();
            pair.write(&format!("update t set amount = 'new'; delete from t where id in (3, 5); insert into t values (9, '{} 00:00:00', 'late')", days_ago(4)));
            for _ in 0..2 {
                assert_eq!(backfill(&pair, &["--from", &days_ago(4), "--to", &days_ago(2)]).written(), 2);
                pair.holds("t", "id amount", &["1|1", "2|2", "4|new", "9|late", "5|5"]);
            }
            // The row at a cursor's mark has changed, which an upsert notices.
            assert_eq!(pair.project.apply().written(), u64::from(keys.is_empty() && mode == "upsert"), "{keys} {mode}");
        }
    }
}

fn it_doubles_nothing_that_apply_has_yet_to_load(kind: Kind) {
    let pair = daily(kind, 3);
    pair.project.job_with(&since(3, ""), "table: t", "table: w, mode: append");
    backfill(&pair, &["--window", &days_ago(2)]).succeeded();
    pair.project.apply().succeeded();
    pair.holds("w", "id", &["1", "2", "3"]);

    pair.project.job("table: t, cursor: amount", "table: c, mode: append");
    backfill(&pair, &["--from", "1", "--to", "9"]).failed(&["not loaded that range"]);
    pair.project.apply().succeeded();
    pair.write("insert into t values (4, null, '4'), (5, null, '3')");
    assert_eq!(backfill(&pair, &["--from", "1", "--to", "9"]).written(), 4);
    assert_eq!(pair.project.apply().written(), 1);
    pair.holds("c", "id", &["0", "1", "2", "3", "4", "5"]);
}

fn the_windows_that_depend_on_it_become_due(kind: Kind) {
    let (pair, window) = (daily(kind, 4), since(4, ""));
    pair.prepare("create table log (day varchar(10))");
    pair.project.write("jobs.yaml", &format!(
        "defaults: {{ {window}, to: {{ link: dst, table: << job >>, mode: append }} }}\njobs:\n  raw: {{ from: {{ link: src, table: t }} }}\n  \
         kpi: {{ from: {{ link: dst, table: raw }}, depends_on: raw }}\n  \
         note: {{ link: dst, sql: 'insert into log values (<< window.label >>)', depends_on: kpi }}\n"
    ));
    pair.project.apply().expect(0);
    pair.write("update t set amount = 'new'");
    assert_eq!(
        backfill(&pair, &["--select", "raw", "--window", &days_ago(3)]).expect(0).json()["jobs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let outcome = pair.project.apply();
    assert_eq!(["raw", "kpi", "note"].map(|job| outcome.expect(0).job(job)["windows"].clone()), [0, 1, 1]);
    pair.holds("kpi", "amount", &["1", "2", "new", "4"]);

    backfill(&pair, &["--window", &days_ago(1)]).expect(0);
    pair.holds("kpi", "amount", &["new", "2", "new", "4"]);
    assert_eq!(pair.project.apply().expect(0).job("note")["windows"], 0);
    assert_eq!(pair.target.sql("select count(*) from log"), "6");
}

fn it_stamps_vanished_rows_under_soft_deletes(kind: Kind) {
    let pair = daily(kind, 3);
    pair.project.job("table: t, cursor: id", "table: t, mode: upsert, deletes: soft").apply().succeeded();
    pair.write("delete from t where id in (0, 1)");
    assert_eq!(backfill(&pair, &["--from", "1", "--to", "3"]).succeeded()["rows_deleted"], 1);
    assert_eq!(pair.target.sql("select id from t where deleted_at is not null"), "1");
}

on!(
    it_keeps_a_row_whose_cursor_has_moved_on,
    it_replaces_just_its_range,
    it_doubles_nothing_that_apply_has_yet_to_load,
    the_windows_that_depend_on_it_become_due,
    it_stamps_vanished_rows_under_soft_deletes
);

#[test]
fn what_it_cannot_do_is_refused_untouched() {
    let pair = daily(Kind::Sqlite, 3);
    let (day, noon) = (days_ago(2), format!("{} 12:00", days_ago(1)));
    for (keys, from, mode, flags, words) in [
        ("", "cursor: at", "scd2", &["--window", &day][..], "scd2"),
        ("", "cursor: id", "upsert", &["--from", "10", "--to", "9"], "not after"),
        ("", "cursor: amount", "upsert", &["--from", "a", "--to", "C"], "sorts letters"),
        ("", "", "replace", &["--window", &day], "no selected job has windows or a cursor"),
        (&since(3, ""), "", "replace", &["--from", &day, "--to", &noon], "not on the edge"),
        (&since(3, ""), "", "replace", &["--from", &day, "--to", &day], "not after"),
        (&since(3, ""), "", "replace", &["--window", "2001-01-01"], "window.first"),
        (&since(3, ""), "", "replace", &["--window", "yesterday"], "not a date"),
        (&since(3, ""), "", "replace", &["--from", &day], "required"),
    ] {
        pair.project.job_with(keys, &format!("table: t, {from}"), &format!("table: t, mode: {mode}"));
        assert_mentions(&backfill(&pair, flags).expect(2).stderr, &[words]);
    }
    assert_eq!(pair.target.tables(), [""; 0]);
}

fn it_keeps_a_row_whose_cursor_has_moved_on(kind: Kind) {
    let pair = daily(kind, 3);
    pair.project.job("table: t, cursor: at", "table: t, mode: upsert").apply().succeeded();
    pair.write("update t set at = NOW where id = 2; delete from t where id = 3");
    backfill(&pair, &["--from", &days_ago(3), "--to", &days_ago(1)]).succeeded();
    pair.holds("t", "id", &["0", "1", "2"]);
}

#[test]
fn a_parents_range_reopens_the_windows_of_another_zone() {
    let pair = Pair::new(
        Kind::Postgres,
        &format!(
            "create table t (id int primary key, at timestamptz, v int); insert into t values (1, '{} 20:00Z', 1)",
            days_ago(4)
        ),
    );
    pair.project.write("jobs.yaml", &format!(
        "jobs:\n  raw: {{ from: {{ link: src, table: t, cursor: at }}, to: {{ link: dst, table: raw, mode: upsert }} }}\n  \
         day: {{ depends_on: raw, {}, from: {{ link: dst, table: raw }}, to: {{ link: dst, table: daily, mode: replace }} }}\n  \
         plain: {{ link: dst, sql: select 1 }}\n",
        since(5, "timezone: Asia/Shanghai")
    )).apply().expect(0);
    pair.write("update t set v = 2");
    assert_mentions(
        &backfill(&pair, &["--select", "raw,plain", "--window", &days_ago(4)]).expect(2).stderr,
        &["`plain` has no"],
    );
    backfill(&pair, &["--select", "raw", "--window", &days_ago(4)]).expect(0);
    pair.project.apply().expect(0);
    pair.holds("daily", "v", &["2"]);
}
