//! `from.files: new`.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use engine_contract::fault::Point;

use super::Lake;
use crate::support::{Kind, Outcome, Place, Project, Remote, Rows, Server, assert_mentions, python, warns};

/// A job that loads the folder `in` into `t`.
struct Inbox {
    project: Project,
    target: Place,
}

impl Inbox {
    fn new(kind: Kind, from: &str, to: &str) -> Self {
        let target = Place::new(kind);
        let inbox = Self { project: Project::between("file:.", &target.url()), target };
        inbox.job(from, to);
        inbox
    }

    fn job(&self, from: &str, to: &str) -> &Self {
        self.project.job(&format!("path: in, files: new, {from}"), &format!("{}, {to}", self.target.at("t")));
        self
    }

    /// `rows` are separated by spaces.
    fn send(&self, name: &str, rows: &str) -> &Self {
        self.project.write(&format!("in/{name}"), &format!("id,v\n{}", rows.replace(' ', "\n")));
        self
    }

    fn age(&self, name: &str, seconds: u64) -> &Self {
        let file = File::open(self.project.path().join("in").join(name)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(seconds)).unwrap();
        self
    }

    fn shift(&self, from: &str, to: &str) -> &Self {
        fs::rename(self.project.path().join(from), self.project.path().join(to)).unwrap();
        self
    }

    fn apply(&self) -> Outcome {
        self.project.apply()
    }

    fn run(&self, command: &str, flags: &[&str]) -> Outcome {
        self.project.run(&[&[command, ".", "--json"], flags].concat())
    }

    #[track_caller]
    fn holds(&self, rows: &str) {
        let rows = rows.replace(',', "|");
        assert_eq!(self.target.rows("t", &["id", "v"]).unwrap(), Rows::of(&Vec::from_iter(rows.split_whitespace())));
    }
}

fn each_file_is_loaded_once(kind: Kind) {
    let inbox = Inbox::new(kind, "", "mode: append");
    warns(&inbox.apply().succeeded(), &["no file matches"]);
    assert_eq!(inbox.send("b.csv", "1,x").send("sub/b.csv", "2,y").apply().written(), 2);
    assert_eq!(inbox.apply().written(), 0);
    // Neither its name nor its time comes after the others'.
    assert_eq!(inbox.send("a.csv", "3,z").age("a.csv", 99_999).apply().written(), 1);
    assert_eq!(inbox.shift("in", "away").apply().written(), 0);
    assert_eq!(inbox.shift("away", "in").age("b.csv", 500).send("a.csv", "3,z").apply().written(), 0);
    inbox.holds("1,x 2,y 3,z");
    inbox.run("verify", &[]).expect(0);

    inbox.send("b.csv", "1,X").send("c.csv", "4,w").apply().failed(&["`in/b.csv` changed", "on_changed_file"]);
    inbox.holds("1,x 2,y 3,z");
    warns(&inbox.job("on_changed_file: ignore", "mode: append").apply().succeeded(), &["`in/b.csv` changed"]);
    inbox.holds("1,x 2,y 3,z 4,w");
    warns(&inbox.shift("in/a.csv", "a.csv").run("apply", &["--full-refresh"]).succeeded(), &["1 file(s)"]);
    inbox.holds("1,X 2,y 4,w");
    inbox.target.remove("t");
    assert_eq!(inbox.apply().written(), 3);
}

fn kills_and_races_load_no_file_twice(kind: Kind) {
    let (inbox, mut rows) = (Inbox::new(kind, "", "mode: append"), String::new());
    for (id, point) in Point::ALL.iter().enumerate() {
        rows += &format!("{id},x ");
        inbox.send(&format!("{id}.csv"), &format!("{id},x"));
        inbox.project.start_apply(&[("ENGINE_FAULT", &format!("{point:?}:kill"))]).wait().expect(137);
        inbox.apply().expect(0);
    }
    inbox.holds(&rows);
    inbox.send("last.csv", "99,x");
    let runs = [(); 3].map(|()| inbox.project.start_apply(&[]));
    assert_eq!(runs.map(|run| run.wait().written()).iter().sum::<u64>(), 1);
    inbox.holds(&format!("{rows} 99,x"));
}

