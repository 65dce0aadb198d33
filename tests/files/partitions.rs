//! `column=value` folders, written and read, and the size of parts.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{Lake, from_postgres};
use crate::support::{Rows, assert_mentions, days_ago, spark};

const TO: &str = "path: t, format: parquet, partition_by: [k]";

#[test]
fn any_value_names_a_folder_as_hive_would() {
    let (db, lake) = from_postgres(
        r"create table t (id int primary key, k text);
          insert into t values (1, 'a/b'), (2, '..'), (3, 'x=y'), (4, null), (5, '100%'), (6, '中 文'), (7, '../../up'),
            (8, E'two\nlines'), (9, 'a/b'), (10, '%2F'), (11, '_x'), (12, 'q?#:*')",
    );
    assert_eq!(lake.copy("table: t", TO).written(), 12);
    assert_eq!(
        lake.list("out/t"),
        [
            "k=%252F",
            "k=..",
            "k=..%2F..%2Fup",
            "k=100%25",
            "k=__HIVE_DEFAULT_PARTITION__",
            "k=_x",
            "k=a%2Fb",
            "k=q%3F%23%3A%2A",
            "k=two%0Alines",
            "k=x%3Dy",
            "k=中 文"
        ]
    );
    let expected = db.rows("t", &["id", "k"]);
    assert_eq!(lake.dataset("id, k"), expected);
    let code = "print(json.dumps([[str(r.id), r.k] for r in spark.read.parquet(here + '/out/t').collect()]))";
    assert_eq!(Rows::new(serde_json::from_str(&spark(lake.0.path(), code)).unwrap()), expected);
    lake.0.run(&["verify", "."]).expect(0);

    lake.0.links("url: 'file:out'", &format!("url: {:?}", db.url()));
    lake.copy("path: t", "table: back").succeeded();
    assert_eq!(db.rows("back", &["id", "k"]), expected);
}

#[test]
fn a_value_that_no_folder_can_name_is_refused() {
    let (_db, lake) = from_postgres("select");
    for (value, cause) in
        [("''", "as NULL"), ("'__HIVE_DEFAULT_PARTITION__'", "as NULL"), ("repeat('x', 300)", "255 bytes")]
    {
        lake.copy(&format!("query: \"select 7 as id, {value} as k\""), TO).failed(&["`k`", cause, "id = 7", "help:"]);
    }
    lake.copy("query: select 1 as k", TO).failed(&["leaves no column"]);
    lake.copy("query: select 1 as kk", TO).failed(&["no such column", "`kk`"]);
    assert_mentions(&lake.copy("table: t", "path: t.csv, partition_by: [k]").expect(2).stdout, &["one file"]);
    assert_eq!(lake.list("out"), ["_engine"]);
}

#[test]
fn thousands_of_partitions_get_a_file_each() {
    let (db, lake) = from_postgres(
        "create table t as select n as id, n % 50 as k, date '2024-01-01' + n % 2003 / 50 as day, repeat(md5(n::text), 30) as note
         from generate_series(1, 30000) n",
    );
    lake.copy("table: t", "path: t, format: parquet, partition_by: [day, k]").succeeded();
    let columns = ["id", "k", "day", "note"];
    assert_eq!(lake.dataset(&columns.join(", ")), db.rows("t", &columns));
    let folders: usize = db.sql("select count(distinct (day, k)) from t").parse().unwrap();
    assert!(folders > 2000 && (folders..=folders * 8).contains(&lake.parts().len()));
}

#[test]
fn replace_and_append_keep_their_word_across_partitions() {
    let (db, lake) = from_postgres("create table t (id int primary key, k int)");
    let append = || lake.copy("table: t, cursor: id", &format!("{TO}, mode: append"));
    assert_eq!(append().written(), 0);
    assert_eq!(lake.python("print(pq.read_table('out/t/k=__HIVE_DEFAULT_PARTITION__').schema.names[0])"), "id");
    for rows in ["(1, 1), (2, 2)", "(3, 2), (4, 3)"] {
        db.sql(&format!("insert into t values {rows}"));
        assert_eq!(append().written(), 2);
    }
    assert_eq!(lake.list("out/t"), ["k=1", "k=2", "k=3"]);
    assert_eq!(lake.dataset("id, k"), db.rows("t", &["id", "k"]));
    lake.copy("table: t, cursor: id", "path: t, format: parquet, mode: append").failed(&["partition_by: [k]"]);

    lake.copy("table: t, where: k = 2", TO).succeeded();
    assert_eq!((lake.list("out/t"), lake.dataset("id")), (vec!["k=2".into()], Rows::of(&["2", "3"])));
    lake.copy("table: t", "path: t, format: parquet").succeeded();
    assert_eq!((lake.parts().len(), lake.dataset("id, k")), (1, db.rows("t", &["id", "k"])));
}

