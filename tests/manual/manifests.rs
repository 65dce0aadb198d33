//! The examples that show jobs. Those of `incremental.md` run in `tests/incremental/examples.rs`.

use std::fs::File;
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::{PASSWORD, World, adapted, examples};
use crate::support::{Hive, Kind, Zos, days_ago, ebcdic, python, setting, spark};

#[test]
fn the_readme() {
    let world = World::new(Kind::Mysql);
    world.take("../README.md", 0, &[("mysql://etl@db.internal/shop", &world.shop_url())]).apply();
    world.assert_orders_in("raw.orders");
}

#[test]
fn a_link_an_environment_and_a_job() {
    let world = World::new(Kind::Postgres);
    world.take("manifests.md", 0, &[("postgres://etl@db.internal/shop", &world.shop_url())]);
    world.project.write("parent.yaml", "jobs: { customers: { link: shop, sql: select 1 } }");
    world.take("manifests.md", 1, &[]).take("manifests.md", 2, &[]).apply_with(&["--env", "prod"], &[]);
    world.assert_orders_in("raw.orders");
}

#[test]
fn many_tables_and_shards() {
    let world = World::new(Kind::Postgres);
    world.shop.sql(
        "create table tmp_a (id int); create schema s; create table s.events (id int primary key); insert into s.events values (1)",
    );
    world.shop.sql(&format!("alter database {} set search_path = public, s", world.shop.name));
    world.declare(&["shop", "warehouse", "shard_eu", "shard_us"]).take("manifests.md", 3, &[]).apply();
    world.assert_orders_in("raw.orders");
    assert_eq!(world.warehouse.sql("select shard, id from raw.events order by 1"), "eu\t1\nus\t1");
    assert_eq!(world.warehouse.sql("select to_regclass('raw.tmp_a') is null"), "t");
}

#[test]
fn new_files_are_merged_into_partitions() {
    let (world, delivery) = (World::new(Kind::Sqlite), "data/inbox/orders-1.csv");
    world.project.write(delivery, "id,region,placed\n1,eu,01/02/2024\n");
    File::open(world.project.path().join(delivery)).unwrap().set_modified(UNIX_EPOCH).unwrap();
    world.take("files.md", 0, &[]).apply();
    let code = "print(*db.sql(\"select id, placed from 'data/orders/region=eu/*.parquet'\").fetchone())";
    assert_eq!(python(world.project.path(), code), "1 2024-02-01");
}

#[test]
fn a_partition_for_each_window() {
    let (world, day) = (World::new(Kind::Postgres), days_ago(2));
    world.shop.sql(&format!("alter table orders add created_at timestamp default '{day} 12:00'"));
    let keys = adapted(&examples("files.md", "yaml")[1], &[("2024-01-01", &day)]);
    world.declare(&["shop", "lake"]).complete(&keys, "").apply();
    let code = format!("print(*db.sql(\"select sum(id) from 'orders/day={day}/*.parquet'\").fetchone())");
    assert_eq!(python(world.project.path(), &code), "7043");
}

#[test]
fn hive_text_is_read_and_a_sequence_file_written() {
    let (world, keys) = (World::new(Kind::Postgres), examples("hadoop-formats.md", "yaml"));
    world.project.write("warehouse/orders/000000_0", "1\x011.25\x012024-01-01 10:00:00\x01a\x02b\n");
    world.declare(&["shop", "warehouse", "lake"]);
    world.complete(&keys[0], "to: { link: warehouse, table: t, mode: replace }").apply();
    assert_eq!(
        world.warehouse.sql("select id, total, placed, tags from t"),
        "1\t1.25\t2024-01-01 10:00:00\t[\"a\",\"b\"]"
    );

    world.complete(&keys[1], "from: { link: shop, table: orders }").apply();
    let code = "import glob\nhead = open(*glob.glob('orders/part*'), 'rb').read(200)
print(head[:3].decode(), b'\\x06orders' in head, b'SnappyCodec' in head)";
    assert_eq!(python(world.project.path(), code), "SEQ True True");
}

