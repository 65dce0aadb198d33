//! Which files a path names, and which files a publish touches.

use std::os::unix::fs::symlink;

use super::{Lake, warnings};
use crate::support::assert_mentions;

#[test]
fn a_source_is_a_file_a_folder_or_a_glob() {
    let lake = Lake::new();
    lake.write("in/d/a[1].csv", "id,x\n1,a\n").write("in/d/sub/b.csv", "X;id\nb;2\n").write("in/d/README.md", "no");
    for hidden in [".c.csv", "_SUCCESS", "_engine/c.csv", ".git/c.csv"] {
        lake.write(&format!("in/d/{hidden}"), "junk");
    }
    assert_mentions(&warnings(&lake.copy("path: d", "path: t.csv")), &["README.md"]);
    assert_eq!(lake.read("out/t.csv"), "id,x\n1,a\n2,b\n");
    for (path, rows) in [("d/a[1].csv", 1), ("d/*.csv", 1), ("**/*.csv", 2), ("d/s?b", 1)] {
        assert_eq!(lake.copy(&format!("path: '{path}'"), "path: t.csv").written(), rows, "{path}");
    }
    for path in ["missing.csv", "d/*.parquet"] {
        lake.copy(&format!("path: '{path}'"), "path: t.csv").failed(&["no file matches", path]);
    }
    lake.write("in/d/z.csv", "id,x,y\n1,2,3\n").copy("path: d", "path: t.csv").failed(&["z.csv", "`y`"]);
}

#[test]
fn a_file_that_changes_during_the_run_is_an_error() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id\n1\n");
    let running = lake.0.job("path: t.csv", "path: t.csv, mode: replace").stall_at("LoadPrepared");
    lake.write("in/t.csv", "id\n1\n2\n");
    running.signal("CONT");
    running.wait().failed(&["t.csv", "changed"]);
    assert_eq!(lake.list("out"), ["_engine"]);
}

#[test]
fn validate_refuses_what_cannot_be_written() {
    let lake = Lake::new();
    let cases = [
        ("path: folder", "to.format"),
        ("path: ../t.csv", "out of its link"),
        ("path: /t.csv", "out of its link"),
        ("path: ., format: csv", "link's own folder"),
        ("path: _engine/t.csv", "_engine"),
        ("path: t.csv, format: parquet", "to.format"),
        ("path: t.parquet, compression: bzip2", "bzip2"),
        ("path: t.csv.gz, compression: zstd", "to.compression"),
        ("path: t.parquet, csv: { header: false }", "to.csv"),
        ("path: t.csv, csv: { delimiter: ab }", "csv.delimiter"),
        ("path: t.csv, csv: { encoding: klingon }", "csv.encoding"),
        ("path: t.csv, csv: { date_format: dd/mm/yyyy }", "csv.date_format"),
        ("path: t.csv, csv: { skip_rows: 1 }", "skip_rows"),
    ];
    for (to, words) in cases {
        let outcome = lake.0.job("path: t.csv", &format!("{to}, mode: replace")).run(&["validate", "."]);
        assert_mentions(&format!("{}{}", outcome.expect(2).stderr, outcome.stdout), &[words]);
    }
}

#[test]
fn a_symbolic_link_does_not_lead_out_of_the_link() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id\n1\n");
    symlink("../in", lake.0.path().join("out/away")).unwrap();
    lake.copy("path: t.csv", "path: away, format: csv").failed(&["symbolic link"]);
    assert_eq!(lake.list("in"), ["t.csv"]);
}

#[test]
fn replace_removes_only_the_data_files_of_its_format() {
    for inner in ["notes.txt", "sub/inner.csv"] {
        let lake = Lake::new();
        lake.write("in/t.csv", "id\n1\n");
        let kept = [inner, "other.parquet", ".hidden.csv"].map(|name| format!("out/t/{name}"));
        for path in kept.iter().map(String::as_str).chain(["out/t/old.csv", "out/t/old.csv.gz"]) {
            lake.write(path, "old");
        }
        for _ in 0..3 {
            lake.copy("path: t.csv", "path: t, format: csv").expect(0);
        }
        let names = lake.list("out/t");
        assert_eq!((names.len(), names.iter().filter(|name| name.starts_with("part-")).count()), (4, 1), "{names:?}");
        assert!(kept.iter().all(|path| lake.read(path) == "old"));
        assert_eq!(lake.list("out/_engine/t.state").len(), 2, "one entry and the lock");
    }
}

#[test]
fn no_rows_still_leave_the_columns() {
    let lake = Lake::new();
    lake.load("a,b\n", "").expect(0);
    assert_eq!(lake.loaded(), "a string, b string");
    for _ in 0..2 {
        lake.copy("path: ../out/t.parquet", "path: t, format: csv, mode: append").expect(0);
    }
    let [part] = lake.list("out/t").try_into().unwrap();
    assert_eq!(lake.read(&format!("out/t/{part}")), "a,b\n");
}

#[test]
fn a_killed_run_shows_nothing_to_a_recursive_glob() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id\n1\n").0.job("path: t.csv", "path: t, format: parquet, mode: replace");
    lake.0.start_apply(&[("ENGINE_FAULT", "PublishMarked:kill")]).wait().expect(137);
    assert_eq!(lake.python("import glob; print(glob.glob('out/**/*.parquet', recursive=True))"), "[]");
}

#[test]
fn no_job_replaces_a_folder_that_holds_the_file_of_another() {
    let source = crate::support::Db::new(crate::support::Kind::Sqlite);
    source.sql(r#"create table a (id int); create table "a/x.csv" (id int); insert into "a/x.csv" values (1)"#);
    let project = crate::support::Project::between(&source.url(), "file:out");
    let jobs = |file: &str| {
        format!(
            "defaults: {{ from: {{ link: src, table: a }}, to: {{ link: dst, mode: replace }} }}
jobs: {{ folder: {{ to: {{ path: T, format: csv }} }}, file: {{ to: {{ path: ./T/{file} }} }} }}"
        )
    };
    project.write("jobs.yaml", &jobs("x.parquet")).run(&["validate", "."]).expect(0);
    let refused = project.write("jobs.yaml", &jobs("x.csv.gz")).run(&["validate", "."]);
    assert_mentions(&refused.expect(2).stderr, &["job `folder` replaces", "job `file`"]);

    let family = "jobs: { all: { from: { link: src, tables: ['*'] }, to: { link: dst, path: T/<< table >>, format: csv, mode: replace } } }";
    assert_mentions(&project.write("jobs.yaml", family).apply().expect(1).stderr, &["could delete", "a/x.csv"]);
}
