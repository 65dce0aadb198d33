//! `--emit-manifest`.

use super::Rig;
use crate::support::assert_mentions;

#[test]
fn a_manifest_is_tidy_holds_no_password_and_needs_no_server() {
    let rig = Rig::with_tools();
    let line = r"import --connect jdbc:postgresql://db.invalid/shop?ssl=true --username etl --password hunter2 --table orders
        --target-dir /data/orders --fields-terminated-by \t --incremental append --check-column id --last-value 7 --emit-manifest";
    let manifest = r#"links:
  db:
    url: postgres://etl@db.invalid/shop?sslmode=require
    password: << env.DB_PASSWORD >>
  files:
    url: file:///data

jobs:
  orders:
    parallelism: 4
    from: { link: db, table: orders, start: '7', cursor: id, ranges: {} }
    to: { link: files, path: orders, mode: append, format: sqoop_text, sqoop: { fields_terminated_by: "\t" } }
    state_id: orders
"#;
    assert_eq!(rig.ok(line).stdout, manifest);
    assert_eq!(rig.names("."), [""; 0]);
}

#[test]
fn plan_counts_the_ranges() {
    let rig = Rig::with_tools();
    let manifest = rig.ok("import @db --table tools --target-dir out -m 2 --split-limit 1 --emit-manifest").stdout;
    rig.project.write("m/job.yaml", &manifest);
    let splits = |command| rig.project.run(&[command, "m", "--json"]).expect(0).job("tools")["splits"].clone();
    assert_eq!([splits("plan"), splits("apply")], [6, 6]);
}

#[test]
fn an_applied_manifest_writes_what_its_command_writes() {
    let rig = Rig::with_tools();
    rig.db.reader();
    rig.project.write("secret", "only-select\n");
    let import = format!("import --connect {} --username {} --password-file secret", rig.jdbc(), rig.db.name);
    for (number, flags) in [
        "--table tools",
        r#"--table tools -m 1 --enclosed-by \' --escaped-by \\ --null-string `<< job >>: #` --where `id << 1 > 4 and name <> '{{ x }}'`"#,
        "--query `select id, name -- why\n from tools where $CONDITIONS` --split-by id -m 2 --lines-terminated-by \\r -z",
        "--table tools --incremental lastmodified --check-column seen --last-value 2000-01-02 --merge-key id --as-parquetfile",
        "--table tools --incremental append --check-column made --last-value 2000-01-01 --columns made,id",
    ]
    .into_iter()
    .enumerate()
    {
        rig.ok(&format!("{import} {flags} --target-dir run{number}"));
        rig.project.write("m/job.yaml", &rig.ok(&format!("{import} {flags} --target-dir applied{number} --emit-manifest")).stdout);
        rig.project.start(&["apply", "m"], &[("DB_PASSWORD", "only-select")]).wait().expect(0);
        let [run, applied] = ["run", "applied"].map(|name| format!("{name}{number}"));
        assert!(!rig.parts(&run).concat().is_empty());
        assert_eq!((rig.names(&run), rig.parts(&run)), (rig.names(&applied), rig.parts(&applied)), "{flags}");
    }

    rig.db.sql("create table back (made date, id int)");
    rig.project.write("m/job.yaml", &rig.ok("export @db --table back --export-dir run4 --emit-manifest").stdout);
    assert_eq!(rig.db.sql("select count(*) from back").trim(), "0");
    rig.project.run(&["apply", "m"]).expect(0);
    assert_eq!(rig.db.sql("select sum(id) from back").trim(), "11");
}

#[test]
fn other_jdbc_urls_become_odbc_links() {
    let rig = Rig::with_tools();
    for (url, link) in [
        (
            "jdbc:oracle:thin:scott/hunter2@//ora:1521/sales",
            "Driver={Oracle 23 ODBC driver};DBQ=ora:1521/sales;UID=scott",
        ),
        ("jdbc:oracle:thin:@ora:1521:xe --password hunter2", "(HOST=ora)(PORT=1521))(CONNECT_DATA=(SID=xe)))"),
        (
            "jdbc:sqlserver://ms:1433;databaseName=erp;user=sa;password={hunter2;x};encrypt=false",
            "Server=ms,1433;Database=erp;Encrypt=no;UID=sa",
        ),
        ("jdbc:jtds:sqlserver://ms/erp -P", "Server=ms;Database=erp"),
        (
            "jdbc:db2://ibm:50001/erp:user=a;password=hunter2;",
            "Hostname=ibm;Port=50001;Protocol=TCPIP;Database=erp;UID=a",
        ),
        (
            "odbc:DSN=erp -P --target-dir s3a://KEY:hunter2@bucket/t",
            "url: s3a://KEY@bucket/\n    password: << env.FILES_PASSWORD >>",
        ),
        ("odbc:DSN=erp;PWD=hunter2;UID=a", "odbc:DSN=erp;UID=a"),
    ] {
        let outcome = rig.ok(&format!("import --table t --emit-manifest --connect {url}"));
        assert_mentions(&outcome.stdout, &[link, "password: << env.DB_PASSWORD >>"]);
        assert!(!outcome.stdout.contains("hunter2") && outcome.stderr.is_empty(), "{url}: {}", outcome.stderr);
    }
    rig.fails("import --table t --connect jdbc:teradata://t/x", 2, &["engine.odbc.driver"]);
}

#[test]
fn a_database_with_no_connector_is_imported_and_exported_through_its_odbc_driver() {
    let rig = Rig::with_tools();
    let url = rig.jdbc().replace("postgresql", "redshift");
    let link = format!("-D `engine.odbc.driver=PostgreSQL Unicode` --connect {url} --username postgres");
    rig.ok(&format!("import {link} --table tools --columns id,price,seen --where id<3 -m 2"));
    assert_eq!(rig.parts("tools"), ["1,0.500,2021-03-04 05:06:07.0\n", "2,-12.250,1969-12-31 23:59:59.25\n"]);
    rig.db.sql("create table back (id int primary key, price numeric(9,3), seen timestamp)");
    rig.ok(&format!("export {link} --table back --export-dir tools --update-key id --update-mode allowinsert"));
    assert_eq!(
        rig.db.sql("table back order by id"),
        rig.db.sql("select id, price, seen from tools where id < 3 order by id")
    );
    assert_eq!(rig.ok(&format!("list-tables {link}")).stdout, "back\ntools\n");
}
