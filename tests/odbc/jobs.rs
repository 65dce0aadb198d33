//! `plan`, `preview` and `verify`, pages, and the routes that only some dialects take.

use serde_json::json;

use crate::support::{Cut, Db, Kind, Pair, Project, Proxy, Rows, assert_mentions, warns};

fn plan_preview_and_verify_work(kind: Kind) {
    let pair = Pair::new(
        kind,
        "create table t (id int primary key, note varchar(9)); insert into t values (1, '🚚'), (2, 'b')",
    );
    let run = |command| pair.project.run(&[command, ".", "--json"]);
    pair.project.job("table: t, cursor: id", "table: t, mode: upsert");
    let plan = run("plan").succeeded();
    assert_mentions(&run("preview").expect(0).stdout, &["🚚"]);
    assert_eq!(pair.target.tables(), [""; 0]);
    pair.target.sql(plan["ddl"][0].as_str().unwrap());
    assert_eq!(run("plan").succeeded()["ddl"], json!([]));

    assert_eq!(pair.project.apply().written(), 2);
    assert_eq!(run("verify").succeeded()["equal"], true);
    pair.prepare("update t set note = 'B' where id = 2");
    assert_mentions(&run("verify").expect(1).stdout, &["id = 2", "note"]);

    pair.write("alter table t add column more int; insert into t values (3, 'c', 30)");
    assert_mentions(&run("plan").succeeded()["ddl"].to_string(), &["ADD", "more"]);
    warns(&pair.project.apply().succeeded(), &["`more` is added"]);
    pair.holds("t", "id more", &["1|NULL", "2|NULL", "3|30"]);
}

fn a_column_grows_with_its_source(kind: Kind) {
    let pair = Pair::between(Kind::Postgres, kind, "create table t (id int primary key, price numeric(4,1) not null)");
    pair.project.job("table: t", "table: t, mode: upsert").apply().succeeded();
    pair.write("alter table t alter price type numeric(9,3), alter price drop not null; insert into t values (1, 12345.678), (2, null)");
    warns(&pair.project.apply().succeeded(), &["`price` is widened"]);
    pair.mirrors("t", "id price");
}

fn rows_travel_in_blocks_and_arrays(kind: Kind) {
    let db = Db::new(kind);
    db.sql(&format!(
        "create table t (id int primary key, note varchar(9)); insert into t select n, 'x' from {}",
        db.numbers(1, 20_000)
    ));
    let proxy = Proxy::new(&db, Cut::Never);
    assert_eq!(
        Project::between(&proxy.url, &proxy.url).job("table: t", "table: copy, mode: append").apply().written(),
        20_000
    );
    assert!(proxy.round_trips() < 1000, "{} round trips", proxy.round_trips());
}

on!([postgres: OdbcPostgres, mariadb: OdbcMariadb] { a_column_grows_with_its_source, rows_travel_in_blocks_and_arrays });

#[test]
fn pages_of_a_key_of_several_columns_hold_every_row_once() {
    let pair = Pair::between(Kind::OdbcMariadb, Kind::Postgres, "select 1");
    pair.write(&format!(
        "create table t (word varchar(9), raw varbinary(4), day date, n int, primary key (word, raw, day, n));
         insert into t select concat(substr('aB\\\\''é🚚', 1 + n % 6, 1), n % 2), char(n % 3), date '2024-01-01' + interval n % 5 day, n from {}",
        pair.source.numbers(1, 3000)
    ));
    for keys in ["", "parallelism: 3"] {
        pair.project
            .job_with(keys, "table: t, columns: [n, word], where: n > 0 or n < 0", "table: t, mode: replace")
            .apply()
            .succeeded();
        pair.mirrors("t", "n word");
    }
}

#[test]
fn an_account_that_is_denied_a_column_of_the_key_gets_every_row() {
    for (kind, by_odbc) in [(Kind::Mariadb, true), (Kind::Mysql, true), (Kind::Mariadb, false), (Kind::Mysql, false)] {
        let (mut source, target) = (Db::new(kind), Db::new(Kind::Postgres));
        source.by_odbc = by_odbc;
        let name = &source.name;
        source.sql(&format!(
            "create table t (a int, b int, note text, primary key (a, b));
             insert into t values (1, 1, 'x'), (1, 2, 'y'), (2, 1, 'z');
             create user {name}@'127.0.0.1'; grant select (a, note) on t to {name}@'127.0.0.1'"
        ));
        let project = Project::between(&source.url_as(name), &target.url());
        project.job("table: t, columns: [a, note]", "table: t, mode: replace").apply().succeeded();
        assert_eq!(target.rows("t", &["a", "note"]), Rows::of(&["1|x", "1|y", "2|z"]), "{kind:?}");
    }
}