fn a_changed_file_replaces_just_its_rows(kind: Kind) {
    let inbox = Inbox::new(kind, "on_changed_file: replace, columns: [id, v]", "mode: append");
    inbox.send("it's é.csv", "1,a 2,a").send("IT'S É.csv", "3,b").send("c.csv", "4,c").apply().expect(0);
    inbox.send("it's é.csv", "1,new").send("c.csv", "").send("d.csv", "5,d");
    inbox.project.start_apply(&[("ENGINE_FAULT", "PublishMarked:kill")]).wait().expect(137);
    inbox.holds("1,a 2,a 3,b 4,c");
    assert_eq!(inbox.apply().written(), 2);
    let named = Rows::of(&["1|new|in/it's é.csv", "3|b|in/IT'S É.csv", "5|d|in/d.csv"]);
    assert_eq!(inbox.target.rows("t", &["id", "v", "_engine_file"]).unwrap(), named);
    assert_eq!(inbox.apply().written(), 0);
    inbox.run("verify", &[]).expect(0);
    inbox.project.write("in/d.csv", "").apply().expect(0);
    inbox.holds("1,new 3,b");
}

fn the_later_file_wins_a_key(kind: Kind) {
    let inbox = Inbox::new(kind, "on_changed_file: replace", "mode: upsert, key: [id]");
    inbox.send("1.csv", "1,a 2,a").send("2.csv", "2,b 3,b").send("3.csv", "3,c").send("4.csv", "4,d");
    warns(&inbox.apply().succeeded(), &["2 row(s) gave way"]);
    inbox.holds("1,a 2,b 3,c 4,d");
    inbox.run("verify", &[]).expect(0);
    assert_eq!(inbox.send("4.csv", "4,e").apply().written(), 1);
    inbox.send("5.csv", "6,a").send("6.csv", "7,a").send("7.csv", "5,x 5,y").apply().failed(&["same key", "id = 5"]);
    inbox.holds("1,a 2,b 3,c 4,e");
    inbox.send("7.csv", "7,b").run("apply", &["--full-refresh"]).expect(0);
    inbox.holds("1,a 2,b 3,c 4,e 6,a 7,b");
}

fn types_come_from_all_the_files_that_share_a_key(kind: Kind) {
    let inbox = Inbox::new(kind, "", "mode: upsert, key: [id]");
    inbox.send("a.csv", "1,10").send("b.csv", "1,10.5").apply().expect(0);
    inbox.holds("1,10.5");
}

fn an_inferred_number_takes_no_code(kind: Kind) {
    let inbox = Inbox::new(kind, "", "mode: append");
    inbox.send("a.csv", "1,12345").apply().expect(0);
    inbox.send("b.csv", "2,0 3,-7").apply().expect(0);
    for code in ["+4412", "12E3", "-01", "00123"] {
        inbox.send("c.csv", &format!("4,{code}")).apply().failed(&[code, "alter the column to", "to.types"]);
    }
    inbox.holds("1,12345 2,0 3,-7");
    let present = if matches!(kind, Kind::Sqlite) { "integer" } else { "bigint" };
    inbox.job("", &format!("mode: append, types: {{ v: {present} }}")).apply().expect(0);
    inbox.holds("1,12345 2,0 3,-7 4,123");
}

fn files_may_gain_a_column(kind: Kind) {
    let inbox = Inbox::new(kind, "", "mode: append");
    inbox.send("a.csv", "1,a").send("c.csv", "3,c").project.write("in/b.csv", "x,id,v\n7,2,b\n");
    warns(&inbox.apply().succeeded(), &["a.csv` and 1 more", "`x`"]);
    inbox.run("verify", &[]).expect(0);
    inbox.run("apply", &["--full-refresh"]).expect(0);
    assert_eq!(inbox.target.rows("t", &["id", "x"]).unwrap(), Rows::of(&["1|NULL", "2|7", "3|NULL"]));
}

on!([postgres: Postgres, mariadb: Mariadb, sqlite: Sqlite, csv_file: CsvFile, parquet_folder: ParquetFolder] {
    each_file_is_loaded_once,
    kills_and_races_load_no_file_twice,
});
on!([to_postgres: Postgres, to_mariadb: Mariadb, to_mysql: Mysql, to_sqlite: Sqlite, to_parquet: ParquetFolder, to_s3: S3Folder] {
    a_changed_file_replaces_just_its_rows,
    the_later_file_wins_a_key,
    types_come_from_all_the_files_that_share_a_key,
    an_inferred_number_takes_no_code,
    files_may_gain_a_column,
});

