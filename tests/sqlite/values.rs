//! Affinity changes no value, and loose columns get a type that holds them.

use super::Pair;
use crate::support::{Kind, assert_mentions};

const POSTGRES_TYPES: &str = "select string_agg(format_type(atttypid, atttypmod), ', ' order by attnum)
                              from pg_attribute where attrelid = 'out'::regclass and attnum > 0";

#[test]
fn anything_is_kept_between_files() {
    let pair = Pair::of_files();
    pair.source.sql(
        "create table t (id integer primary key, n int, v varchar(2), anything, \"odd\" 'my-type', d decimal(4,1));
         insert into t values (1, 'many', 'too long', '007', 1.5, 0.125), (2, 1.5, x'00ff', 7, 'x', 'n/a'),
           (3, null, cast(x'ff41' as text), 7.0, x'', 9e999), (4, '', 'a' || char(0) || 'b', -0.5, '', null);
         create table s (a any, b int) strict; insert into s values ('007', 1), (7.0, 2)",
    );
    let dump = "select id, quote(n), typeof(v), hex(v), quote(anything), quote(odd), quote(d) from t;
                select name, type, pk from pragma_table_info('t')";
    for _new_then_existing in 0..2 {
        pair.apply("table: t", "table: t, mode: replace").succeeded();
        assert_eq!(pair.target.sql(dump), pair.source.sql(dump));
        pair.apply("table: s", "table: s, mode: replace").succeeded();
        assert_eq!(pair.target.sql("select quote(a) from s order by b"), "'007'\n7.0");
    }
}

#[test]
fn text_in_an_integer_key_is_kept() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (id integer); insert into t values (1), ('x')");
    pair.apply("table: t", "table: t, mode: upsert, key: [id]").succeeded();
    assert_eq!(pair.target.sql("select quote(id) from t order by id"), "1\n'x'");
}

#[test]
fn created_types_come_back() {
    let pair = Pair::new(Kind::Postgres, Kind::Sqlite);
    pair.source.sql(
        "create table t (flag boolean, wide numeric(40,10), free numeric, day date, clock time, stamp timestamp,
                         moment timestamptz, span interval, id uuid, doc json, raw bytea, ratio float8);
         insert into t values (true, 123456789012345678901234567890.0123456789, 'NaN', '0044-03-15 BC', '23:59:59.5',
           'infinity', '2024-03-10 02:30:00.000001+05', '1 mon -2 days 03:00', gen_random_uuid(), '1.50', '\\x00', '-Infinity')",
    );
    pair.apply("table: t", "table: t, mode: replace").succeeded();
    assert_eq!(pair.target.sql("select flag, wide, doc from t"), "1\t123456789012345678901234567890.0123456789\t1.50");
    pair.project.links(&format!("url: {:?}", pair.target.url()), &format!("url: {:?}", pair.source.url()));
    pair.apply("table: t", "table: out, mode: replace").succeeded();
    assert_eq!(pair.source.sql("select * from out"), pair.source.sql("select * from t"));
    assert_mentions(
        &pair.source.sql(POSTGRES_TYPES),
        &["boolean, numeric(40,10), numeric, date", "with time zone", "uuid"],
    );
}

#[test]
fn an_existing_column_keeps_a_value_or_refuses_it() {
    let pair = Pair::new(Kind::Postgres, Kind::Sqlite);
    for (value, column, stored) in [
        ("'123'::text", "integer", Some("123")),
        ("'00123'::text", "integer", None),
        ("'+4912'::text", "numeric", None),
        ("'many'::text", "integer", None),
        ("'12e3'::text", "string", None),
        ("'yes'::text", "boolean", Some("1")),
        ("12.50::numeric(6,2)", "decimal(6,2)", Some("12.5")),
        ("123456789012345678901234567890", "numeric", None),
        ("123456789012345678901234567890", "text", Some("'123456789012345678901234567890'")),
        ("0.12345678901234567891", "real", None),
        ("9223372036854775807::numeric", "numeric", Some("9223372036854775807")),
        ("9007199254740993", "real", None),
        ("'NaN'::float8", "real", None),
        ("'NaN'::float8", "text", Some("'NaN'")),
        ("0.1::float8 + 0.2", "text", Some("'0.30000000000000004'")),
        ("null::int", "integer primary key", None),
    ] {
        pair.target.sql(&format!("drop table if exists t; create table t (id int, v {column})"));
        let outcome = pair.apply(&format!("query: \"select 7 as id, {value} as v\""), "table: t, mode: append");
        assert_eq!(pair.target.sql("select quote(v) from t"), stored.unwrap_or(""), "{value} in {column}: {outcome:?}");
        if stored.is_none() {
            outcome.failed(&["column `v`", "row: id = 7", "help:"]);
        }
    }
}

