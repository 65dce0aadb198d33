//! Every type arrives exact, or is refused.

use super::{on_both, other, pair};
use crate::support::{Db, Kind, Project, assert_mentions};

on_both!(
    native_types_are_kept,
    odd_values_reach_another_kind,
    what_the_server_would_change_is_refused,
    created_tables_fit_innodb,
    declared_types_are_checked,
    huge_bytes_pass,
);

/// A type, and two of its values.
const TYPES: &[(&str, &str, &str)] = &[
    ("tinyint(1)", "5", "-128"),
    ("tinyint(1) unsigned", "255", "0"),
    ("mediumint", "-8388608", "8388607"),
    ("int(6) zerofill", "42", "4294967295"),
    ("bigint unsigned", "18446744073709551615", "0"),
    ("bit(1)", "1", "0"),
    ("bit(64)", "18446744073709551615", "49"),
    ("year", "0", "2155"),
    ("float", "1.2345678", "3.402823466e38"),
    ("float(5,2)", "999.99", "0.1"),
    ("double", "0.30000000000000004e0", "-4.9e-324"),
    ("decimal(65,30)", "-12345678901234567890123456789012345.123456789012345678901234567891", "0"),
    ("date", "'0000-00-00'", "'2024-02-00'"),
    ("datetime(6)", "'0000-00-00'", "'9999-12-31 23:59:59.999999'"),
    ("timestamp(3)", "'0000-00-00'", "'2038-01-19 03:14:07.999'"),
    ("time(6)", "'-838:59:59'", "'-00:00:00.000001'"),
    ("char(3) collate latin1_german1_ci", "'€é'", "''"),
    ("varchar(20) collate utf8mb4_bin", r"'\\N\t\n\0''😀 '", "'NULL'"),
    ("mediumtext", r"'\\'", r"'\r'"),
    (r"enum('2','1','it''s','a\\b')", "'1'", r"'a\\b'"),
    ("set('a','b')", "'a,b'", "''"),
    ("binary(3)", "x'00ff'", "x'5c0a27'"),
    ("blob", "x'ff00275c4e'", "''"),
    ("point", "point(1, 2)", "point(0.1, -3)"),
];

fn dump(db: &Db) -> String {
    let cell = |(at, (ty, ..)): (usize, &(&str, &str, &str))| match *ty {
        "float" => format!("c{at} + 0e0"),
        "double" => format!("c{at}"),
        _ => format!("hex(cast(c{at} as binary))"),
    };
    db.sql(&format!("select {} from t order by id", Vec::from_iter(TYPES.iter().enumerate().map(cell)).join(", ")))
}

fn native_types_are_kept(kind: Kind) {
    let (source, target, project) = pair(kind);
    let columns: String = TYPES.iter().enumerate().map(|(at, (ty, ..))| format!(", c{at} {ty} null")).collect();
    let (first, second): (String, String) = TYPES.iter().map(|(_, a, b)| (format!(", {a}"), format!(", {b}"))).unzip();
    source.sql(&format!(
        "set sql_mode = ''; create table t (id int primary key {columns});
         insert into t values (1 {first}), (2 {second}); insert into t (id) values (3)"
    ));
    let types = "select column_type, collation_name, is_nullable from information_schema.columns
        where table_schema = database() and table_name = 't' order by ordinal_position";
    let across = Db::new(other(kind));
    for (from, mode) in [("table: t", "replace"), ("table: t", "upsert"), ("query: select * from t", "replace")] {
        for db in [&target, &across] {
            project.links(&format!("url: {:?}", source.url()), &format!("url: {:?}", db.url()));
            assert_eq!(project.job(from, &format!("table: t, mode: {mode}")).apply().written(), 3);
            assert_eq!(dump(db), dump(&source), "{from}, {mode}");
        }
    }
    assert_eq!(target.sql(types), source.sql(types));
    across.sql("drop table t");
    assert_eq!(project.apply().written(), 3);
}

fn odd_values_reach_another_kind(kind: Kind) {
    let (source, target) = (Db::new(kind), Db::new(Kind::Postgres));
    source.sql(
        "set sql_mode = ''; create table t (id int primary key, a tinyint(1), b bigint unsigned, c bit(1), d time,
         e float, f timestamp(6) null, g date not null);
         set time_zone = '+08:00';
         insert into t values (7, 5, 18446744073709551615, 1, '-838:59:59', 1.2345678, '2024-01-01 08:00:00.000001', 0)",
    );
    let project = Project::between(&source.url(), &target.url());
    project.job("table: t", "table: t, mode: replace").apply().failed(&["0000-00-00", "id = 7", "zero_dates"]);
    project.links(&format!("url: {:?}, zero_dates: to_null", source.url()), &format!("url: {:?}", target.url()));
    project.apply().succeeded();
    assert_eq!(
        target.sql("select * from t"),
        "7\t5\t18446744073709551615\tt\t-838:59:59\t1.2345678\t2024-01-01 00:00:00.000001+00\tNULL"
    );
}