#[test]
fn every_store_can_be_the_inbox() {
    for server in [Server::S3, Server::Hdfs, Server::Sftp, Server::Ftp, Server::Ftps] {
        let (remote, inbox) =
            (Remote::new(server), Inbox::new(Kind::Sqlite, "on_changed_file: replace", "mode: append"));
        inbox.project.links(&format!("url: {:?}", remote.url()), &format!("url: {:?}", inbox.target.url()));
        assert_eq!(inbox.apply().written(), 0);
        // The second upload changes nothing, and the third changes neither the size nor, often, the second of its time.
        for (value, written) in [("a", 2), ("a", 0), ("b", 1)] {
            remote.write([("in/1.csv", format!("id,v\n1,{value}\n")), ("in/a b/2.csv", "id,v\n2,x\n".into())]);
            assert_eq!(inbox.apply().written(), written, "{server:?}");
        }
        let named = Rows::of(&["b|in/1.csv", "x|in/a b/2.csv"]);
        assert_eq!(inbox.target.rows("t", &["v", "_engine_file"]).unwrap(), named, "{server:?}");
    }
}

#[test]
fn a_young_or_empty_file_waits() {
    let inbox = Inbox::new(Kind::Sqlite, "min_age: 1h", "mode: append");
    inbox.send("a.csv", "1,a").age("a.csv", 4000).send("b.csv", "2,b").project.write("in/c.csv", "");
    warns(&inbox.age("c.csv", 4000).apply().succeeded(), &["`in/b.csv`", "min_age"]);
    inbox.holds("1,a");
    inbox.send("b.csv", "2,b 3,b").age("b.csv", 4000).send("c.csv", "4,c").age("c.csv", 4000).apply().expect(0);
    inbox.holds("1,a 2,b 3,b 4,c");
    assert_eq!(inbox.send("a.csv", "1,changing").apply().written(), 0);
    inbox.age("a.csv", 4000).apply().failed(&["`in/a.csv` changed"]);
}

#[test]
fn a_failed_run_marks_no_file() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    inbox.send("a.csv", "1,a").send("b.csv", "2,b,b").apply().failed(&["b.csv, line 2"]);
    assert_eq!(inbox.send("b.csv", "2,b").apply().written(), 2);
    warns(&inbox.send("copy.csv", "2,b").apply().succeeded(), &["`in/copy.csv`", "same content"]);
}

#[test]
fn rows_without_their_files_name_cannot_be_replaced() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    inbox.send("a.csv", "1,a").apply().expect(0);
    inbox.job("on_changed_file: replace", "mode: append, on_new_column: ignore").send("b.csv", "2,b").apply().expect(0);
    inbox.send("b.csv", "2,c").apply().expect(0);
    inbox.send("a.csv", "1,b").apply().failed(&["`in/a.csv`", "--full-refresh"]);
    inbox.holds("1,a 2,c");
    inbox.run("apply", &["--full-refresh"]).expect(0);
    inbox.send("a.csv", "1,c").apply().expect(0);
    inbox.holds("1,c 2,c");
}

#[test]
fn json_lines_may_lack_the_keys_of_earlier_files() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: upsert, key: [id], rename: { w: v }, types: { v: text }");
    inbox.project.write("in/1.jsonl", "{\"id\":1,\"w\":\"a\",\"x\":5}\n").apply().expect(0);
    warns(&inbox.project.write("in/2.jsonl", "{\"id\":1}\n").apply().succeeded(), &["`x` no longer comes"]);
    assert_eq!(inbox.target.rows("t", &["x"]).unwrap(), Rows::of(&["5"]));
    assert_eq!(inbox.project.write("in/3.jsonl", "\n").apply().written(), 0);
    inbox.holds("1,NULL");
}

#[test]
fn parquet_partitions_arrive_one_by_one() {
    let inbox = Inbox::new(Kind::Postgres, "on_changed_file: replace", "mode: append");
    for (id, value) in [(1, "a"), (2, "b"), (3, "a")] {
        let code = format!(
            "os.makedirs('in/v={value}', exist_ok=True); pq.write_table(pa.table({{'id': [{id}]}}), 'in/v={value}/0.parquet')"
        );
        python(inbox.project.path(), &code);
        assert_eq!(inbox.apply().written(), 1);
    }
    inbox.holds("2,b 3,a");
}

