//! Types and values, with the server as the oracle.

use super::{dump, pair};
use crate::support::{Db, Kind, Project, Rows};

const BUILT_IN: &str = r#"
    create table t (id int primary key, n numeric, n2 numeric(10,2), f4 real, f8 float8, d date, ts timestamp, tz timestamptz(3) not null,
        tm time, j json, jb jsonb, u uuid, b bytea, c char(4), v varchar(5), flag bool, small int2);
    insert into t values
        (1, repeat('1234567890', 8)::numeric / 1e30, 'NaN', 'NaN', '-0', 'infinity', '-infinity', 'infinity', '24:00:00',
         '{"a": 1,  "a": 2}', '{"b": 1.10}', gen_random_uuid(), '\x00ff5c', 'a', 'a  ', true, -32768),
        (2, 'Infinity', -0.01, 1.17549435e-38, 4.9e-324, '4713-01-01 BC', '0044-03-15 12:00:00.000001 BC', '2024-03-10 02:30:00.123+00',
         '00:00:00.000001', 'null', '[]', null, '', '', '', false, null),
        (3, -0.000000000000000000001000, 99999999.99, '-Infinity', 1.7976931348623157e308, '5874897-12-31', '99999-12-31 23:59:59.999999',
         '1969-12-31 23:59:59.999+00', null, null, null, null, null, null, null, null, null)"#;

const EXOTIC: &str = r#"
    create schema "My Types"; create extension hstore;
    create type "My Types".mood as enum ('sad', 'it''s ok'); create domain price as numeric(6,2) check (value >= 0);
    create type pair as (m "My Types".mood, p price, tags text[]); create type floats as range (subtype = float8);
    alter table t add i interval, add a int[][], add r tstzrange, add mr int4multirange, add e "My Types".mood, add es "My Types".mood[],
        add p price, add pr pair, add fr floats, add h hstore, add ip inet, add bits bit(3), add pt point, add cash money, add ttz timetz,
        add x xml, add ts2 tsvector, add tens numeric(5,-2), add o oid, add last timestamp;
    update t set i = '-178000000 years +3 days -2562047788:00:54.775807', a = '[0:1][1:2]={{1,NULL},{NULL,4}}', r = '[2024-01-01,infinity)',
        mr = '{[1,3),[7,9)}', e = 'it''s ok', es = '{sad,NULL}', p = 1.5, pr = row(null, null, null), fr = '(0.1,1e300]', h = 'a=>NULL',
        ip = '10.0.0.1', bits = '101', pt = '(0.1,2)', cash = 12.34, ttz = '10:00+05:45', x = '<a>\</a>', ts2 = 'a:1', tens = 1200,
        o = 4294967295, last = '294276-12-31 23:59:59.999999' where id = 1"#;

fn types(db: &Db) -> String {
    db.sql("select attname, format_type(atttypid, atttypmod), attnotnull from pg_attribute where attrelid = 't'::regclass and attnum > 0 order by attnum")
}

#[test]
fn any_type_arrives_as_the_same_type_and_value() {
    let (source, target, project) = pair();
    for change in
        [BUILT_IN, EXOTIC, "alter table t add acl aclitem default 'postgres=r/postgres', add rel regclass default 't'"]
    {
        source.sql(change);
        for from in ["table: t", "query: select * from t"] {
            target.sql("drop table if exists t");
            for mode in ["replace", "replace", "upsert, key: [id]"] {
                project.job(from, &format!("table: t, mode: {mode}")).apply().succeeded();
                assert_eq!(dump(&target, "t"), dump(&source, "t"), "{from}, {mode}");
            }
            assert_eq!(types(&target).replace("\tt", "\tf"), types(&source).replace("\tt", "\tf"), "{from}");
            assert!(from != "table: t" || types(&target) == types(&source));
        }
    }
}

#[test]
fn decoded_values_are_exact_too() {
    let (source, target, project) = pair();
    source.sql(BUILT_IN);
    source.sql(
        "select setseed(0.5); insert into t (id, n, n2, f8, d, ts, tz)
         select g, round(((random() - 0.5) * 10 ^ (g % 45 - 15))::numeric, g % 41), round(((random() - 0.5) * 10 ^ (g % 9))::numeric, 2),
           random() * 10 ^ (g % 600 - 300), date '2000-01-01' + (random() * 4e6 - 2e6)::int, timestamp '2000-01-01' + (random() - 0.5) * interval '9000 years', now()
         from generate_series(4, 3000) g",
    );
    // One column of another type takes every row through the codec: in binary, and then as text.
    for (name, ty) in [("by_binary", "bigint"), ("by_text", "oid")] {
        project.job("table: t", &format!("table: {name}, mode: replace, types: {{ id: {ty} }}")).apply().succeeded();
        assert_eq!(dump(&target, name), dump(&source, "t"));
    }
}

#[test]
fn a_type_that_differs_is_never_copied_undecoded() {
    let (source, target, project) = pair();
    source.sql("create type mood as enum ('sad', 'glad')");
    target.sql("create type mood as enum ('sad'); create domain positive as int check (value > 0)");
    for (value, ty, words) in [
        ("1.005::numeric(10,3)", "numeric(10,2)", &["1.005", "row: id = 7"][..]),
        ("array[1.005]", "numeric(10,2)[]", &["1.005", "row: id = 7"]),
        ("'glad'::mood", "mood", &["glad", "row: id = 7"]),
        ("'{\\\"a\\\":1,\\\"a\\\":2}'::json", "jsonb", &["repeated keys", "row: id = 7"]),
        ("'no address'::text", "inet", &["no address", "row: id = 7"]),
        ("-1", "positive", &["positive", "row: id = 7"]),
        ("0.001", "money", &["0.001", "row: id = 7"]),
        ("interval '1.5 days'", "interval day", &["`v`", "round"]),
    ] {
        target.sql(&format!("drop table if exists t; create table t (id int, v {ty})"));
        project
            .job(&format!("query: \"select 7 as id, {value} as v\""), "table: t, mode: append")
            .apply()
            .failed(words);
        assert_eq!(dump(&target, "t"), "");
    }
    project
        .job("query: select 1 as id", "table: new, mode: append, types: { id: 'int references t' }")
        .apply()
        .failed(&["to.types"]);
}

#[test]
fn a_nul_byte_is_an_error_unless_stripped() {
    let (source, target) = (Db::new(Kind::Mariadb), Db::new(Kind::Postgres));
    source.sql("create table t (id int primary key, note text); insert into t values (7, 'a\\0b')");
    let project = Project::between(&source.url(), &target.url());
    project.job("table: t", "table: t, mode: replace").apply().failed(&[
        "row: id = 7",
        "`note`",
        "`nul_bytes: strip` on link `src`",
    ]);
    project
        .links(&format!("url: {:?}, nul_bytes: strip", source.url()), &format!("url: {:?}", target.url()))
        .apply()
        .succeeded();
    assert_eq!(target.rows("t", &["note"]), Rows::of(&["ab"]));
}

#[test]
fn names_that_would_be_cut_are_refused() {
    let (_source, target, project) = pair();
    let long = "x".repeat(63);
    let from = "query: 'select 1 as a, 2 as b'";
    project
        .job(from, &format!("table: t, mode: replace, rename: {{ a: {long}1, b: {long}2 }}"))
        .apply()
        .failed(&["one column", "to.rename"]);
    project.job(from, &format!("table: {long}y, mode: replace")).apply().failed(&["63 bytes"]);
    assert!(target.tables().iter().all(|table| table.starts_with("_engine")));
}
