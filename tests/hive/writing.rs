//! Hive as a target.

use std::process::Command;

use engine_contract::fault::Point;

use super::Both;
use crate::support::{Hive, Kind, Project, assert_mentions, days_ago, output};

#[test]
fn mysql_to_hive_and_back_on_hdfs_changes_no_text() {
    let both = Both::new(Kind::Mysql, Hive::on_hdfs());
    let texts = ["two\nlines\r\n", "a,b", "one\u{1}two", r"back\slash\", r"\N", "", "中文 🙂", "\ttab "];
    let rows = texts.iter().enumerate().map(|(id, text)| {
        format!(
            "({id}, {}, 12345678901234567890.12345{id}, '2024-03-10 02:30:00.00000{id}', x'00ff0{id}', 'r/{} %')",
            both.db.text(text),
            id % 2
        )
    });
    both.db.sql(&format!(
        "create table t (id int primary key, note text, amount decimal(30,6), at datetime(6), raw blob, region varchar(9));
         insert into t values {}, (99, null, null, null, null, 'r0')",
        Vec::from_iter(rows).join(", ")
    ));
    let all = "select id, hex(note), note is null, amount, at, hex(raw), region from";
    for format in ["hive_text", "parquet"] {
        let to = format!("table: {format}, mode: replace, format: {format}, partition_by: [region]");
        assert_eq!(both.write("table: t", &to).written(), 9);
        both.project.run(&["verify", "."]).expect(0);
        let columns = ["id", "note", "amount", "at", "region"];
        assert_eq!(both.hive.rows(format, &columns), Some(both.db.rows("t", &columns)), "{format}");
        assert_eq!(both.hive.sql(&format!("select hex(raw) from {format} where id = 3")), "00FF03");
        both.read(&format!("table: {format}")).succeeded();
        assert_eq!(both.db.sql(&format!("{all} back order by id")), both.db.sql(&format!("{all} t order by id")));
    }
}

#[test]
fn a_new_table_keeps_each_value_in_a_type_that_hive_has() {
    let both = Both::postgres(
        r#"create table t ("Id" bigint, small smallint, flag bool, ratio real, price numeric(38,10), free numeric, wide numeric(50,2),
             day date, moment timestamptz, clock time, tag uuid, doc jsonb, code varchar(5));
           insert into t values (9223372036854775807, -1, true, 0.1, 1234567890123456789012345678.0123456789, 1.5, 1e45, '0001-01-01',
             '2024-01-01 00:00:00.000001+05', '01:02:03', '00000000-0000-0000-0000-000000000001', '{"a": 1}', 'x')"#,
    );
    let plan =
        both.between(&both.db.url(), &both.hive.url()).job("table: t", "table: T, mode: replace").run(&["plan", "."]);
    assert_mentions(&plan.expect(0).stdout, &["CREATE TABLE", "`price` decimal(38,10)", "STORED AS PARQUET"]);
    assert_eq!(std::fs::read_dir(both.hive.path()).unwrap().count(), 0);
    both.write("table: t", "table: T, mode: replace, types: { code: varchar(5) }").succeeded();
    assert_eq!(
        both.hive.python("print(spark.table('t').schema.simpleString())"),
        "struct<id:bigint,small:smallint,flag:boolean,ratio:float,price:decimal(38,10),free:decimal(38,18),wide:string,\
         day:date,moment:timestamp,clock:string,tag:string,doc:string,code:string>"
    );
    let row = "9223372036854775807|0.1|1234567890123456789012345678.0123456789|0001-01-01|2023-12-31 19:00:00.000001|01:02:03";
    assert_eq!(
        both.hive.rows("t", &["id", "ratio", "price", "day", "moment", "clock"]),
        Some(crate::support::Rows::of(&[row]))
    );
    for (column, value) in [("day", "date '0044-03-15 BC'"), ("free", "1e-30"), ("free", "'NaN'::numeric")] {
        let query = format!("query: \"select {value} as {column}\"");
        both.write(&query, "table: t, mode: append").failed(&["cannot store", &format!("`{column}`")]);
    }
    assert_eq!(both.hive.sql("select count(*) from t"), "1");
}

#[test]
fn a_new_table_belongs_to_the_account_that_runs_the_engine() {
    let both = Both::postgres("create table t (id int)");
    let project = both.between(&both.db.url(), &both.hive.url()).job("table: t", "table: t, mode: replace");
    project.start_apply(&[("HADOOP_USER_NAME", ""), ("USER", "another")]).wait().succeeded();
    let owner = format!("Owner|{}|", output(Command::new("id").arg("-un")));
    assert_mentions(&both.hive.sql("describe extended t"), &[&owner]);
}