#[test]
fn partition_columns_keep_their_spelling_when_read() {
    let lake = Lake::new();
    lake.write("in/t/year=2024/zip=00123/day=2024-02-29/a.csv", "id\n1\n")
        .write("in/t/year=-5/zip=7/day=__HIVE_DEFAULT_PARTITION__/b.csv", "id\n2\n3\n");
    lake.copy("path: t", "path: t.parquet").succeeded();
    assert_eq!(
        lake.loaded(),
        "id int64, year int64, zip string, day date32[day]\n2|-5|7|NULL\n3|-5|7|NULL\n1|2024|00123|2024-02-29"
    );
    lake.copy("path: 't/year=2024/*/*/*.csv', columns: [zip, year]", "path: t.parquet").succeeded();
    assert_eq!(lake.loaded(), "zip string, year int64\n00123|2024");
    lake.write("in/t/stray.csv", "id\n4\n")
        .copy("path: t", "path: t.parquet")
        .failed(&["stray.csv", "partition columns"]);
}

#[test]
fn a_partition_whose_name_is_not_utf8_is_refused() {
    let lake = Lake::new();
    lake.write("in/t/k/a.csv", "id\n1\n");
    let table = lake.0.path().join("in/t");
    fs::rename(table.join("k"), table.join(OsStr::from_bytes(b"k=caf\xe9"))).unwrap();
    lake.copy("path: t", "path: t.csv").failed(&["k=caf", "UTF-8"]);
}

