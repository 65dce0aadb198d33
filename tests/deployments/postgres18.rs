//! The newest PostgreSQL, on both sides of the tests' own.

use crate::support::{Db, Extra, Kind, Project};

const MODES: [(&str, &str, &str); 4] = [
    ("replaced", "", "mode: replace"),
    ("appended", "cursor: id", "mode: append"),
    ("upserted", "cursor: stamp", "mode: upsert, deletes: delete"),
    ("versions", "", "mode: scd2, deletes: delete"),
];

#[test]
fn every_mode_works_in_both_directions() {
    let (new, old) = (Extra::start("postgres18", &[]), Db::new(Kind::Postgres));
    assert!(new.psql("postgres", "show server_version").starts_with("18."));
    let (on_new, on_old) = (|sql: &str| new.psql("postgres", sql), |sql: &str| old.sql(sql).replace('\t', "|"));
    type Side<'a> = (&'a str, &'a dyn Fn(&str) -> String);
    let sides: [Side; 2] = [(&new.url("postgres"), &on_new), (&old.url(), &on_old)];
    for [(from, source), (to, target)] in [sides, [sides[1], sides[0]]] {
        source(
            "create table t (id serial primary key, note text not null, stamp timestamptz default clock_timestamp())",
        );
        let project = Project::between(from, to);
        let jobs =
            MODES.map(|(name, from, to)| format!("  {name}: {{ from: {{ {from} }}, to: {{ {to} }} }}\n")).concat();
        let defaults =
            "defaults: { parallelism: 3, from: { link: src, table: t }, to: { link: dst, table: << job >> } }";
        project.write("jobs.yaml", &format!("{defaults}\njobs:\n{jobs}"));
        for (round, flags) in [&[][..], &[], &["--resume"]].into_iter().enumerate() {
            source(&format!(
                "insert into t (note) select md5(n::text) from generate_series(1, 500) n; delete from t where id = {round};
                 update t set note = md5(note), stamp = clock_timestamp() where id % 7 = 0"
            ));
            project.run(&["plan", "."]).expect(0);
            project.apply_with(flags).expect(0);
            let rows = |table: &str| format!("select id, note, extract(epoch from stamp) from {table} order by id");
            for table in ["replaced", "upserted", "versions where valid_to is null"] {
                assert_eq!(target(&rows(table)), source(&rows("t")), "{table}");
            }
            assert_eq!(
                target("select count(*), count(distinct id) from appended"),
                format!("{0}|{0}", 500 * (round + 1))
            );
        }
        project.run(&["verify", ".", "--exclude", "appended"]).expect(0);
    }
}

#[test]
fn what_it_has_added_to_tables_is_read_and_kept() {
    let server = Extra::start("postgres18", &[]);
    let sql = |sql: &str| server.psql("postgres", sql);
    sql("create table t (id int primary key, pad text constraint named not null, twice int generated always as (id * 2) virtual);
         create table live (like t including all);
         insert into t select n, repeat(md5(n::text), 50) from generate_series(1, 6000) n; insert into live select id, pad from t;
         analyze");
    let shape =
        "select conname, pg_get_constraintdef(oid) from pg_constraint where conrelid = 'live'::regclass order by 1";
    let (before, identity) = (sql(shape), sql("select 'live'::regclass::oid"));
    let project = Project::between(&server.url("postgres"), &server.url("postgres"));
    sql("delete from t where id = 6000");
    for table in ["live", "fresh"] {
        assert_eq!(project.job("table: t", &format!("table: {table}, mode: replace")).apply().written(), 5999);
        assert_eq!(sql(&format!("select count(*), sum(twice) from {table}")), "5999|35994000");
    }
    assert_ne!(sql("select 'live'::regclass::oid"), identity, "no twin was swapped in");
    assert_eq!(sql(shape), before);
}

#[test]
fn the_servers_limits_on_idleness_end_no_job_and_those_on_work_name_their_fix() {
    let server = Extra::start("postgres18", &[]);
    let limits = ["idle_session_timeout", "idle_in_transaction_session_timeout"];
    server.psql("postgres", "create database limited");
    server.psql("postgres", &limits.map(|limit| format!("alter database limited set {limit} = '3s';")).concat());
    let project = Project::between(&server.url("limited"), &server.url("limited"));
    for point in ["ClaimDone", "LoadPrepared"] {
        let stalled = project.job("query: select 1 as id", "table: t, mode: append").stall_at(point);
        std::thread::sleep(std::time::Duration::from_millis(3500));
        stalled.signal("CONT");
        assert_eq!(stalled.wait().written(), 1);
    }

    server.psql("postgres", "alter database limited set statement_timeout = '1s'");
    project.job("query: select 1 as id from pg_sleep(1.2)", "table: t, mode: append");
    let url = |options: &str| format!("url: '{}{options}'", server.url("limited"));
    let free = url("?options=-cstatement_timeout=0");
    project.links(&url(""), &free).apply().failed(&["?options=-cstatement_timeout=0"]);
    assert_eq!(project.links(&free, &free).apply().written(), 1);
}

#[test]
fn its_new_constraints_are_understood() {
    let server = Extra::start("postgres18", &[]);
    let sql = |sql: &str| server.psql("postgres", sql);
    sql("create table t (id int4range, during int4range, note text); insert into t values ('[1,2)', '[1,5)', null);
         alter table t add constraint later not null note not valid;
         create table temporal (like t, primary key (id, during without overlaps)); alter table temporal alter note drop not null;
         insert into temporal values ('[1,2)', '[1,5)', 'old')");
    let project = Project::between(&server.url("postgres"), &server.url("postgres"));
    for (table, mode) in [("made", "replace"), ("temporal", "upsert")] {
        project.job("table: t", &format!("table: {table}, mode: {mode}")).apply().succeeded();
        assert_eq!(sql(&format!("table {table}")), "[1,2)|[1,5)|");
    }
}