#[test]
fn partitions_and_columns_are_registered_as_they_come() {
    for format in ["parquet", "hive_text"] {
        let both =
            Both::postgres("create table t (id int primary key, k text); insert into t values (1, 'a/b'), (2, null)");
        let to = format!("table: t, format: {format}, partition_by: [k], mode:");
        both.write("table: t, cursor: id", &format!("{to} append")).succeeded();
        both.hive.sql("analyze table t partition (k) compute statistics");
        both.db.sql("alter table t add more numeric(5,2); insert into t values (3, 'a/b', 1.5), (4, 'c d', 2.5)");
        assert_mentions(
            &both.project.run(&["plan", ".", "--exit-code"]).expect(3).stdout,
            &["ADD COLUMNS (`more` decimal(5,2))"],
        );
        assert_eq!(both.project.apply().written(), 2);
        assert_eq!(both.hive.sql("show partitions t"), "k=__HIVE_DEFAULT_PARTITION__\nk=a%2Fb\nk=c d");
        // Hive's own reader, which Spark takes for text, shows the name of the NULL partition.
        assert_eq!(
            both.hive.sql("select id, nullif(k, '__HIVE_DEFAULT_PARTITION__'), more from t"),
            "1|a/b|NULL\n2|NULL|NULL\n3|a/b|1.50\n4|c d|2.50"
        );
        assert!(!both.hive.sql("describe extended t partition (k = 'a/b')").contains("1 rows"));

        both.write("table: t, where: id = 4", &format!("{to} replace")).succeeded();
        assert_eq!([both.hive.sql("show partitions t"), both.hive.sql("select id from t")], ["k=c d", "4"]);
        both.write("table: t, where: id = 0", &format!("{to} replace")).succeeded();
        assert_eq!([both.hive.sql("show partitions t"), both.hive.sql("select count(*) from t")], ["", "0"]);
    }
}

#[test]
fn tables_that_spark_made_take_rows_in_their_own_manner() {
    let both = Both::postgres(
        "create table t (id int primary key, note text, k int, more int); insert into t values (1, 'new', 1, 7), (3, 'c', 2, 8)",
    );
    for (name, stored) in [
        ("native", "using parquet partitioned by (k)"),
        ("serde", "stored as parquet"),
        ("commas", "row format delimited fields terminated by ',' null defined as 'none'"),
    ] {
        both.hive.sql(&format!(
            "create table {name} (note string, kept timestamp, id int, k int) {stored};
             insert into {name} values ('a', timestamp '2020-01-01 10:00:00', 1, 1), ('b', null, 2, 1)"
        ));
        both.write("table: t", &format!("table: {name}, mode: upsert")).succeeded();
        assert_eq!(
            both.hive.sql(&format!("select id, note, string(kept), k, more from {name}")),
            "1|new|2020-01-01 10:00:00|1|7\n2|b|NULL|1|NULL\n3|c|NULL|2|8",
            "{name}"
        );
    }
    both.write("query: \"select 9 as id, 'a,b' as note\"", "table: commas, mode: append").failed(&["a,b", "id = 9"]);
}

#[test]
fn deletes_and_history_rewrite_only_the_partitions_that_change() {
    let both = Both::new(Kind::Postgres, Hive::on_hdfs());
    both.db.sql("create table t (id int primary key, k int, note text); insert into t values (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')");
    let jobs = [
        ("hard", "upsert, deletes: delete, format: hive_text"),
        ("soft", "upsert, deletes: soft"),
        ("history", "scd2, deletes: delete, format: hive_text"),
    ];
    let run = || {
        jobs.map(|(name, mode)| {
            both.write("table: t", &format!("table: {name}, partition_by: [k], mode: {mode}")).succeeded()
        })
    };
    let files = || both.hive.sql("select input_file_name() from hard where k = 1");
    run();
    let before = files();
    both.db.sql("update t set note = 'new', k = 4 where id = 2; delete from t where id = 3");
    assert_eq!(run().map(|report| report["rows_deleted"].clone()), [1, 1, 1]);
    assert_eq!([files(), both.hive.sql("show partitions hard")], [before, "k=1\nk=4".into()]);
    assert_eq!(both.hive.sql("select id, note from hard"), "1|a\n2|new");
    assert_eq!(both.hive.sql("select id, note, deleted_at is null from soft"), "1|a|True\n2|new|True\n3|c|False");
    assert_eq!(
        both.hive.sql("select id, note, valid_to is null from history"),
        "1|a|True\n2|b|False\n2|new|True\n3|c|False"
    );
    assert_eq!(
        both.hive.sql("select count(*) from history a join history b on a.id = b.id and a.valid_to = b.valid_from"),
        "1"
    );
    both.project.run(&["verify", "."]).expect(0);
}

