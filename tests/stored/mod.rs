//! State as each format stored it, which every later version must open, and state of a later format, which it must leave alone.
//!
//! `format_1` holds what the job of [`project`] left in each kind of target after its first run. Those files never change.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Db, Kind, Place, Project, Rows};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/format_1").join(name)
}

/// The source has gained a row at the stored mark, and one past it.
fn project(target: &Place) -> Project {
    let project = Project::between("sqlite:source.db", &target.url());
    let rows = "(1, 'a', '2024-01-01 00:00:00'), (2, 'b', '2024-01-02 00:00:00'), (3, 'c', '2024-01-02 00:00:00'), (4, 'd', '2024-01-03 00:00:00')";
    let sql =
        format!("create table t (id integer primary key, note text, stamp datetime); insert into t values {rows}");
    assert!(Command::new("sqlite3").arg(project.path().join("source.db")).arg(sql).status().unwrap().success());
    project.job("table: t, cursor: stamp", &format!("{}, mode: append", target.at("out")));
    project
}

#[track_caller]
fn assert_opens(project: &Project) {
    let history = project.run(&["history", ".", "--json"]).expect(0).job("copy");
    assert_eq!(history["mark"], "2024-01-02 00:00:00");
    assert_eq!((&history["runs"][0]["run_id"], &history["runs"][0]["rows_written"]), (&"first".into(), &2.into()));
    assert_eq!(project.apply_with(&["--run-id", "first"]).succeeded()["status"], "skipped");
    assert_eq!(project.apply().written(), 2);
}

#[track_caller]
fn assert_refused<T: PartialEq + std::fmt::Debug>(project: &Project, state: impl Fn() -> T) {
    let before = state();
    let reset = ["state", ".", "--select", "copy", "--reset"];
    for command in [&["apply", "."][..], &["apply", ".", "--full-refresh"], &["status", "."], &reset] {
        project.run(&[command, &["--json"]].concat()).failed(&["upgrade engine"]);
    }
    assert_eq!(state(), before);
}

#[test]
fn databases_open_format_1_and_refuse_a_later_one() {
    for (kind, dump) in [
        (Kind::Postgres, "postgres"),
        (Kind::Mariadb, "mysql"),
        (Kind::Mysql, "mysql"),
        (Kind::Sqlite, "sqlite"),
        (Kind::OdbcSqlite, "odbc"),
    ] {
        let db = Db::new(kind);
        db.sql(&fs::read_to_string(fixture(&format!("{dump}.sql"))).unwrap());
        let target = Place::Db(db);
        let (project, Place::Db(db)) = (project(&target), &target) else { panic!() };
        assert_opens(&project);
        assert_eq!(db.rows("out", &["id"]), Rows::of(&["1", "2", "3", "4"]), "{kind:?}");

        let (tables, format) = if db.by_odbc { ("_engine_odbc", "state_format") } else { ("_engine", "format") };
        db.sql(&format!("update {tables}_state set mark = replace(mark, '\"format\":1', '\"format\":2')"));
        assert_refused(&project, || db.sql(&format!("select mark from {tables}_state; select * from {tables}_runs")));
        db.sql(&format!("update {tables}_state set {format} = 2"));
        assert_refused(&project, || {
            (db.sql(&format!("select * from {tables}_state; select * from {tables}_runs")), db.rows("out", &["id"]))
        });
        // Nor may another job replace the rows that it vouches for.
        project
            .job_with("state_id: other", "table: t", "table: out, mode: replace")
            .apply()
            .failed(&["upgrade engine"]);
    }
}

#[test]
fn files_open_format_1_and_refuse_a_later_one() {
    for (kind, copy) in [(Kind::CsvFolder, "folder"), (Kind::CsvFile, "file")] {
        let target = Place::new(kind);
        let (project, Place::Files(_, folder)) = (project(&target), &target) else { panic!() };
        let shell = |script: &str| {
            let output =
                Command::new("sh").current_dir(folder.path()).args(["-c", script]).arg(fixture(copy)).output().unwrap();
            assert!(output.status.success(), "{output:?}");
            String::from_utf8(output.stdout).unwrap()
        };
        shell("cp -r \"$0\"/. .");
        assert_opens(&project);
        assert_eq!(target.rows("out", &["id"]), Some(Rows::of(&["1", "2", "3", "4"])));

        shell("sed -i 's/\"version\":1/\"version\":2/' _engine/*/*.entry");
        assert_refused(&project, || shell("find . | sort; cat _engine/*/*.entry"));
    }
}

#[cfg(feature = "kafka")]
#[test]
fn a_topic_opens_format_1_and_refuses_a_later_one() {
    let target = Place::new(Kind::Kafka);
    let (project, Place::Topics(_, topics)) = (project(&target), &target) else { panic!() };
    topics.create("out", 3, "");
    let name = topics.name("out");
    let hash = engine_contract::names::stable_hash(&[&name]) as u32;
    let home = format!("_engine_state.{name}.{hash:08x}6768761f34e1f655");
    // The mark vouches for a topic by the id that its broker gave it.
    let store = |format: u8| {
        topics.python(&format!(
            "import base64, re
from confluent_kafka import TopicCollection
admin, producer = AdminClient(settings), Producer(settings)
if {home:?} not in admin.list_topics().topics:
    administer('create_topics', NewTopic({home:?}, 1, config={{'cleanup.policy': 'compact'}}))
id = admin.describe_topics(TopicCollection([{name:?}]))[{name:?}].result().topic_id
id = '%016x%016x' % (id.get_most_significant_bits() % 2**64, id.get_least_significant_bits() % 2**64)
for line in open({:?}):
    key, value = line.rstrip().split('|', 1)
    value = re.sub('[0-9a-f]{{32}}', id, value).removesuffix('1}}') + '{format}}}'
    producer.produce({home:?}, value, key)
assert producer.flush(60) == 0",
            fixture("kafka.txt")
        ))
    };
    store(1);
    assert_opens(&project);
    assert_eq!(target.rows("out", &["id"]), Some(Rows::of(&["3", "4"])));
    store(2);
    assert_refused(&project, || crate::support::Topics::read(&home, "read_uncommitted").len());
}
