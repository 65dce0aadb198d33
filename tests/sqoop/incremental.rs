//! `--incremental`, saved jobs and `merge`.

use super::Rig;
use crate::support::{Db, Kind, assert_mentions, python};

fn rig(kind: Kind) -> Rig {
    Rig::new(
        kind,
        "create table t (id int primary key, v varchar(9), at timestamp null);
         insert into t values (1, 'a', '2020-01-01 00:00:00'), (2, 'b', '2020-01-02 00:00:00'), (3, 'c', '2020-01-03 00:00:00')",
    )
}

const IMPORT: &str = "import @db --table t --columns id,v -m 1 --target-dir out";

#[test]
fn append_begins_after_the_last_value_that_it_is_given() {
    let rig = rig(Kind::Postgres);
    let outcome = rig.ok(&format!("{IMPORT} --incremental append --check-column id --last-value 1"));
    assert_mentions(&outcome.stderr, &["--last-value 3"]);
    rig.ok(&format!("{IMPORT} --incremental append --check-column id --last-value 3"));
    rig.ok(&format!("{IMPORT} --incremental append --check-column id --last-value 2"));
    rig.ok(&format!("{IMPORT} --incremental append --check-column at --last-value `2020-01-02 00:00:00.0`"));
    assert_eq!(rig.parts("out"), ["2,b\n3,c\n", "3,c\n", "3,c\n"]);
}

#[test]
fn lastmodified_includes_its_last_value_and_merges_by_key() {
    for format in ["--as-textfile", "--as-avrodatafile", "--as-parquetfile", "--as-sequencefile"] {
        let rig = rig(Kind::Postgres);
        let import =
            format!("import @db --table t -m 2 --target-dir out {format} --incremental lastmodified --check-column at");
        rig.ok(&format!("{import} --last-value 2020-01-02"));
        rig.db.sql("update t set v = 'B', at = '2020-02-01' where id = 2; insert into t values (4, 'd', '2020-02-02'), (5, 'e', '2999-01-01')");
        rig.fails(&format!("{import} --last-value 2020-02-01"), 1, &["already exists", "--merge-key"]);
        rig.ok(&format!("{import} --last-value 2020-02-01 --merge-key id"));
        let names = rig.names("out");
        assert!(names.len() == 2 && names[1].starts_with("part-r-00000"), "{names:?}");
        rig.db.sql("create table back (like t)");
        rig.ok("export @db --table back --export-dir out");
        assert_eq!(
            rig.db.sql("select string_agg(id || v || at::date, ' ' order by id) from back").trim(),
            "2B2020-02-01 3c2020-01-03 4d2020-02-02"
        );
    }
}

#[test]
fn a_saved_job_remembers_its_last_value_wherever_it_writes() {
    let rig = rig(Kind::Mariadb);
    rig.ok(&format!("job --create j -- {IMPORT} --incremental append --check-column id --last-value 1"));
    rig.fails(&format!("job --create j -- {IMPORT}"), 1, &["`j` already exists"]);
    assert_eq!(rig.ok("job --list").stdout, "Available jobs:\n  j\n");
    rig.ok("job --exec j");
    rig.ok("job --exec j");
    assert_mentions(&rig.ok("job --show j").stdout, &["Job: j", "Tool: import", "incremental.last.value = 3"]);
    rig.db.sql("insert into t (id, v) values (4, 'd')");
    rig.ok("job --exec j -- --target-dir elsewhere");
    rig.db.sql("insert into t (id, v) values (5, 'e')");
    rig.ok("job --exec j");
    assert_eq!([rig.lines("out"), rig.lines("elsewhere")], [&["2,b", "3,c", "5,e"][..], &["4,d"]]);
    std::fs::remove_dir_all(rig.project.path().join("out")).unwrap();
    rig.db.sql("insert into t (id, v) values (6, 'f')");
    rig.ok("job --exec j");
    assert_eq!(rig.lines("out"), ["6,f"]);
    assert_mentions(&rig.ok("job --exec j --emit-manifest").stdout, &["start: '6'"]);
    rig.ok("job --delete j");
    rig.fails("job --exec j", 1, &["no saved job `j`"]);
}

#[test]
fn a_saved_job_that_is_killed_anywhere_loads_each_row_once() {
    let rig = rig(Kind::Postgres);
    rig.ok(&format!("job --create j -- {IMPORT} --incremental append --check-column id"));
    rig.ok("job --exec j");
    let mut expected = vec!["1,a".to_owned(), "2,b".into(), "3,c".into()];
    let record = rig.project.path().join(".sqoop/jobs.db");
    for (id, commits, next) in
        [(4, false, ""), (5, true, ""), (6, false, "-- --target-dir out6"), (7, true, "-- --target-dir out7")]
    {
        rig.db.sql(&format!("insert into t (id, v) values ({id}, 'x')"));
        expected.push(format!("{id},x"));
        assert_ne!(rig.sqoop_in(&[("ENGINE_FAULT", "LoadDone:kill")], "job --exec j").code, 0);
        if commits {
            // As if a run had died between its rows' commit and the saving of its last value.
            let begun = std::fs::read(&record).unwrap();
            rig.ok("job --exec j");
            std::fs::write(&record, begun).unwrap();
        }
        rig.ok(&format!("job --exec j {next}"));
        rig.ok("job --exec j");
    }
    let mut all = ["out", "out6", "out7"].map(|folder| rig.lines(folder)).concat();
    all.sort();
    assert_eq!(all, expected);
}