#[test]
fn the_other_commands_know_the_files() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    assert_eq!(inbox.run("plan", &["--exit-code"]).succeeded()["estimated_rows"], 0);
    inbox.send("a.csv", "1,a").send("b.csv", "2,b").apply().expect(0);
    let plan = inbox.send("c.csv", "3,c 4,c").run("plan", &["--exit-code"]).succeeded();
    assert_eq!([&plan["mark"], &plan["next_mark"]], ["2 file(s), the last in/b.csv", "3 file(s), the last in/c.csv"]);
    assert_eq!((&plan["estimated_rows"], plan["caveats"].as_array().unwrap().len()), (&2.into(), 0));
    assert_eq!(inbox.run("status", &[]).succeeded()["mark"], plan["mark"]);

    warns(&inbox.shift("in/a.csv", "a.csv").run("verify", &[]).succeeded(), &["`in/c.csv`", "files that are gone"]);
    assert_eq!(inbox.send("b.csv", "2,x").run("verify", &[]).expect(1).job("copy")["missing"], 1);
    assert_eq!(inbox.shift("in", "away").run("verify", &[]).succeeded()["status"], "skipped");
    inbox.run("apply", &["--full-refresh"]).failed(&["no file can be loaded"]);
    inbox.holds("1,a 2,b");

    inbox.run("state", &["--select", "copy", "--set", "1"]).expect(2);
    let reset = inbox.shift("away", "in").run("state", &["--select", "copy", "--reset"]);
    assert_mentions(&reset.expect(0).stderr, &["every file again"]);
    assert_eq!(inbox.apply().written(), 3);
}

#[test]
fn what_would_lose_older_rows_is_refused() {
    let project = Project::between("file:.", "sqlite:t.db");
    for (from, to, words) in [
        ("files: new", "mode: replace", &["only new files", "`replace`"][..]),
        ("files: new", "mode: upsert, deletes: delete", &["only new files", "to.deletes"]),
        ("min_age: 5min", "mode: append", &["`from.min_age` needs `from.files: new`"]),
        ("files: all, on_changed_file: ignore", "mode: append", &["needs `from.files: new`"]),
        ("files: new, min_age: 5m", "mode: append", &["minutes or months"]),
    ] {
        project.job(&format!("path: in, {from}"), &format!("table: t, {to}"));
        assert_mentions(&project.run(&["validate", "."]).expect(2).stderr, words);
    }
    let files = Project::between("file:.", "file:out");
    for to in ["path: t.parquet", "path: t, format: csv"] {
        files.job("path: in, files: new, on_changed_file: replace", &format!("{to}, mode: append"));
        assert_mentions(&files.run(&["validate", "."]).expect(2).stderr, &["folder of Parquet"]);
    }
    let job = |name, more| {
        format!(
            "{name}: {{ from: {{ link: src, path: {name}, files: new{more} }}, to: {{ link: dst, table: t, mode: append }} }}"
        )
    };
    project.write("job.yaml", &format!("jobs: {{ {}, {} }}", job("a", ""), job("b", ", on_changed_file: replace")));
    assert_mentions(&project.run(&["validate", "."]).expect(2).stderr, &["to.scope"]);
}

#[test]
fn a_type_stays_inferred_while_its_key_is_absent() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    inbox.project.write("in/1.jsonl", "{\"id\":1,\"v\":5}\n").apply().expect(0);
    inbox.project.write("in/2.jsonl", "{\"id\":2}\n").apply().expect(0);
    inbox.project.write("in/3.jsonl", "{\"id\":3,\"v\":\"00123\"}\n").apply().failed(&["00123", "inferred"]);
    inbox.shift("in/3.jsonl", "3.jsonl").project.write("in/v=007/4.jsonl", "{\"id\":4}\n");
    inbox.apply().failed(&["007", "inferred"]);
    inbox.holds("1,5 2,NULL");
}

#[test]
fn a_type_that_the_user_chose_takes_leading_zeros() {
    let db = crate::support::Db::new(Kind::Postgres);
    let project = Project::between("file:.", &db.url());
    db.sql("create table t (zip bigint)");
    project.write("a.csv", "zip\n00123\n").job("path: a.csv", "table: t, mode: append");
    assert_eq!([project.apply().written(), project.apply().written()], [1, 1]);
    project.job("path: a.csv", "table: made, mode: replace");
    project.write("a.csv", "zip\n12345\n").apply().expect(0);
    project.write("a.csv", "zip\n00123\n").apply().failed(&["00123", "inferred"]);
    project.run(&["verify", "."]).expect(1);
}