#[test]
fn each_window_is_a_partition() {
    let rows = (1..=2).map(|ago| format!("({ago}, '{} 10:00')", days_ago(ago)));
    let both = Both::postgres(&format!(
        "create table t (id int primary key, at timestamp); insert into t values {}",
        Vec::from_iter(rows).join(", ")
    ));
    let project = both.between(&both.db.url(), &both.hive.url()).job_with(
        &format!("window: {{ column: at, every: 1d, first: {} }}", days_ago(3)),
        "table: t",
        "table: t, mode: replace, partition_by: [dt], add_columns: { dt: '<< window.label >>' }",
    );
    assert_eq!([&project.apply().succeeded()["windows"], &project.apply().succeeded()["windows"]], [3, 0]);
    both.db.sql("delete from t");
    project.run(&["backfill", ".", "--window", &days_ago(2)]).expect(0);
    assert_eq!(both.hive.sql("show partitions t"), format!("dt={}", days_ago(1)));
}

#[test]
fn a_run_that_is_killed_anywhere_is_finished_by_the_next() {
    let both = Both::new(Kind::Postgres, Hive::on_hdfs());
    both.db.sql("create table t (id serial primary key, k int)");
    both.between(&both.db.url(), &both.hive.url())
        .job("table: t, cursor: id", "table: t, mode: append, partition_by: [k]");
    let reader = Project::between(&both.hive.url(), "file:out");
    reader.job("table: t", "path: t.csv, mode: replace");
    for (number, point) in
        [Point::Registering].into_iter().chain(Point::ALL).chain([Point::Registering, Point::Moved]).enumerate()
    {
        both.db.sql(&format!("insert into t (k) values (0), ({number})"));
        both.project.start_apply(&[("ENGINE_FAULT", &format!("{point:?}:kill"))]).wait().expect(137);
        if point == Point::Registering {
            reader.apply().failed(&[if number == 0 { "no table" } else { "unfinished" }]);
        }
        both.project.apply().succeeded();
    }
    assert_eq!(both.hive.rows("t", &["id", "k"]), Some(both.db.rows("t", &["id", "k"])));
}

#[test]
fn a_table_on_hdfs_is_replaced_by_pointing_it_elsewhere() {
    let both = Both::new(Kind::Postgres, Hive::on_hdfs());
    both.db.sql("create table t (id int primary key, v int); insert into t values (1, 0), (2, 0)");
    both.hive.sql(
        "create table native (id int, v int) using parquet;\ncreate table text (id int, v int) stored as textfile",
    );
    for table in ["native", "text"] {
        both.hive.sql(&format!("insert into {table} values (9, 9)"));
        for mode in ["replace", "upsert", "replace"] {
            let old = both.hive.rows(table, &["id", "v"]);
            both.db.sql("update t set v = v + 1");
            let project = both.between(&both.db.url(), &both.hive.url());
            project.job_with("parallelism: 2", "table: t", &format!("table: {table}, mode: {mode}"));
            project.start_apply(&[("ENGINE_FAULT", "Moved:kill")]).wait().expect(137);
            assert_eq!(both.hive.rows(table, &["id", "v"]), old, "{table} {mode}");
            project.apply().succeeded();
            assert_eq!(both.hive.rows(table, &["id", "v"]), Some(both.db.rows("t", &["id", "v"])), "{table} {mode}");
        }
        both.write("query: 'select 3 as id, 0 as v'", &format!("table: {table}, mode: append")).succeeded();
        assert_eq!(both.read(&format!("table: {table}")).written(), 3);
        let beside = format!(
            "file = spark._jvm.org.apache.hadoop.fs.Path(sql('select input_file_name() from {table}').first()[0])
found = file.getFileSystem(spark._jsc.hadoopConfiguration()).listStatus(file.getParent().getParent().getParent())
print([name[:8] for each in found if (name := each.getPath().getName()) != '_SUCCESS'])"
        );
        assert_eq!(both.hive.python(&beside), "['_engine_']");
    }
}

#[test]
fn a_run_that_stalls_before_it_registers_undoes_nothing() {
    let both = Both::postgres("create table t (k int, id int); insert into t values (1, 1), (2, 2)");
    let to = "table: t, mode: replace, partition_by: [k]";
    both.write("table: t", to).succeeded();
    both.project.links(&format!("url: {:?}", both.db.url()), &format!("url: {:?}, claim_timeout: 1s", both.hive.url()));
    let stalled = both.project.job("table: t, where: k = 1", to).stall_at("Registering");
    both.project.job("table: t, where: k = 2", to).apply().succeeded();
    stalled.signal("CONT");
    stalled.wait().succeeded();
    assert_eq!([both.hive.sql("show partitions t"), both.hive.sql("select id from t")], ["k=2", "2"]);
}