#[test]
fn a_json_key_that_hides_a_partition_is_reported() {
    let lake = Lake::new();
    lake.write("in/t/k=1/a.jsonl", r#"{"id":1}"#).write("in/t/k=2/a.jsonl", r#"{"id":2,"k":2}"#);
    crate::support::warns(&lake.copy("path: t", "path: t.csv").succeeded(), &["`k` names folders", "NULL"]);
}

#[test]
fn two_spellings_of_one_partition_column_are_refused() {
    let lake = Lake::new();
    lake.write("in/t.csv", "id,k\n1,a\n");
    lake.copy("path: t.csv", "path: t, format: csv, partition_by: [k, K]").failed(&["`k` twice"]);
    assert_eq!(lake.list("out"), ["_engine"]);
}

#[test]
fn a_window_replaces_just_its_own_partition() {
    for format in ["parquet", "csv", "jsonl"] {
        let rows = (1..=3).map(|ago| format!("({ago}, '{0} 10:00', 'a'), ({ago}0, '{0} 23:00', 'b')", days_ago(ago)));
        let (db, lake) = from_postgres(&format!(
            "create table t (id int primary key, at timestamp, note text); insert into t values {}",
            rows.collect::<Vec<_>>().join(", ")
        ));
        lake.0.job_with(
            &format!("window: {{ column: at, every: 1d, first: {} }}", days_ago(4)),
            "table: t",
            &format!("path: t, format: {format}, mode: replace, partition_by: [day], add_columns: {{ day: '<< window.label >>' }}"),
        );
        assert_eq!(lake.0.apply().succeeded()["windows"], 4);
        let before = lake.parts();
        assert_eq!(lake.list("out/t"), [3, 2, 1].map(|ago| format!("day={}", days_ago(ago))));

        db.sql("delete from t where id in (20, 3, 30); update t set note = 'new'");
        let backfill = |ago| lake.0.run(&["backfill", ".", "--window", &days_ago(ago)]).expect(0).code;
        backfill(2);
        let after = lake.parts();
        assert_eq!(Vec::from_iter(before.iter().zip(&after).map(|(old, new)| old == new)), [true, false, true]);
        backfill(3);
        let read = format!("print(db.sql(\"select id, note from 'out/t/*/*.{format}' order by id\").fetchall())");
        assert_eq!(lake.python(&read), "[(1, 'a'), (2, 'new'), (10, 'b')]");
        assert_eq!((lake.list("out/t").len(), lake.0.apply().written()), (2, 0));
    }
}

#[test]
fn parts_roll_at_128_mib() {
    let (_db, lake) = from_postgres("select");
    let query =
        "query: \"select n as id, repeat('x', 1 << 20) as note from generate_series(1, 140) n\"".replace("<<", "<<<<");
    assert_eq!(lake.copy(&query, "path: t, format: csv").written(), 140);
    let lines = "for p in sorted(os.listdir('out/t')): print(sum(1 for _ in open('out/t/' + p)) - 1)";
    assert_eq!(lake.python(lines), "128\n12");
}

#[test]
fn a_partition_column_keeps_its_first_name_and_type() {
    let lake = Lake::new();
    let upsert = |text: &str, key: &str| {
        let to = format!("path: t, format: parquet, mode: upsert, key: [{key}], partition_by: [day, zip]");
        lake.write("in/t.csv", text).copy("path: t.csv, csv: { date_format: '%d/%m/%Y' }", &to)
    };
    for _ in 0..2 {
        upsert("id,day,zip,v\n1,03/04/2024,00123,a\n2,03/04/2024,00123,b\n", "id, day").succeeded();
    }
    upsert("id,Day,ZIP,v\n1,03/04/2024,90210,c\n", "id").succeeded();
    upsert("id,day,zip,v\n3,soon,1,d\n", "id").failed(&["soon", "`day`"]);
    assert_eq!((lake.list("out/t"), lake.parts().len()), (vec!["day=2024-04-03".into()], 2));
    assert_eq!(lake.list("out/t/day=2024-04-03"), ["zip=00123", "zip=90210"]);
}

#[test]
fn a_merge_overlooks_and_respells_nothing_that_others_wrote() {
    let (_db, lake) =
        from_postgres("create table t (id int primary key, k int, v text); insert into t values (1, 9, 'new')");
    lake.python(
        "os.makedirs('out/t/k=09')
pq.write_table(pa.table({'id': [1, 2], 'v': ['a', 'b']}), 'out/t/k=09/000000_0')",
    );
    lake.copy("table: t", "path: t, format: parquet, mode: upsert").failed(&["partition_by: [k]"]);
    lake.copy("table: t", &format!("{TO}, mode: upsert")).failed(&["k=09", "to.types"]);
    lake.copy("table: t", &format!("{TO}, mode: upsert, types: {{ k: text }}")).succeeded();
    assert_eq!(
        (lake.list("out/t"), lake.dataset("id, v")),
        (vec!["k=09".into(), "k=9".into()], Rows::of(&["1|new", "2|b"]))
    );
}

#[test]
fn files_without_names_keep_the_order_of_their_columns() {
    let lake = Lake::new();
    let load = |text: &str, to: &str| lake.write("in/t.csv", text).copy("path: t.csv", to);
    for text in ["id,a,b\n1,a1,b1\n", "id,b,a\n2,b2,a2\n"] {
        load(text, "path: t.hive, mode: append").succeeded();
        load(text, "path: t, format: hive_text, scope: { s: x }").succeeded();
    }
    load("id,b,c\n3,b3,c3\n", "path: t.hive, mode: append").failed(&["id, a, b"]);
    assert_eq!(lake.read("out/t.hive"), "1\u{1}a1\u{1}b1\n2\u{1}a2\u{1}b2\n");
    assert_eq!(
        Vec::from_iter(lake.parts().iter().map(|part| lake.read(&format!("out/t/{part}")))),
        ["2\u{1}a2\u{1}b2\u{1}x\n"]
    );

    lake.write("out/old/000000_0", "1\u{1}plain\n").write("out/old/000001_0", "2\u{1}C:\\temp\n");
    load("id,v\n3,\"a\nb\"\n", "path: old, format: hive_text, mode: append").failed(&["line break"]);
}

#[test]
fn an_append_follows_new_and_wider_columns() {
    let (db, lake) =
        from_postgres("create table t (id int primary key, k int, v numeric(5,2)); insert into t values (1, 1, 1.5)");
    lake.copy("table: t, cursor: id", &format!("{TO}, mode: append")).succeeded();
    for change in [
        "add w int; insert into t values (2, 2, 2, 7)",
        "alter v type numeric(12,4); insert into t values (3, 3, 12345.6789, 8)",
    ] {
        db.sql(&format!("alter table t {change}"));
        assert_eq!(lake.0.apply().written(), 1);
        assert_eq!(lake.dataset("id, k, v, w"), db.rows("t", &["id", "k", "v", "w"]));
    }
}

#[test]
fn an_append_does_not_double_rows_that_were_compacted() {
    let (db, lake) = from_postgres("create table t (id int primary key); insert into t values (1), (2)");
    lake.copy("table: t, cursor: id", "path: t, format: parquet, mode: append").succeeded();
    lake.python("os.rename('out/t/' + os.listdir('out/t')[0], 'out/t/all.parquet')");
    db.sql("insert into t values (3)");
    lake.0.apply().failed(&["double", "engine state"]);
    lake.0.run(&["state", ".", "--select", "copy", "--set", "2"]).expect(0);
    assert_eq!((lake.0.apply().written(), lake.dataset("id")), (1, Rows::of(&["1", "2", "3"])));
}
