//! Hive text, against Hive's own serde in Spark.

use super::{SCHEMA, sample};
use crate::files::{Lake, warnings};
use crate::support::{Db, Kind, Project, assert_mentions};

#[test]
fn hive_reads_what_we_write_and_we_read_what_it_writes() {
    let lake = sample();
    for compression in ["none", "bzip2"] {
        let to = format!("path: ours, format: hive_text, compression: {compression}, mode: append");
        lake.copy("path: sample.parquet", &to).expect(0);
    }
    lake.spark(
        "ours, theirs = (table(folder, COLUMNS, f'{ESCAPED} stored as textfile') for folder in ['out/ours', 'in/theirs'])
got, wanted = shown(spark.table(ours)), shown(sample())
assert got[::2] == got[1::2] == wanted, (got, wanted)
sample().write.insertInto(theirs)",
    );
    lake.holds_sample(&format!("path: theirs, format: hive_text, {SCHEMA}"), 1);
    lake.holds_sample(&format!("path: ../out/ours, {SCHEMA}"), 2);
}

#[test]
fn nested_values_are_read_as_json() {
    let lake = Lake::new();
    let types = ["array<string>", "map<int,array<date>>", "struct<n:decimal(5,2),m:map<string,boolean>>"];
    lake.spark(&format!(
        r#"name = table('in/t', 'a {}, m {}, s {}', f'{{ESCAPED}} stored as textfile')
sql(fr"""insert into {{name}} select /*+ coalesce(1) */ * from values
    (array('a\002"', null, ''), map(1, array(date'2024-01-02'), 2, null), named_struct('n', 1.5, 'm', map('k\003', true))),
    (array(), map(), null)""")"#,
        types[0], types[1], types[2]
    ));
    let from =
        format!("path: t, format: hive_text, schema: {{ a: '{}', m: '{}', s: '{}' }}", types[0], types[1], types[2]);
    let first = r#"["a\u0002\"",null,""];{"1":["2024-01-02"],"2":null};{"n":1.50,"m":{"k\u0003":true}}"#;
    assert_eq!(lake.rows(&from), format!("{first}\n[];{{}};NULL"));

    lake.write("in/t.hive", "1|2\t0|7\n1|x\t1|y\n");
    let from = "path: t.hive, csv: { delimiter: tab }, hive_text: { collection_delimiter: '|' }";
    let schema = |item: &str| format!("{from}, schema: {{ a: 'array<{item}>', u: 'uniontype<int,string>' }}");
    assert_eq!(lake.rows(&schema("string")), "[\"1\",\"2\"];7\n[\"1\",\"x\"];\"y\"");
    lake.copy(&schema("int"), "path: t.csv").failed(&["1|x", "`a`", "t.hive, line 2"]);
}

#[test]
fn types_are_inferred_from_every_row() {
    let lake = Lake::new();
    let rows: String =
        (0..30_000).map(|id| format!("{id}\x01{id}\x011.50\x01true\x012024-01-02 03:04:05.0\x011\n")).collect();
    lake.write("in/t.hive", format!("\u{feff}{rows}-1\x01007\x01\\N\x01false\x01\\N\x01NaN\r\n"));
    lake.copy("path: t.hive", "path: t.parquet").expect(0);
    let types = lake.python("print(*pq.read_schema('out/t.parquet').types, sep='; ')");
    assert_eq!(types, "int64; string; decimal128(18, 2); bool; timestamp[us]; double");
    assert_eq!(lake.split("path: t.hive"), "30001 30001");
    assert_eq!(lake.split("path: t.hive, csv: { skip_rows: 20000 }"), "10001 10001");
}

#[test]
fn inference_keeps_the_sign_of_a_zero() {
    assert_eq!(Lake::new().write("in/t.hive", "-0\n5\n").rows("path: t.hive"), "-0\n5");
}

#[test]
fn files_with_no_escapes_keep_their_backslashes() {
    let lake = Lake::new();
    lake.write("out/t.hive", "1\x01C:\\new\n2\x01say \\ hi\n3\x01\\N");
    assert_eq!(lake.rows("path: ../out/t.hive"), "1;C:\\new\n2;say \\ hi\n3;NULL");
    assert_mentions(&warnings(&lake.0.apply()), &["hive_text.escape"]);
    assert_eq!(lake.rows("path: ../out/t.hive, hive_text: { escape: '\\' }"), "1;C:\new\n2;say  hi\n3;NULL");

    lake.write("in/t.csv", "id,s\n4,a\\b\n").copy("path: t.csv", "path: t.hive, mode: append").expect(0);
    assert!(lake.read("out/t.hive").ends_with("3\x01\\N\n4\x01a\\b\n"));
    lake.write("in/t.csv", "id\n5\n")
        .copy("path: t.csv", "path: t.hive, mode: append")
        .failed(&["2 columns", "brings 1"]);
}

