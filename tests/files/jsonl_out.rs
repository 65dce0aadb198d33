//! Writing JSON Lines that other programs read.

use super::Lake;
use crate::support::{Db, Kind, Project, python};

#[test]
fn every_value_is_valid_json_and_comes_back() {
    let db = Db::new(Kind::Postgres);
    db.sql(
        r#"create table t (id int, "a ""b""" text, n numeric, f float8, raw bytea, at timestamp, zoned timestamptz, day date,
            ok bool, doc json, span interval);
        insert into t values
            (1, E'é\n\\\001"', 12345678901234567890123456789012345678901.5, 0.1, '\x00ff', '2024-03-10 02:30:00.000001',
             '2024-01-01 00:00+00', '0044-03-15 BC', true, '{"a": 1.10, "a": []}', '1 day'),
            (2, '', 'NaN', '-Infinity', '', 'infinity', null, null, null, '"x"', null)"#,
    );
    let project = Project::default();
    project.links(&format!("url: {:?}", db.url()), "url: 'file:.'");
    project.job("table: t", "path: t.jsonl, mode: replace").apply().expect(0);
    let expected = [
        r#"{"id":1,"a \"b\"":"é\n\\\u0001\"","n":12345678901234567890123456789012345678901.5,"f":0.1,"raw":"\\x00ff","at":"2024-03-10T02:30:00.000001","zoned":"2024-01-01T00:00:00+00:00","day":"0044-03-15 BC","ok":true,"doc":{"a": 1.10, "a": []},"span":"1 day"}"#,
        r#"{"id":2,"a \"b\"":"","n":"NaN","f":"-Infinity","raw":"\\x","at":"infinity","zoned":null,"day":null,"ok":null,"doc":"x","span":null}"#,
    ];
    assert_eq!(python(project.path(), "print(open('t.jsonl').read())"), expected.join("\n"));
    assert_eq!(python(project.path(), "print(len([json.loads(line) for line in open('t.jsonl')]))"), "2");
    project.run(&["verify", "."]).expect(0);

    db.sql("create table u (like t)");
    project.links("url: 'file:.'", &format!("url: {:?}", db.url()));
    project.job("path: t.jsonl", "table: u, mode: append").apply().expect(0);
    assert_eq!(db.sql("select * from u order by id"), db.sql("select * from t order by id"));
}

#[test]
fn a_document_of_many_lines_takes_one() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id,doc\n1,\"{\r\n \"\"a\"\": \"\"\\n\"\"\n}\n\"\n");
    lake.copy("path: t.csv", "path: t.jsonl, types: { doc: json }").expect(0);
    assert_eq!(lake.read("out/t.jsonl"), "{\"id\":1,\"doc\":{   \"a\": \"\\n\" }}\n");
    lake.write("in/t.csv", "id,doc\n1,{\n")
        .copy("path: t.csv", "path: t.jsonl, types: { doc: json }")
        .failed(&["`doc`"]);
}

#[test]
fn appended_archives_are_read_by_others() {
    let lake = Lake::new();
    lake.write(
        "in/t.csv",
        format!("id,day\n{}", String::from_iter((0..20_000).map(|id| format!("{id},2024-03-04\n")))),
    );
    for (end, codec) in [("", "None"), (".gz", "'gzip'"), (".zst", "'zstd'"), (".bz2", "'bz2'")] {
        for _ in 0..2 {
            lake.copy("path: t.csv", &format!("path: t.jsonl{end}, mode: append")).expect(0);
        }
        let check = format!(
            "import pyarrow.json
t = pa.json.read_json(pa.input_stream('out/t.jsonl{end}', compression={codec}))
print(t['id'].to_pylist() == 2 * list(range(20000)))"
        );
        assert_eq!(lake.python(&check), "True", "{end}");
    }
    lake.copy("path: t.csv", "path: parts, format: jsonl, compression: gzip").expect(0);
    let check =
        "print(*db.sql(\"select count(distinct id), typeof(min(day)) from 'out/parts/*.jsonl.gz'\").fetchone())";
    assert_eq!(lake.python(check), "20000 DATE");
    lake.copy("path: t.csv", "path: t.jsonl.snappy").expect(0);
    lake.0.run(&["verify", "."]).expect(0);
}

#[test]
fn an_append_ends_the_last_line_or_refuses_a_broken_one() {
    let lake = Lake::new();
    lake.write("in/t.csv", "b\n2\n").write("out/t.jsonl", "{\"a\":1}");
    lake.copy("path: t.csv", "path: t.jsonl, mode: append").expect(0);
    assert_eq!(lake.read("out/t.jsonl"), "{\"a\":1}\n{\"b\":2}\n");
    lake.write("out/t.jsonl", "{\"a\":").copy("path: t.csv", "path: t.jsonl, mode: append").failed(&["line 1"]);
}

#[test]
fn a_table_that_has_become_empty_passes_through() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id\n").copy("path: t.csv", "path: t.jsonl").expect(0);
    assert_eq!(lake.read("out/t.jsonl"), "");
    lake.0.run(&["verify", "."]).expect(0);
    for text in ["{\"id\":1}\n", ""] {
        lake.write("in/t.jsonl", text).copy("path: t.jsonl", "path: t.csv").expect(0);
    }
    assert_eq!(lake.read("out/t.csv"), "id\n");
}