fn what_the_server_would_change_is_refused(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key, v text)");
    project.job("table: t", "table: t, mode: append");
    let mut cases = vec![
        ("datetime", "2024-01-01 00:00:00.5"),
        ("time(1)", "00:00:00.55"),
        ("timestamp null", "1960-01-01 00:00:00"),
        ("decimal(5,1)", "1.25"),
        ("decimal(5,1) unsigned", "-1"),
        ("float(5,2)", "1.125"),
        ("double", "NaN"),
        ("year", "24"),
        ("mediumint", "8388608"),
        ("bit(2)", "4"),
        ("char(5)", "a "),
        ("varchar(1)", "a "),
        ("binary(3)", "ab"),
        ("enum('a','b')", "A"),
        ("enum('a','b')", "1"),
        ("set('a','b')", "b,a"),
        ("text character set latin1", "Ω"),
        ("text character set utf8mb3", "😀"),
    ];
    if kind == Kind::Mysql {
        cases.extend([("json", r#"{"a":1,"a":2}"#), ("json", "0.12345678901234567890123")]);
    }
    for (ty, value) in cases {
        source.sql(&format!("replace into t values (7, '{value}')"));
        target.sql(&format!("drop table if exists t; create table t (id int, v {ty})"));
        project.apply().failed(&["`v`", "id = 7"]);
        assert_eq!(target.sql("select count(*) from t"), "0", "{ty}");
    }
    // Only the server knows of these, and under LOAD DATA it only warns.
    source.sql("replace into t values (7, 'Ж')");
    for (column, word) in
        [("text character set greek", "Incorrect string"), ("text, constraint few check (id < 5)", "few")]
    {
        target.sql(&format!("drop table t; create table t (id int, v {column})"));
        project.apply().failed(&[word]);
        assert_eq!(target.sql("select count(*) from t"), "0");
    }
}

fn created_tables_fit_innodb(kind: Kind) {
    let (source, target) = (Db::new(Kind::Postgres), Db::new(kind));
    let wide: String = (0..8).map(|at| format!(", w{at} varchar(9000) default repeat('😀', 9000)")).collect();
    let many: String = (0..70).map(|at| format!(", m{at} varchar(60) default repeat('😀', 60)")).collect();
    source.sql(&format!(
        r#"create table t (a text, b text, j json default '{{"b":1, "a":1, "a":1.10}}', span interval default '14 mons',
           at timestamptz default '2500-01-01 08:00:00.000001+08' {wide} {many}, primary key (a, b));
           insert into t (a, b) values ('a', ''), ('A', ''), ('a ', ''), ('á', '')"#
    ));
    let project = Project::between(&source.url(), &target.url());
    for _ in 0..2 {
        assert_eq!(project.job("table: t", "table: t, mode: upsert").apply().written(), 4);
    }
    assert_eq!(
        target.sql("select count(*), j, span, at, char_length(max(w7)), char_length(max(m69)) from t group by 2, 3, 4"),
        "4\t{\"b\":1, \"a\":1, \"a\":1.10}\t1 year 2 mons\t2500-01-01 00:00:00.000001\t9000\t60"
    );
}

fn declared_types_are_checked(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (id int primary key, v int); insert into t values (1, 2)");
    project.job("table: t", "table: t, mode: replace, types: { v: 'int, extra int' }").apply().failed(&["to.types"]);
    let long = format!("table: t, mode: replace, rename: {{ v: {} }}", "n".repeat(65));
    project.job("table: t", &long).apply().failed(&["64 characters", "to.rename"]);
    assert_eq!(target.tables(), ["_engine_runs", "_engine_state"]);
    project.job("table: t", "table: t, mode: replace, types: { id: text, v: 'numeric(9, 2)' }").apply().succeeded();
    assert_mentions(&target.sql("show create table t"), &["`id` varchar(768)", "`v` decimal(9,2)"]);
}

fn huge_bytes_pass(kind: Kind) {
    let (source, target, project) = pair(kind);
    source.sql("create table t (v longblob); insert into t values (repeat(x'ff005c27', 5000000)), ('')");
    assert_eq!(project.job("table: t", "table: t, mode: replace").apply().written(), 2);
    let digests = "select md5(v) from t order by 1";
    assert_eq!(target.sql(digests), source.sql(digests));
}