#[test]
fn what_the_settings_cannot_express_is_refused() {
    let lake = Lake::new();
    for (value, settings, cause) in [
        ("\"a\nb\"", "hive_text: { escape: '' }", "line break"),
        ("a\x01b", "hive_text: { escape: '' }", "delimiter"),
        ("\\N", "hive_text: { escape: '' }", "NULL"),
        ("\"\"", "csv: { null_text: '' }", "NULL"),
        ("2024-01-02", "csv: { delimiter: '-' }", "escapes only in text"),
    ] {
        lake.write("in/t.csv", format!("id,v\n7,{value}\n"));
        lake.copy("path: t.csv", &format!("path: t.hive, {settings}")).failed(&["`v`", "id = 7", cause]);
    }
    lake.write("in/t.csv", "id,v\n7,10000-01-01\n").copy("path: t.csv", "path: t.hive").failed(&["10000", "range"]);
    lake.write("in/t.csv", "v,w\n\"\u{feff}a|b\",\n");
    lake.copy("path: t.csv", "path: t.hive, csv: { delimiter: '\\174', null_text: nil }").expect(0);
    assert_eq!(lake.read("out/t.hive"), "\u{feff}\u{feff}a\\|b|nil\n");
}

#[test]
fn wrong_settings_are_found_before_a_run() {
    let lake = Lake::new();
    for (from, to, words) in [
        ("path: t.hive, schema: { a: money }", "path: t.csv", "`money`"),
        ("path: t.hive, schema: { a: decimal(5,2) }", "path: t.csv", "quotes"),
        ("path: t.hive, schema: { a: , b: int }", "path: t.csv", "no type for `a`"),
        ("path: t.csv, schema: { a: int }", "path: t.csv", "to.types"),
        ("path: t.hive, csv: { header: true }", "path: t.csv", "no header"),
        ("path: t.csv", "path: t.hive, csv: { delimiter: ab }", "one ASCII character"),
        ("path: t.csv", "path: t.avro, hive_text: { escape: '' }", "does not apply to Avro"),
        ("path: t.csv", "path: t.seq, sequence: { record_class: 'my table' }", "Java class"),
        ("path: t.csv", "path: t.orc", "does not write it"),
    ] {
        let outcome = lake.0.job(from, &format!("{to}, mode: replace")).run(&["validate", "."]);
        assert_mentions(&outcome.expect(2).stderr, &[words]);
    }
}

#[test]
fn a_ragged_row_is_an_error_or_a_reject() {
    let db = Db::new(Kind::Postgres);
    let project = Project::between("file:.", &db.url());
    project.write("t.hive", "1\x01a\n2\x01b\x01c\n3\nx\x01d\n\x01e\n");
    let load = |most: u32| {
        let from = "path: t.hive, schema: { id: int, s: string }";
        project.job_with(&format!("max_rejects: {most}"), from, "table: t, mode: replace").apply()
    };
    load(0).failed(&["t.hive, line 2", "3 field(s)"]);
    assert_eq!(load(3).succeeded()["rows_rejected"], 3);
    assert_eq!(db.sql("select coalesce(id, 0), s from t order by s"), "1\ta\n0\te");
    assert_mentions(&db.sql("select reason from _engine_rejects"), &["line 2", "line 3", "line 4"]);
}

#[test]
fn verify_reads_each_format_back() {
    let lake = sample();
    let sqoop = "path: r.seq, sequence: { record_class: sample }";
    for to in ["path: t.hive.gz", "path: t, format: hive_text, partition_by: [b]", "path: t.seq", sqoop, "path: t.avro"]
    {
        lake.copy("path: sample.parquet", to).expect(0);
        lake.0.run(&["verify", "."]).expect(0);
    }
    lake.copy("path: sample.parquet", "path: t.hive").expect(0);
    lake.write("out/t.hive", lake.read("out/t.hive").replace("plain", "other"));
    assert_mentions(&lake.0.run(&["verify", "."]).expect(1).stdout, &["other"]);
}
