//! Servers, columns and hosts in any zone.

use super::Pair;
use crate::support::Kind;

/// Each row has to be loaded by the run that follows it: a mark that is ahead loses it, and one that is behind delays it.
fn follows(pair: &Pair, now: &str) {
    pair.project.job("table: t, where: stamp > << last_run >> and stamp <= << this_run >>", "table: t, mode: append");
    for (id, host) in [(1, "Pacific/Kiritimati"), (2, "America/Adak")] {
        pair.write(&format!("insert into t values ({id}, {now})"));
        assert_eq!(pair.project.start_apply(&[("TZ", host)]).wait().written(), 1, "row {id}");
    }
}

fn a_links_timezone_is_that_of_its_columns(kind: Kind) {
    for (zone, hours) in [("America/Phoenix", -7), ("\"+08:00\"", 8)] {
        let pair = Pair::new(kind, "create table t (id int, stamp STAMP)");
        pair.source_link(&format!("timezone: {zone}"));
        follows(
            &pair,
            &match kind {
                Kind::Postgres => format!("localtimestamp + interval '{hours} hours'"),
                Kind::Sqlite => format!("datetime('now', '{hours} hours')"),
                _ => format!("utc_timestamp() + interval {hours} hour"),
            },
        );
    }
}

fn a_window_meets_zoneless_columns_in_the_links_zone(kind: Kind) {
    let pair = Pair::new(
        kind,
        "create table t (id int, at STAMP); insert into t values (1, '2024-03-01 08:59:59'), (2, '2024-03-01 09:00:00')",
    );
    let window = "window: { column: at, every: 1mo, first: '2024-03-01 01:00', timezone: UTC }";
    pair.source_link("timezone: Asia/Shanghai");
    pair.project.job_with(window, "table: t", "table: t, mode: replace").apply().succeeded();
    pair.holds("t", "id", &["2"]);
    pair.write("update t set id = id + 10");
    pair.project.run(&["backfill", ".", "--window", "2024-03-01"]).expect(0);
    pair.holds("t", "id", &["12"]);
}

on!(a_links_timezone_is_that_of_its_columns, a_window_meets_zoneless_columns_in_the_links_zone);

#[test]
fn a_server_in_another_zone_needs_no_setting() {
    for zone in ["America/Los_Angeles", "Asia/Tokyo"] {
        let pair = Pair::new(Kind::Postgres, "create table t (id int, stamp timestamp)");
        pair.write(&format!("alter database {} set timezone = '{zone}'", pair.source.name));
        follows(&pair, &format!("now() at time zone '{zone}'"));
    }
}

#[test]
fn an_hour_that_repeats_is_loaded_once() {
    let pair = Pair::new(
        Kind::Postgres,
        "create table t as select at from generate_series(timestamp '2024-11-03 00:10', '2024-11-03 03:00', '20 min') at",
    );
    pair.write(&format!("alter database {} set timezone = 'America/New_York'", pair.source.name));
    let window = "window: { column: at, every: 30min, first: 2024-11-03, timezone: America/New_York }";
    pair.project.job_with(window, "table: t", "table: t, mode: append");
    for half_hour in 0..9 {
        let window = format!("2024-11-03 {:02}:{:02}Z", 4 + half_hour / 2, half_hour % 2 * 30);
        pair.project.run(&["backfill", ".", "--window", &window]).expect(0);
    }
    pair.mirrors("t", "at");
}
