//! The same manifests, with the same results.

use super::{COLUMNS, applications, files_with, processes, program, source, start};
use crate::support::{Cluster, Db, Kind, Place, Project, Rows, assert_mentions, eventually};

const PASSWORD: &str = "planted-Passw0rd";
const HASH_KEY: &str = "planted-hash-key";

#[test]
fn one_application_runs_every_job_and_shows_no_secret() {
    let (cluster, source, project) = (Cluster::standalone(), source(2000), Project::default());
    let (postgres, mariadb, sqlite) = (Db::new(Kind::Postgres), Db::new(Kind::Mariadb), Db::new(Kind::Sqlite));
    let (name, s3) = (&source.name, Place::new(Kind::S3Folder));
    source.sql(&format!("create role {name} login password '{PASSWORD}'; grant select on t to {name}"));
    postgres.sql("create table viewed (id int, note text, stamp timestamp); insert into viewed values (0); create view v as table viewed");
    mariadb
        .sql("create table t (id int primary key, note text, stamp datetime); insert into t values (1, 'old', null)");
    project.write(
        "all.yaml",
        &format!(
            "links:
  src: {{ url: {:?} }}
  pg: {{ url: {:?} }}
  maria: {{ url: {:?} }}
  lite: {{ url: {:?} }}
  s3: {{ url: {:?} }}
  disk: {{ url: 'file:out' }}
defaults: {{ parallelism: 2 }}
jobs:
  new: {{ from: {{ link: src, table: t, cursor: stamp }}, to: {{ link: pg, table: t, mode: append }} }}
  viewed: {{ from: {{ link: src, table: t }}, to: {{ link: pg, table: viewed, mode: replace }} }}
  upsert: {{ from: {{ link: src, table: t }}, to: {{ link: maria, table: t, mode: upsert }} }}
  lake: {{ depends_on: [upsert], from: {{ link: maria, table: t }}, to: {{ link: s3, path: t, format: parquet, mode: replace }} }}
  back: {{ depends_on: [lake], from: {{ link: s3, path: t }}, to: {{ link: pg, table: back, mode: replace }} }}
  paced:
    depends_on: [back, new, viewed]
    rate_limit: 500 rows/s
    from: {{ link: src, table: t, hash: {{ columns: [note], key: {HASH_KEY} }} }}
    to: {{ link: pg, table: paced, mode: replace }}
  unfit: {{ from: {{ link: src, table: t, where: id = 7 }}, to: {{ link: maria, table: unfit, mode: replace, types: {{ note: int }} }} }}
  rejects:
    max_rejects: 5
    from: {{ link: src, table: t, where: id between 126 and 129 }}
    to: {{ link: maria, table: small, mode: replace, types: {{ id: tinyint }} }}
  lite: {{ from: {{ link: src, table: t }}, to: {{ link: lite, table: t, mode: replace }} }}
  disk: {{ from: {{ link: src, table: t }}, to: {{ link: disk, path: t, format: csv, mode: replace }} }}
",
            source.url_as(name),
            postgres.url(),
            mariadb.url(),
            sqlite.url(),
            s3.url(),
        ),
    );
    let password = [("PGPASSWORD", PASSWORD)];
    let plan = project
        .start(&["plan", ".", "--json", "--executor", "spark", "--select", "new,viewed,lite,disk"], &password)
        .wait();
    for (job, site) in [("new", "spark"), ("viewed", "spark"), ("lite", "coordinator"), ("disk", "coordinator")] {
        assert_eq!(plan.expect(0).job(job)["runs_on"], site, "{job}");
    }
    assert_mentions(&plan.job("lite")["warnings"].to_string(), &["runs on the coordinator", "link `lite`"]);

    let (mut running, mut commands) = (start(cluster, &project, name, &[], &password), String::new());
    eventually("the run ends", || {
        commands.extend(processes(name).into_iter().map(|(_, command)| command));
        std::thread::sleep(std::time::Duration::from_millis(200));
        running.has_ended()
    });
    let outcome = running.wait();
    for job in ["new", "viewed", "upsert", "lake", "back", "paced"] {
        let report = outcome.expect(1).job(job);
        assert_eq!([&report["rows_read"], &report["rows_written"], &report["splits"]], [2000, 2000, 2], "{report}");
        assert!(!report["warnings"].to_string().contains("coordinator"), "{report}");
    }
    let all = source.rows("t", COLUMNS);
    for (db, table) in [(&postgres, "t"), (&postgres, "v"), (&postgres, "back"), (&mariadb, "t"), (&sqlite, "t")] {
        assert_eq!(db.rows(table, COLUMNS), all, "{table}");
    }
    assert_eq!(s3.rows("t", COLUMNS), Some(all));
    assert_eq!(s3.leftovers(), [""; 0]);
    assert_eq!(mariadb.rows("small", &["id"]), Rows::of(&["126", "127"]));
    assert_eq!(outcome.job("rejects")["rows_rejected"], 2);
    // With a limit for each worker, it would take half of this.
    assert!(outcome.job("paced")["seconds"].as_f64().unwrap() >= 3.9);
    assert_eq!(postgres.sql("select min(length(note)) from paced"), "64");

    let local = project.start(&["apply", ".", "--json", "--select", "unfit,new"], &password).wait();
    assert_mentions(outcome.job("unfit")["error"].as_str().unwrap(), &["`note`", "id = 7"]);
    assert_eq!(outcome.job("unfit")["error"], local.job("unfit")["error"]);
    assert_eq!(local.job("new")["rows_written"], 0);
    assert!([postgres.tables(), mariadb.tables()].concat().iter().all(|table| !table.contains("_splits")));

    eventually("the application ends", || applications(cluster, name) == [false]);
    assert_mentions(&files_with(cluster, name), &["events"]);
    assert_mentions(&commands, &["engine\0worker"]);
    for secret in [PASSWORD, HASH_KEY, "s3-s3cret-key"] {
        assert_eq!(files_with(cluster, secret), "");
        assert!(
            ![&commands, &cluster.page(), &outcome.stdout, &outcome.stderr].iter().any(|text| text.contains(secret))
        );
    }
}