#[test]
fn a_hive_table_reads_the_text_that_is_written() {
    let world = World::new(Kind::Sqlite);
    world.declare(&["shop", "lake"]).complete(
        r#"from: { link: shop, query: "select 'a' || char(10, 1) || 'b' as note" }"#,
        "to: { link: lake, path: notes, format: hive_text, mode: replace }",
    );
    world.apply();
    let (table, clauses) = (&world.warehouse.name, json!(examples("hadoop-formats.md", "sql")[0]));
    let code = format!(
        "sql('create table default.{table} (note string) ' + {clauses} + f\" stored as textfile location 'file:{{here}}/notes'\")
print(json.dumps(spark.table('default.{table}').collect()))"
    );
    assert_eq!(spark(world.project.path(), &code), r#"[["a\n\u0001b"]]"#);
}

#[test]
fn hive_is_written_and_read() {
    let (world, hive) = (World::new(Kind::Postgres), Hive::on_disk());
    hive.sql(
        "create table events (id int) partitioned by (dt string) stored as parquet;
         insert into events partition (dt = '2024-01-05') values (1);
         insert into events partition (dt = '2024-02-05') values (2)",
    );
    world.declare(&["shop"]).take("hive.md", 0, &[("hive://metastore:9083/sales", &hive.url())]).apply();
    assert_eq!(hive.sql("select id, region from orders"), "1|eu\n7042|us");
    assert_eq!(world.shop.sql("select id, dt from events"), "1\t2024-01-05");
}

#[cfg(feature = "kafka")]
#[test]
fn kafka_is_written_and_read() {
    use crate::support::Topics;

    let (world, topics) = (World::new(Kind::Postgres), Topics::default());
    topics.create("clicks", 1, "");
    topics.send("clicks", r#"[(0, None, '{"page": "home"}')]"#);
    let (port, authority) = (setting("KAFKA_SASL_TLS_PORT"), setting("CERTIFICATES"));
    let broker = format!("tester@localhost:{port}?ssl.ca.location={authority}/ca.pem&");
    let swaps = [
        ("postgres://etl@db.internal/shop", &*world.shop.url()),
        ("etl@kafka1:9093,kafka2:9093?", &broker),
        ("https://registry.internal:8081", &Topics::registry()),
        ("topic: shop.orders", &topics.at("orders")),
        ("topic: clicks", &topics.at("clicks")),
    ];
    world.take("kafka.md", 0, &swaps).apply_with(&[], &[("KAFKA_PASSWORD", "kafka-s3cret")]);
    assert_eq!(topics.records("orders").len(), 2);
    assert_eq!(world.shop.sql("select page from raw.clicks"), "home");
}

#[test]
fn data_sets_are_read() {
    let (world, zos) = (World::new(Kind::Sqlite), Zos::new(Kind::SecuredDataSets));
    zos.put(
        "PROD.ACCOUNTS.DAILY.G0001V00",
        json!({ "recfm": "FB", "lrecl": 4, "records": ebcdic("cp273", &["Öl42"]) }),
    );
    zos.put("PROD.NOTES", json!({ "recfm": "VB", "lrecl": 80, "members": { "A": ebcdic("cp037", &["paid"]) } }));
    world.project.write("accounts.cpy", "01 ACCOUNT.\n  05 OWNER PIC XX.\n  05 BALANCE PIC 99.");
    let url = zos.url().replace(":zos-s3cret", "");
    world.declare(&["warehouse", "lake"]).take("mainframe.md", 0, &[("ftps://etl@mvs.example.com", &url)]);
    world.apply_with(&[], &[("HOST_PASSWORD", "zos-s3cret")]);
    assert_eq!(world.warehouse.sql("select owner, balance from raw.accounts"), "Öl\t42");
    assert_eq!(python(world.project.path(), "print(pq.read_table('notes')[0][0])"), "paid");
}

#[test]
fn redefined_items_are_chosen() {
    let world = World::new(Kind::Sqlite);
    let copybook = "01 PAYMENT.
  05 BIRTH-DATE PIC X(4).
  05 BIRTH-DATE-PARTS REDEFINES BIRTH-DATE.
    10 BIRTH-YEAR PIC 99.
    10 BIRTH-MONTH PIC 99.
  05 PAY-KIND PIC X.
  05 CARD PIC XX.
  05 TRANSFER REDEFINES CARD PIC 99.";
    let records = ebcdic("cp037", &["8403CAB9011S17"]).concat();
    python(
        world.project.write("p.cpy", copybook).path(),
        &format!("open('p.dat', 'wb').write(bytes.fromhex('{records}'))"),
    );
    let rest = "to: { link: warehouse, table: t, mode: replace }
    from:
      link: lake
      path: p.dat
      copybook: p.cpy";
    world.declare(&["warehouse", "lake"]).complete(&examples("mainframe.md", "yaml")[1], rest).apply();
    assert_eq!(
        world.warehouse.sql("select birth_month, card, transfer from t order by 1"),
        "3\tAB\tNULL\n11\tNULL\t17"
    );
}

#[test]
fn a_singer_tap_is_read() {
    let world = World::new(Kind::Postgres);
    world.shop.sql("alter table orders rename to contacts");
    let name = &world.shop.name;
    let swaps = [
        ("tap-postgres", &*setting("TAP")),
        ("crm.internal", "127.0.0.1"),
        ("port: 5432", &format!("port: {}", world.shop.port())),
        ("user: etl", &format!("user: {name}")),
        ("database: crm", &format!("database: {name}")),
    ];
    world.declare(&["warehouse"]).take("plugins.md", 0, &swaps).apply_with(&[], &[("CRM_PASSWORD", PASSWORD)]);
    world.assert_orders_in("raw.contacts");
}

#[test]
fn a_converted_sqoop_job_goes_on_from_its_last_value() {
    let world = World::new(Kind::Postgres);
    let data = format!("file://{}/data", world.project.path().display());
    world.take("sqoop.md", 0, &[("postgres://etl@db/shop", &world.shop_url()), ("file:///data", &data)]);
    world.apply_with(&[], &[("DB_PASSWORD", PASSWORD)]);
    let code = "import glob\nprint(*(open(part).read() for part in glob.glob('data/orders/part*')), sep='')";
    assert_eq!(python(world.project.path(), code), "7042\tus\t2.25\t2024-01-02 10:00:00.0");
}