#[test]
fn a_table_that_was_published_and_not_yet_renamed_is_renamed_next_time() {
    let pair = Pair::between(
        Kind::Postgres,
        Kind::OdbcMariadb,
        "create table t (id int primary key); insert into t values (1), (2)",
    );
    let proxy = Proxy::new(&pair.target, Cut::Hold("RENAME TABLE"));
    let held = Project::between(&pair.source.url(), &proxy.url);
    let running = held.job("table: t, cursor: id", "table: t, mode: append").start_apply(&[]);
    crate::support::eventually("the rename is sent", || proxy.has_cut());
    running.signal("KILL");
    assert!(!pair.target.tables().contains(&"t".into()));
    pair.project
        .links(&format!("url: {:?}", pair.source.url()), &format!("url: {:?}, claim_timeout: 0.2s", pair.target.url()));
    assert_eq!(pair.project.job("table: t, cursor: id", "table: t, mode: append").apply().written(), 0);
    pair.mirrors("t", "id");
}

/// It takes the route of Oracle and Db2: a row for a lock, and scratch tables that outlive a connection.
#[test]
fn a_database_with_no_entry_commits_whole() {
    let pair = Pair::between(
        Kind::Postgres,
        Kind::OdbcPostgres,
        "create table t (id int primary key, note text, version serial)",
    );
    let url = format!("url: '{};EngineDialect=standard'", pair.target.url());
    pair.project
        .links(&format!("url: {:?}", pair.source.url()), &url)
        .job("table: t, cursor: version", "table: t, mode: upsert, deletes: delete");
    let mut before: Option<Rows> = None;
    for (round, point) in ["PublishMarked", "LoadBatch", "PublishSealed", "PublishMarked"].into_iter().enumerate() {
        pair.write(&format!("insert into t values ({round}, 'new'), (1{round}, 'new'); update t set note = note || '!', version = default; delete from t where id = {round} - 1"));
        pair.project.start_apply(&[("ENGINE_FAULT", &format!("{point}:kill"))]).wait().expect(137);
        let now = || pair.target.tables().contains(&"t".into()).then(|| pair.target.rows("t", &["id", "note"]));
        assert_eq!(now(), before, "{point}");
        pair.project.apply().succeeded();
        pair.mirrors("t", "id note");
        before = now();
        assert_eq!(pair.target.tables().len(), 3, "{:?}", pair.target.tables());
    }
}

#[test]
fn a_table_with_no_transactions_and_a_key_in_another_case_are_refused() {
    let pair = Pair::between(
        Kind::Postgres,
        Kind::OdbcMariadb,
        "create table t (id text primary key); insert into t values ('a')",
    );
    pair.prepare("create table loose (id text) engine = MyISAM; create table t (id varchar(9) primary key); insert into t values ('A')");
    pair.project.job("table: t", "table: loose, mode: append").apply().failed(&["no transactions"]);
    pair.project.job("table: t", "table: t, mode: upsert").apply().failed(&["id = a", "collation"]);
    pair.holds("t", "id", &["A"]);
}

#[test]
fn a_first_run_on_mariadb_takes_arithmetic_on_its_mark() {
    let pair = Pair::between(
        Kind::OdbcMariadb,
        Kind::Sqlite,
        "create table t (id int primary key, at datetime); insert into t values (5, '2024-01-01')",
    );
    for (table, filter) in
        [("a", "id > unix_timestamp(<< last_run >>)"), ("b", "at > << last_run >> - interval 1 hour")]
    {
        assert_eq!(
            pair.project
                .job(&format!("table: t, where: {filter}"), &format!("table: {table}, mode: upsert"))
                .apply()
                .written(),
            1
        );
    }
}

fn an_error_after_many_rows_is_never_a_short_table(kind: Kind) {
    let pair = Pair::between(kind, Kind::Sqlite, "create table t (id int primary key, n bigint)");
    pair.write(&format!(
        "insert into t select n, n from {}; insert into t values (5001, -9223372036854775808)",
        pair.source.numbers(1, 5000)
    ));
    pair.project.job("table: t, where: abs(n) > 0", "table: t, mode: replace").apply().expect(1);
    assert!(!pair.target.tables().contains(&"t".into()));
}

fn jobs_within_one_database_do_not_block_each_other(kind: Kind) {
    let db = Db::new(kind);
    db.sql(&format!(
        "create table t (id int primary key, note text); insert into t select n, 'x' from {}",
        db.numbers(1, 5000)
    ));
    let project = Project::between(&db.url(), &db.url());
    let job = "for_each: [a, b, c, d], from: { link: src, table: t, cursor: id }, to: { link: dst, table: << item >>, mode: upsert }";
    project.write("job.yaml", &format!("jobs: {{ copy: {{ {job} }} }}")).apply().expect(0);
    assert_eq!(["a", "b", "c", "d"].map(|table| db.sql(&format!("select count(*) from {table}"))), ["5000"; 4]);
}

on!(odbc {
    plan_preview_and_verify_work,
    an_error_after_many_rows_is_never_a_short_table,
    jobs_within_one_database_do_not_block_each_other
});