#[test]
fn yarn_copies_into_hdfs() {
    let (cluster, source, target) = (Cluster::yarn(), source(2000), Place::new(Kind::HdfsFolder));
    let project = Project::between(&source.url(), &target.url());
    project.job_with("parallelism: 4", "table: t", &target.replacing("out"));
    // The flags that the manual shows, for a cluster of one small machine.
    let shown = crate::manual::examples("spark.md", "sh")[0].replace("instances=16", "instances=1");
    let flags = Vec::from_iter(shown.rsplit("--executor spark").next().unwrap().split_whitespace());
    let report = start(cluster, &project, &source.name, &flags, &[]).wait().succeeded();
    assert_eq!((&report["splits"], report["warnings"].to_string()), (&4.into(), "[]".into()));
    assert_eq!(target.rows("out", COLUMNS), Some(source.rows("t", COLUMNS)));
    assert_eq!(target.leftovers(), [""; 0]);
    eventually("the application ends", || applications(cluster, &source.name) == [false]);
}

#[test]
fn a_worker_of_another_version_is_refused() {
    let (source, target) = (source(10), Db::new(Kind::Postgres));
    let project = Project::between(&source.url(), &target.url());
    let script = format!("#!/bin/sh\nENGINE_FEIGNED_VERSION=0.0.7 exec {} \"$@\"\n", env!("CARGO_BIN_EXE_engine"));
    let worker = program(project.job("table: t", "table: t, mode: replace"), "other engine", &script);
    let flags = ["--spark-master", "local[1]", "--spark-worker", &worker];
    start(Cluster::standalone(), &project, &source.name, &flags, &[])
        .wait()
        .failed(&["a worker is engine 0.0.7", "--spark-worker"]);
    assert_eq!(target.tables().len(), 2, "{:?}", target.tables());
}

#[test]
fn a_spark_that_does_not_start_is_explained() {
    let (source, target) = (source(10), Db::new(Kind::Postgres));
    let project = Project::between(&source.url(), &target.url());
    project.job("table: t", "table: t, mode: replace");
    let spark = ["apply", ".", "--json", "--executor", "spark"];
    let absent = project.start(&spark, &[("SPARK_HOME", "/nowhere")]).wait();
    assert_mentions(&absent.expect(2).stderr, &["cannot find `spark-submit`", "SPARK_HOME"]);
    let outcome = start(Cluster::standalone(), &project, &source.name, &["--spark-master", "nonsense"], &[]).wait();
    outcome.failed(&["the Spark application has stopped", "Master must"]);
    assert_mentions(&project.run(&["apply", ".", "--spark-master", "yarn"]).expect(2).stderr, &["--executor spark"]);
    assert_mentions(&project.run(&["worker"]).expect(1).stderr, &["no ticket"]);
    assert_eq!(target.tables().len(), 2, "{:?}", target.tables());
}
