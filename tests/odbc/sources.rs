//! Sources whose writers are on another server, and one that is locked while it is read.

use std::process::Command;

use crate::support::{Cut, Db, Extra, Kind, Pair, Project, Proxy, Replica, eventually, output, warns};

/// A job with a cursor loads the one row of `t`, and says why its mark may miss others.
#[track_caller]
fn names_safety_lag(source: &str, why: &str) {
    let project = Project::between(source, "sqlite:out.db");
    let report = project.job("table: t, cursor: id", "table: t, mode: append").apply().succeeded();
    assert_eq!(report["rows_written"], 1);
    warns(&report, &[why, "safety_lag"]);
}

#[test]
fn a_replica_names_safety_lag() {
    let replica = Replica::start();
    replica.on_primary("create table t (id int primary key); insert into t values (1)");
    let url = replica.url();
    let port = url.trim_end_matches("/postgres").rsplit(':').next().unwrap();
    names_safety_lag(
        &format!(
            "odbc:Driver={{PostgreSQL Unicode}};CommLog=0;Server=127.0.0.1;Port={port};Database=postgres;UID=postgres"
        ),
        "the source is a replica",
    );
}

#[test]
fn a_subscribed_table_names_safety_lag() {
    let (publisher, source) = (Db::new(Kind::Postgres), Db::new(Kind::OdbcPostgres));
    publisher.sql("create table t (id int primary key); create publication p for table t");
    // With no slot, the server needs no `wal_level` for it.
    source.sql(&format!(
        "create table t (id int primary key); insert into t values (1);
         create subscription s connection '{}' publication p with (slot_name = none, create_slot = false, enabled = false)",
        publisher.url()
    ));
    names_safety_lag(&source.url(), "the rows come from another server");
    source.sql("drop subscription s");
}

/// The setting is global, so the test has a server of its own.
#[test]
fn a_read_only_mysql_names_safety_lag() {
    let server = Extra::start("strict_mysql", &[]);
    let port = server.port;
    output(Command::new("mariadb").args(["--no-defaults", "-uroot", "-h127.0.0.1", &format!("-P{port}"), "-e"]).arg(
        "create database d; create table d.t (id int primary key); insert into d.t values (1); set global read_only = on",
    ));
    names_safety_lag(
        &format!("odbc:Driver={{MariaDB Unicode}};Server=127.0.0.1;Port={port};Database=d;UID=root"),
        "the source is read-only",
    );
}

/// The ALTER waits for the first reader, and that for the second, so without a time-out none of them would end.
#[test]
fn a_reader_that_queues_behind_an_alter_gives_up() {
    let pair = Pair::between(
        Kind::OdbcPostgres,
        Kind::Postgres,
        "create table t (id int primary key); insert into t select generate_series(1, 20000)",
    );
    let proxy = Proxy::new(&pair.source, Cut::Hold("SET TRANSACTION SNAPSHOT"));
    let project = Project::between(&proxy.url, &pair.target.url());
    std::thread::scope(|scope| {
        let running = project.job_with("parallelism: 2", "table: t", "table: t, mode: replace").start_apply(&[]);
        eventually("the second reader joins", || proxy.has_cut());
        scope.spawn(|| pair.write("alter table t add more int"));
        let waiting = "select count(*) from pg_locks where relation = 't'::regclass and not granted";
        eventually("the ALTER waits", || pair.source.sql(waiting) == "1");
        proxy.release();
        running.wait().failed(&["lock timeout"]);
    });
    assert!(!pair.target.tables().contains(&"t".into()));
}