#[test]
fn rows_that_stay_keep_their_leading_zeros() {
    let lake = Lake::new();
    lake.write("out/t/old.csv", "zip,shop\n00123,a\n5,b\n").write("in/t.csv", "zip\n7\n");
    lake.copy("path: t.csv", "path: t, format: csv, scope: { shop: b }").failed(&["00123"]);
    assert_eq!(lake.read("out/t/old.csv"), "zip,shop\n00123,a\n5,b\n");
    lake.write("out/p/zip=00123/old.csv", "v,shop\n1,a\n2,b\n").write("in/t.csv", "v,zip\n3,7\n");
    lake.copy("path: t.csv", "path: p, format: csv, partition_by: [zip], scope: { shop: b }").failed(&["00123"]);
    assert_eq!(lake.list("out/p"), ["zip=00123"]);
}

#[test]
fn a_string_has_no_quotes_where_there_is_no_json_type() {
    let lake = Lake::new();
    lake.write("in/t.jsonl", "{\"m\":1}\n{\"m\":\"a\"}\n");
    for name in ["o.avro", "o.csv"] {
        for _ in 0..2 {
            lake.copy("path: t.jsonl", &format!("path: {name}, mode: append")).expect(0);
        }
    }
    assert_eq!(lake.read("out/o.csv"), "m\n1\na\n1\na\n");
    let code = "import fastavro; print(*[row['m'] for row in fastavro.reader(open('out/o.avro', 'rb'))])";
    assert_eq!(lake.python(code).trim(), "1 a 1 a");
}

#[test]
fn parquet_files_may_gain_a_column() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    let code = "os.makedirs('in')
pq.write_table(pa.table({'id': pa.array([1], pa.int8())}), 'in/a.parquet')
pq.write_table(pa.table({'id': [300], 'v': ['b']}), 'in/b.parquet')";
    python(inbox.project.path(), code);
    inbox.apply().expect(0);
    inbox.holds("1,NULL 300,b");
}

#[test]
fn a_file_without_columns_holds_up_no_other() {
    let inbox = Inbox::new(Kind::Postgres, "", "mode: append");
    inbox.project.job_with(
        "max_rejects: 5",
        "path: in, files: new",
        &format!("{}, mode: append", inbox.target.at("t")),
    );
    inbox.project.write("in/a.jsonl", "{\"id\":1,\"v\":\"a\"}\n").apply().expect(0);
    assert_eq!(inbox.project.write("in/b.jsonl", "{\"id\":5,").apply().succeeded()["rows_rejected"], 1);
    assert_eq!(inbox.project.write("in/c.jsonl", "{}\n{}\n").apply().written(), 2);
    inbox.holds("1,a NULL,NULL NULL,NULL");

    let inbox = Inbox::new(Kind::Sqlite, "", "mode: append");
    inbox.project.write("in/a.hive", "1\u{1}a\n").apply().expect(0);
    python(inbox.project.path(), "import gzip; gzip.open('in/b.hive.gz', 'wb').close()");
    assert_eq!(inbox.apply().written(), 0);
    assert_eq!(inbox.project.write("in/c.hive", "2\u{1}b\n").apply().written(), 1);
}

#[test]
fn a_change_that_keeps_size_and_time_is_noticed() {
    let inbox = Inbox::new(Kind::Sqlite, "", "mode: append");
    let path = inbox.send("a.csv", "1,a").age("a.csv", 500).project.path().join("in/a.csv");
    let time = path.metadata().unwrap().modified().unwrap();
    inbox.apply().expect(0);
    fs::hard_link(&path, inbox.project.path().join("link")).unwrap();
    assert_eq!(inbox.apply().written(), 0);
    fs::write(&path, "id,v\n1,b").unwrap();
    File::open(&path).unwrap().set_modified(time).unwrap();
    inbox.apply().failed(&["`in/a.csv` changed"]);
}

#[test]
fn a_job_does_not_read_its_own_output() {
    let project = Project::between("file:.", "file:.");
    project.write("in/a.csv", "id\n1\n").job("path: in, files: new", "path: in/out, format: csv, mode: append");
    assert_eq!([project.apply().written(), project.apply().written()], [1, 0]);
    project.run(&["verify", "."]).expect(0);
    project.job("path: in/out, files: new", "path: in/out, format: csv, mode: append");
    project.run(&["apply", ".", "--json", "--full-refresh"]).failed(&["lies in the job's target"]);
    project.write("all/a.csv", "id\n1\n").job("path: all", "path: all/sum.csv, mode: replace");
    assert_eq!([project.apply().written(), project.apply().written()], [1, 1]);
}