#[test]
fn a_dropped_table_that_left_its_files_is_loaded_once_more() {
    let both = Both::postgres("create table t (id int primary key); insert into t values (1), (2)");
    both.hive.sql(&format!(
        "create external table t (id int) stored as parquet location '{}/t'",
        both.hive.path().display()
    ));
    both.write("table: t, cursor: id", "table: t, mode: append").succeeded();
    both.hive.sql("drop table t");
    assert_eq!(both.project.apply().written(), 2);
    assert_eq!(both.hive.sql("select id from t"), "1\n2");
}

#[test]
fn a_table_that_was_compacted_keeps_its_mark_and_can_be_widened() {
    let both = Both::postgres(
        "create table t (id int primary key, v numeric(5,2), k text); insert into t values (1, 1.5, 'eu')",
    );
    both.hive.sql("create table t (id int, v decimal(5,2), k string) using parquet partitioned by (k)");
    both.write("table: t, cursor: id", "table: t, mode: append").succeeded();
    both.hive.sql("insert overwrite t values (1, 1.5, 'eu')");
    both.db.sql("alter table t alter id type bigint, alter v type numeric(12,4); insert into t values (5000000000, 12345.6789, 'eu ')");
    both.project.apply().failed(&["`k`", "\"eu \""]);
    both.db.sql("update t set k = 'us' where id > 1");
    assert_eq!(both.project.apply().written(), 1);
    assert_eq!(both.hive.sql("select * from t"), "1|1.5000|eu\n5000000000|12345.6789|us");
}

#[test]
fn a_refresh_supersedes_a_publish_that_the_metastore_refuses() {
    let both = Both::postgres(
        "create table t (id int primary key, a text, b text, c text, d text); insert into t values (1, 'a', 'b', 'c', 'd')",
    );
    both.write("table: t, cursor: id", "table: t, mode: append, partition_by: [a, b, c, d]").succeeded();
    // Together they are longer than the metastore's column for a partition's name.
    both.db.sql("insert into t select 2, x, x, x, x from repeat('x', 200) x");
    both.project.apply().failed(&["add_partitions_req", "committed"]);
    both.db.sql("update t set a = 'short' where id = 2");
    both.project.apply().failed(&["--full-refresh"]);
    assert_eq!(both.project.apply_with(&["--full-refresh"]).written(), 2);
    assert_eq!(both.hive.sql("select id, a from t"), "1|a\n2|short");
}

#[test]
fn what_cannot_be_written_is_refused() {
    let both = Both::postgres("create table t (id int, k int); insert into t values (1, 1)");
    both.hive.sql(&format!(
        "create table orc (id int) stored as orc;
         create table buckets (id int) using parquet clustered by (id) into 2 buckets;
         create table nested (id int, tags array<int>) stored as parquet;
         create table moved (id int) partitioned by (k int) stored as parquet;
         alter table moved add partition (k = 1) location '{}/elsewhere'",
        both.hive.path().display()
    ));
    std::fs::create_dir(both.hive.path().join("stray")).unwrap();
    std::fs::write(both.hive.path().join("stray/old"), "x").unwrap();
    for (to, cause) in [
        ("orc", "neither Parquet nor text"),
        ("buckets", "buckets"),
        ("nested", "array<int>"),
        ("moved", "a location or a format of its own"),
        ("moved, partition_by: [id]", "partitioned by (k)"),
        ("moved, format: hive_text", "to.format"),
        ("stray", "belongs to no table"),
        ("nowhere.t", "CREATE DATABASE"),
        ("t, rename: { k: 'a,b' }", "to.rename"),
        ("t, types: { k: money }", "to.types"),
    ] {
        both.write("table: t", &format!("table: {to}, mode: replace")).failed(&[cause]);
    }
    assert_eq!(both.hive.rows("t", &["id"]), None);
    for (to, cause) in [
        ("'a b'", "name `a b`"),
        ("t, format: csv", "hive_text"),
        ("t, path: x", "to.path"),
        (r"t, format: hive_text, sqoop: { fields_terminated_by: '\' }", "backslash"),
    ] {
        assert_mentions(&both.write("table: t", &format!("table: {to}, mode: replace")).expect(2).stdout, &[cause]);
    }
}