#[test]
fn a_saved_lastmodified_job_follows_the_databases_clock() {
    let rig = rig(Kind::Postgres);
    rig.ok(&format!("job --create j -- {IMPORT} --incremental lastmodified --check-column at --merge-key id"));
    rig.ok("job --exec j");
    rig.db.sql("update t set v = 'A', at = now() where id = 1");
    rig.ok("job --exec j");
    assert_eq!(rig.lines("out"), ["1,A", "2,b", "3,c"]);
    assert_mentions(&rig.ok("job --exec j").stderr, &["Retrieved 0 records"]);
    assert_eq!(rig.lines("out"), ["1,A", "2,b", "3,c"]);
}

#[test]
fn saved_jobs_are_shared_through_a_database_with_no_password_in_it() {
    for kind in [Kind::Postgres, Kind::Mariadb] {
        let (one, other) = (rig(kind), Rig { db: Db::new(Kind::Sqlite), project: Default::default() });
        let meta = format!(
            "--meta-connect {} --meta-username {}",
            one.jdbc(),
            if one.db.is_mysql() { "root" } else { "postgres" }
        );
        one.db.reader();
        let url = format!("{}?user={}&password=only-select", one.jdbc(), one.db.name);
        one.ok(&format!("job {meta} --create `it's << j` -- import --connect {url} --table t --columns id -m 1 --where `v <> 'b'` --incremental append --check-column id"));
        assert!(!one.db.sql("select definition from engine_sqoop_jobs").contains("only-select"));
        other.ok(&format!("job {meta} --exec `it's << j` -- --password only-select"));
        assert_eq!(other.lines("t"), ["1", "3"]);
        assert_mentions(&one.ok(&format!("job {meta} --show `it's << j`")).stdout, &["incremental.last.value = 3"]);
        one.ok(&format!("job {meta} --create k -- import -Djavax.jdo.option.ConnectionPassword=hunter2 -Dfs.azure.account.key.a=hunter2 @db --table t"));
        one.ok(&format!("job {meta} --create l -- import --connect {}?sslpassword=hunter2 --table t", one.jdbc()));
        assert!(!one.db.sql("select definition from engine_sqoop_jobs").contains("hunter2"));
        assert_eq!(one.ok("job --list").stdout, "Available jobs:\n");
    }
}

#[test]
fn merge_lays_the_newer_rows_over_the_older() {
    let rig = rig(Kind::Postgres);
    let import = |flags: &str| {
        rig.ok(&format!(r"import @db --table t --fields-terminated-by | --null-non-string \\N --target-dir {flags}"));
        rig.ok(&format!("import @db --table t --as-avrodatafile --target-dir avro-{flags}"));
    };
    import("old");
    rig.db.sql("update t set v = 'B', at = null where id = 2; insert into t values (4, null, null)");
    import("new --where id%2=0");
    let merged = ["1|a|2020-01-01 00:00:00.0", r"2|B|\N", "3|c|2020-01-03 00:00:00.0", r"4|null|\N"];
    let merge = "merge --new-data new --onto old --jar-file t.jar --class-name t --merge-key id --target-dir";
    rig.project.write("old/part-m-00007", "1|a|2020-01-01 00:00:00.0\n").write("new/a", "4|stale|\\N\n");
    rig.ok(&format!("{merge} merged"));
    assert_eq!(rig.names("merged"), ["_SUCCESS", "part-r-00000"]);
    assert_eq!(rig.lines("merged"), merged);
    rig.fails(&format!("{merge} merged"), 1, &["already exists"]);

    assert_ne!(rig.sqoop_in(&[("ENGINE_FAULT", "LoadBatch:kill")], &format!("{merge} cut")).code, 0);
    assert!(!rig.names("cut").contains(&"_SUCCESS".into()));
    rig.project.write("m/job.yaml", &rig.ok(&format!("{merge} merged --emit-manifest")).stdout);
    rig.project.run(&["apply", "m", "--select", "older"]).expect(0);
    assert_eq!(rig.names("merged"), ["part-m-00000"]);

    rig.ok("merge --new-data avro-new --onto avro-old --merge-key id --target-dir avro");
    let code = "import fastavro; print(sorted(row['v'] or '-' for row in fastavro.reader(open('avro/part-r-00000.avro', 'rb'))))";
    assert_eq!(python(rig.project.path(), code).trim(), "['-', 'B', 'a', 'c']");

    // Sqoop itself leaves nothing that names the columns.
    std::fs::remove_dir_all(rig.project.path().join("_engine")).unwrap();
    rig.fails(&format!("{merge} again"), 2, &["sqoop codegen"]);
    rig.ok("codegen @db --table t --fields-terminated-by |");
    rig.ok(&format!("{merge} again"));
    assert_eq!(rig.lines("again"), merged);
    rig.project.write("new/part-m-00009", "5|too few\n");
    rig.fails(&format!("{merge} never"), 1, &["part-m-00009, line 1"]);
    assert_eq!(rig.names("never"), [""; 0]);
}

#[test]
fn a_safety_lag_and_the_clocks_marks_reach_the_manifest() {
    let flags = "-D engine.safety_lag=5min --incremental lastmodified --check-column at --emit-manifest";
    let manifest = rig(Kind::Sqlite).ok(&format!("{IMPORT} {flags}")).stdout;
    assert_mentions(&manifest, &["safety_lag: '5min'", "at > << last_run >> and at <= << this_run >>"]);
}
