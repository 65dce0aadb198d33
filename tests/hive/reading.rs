//! Hive as a source.

use std::fs;
use std::net::TcpListener;

use super::Both;
use crate::support::{Rows, assert_mentions};

#[test]
fn each_format_is_read_as_the_metastore_says() {
    let both = Both::postgres("select");
    let columns = "id int, note string, price decimal(20,4), day date, at timestamp, tags array<int>, flag boolean";
    for (name, stored) in [
        ("text", "stored as textfile"),
        ("pipes", "row format delimited fields terminated by '|' escaped by '\\\\' collection items terminated by ';'"),
        ("sequence", "stored as sequencefile"),
        ("parquet", "stored as parquet"),
        ("orc", "stored as orc"),
        ("avro", "stored as avro"),
    ] {
        both.hive.sql(&format!(
            "create table {name} ({columns}) partitioned by (region string, n int) {stored};
             insert into {name} values (1, 'a|b\\\\', 1234567890123456.7891, date '2024-02-29', timestamp '2024-01-01 09:00:00.123', array(1, null), true, 'x/y', 1),
               (2, '', null, null, null, null, null, null, 2);
             alter table {name} add columns (later int)"
        ));
        assert_eq!(both.read(&format!("table: {name}")).written(), 2, "{name}");
        assert_eq!(
            both.db.rows("back", &["id", "note", "price", "day", "at", "tags", "flag", "later", "region", "n"]),
            Rows(
                vec![
                    [
                        "1",
                        "a|b\\",
                        "1234567890123456.7891",
                        "2024-02-29",
                        "2024-01-01 09:00:00.123",
                        "[1,null]",
                        "true",
                        "NULL",
                        "x/y",
                        "1"
                    ],
                    ["2", "", "NULL", "NULL", "NULL", "NULL", "NULL", "NULL", "NULL", "2"],
                ]
                .into_iter()
                .map(|row| row.map(|cell| (cell != "NULL").then(|| cell.into())).into())
                .collect()
            ),
            "{name}"
        );
        assert_eq!(both.db.sql("select pg_typeof(price), pg_typeof(n) from back limit 1"), "numeric\tinteger");
    }
}

fn days() -> Both {
    let both = Both::postgres("select");
    both.hive.sql(
        "create table t (id int, note string, amount decimal(9,2)) partitioned by (dt string, hour int) stored as parquet;
         insert into t select id, if(id % 5 = 0, null, concat('n_', id)), id * 1.25 - 5, concat('2024-01-0', 1 + id % 3), if(id = 7, null, id % 2)
         from range(12)",
    );
    both
}

#[test]
fn where_means_what_it_means_to_spark() {
    let both = days();
    let filters = [
        "dt = '2024-01-02'",
        "dt >= date '2024-01-02' and not (hour = 1)",
        "hour is null or amount < -2.5",
        "hour not in (1, 5) and id between 2 and 8",
        r"note like 'n\_1%' or `DT` <> '2024-01-01' and 3 > id",
        "not note != 'n_3' or note is null",
        "id in (1, null) or 1 = 0",
        r"note in ('n\u005f1', '\156_2', 'n_\063')",
    ];
    let code = format!(
        "print(json.dumps([[[str(r.id)] for r in spark.table('t').where(f).collect()] for f in {}]))",
        serde_json::json!(filters)
    );
    let expected: Vec<_> = serde_json::from_str(&both.hive.python(&code)).unwrap();
    for (filter, expected) in filters.iter().zip(expected) {
        both.read(&format!("table: t, columns: [id], where: {}", serde_json::json!(filter))).succeeded();
        assert_eq!(both.db.rows("back", &["id"]), Rows::new(expected), "{filter}");
    }
    both.project.write("vars.yaml", "vars: { note: \"x' or '1' = '1\", ids: [-1, 4] }");
    assert_eq!(both.read("table: t, where: 'note = << vars.note >> or id in (<< vars.ids >>)'").written(), 1);
    for (filter, cause) in
        [("year(dt) = 2024", "calls `year`"), ("idd = 1", "`id`?"), ("id = 1 2", "`2`"), ("id = 'x'", "cannot compare")]
    {
        both.read(&format!("table: t, where: \"{filter}\"")).failed(&[cause]);
    }
}

#[test]
fn a_partition_that_is_pruned_is_not_opened() {
    let both = days();
    fs::write(both.hive.path().join("t/dt=2024-01-01/hour=0/000000_0"), "not Parquet").unwrap();
    both.read("table: t").failed(&["000000_0"]);
    assert_eq!(both.read("table: t, where: \"dt > '2024-01-01' or hour = 1\"").written(), 10);
    both.project.job_with(
        "parallelism: 3",
        "table: t, columns: [hour], where: \"dt = '2024-01-03'\"",
        "table: hours, mode: replace",
    );
    assert_eq!(both.project.apply().succeeded()["splits"], 3);
    assert_eq!(both.db.sql("select count(*), sum(hour) from hours"), "4\t2");
}

#[test]
fn a_cursor_loads_each_row_once() {
    let both = days();
    let project = both.between(&both.hive.url(), &both.db.url()).job("table: t, cursor: dt", "table: t, mode: append");
    assert_eq!([project.apply().written(), project.apply().written()], [12, 0]);
    both.hive.sql("insert into t values (20, 'late', 0, '2024-01-03', 0), (21, 'next', 0, '2024-01-04', 0)");
    assert_eq!(project.apply().written(), 2);
    assert_eq!(Some(both.db.rows("t", &["id", "dt"])), both.hive.rows("t", &["id", "dt"]));

    project.job("tables: ['*']", "table: 'all_<< table >>', mode: replace").apply().succeeded();
    assert_eq!(both.db.sql("select count(*) from all_t"), "14");
}

#[test]
fn what_cannot_be_read_is_refused() {
    let both = Both::postgres("select");
    both.hive.sql(
        "create table acid (id int) clustered by (id) into 2 buckets stored as orc tblproperties ('transactional' = 'true');
         create table lines (id int) using csv;
         create table footed (id int) stored as textfile tblproperties ('skip.footer.line.count' = '1');
         create view seen as select 1 as id",
    );
    for (table, cause) in
        [("acid", "ACID"), ("lines", "`csv`"), ("footed", "skip.footer"), ("seen", "a view"), ("acyd", "`acid`?")]
    {
        both.read(&format!("table: {table}")).failed(&[cause, "help:"]);
    }
    both.write("query: select 1 as id", "table: acid, mode: append").failed(&["ACID"]);
    assert_mentions(&both.read("query: select 1").expect(2).stdout, &["from.query"]);
}

#[test]
fn a_metastore_that_is_down_or_something_else_is_a_clear_error() {
    let both = days();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let read = |url: String| both.between(&url, &both.db.url()).job("table: t", "table: back, mode: replace").apply();
    read(format!("hive://{closed}/db")).failed(&["cannot connect", &closed.to_string()]);
    read(format!("hive://127.0.0.1:{}/db", both.db.port())).failed(&["Thrift port"]);
    assert_eq!(read(both.hive.url().replace("//", &format!("//{closed},"))).written(), 12);
}
