//! Paths, and jobs and programs that share a file.

use std::fs;
use std::path::Path;

use super::Pair;
use crate::support::{Db, Kind, Project, eventually};

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// More than the handoff and SQLite's cache hold.
fn fill(db: &Db) {
    db.sql(&format!("create table t as select n as id, hex(randomblob(500)) as note from {}", db.numbers(1, 20_000)));
}

#[test]
fn a_path_is_taken_as_written_and_only_the_file_remains() {
    let source = Db::new(Kind::Sqlite);
    source.sql("create table t as select 1 as id");
    let project = Project::between(&source.url(), "sqlite:new dir/a?mode=ro#%41.db");
    project.job("table: t", "table: t, mode: replace").apply().succeeded();
    project.job("table: missing", "table: t, mode: replace").apply().failed(&["missing"]);
    project.links("url: 'sqlite:new dir/a?mode=ro#%41.db'", &format!("url: {:?}", source.url()));
    assert_eq!(project.job("table: t", "table: back, mode: replace").apply().written(), 1);
    assert_eq!(names(&project.path().join("new dir")), ["a?mode=ro#%41.db"]);
    assert_eq!(names(source.folder.path()), ["data.db"]);
}

#[test]
fn a_missing_source_is_not_created() {
    let project = Project::between("sqlite:missing.db", "sqlite:out.db");
    project.job("table: t", "table: t, mode: replace").apply().failed(&["missing.db", "url"]);
    assert!(!project.path().join("missing.db").exists());
    project.write("missing.db", &"no database ".repeat(100)).apply().failed(&["not a database"]);
}

#[test]
fn jobs_and_runs_share_files_in_every_direction() {
    for journal in ["delete", "wal"] {
        let pair = Pair::of_files();
        for db in [&pair.source, &pair.target] {
            db.sql(&format!("pragma journal_mode = {journal}"));
            fill(db);
        }
        let routes = [("src", "src"), ("src", "dst"), ("dst", "src"), ("dst", "dst")];
        let jobs = routes.map(|(from, to)| {
            format!("  {from}_{to}: {{ from: {{ link: {from}, table: t }}, to: {{ link: {to}, table: {from}, mode: replace }} }}\n")
        });
        pair.project.write("job.yaml", &format!("jobs:\n{}", jobs.concat()));
        for run in [(); 3].map(|()| pair.project.start(&["apply", ".", "--jobs", "4"], &[])) {
            run.wait().expect(0);
        }
        for db in [&pair.source, &pair.target] {
            let found = db.sql("select count(*) from src; select count(*) from dst; pragma journal_mode");
            assert_eq!(found, format!("20000\n20000\n{journal}"));
            assert_eq!(names(db.folder.path()), ["data.db"]);
        }
    }
}

#[test]
fn a_table_can_replace_itself() {
    let db = Db::new(Kind::Sqlite);
    fill(&db);
    let project = Project::between(&db.url(), &db.url());
    assert_eq!(project.job("table: t, where: id > 1", "table: t, mode: replace").apply().written(), 19_999);
    assert_eq!(db.sql("select count(*) from t"), "19999");
}

#[test]
fn racing_runs_create_one_file() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (id integer primary key autoincrement); insert into t values (1), (2)");
    for _ in 0..5 {
        let target = Db::new(Kind::Sqlite);
        let project = Project::between(&pair.source.url(), &target.url());
        project.job("table: t, cursor: id", "table: t, mode: append");
        let racers = [(); 3].map(|()| project.start_apply(&[]));
        assert_eq!(racers.map(|racer| racer.wait().written()).iter().sum::<u64>(), 2);
        assert_eq!(target.sql("select count(*) from t; pragma journal_mode"), "2\nwal");
    }
}

#[test]
fn a_run_that_stalls_while_loading_blocks_nobody() {
    let pair = Pair::of_files();
    fill(&pair.source);
    pair.target.sql("create table t (id, note); insert into t values (0, 'old')");
    let target = format!("url: {:?}, claim_timeout: 0.1s", pair.target.url());
    pair.project.links(&format!("url: {:?}", pair.source.url()), &target).job("table: t", "table: t, mode: replace");
    let stalled = pair.project.stall_at("LoadDone");
    assert_eq!(pair.target.sql("update t set id = 1; select * from t"), "1\told");
    assert_eq!(pair.project.apply().written(), 20_000);
    stalled.signal("CONT");
    stalled.wait().failed(&["later run"]);
    assert_eq!(names(pair.target.folder.path()), ["data.db"]);
}

#[test]
fn a_signal_ends_a_statement_and_a_wait_for_a_lock() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (id)");
    pair.target.sql("create table t (id)");
    let endless =
        "query: \"with recursive n(id) as (select 1 union all select id + 1 from n) select max(id) as id from n\"";
    pair.project.job(endless, "table: t, mode: replace");
    let running = pair.project.start_apply(&[]);
    eventually("the claim", || pair.target.tables().len() > 1);
    running.signal("INT");
    running.wait().failed(&["interrupted"]);

    let mut writer = pair.target.session();
    writer.sql("begin immediate");
    let running = pair.project.start_apply(&[]);
    eventually("the lock file", || names(pair.target.folder.path()).iter().any(|name| name.ends_with(".lock")));
    running.signal("TERM");
    running.wait().failed(&["interrupted"]);
    assert_eq!(names(pair.target.folder.path()), ["data.db"]);
}
