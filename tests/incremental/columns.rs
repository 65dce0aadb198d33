//! Columns that come, grow and go, and those that are left out or hashed.

use super::{Pair, warns};
use crate::support::{Kind, python};

/// Gives `t` new columns, in a way that every database has.
fn rebuild(pair: &Pair, columns: &str, rows: &str) {
    pair.write(&format!("drop table t; create table t (id int primary key, {columns}); insert into t values {rows}"));
}

fn a_table_follows_its_source(kind: Kind) {
    for (from, mode) in [(kind, "upsert"), (Kind::Postgres, "append"), (Kind::Mariadb, "replace")] {
        let pair = Pair::between(from, kind, "create table t (id int)");
        rebuild(
            &pair,
            "n smallint not null, price decimal(4,1), name varchar(3), gone int not null",
            "(1, 1, 1.5, 'abc', 1)",
        );
        let read = if mode == "replace" { "table: t" } else { "table: t, cursor: id" };
        pair.project.job(read, &format!("table: t, mode: {mode}")).apply().succeeded();
        rebuild(
            &pair,
            "n bigint, price decimal(9,3), name varchar(30), fresh date not null",
            "(2, 5000000000, 12345.678, 'a longer name', '2024-01-01'), (3, null, null, null, '2024-01-02')",
        );
        pair.project.start_apply(&[("ENGINE_FAULT", "LoadDone:error")]).wait().expect(1);
        assert!(pair.target.try_sql("select fresh from t").is_err(), "a load that failed has altered the table");
        warns(&pair.project.apply().succeeded(), &["`fresh` is added", "`gone` no longer comes", "`price` is widened"]);
        assert_eq!(
            pair.target.sql("select n, price, name, fresh, gone from t where id = 2"),
            "5000000000\t12345.678\ta longer name\t2024-01-01\tNULL"
        );
        assert_eq!(pair.target.sql("select count(gone) from t"), if mode == "replace" { "0" } else { "1" });

        rebuild(&pair, "n smallint, price decimal(4,1), name varchar(3), fresh date", "(4, 1, 1.5, 'abc', null)");
        pair.project.apply().succeeded();
        pair.prepare("insert into t (id, n, name) values (9, 5000000000, 'not narrowed')");
    }
}

fn on_new_column_can_ignore_or_fail(kind: Kind) {
    let pair =
        Pair::new(kind, "create table t (id int primary key, extra int, own int); insert into t values (1, 2, 3)");
    pair.prepare("create table t (id int primary key)");
    let run = |from, policy| {
        pair.project
            .job(&format!("table: t, {from}"), &format!("table: t, mode: upsert, on_new_column: {policy}"))
            .apply()
    };
    run("exclude_columns: own", "fail").failed(&["`extra`", "to.on_new_column"]);
    run("", "ignore").succeeded();
    assert_eq!(pair.target.sql("select * from t"), "1");
    run("exclude_columns: onw", "add").failed(&["did you mean `own`"]);
    run("exclude_columns: own", "add").succeeded();
    assert_eq!(pair.target.sql("select * from t"), "1\t2");
}

fn hashed_values_show_nowhere(kind: Kind) {
    let pair = Pair::new(
        kind,
        "create table t (mail varchar(40) primary key, phone int, n varchar(9), stamp int);
        insert into t values ('ann@example.org', 5550123, '1', 1), ('bo@example.org', null, '2', 1)",
    );
    let from = "table: t, cursor: stamp, hash: { columns: [mail, phone], key: << env.KEY >> }";
    let run = |keys| {
        pair.project
            .job_with(keys, from, "table: t, mode: upsert, deletes: delete, types: { n: 'decimal(9,0)' }")
            .start_apply(&[("KEY", "pepper-key")])
            .wait()
    };
    run("").succeeded();
    let hmac = |text| {
        python(
            pair.project.path(),
            &format!("import hmac; print(hmac.new(b'pepper-key', b'{text}', 'sha256').hexdigest())"),
        )
    };
    let ann = format!("{}|{}", hmac("ann@example.org"), hmac("5550123"));
    pair.holds("t", "mail phone", &[&ann, &format!("{}|NULL", hmac("bo@example.org"))]);

    pair.write("delete from t where phone is null; update t set n = 'bad', stamp = 2");
    let outputs = [run("").expect(1), run("max_rejects: 1").expect(0)].map(|outcome| format!("{outcome:?}")).concat();
    let all = outputs + &pair.target.sql("select * from _engine_rejects; select * from _engine_state");
    assert!(all.contains("bad") && !["ann@", "5550123", "pepper"].iter().any(|secret| all.contains(secret)), "{all}");
    pair.holds("t", "mail phone", &[&ann]);
}

on!(a_table_follows_its_source, on_new_column_can_ignore_or_fail, hashed_values_show_nowhere);

#[test]
fn a_widened_column_keeps_its_default_and_comment() {
    let pair =
        Pair::new(Kind::Mysql, "create table t (id int primary key, name varchar(3)); insert into t values (1, 'a')");
    pair.prepare(
        "create table t (id int primary key, name varchar(3) collate utf8mb4_bin not null default 'x' comment 'kept')",
    );
    pair.project.job("table: t", "table: t, mode: upsert").apply().succeeded();
    pair.write("alter table t modify name varchar(30)");
    pair.project.apply().succeeded();
    assert!(
        pair.target
            .sql("show create table t")
            .contains("varchar(30) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin NOT NULL DEFAULT 'x' COMMENT 'kept'")
    );
}

#[test]
fn a_new_column_of_a_file_gets_its_inferred_type() {
    let pair = Pair::new(Kind::Postgres, "select 1");
    pair.project
        .links("url: 'file:.'", &format!("url: {:?}", pair.target.url()))
        .job("path: t.csv", "table: t, mode: append");
    for text in ["id\n1\n", "id,day\n2,2024-01-01\n"] {
        pair.project.write("t.csv", text).apply().succeeded();
    }
    assert_eq!(pair.target.sql("select pg_typeof(id), pg_typeof(day) from t limit 1"), "bigint\tdate");
}

#[test]
fn types_that_only_one_kind_has_are_widened_too() {
    for (kind, before, after, row) in [
        (
            Kind::Postgres,
            "create type mood as enum ('b'); create table t (id int primary key, a mood, b int[], c varchar(1)[], d varbit(1))",
            "alter type mood add value 'a' before 'b'; alter table t alter b type bigint[], alter c type text[], alter d type varbit(4)",
            "'a', '{9999999999}', '{long}', '1111'",
        ),
        (
            Kind::Mariadb,
            "create table t (id int primary key, a enum('b'), b tinytext, c varbinary(1), d bit(2))",
            "alter table t modify a enum('b', 'longer'), modify b text, modify c blob, modify d bit(7)",
            "'longer', repeat('x', 300), 'long', 65",
        ),
    ] {
        let pair = Pair::new(kind, before);
        pair.project.job("table: t", "table: t, mode: upsert").apply().succeeded();
        pair.write(after);
        pair.write(&format!("insert into t values (1, {row})"));
        pair.project.apply().succeeded();
        pair.mirrors("t", "a b c d");
    }
}