#[test]
fn the_largest_unsigned_integer_is_exact() {
    let pair = Pair::new(Kind::Sqlite, Kind::Sqlite);
    pair.source.sql("create table t (n text); insert into t values ('5'), ('18446744073709551615')");
    pair.apply("table: t", "table: t, mode: replace, types: { n: unsigned_blob }").succeeded();
    assert_eq!(pair.target.sql("select quote(n) from t order by n"), "5\n'18446744073709551615'");
    pair.apply("table: t", "table: u, mode: replace, types: { n: numeric }").failed(&["18446744073709551615"]);
}

#[test]
fn a_comparison_of_exact_decimals_gets_a_warning() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (total DECIMAL_TEXT(6,2)); insert into t values ('9.50'), ('10.25')");
    let as_text = pair.apply("table: t, where: t.total > 10", "table: t, mode: replace");
    assert_mentions(&as_text.stdout, &["CAST(total AS NUMERIC)"]);
    let as_numbers = pair.apply("table: t, where: cast(total as numeric) > 10", "table: t, mode: replace");
    assert_eq!(as_numbers.written(), 1);
    assert!(!as_numbers.stdout.contains("CAST"));
}

#[test]
fn widening_a_decimal_changes_no_stored_number() {
    for (old, stored) in [("6,2", "15\n-2.2500\n1e5"), ("6,0", "15.0000\n-2.25\n1e5")] {
        let pair = Pair::new(Kind::Postgres, Kind::Sqlite);
        pair.source.sql(&format!("create table t (id int primary key, n numeric({old})); insert into t values (1, 1)"));
        pair.apply("table: t", "table: t, mode: upsert").succeeded();
        pair.target.sql("insert into t values (2, '15'), (3, '-2.25'), (4, '1e5')");
        pair.source.sql("alter table t alter n type numeric(12,4)");
        pair.project.apply().succeeded();
        assert_eq!(pair.target.sql("select n from t where id > 1 order by id"), stored, "from numeric({old})");
    }
}

#[test]
fn a_declared_type_is_only_a_type() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (a); insert into t values (1)");
    for declared in ["text); drop table x; --", "text, b text", "int default 5", "int(1) check(0)"] {
        pair.apply("table: t", &format!("table: t, mode: replace, types: {{ a: {declared:?} }}")).failed(&["to.types"]);
    }
    assert_eq!(pair.target.tables(), ["_engine_state", "_engine_runs"]);
}

#[test]
fn all_values_decide_an_undeclared_type() {
    let pair = Pair::new(Kind::Sqlite, Kind::Postgres);
    pair.source.sql(&format!(
        "create table t (id integer primary key autoincrement, epoch datetime, zoned datetime);
         insert into t select n, 1700000000, '2024-01-01 00:00:00' from {};
         update t set zoned = '2024-01-01T02:00:00+02:00' where id = 50000",
        pair.source.numbers(1, 50_000)
    ));
    let query = "select id + 0 as id, iif(id < 50000, id, 0.5) as part, iif(id < 50000, id, 'x') as word, epoch, zoned \
                 from t where id > << last_run >>";
    assert_eq!(
        pair.apply(&format!("query: {query:?}, cursor: id"), "table: out, mode: upsert, key: [id]").written(),
        50_000
    );
    assert_mentions(
        &pair.target.sql(POSTGRES_TYPES),
        &["bigint, double precision, text, bigint, timestamp", "with time zone"],
    );
    assert_eq!(pair.target.sql("select count(distinct zoned), min(part), max(word) from out"), "1\t0.5\tx");
    assert_eq!(pair.project.apply().written(), 0);
}

#[test]
fn a_primary_key_with_nulls_is_no_key() {
    let pair = Pair::of_files();
    pair.source.sql("create table t (code text primary key, n); insert into t values (null, 1), (null, 2), ('a', 3)");
    assert_eq!(pair.apply("table: t", "table: t, mode: replace").written(), 3);
    pair.apply("table: t", "table: u, mode: upsert").failed(&["to.key"]);
    pair.apply("table: t", "table: u, mode: upsert, key: [code]").failed(&["NULL", "`code`"]);
}

#[test]
fn splits_hold_mixed_types_and_extreme_rowids() {
    let pair = Pair::of_files();
    pair.source.sql(
        "create table t (k collate nocase, rowid);
         insert into t (_rowid_, k, rowid) values (-9223372036854775808, null, 1), (9223372036854775807, 'a', 1),
           (0, 'A', 1), (1, 1, 1), (2, 1.0, 1), (3, x'01', 1)",
    );
    for from in ["table: t", "table: t, split_by: k"] {
        let job = pair.project.job_with("parallelism: 4", from, "table: t, mode: replace").apply().succeeded();
        assert_eq!(job["splits"], 4);
        let dump = "select quote(k) as q from t order by q collate binary";
        assert_eq!(pair.target.sql(dump), pair.source.sql(dump));
    }
}
